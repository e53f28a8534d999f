"""Choosing ledger rows. Time and id rise together, so a span of time is a span of ids."""

from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, and_, bindparam, func, select

from gateway.store.sql import unindexed
from gateway.store.tables import ledger

Condition = ColumnElement[bool]

_LAST_ID = select(func.max(ledger.c.id))
_FIRST_ID_FROM = (
    select(ledger.c.id)
    .where(ledger.c.created_at >= bindparam("moment"))
    .order_by(ledger.c.created_at, ledger.c.id)
    .limit(1)
)


class Selection(Struct, kw_only=True):
    """Filters on ledger rows, all of which must match."""

    user: str | None = None
    request_id: str | None = None
    trace_id: str | None = None
    since: float | None = None  # inclusive
    until: float | None = None  # exclusive

    def ids(self, connection: Connection) -> tuple[int, int]:
        """The first id of its span of time, and the one after its last."""
        since, until = self.since, self.until
        return (
            0 if since is None else first_id_from(connection, since),
            last_id(connection) + 1 if until is None else first_id_from(connection, until),
        )

    def between(self, first: int, end: int) -> Condition:
        """Its rows among some ids. One bound a side: given two, SQLite may scan from the looser."""
        conditions: list[Condition] = []
        for name in ("request_id", "trace_id", "user"):  # the narrowest first
            if (value := getattr(self, name)) is not None:
                column = unindexed(ledger.c[name]) if conditions else ledger.c[name]
                conditions.append(column == value)
        return and_(ledger.c.id >= min(first, end), ledger.c.id < end, *conditions)


def last_id(connection: Connection) -> int:
    return connection.scalar(_LAST_ID) or 0


def first_id_from(connection: Connection, moment: float) -> int:
    first: int | None = connection.scalar(_FIRST_ID_FROM, {"moment": round(moment * 1e6)})
    return last_id(connection) + 1 if first is None else first
