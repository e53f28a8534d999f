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
def page():
    """One page serves a whole module: starting another is the slowest part of a test."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        missing("chromium on PATH")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        missing("the playwright package")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser.new_page(reduced_motion="reduce")


@pytest.fixture
def blank_tab(page):
    """Whatever the page complains of fails the test."""
    tab = Tab(page)
    yield tab
    tab.close()
    assert tab.complaints == []


@pytest.fixture
def tab(blank_tab, gate):
    blank_tab.visit(gate).sign_in().sees("Sign out")
    return blank_tab
