"""`tallygate usage`, `requests`, `trace` and `audit`."""

import sys
from typing import Annotated, Any

import typer

from gateway.cli.output import (
    AsJson,
    print_json,
    print_table,
    show_list,
    show_one,
)
from gateway.cli.remote import (
    DEFAULT_URL,
    Admin,
    After,
    Moment,
    Url,
    segment,
)

_SPENT = ("input_tokens", "output_tokens", "cost_usd")

Limit = Annotated[int, typer.Option(min=1, help="How many to list.")]


def usage(
    user: Annotated[str | None, typer.Option(help="Filter by user.")] = None,
    members: Annotated[
        bool, typer.Option("--members", help="Include that user's members.")
    ] = False,
    since: Moment = None,
    until: Moment = None,
    by: Annotated[
        str,
        typer.Option(
            help="Group by any of user, key, model, day, month, plan, provider, task, tag."
        ),
    ] = "user,model",
    rows: Annotated[bool, typer.Option("--rows", help="List each call instead of totals.")] = False,
    request_id: Annotated[str | None, typer.Option(help="List one request's calls.")] = None,
    after: After = None,
    limit: Limit = 1_000,
    csv: Annotated[bool, typer.Option("--csv", help="Print every row as CSV.")] = False,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Show what was used and what it cost."""
    query: dict[str, Any] = {"user": user, "since": since, "until": until, "after": after}
    query["members"] = members or None
    if rows or request_id:
        path, columns = "/usage", ["id", "created_at", "user", "model", "task", "status", *_SPENT]
        columns += ["pack_usd", "tags", "provider_request_id"]
        query["request_id"] = request_id
    else:
        path, columns = "/usage/summary", [*by.replace(",", " ").split(), "requests", *_SPENT]
        columns += ["cache_hit_rate", "cache_savings_usd"]
        query["by"] = by
    if not csv:
        return show_list(Admin(url).every(path, limit, **query), columns, as_json)
    with Admin(url).stream("GET", path, format="csv", **query) as response:
        sys.stdout.buffer.writelines(response.iter_bytes())


def requests(
    request_id: Annotated[str | None, typer.Argument(help="A request to show in full.")] = None,
    search: Annotated[
        str | None, typer.Option(help="Text to find in an id, user, model, error or reason.")
    ] = None,
    user: Annotated[str | None, typer.Option(help="Filter by user.")] = None,
    model: Annotated[str | None, typer.Option(help="Filter by model.")] = None,
    status: Annotated[str | None, typer.Option(help="Filter by status.")] = None,
    warning: Annotated[str | None, typer.Option(help="Filter by warning code.")] = None,
    since: Moment = None,
    until: Moment = None,
    after: After = None,
    limit: Limit = 20,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Show recent requests, and why each got its model."""
    if request_id:
        return show_one(Admin(url).call("GET", f"/requests/{segment(request_id)}"), as_json)
    filters = {"q": search, "user": user, "model": model, "status": status, "warning": warning}
    page = Admin(url).every("/requests", limit, since=since, until=until, after=after, **filters)
    columns = ("request_id", "started_at", "user", "model", "status", "error", "cost_usd", "reason")
    show_list(page, columns, as_json)


def trace(
    trace_id: Annotated[
        str | None, typer.Argument(help="The task to show. Without it, recent tasks are listed.")
    ] = None,
    after: After = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Show one agent task, step by step."""
    if not trace_id:
        columns = ("trace_id", "user", "started_at", "steps", "duration_ms", *_SPENT)
        return show_list(Admin(url).every("/traces", 20, after=after), columns, as_json)
    found = Admin(url).call("GET", f"/traces/{segment(trace_id)}")
    if as_json:
        return print_json(found)
    print_table(
        found["steps"], ["started_at", "model", "purpose", "status", "duration_ms", *_SPENT]
    )
    print(f"{found['calls']} calls in {found['duration_ms']} ms cost ${found['cost_usd']}.")


def audit(
    after: After = None, limit: Limit = 1_000, url: Url = DEFAULT_URL, as_json: AsJson = False
) -> None:
    """Show who changed the configuration, and how."""
    columns = ("id", "created_at", "actor", "action", "kind", "name", "change")
    show_list(Admin(url).every("/audit", limit, after=after), columns, as_json)
