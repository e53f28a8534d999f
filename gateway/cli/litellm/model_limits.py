"""LiteLLM's budgets and rate limits for single models, as limits with `models`."""

from collections import defaultdict
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from pydantic import ValidationError

from gateway.cli.litellm.export import Budget, Row
from gateway.cli.litellm.key_models import KeyModels
from gateway.cli.litellm.limits import Limit, plan_of

_OLDER_NAMES = {"budget_limit": "max_budget", "time_period": "budget_duration"}
_MOST_MODELS = 100  # that one limit lists


def model_limits(
    row: Row, linked: Budget | None, models: KeyModels, say: Callable[[str], None], most: int
) -> list[Limit]:
    limits: list[Limit] = []
    for name, written in _by_name(row, linked, say).items():
        try:
            budget = Budget.model_validate(written).model_dump(exclude_defaults=True)
        except ValidationError:
            say(f"left out: the limits on {name}, which are not numbers")
            continue
        found = plan_of(budget, Decimal(0), say).get("limits", ())
        if not 0 < len(listed := models.behind(name)) <= _MOST_MODELS:
            say(f"left out: the limits on {name}, which leads to {len(listed)} configured models")
        elif len(limits) + len(found) > most:
            say(f"left out: the limits on {name}, as there is room for no more")
        else:
            limits += [limit | {"models": listed, "then": "block"} for limit in found]
    return limits


def _by_name(
    row: Row, linked: Budget | None, say: Callable[[str], None]
) -> dict[str, dict[str, Any]]:
    """Of two values for one model, LiteLLM takes the one that comes later here."""
    found: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for source in filter(None, (linked, row)):
        budgets = (source.model_extra or {}).get("model_max_budget")
        for name, budget in _table("model_max_budget", budgets, say).items():
            fields = budget if isinstance(budget, dict) else {"max_budget": budget}
            found[name] |= {_OLDER_NAMES.get(key, key): value for key, value in fields.items()}
    for key in ("rpm_limit", "tpm_limit"):
        counts = row.meta(f"model_{key}") or (row.model_extra or {}).get(f"model_{key}")
        for name, count in _table(f"model_{key}", counts, say).items():
            found[name][key] = count
    return found


def _table(key: str, value: Any, say: Callable[[str], None]) -> dict[str, Any]:
    if value and not isinstance(value, dict):
        say(f"left out: {key}, which is not a table of models")
    return value if isinstance(value, dict) else {}
