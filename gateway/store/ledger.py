"""Reading the ledger. Sums come from the daily totals, plus the few rows not yet rolled up."""

import operator
from collections.abc import Sequence
from datetime import date, timedelta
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

from gateway.core.errors import invalid
from gateway.core.periods import Calendar, Window
from gateway.core.records import LedgerRow
from gateway.quota.counters import Account, Periods, Spend, Totals
from gateway.store.database import Database, add_into, get_fact, set_fact
from gateway.store.tables import GROUPED, SPEND, SUMMED, ledger, pruned_traces, totals

ROLL_UP_ROWS = 5_000  # in one transaction, so that the ledger's writer never waits long
MEASURES = ("calls", "downgrades", *SUMMED)
PRUNED_BEFORE = "pruned_before"  # a fact: earlier rows may have been deleted

_Condition = ColumnElement[bool]
_Values = tuple[Any, ...]
_Source = tuple[Table, _Condition]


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
            first, end = _ids(connection, selection)
            chosen = _details(selection, max(first, after + 1), end)
            found = connection.execute(
                select(ledger).where(chosen).order_by(ledger.c.id).limit(limit)
            )
            return [LedgerRow(**row) for row in found.mappings()]

        return await self._database.read(query)

    async def summary(
        self, selection: Selection, by: Sequence[str], calendar: Calendar, most: int | None = None
    ) -> list[dict[str, Any]]:
        """Sums for each group, in order; with `most`, for the first so many groups."""

        def query(connection: Connection) -> list[dict[str, Any]]:
            _refuse_pruned(connection, selection, calendar)
            sources, excess = _sources(connection, selection, calendar)
            too_much = _sums(connection, excess, by, None)
            sums = _sums(connection, sources, by, most and most + len(too_much))
            for group in too_much.keys() & sums.keys():
                sums[group] = tuple(map(operator.sub, sums[group], too_much[group]))
                if by and not sums[group][0]:  # none of its calls is in the span
                    del sums[group]
            names = (*by, *MEASURES)
            return [dict(zip(names, key + sums[key], strict=True)) for key in sorted(sums)[:most]]

        return await self._database.read(query)

    async def totals(self, account: Account, periods: Periods) -> Totals:
        return await self._database.read(lambda connection: _totals(connection, account, periods))

    async def roll_up(self) -> None:
        def behind(connection: Connection) -> bool:
            return last_id(connection) > rolled_up_to(connection)

        while await self._database.read(behind):
            if await self._database.write(_roll_up) < ROLL_UP_ROWS:
                return


def rolled_up_to(connection: Connection) -> int:
    return int(get_fact(connection, "rolled_up_to") or 0)


def last_id(connection: Connection) -> int:
    return connection.scalar(select(func.max(ledger.c.id))) or 0


def first_id_from(connection: Connection, moment: float) -> int:
    """Time and id rise together, so a span of time is a span of ids."""
    later = ledger.c.created_at >= round(moment * 1e6)
    order = (ledger.c.created_at, ledger.c.id)
    first: int | None = connection.scalar(
        select(ledger.c.id).where(later).order_by(*order).limit(1)
    )
    return last_id(connection) + 1 if first is None else first


def sum_of(table: Table, name: str) -> ColumnElement[int]:
    return cast(func.coalesce(func.sum(table.c[name]), 0), BigInteger)


def _measures(table: Table) -> list[ColumnElement[int]]:
    if table is totals:
        return [sum_of(table, name) for name in MEASURES]
    counts = [func.count(), func.count(ledger.c.downgraded_from)]
    return [*counts, *(sum_of(table, name) for name in SUMMED)]


def _sums(
    connection: Connection, sources: list[_Source], by: Sequence[str], most: int | None
) -> dict[_Values, _Values]:
    sums: dict[_Values, _Values] = {}
    for table, chosen in sources:
        grouped = _grouped(connection, table, by, most).where(chosen)
        for row in map(tuple, connection.execute(grouped).all()):
            group, more = row[: len(by)], row[len(by) :]
            known = sums.get(group)
            sums[group] = tuple(map(operator.add, known, more)) if known else more
    return sums


def _grouped(
    connection: Connection, table: Table, by: Sequence[str], most: int | None
) -> Select[*tuple[Any, ...]]:
    groups = [table.c[name] for name in by]
    sums = select(*groups, *_measures(table))
    if most is None:  # the order of the totals' key can spare the database a sort
        return sums.group_by(*(table.c[name] for name in GROUPED if name in by))
    by_bytes = "BINARY" if connection.dialect.name == "sqlite" else "C"  # as Python sorts
    order = [group.collate(by_bytes) for group in groups]
    return sums.group_by(*groups).order_by(*order).limit(min(most, 2**62))


def _ids(connection: Connection, selection: Selection) -> tuple[int, int]:
    """The first id of a selection's span of time, and the one after its last."""
    since, until = selection.since, selection.until
    return (
        0 if since is None else first_id_from(connection, since),
        last_id(connection) + 1 if until is None else first_id_from(connection, until),
    )


def _details(selection: Selection, first: int, end: int) -> _Condition:
    """One bound on each side: given two, SQLite may scan from the looser."""
    conditions = [
        ledger.c[name] == value
        for name in ("user", "request_id", "trace_id")
        if (value := getattr(selection, name)) is not None
    ]
    return and_(ledger.c.id >= min(first, end), ledger.c.id < end, *conditions)


def _refuse_pruned(connection: Connection, selection: Selection, calendar: Calendar) -> None:
    """A sum that needs deleted rows would be too small."""

    def has(table: Table, condition: _Condition) -> bool:
        if selection.user is not None:
            condition &= table.c.user == selection.user
        return connection.execute(select(table).where(condition).limit(1)).first() is not None

    if not (pruned_before := int(get_fact(connection, PRUNED_BEFORE) or 0)):
        return
    if selection.trace_id is not None:
        pruned = has(pruned_traces, pruned_traces.c.trace_id == selection.trace_id)
        if pruned and (selection.since or 0) < pruned_before:
            raise invalid("trace_id", "has rows that `retention_days` has deleted")
    elif selection.request_id is None:
        for name, moment in (("since", selection.since), ("until", selection.until)):
            if moment is None:
                continue
            day = calendar.day(moment)
            cuts = calendar.midnight(day) < min(moment, pruned_before)
            if cuts and has(totals, totals.c.day == day.isoformat()):
                raise invalid(name, f"must be a midnight, as only the totals of {day} are kept")


def _sources(
    connection: Connection, selection: Selection, calendar: Calendar
) -> tuple[list[_Source], list[_Source]]:
    """What to add up, and what to take from that. Totals serve for whole days.

    Part of a day is its own rows, or the day's total less the other rows, whichever are fewer.
    """

    def start(day: date) -> int:
        return first_id_from(connection, calendar.midnight(day))

    def is_cut_at(day: date, at: int) -> bool:
        """Not so for the totals of days from before a change of time zone."""
        around = select(ledger.c.id, ledger.c.day).where(ledger.c.id.in_((at - 1, at)))
        found = connection.execute(around).all()
        return all((row.id < at) == (row.day < day.isoformat()) for row in found)

    low, high = _ids(connection, selection)
    if selection.request_id is not None or selection.trace_id is not None:
        return [(ledger, _details(selection, low, high))], []
    days: _Condition = true() if selection.user is None else totals.c.user == selection.user
    first_id, end_id = 0, rolled_up_to(connection) + 1
    if selection.since is not None:
        first_id = start(first := calendar.day(selection.since))
        if calendar.midnight(first) < selection.since:
            later = start(following := first + timedelta(1))
            fewer = low - first_id < min(later, high) - low and low <= end_id
            if not (fewer and is_cut_at(first, first_id)):
                first, first_id = following, later
        days &= totals.c.day >= first.isoformat()
    if selection.until is not None:
        end = calendar.day(selection.until)
        earlier = start(end)
        later = start(end + timedelta(1)) if earlier < high else earlier
        fewer = abs(min(later, end_id) - high) < high - max(earlier, low)
        if fewer and is_cut_at(end + timedelta(1), later):
            end, end_id = end + timedelta(1), min(end_id, later)
        else:
            end_id = min(end_id, earlier)
        days &= totals.c.day < end.isoformat()

    def rows(*spans: tuple[int, int]) -> list[_Source]:
        return [(ledger, _details(selection, *span)) for span in spans if span[0] < span[1]]

    edges = rows((low, min(first_id, high)), (max(first_id, end_id), high))
    return [(totals, days), *edges], rows((first_id, low), (max(first_id, high), end_id))


def _totals(connection: Connection, account: Account, periods: Periods) -> Totals:
    def theirs(table: Table) -> list[_Condition]:
        return [table.c.user == account.user, table.c.owner == account.user]

    by_window = dict.fromkeys(periods, Spend())
    newest = last_id(connection)

    def add(windows: Sequence[Window], sums: Sequence[int]) -> None:
        for window in windows:
            by_window[window] = Spend(*map(operator.add, by_window[window], sums))

    def spend(table: Table, *conditions: _Condition) -> Select[*tuple[Any, ...]]:
        return select(*(sum_of(table, name) for name in SPEND)).where(*conditions)

    if account.trace is not None:
        for table in (ledger, pruned_traces):
            traced = spend(table, table.c.trace_id == account.trace, or_(*theirs(table)))
            add(["trace"], connection.execute(traced).one())
        return Totals(by_window, newest)

    recent = ledger.c.id > rolled_up_to(connection)
    long: tuple[Window, ...] = ("day", "week", "month", "total")
    for table, span in ((totals, true()), (ledger, recent)):
        for who in theirs(table):
            daily = spend(table, who, span).add_columns(table.c.day).group_by(table.c.day)
            for *sums, day in connection.execute(daily):
                add([window for window in long if day >= periods[window].first_day], sums)
    short: tuple[Window, ...] = ("minute", "hour")
    for window in short:
        span = ledger.c.id >= first_id_from(connection, periods[window].start)
        for who in theirs(ledger):
            add([window], connection.execute(spend(ledger, who, span)).one())
    return Totals(by_window, newest)


def _roll_up(connection: Connection) -> int:
    start = rolled_up_to(connection)
    end = max(start, min(last_id(connection), start + ROLL_UP_ROWS))
    groups = [*(ledger.c[name] for name in GROUPED), ledger.c.owner]
    summed = (
        select(*groups[:-1], func.coalesce(ledger.c.owner, ""), *_measures(ledger))
        .where(ledger.c.id > start, ledger.c.id <= end)
        .group_by(*groups)
    )
    add_into(connection, totals, summed)
    set_fact(connection, "rolled_up_to", end)
    return end - start
