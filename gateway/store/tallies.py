"""Counts by minute, hour and day, so that an overview reads the same few rows at any traffic.

A tally has a name: a sum such as `cost`, a status, `error:CODE`, or `TIMING:BIN` of a histogram.
"""

import time
from bisect import bisect
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, delete, select

from gateway.core.records import RequestReport
from gateway.store.database import insert_into
from gateway.store.ledger import sum_of
from gateway.store.tables import tallies

MINUTE, HOUR, DAY = 60, 3_600, 86_400
KEPT_SECONDS = {MINUTE: 2 * DAY, HOUR: 35 * DAY, DAY: 400 * DAY}
TIMINGS = ("first_output_ms", "duration_ms", "overhead_ms")
OWN = "own"  # any model of a user's own account, whose names have no bound

_GROWTH = 1.1  # from one bin to the next, so a percentile is within 5%
_EDGES = [0.01 * _GROWTH**at for at in range(240)]

Counts = Counter[tuple[int, str, str, str]]  # by start, name, model and plan


def of_requests(reports: list[RequestReport]) -> Counts:
    """By the minute in which each ended, as the ledger has it."""
    by_minute: dict[int, list[RequestReport]] = {}
    for report in reports:
        ended = int(report.started_at + report.duration_ms / 1000)
        by_minute.setdefault(ended - ended % MINUTE, []).append(report)
    counts: Counts = Counter()
    for minute, some in by_minute.items():
        kinds = Counter(
            [(r.own_key, r.model, r.plan, r.status, _code(r), r.downgraded_from) for r in some]
        )
        for (own, model, plan, status, error, downgraded), count in kinds.items():
            for name in ("requests", status, error and f"error:{error}", downgraded and "lowered"):
                if name:
                    counts[minute, name, OWN if own else model or "", plan or ""] += count
        answered = [report for report in some if report.first_output_ms is not None]
        for timing in TIMINGS:
            bins = Counter([bisect(_EDGES, getattr(report, timing)) for report in answered])
            counts.update({(minute, f"{timing}:{at}", "", ""): n for at, n in bins.items()})
    return counts


def _code(report: RequestReport) -> str | None:
    """A provider's refusal keeps its code, and a user's own server can make up any number."""
    return "invalid_request" if report.own_key and report.http_status == 400 else report.error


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


def add(connection: Connection, by_minute: Counts, zone: ZoneInfo) -> None:
    rows = []
    for step in KEPT_SECONDS:
        starts = {minute: start_of(minute, step, zone) for minute in {key[0] for key in by_minute}}
        summed: Counts = Counter()
        for (minute, name, model, plan), value in by_minute.items():
            summed[starts[minute], name, model, plan] += value
        rows += [(step, *key, value) for key, value in summed.items() if value]
    statement = insert_into(connection, tallies)
    more = {"value": tallies.c.value + statement.excluded.value}
    statement = statement.on_conflict_do_update(index_elements=tallies.primary_key, set_=more)
    if rows:
        # In one statement, since each one waits its turn at the interpreter while it has the lock.
        statement = statement.returning(tallies.c.step)
        names = tallies.c.keys()
        connection.execute(statement, [dict(zip(names, row, strict=True)) for row in rows]).all()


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


def sweep(connection: Connection) -> None:
    for step, seconds in KEPT_SECONDS.items():
        old = tallies.c.start < int(time.time()) - seconds - step
        connection.execute(delete(tallies).where(tallies.c.step == step, old))
