"""What the operator should know about the catalog's figures for the models in service."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal

import catalog
from gateway.config import discovery_notices
from gateway.config.fits import Fit
from gateway.config.models import Model
from gateway.config.resolving import is_whole
from gateway.config.snapshot import Snapshot

RETIRING_WITHIN = timedelta(days=60)
OLD_PRICE_AFTER = timedelta(days=90)


@dataclass(frozen=True)
class Notice:
    """A warning about some configured models. None of them stops a model from being served."""

    code: Literal[
        "retired",
        "retiring",
        "inherited",
        "old_price",
        "no_cache_price",
        "local_server",
        "assumed",
        "fit",
    ]
    models: list[str]
    message: str


def notices(snapshot: Snapshot, today: date) -> list[Notice]:
    models = snapshot.deployments()
    inherited = [*_inheritances(models), *_borrowed_prices(snapshot)]
    prices = [*_old_prices(models, today), *_missing_cache_prices(models)]
    local = [Notice("local_server", *each) for each in discovery_notices.problems(snapshot)]
    local += [Notice("assumed", *each) for each in discovery_notices.assumptions(snapshot)]
    found = [*_retirements(models, today), *inherited, *prices, *local, *_outdated_fits(snapshot)]
    # A model's deployments share its name, so several may give the same notice.
    return list({(each.message, *each.models): each for each in found}.values())


def _outdated_fits(snapshot: Snapshot) -> Iterator[Notice]:
    for name, each in snapshot.routes.items():
        if each.spec.explore and name not in snapshot.stored_fits:
            message = f"{name}: `explore` does nothing until `tallygate calibrate` fits the route."
            yield Notice("fit", [], message)
    for name, fit in snapshot.stored_fits.items():
        route, remedy = snapshot.routes.get(name), "Calibrate it again, or remove the fit."
        if why := fit.why_unused(route):
            if fit.is_readable and (gone := _not_held(fit, snapshot)):
                remedy = f"No server holds {', '.join(gone)} now. If that lasts, calibrate again."
            yield Notice("fit", fit.names, f"The fit of {name} is not in force: {why}. {remedy}")
        elif route and (missing := fit.unmeasured(route)):
            message = (
                f"{', '.join(missing)}: not measured by the fit of {name}, so chosen there only "
                f"if no other model can answer. {remedy}"
            )
            yield Notice("fit", missing, message)


def _not_held(fit: Fit, snapshot: Snapshot) -> list[str]:
    """A local server may only be switched off."""
    available = {model.name for model in snapshot.available}
    return [name for name in fit.names if snapshot.local_servers and name not in available]


def _retirements(models: list[Model], today: date) -> Iterator[Notice]:
    for model in models:
        if not (shipped := model.shipped):
            continue
        day = shipped.retires
        if shipped.is_retired(today):
            message = f"{model.name}: its provider retired {model.upstream} on {day}."
            yield Notice("retired", [model.name], f"{message} Move to another model.")
        elif shipped.is_retired(today + RETIRING_WITHIN):
            message = f"{model.name}: its provider retires {model.upstream} on {day}."
            yield Notice("retiring", [model.name], f"{message} Move to another model by then.")


def _inheritances(models: list[Model]) -> Iterator[Notice]:
    for model in models:
        if model.relative:
            message = (
                f"{model.name}: the catalog of {model.provider.spec.preset} does not list "
                f"{model.upstream}, so it takes the abilities, limits and quirks of "
                f"{model.relative}. Set any that differ."
            )
            yield Notice("inherited", [model.name], message)


def _borrowed_prices(snapshot: Snapshot) -> Iterator[Notice]:
    for name, model in snapshot.models.items():
        written = snapshot.entries["models"][name].spec.deployments if model.further else ()
        for each, spec in zip(model.further, written, strict=True):
            preset = each.provider.spec.preset
            if not (each.shipped or is_whole(spec.price) or preset == model.provider.spec.preset):
                message = (
                    f"{name}: the catalog of {preset} does not list {each.upstream}, so at "
                    f"{each.provider.name} it is billed at the price of {model.provider.name}. "
                    "Set the deployment's own `price`."
                )
                yield Notice("inherited", [name], message)


def _old_prices(models: list[Model], today: date) -> Iterator[Notice]:
    """One notice for all, because the catalog's prices grow old together."""
    old = {
        model.name: model.shipped.as_of
        for model in models
        if model.shipped and model.shipped.price.input and model.has_catalog_price
        if today - model.shipped.as_of > OLD_PRICE_AFTER
    }
    if old:
        message = (
            f"{', '.join(old)}: billed at catalog prices that date from as early as "
            f"{min(old.values())}. Upgrade Tallygate, or check them with "
            "`tallygate catalog compare` and set your own."
        )
        yield Notice("old_price", list(old), message)


def _missing_cache_prices(models: list[Model]) -> Iterator[Notice]:
    """An operator's whole price replaces the catalog's, with its rates for the cache."""
    for model in models:
        own, like = model.price_schedule.price, model.shipped
        if model.relative:
            preset, _, name = model.relative.partition("/")
            like = catalog.preset(preset).models[name]
        if model.has_catalog_price or not (like and own.input):
            continue
        missing = [
            f"`{rate}`"
            for rate in ("cached_input", "cache_write")
            if getattr(own, rate) is None and getattr(like.price, rate) is not None
        ]
        if missing:
            message = (
                f"{model.name}: its price has no {' or '.join(missing)}, so those tokens are "
                "billed as plain input, though its provider is likely to charge another rate. "
                "Add what it charges."
            )
            yield Notice("no_cache_price", [model.name], message)
