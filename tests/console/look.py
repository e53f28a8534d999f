"""Screenshots of the console on a busy gateway.

    python -m tests.console.look overview users/blocked "requests?status=refused" --out shots
    python -m tests.console.look --serve           # keeps the gateway, and prints its URL
    python -m tests.console.look --url URL plans --press "Add plan" --views phone-dark

A page is what follows `#/` in its address, or a path such as `/portal`.
"""

import argparse
import re
import shutil
import signal
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.console.busy import busy_gateway
from tests.console.conftest import QUIET
from tests.console.tab import Tab
from tests.harness.gateway import ADMIN_KEY
from tests.harness.provider import Provider

BROWSERS_ZONE = "Pacific/Honolulu"  # west of the gateway's, where its midnight is the day before
SCREENS = {"desktop": (1280, 800), "phone": (390, 844)}
VIEWS = [f"{screen}-{scheme}" for screen in SCREENS for scheme in ("light", "dark")]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pages", nargs="*")
    parser.add_argument("--out", type=Path, default=Path(tempfile.gettempdir(), "console"))
    parser.add_argument("--views", nargs="+", choices=VIEWS, default=[VIEWS[0], VIEWS[-1]])
    parser.add_argument("--press", action="append", default=[], help="a button or link, by name")
    parser.add_argument("--key", default=ADMIN_KEY, help="to sign in with")
    parser.add_argument("--user-key", help="to sign in to the portal with, for /portal/#/usage")
    parser.add_argument("--url", help="of a gateway that --serve started")
    parser.add_argument("--serve", action="store_true", help="run until interrupted")
    parser.add_argument("--height", type=int, default=1_800, help="the most pixels of a page")
    parser.add_argument("--users", type=int, default=3_000)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that the gateway is stopped
    with ExitStack() as stack:
        if not options.url:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            gateway = busy_gateway(folder, stack.enter_context(closing(Provider())), options.users)
            stack.callback(gateway.stop)
            options.url = gateway.url
        if options.pages:
            photograph(options)
        if options.serve:
            print(f"{options.url} takes the key {ADMIN_KEY}", flush=True)
            signal.pause()


def photograph(options):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        for view in options.views:
            screen, scheme = view.split("-")
            page = browser.new_page(
                color_scheme=scheme,
                has_touch=screen == "phone",
                reduced_motion="reduce",
                timezone_id=BROWSERS_ZONE,
            )
            tab = Tab(page).visit(options).sign_in(options.key)
            page.set_viewport_size(dict(zip(("width", "height"), SCREENS[screen], strict=True)))
            tab.sees("Sign out")
            if options.user_key:
                page.goto(f"{options.url}/portal")
                tab.sign_in(options.user_key, "API key").sees("Sign out")
            for address in options.pages:
                _photograph(tab, address, view, options)


def _photograph(tab, address, view, options):
    page = tab.page
    path, _, within = address.partition("#/") if address[0] == "/" else ("/console", "", address)
    if not page.url.startswith(options.url + path.rstrip("/")):
        page.goto(options.url + path)
        page.locator("h1").wait_for()
    tab.show(within or "overview")
    for name in options.press:
        named = (tab.front.get_by_role(role, name=name, exact=True) for role in ("button", "link"))
        next(named).or_(next(named)).first.click()
        page.wait_for_timeout(1_000)
    page.locator("[aria-busy]").first.wait_for(state="detached")
    name = re.sub(r"\W+", "-", " ".join([address, *options.press])).strip("-")[:80]
    file = options.out / f"{name}-{view}.png"
    top = {"x": 0, "y": 0, "width": page.viewport_size["width"], "height": options.height}
    page.screenshot(path=file, clip=top, full_page=not page.locator("dialog[open]").count())
    if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
        tab.complaints.append("the page scrolls sideways")
    print(file, *tab.complaints, sep="\n    ")
    tab.complaints.clear()


if __name__ == "__main__":
    main()
