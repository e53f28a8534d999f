"""Telling the operator what a change does besides what they asked for."""

from typing import Annotated, Any

import typer

from gateway.cli.output import escape, print_note, show_one

DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the result without saving it.")]

ONLY_CREATE = {"if-none-match": "*"}


def show_entry(entry: dict[str, Any], as_json: bool) -> None:
    plain = {key: value for key, value in entry.items() if key not in ("warnings", "pricing")}
    if "pricing" in entry:
        plain["price_now"] = entry["pricing"]["now"]
    show_one(entry if as_json else plain, as_json)
    print_warnings(entry)


def print_warnings(answer: dict[str, Any]) -> None:
    for each in answer.get("warnings", ()):
        key = ".".join(each[part] for part in ("kind", "name", "key"))
        print_note(escape(f"Warning: {key}: {each['message']}"))


def print_removal(rehearsed: dict[str, Any], dry_run: bool) -> None:
    for group in rehearsed.get("also", ()):
        rest = group["count"] - len(group["names"])
        names = ", ".join(group["names"]) + (f" and {rest:,} more" if rest else "")
        verb = "Would also delete" if dry_run else "Also deleted"
        print_note(escape(f"{verb} the {group['kind'].replace('_', ' ')} {names}."))
    print_warnings(rehearsed)
