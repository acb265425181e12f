"""A real Chromium, found on PATH and driven by Playwright."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome")  # The Makefile looks for the same.
# Without these, Chromium calls its makers at every start.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    """Playwright runs an event loop meanwhile, so `asyncio.run` does not work in the block."""
    path = next(filter(None, map(shutil.which, NAMES)), None)
    assert path, f"No browser is on PATH. Install one of {', '.join(NAMES)}, or run: make browser"
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=FLAGS) as browser,
    ):
        yield browser


@contextmanager
def tab(browser, **options):
    """A page with a profile of its own. An uncaught error or a blocked resource fails the test.

    The options are those of Playwright's `new_context`, such as `viewport` and `color_scheme`.
    """
    faults = []

    def note_if_blocked(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    with browser.new_context(**options) as context:
        context.on("weberror", lambda event: faults.append(str(event.error)))
        context.on("console", note_if_blocked)
        yield context.new_page()
    assert not faults, faults
