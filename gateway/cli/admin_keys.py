"""`tallygate admin-keys`."""

from typing import Annotated

import typer

from gateway.cli.output import AsJson, print_json, print_note, show_list, show_one
from gateway.cli.remote import DEFAULT_URL, Admin, Url, list_or_delegate, segment

admin_keys = typer.Typer(name="admin-keys", help="List, make and revoke named admin keys.")

_COLUMNS = ("id", "name", "role", "created_at", "revoked_at")


@admin_keys.command("list")
def list_keys(url: Url = DEFAULT_URL, as_json: AsJson = False) -> None:
    """List the admin keys, without their secrets."""
    show_list(Admin(url).every("/admin-keys"), _COLUMNS, as_json)


@admin_keys.callback(invoke_without_command=True)
def default(context: typer.Context, url: Url = DEFAULT_URL, as_json: AsJson = False) -> None:
    list_or_delegate(context, lambda: list_keys(url, as_json))


@admin_keys.command()
def create(
    name: Annotated[str, typer.Argument(help="The holder's name, for the audit log.")],
    role: Annotated[str, typer.Option(help="Its role: viewer, billing or admin.")],
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Make an admin key and print it. It is not shown again."""
    made = Admin(url).call("POST", "/admin-keys", {"name": name, "role": role})
    if as_json:
        return print_json(made)
    print_note(f"Its id is {made['id']}. The key is shown this once:")
    print(made["key"])


@admin_keys.command()
def revoke(key_id: str, url: Url = DEFAULT_URL, as_json: AsJson = False) -> None:
    """Stop an admin key from working."""
    show_one(Admin(url).call("DELETE", f"/admin-keys/{segment(key_id)}"), as_json)


@admin_keys.command()
def end_sessions(url: Url = DEFAULT_URL, as_json: AsJson = False) -> None:
    """Sign out everyone who signed in with OIDC."""
    show_one(Admin(url).call("DELETE", "/sessions"), as_json)
