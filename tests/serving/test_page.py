import re
import shutil
import socket

import pytest
from serving_fakes import PATIENCE, SharedWords, serving

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=1000 * PATIENCE)

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")]

STORY = "Ola fed the hens. One hen ran off."
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
CLIPBOARD = ["clipboard-read", "clipboard-write"]
MARKUP = "<img src=x onerror=\"document.title='ran'\">{{7*7}}"


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic", ONLY_LOOPBACK])


def visit(browser, client, width=1100, scheme="light"):
    page = browser.new_page(viewport={"width": width, "height": 740}, color_scheme=scheme, permissions=CLIPBOARD)
    page.set_default_timeout(1000 * PATIENCE)
    page.asked, page.faults = [], []
    page.on("request", lambda request: page.asked.append(request.url))
    page.on("pageerror", lambda error: page.faults.append(error))
    page.on("console", lambda message: page.faults.append(message.text))
    page.clock.install()
    page.goto(client.url)
    return page


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def rank(page, story, *candidates):
    page.get_by_label("The story so far").fill(story)
    boxes = page.locator("#candidates textarea")
    for at, text in enumerate(candidates):
        if at == boxes.count():
            press(page, "Add a candidate")
        boxes.nth(at).fill(text)
    press(page, "Rank")


def typed(page):
    return page.locator("#rank textarea").evaluate_all("boxes => boxes.map((box) => box.value)")


def status(page):
    return expect(page.locator("section:visible > .status"))


def brightness(page, selector, part):
    colour = page.locator(selector).evaluate(f"node => getComputedStyle(node).{part}")
    return sum(map(int, re.findall(r"\d+", colour)[:3])) / 765


def assert_sound(page, client, width):
    assert page.locator("main img, main script").count() == 0 and page.title() != "ran"
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.faults == [] and all(url.startswith(client.url) for url in page.asked)


@pytest.mark.parametrize(("width", "scheme"), [(1100, "light"), (360, "dark")])
def test_the_page_ranks_and_gives_reasons_and_text_stays_text(browser, width, scheme):
    awkward = f"NEVER {MARKUP} {'long' * 40}"
    story = f"{STORY} <script>alert(1)</script>"
    with serving(SharedWords()) as client, visit(browser, client, width, scheme) as page:
        rank(page, story, awkward, "", "Ola saw the\nhen that ran.", "Ola slept.")
        expect(page.locator("#ranking .name")).to_have_text(["Ola saw the hen that ran.", "Ola slept.", awkward])
        expect(page.locator("#ranking .figure")).to_have_text(["95.3% fit", "50.0% fit", "26.9% fit"])
        verdicts = ["Best, and fits candidate 3", "Fits candidate 4", "Doesn't fit candidate 1"]
        expect(page.locator(".verdict")).to_have_text(verdicts)
        expect(page.locator(".conflict:visible q")).to_have_text([awkward, story])
        page.get_by_role("button", name="Why?").nth(1).click()
        why = page.locator(".why:visible")
        expect(why.locator("blockquote")).to_have_text("Ola fed the hens.")
        expect(why.locator("table")).to_be_hidden()
        why.get_by_text("The numbers").click()
        expect(why.locator("td + td")).to_have_text(["50.0%", "26.9%", "50.0%", "50.0%"])
        press(page, "Why?")
        expect(why.last.locator("blockquote")).to_have_text([awkward, story])
        contrast = brightness(page, "#story", "color") - brightness(page, "body", "backgroundColor")
        assert contrast * (1 if scheme == "dark" else -1) > 0.7
        assert_sound(page, client, width)


def test_a_story_is_checked_and_each_finding_links_to_its_earlier_sentence(browser):
    with serving(SharedWords()) as client, visit(browser, client, 360) as page:
        press(page, "Check a story")
        page.get_by_label("The whole story").fill(f"# 🐔\n\nOla fed the hens.\n\nOla NEVER fed the {MARKUP}.")
        page.keyboard.press("Control+Enter")
        status(page).to_have_text("Checked, with 1 finding.")
        expect(page.locator(".story mark.found")).to_have_text(f"Ola NEVER fed the {MARKUP}.")
        page.get_by_role("link", name="line 3").first.press("Enter")
        expect(page.locator("mark:target")).to_have_text("Ola fed the hens.")
        assert_sound(page, client, 360)
        page.reload()
        expect(page.get_by_label("The whole story")).to_have_value(re.compile("^# 🐔"))
        expect(page.locator("#rank")).to_be_hidden()


def test_a_token_and_a_system_without_a_fit_work_by_keyboard_alone(browser):
    with serving(SharedWords(fit=False), token="s3cret") as client, visit(browser, client) as page:
        for text in ("", "", "s3cre", STORY, "It snowed.", "", "Ola slept."):
            page.keyboard.press("Tab")
            page.keyboard.type(text)
        page.keyboard.press("Control+Enter")
        status(page).to_have_text("The server refused that token.")
        for key in ("End", "t", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("#ranking .figure")).to_have_text(["73.1% share", "26.9% share"])
        expect(page.locator(".verdict b")).to_have_text(["Best", "Less likely"])
        for key in ["Tab"] * 9 + ["Enter"]:
            page.keyboard.press(key)
        expect(page.locator(".why:visible .status")).to_contain_text("It is the best")
        expect(page.locator("blockquote")).to_have_text("Ola fed the hens.")
        assert "s3cret" not in page.content() + page.url + page.evaluate("JSON.stringify(sessionStorage)")


WRAPPED = "She walked down to the harbour in the rain, and there she saw\nJonas on the quay."
PASTES = [
    (f'One.\n\n"Go."\n"No."\n \n\n{WRAPPED}\n', ["One.", '"Go."\n"No."', WRAPPED]),
    ("One.\r\nTwo.\r\nshe ran\r\nshe sat", ["One.", "Two.", "she ran", "she sat"]),
    ("Here are two:\n\n1. One.\n\nMore.\n2) Two.", ["One.\n\nMore.", "Two."]),
    ("**Option A:** One.\n\n**Option B:**\nTwo.", ["One.", "Two."]),
    ("- One\n  more.\n- Two.", ["One\n  more.", "Two."]),
    ("- Go.\n- No.\n\nShe left.", ["- Go.\n- No.", "She left."]),
    (WRAPPED, [WRAPPED, ""]),
    ("One.\nTwo.", ["One.", "Two."]),
]


def test_a_pasted_list_is_split_and_can_be_kept_whole(browser):
    with serving(SharedWords()) as client, visit(browser, client) as page:
        for pasted, parts in PASTES:
            page.evaluate("sessionStorage.clear()")
            page.reload()
            page.evaluate("text => navigator.clipboard.writeText(text)", pasted)
            page.get_by_label("Candidate 1", exact=True).press("Control+V")
            assert typed(page)[1:] == parts
        press(page, "Keep the paste as one")
        assert typed(page)[1:] == ["One.\nTwo."]
        press(page, "Remove candidate 1")
        assert typed(page)[1:] == [""]


def test_typed_text_outlives_an_example_and_a_reload_and_old_results_are_marked(browser):
    own = [STORY, "Ola slept.", "It snowed."]
    with serving(SharedWords()) as client, visit(browser, client) as page:
        rank(page, *own)
        status(page).to_have_text("Ranked 2 candidates.")
        for story, is_old in ((f"{STORY} So.", True), (STORY, False)):
            page.get_by_label("The story so far").fill(story)
            expect(page.locator("#rank .stale")).to_be_visible(visible=is_old)
        for _ in range(2):
            press(page, "Try an example")
            status(page).to_have_text("Ranked 3 candidates.")
        page.reload()
        page.get_by_label("The story so far").fill("A second story.")
        press(page, "Bring back my text")
        assert typed(page) == own
        press(page, "Bring back my text")
        assert typed(page)[0] == "A second story."


def test_the_page_says_in_its_own_words_what_went_wrong(browser):
    with serving(SharedWords()) as client, visit(browser, client) as page:
        for story, candidate, message in (
            (" ", "So.", "Type a story first."),
            (STORY, " ", "Type a candidate too."),
            ("LONG ago.", "It snowed.", re.compile("None of these fits.* left out the start")),
            ("REFUSE", "So.", "The model refused it: Too many tokens."),
            (STORY, "so " * 17_000, "That is more than the server takes at once. Try less text."),
            ("so " * 34_000, "So.", "This page takes up to 100,000 characters in a box."),
        ):
            rank(page, story, candidate)
            status(page).to_have_text(message)


def test_a_wait_can_be_cancelled_and_ends_if_the_server_freezes_or_restarts_with_a_token(browser):
    with serving(SharedWords()) as client:
        page = visit(browser, client)
        rank(page, "HOLD on.", "So.")
        client.wait_for_queue(1)
        press(page, "Cancel")
        status(page).to_have_text("Cancelled.")
    with page:
        with socket.create_server(("127.0.0.1", client.port)):  # it takes connections, and never answers
            rank(page, STORY, "Ola slept.")
            status(page).to_have_text("Ranking…")
            page.clock.fast_forward(16_000)
            status(page).to_contain_text("has stopped answering")
        with serving(SharedWords(), token="s3cret", port=client.port):
            press(page, "Rank")
            status(page).to_have_text("The server asks for a token. Enter it above.")
            page.keyboard.type("s3cret\n")
            status(page).to_have_text("Ranked 1 candidate.")
