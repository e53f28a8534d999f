"""`tallygate packs`: a user's prepaid dollars and tokens."""

from typing import Annotated

import typer

from gateway.cli.output import AsJson, print_note, show_list, show_one
from gateway.cli.remote import DEFAULT_URL, Admin, Url, segment

packs = typer.Typer(name="packs", help="List, add and void prepaid packs.", no_args_is_help=True)

_COLUMNS = ("id", "status", "usd", "tokens", "used", "remaining", "forfeited", "expires_at", "note")


@packs.command("list")
def list_packs(user: str, url: Url = DEFAULT_URL, as_json: AsJson = False) -> None:
    """List a user's packs, with what remains of each."""
    show_list(Admin(url).every(_path(user)), _COLUMNS, as_json)


@packs.command()
def add(
    user: str,
    id: Annotated[
        str, typer.Option(help="A unique id, such as the payment's, which makes a retry safe.")
    ],
    usd: Annotated[str | None, typer.Option(help="Its size in dollars.")] = None,
    tokens: Annotated[
        int | None, typer.Option(help="Its size in tokens, in place of --usd.")
    ] = None,
    expires_at: Annotated[
        str | None, typer.Option(help="An ISO 8601 date or time, in UTC by default.")
    ] = None,
    note: Annotated[str | None, typer.Option(help="A note for your own use.")] = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Give a user a prepaid pack, which pays once their plan is used up."""
    body = {"id": id, "usd": usd, "tokens": tokens, "expires_at": expires_at, "note": note}
    given = {key: value for key, value in body.items() if value is not None}
    pack = Admin(url).call("POST", _path(user), given)
    for warning in pack["warnings"] if as_json else pack.pop("warnings"):
        print_note(f"Warning: {warning}")
    show_one(pack, as_json)


@packs.command()
def void(user: str, id: str, url: Url = DEFAULT_URL, as_json: AsJson = False) -> None:
    """Take away what is left of a pack, as for a refund."""
    show_one(Admin(url).call("DELETE", f"{_path(user)}/{segment(id)}"), as_json)


def _path(user: str) -> str:
    return f"/users/{segment(user)}/packs"
