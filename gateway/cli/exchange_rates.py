"""`tallygate exchange-rates`."""

from typing import Annotated

import typer

from gateway.cli.output import AsJson, show_list, show_one
from gateway.cli.remote import DEFAULT_URL, Admin, Url, list_or_delegate, segment

rates = typer.Typer(name="exchange-rates", help="List and set the rates of currencies.")

Code = Annotated[str, typer.Argument(help="A currency code, such as CNY.")]


@rates.command("list")
def list_rates(url: Url = DEFAULT_URL, as_json: AsJson = False) -> None:
    """List the exchange rates."""
    show_list(Admin(url).call("GET", "/exchange-rates"), ("currency", "rate", "origin"), as_json)


@rates.callback(invoke_without_command=True)
def default(context: typer.Context, url: Url = DEFAULT_URL, as_json: AsJson = False) -> None:
    list_or_delegate(context, lambda: list_rates(url, as_json))


@rates.command("set")
def set_rate(
    currency: Code,
    rate: Annotated[str, typer.Argument(help="How much of it one dollar buys.")],
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Set the rate for future calls."""
    show_one(Admin(url).call("PUT", _path(currency), {"rate": rate}), as_json)


@rates.command()
def delete(currency: Code, url: Url = DEFAULT_URL, as_json: AsJson = False) -> None:
    """Remove a rate that no price or plan uses."""
    show_one(Admin(url).call("DELETE", _path(currency)), as_json)


def _path(currency: str) -> str:
    return f"/exchange-rates/{segment(currency.upper())}"
