"""Entries as the operator is shown them: resolved, and without secrets."""

from typing import Any

from gateway.config.entries import SECRET_FIELDS, TABLES, Entry
from gateway.config.models import Model, overlay
from gateway.config.snapshot import Snapshot
from gateway.core.conversation import Json
from gateway.core.money import format_usd

READ_ONLY = ("name", "origin", "keys", "header_names", "resolved_deployments", "exchange_rate")

# These are inherited key by key, so a default that was written back would override the parent's.
_LAYERED = ("timeouts", "safeguards", "quirks")


def show(entry: Entry, snapshot: Snapshot) -> Json:
    shown: Json = entry.spec.model_dump(exclude=SECRET_FIELDS)
    written = entry.spec.model_dump(exclude_unset=True)
    shown |= {key: written.get(key, {}) for key in _LAYERED if key in shown}
    if entry.kind == "providers":
        provider = snapshot.providers[entry.name]
        shown |= {"base_url": provider.base_url, "keys": len(provider.keys)}
        shown |= {"region": provider.region, "project": provider.project}
        shown["header_names"] = list(entry.spec.headers or ())
    elif entry.kind == "models":
        model = snapshot.models[entry.name]
        price = overlay(model.price_schedule.price, entry.spec.price).model_dump(exclude_unset=True)
        shown |= model.facts.model_dump(exclude={"quirks", "dialect"})
        shown |= {"upstream": model.upstream, "price": price, "exchange_rate": _rate(model)}
        shown["deployments"] = written.get("deployments", [])
        shown["resolved_deployments"] = list(map(_resolved, model.further))
    return {"name": entry.name, "origin": entry.origin} | shown


def show_all(snapshot: Snapshot) -> Json:
    """The whole configuration with inherited values, for display only."""
    tables: dict[str, Any] = {
        kind: {name: show(entry, snapshot) for name, entry in snapshot.entries[kind].items()}
        for kind in TABLES
    }
    for name, provider in snapshot.providers.items():
        timeouts = provider.spec.timeouts.model_dump()
        tables["providers"][name] |= {"dialect": provider.dialect, "timeouts": timeouts}
    for name, model in snapshot.models.items():
        inherited = {"timeouts": model.timeouts, "safeguards": model.safeguards}
        tables["models"][name] |= {key: table.model_dump() for key, table in inherited.items()}
        tables["models"][name]["dialect"] = model.dialect
    for name, shown in tables["routes"].items():
        route = snapshot.routes[name]
        shown |= {"strategy": route.strategy, "models": [model.name for model in route.models]}
    for shown in tables["users"].values():
        shown["end_user_plan"] = shown["end_user_plan"] or shown["plan"]
    return snapshot.settings.model_dump(mode="json") | tables


def _resolved(deployment: Model) -> Json:
    price = deployment.price_schedule.price
    return deployment.facts.model_dump() | {
        "provider": deployment.provider.name,
        "upstream": deployment.upstream,
        "weight": deployment.weight,
        "exchange_rate": _rate(deployment),
        "dialect": deployment.dialect,
        "quirks": deployment.quirks.model_dump(exclude_unset=True),
        "price": overlay(price, deployment.facts.price).model_dump(exclude_unset=True),
    }


def _rate(model: Model) -> str | None:
    currency = model.price_schedule.currency
    return format_usd(currency.rate) if currency else None
