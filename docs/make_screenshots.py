"""Retake the pictures in docs/images, from the Camtrap DP example: python -m docs.make_screenshots"""

import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import spoorkit
from tests.support.places import CAMERATRAP
from tests.support.services import BROWSER_FLAGS, CHROMIUM, serving

IMAGES = Path(__file__).with_name("images")


def main():
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        spoorkit.import_into(f"{scratch}/project", CAMERATRAP / "camtrap_dp/example")
        spoorkit.configure(f"{scratch}/project", title="MICA sample")
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=BROWSER_FLAGS)
        with serving(f"{scratch}/project") as link:
            laptop = browser.new_page(viewport={"width": 1280, "height": 720}, base_url=link, locale="en-GB")
            phone = browser.new_page(
                viewport={"width": 390, "height": 780}, base_url=link, is_mobile=True, has_touch=True
            )
            for page in (laptop, phone):
                page.goto(link)
            rows = laptop.request.get("/api/observations?status=unreviewed&descending=true").json()["rows"]
            heron = rows[0]  # the package holds the photos of its last event only

            def shoot(page, name, route, prepare=lambda: None):
                page.goto(f"/#/{route}")
                page.wait_for_timeout(1000)
                prepare()
                page.wait_for_timeout(1000)
                page.screenshot(path=IMAGES / f"{name}.webp", type="webp", quality=75)

            def open_popup():
                laptop.get_by_label("Species").select_option(f"label:{heron['label_id']}")
                laptop.get_by_title(heron["site"]).click()

            def show_grid():
                laptop.get_by_label("Status").select_option("unreviewed")
                laptop.get_by_label("From", exact=True).fill(heron["captured_at"][:10])
                laptop.get_by_role("button", name="Grid").click()

            shoot(laptop, "review", f"review/{heron['event']}")
            shoot(phone, "review-phone", f"review/{heron['event']}")
            shoot(laptop, "dashboard", "dashboard")
            shoot(laptop, "map", "map", open_popup)
            shoot(laptop, "grid", "table", show_grid)


if __name__ == "__main__":
    main()
