"""`tallygate calibrate`: fits a route to how its models do on the operator's own prompts.

It reaches the gateway only over HTTP, and the fitting runs here, not there.
"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.output import AsJson, print_json, print_note
from gateway.cli.remote import DEFAULT_URL, Admin, Url
from gateway.cli.spending import Budget
from gateway.core.errors import SetupError

_TRYING = partial(typer.Option, rich_help_panel="Trying prompts")
_CHOOSING = partial(typer.Option, rich_help_panel="Choosing among captured requests")


def calibrate(
    file: Annotated[
        Path | None, typer.Argument(help="Prompts as JSON Lines. Default: captured requests.")
    ] = None,
    route: Annotated[str, typer.Option(help="The route to fit.")] = "auto",
    outcomes: Annotated[
        Path | None, typer.Option(help="JSON Lines of scored answers. No provider is called.")
    ] = None,
    budget: Budget = None,
    judge: Annotated[str | None, _TRYING(help="The model that scores the answers.")] = None,
    contains: Annotated[
        bool, _TRYING("--contains", help="Accept an answer that contains the expected words.")
    ] = False,
    only: Annotated[list[str] | None, _TRYING(help="A model to try; may be repeated.")] = None,
    limit: Annotated[
        int | None,
        _TRYING(min=1, help="How many to try. Default: a whole file, or 1,000 captures."),
    ] = None,
    parallel: Annotated[int, _TRYING(min=1, max=100, help="How many calls run at once.")] = 4,
    answers: Annotated[
        Path | None, _TRYING(help="Where answers are kept. Default: beside the file.")
    ] = None,
    export: Annotated[Path | None, _TRYING(help="Write the scores here, for --outcomes.")] = None,
    user: Annotated[str | None, _CHOOSING(help="Use only this user's captures.")] = None,
    since: Annotated[str | None, _CHOOSING(help="An ISO 8601 date or time.")] = None,
    until: Annotated[str | None, _CHOOSING(help="An ISO 8601 date or time.")] = None,
    any_route: Annotated[
        bool, _CHOOSING("--any-route", help="Use captures of other routes too.")
    ] = False,
    plot: Annotated[Path | None, typer.Option(help="Also write the plot here, as SVG.")] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Remove the route's fit.")] = False,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Do not ask before spending or storing.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Spend and store nothing.")] = False,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Try prompts on a route's models, score the answers, and fit the route to the scores."""
    from gateway.cli.calibrate import fitting, live, target
    from gateway.cli.calibrate.live.prompts import Source
    from gateway.cli.calibrate.outcomes import read

    filters = {"user": user, "since": since, "until": until}
    tries = any([file, judge, contains, only, limit, answers, export, any_route, *filters.values()])
    admin = Admin(url)
    if remove:
        if outcomes or plot or dry_run or tries or budget:
            raise SetupError("--remove goes with --route alone.")
        removed = admin.call("DELETE", target.path_of(route))
        return print_json(removed) if as_json else print_note(f"Removed the fit of {route}.")
    if outcomes and tries:
        raise SetupError("--outcomes has its scores, so it takes no prompts or ways to try them.")
    found = target.fetch(admin, route)
    if outcomes:
        samples, run = read(outcomes, found.models), None
    else:
        options = live.Options(
            source=Source(file, filters, any_route, limit),
            only=only or [],
            judge=judge,
            contains=contains,
            budget=budget,
            parallel=parallel,
            answers=answers,
            export=export,
            yes=yes,
            dry_run=dry_run,
            as_json=as_json,
        )
        samples, run = live.collect(admin, found, options)
    fitting.fit_route(
        admin, found, samples, yes=yes, dry_run=dry_run, as_json=as_json, plot_file=plot, run=run
    )
