"""The manual's pages, and the examples that are marked in them."""

import os
import re
import subprocess
from pathlib import Path

from tests.harness.gateway import TALLYGATE, clean_environment

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
DOCUMENTED_URL = "http://127.0.0.1:4000"


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def example(page, name):
    return re.search(rf"<!-- test: {name} -->\n```\w+\n(.*?)```", read(page), re.DOTALL)[1]


def run_script(url, folder, script, **variables):
    """What a page's commands print, with the gateway at `url`."""
    path = f"{Path(TALLYGATE).parent}:{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-ec", script.replace(DOCUMENTED_URL, url)],
        cwd=folder,
        env=clean_environment(TALLYGATE_URL=url, PATH=path, **variables),
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
