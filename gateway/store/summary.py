"""Sums of the ledger, from the daily totals, and from rows only where the totals do not suffice."""

import operator
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    Integer,
    Table,
    Text,
    cast,
    func,
    literal_column,
    select,
    true,
)

from gateway.core.errors import invalid
from gateway.core.periods import Calendar
from gateway.store.properties import get_number
from gateway.store.selection import Condition, Selection, first_id_from
from gateway.store.sql import Query, by_bytes, measures, parts_of
from gateway.store.tables import GROUPED, MEASURES, ledger, pruned_traces

_ONLY_IN_ROWS = ("key", "task", "tag")  # the daily totals do not have these
GROUPS = (*GROUPED, "month", *_ONLY_IN_ROWS)

_MONTH = literal_column("1", Integer), literal_column("7", Integer)  # the characters of a day
_Values = tuple[Any, ...]
Source = tuple[Table, Condition]


def summarise(
    connection: Connection,
    selection: Selection,
    by: Sequence[str],
    calendar: Calendar,
    most: int | None,
) -> list[dict[str, Any]]:
    sources, excess = sources_of(connection, selection, by, calendar)
    subtracted = _sums(connection, excess, by, None)
    sums = _sums(connection, sources, by, most and most + len(subtracted))
    for group in subtracted.keys() & sums.keys():
        sums[group] = tuple(map(operator.sub, sums[group], subtracted[group]))
        if by and not any(sums[group]):  # none of its rows is in the span
            del sums[group]
    names = (*by, *MEASURES)
    return [dict(zip(names, key + sums[key], strict=True)) for key in sorted(sums)[:most]]


def reads_rows(by: Sequence[str]) -> bool:
    """Whether the daily totals are of no use to it."""
    return any(name in _ONLY_IN_ROWS for name in by)


def sources_of(
    connection: Connection, selection: Selection, by: Sequence[str], calendar: Calendar
) -> tuple[list[Source], list[Source]]:
    """What to add up, and what to take from that. Raises if retention has deleted some of it."""
    of_rows = next((name for name in by if name in _ONLY_IN_ROWS), None)
    _refuse_pruned(connection, selection, calendar, of_rows)
    return _sources(connection, selection, calendar, of_rows is not None)


def _sums(
    connection: Connection, sources: list[Source], by: Sequence[str], most: int | None
) -> dict[_Values, _Values]:
    sums: dict[_Values, _Values] = {}
    for table, chosen in sources:
        query = grouped(connection, table, by, most).where(chosen)
        for row in map(tuple, connection.execute(query).all()):
            group, more = row[: len(by)], row[len(by) :]
            known = sums.get(group)
            sums[group] = tuple(map(operator.add, known, more)) if known else more
    return sums


def grouped(connection: Connection, table: Table, by: Sequence[str], most: int | None) -> Query:
    source: FromClause = table
    columns: dict[str, ColumnElement[str]] = {}
    for name in by:
        if name == "tag":  # a row counts under each of its tags
            tags = parts_of(connection.dialect.name, table.c.tags, ",")
            source, columns[name] = table.join(tags, true()), cast(tags.c.value, Text)
        elif name == "month":
            columns[name] = func.substr(table.c.day, *_MONTH, type_=Text)
        else:
            columns[name] = table.c["key_id" if name == "key" else name]
    groups = list(columns.values())
    sums = select(*groups, *measures(table)).select_from(source)
    if most is None:  # the order of the totals' key can spare the database a sort
        return sums.group_by(*(columns[name] for name in GROUPS if name in by))
    order = [by_bytes(connection, group) for group in groups]
    return sums.group_by(*groups).order_by(*order).limit(min(most, 2**62))


def _refuse_pruned(
    connection: Connection, selection: Selection, calendar: Calendar, of_rows: str | None
) -> None:
    """A sum that needs deleted rows would be too small."""
    if not (pruned_before := get_number(connection, "pruned_before")):
        return
    if selection.trace_id is not None:
        pruned = pruned_traces.c.trace_id == selection.trace_id
        if selection.user is not None and not selection.members:
            pruned &= pruned_traces.c.user == selection.user
        if _has(connection, pruned_traces, pruned) and (selection.since or 0) < pruned_before:
            raise invalid("trace_id", "has rows that `retention_days` has deleted")
    elif selection.request_id is None and of_rows:
        since, until = selection.since or 0, min(selection.until or pruned_before, pruned_before)
        first, last = calendar.day(since), calendar.day(until - 0.001)
        if since < until and _has_totals(connection, selection, first, last):
            kept = calendar.day(pruned_before)
            cause = f"must be {kept} or later to group by {of_rows}, as earlier rows are deleted"
            raise invalid("since", cause)
    elif selection.request_id is None:
        for name, moment in (("since", selection.since), ("until", selection.until)):
            if moment is None:
                continue
            day = calendar.day(moment)
            cuts = calendar.midnight(day) < min(moment, pruned_before)
            if cuts and _has_totals(connection, selection, day, day):
                raise invalid(name, f"must be a midnight, as only the totals of {day} are kept")


def _has_totals(connection: Connection, selection: Selection, first: date, last: date) -> bool:
    return any(
        _has(connection, table, whose & table.c.day.between(first.isoformat(), last.isoformat()))
        for table, whose in selection.totals(connection)
    )


def _has(connection: Connection, table: Table, condition: Condition) -> bool:
    return connection.execute(select(table).where(condition).limit(1)).first() is not None


def _sources(
    connection: Connection, selection: Selection, calendar: Calendar, only_rows: bool
) -> tuple[list[Source], list[Source]]:
    """Totals serve for whole days.

    Part of a day is its own rows, or the day's total less the other rows, whichever are fewer.
    """

    def start(day: date) -> int:
        return first_id_from(connection, calendar.midnight(day))

    def is_cut_at(day: date, at: int) -> bool:
        """Not so for the totals of days from before a change of time zone."""
        around = select(ledger.c.id, ledger.c.day).where(ledger.c.id.in_((at - 1, at)))
        found = connection.execute(around).all()
        return all((row.id < at) == (row.day < day.isoformat()) for row in found)

    low, high = selection.ids(connection)
    if only_rows or selection.request_id is not None or selection.trace_id is not None:
        return [(ledger, selection.between(connection, low, high))], []
    days = selection.totals(connection)
    first_id, end_id = 0, get_number(connection, "rolled_up_to") + 1
    if selection.since is not None:
        first_id = start(first := calendar.day(selection.since))
        if calendar.midnight(first) < selection.since:
            later = start(following := first + timedelta(1))
            fewer = low - first_id < min(later, high) - low and low <= end_id
            if not (fewer and is_cut_at(first, first_id)):
                first, first_id = following, later
        days = [(table, so & (table.c.day >= first.isoformat())) for table, so in days]
    if selection.until is not None:
        end = calendar.day(selection.until)
        earlier = start(end)
        later = start(end + timedelta(1)) if earlier < high else earlier
        fewer = abs(min(later, end_id) - high) < high - max(earlier, low)
        if fewer and is_cut_at(end + timedelta(1), later):
            end, end_id = end + timedelta(1), min(end_id, later)
        else:
            end_id = min(end_id, earlier)
        days = [(table, so & (table.c.day < end.isoformat())) for table, so in days]

    def rows(*spans: tuple[int, int]) -> list[Source]:
        return [
            (ledger, selection.between(connection, *span)) for span in spans if span[0] < span[1]
        ]

    edges = rows((low, min(first_id, high)), (max(first_id, end_id), high))
    return [*days, *edges], rows((first_id, low), (max(first_id, high), end_id))
