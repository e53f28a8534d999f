"""The likely cost of a run, and what it found, as JSON."""

import time
from collections import Counter
from decimal import Decimal

from gateway.config.models import Model
from gateway.core.conversation import Json
from gateway.core.money import format_usd, to_nano
from gateway.core.prices import charge
from gateway.doctor.checks import checks_for
from gateway.doctor.examination import Examination, Finding
from gateway.doctor.setups import (
    Change,
    Setup,
    as_command,
    as_patch,
    as_toml,
    in_deployments,
)


def plan(setups: list[Setup], budget: Decimal | None) -> Json:
    costs = Counter[str]()
    for setup in setups:
        costs[setup.model.name] += _likely_cost(setup.model)
    likely = {name: format_usd(cost) for name, cost in costs.items()}
    return {"likely_cost_usd": likely, "budget_usd": budget and str(budget)}


def _likely_cost(model: Model) -> int:
    rate_card = model.price_schedule.rate_card(time.time())
    return charge(sum(rate_card.cost(check.likely) for check in checks_for(model)))


def findings(
    examinations: list[Examination], rows: list[Json] | None, user: str, stopped: str | None
) -> Json:
    """Every amount is a sum of the ledger's `rows`, and null if those could not be read."""
    by_request, by_deployment = Counter[str](), Counter[tuple[str, int]]()
    numbers = {
        id: each.setup.deployment
        for each in examinations
        for found in each.findings
        for id in found.request_ids
    }
    unbilled = 0
    for row in rows or ():
        cost = to_nano(Decimal(row["cost_usd"]))
        by_request[row["request_id"]] += cost
        by_deployment[row["model"], _number(row, numbers, examinations)] += cost
        unbilled += to_nano(Decimal(row["provider_cost_usd"])) - cost

    def usd(nano: int) -> str | None:
        return None if rows is None else format_usd(nano)

    deployments: dict[str, list[Json]] = {}
    models = [
        _model(each, deployments)
        | {
            "cost_usd": usd(by_deployment[each.setup.model.name, each.setup.deployment]),
            "checks": [
                _finding(found) | {"cost_usd": usd(sum(by_request[id] for id in found.request_ids))}
                for found in each.findings
            ],
        }
        for each in examinations
    ]
    return {
        "models": models,
        "failed": sum(found.status == "failed" for each in examinations for found in each.findings),
        "stopped": stopped,
        "spent_usd": usd(by_request.total()),
        "unbilled_usd": usd(unbilled),
        "billed_to": user,
    }


def _number(row: Json, numbers: dict[str, int], examinations: list[Examination]) -> int:
    """Of the row's deployment. A call that was cut off gave no id, so its provider must tell."""
    if row["request_id"] in numbers:
        return numbers[row["request_id"]]
    setups = (each.setup for each in reversed(examinations) if each.findings)
    place = row["model"], row["provider"]
    return next((s.deployment for s in setups if (s.model.name, s.provider["name"]) == place), 0)


def _model(examination: Examination, deployments: dict[str, list[Json]]) -> Json:
    """A list is written whole, so `deployments` gathers each model's as the fixes leave it."""
    setup, of_model, of_provider = examination.setup, Change(), Change()
    for found in examination.findings:
        of_model |= found.change
        of_provider |= found.provider_change
    if setup.deployment and of_model:
        name = setup.entry["name"]
        written = deployments.get(name) or setup.entry["deployments"]
        deployments[name] = in_deployments(written, setup.deployment, of_model)
        of_model = {"deployments": deployments[name]}
    changes = (("providers", setup.provider, of_provider), ("models", setup.entry, of_model))
    return {
        "model": setup.entry["name"],
        "provider": setup.provider["name"],
        "upstream": setup.entry["upstream"],
        "skipped": None if checks_for(setup.model) else "it neither converses nor embeds",
        "fixes": [_fix(*each) for each in changes if each[-1]],
    }


def _fix(kind: str, entry: Json, change: Change) -> Json:
    return {
        "kind": kind,
        "name": entry["name"],
        "origin": entry["origin"],
        "patch": as_patch(change),
        "toml": as_toml(kind, entry, change),
        "command": as_command(kind, entry, change),
    }


def _finding(found: Finding) -> Json:
    return {
        "check": found.check,
        "status": found.status,
        "detail": found.detail,
        "warnings": found.warnings,
        "change": found.change | found.provider_change,
        "verified": found.verified,
        "request_ids": found.request_ids,
    }
