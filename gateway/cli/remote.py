"""Calling the admin API, and showing what it says."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import typer

from gateway.config.environment import variable
from gateway.core.errors import SetupError

if TYPE_CHECKING:
    from httpx import Response

DEFAULT_URL = "http://127.0.0.1:4000"

Url = Annotated[str, typer.Option(envvar="TALLYGATE_URL", help="Where the gateway is.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]


class Admin:
    def __init__(self, url: str) -> None:
        self.url = url.strip().rstrip("/").removesuffix("/v1")
        key = variable("ADMIN_KEY")
        if not key:
            raise SetupError(
                "Set TALLYGATE_ADMIN_KEY, in the environment or .env, to the admin key."
            )
        self.headers = {"authorization": f"Bearer {key}"}

    @contextmanager
    def stream(
        self, method: str, path: str, body: Any = None, **query: Any
    ) -> Iterator["Response"]:
        import httpx

        params = {name: value for name, value in query.items() if value is not None}
        url = f"{self.url}/admin/v1{path}"
        try:
            with httpx.stream(
                method, url, params=params, json=body, headers=self.headers, timeout=60
            ) as response:
                if not response.is_success:
                    response.read()
                    raise fail(_message(response))
                yield response
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise fail(f"No answer from {self.url} ({type(error).__name__}). See --url.") from None

    def call(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        with self.stream(method, path, body, **query) as response:
            if not response.headers.get("x-request-id", "").startswith("req_"):
                raise fail(f"What answers at {self.url} is not Tallygate. See --url.")
            return json.loads(response.read())

    def every(self, path: str, most: int | None = None, **query: Any) -> dict[str, Any]:
        """The pages of a list, as one."""
        found: list[Any] = []
        while True:
            size = min(most - len(found), 1_000) if most else 1_000
            page = self.call("GET", path, limit=size, **query)
            found += page["data"]
            query["after"] = page["next"]
            if page["next"] is None or len(found) == most:
                return {"data": found, "next": page["next"]}


def run_or_pass_on(context: typer.Context, listing: Callable[[], None]) -> None:
    """A group alone lists. Before a subcommand, its options are that subcommand's."""
    if context.invoked_subcommand is None:
        listing()
    else:
        context.default_map = {context.invoked_subcommand: context.params}


def segment(name: str) -> str:
    return quote(name, safe="")


def fail(message: str) -> typer.Exit:
    print(f"tallygate: {inert(message)}", file=sys.stderr)
    return typer.Exit(1)


def _message(response: "Response") -> str:
    try:
        return str(response.json()["error"]["message"])
    except (ValueError, LookupError, TypeError):
        return f"HTTP {response.status_code} from {response.url.host}"


def inert(value: Any) -> str:
    """A value as text that a terminal shows and does not obey."""
    if value is None or value in ([], {}):
        return "-"
    if isinstance(value, list):
        return ("; " if isinstance(value[0], dict) else ", ").join(map(inert, value))
    if isinstance(value, dict):
        return " ".join(f"{inert(k)}={inert(v)}" for k, v in value.items() if v is not None)
    text = json.dumps(value) if isinstance(value, bool) else str(value)
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=str))


def print_table(rows: Sequence[dict[str, Any]], columns: Sequence[str]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(name, overflow="fold") for name in columns), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(inert(row.get(name))) for name in columns))
    Console(width=None if sys.stdout.isatty() else 10_000).print(table if rows else "None.")


def show_list(page: dict[str, Any], columns: Sequence[str], as_json: bool) -> None:
    if as_json:
        return print_json(page)
    print_table(page["data"], columns)
    if page["next"] is not None:
        print(f"There are more: --after {page['next']}", file=sys.stderr)
    return None


def show_one(item: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(item)
    return print_table([{"key": k, "value": v} for k, v in item.items()], ["key", "value"])
