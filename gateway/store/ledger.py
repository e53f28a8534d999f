"""Reading the ledger: its rows, their sums, and what an account has spent."""

import operator
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Table,
    Text,
    bindparam,
    func,
    or_,
    select,
    true,
    union_all,
)

from gateway.core.account_ids import split_id
from gateway.core.periods import Calendar, Window
from gateway.core.records import LedgerRow
from gateway.quota.counters import Account, Periods, Spend, Totals
from gateway.store.account_totals import add_spend
from gateway.store.database import Database
from gateway.store.properties import get_number
from gateway.store.selection import Condition, Selection, first_id_from, last_id
from gateway.store.sql import Query, sum_of
from gateway.store.summary import summarise
from gateway.store.tables import SPEND, ledger, pruned_traces, totals

_SHORT: tuple[Window, ...] = ("minute", "hour")
_LONG: tuple[Window, ...] = ("day", "week", "month", "period", "total")
_TURNING: tuple[Window, ...] = ("minute", "hour", "day", "week", "month", "period")


class Ledger:
    """Read-only queries of the ledger."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def rows(self, selection: Selection, after: int, limit: int) -> list[LedgerRow]:
        def query(connection: Connection) -> list[LedgerRow]:
            first, end = selection.ids(connection)
            chosen = select(ledger).where(selection.between(connection, max(first, after + 1), end))
            found = connection.execute(chosen.order_by(ledger.c.id).limit(limit))
            return [LedgerRow(**row) for row in found.mappings()]

        return await self._database.read(query)

    async def has_request(self, request_id: str, account: str) -> bool:
        """Whether a call was made for this account, or for one of its end users."""
        payers = ledger.c["user", "generation", "owner", "owner_generation"]
        calls = select(*payers).where(ledger.c.request_id == request_id)
        rows = await self._database.read(lambda connection: connection.execute(calls).all())
        return any(split_id(account) in (row[:2], row[2:]) for row in rows)

    async def summary(
        self, selection: Selection, by: Sequence[str], calendar: Calendar, most: int | None = None
    ) -> list[dict[str, Any]]:
        """Sums for each group, in order; with `most`, for the first so many groups."""
        return await self._database.read(
            lambda connection: summarise(connection, selection, by, calendar, most)
        )

    async def totals(self, account: Account, periods: Periods) -> Totals:
        return await self._database.read(lambda connection: totals_of(connection, account, periods))


def _spend(table: Table) -> Query:
    return select(*(sum_of(table, name) for name in SPEND))


def _of_user(table: Table) -> list[Condition]:
    """A user's own rows, and those of their end users. Each has an index."""
    name, generation = bindparam("name", type_=Text), bindparam("generation", type_=BigInteger)
    return [
        (table.c.user == name) & (table.c.generation == generation),
        (table.c.owner == name) & (table.c.owner_generation == generation),
    ]


_RECENT = ledger.c.id >= bindparam("first")
_SPENT_RECENTLY = union_all(*(_spend(ledger).where(who, _RECENT) for who in _of_user(ledger)))
_SPENT_DAILY = union_all(
    *(
        _spend(table).add_columns(table.c.day).where(who, span).group_by(table.c.day)
        for table, span in ((totals, true()), (ledger, _RECENT))
        for who in _of_user(table)
    )
)
_SPENT_IN_TRACE = union_all(
    *(
        _spend(table).where(table.c.trace_id == bindparam("trace"), or_(*_of_user(table)))
        for table in (ledger, pruned_traces)
    )
)


def _spent_outside(window: Window) -> list[ColumnElement[int]]:
    """Of the rows that are dated in or after a window, the spend that counts in another."""
    start, end = (bindparam(f"{window}_{edge}", type_=BigInteger) for edge in ("start", "end"))
    dated = ledger.c.created_at >= start
    if window not in _SHORT:
        dated = ledger.c.day >= bindparam(f"{window}_day", type_=Text)
    outside = dated & or_(start > _COUNTED_AT, end <= _COUNTED_AT)
    return [func.sum(ledger.c[name]).filter(outside) for name in SPEND]


# Unless a clock has jumped, there are next to none of these rows.
_COUNTED_AT = func.coalesce(ledger.c.clock_at, ledger.c.created_at)
_MINUTE_END = bindparam("minute_end", type_=BigInteger)
_MISDATED = (
    ledger.c.id >= bindparam("future"),
    ledger.c.clock_at.is_not(None)
    & (ledger.c.created_at >= bindparam("earliest"))
    & (ledger.c.created_at < _MINUTE_END),
)
_SPENT_OUTSIDE = union_all(
    *(
        select(
            func.max(_COUNTED_AT), *(each for window in _TURNING for each in _spent_outside(window))
        ).where(who, which)
        for who in _of_user(ledger)
        for which in _MISDATED
    )
)


def _bounds(connection: Connection, periods: Periods) -> dict[str, object]:
    bounds: dict[str, object] = {
        "future": first_id_from(connection, periods["minute"].end or 0),
        "earliest": min(periods[window].start for window in _TURNING) * 10**6,
    }
    for window in _TURNING:
        period = periods[window]
        bounds[f"{window}_start"] = period.start * 10**6
        bounds[f"{window}_end"] = (period.end or 0) * 10**6
        bounds[f"{window}_day"] = period.first_day
    return bounds


def totals_of(connection: Connection, account: Account, periods: Periods) -> Totals:
    """`periods` are those of one moment, and may have the account's `period` among them."""
    if account.key or account.scope:
        found = Totals(
            dict.fromkeys(periods, Spend()), last_id(connection), periods["minute"].start
        )
    else:
        with_period: Periods = {"period": periods["month"], **periods}
        found = _direct(connection, account, with_period)
        found.by_window = {window: found.by_window[window] for window in periods}
    add_spend(connection, account, periods, found)
    return found


def _direct(connection: Connection, account: Account, periods: Periods) -> Totals:
    """A user's own rows, and those of their end users."""
    by_window, (name, generation) = dict.fromkeys(periods, Spend()), split_id(account.id)
    whose = {"name": name, "generation": generation, "trace": account.trace}

    def add(windows: Iterable[Window], sums: Sequence[int]) -> None:
        for window in windows:
            by_window[window] = Spend(*map(operator.add, by_window[window], sums))

    horizon = periods["minute"].start
    if account.trace is not None:
        for row in connection.execute(_SPENT_IN_TRACE, whose).all():
            add(["trace"], row)
    else:
        first = get_number(connection, "rolled_up_to") + 1
        for *sums, day in connection.execute(_SPENT_DAILY, whose | {"first": first}).all():
            add((window for window in _LONG if day >= periods[window].first_day), sums)
        for window in _SHORT:
            first = first_id_from(connection, periods[window].start)
            for row in connection.execute(_SPENT_RECENTLY, whose | {"first": first}).all():
                add([window], row)
        bounds = whose | _bounds(connection, periods)
        for latest, *sums in connection.execute(_SPENT_OUTSIDE, bounds).all():
            horizon = max(horizon, (latest or 0) // 10**6)
            amounts = (-int(each or 0) for each in sums)
            for window in _TURNING:
                add([window], list(islice(amounts, len(SPEND))))
    return Totals(by_window, last_id(connection), horizon)
