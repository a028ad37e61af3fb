import re
import shutil

import pytest
from serving_fakes import PATIENCE, SharedWords, serving

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=1000 * PATIENCE)

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")]

STORY = "Ola fed the hens. One hen ran off."
MARKUP = "<img src=x onerror=\"document.title='ran'\">{{7*7}}"


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


def visit(browser, client, width=1100, scheme="light"):
    page = browser.new_page(viewport={"width": width, "height": 740}, color_scheme=scheme)
    page.set_default_timeout(1000 * PATIENCE)
    page.asked, page.faults = [], []
    page.on("request", lambda request: page.asked.append(request.url))
    page.on("pageerror", lambda error: page.faults.append(error))
    page.on("console", lambda message: page.faults.append(message.text))
    page.goto(client.url)
    return page


def rank(page, story, *candidates):
    page.get_by_label("Story").fill(story)
    page.get_by_label("Candidates").fill("\n".join(candidates))
    page.get_by_role("button", name="Rank").click()


def brightness(page, selector, part):
    colour = page.locator(selector).evaluate(f"node => getComputedStyle(node).{part}")
    return sum(map(int, re.findall(r"\d+", colour)[:3])) / 765


@pytest.mark.parametrize(("width", "scheme"), [(1100, "light"), (360, "dark")])
def test_the_page_ranks_and_explains_and_text_stays_text(browser, width, scheme):
    awkward = f"{MARKUP} {'long' * 40}"
    with serving(SharedWords()) as client, visit(browser, client, width, scheme) as page:
        rank(page, f"{STORY} <script>alert(1)</script>", awkward, "", "Ola caught the hen.", "Ola slept.")
        expect(page.locator("#ranking > li > .name")).to_have_text(["Ola caught the hen.", "Ola slept.", awkward])
        expect(page.locator("#ranking > li > .figure")).to_have_text(["88.1% fit", "50.0% fit", "26.9% fit"])
        page.get_by_role("button", name="Why?").last.click()
        report = page.locator("article")
        expect(report.locator("h3")).to_have_text("The model picks ending 1, with 95.3%.")
        expect(report).to_contain_text("<script>alert(1)</script>")
        assert "".join(report.locator(".word > span").all_inner_texts()).startswith("Olacaughtthehenimgsrcxonerror")
        assert page.locator("main img, main script").count() == 0 and page.title() != "ran"
        assert page.evaluate("document.documentElement.scrollWidth") == width
        contrast = brightness(page, "#story", "color") - brightness(page, "body", "backgroundColor")
        assert contrast * (1 if scheme == "dark" else -1) > 0.7
        assert (page.asked, page.faults) == ([f"{client.url}/{route}" for route in ("", "predict", "explain")], [])


def test_a_token_and_a_system_without_a_fit_work_by_keyboard_alone(browser):
    with serving(SharedWords(fit=False), token="s3cret") as client, visit(browser, client) as page:
        for text in ("s3cre", STORY, "It snowed.\nOla slept."):
            page.keyboard.press("Tab")
            page.keyboard.type(text)
        page.keyboard.press("Control+Enter")
        expect(page.locator("#status")).to_have_text("The server refused that token.")
        for key in ("Shift+Tab", "Shift+Tab", "End", "t", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("#ranking > li > .figure")).to_have_text(["73.1% share", "26.9% share"])
        for key in ["Tab"] * 5 + ["Enter"]:
            page.keyboard.press(key)
        expect(page.locator("article h3")).to_have_text("The model picks ending 1, with 73.1%.")
        assert "s3cret" not in page.content() + page.url


def test_the_page_says_when_nothing_fits_or_a_row_is_cut_or_refused(browser):
    with serving(SharedWords()) as client, visit(browser, client) as page:
        rank(page, "LONG ago.", "It snowed.")
        expect(page.locator("#status")).to_contain_text(re.compile("None of these fits.* was cut"))
        page.get_by_role("button", name="Why?").click()
        expect(page.locator(".why")).to_contain_text("compares two candidates")
        rank(page, "REFUSE", "It snowed.")
        expect(page.locator("#status")).to_contain_text("Too many tokens.")
        expect(page.locator("#results")).to_be_hidden()
        page.get_by_role("button", name="Try an example").click()
        expect(page.locator("#ranking > li")).to_have_count(3)


def test_a_conflict_is_quoted_as_text_under_its_candidate(browser):
    with serving(SharedWords()) as client, visit(browser, client, 360) as page:
        rank(page, STORY, f"NEVER {MARKUP}", "Ola caught the hen.")
        expect(page.locator(".conflict:visible q")).to_have_text([f"NEVER {MARKUP}", STORY])
