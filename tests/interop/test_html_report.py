"""A reader steps through the report of a wrong budget in a real browser."""

import json

from playwright.sync_api import expect

from tests.proofs.conform.commands import check, write_adapter
from tests.proofs.conform.faults import FULL
from tests.support.browser import chromium, tab

CALLS = [{"op": "tryReserve", "name": name} for name in "abc"]
CASE = json.dumps({"config": {"mode": "enforce", "budget": 1}, "calls": CALLS})


def test_a_failure_is_stepped_through_by_mouse_and_keyboard_in_a_narrow_dark_window(tmp_path):
    report = tmp_path / "report.html"
    adapter = write_adapter(tmp_path, (FULL, "False"))
    assert check("conform", "--html", report, "--case", CASE, "--", *adapter).returncode == 1

    window = {"viewport": {"width": 320, "height": 640}, "color_scheme": "dark", "offline": True}
    with chromium() as browser, tab(browser, **window) as page:
        page.goto(report.as_uri())
        heading = page.locator(".panel:visible h3")
        expect(heading).to_have_text('Call 2: tryReserve("b")')
        expect(page.locator("tr.wrong").first.locator("mark")).to_have_text(["refused", "reserved"])
        for key, call in (("ArrowLeft", 1), ("ArrowRight", 2)):  # Nothing has the focus yet.
            page.keyboard.press(key)
            expect(heading).to_contain_text(f"Call {call}:")

        page.get_by_role("button", name="Previous").click()
        expect(heading).to_have_text('Call 1: tryReserve("a")')
        expect(page.locator("mark:visible")).to_have_count(0)
        for key, call in (("ArrowLeft", 1), ("ArrowRight", 2), ("ArrowDown", 2), ("Home", 1)):
            page.keyboard.press(key)
            expect(heading).to_contain_text(f"Call {call}:")
        for key in ("Tab", "Tab", "Enter"):  # From "Previous", this reaches "First difference".
            page.keyboard.press(key)
        expect(page.locator("[aria-current=step]")).to_contain_text("First difference")

        assert page.evaluate("document.documentElement.scrollWidth") <= 320
        expect(page.locator("body")).to_have_css("background-color", "rgb(18, 21, 26)")
