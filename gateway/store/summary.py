"""Sums of the ledger, from the daily totals, and from rows only where the totals do not suffice."""

import operator
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, func, select, true

from gateway.core.errors import invalid
from gateway.core.periods import Calendar
from gateway.store.properties import get_number
from gateway.store.selection import Condition, Selection, first_id_from
from gateway.store.sql import Query, sum_of
from gateway.store.tables import GROUPED, IS_CALL, MEASURES, SUMMED, ledger, pruned_traces, totals

_Values = tuple[Any, ...]
_Source = tuple[Table, Condition]


def summarise(
    connection: Connection,
    selection: Selection,
    by: Sequence[str],
    calendar: Calendar,
    most: int | None,
) -> list[dict[str, Any]]:
    _refuse_pruned(connection, selection, calendar)
    sources, excess = _sources(connection, selection, calendar)
    subtracted = _sums(connection, excess, by, None)
    sums = _sums(connection, sources, by, most and most + len(subtracted))
    for group in subtracted.keys() & sums.keys():
        sums[group] = tuple(map(operator.sub, sums[group], subtracted[group]))
        if by and not any(sums[group]):  # none of its rows is in the span
            del sums[group]
    names = (*by, *MEASURES)
    return [dict(zip(names, key + sums[key], strict=True)) for key in sorted(sums)[:most]]


def measures(table: Table) -> list[ColumnElement[int]]:
    """MEASURES, of the totals or of the ledger's own rows."""
    if table is totals:
        return [sum_of(table, name) for name in MEASURES]
    counts = [func.count(when).filter(IS_CALL) for when in (None, ledger.c.downgraded_from)]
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


def _grouped(connection: Connection, table: Table, by: Sequence[str], most: int | None) -> Query:
    groups = [table.c[name] for name in by]
    sums = select(*groups, *measures(table))
    if most is None:  # the order of the totals' key can spare the database a sort
        return sums.group_by(*(table.c[name] for name in GROUPED if name in by))
    by_bytes = "BINARY" if connection.dialect.name == "sqlite" else "C"  # as Python sorts
    order = [group.collate(by_bytes) for group in groups]
    return sums.group_by(*groups).order_by(*order).limit(min(most, 2**62))


def _refuse_pruned(connection: Connection, selection: Selection, calendar: Calendar) -> None:
    """A sum that needs deleted rows would be too small."""

    def has(table: Table, condition: Condition) -> bool:
        if selection.user is not None:
            condition &= table.c.user == selection.user
        return connection.execute(select(table).where(condition).limit(1)).first() is not None

    if not (pruned_before := get_number(connection, "pruned_before")):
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

    low, high = selection.ids(connection)
    if selection.request_id is not None or selection.trace_id is not None:
        return [(ledger, selection.between(low, high))], []
    days: Condition = true() if selection.user is None else totals.c.user == selection.user
    first_id, end_id = 0, get_number(connection, "rolled_up_to") + 1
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
        return [(ledger, selection.between(*span)) for span in spans if span[0] < span[1]]

    edges = rows((low, min(first_id, high)), (max(first_id, end_id), high))
    return [(totals, days), *edges], rows((first_id, low), (max(first_id, high), end_id))
