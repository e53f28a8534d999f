"""`tallygate top`: asks the gateway how it is doing, again and again."""

import json
import os
import select
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gateway.cli.remote import DEFAULT_URL, Admin, Url, fail

if TYPE_CHECKING:
    from httpx import Client

    from gateway.cli.top_view import View

RECENT = 100
TIMEOUT_SECONDS = 5


def top(
    minutes: Annotated[int, typer.Option(min=1, max=525_600, help="How far back to sum.")] = 60,
    interval: Annotated[float, typer.Option(min=0.1, max=3_600, help="In seconds.")] = 2,
    once: Annotated[bool, typer.Option("--once", help="Print plain lines once.")] = False,
    url: Url = DEFAULT_URL,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a line of JSON each time.")
    ] = False,
) -> None:
    """Watch spend, traffic, providers and limits, live. In a pipe, it prints plain lines."""
    import httpx
    from rich.console import Console
    from rich.live import Live

    from gateway.cli.top_view import View

    admin, console = Admin(url), Console()
    view = View(admin.url, minutes)
    on_screen = sys.stdout.isatty() and not (once or as_json or console.is_dumb_terminal)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so the terminal is put back
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        http = stack.enter_context(httpx.Client(headers=admin.headers, timeout=TIMEOUT_SECONDS))
        _update(view, http)
        if view.trouble:
            raise fail(f"{view.trouble} See --url and TALLYGATE_ADMIN_KEY.")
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
            _update(view, http)


def _update(view: "View", http: "Client") -> None:
    import httpx

    def get(path: str, **query: int) -> Any:
        response = http.get(f"{view.url}/admin/v1{path}", params=query).raise_for_status()
        if not response.headers.get("x-request-id", "").startswith("req_"):
            raise ValueError
        return response.json()

    try:
        overview = get("/overview", since=int(time.time()) - view.minutes * 60)
        view.update(overview, get("/requests", limit=RECENT)["data"])
    except httpx.HTTPStatusError as error:
        view.trouble = f"HTTP {error.response.status_code} from {view.url}."
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        view.trouble = f"No answer from {view.url} ({type(error).__name__})."
    except ValueError:
        view.trouble = f"What answers at {view.url} is not Tallygate."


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
