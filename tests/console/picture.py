"""Takes the README's picture: the overview of a gateway with a day of simulated traffic.

    python -m tests.console.picture [FILE]

The console's typeface is Inter, where that is installed.
"""

import math
import random
import shutil
import sys
import tempfile
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from playwright.sync_api import sync_playwright

from tests.console.busy import ZONE, simulated_call, write_past
from tests.console.conftest import QUIET
from tests.console.tab import Tab
from tests.harness.gateway import MODELS, Gateway
from tests.harness.provider import Provider, status

PICTURE = Path(__file__).parents[2] / "docs/images/console.png"
MARKUP = 1.25
USERS = ("support-bot", "ada", "mei", "omar", "nightly-batch", "linus", "sofia", "trial")


def simulated_day():
    """Most of it is sent in working hours."""
    rng, now = random.Random(1), time.time()
    for moment in sorted(now - rng.uniform(1, 86_400) for _ in range(9_000)):
        hour = datetime.fromtimestamp(moment, ZoneInfo(ZONE)).hour
        if rng.random() > 0.6 + 0.4 * math.cos((hour - 13) / 24 * math.tau):
            continue
        [user] = rng.choices(USERS[:-1], (9, 5, 4, 3, 3, 2, 1))
        [model] = rng.choices(("light", "standard", "flagship"), (13, 5, 2))
        fields = {"user": user, "plan": "pro"}
        if model == "light" and user == "support-bot" and hour >= 15:
            fields["downgraded_from"] = "standard"
        yield simulated_call(rng, moment, model, MARKUP, **fields)


def fill(gateway, provider):
    users = "\n".join(f'users.{name}.plan = "pro"' for name in USERS)
    gateway.configure(f"plans.pro.markup = {MARKUP}\n{users}\n{MODELS}")
    gateway.stop()
    write_past(gateway.data_dir, simulated_day())
    gateway.start()
    trial = gateway.key("trial", limits=[{"window": "day", "requests": 6}])
    provider.next(*[status(500, {"error": {"message": "overloaded"}})] * 2)
    for model in ("standard",) * 2 + ("light",) * 13 + ("no-such-model",):
        trial.chat(model=model)


def photograph(gateway, path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(reduced_motion="reduce", locale="en-US")
        tab = Tab(page).visit(gateway).sign_in()
        page.set_viewport_size({"width": 1400, "height": 910})
        tab.sees("of input was cached")
        tab.sees(USERS[0], within="Who spent most")
        page.screenshot(path=path)
    assert tab.complaints == []


def main():
    path = sys.argv[1] if sys.argv[1:] else PICTURE
    with tempfile.TemporaryDirectory() as folder, closing(Provider()) as provider:
        gateway = Gateway(folder, provider, f'timezone = "{ZONE}"\nretries = 0')
        try:
            fill(gateway, provider)
            photograph(gateway, path)
        finally:
            gateway.stop()
    print(path)


if __name__ == "__main__":
    main()
