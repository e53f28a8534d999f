"""`tallygate statements`."""

import sys
from typing import Annotated, Any

import typer

from gateway.cli.output import AsJson, escape, print_json, print_table, show_list
from gateway.cli.remote import DEFAULT_URL, Admin, Url, segment

_FIGURES = ("requests", "input_tokens", "output_tokens", "amount", "plan_amount", "pack_amount")
_SECTIONS = {"by_member": "user", "by_model": "model", "by_tag": "tags"}


def statements(
    user: str,
    start: Annotated[
        str | None, typer.Argument(help="A period's first day. Without it, the periods are listed.")
    ] = None,
    csv: Annotated[bool, typer.Option("--csv", help="Print every line as CSV.")] = False,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Show what a user and their members spent in each billing period."""
    admin, path = Admin(url), f"/users/{segment(user)}/statements"
    path += f"/{segment(start)}" if start else ""
    if csv:
        with admin.stream("GET", path, format="csv") as response:
            sys.stdout.buffer.writelines(response.iter_bytes())
        return None
    if not start:
        columns = ("start", "end", "closed", "plan", "currency", *_FIGURES)
        return show_list(admin.every(path), columns, as_json)
    statement = admin.call("GET", path)
    while statement["next"] is not None:
        page = admin.call("GET", path, after=statement["next"])
        statement |= {"by_member": statement["by_member"] + page["by_member"], "next": page["next"]}
    return print_json(statement) if as_json else _print(statement)


def _print(statement: dict[str, Any]) -> None:
    head = (
        "{user}, plan {plan}, from {start} until {end}: {amount} {currency}, of which the plan "
        "covered {plan_amount} and packs paid {pack_amount}."
    )
    print(escape(head.format_map(statement)), "Closed." if statement["closed"] else "Still open.")
    sections = [(statement[name], (field, *_FIGURES)) for name, field in _SECTIONS.items()]
    for lines, columns in (*sections, (statement["packs"], ("id", "pack_usd", "pack_tokens"))):
        if lines:
            field = columns[0]
            print()
            print_table(
                [each | {field: "(other)"} if each[field] is None else each for each in lines],
                columns,
            )
