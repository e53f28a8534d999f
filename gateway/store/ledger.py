"""Reading the ledger. Sums come from the daily totals, plus the few rows not yet rolled up."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from msgspec import Struct
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Select,
    Table,
    and_,
    cast,
    func,
    or_,
    select,
    true,
)

from gateway.core.periods import Calendar, Window
from gateway.core.records import LedgerRow
from gateway.quota.counters import Account, Periods, Spend, Totals
from gateway.store.database import Database, get_fact, insert_into, set_fact
from gateway.store.tables import GROUPED, SUMMED, ledger, totals

ROLL_UP_ROWS = 5_000  # in one transaction, so that the ledger's writer never waits long
MEASURES = ("calls", "downgrades", *SUMMED)

_SPEND = ("cost", "counted_tokens", "counted_requests")
_Condition = ColumnElement[bool]


class Selection(Struct, kw_only=True):
    user: str | None = None
    request_id: str | None = None
    trace_id: str | None = None
    since: float | None = None  # inclusive
    until: float | None = None  # exclusive


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def rows(self, selection: Selection, after: int, limit: int) -> list[LedgerRow]:
        def query(connection: Connection) -> list[LedgerRow]:
            chosen = _details(connection, selection) & (ledger.c.id > after)
            found = connection.execute(
                select(ledger).where(chosen).order_by(ledger.c.id).limit(limit)
            )
            return [LedgerRow(**row) for row in found.mappings()]

        return await self._database.read(query)

    async def summary(
        self, selection: Selection, by: Sequence[str], calendar: Calendar
    ) -> list[dict[str, Any]]:
        def query(connection: Connection) -> list[dict[str, Any]]:
            sums: dict[tuple[Any, ...], list[int]] = {}
            for table, chosen in _sources(connection, selection, calendar):
                groups = [table.c[name] for name in by]
                grouped = select(*groups, *_measures(table)).where(chosen).group_by(*groups)
                for row in connection.execute(grouped):
                    known = sums.get(group := tuple(row[: len(by)]), [0] * len(MEASURES))
                    sums[group] = [a + (b or 0) for a, b in zip(known, row[len(by) :], strict=True)]
            names = (*by, *MEASURES)
            return [dict(zip(names, (*key, *sums[key]), strict=True)) for key in sorted(sums)]

        return await self._database.read(query)

    async def totals(self, account: Account, periods: Periods) -> Totals:
        return await self._database.read(lambda connection: _totals(connection, account, periods))

    async def roll_up(self) -> None:
        def behind(connection: Connection) -> bool:
            return _last_id(connection) > _rolled_up_to(connection)

        while await self._database.read(behind):
            if await self._database.write(_roll_up) < ROLL_UP_ROWS:
                return


def _rolled_up_to(connection: Connection) -> int:
    return int(get_fact(connection, "rolled_up_to") or 0)


def _last_id(connection: Connection) -> int:
    return connection.scalar(select(func.max(ledger.c.id))) or 0


def _first_id_from(connection: Connection, moment: float) -> int:
    """Time and id rise together, so a span of time is a span of ids."""
    later = ledger.c.created_at >= round(moment * 1e6)
    order = (ledger.c.created_at, ledger.c.id)
    first: int | None = connection.scalar(
        select(ledger.c.id).where(later).order_by(*order).limit(1)
    )
    return _last_id(connection) + 1 if first is None else first


def _sum(table: Table, name: str) -> ColumnElement[int]:
    return cast(func.sum(table.c[name]), BigInteger)


def _measures(table: Table) -> list[ColumnElement[int]]:
    if table is totals:
        return [_sum(table, name) for name in MEASURES]
    counts = [func.count(), func.count(ledger.c.downgraded_from)]
    return [*counts, *(_sum(table, name) for name in SUMMED)]


def _details(connection: Connection, selection: Selection) -> _Condition:
    conditions = [
        ledger.c[name] == value
        for name in ("user", "request_id", "trace_id")
        if (value := getattr(selection, name)) is not None
    ]
    if selection.since is not None:
        conditions.append(ledger.c.id >= _first_id_from(connection, selection.since))
    if selection.until is not None:
        conditions.append(ledger.c.id < _first_id_from(connection, selection.until))
    return and_(true(), *conditions)


def _sources(
    connection: Connection, selection: Selection, calendar: Calendar
) -> list[tuple[Table, _Condition]]:
    """Totals for the whole days of a selection, and rows for what is left."""
    details = _details(connection, selection)
    if selection.request_id is not None or selection.trace_id is not None:
        return [(ledger, details)]
    days: _Condition = true() if selection.user is None else totals.c.user == selection.user
    first_id, end_id = 0, _rolled_up_to(connection) + 1
    if selection.since is not None:
        first = calendar.day(selection.since)
        first += timedelta(calendar.midnight(first) < selection.since)
        days &= totals.c.day >= first.isoformat()
        first_id = _first_id_from(connection, calendar.midnight(first))
    if selection.until is not None:
        end = calendar.day(selection.until)
        days &= totals.c.day < end.isoformat()
        end_id = min(end_id, _first_id_from(connection, calendar.midnight(end)))
    before, after = ledger.c.id < first_id, ledger.c.id >= max(first_id, end_id)
    return [(totals, days), (ledger, details & before), (ledger, details & after)]


def _totals(connection: Connection, account: Account, periods: Periods) -> Totals:
    def theirs(table: Table) -> list[_Condition]:
        return [table.c.user == account.user, table.c.owner == account.user]

    by_window = dict.fromkeys(periods, Spend())
    last_id = _last_id(connection)

    def add(windows: Sequence[Window], sums: Sequence[int | None]) -> None:
        for window in windows:
            pairs = zip(by_window[window], sums, strict=True)
            by_window[window] = Spend(*(known + (more or 0) for known, more in pairs))

    def spend(table: Table, *conditions: _Condition) -> Select[*tuple[Any, ...]]:
        return select(*(_sum(table, name) for name in _SPEND)).where(*conditions)

    if account.trace is not None:
        traced = spend(ledger, ledger.c.trace_id == account.trace, or_(*theirs(ledger)))
        add(["trace"], connection.execute(traced).one())
        return Totals(by_window, last_id)

    recent = ledger.c.id > _rolled_up_to(connection)
    long: tuple[Window, ...] = ("day", "week", "month", "total")
    for table, span in ((totals, true()), (ledger, recent)):
        for who in theirs(table):
            daily = spend(table, who, span).add_columns(table.c.day).group_by(table.c.day)
            for *sums, day in connection.execute(daily):
                add([window for window in long if day >= periods[window].first_day], sums)
    short: tuple[Window, ...] = ("minute", "hour")
    for window in short:
        span = ledger.c.id >= _first_id_from(connection, periods[window].start)
        for who in theirs(ledger):
            add([window], connection.execute(spend(ledger, who, span)).one())
    return Totals(by_window, last_id)


def _roll_up(connection: Connection) -> int:
    start = _rolled_up_to(connection)
    end = max(start, min(_last_id(connection), start + ROLL_UP_ROWS))
    groups = [*(ledger.c[name] for name in GROUPED), ledger.c.owner]
    summed = (
        select(*groups[:-1], func.coalesce(ledger.c.owner, ""), *_measures(ledger))
        .where(ledger.c.id > start, ledger.c.id <= end)
        .group_by(*groups)
    )
    statement = insert_into(connection, totals).from_select([*GROUPED, "owner", *MEASURES], summed)
    added = {name: totals.c[name] + statement.excluded[name] for name in MEASURES}
    connection.execute(
        statement.on_conflict_do_update(index_elements=totals.primary_key, set_=added)
    )
    set_fact(connection, "rolled_up_to", end)
    return end - start
