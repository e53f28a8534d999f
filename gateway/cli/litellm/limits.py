"""LiteLLM's budgets and rate limits, as the limits of a plan."""

import hashlib
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

Limit = dict[str, Any]

PLAN_PREFIX = "litellm-"
END_USER_PLAN = f"{PLAN_PREFIX}end-user"

MAX_LIMITS = 32  # of a key or a user

# People write a huge number for no limit.
MAX_USD, MAX_COUNT, MAX_PARALLEL = Decimal(10**9), 10**18, 10**6

_DAY = 86_400
_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": _DAY, "w": 7 * _DAY, "mo": 30 * _DAY}
_WORDS = {"hourly": "1h", "daily": "1d", "weekly": "7d", "monthly": "30d"}
_WINDOWS = {"month": 30 * _DAY, "week": 7 * _DAY, "day": _DAY, "hour": 3_600, "minute": 60}

RATE_LIMITS = {
    "rpm_limit": ("minute", "requests"),
    "tpm_limit": ("minute", "tokens"),
    "tpd_limit": ("day", "tokens"),
}


def seconds_of(duration: str) -> int | None:
    text = duration.strip().lower()
    found = re.fullmatch(r"([1-9]\d{0,8}) ?(mo|[smhdw])", _WORDS.get(text, text))
    return int(found[1]) * _SECONDS[found[2]] if found else None


def budget_limit(usd: Decimal, duration: str | None) -> tuple[Limit, str | None]:
    """With what was guessed, if no window is that long. LiteLLM too resets by the calendar."""
    if not duration:
        return {"window": "total", "usd": usd}, None
    seconds = seconds_of(duration) or _DAY  # as LiteLLM takes one that it cannot read
    window = next((name for name, length in _WINDOWS.items() if length <= seconds), "minute")
    share = round(usd * _WINDOWS[window] / seconds, 9).normalize()
    is_exact = seconds_of(duration) == _WINDOWS[window]
    guess = f"${usd.normalize():f} for each {duration} is ${share:f} for each {window}"
    return {"window": window, "usd": share}, None if is_exact else guess


def plan_of(row: dict[str, Any], spend: Decimal, say: Callable[[str], None]) -> dict[str, Any]:
    """The plan for a row of an export, which is empty if it has no limit."""
    limits = []
    for budget in (row, *row.get("budget_limits", ())):
        if (usd := budget.get("max_budget")) is None:
            continue
        duration = budget.get("budget_duration")
        if spend > 0 and duration:
            say("note: the present period starts again from $0")
        elif spend > 0:
            say("note: a budget that never resets is what was left of it")
            usd -= spend
        limit, guess = budget_limit(round(min(max(usd, Decimal(0)), MAX_USD), 9), duration)
        limits.append(limit | {"usd": f"{limit['usd'].normalize():f}"})
        if guess:
            say(f"guessed: {guess}")
    for key, (window, unit) in RATE_LIMITS.items():
        if (count := row.get(key)) is not None:
            limits.append({"window": window, unit: min(max(count, 0), MAX_COUNT)})
    plan: dict[str, Any] = {"limits": limits} if limits else {}
    if (most := row.get("max_parallel_requests")) is not None and most < 1:
        plan["limits"] = [{"window": "total", "requests": 0}]
    elif most is not None:
        plan["max_concurrency"] = min(most, MAX_PARALLEL)
    return plan


def plan_name(plan: dict[str, Any]) -> str:
    """It spells out the limits, so that users with the same ones share a plan."""
    parts = [
        f"{limit[unit]}{unit}-{limit['window']}"
        for limit in plan.get("limits", ())
        for unit in limit.keys() - {"window", "models", "then"}
    ]
    parts += [f"{plan['max_concurrency']}parallel"] if "max_concurrency" in plan else []
    name = PLAN_PREFIX + ("-".join(parts) or "unlimited")
    digest = hashlib.sha256(name.encode()).hexdigest()
    return name if len(name) <= 128 else f"{name[:110]}-{digest[:16]}"
