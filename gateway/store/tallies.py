"""Counts by minute, hour and day, so that an overview reads the same few rows at any traffic.

A tally has a name: a sum such as `cost`, a status, `error:CODE`, or `TIMING:BIN` of a histogram.
"""

import time
from bisect import bisect
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from functools import partial
from operator import attrgetter
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, bindparam, delete, select

from gateway.core.records import RequestReport
from gateway.store.properties import get_number
from gateway.store.sql import add_rows, sum_of
from gateway.store.tables import ledger, tallies

MINUTE, HOUR, DAY = 60, 3_600, 86_400
KEPT_SECONDS = {MINUTE: 2 * DAY, HOUR: 35 * DAY, DAY: 400 * DAY}
TIMINGS = ("first_output_ms", "duration_ms", "overhead_ms")
OWN = "own"  # any model of a user's own account, whose names have no bound

_GROWTH = 1.1  # from one bin to the next, so a percentile is within 5%
_EDGES = [0.01 * _GROWTH**at for at in range(240)]
_bin_of = partial(bisect, _EDGES)
_kind_of = attrgetter(
    "own_key", "model", "plan", "status", "http_status", "error", "downgraded_from"
)

_SWEEP = delete(tallies).where(
    tallies.c.step == bindparam("seconds"), tallies.c.start < bindparam("oldest")
)

Counts = Counter[tuple[int, str, str, str]]  # by start, name, model and plan
Rows = list[dict[str, Any]]


def count_requests(counts: Counts, reports: list[RequestReport]) -> None:
    """By the minute in which each ended, as the ledger has it."""
    ends = [int(report.started_at + report.duration_ms / 1000) // MINUTE for report in reports]
    for minute in set(ends):
        some = [report for report, end in zip(reports, ends, strict=True) if end == minute]
        _count_outcomes(counts, minute * MINUTE, some)
        answered = [report for report in some if report.first_output_ms is not None]
        for timing in TIMINGS:
            for at, count in Counter(map(_bin_of, map(attrgetter(timing), answered))).items():
                counts[minute * MINUTE, f"{timing}:{at}", "", ""] += count


def _count_outcomes(counts: Counts, start: int, reports: list[RequestReport]) -> None:
    for kind, count in Counter(map(_kind_of, reports)).items():
        own, model, plan, status, http_status, error, downgraded = kind
        if own and http_status == 400:  # a user's own server can make up any number of codes
            error = "invalid_request"
        for name in ("requests", status, error and f"error:{error}", downgraded and "downgraded"):
            if name:
                counts[start, name, OWN if own else model or "", plan or ""] += count


def percentile(bins: Mapping[int, int], share: float) -> float | None:
    left = share * sum(bins.values())
    for at in sorted(bins):
        if (left := left - bins[at]) <= 0:
            return float(f"{_EDGES[0] * _GROWTH ** (at - 0.5):.3g}")
    return None


def start_of(moment: float, step: int, zone: ZoneInfo) -> int:
    """Of the minute, hour or day on the local clock."""
    local = datetime.fromtimestamp(moment, zone)
    if step == DAY:
        return int(local.replace(hour=0, minute=0, second=0, fold=0).timestamp())
    return int(moment) - (local.minute * 60 + local.second) % step


def rows_of(by_minute: Counts, zone: ZoneInfo) -> Rows:
    """What to add to the table, at every step."""
    rows = []
    for step in KEPT_SECONDS:
        starts = {minute: start_of(minute, step, zone) for minute in {key[0] for key in by_minute}}
        summed: Counts = Counter()
        for (minute, name, model, plan), value in by_minute.items():
            summed[starts[minute], name, model, plan] += value
        rows += [
            {"step": step, "start": at, "name": name, "model": model, "plan": plan, "value": n}
            for (at, name, model, plan), n in summed.items()
            if n
        ]
    return rows


def add(connection: Connection, rows: Rows) -> None:
    add_rows(connection, tallies, rows)


def read(connection: Connection, step: int, since: int, until: float) -> Counts:
    """Histograms are summed over the whole span."""
    span = (tallies.c.step == step, tallies.c.start >= since, tallies.c.start < until)
    binned = tallies.c.plan == ""  # all else has a plan
    counted = select(*tallies.c[1:]).where(*span, ~binned)
    counts: Counts = Counter({tuple(row[:-1]): row.value for row in connection.execute(counted)})
    bins = select(tallies.c.name, sum_of(tallies, "value")).where(*span, binned)
    for name, value in connection.execute(bins.group_by(tallies.c.name)):
        counts[since, name, "", ""] = value
    return counts


def complete_until(connection: Connection, now: float) -> float:
    """The moment before which are just the ledger rows that are tallied. It is `now` at rest."""
    last = get_number(connection, "rolled_up_to")
    around = select(ledger.c.id, ledger.c.created_at).where(ledger.c.id.in_((last, last + 1)))
    times: dict[int, int] = {row.id: row.created_at for row in connection.execute(around)}
    if last + 1 in times:
        return times[last + 1] / 1e6
    return max(now, (times.get(last, 0) + 1) / 1e6)


def sweep(connection: Connection) -> None:
    now = int(time.time())
    old = [{"seconds": step, "oldest": now - kept - step} for step, kept in KEPT_SECONDS.items()]
    connection.execute(_SWEEP, old)
