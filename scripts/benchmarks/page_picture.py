"""Take the README's picture of the served page, as it checks its own example with the real ranker. It needs Chromium.

python scripts/benchmarks/page_picture.py
"""

import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright
from serving import server

PICTURE = Path(__file__).parents[2] / "docs/images/check.png"

if __name__ == "__main__":
    with server("builtin:ranker") as port, sync_playwright() as driver:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        chromium = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = driver.chromium.launch(executable_path=chromium, args=[only_loopback])
        page = browser.new_page(viewport={"width": 840, "height": 600})
        page.goto(f"http://127.0.0.1:{port}")
        page.get_by_role("button", name="Check a story").click()
        page.get_by_role("button", name="Try an example").click()
        print(page.locator("#check article").inner_text(timeout=120_000))
        if not page.locator("#check mark.earlier").count():
            raise SystemExit("The model found no conflict in the page's example.")
        page.add_style_tag(content="textarea { max-height: none }")
        page.mouse.move(0, 0)
        page.screenshot(path=PICTURE, full_page=True)
