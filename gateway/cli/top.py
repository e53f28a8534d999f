"""`tallygate top`: polls the gateway and shows its state."""

import json
import os
import select
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.output import (
    AsJson,
)
from gateway.cli.remote import (
    DEFAULT_URL,
    Admin,
    Failure,
    Url,
)

if TYPE_CHECKING:
    from gateway.cli.top_view import View

RECENT = 100
TIMEOUT_SECONDS = 5


def top(
    minutes: Annotated[
        int, typer.Option(min=1, max=525_600, help="How many minutes the totals cover.")
    ] = 60,
    interval: Annotated[
        float, typer.Option(min=0.1, max=3_600, help="Seconds between updates.")
    ] = 2,
    once: Annotated[
        bool | None,
        typer.Option("--once/--follow", help="Print once, as --json does, or keep printing."),
    ] = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Watch spend, traffic, providers and limits, live. In a pipe, it prints plain lines."""
    from rich.console import Console
    from rich.live import Live

    from gateway.cli.top_view import View

    once = as_json if once is None else once  # every other --json prints one value and ends
    admin, console = Admin(url, TIMEOUT_SECONDS), Console()
    view = View(admin.url, minutes)
    on_screen = sys.stdout.isatty() and not (once or as_json or console.is_dumb_terminal)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so the terminal is restored
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        _update(view, admin)
        pause: Callable[[float], None] = time.sleep
        if on_screen:
            pause = stack.enter_context(_keyboard())
            stack.enter_context(Live(view, console=console, screen=True, refresh_per_second=2))
        while True:
            if not on_screen:
                print(json.dumps(view.facts()) if as_json else view.plain(), flush=True)
            if once:
                return
            pause(interval)
            try:
                _update(view, admin)
            except Failure as failure:
                view.error = str(failure)


def _update(view: "View", admin: Admin) -> None:
    overview = admin.call("GET", "/overview", since=int(time.time()) - view.minutes * 60)
    view.update(overview, admin.call("GET", "/requests", limit=RECENT)["data"])


@contextmanager
def _keyboard() -> Iterator[Callable[[float], None]]:
    """A pause that `q` turns into Ctrl-C. Other keys end it early, and are not echoed."""
    if sys.platform == "win32" or not sys.stdin.isatty():
        yield time.sleep
        return
    import termios
    import tty

    def pause(seconds: float) -> None:
        pressed, _, _ = select.select([sys.stdin], [], [], seconds)
        if pressed and os.read(sys.stdin.fileno(), 64).lower()[-1:] in (b"q", b""):
            raise KeyboardInterrupt

    before = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    try:
        yield pause
    finally:
        with suppress(termios.error):  # the terminal may be gone
            termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)
