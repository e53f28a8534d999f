"""Reservations, checks and rows in the form that `counters.lua` reads.

The field names are shared with older nodes during an upgrade, so they cannot change.
"""

from collections.abc import Iterable
from typing import Any

from gateway.core.periods import Period
from gateway.core.records import LedgerRow
from gateway.quota.counters import (
    Account,
    Check,
    Periods,
    Reservation,
    Totals,
    records_of,
    spend_of,
)

Message = dict[str, Any]

_BILLION = 10**9
_NEVER = 2**40  # seconds
_MOST = 10**21  # a trillion dollars; thousands of these still add up exactly


def amount(pair: list[int]) -> int:
    return int(pair[0]) * _BILLION + int(pair[1])


def reservation(reservation: Reservation, node: str) -> Message:
    names = [_name(account) for account in reservation.accounts]
    return {
        "id": reservation.id,
        "node": node,
        "accounts": names,
        "demand": _pairs(reservation.amounts),
    }


def check(check: Check) -> Message:
    [room] = _pairs([check.ceiling - check.need])
    return {
        **_meter(check.account, check.period),
        "window": check.window or False,
        "spent": check.spent_index + 1,  # Lua counts from 1
        "held": check.reserved_index + 1,
        "room": bool(check.need) and room,
    }


def row(row: LedgerRow) -> Message:
    return {
        "id": row.id,
        "call": row.status != "interrupted" and row.call_id,  # the reservation to release
        "second": row.counted_at,
        "accounts": records_of(row),
        "model": not row.own_key and row.model,
        "tier": row.tier or False,
        "spend": _pairs(spend_of(row)),
    }


def totals(account: Account, totals: Totals, periods: Periods) -> Message:
    period = periods.get("period")
    windows = {
        window: {"mark": _mark(periods[window]), "sums": _pairs(spend)}
        for window, spend in totals.by_window.items()
        if (window == "trace") == (account.trace is not None)
        and (window == "period") == bool(period)
    }
    return {
        **_meter(account, period),
        "upto": totals.last_id,
        "horizon": totals.horizon,
        "windows": windows,
    }


def periods(periods: Periods) -> Message:
    return {
        window: (_mark(each), each.start, each.end or _NEVER) for window, each in periods.items()
    }


def _mark(period: Period) -> int:
    """It changes with the period, but not when a change of time zone only moves it."""
    return int(period.first_day.replace("-", "") or period.start)


def _name(account: Account) -> str:
    """What its reservations are summed under."""
    return f"\t{account.scope}\t{account.record}" if account.scope else account.record


def _meter(account: Account, period: Period | None) -> Message:
    """Where its spend is: in a record, or in the part of one that has a scope or a period."""
    if not (account.scope or period):
        return {"account": account.record}
    scope = account.scope
    part: Message = {"name": f"{scope or ''}\t{period and period.start}\t{period and period.end}"}
    if period:
        part["span"] = period.start, period.end
    if scope and scope.tier:
        part["tier"] = scope.tier
    elif scope:
        part["models"] = dict.fromkeys(scope.models, True)
    return {"account": account.record, "holder": _name(account), "part": part}


def _pairs(amounts: Iterable[int]) -> list[tuple[int, int]]:
    return [divmod(max(min(each, _MOST), -_MOST), _BILLION) for each in amounts]
