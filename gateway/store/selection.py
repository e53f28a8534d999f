"""Choosing ledger rows. Time and id rise together, so a span of time is a span of ids."""

from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, Table, and_, bindparam, func, or_, select, true

from gateway.core.account_ids import account_id
from gateway.store.generations import account_ids
from gateway.store.properties import get_number
from gateway.store.sql import unindexed
from gateway.store.tables import ledger, member_totals, totals

Condition = ColumnElement[bool]

FEW_MEMBERS = 500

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
    generation: int | None = None  # of the user; None takes all who have had the name
    members: bool = False  # also the rows of those who were below the user at the time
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

    def between(self, connection: Connection, first: int, end: int) -> Condition:
        """Its rows among some ids. One bound a side: given two, SQLite may scan from the looser."""
        conditions: list[Condition] = []
        for name in ("request_id", "trace_id"):  # the narrowest first
            if (value := getattr(self, name)) is not None:
                column = unindexed(ledger.c[name]) if conditions else ledger.c[name]
                conditions.append(column == value)
        span = and_(ledger.c.id >= min(first, end), ledger.c.id < end)
        if self.user is None:
            return and_(span, *conditions)
        whose = [self._is_user(ledger, "user", indexed=not conditions)]
        if not self.members:
            return and_(span, *conditions, *whose)
        accounts = self._accounts(connection)
        below = _is_below(accounts)
        names = None if conditions else _few_members(connection, accounts)
        whose.append(self._is_user(ledger, "owner", indexed=names is not None))
        if names is None:
            return and_(span, *conditions, or_(*whose, below))
        whose.append(ledger.c.user.in_(names) & below)
        return or_(*(span & each for each in whose))

    def totals(self, connection: Connection) -> list[tuple[Table, Condition]]:
        """The daily totals of its users, over all time. No row is in two of them."""
        if self.user is None:
            return [(totals, true())]
        found = [(totals, self._is_user(totals, "user"))]
        if self.members:
            found.append((totals, self._is_user(totals, "owner")))
            found.append((member_totals, member_totals.c.account.in_(self._accounts(connection))))
        return found

    def _is_user(self, table: Table, role: str, indexed: bool = True) -> Condition:
        named = (table.c[role] if indexed else unindexed(table.c[role])) == self.user
        if self.generation is None:
            return named
        column = "generation" if role == "user" else "owner_generation"
        return named & (table.c[column] == self.generation)

    def _accounts(self, connection: Connection) -> list[str]:
        assert self.user is not None
        if self.generation is None:
            return account_ids(connection, self.user)
        return [account_id(self.user, self.generation)]


def _few_members(connection: Connection, accounts: list[str]) -> list[str] | None:
    """Names that take in all who spent below some accounts, if the users' index is worth using."""
    recent = ledger.c.id > get_number(connection, "rolled_up_to")
    names: set[str] = set()
    for query in (
        select(member_totals.c.user).where(member_totals.c.account.in_(accounts)),
        select(unindexed(ledger.c.user)).where(recent, _is_below(accounts)),
    ):
        names.update(connection.scalars(query.distinct().limit(FEW_MEMBERS + 1)))
    return sorted(names) if len(names) <= FEW_MEMBERS else None


def _is_below(accounts: list[str]) -> Condition:
    lines = "\n" + ledger.c.ancestors + "\n"
    # Not LIKE, which SQLite matches in any case.
    return or_(*(func.replace(lines, f"\n{each}\n", "") != lines for each in accounts))


def last_id(connection: Connection) -> int:
    return connection.scalar(_LAST_ID) or 0


def first_id_from(connection: Connection, moment: float) -> int:
    first: int | None = connection.scalar(_FIRST_ID_FROM, {"moment": round(moment * 1e6)})
    return last_id(connection) + 1 if first is None else first


def ids_not_rolled_up(connection: Connection) -> range:
    """Of the rows that are not in the daily totals yet."""
    return range(get_number(connection, "rolled_up_to") + 1, last_id(connection) + 1)
