"""`tallygate replay`: sends saved requests to other models, and compares answers and cost.

It reaches the gateway only over HTTP, and never opens its database.
"""

from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.output import AsJson, print_json, print_note
from gateway.cli.remote import DEFAULT_URL, Admin, Moment, Url
from gateway.cli.spending import Budget, DryRun, Yes, ask
from gateway.core.errors import SetupError

CAPTURED_BY_DEFAULT = 100


def replay(
    to: Annotated[list[str], typer.Option(help="The model or route to try; may be repeated.")],
    file: Annotated[
        Path | None, typer.Argument(help="Requests as JSON Lines. Default: captured requests.")
    ] = None,
    user: Annotated[str | None, typer.Option(help="Replay only this user's captures.")] = None,
    trace: Annotated[str | None, typer.Option(help="Replay only this agent task.")] = None,
    model: Annotated[str | None, typer.Option(help="Replay only what this model answered.")] = None,
    since: Moment = None,
    until: Moment = None,
    limit: Annotated[
        int | None,
        typer.Option(
            min=1,
            help=f"How many to run. Default: a whole file, or {CAPTURED_BY_DEFAULT} captures.",
        ),
    ] = None,
    budget: Budget = None,
    parallel: Annotated[int, typer.Option(min=1, max=100, help="How many calls run at once.")] = 4,
    contains: Annotated[
        bool, typer.Option("--contains", help="Accept an answer that contains the expected words.")
    ] = False,
    yes: Yes = False,
    dry_run: DryRun = False,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Send captured requests, or those in a file, to other models and compare the answers."""
    from gateway.cli.budgeted import EXIT_CODES, account
    from gateway.cli.replay import captures, estimate, jsonl, report, running

    admin, targets = Admin(url), list(dict.fromkeys(to))
    filters = {"user": user, "trace_id": trace, "model": model, "since": since, "until": until}
    if file is None:
        found = captures.fetch(admin, filters, limit or CAPTURED_BY_DEFAULT)
    elif any(filters.values()):
        raise SetupError(
            "--user, --trace, --model, --since and --until choose among captured requests, "
            "not a file's. The model to try is --to."
        )
    else:
        found = jsonl.read(file, limit)
    found.report()
    if not found.cases:
        raise SetupError("There is nothing to replay.")

    likely = estimate.likely_costs(admin, found.cases, targets)
    print_note(estimate.describe(found.cases, likely, budget))
    plan = report.plan(found, likely, budget)
    if dry_run:
        return print_json(plan) if as_json else None
    if not yes:
        ask()

    with account(admin, "replay", budget) as payer:
        run = running.Run(admin, payer, found.cases, targets)
        run.execute(parallel)
        findings = report.findings(run, contains)
        if as_json:
            print_json(plan | findings)
        else:
            report.show(findings)
    raise typer.Exit(EXIT_CODES[run.stopped])
