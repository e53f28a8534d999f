"""`tallygate keys` and `tallygate master-key`."""

import sys
from typing import Annotated

import typer

from gateway.cli.effects import print_warnings, show_entry
from gateway.cli.output import (
    AsJson,
    print_json,
    print_note,
    show_list,
    show_one,
)
from gateway.cli.remote import (
    DEFAULT_URL,
    Admin,
    Search,
    Url,
    list_or_delegate,
    segment,
)
from gateway.cli.values import Values, document_of, value_of

keys = typer.Typer(name="keys", help="List, make, change and revoke API keys.")
master_key = typer.Typer(name="master-key", help="Rotate the master key.", no_args_is_help=True)

_COLUMNS = ("id", "user", "label", "service", "models", "expires_at", "revoked_at", "limits")


@keys.command("list")
def list_keys(
    user: Annotated[str | None, typer.Option(help="List only this user's keys.")] = None,
    search: Search = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """List the API keys, without their secrets."""
    show_list(Admin(url).every("/keys", user=user, q=search), _COLUMNS, as_json)


@keys.callback(invoke_without_command=True)
def default(
    context: typer.Context,
    user: Annotated[str | None, typer.Option(help="List only this user's keys.")] = None,
    search: Search = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    list_or_delegate(context, lambda: list_keys(user, search, url, as_json))


@keys.command()
def create(
    user: str,
    service: Annotated[
        bool, typer.Option("--service", help="Make a service key, which can name end users.")
    ] = False,
    expires_at: Annotated[
        str | None, typer.Option(help="An ISO 8601 date or time, in UTC by default.")
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(help="Allow only this model or route; may be repeated.")
    ] = None,
    limit: Annotated[
        list[str] | None,
        typer.Option(help="A limit, such as '{window = \"day\", usd = 1}'; may be repeated."),
    ] = None,
    label: Annotated[str | None, typer.Option(help="A name to know it by.")] = None,
    stdin: Annotated[
        bool, typer.Option("--stdin", help="Import a key from standard input.")
    ] = False,
    sha256: Annotated[str | None, typer.Option(help="Import the key with this digest.")] = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Make a key for a user and print it, or import one that clients already hold."""
    body = {"service": service, "expires_at": expires_at, "models": model or None, "label": label}
    if limit:
        body["limits"] = [value_of(each) for each in limit]
    held = {"key": sys.stdin.read().removeprefix("\ufeff") if stdin else None, "sha256": sha256}
    body |= {field: value for field, value in held.items() if value is not None}
    made = Admin(url).call("POST", f"/users/{segment(user)}/keys", body)
    print_warnings(made)
    if as_json:
        return print_json(made)
    if made["key"] is None:
        return print(f"Imported as {made['id']}.")
    print_note(f"Its id is {made['id']}. The key is shown this once:")
    print(made["key"])


@keys.command("set")
def set_values(
    key_id: str, values: Values = None, url: Url = DEFAULT_URL, as_json: AsJson = False
) -> None:
    """Change a key's limits, models, expires_at or label. Its secret stays."""
    path = f"/keys/{segment(key_id)}"
    show_entry(Admin(url).call("PATCH", path, document_of(values or [])), as_json)


@keys.command()
def revoke(key_id: str, url: Url = DEFAULT_URL, as_json: AsJson = False) -> None:
    """Stop a key from working."""
    show_one(Admin(url).call("DELETE", f"/keys/{segment(key_id)}"), as_json)


@master_key.command()
def rotate(
    stdin: Annotated[
        bool, typer.Option("--stdin", help="Read the new key from standard input.")
    ] = False,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Re-encrypt the stored secrets under a new master key, without stopping the gateway."""
    body = {"key": sys.stdin.read()} if stdin else {}
    result = Admin(url).call("POST", "/master-key/rotate", body)
    if as_json:
        print_json(result)
    elif result["file"]:
        print(f"The new key is in {result['file']}. Keep the old one only for old backups.")
    else:
        print("Both keys work. Put the new one in TALLYGATE_MASTER_KEY everywhere, then run")
        print("  tallygate master-key retire")


@master_key.command()
def retire(url: Url = DEFAULT_URL, as_json: AsJson = False) -> None:
    """Stop every master key but the newest from working."""
    show_one(Admin(url).call("POST", "/master-key/retire"), as_json)
