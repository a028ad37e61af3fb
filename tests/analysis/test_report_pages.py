import html
import json
import os
import re
import shutil
import subprocess
import unicodedata

import pytest
from audit_fakes import LastSentence, plant, random_rows, row, use_fake_tagger

from hf_diffnet.analysis.audit import audit
from hf_diffnet.analysis.explanation import explain

MARKUP = "<img src=x><script>document.title='ran'</script>{{7*7}}"
AWKWARD = f"{MARKUP} \x1b[31m\x9b\u202e {'long' * 60}"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")

# A frame gives the page a phone's width, which is less than Chromium's narrowest window.
FRAME = """<!DOCTYPE html><meta charset="utf-8"><pre id="result"></pre>
<iframe style="width: 360px; height: 640px; border: 0" srcdoc="%s" onload="
  const page = this.contentDocument, style = getComputedStyle(page.querySelector('.hf-diffnet'));
  const width = (selector) => page.querySelector(selector).getBoundingClientRect().width;
  document.getElementById('result').textContent = JSON.stringify({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    paper: style.backgroundColor, ink: style.color, text: page.body.innerText,
    active: page.querySelectorAll('script, img, a, link, iframe').length,
    bar: width('.fill') / width('.track'),
  })"></iframe>"""


@pytest.fixture(params=["audit", "explain"])
def report(request, monkeypatch):
    awkward = row([AWKWARD, "a b c d e f g h"], [f"{AWKWARD} a b c d e f g h", "z y"], 1, AWKWARD)
    for _ in use_fake_tagger(monkeypatch):
        if request.param == "explain":
            yield explain(LastSentence(), {**awkward, "story": awkward["story"][::-1], "endings": [AWKWARD, "z y"]})
        else:
            yield audit([*plant(random_rows(40), "<b>\x1b[0m", every=2), awkward], model=LastSentence())


def test_no_control_character_reaches_the_terminal(report):
    text = str(report)
    assert r"\x1b[31m\x9b\u202e" in text
    assert {character for character in text if unicodedata.category(character).startswith("C")} == {"\n"}


def test_markup_is_escaped_in_the_page_and_in_a_notebook(report):
    for page in (report.to_html(), report._repr_html_()):
        assert MARKUP in html.unescape(page)
        assert not re.search(r"<img|<script|\x1b|https?:|url\(|@import", page)


def test_a_notebooks_own_styles_are_left_alone(report):
    (css,) = re.findall(r"<style>(.*?)</style>", report._repr_html_(), re.DOTALL)
    selectors = re.findall(r"([^{}]+)\{", re.sub(r"/\*.*?\*/", "", css))
    assert {part.split()[0] for selector in selectors for part in selector.split(",")} == {".hf-diffnet", "@media"}


def measure_in_browser(page, folder, dark):
    (folder / "frame.html").write_text(FRAME % html.escape(page), encoding="utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    command = [CHROMIUM, *flags.split(), "--disable-component-update", f"--user-data-dir={folder / 'profile'}"]
    command += [f"--blink-settings=preferredColorScheme={0 if dark else 1}"]
    command += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command += ["--dump-dom", (folder / "frame.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search(r'<pre id="result">(.*?)</pre>', dom, re.DOTALL)[1]))


def brightness(colour):
    return sum(map(int, re.findall(r"\d+", colour)[:3])) / 765


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
@pytest.mark.parametrize("dark", [False, True], ids=["light", "dark"])
def test_a_page_fits_a_phone_and_shows_markup_as_text(report, tmp_path, dark):
    seen = measure_in_browser(report.to_html(), tmp_path, dark)
    assert (seen["overflow"], seen["active"]) == (0, 0)
    assert MARKUP in seen["text"]
    assert (brightness(seen["ink"]) - brightness(seen["paper"])) * (1 if dark else -1) > 0.7
    # The first bar is the endings' accuracy, or the effect of a sentence that the system doesn't read.
    assert seen["bar"] == pytest.approx(report.to_dict().get("ending_only_accuracy", 0), abs=0.01)
