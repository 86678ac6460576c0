import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from support.stage import PATIENCE

OFFLINE = [
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert program, "These tests need chromium on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*OFFLINE, "--disable-gpu"])


@pytest.fixture
def page(browser):
    """A script error, a breach of the page's policy or a request to another host fails the test."""
    page, faults = browser.new_context(viewport={"width": 1180, "height": 760}).new_page(), []
    page.set_default_timeout(PATIENCE * 1000)
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on(
        "request", lambda sent: sent.url.startswith(("http://127.0.0.1:", "data:")) or faults.append(sent.url)
    )
    yield page
    page.context.close()
    assert not faults


@pytest.fixture
def look(page):
    """Checks that the view fits a phone. Saves it in three guises, if TROUPE_SCREENSHOTS is a folder."""

    def at(name):
        folder, wide = os.environ.get("TROUPE_SCREENSHOTS"), page.viewport_size
        for guise, size in (("narrow", {"width": 375, "height": 740}), ("dark", wide), ("light", wide)):
            page.set_viewport_size(size)
            page.emulate_media(color_scheme="dark" if guise == "dark" else "light")
            assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")
            if folder:
                page.screenshot(path=Path(folder, f"{name}-{guise}.png"), full_page=True)

    return at
