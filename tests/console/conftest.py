import os
import shutil

import pytest

from tests.console.tab import Tab

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-proxy-server",
]


def missing(what):
    is_required = os.environ.get("TALLYGATE_REQUIRE_SERVERS") == "1"
    (pytest.fail if is_required else pytest.skip)(f"the console's tests need {what}")


# Playwright holds this thread's event loop while it runs, so it must not outlast a module.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        missing("chromium on PATH")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        missing("the playwright package")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def open_tab(browser):
    """Opens a gateway's console. Whatever the page complains of fails the test."""
    tabs = []

    def open_tab(gateway, **options):
        tabs.append(Tab(browser.new_page(reduced_motion="reduce", **options), gateway))
        return tabs[-1]

    yield open_tab
    for tab in tabs:
        tab.close()
    assert [complaint for tab in tabs for complaint in tab.complaints] == []


@pytest.fixture
def tab(open_tab, gate):
    return open_tab(gate).sign_in()
