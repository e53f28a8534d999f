"""From scored answers, however they were got, to a report and a stored fit."""

from collections import Counter
from pathlib import Path

import typer

from gateway.cli.calibrate import plot, report
from gateway.cli.calibrate.target import Target, path_of, unfitted_choices
from gateway.cli.output import counted, print_json, print_note, progress
from gateway.cli.remote import Admin
from gateway.config.fits import MAX_MODELS
from gateway.core.conversation import Json
from gateway.core.errors import SetupError
from gateway.routing.fit import calibration
from gateway.routing.fit.samples import Priced, Sample

MAX_PROMPTS = 20_000


def fit_route(
    admin: Admin,
    target: Target,
    samples: list[Sample],
    *,
    yes: bool,
    dry_run: bool,
    as_json: bool,
    plot_file: Path | None,
    run: Json | None = None,
) -> None:
    """Exits with 1 if the fit is refused, or the operator declines it."""
    samples, models = _complete(samples, target)
    with progress() as bar:
        choices = unfitted_choices(admin, target.route, list(models), samples)
        unfitted = list(bar.track(choices, len(samples), description="Routing without a fit"))
        task = bar.add_task("Fitting", total=calibration.STEPS)
        found = calibration.calibrate(samples, models, unfitted, lambda: bar.advance(task))
    findings = report.findings(found, target)
    if not as_json:
        report.show(findings)
    if plot_file:
        try:
            plot_file.write_text(plot.as_svg(findings), encoding="utf-8")
        except OSError as error:  # the fit may have been paid for, so it goes on
            print_note(f"{plot_file} cannot be written: {error.strerror}")
    is_better = findings["better"]
    stored = is_better and not dry_run and (yes or _agrees(target.route))
    if stored:
        spec = found.fit.spec.model_dump(mode="json") | {"curves": report.curves_of(found)}
        admin.call("PUT", path_of(target.route), spec)
        print_note(f"The fit is in force on {target.route}. --remove takes it away.")
    elif is_better:
        print_note(f"Nothing was stored{'' if dry_run else '. --yes stores it without asking'}.")
    else:
        print_note("The fit is refused, as it is no better than the route without one.")
    if as_json:
        print_json(findings | {"run": run, "stored": stored})
    if not (stored or (dry_run and is_better)):
        raise typer.Exit(1)


def _complete(samples: list[Sample], target: Target) -> tuple[list[Sample], dict[str, Priced]]:
    """The models that have outcomes, and the samples that have them all."""
    counts = Counter(name for sample in samples for name in sample.outcomes)
    models = {name: model for name, model in target.models.items() if counts[name]}
    if not 2 <= len(models) <= MAX_MODELS:
        raise SetupError(
            f"A fit needs outcomes for 2 to {MAX_MODELS} models of {target.route}, and there are "
            f"some for {len(models)}. Its models are {', '.join(target.models)}."
        )
    if missing := [name for name in target.models if name not in models]:
        print_note(f"With no outcomes, these answer only if no other can: {', '.join(missing)}.")
    whole = [sample for sample in samples if models.keys() <= sample.outcomes.keys()]
    if len(whole) < len(samples):
        rarest = min(models, key=counts.__getitem__)
        print_note(
            f"Left out {counted(len(samples) - len(whole), 'prompt')} without an outcome for "
            f"every model. {rarest} has the fewest, {counts[rarest]:,}."
        )
    if len(whole) > MAX_PROMPTS:
        raise SetupError(f"A fit takes {MAX_PROMPTS:,} prompts at most, not {len(whole):,}.")
    if (count := calibration.distinct(whole)) < calibration.MIN_PROMPTS:
        raise SetupError(
            f"A fit needs {calibration.MIN_PROMPTS} prompts that differ in more than their "
            f"digits, each with an outcome for every model, and there are {count}."
        )
    return whole, models


def _agrees(route: str) -> bool:
    try:
        return typer.confirm(f"Put this fit in force on {route}?", err=True)
    except typer.Abort:
        return False
