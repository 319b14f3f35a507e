"""Fixtures that open the built book in Chromium. Outside CI the tests skip if either is missing."""

import os
import shutil
from pathlib import Path

import pytest
lazy from playwright.sync_api import sync_playwright


def report_missing_dependency(reason):
    """Fail in CI, and skip elsewhere."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def book_directory():
    """The directory of the built book."""
    default_directory = Path(__file__).parents[2] / "docs/_build/html"
    directory = Path(os.environ.get("MRFTEXT_BOOK", default_directory)).resolve()
    if not (directory / "index.html").exists():
        report_missing_dependency(f"there is no book in {directory}: run `make book`, or set MRFTEXT_BOOK")
    return directory


@pytest.fixture(scope="module")
def browser(book_directory):
    """Chromium. Playwright keeps an event loop running, so it must not outlive the tests that use it."""
    executable_path = shutil.which(os.environ.get("MRFTEXT_CHROMIUM", "chromium"))
    if executable_path is None:
        report_missing_dependency("Chromium is not on the PATH: install it, or set MRFTEXT_CHROMIUM")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=executable_path)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """An offline tab. A console error or warning, an exception or a network request fails the test."""
    context = browser.new_context(offline=True, viewport={"width": 1280, "height": 900})
    page = context.new_page()
    errors = []

    def record_console_error(message):
        if message.type in ("error", "warning"):
            errors.append(f"console: {message.text} ({message.location['url']})")

    def record_network_request(request):
        if not request.url.startswith(("file:", "data:", "blob:")):
            errors.append(f"request: {request.url}")

    page.on("console", record_console_error)
    page.on("pageerror", lambda error: errors.append(f"exception: {error}"))
    page.on("request", record_network_request)
    yield page
    context.close()
    assert not errors
