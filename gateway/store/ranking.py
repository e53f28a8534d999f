"""Sums of the ledger, highest cost first. The database ranks them, as there may be 100,000."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Connection, Subquery, Table, cast, func, or_, select, union_all

from gateway.core.periods import Calendar
from gateway.store.selection import Condition, Selection
from gateway.store.sql import Query, by_bytes
from gateway.store.summary import Source, grouped, sources_of
from gateway.store.tables import MEASURES

_FEW = ("cost", "calls", "counted_tokens")  # enough to rank, and to tell an empty group


class Ranking(NamedTuple):
    """Some of the groups. Equal costs are in the order of their names."""

    groups: list[dict[str, Any]]
    size: int  # of the whole ranking


def rank(
    connection: Connection,
    *,
    selection: Selection,
    calendar: Calendar,
    by: Sequence[str],
    only: Mapping[str, Sequence[str]],
    after: int = 0,
    most: int | None = None,
) -> Ranking:
    """`only` has the values that a row's user or model must be among."""
    ranked = partial(_ranked, connection, sources_of(connection, selection, by, calendar), by)
    if most is None or list(by) != ["user"]:
        return ranked(only, MEASURES, after, most)
    # Users are many, and have an index, so the other figures are added up for the page alone.
    page, size = ranked(only, _FEW, after, most)
    users = {"user": [sums["user"] for sums in page]}
    return Ranking(ranked({**only, **users}, MEASURES, 0, None).groups, size)


def _ranked(
    connection: Connection,
    sources: tuple[list[Source], list[Source]],
    by: Sequence[str],
    only: Mapping[str, Sequence[str]],
    measures: Sequence[str],
    after: int,
    most: int | None,
) -> Ranking:
    def signed(table: Table, chosen: Condition, sign: int) -> Query:
        among = (table.c[name].in_(values) for name, values in only.items())
        sums = grouped(connection, table, by, None).where(chosen, *among)
        columns = dict(zip((*by, *MEASURES), sums.selected_columns, strict=True))
        return sums.with_only_columns(
            *(columns[name].label(name) for name in by),
            *((columns[name] * sign).label(name) for name in measures),
        )

    added, excess = sources
    parts = [*(signed(*each, 1) for each in added), *(signed(*each, -1) for each in excess)]
    whole = _added_up(union_all(*parts).subquery(), by, without_empty=bool(by and excess))
    order = whole.c.cost.desc(), *(by_bytes(connection, whole.c[name]) for name in by)
    page = select(whole, func.count().over()).order_by(*order).offset(after).limit(most)
    if rows := connection.execute(page).all():
        names = (*by, *measures)
        return Ranking([dict(zip(names, row[:-1], strict=True)) for row in rows], rows[0][-1])
    return Ranking([], (after and connection.scalar(select(func.count()).select_from(whole))) or 0)


def _added_up(parts: Subquery, by: Sequence[str], without_empty: bool) -> Subquery:
    """A group is empty if all its rows were taken from it again, being outside the span."""
    keys = [parts.c[name] for name in by]
    sums = [
        cast(func.sum(parts.c[name]), BigInteger).label(name) for name in parts.c.keys()[len(by) :]
    ]
    query = select(*keys, *sums).group_by(*keys)
    if without_empty:
        query = query.having(or_(*(each != 0 for each in sums)))
    return query.subquery()
