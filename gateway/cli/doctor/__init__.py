"""`tallygate doctor`: makes small calls to each model, and finds the config that mends a failure.

`gateway.doctor` decides what to send. `running` sends it, and `report` prints.
"""

from decimal import Decimal
from typing import Annotated

import typer

from gateway.cli.output import AsJson, print_json, print_note
from gateway.cli.remote import DEFAULT_URL, Admin, Url
from gateway.cli.spending import Budget, DryRun, Yes, ask

DEFAULT_BUDGET = Decimal(1)
PROVIDERS_AT_ONCE = 4
CHECK_FAILED = 4  # an exit code


def doctor(
    models: Annotated[
        list[str] | None, typer.Argument(help="The models to try. Default: all.")
    ] = None,
    budget: Budget = DEFAULT_BUDGET,
    yes: Yes = False,
    dry_run: DryRun = False,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Try each model with a few small calls, and say which settings would fix any failure."""
    from gateway.cli.budgeted import EXIT_CODES, account
    from gateway.cli.doctor import report, running
    from gateway.doctor import findings

    admin = Admin(url)
    setups = running.read_setups(admin, models or [])
    plan = findings.plan(setups, budget)
    print_note(report.describe(plan))
    if dry_run:
        return print_json(plan) if as_json else None
    if not yes:
        ask()

    with account(admin, "doctor", budget) as payer:
        run = running.Run(admin, payer, setups)
        run.execute(PROVIDERS_AT_ONCE)
        found = findings.findings(run.examinations, run.ledger(), payer.user, run.stopped)
    if as_json:
        print_json(plan | found)
    else:
        report.show(found)
    raise typer.Exit(EXIT_CODES[run.stopped] or (CHECK_FAILED if found["failed"] else 0))
