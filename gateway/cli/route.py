"""`tallygate route`."""

from typing import Annotated

import typer

from gateway.cli.output import (
    AsJson,
    escape,
    print_json,
    print_table,
)
from gateway.cli.remote import (
    DEFAULT_URL,
    Admin,
    Url,
)


def route(
    prompt: str,
    model: Annotated[str, typer.Option(help="The model or route to ask for.")] = "auto",
    user: Annotated[str | None, typer.Option(help="Apply this user's plan and quota.")] = None,
    system: Annotated[str | None, typer.Option(help="A system prompt.")] = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Show which model a prompt would get, and why. No provider is called."""
    turns = [("system", system), ("user", prompt)]
    messages = [{"role": role, "content": text} for role, text in turns if text is not None]
    decision = Admin(url).call("POST", "/route", {"model": model, "messages": messages}, user=user)
    if as_json:
        return print_json(decision)
    chosen = f"{decision['model']} ({decision['tier']})" if decision["model"] else "No model"
    print(escape(f"{chosen}: {decision['reason']}"))
    figures = "Task {task}, confidence {confidence:.2f}, difficulty {difficulty:.2f}"
    print(f"{figures}, need {{need:.2f}}.\n".format(**decision))
    rows = {each["model"]: each | {"why": "is chosen"} for each in decision["candidates"]}
    for each in decision["rejected"]:
        rows[each["model"]] = rows.get(each["model"], {"quality": None, "cost_usd": None}) | each
    if rows:
        print_table(list(rows.values()), ("model", "quality", "cost_usd", "why"))
