"""The options and the question of a command that spends money."""

from decimal import Decimal, InvalidOperation
from typing import Annotated

import typer

from gateway.cli.output import dollars, print_note
from gateway.core.money import to_nano

MAX_BUDGET = 1_000_000_000


def _dollars(text: str | Decimal) -> Decimal:
    try:
        if 0 < (amount := Decimal(str(text).strip().removeprefix("$"))) <= MAX_BUDGET:
            return amount
    except InvalidOperation:
        pass
    raise typer.BadParameter("must be dollars above zero, such as 2.50")


Budget = Annotated[
    Decimal | None, typer.Option(parser=_dollars, metavar="USD", help="The most to spend.")
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before spending.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only estimate the cost.")]


def describe_budget(budget: Decimal | None, likely: int) -> str:
    """`likely` is the estimated cost, in nano-dollars."""
    if budget is None:
        return "No --budget bounds it."
    if to_nano(budget) < likely:
        return f"The budget of {dollars(budget)} will likely stop it early."
    return f"The budget is {dollars(budget)}."


def ask() -> None:
    try:
        agreed = typer.confirm("Go on?", err=True)
    except typer.Abort:
        agreed = False
    if not agreed:
        print_note("Nothing was sent. --yes goes on without asking.")
        raise typer.Exit(1)
