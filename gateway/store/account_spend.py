"""The spend of ancestors, of keys and on some models, which the totals of days cannot give.

Each row of the ledger is added to `account_spend` once for every account that it counts against,
whether or not a limit needs that yet. So a limit that is added later finds the earlier spend.

A user's and an owner's rows have an index in the ledger, and are called direct here. An ancestor's
have none, which would slow every commit. Its last hours are therefore kept by the minute too.

The table has the ledger's ids above the property `BACKLOG`, up to `ROLLED_UP`. The backlog is what
was there before the table, and is added a little at a time, newest first.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from operator import add
from typing import Any

from sqlalchemy import (
    BigInteger,
    Connection,
    Row,
    bindparam,
    delete,
    func,
    literal_column,
    select,
)

from gateway.core.account_ids import payers_of
from gateway.core.periods import Calendar
from gateway.quota.counters import Spend
from gateway.store.database import Database
from gateway.store.properties import Name, get_number, set_property
from gateway.store.selection import last_id
from gateway.store.sql import Query, add_rows, sum_of
from gateway.store.tables import SPEND, account_spend, ledger

ROLLED_UP: Name = "spend_rolled_up_to"
BACKLOG: Name = "spend_backlog"
MAX_ROWS = 2_000  # in one transaction
BACKLOG_STEPS = 10  # transactions in one run, since a report waits for the run
KEPT_MINUTES = 120

_Values = list[dict[str, Any]]
AnyRow = Row[*tuple[Any, ...]]

IDS = ledger.c.id.between(bindparam("first"), bindparam("last"))
MINUTE = func.coalesce(ledger.c.clock_at, ledger.c.created_at) // literal_column(
    "60000000", BigInteger
)
IS_LATE = ledger.c.clock_at.is_not(None)  # its `day` is later than the one that it counts in
_WHO = ledger.c["user", "generation", "owner", "owner_generation", "ancestors", "key_id"]
MODEL = ledger.c["model", "tier", "own_key"]
_SUMS = [sum_of(ledger, name) for name in SPEND]


def grouped(*columns: Any) -> Query:
    """Expressions are grouped by their labels, since Postgres cannot match their parameters."""
    names: list[Any] = [
        literal_column(column.name) if column.name in _LABELS else column for column in columns
    ]
    return select(*_SUMS, *columns).group_by(*names)


_LABELS = ("counted_minute", "is_late")
_WHEN = ledger.c.day, MINUTE.label("counted_minute"), IS_LATE.label("is_late")
_BY_MINUTE = grouped(*_WHO, *MODEL, *_WHEN).where(IDS)
_BY_TRACE = grouped(*_WHO, *MODEL, ledger.c.trace_id).where(IDS, ledger.c.trace_id.is_not(None))
_DELETE_MINUTES = delete(account_spend).where(
    account_spend.c.step == literal_column("'minute'"), account_spend.c.span < bindparam("before")
)


async def roll_up(database: Database, calendar: Calendar) -> None:
    """Catch up with the ledger as it is now, and with some of the backlog."""

    async def step(cursor: Name) -> int:
        # The sums are made outside the write, so that the database is not locked meanwhile.
        ids, values = await database.read(partial(_next, cursor=cursor, calendar=calendar))
        if ids:
            await database.write(partial(_add, cursor=cursor, ids=ids, values=values))
        return len(ids)

    while await step(ROLLED_UP) == MAX_ROWS:
        pass
    for _ in range(BACKLOG_STEPS):
        if await step(BACKLOG) < MAX_ROWS:
            break


def first_id_needed(connection: Connection) -> int:
    """Rows before it may be deleted."""
    return 0 if get_number(connection, BACKLOG) else get_number(connection, ROLLED_UP) + 1


def keep_traces(connection: Connection, ids: range) -> None:
    """Of rows that are about to be deleted, since a trace's limits never reset."""
    sums = _Sums()
    for row in connection.execute(_BY_TRACE, {"first": ids.start, "last": ids.stop - 1}).all():
        for account, key_id in _payers(row):
            sums.add(row, account, "trace", key_id, row.trace_id)
    add_rows(connection, account_spend, sums.values())


class _Sums:
    """Rows for the table, each key once."""

    def __init__(self) -> None:
        self._sums: defaultdict[tuple[str, ...], Sequence[int]] = defaultdict(Spend)

    def add(self, row: AnyRow, account: str, step: str, key_id: str, span: str) -> None:
        model = ("", "") if row.own_key else (row.model, row.tier or "")
        key = account, step, key_id, span, *model
        self._sums[key] = [*map(add, self._sums[key], row[: len(SPEND)])]

    def values(self) -> _Values:
        names = account_spend.columns.keys()
        return [dict(zip(names, (*key, *sums), strict=True)) for key, sums in self._sums.items()]


def _payers(row: AnyRow) -> Iterator[tuple[str, str]]:
    """Each account, with the key's id if the row is directly its own."""
    who = row.user, row.generation, row.owner, row.owner_generation
    direct = payers_of(*who, None)
    for account in {*direct, *payers_of(*who, row.ancestors)}:  # a removed owner is no ancestor
        yield account, row.key_id if account in direct else ""


def _span(minute: float) -> str:
    return f"{int(minute):010}"


def _next(connection: Connection, cursor: Name, calendar: Calendar) -> tuple[range, _Values]:
    at = get_number(connection, cursor)
    if cursor == ROLLED_UP:
        ids = range(at + 1, last_id(connection) + 1)[:MAX_ROWS]
    else:
        ids = range(1, at + 1)[-MAX_ROWS:]
    if not ids:
        return ids, []
    sums = _Sums()
    for row in connection.execute(_BY_MINUTE, {"first": ids[0], "last": ids[-1]}).all():
        day = calendar.day(row.counted_minute * 60).isoformat() if row.is_late else row.day
        for account, key_id in _payers(row):
            sums.add(row, account, "day", key_id, day)
            if not key_id:
                sums.add(row, account, "minute", key_id, _span(row.counted_minute))
    return ids, sums.values()


def _add(connection: Connection, cursor: Name, ids: range, values: _Values) -> None:
    old, new = (ids[0] - 1, ids[-1]) if cursor == ROLLED_UP else (ids[-1], ids[0] - 1)
    if get_number(connection, cursor) == old:  # else another worker has done it
        add_rows(connection, account_spend, values)
        connection.execute(_DELETE_MINUTES, {"before": _span(time.time() / 60 - KEPT_MINUTES)})
        if cursor == BACKLOG and (connection.scalar(select(func.min(ledger.c.id))) or 0) > new:
            new = 0  # retention has deleted the rest
        set_property(connection, cursor, new)
