"""`tallygate providers | models | routes | plans | users | webhooks`."""

import uuid
from typing import Annotated

import typer

from gateway.cli.effects import ONLY_CREATE, DryRun, print_removal, show_entry
from gateway.cli.output import (
    AsJson,
    escape,
    print_json,
    print_table,
    show_list,
    show_one,
)
from gateway.cli.remote import (
    DEFAULT_URL,
    Admin,
    After,
    Failure,
    Search,
    Url,
    list_or_delegate,
    segment,
)
from gateway.cli.values import Values, document_of

_COLUMNS = {
    "providers": ("preset", "base_url", "keys", "origin"),
    "models": ("provider", "tier", "input", "features", "context_window", "$/M in", "$/M out"),
    "routes": ("models", "strategy", "origin"),
    "plans": ("max_tier", "markup", "currency", "limits"),
    "users": ("plan", "end_user_plan", "owner", "parent", "disabled", "metadata"),
    "webhooks": ("url", "origin"),
}
_LIMIT_COLUMNS = (
    *("account", "window", "tier", "models", "unit", "limit", "spent", "remaining", "in_packs"),
    *("then", "to", "resets_at", "in_currency"),
)


def _list_users(
    search: Search = None,
    parent: Annotated[
        str | None, typer.Option(help="List only this user's direct members.")
    ] = None,
    plan: Annotated[str | None, typer.Option(help="List only the users on this plan.")] = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """List the users."""
    page = Admin(url).every("/users", q=search, parent=parent, plan=plan)
    show_list(page, ("name", *_COLUMNS["users"]), as_json)


def _group(kind: str) -> typer.Typer:
    group = typer.Typer(name=kind, help=f"List, create and change {kind}.")

    def list_all(search: Search = None, url: Url = DEFAULT_URL, as_json: AsJson = False) -> None:
        """List the entries."""
        page = Admin(url).every(f"/{kind}", q=search)
        for item in page["data"] if kind == "models" and not as_json else ():
            now = item["pricing"]["now"]
            unit = f" {item['price']['currency']}" if item["exchange_rate"] else ""
            item |= {"$/M in": f"{now['input']}{unit}", "$/M out": f"{now['output']}{unit}"}
        show_list(page, ("name", *_COLUMNS[kind]), as_json)

    group.command("list")(_list_users if kind == "users" else list_all)

    @group.callback(invoke_without_command=True)
    def default(
        context: typer.Context,
        search: Search = None,
        url: Url = DEFAULT_URL,
        as_json: AsJson = False,
    ) -> None:
        list_or_delegate(context, lambda: list_all(search, url, as_json))

    @group.command()
    def get(name: str, url: Url = DEFAULT_URL, as_json: AsJson = False) -> None:
        """Show one entry."""
        show_entry(Admin(url).call("GET", f"/{kind}/{segment(name)}"), as_json)

    @group.command("set")
    def set_values(
        name: str,
        values: Values = None,
        dry_run: DryRun = False,
        url: Url = DEFAULT_URL,
        as_json: AsJson = False,
    ) -> None:
        """Create an entry, or change some of its keys."""
        admin, path, body = Admin(url), f"/{kind}/{segment(name)}", document_of(values or [])
        try:
            entry = admin.call("PATCH", path, body, dry_run=dry_run or None)
        except Failure as failure:
            if failure.status != 404:
                raise
            entry = admin.call("PUT", path, body, headers=ONLY_CREATE, dry_run=dry_run or None)
        show_entry(entry, as_json)

    @group.command()
    def delete(
        name: str, dry_run: DryRun = False, url: Url = DEFAULT_URL, as_json: AsJson = False
    ) -> None:
        """Delete an entry, and list what is deleted with it. Its ledger rows stay."""
        admin, path = Admin(url), f"/{kind}/{segment(name)}"
        rehearsed = admin.call("DELETE", path, dry_run=True)
        result = rehearsed if dry_run else admin.call("DELETE", path)
        print_removal(rehearsed, dry_run)
        show_one(result if as_json else {"deleted": result["deleted"]}, as_json)

    return group


GROUPS = {kind: _group(kind) for kind in _COLUMNS}


@GROUPS["providers"].command("test")
def check_providers(
    name: Annotated[str | None, typer.Argument(help="The provider to check. Default: all.")] = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Check a provider's keys, and list the models that it offers."""
    admin = Admin(url)
    names = [name] if name else [item["name"] for item in admin.every("/providers")["data"]]
    results = [admin.call("POST", f"/providers/{segment(each)}/test") for each in names]
    if as_json:
        print_json(results[0] if name else {"data": results})
    for result in () if as_json else results:
        for number, key in enumerate(result["keys"], 1):
            print(f"{result['provider']}, key {number}: {escape(key['error'] or 'works')}")
            if key["advice"]:
                print(f"  {escape(key['advice'])}")
        print(f"  offers: {escape(result['models'])}")
        if result["not_listed"]:
            print(f"  configured, but not in its list: {escape(result['not_listed'])}")
    if not all(result["ok"] for result in results):
        raise Failure("A key does not work.")


@GROUPS["users"].command()
def quota(name: str, url: Url = DEFAULT_URL, as_json: AsJson = False) -> None:
    """Show every limit that applies to a user, and what is left of it."""
    quota_state = Admin(url).call("GET", f"/users/{segment(name)}/quota")
    if as_json:
        return print_json(quota_state)
    print(f"Plan {quota_state['plan']}. Spent, in USD: {escape(quota_state['spend_usd'])}")
    print("The billing period is from {start} until {end}.".format_map(quota_state["period"]))
    limits = quota_state["limits"]
    shown = [
        column for column in _LIMIT_COLUMNS if any(each.get(column) is not None for each in limits)
    ]
    print_table(limits, shown)


@GROUPS["users"].command()
def credit(
    name: str,
    usd: Annotated[
        str | None, typer.Argument(help="The amount. Without it, the user's credits are listed.")
    ] = None,
    id: Annotated[
        str | None,
        typer.Option(help="A unique id, such as the payment's, which makes a retry safe."),
    ] = None,
    window: Annotated[
        str | None,
        typer.Option(help="The window to raise. Default: the longest with a dollar limit."),
    ] = None,
    note: Annotated[str | None, typer.Option(help="A note for your own use.")] = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Raise a user's dollar limits until their window resets."""
    path = f"/users/{segment(name)}/credits"
    if usd is None:
        columns = ("id", "usd", "window", "created_at", "expires_at", "note")
        return show_list(Admin(url).every(path), columns, as_json)
    body = {"id": id or str(uuid.uuid4()), "usd": usd, "window": window, "note": note}
    show_one(Admin(url).call("POST", path, body), as_json)


@GROUPS["webhooks"].command()
def deliveries(
    status: Annotated[str | None, typer.Option(help="Show only messages with this status.")] = None,
    after: After = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Show the latest messages, and what became of them."""
    columns = ("timestamp", "webhook", "type", "user", "status", "attempts", "error")
    show_list(Admin(url).every("/deliveries", 50, status=status, after=after), columns, as_json)
