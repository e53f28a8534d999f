"""Daily totals for the accounts above a user. Those of an owner are in the users' own totals."""

from functools import cache

from sqlalchemy import Connection, Text, bindparam, case, cast, func, select, true

from gateway.store.sql import Query, add_sums, measures, parts_of
from gateway.store.tables import GROUPED, ledger, member_totals


def add(connection: Connection, first: int, last: int) -> None:
    """Some ledger rows, in the transaction that adds them to the daily totals."""
    sums = _sums(connection.dialect.name)
    add_sums(connection, member_totals, sums, {"first": first, "last": last})


@cache
def _sums(dialect: str) -> Query:
    above, generation = parts_of(dialect, ledger.c.ancestors, "\n"), ledger.c.owner_generation
    prefix = case((generation == 0, ""), else_=cast(generation, Text) + "#")
    return (
        select(above.c.value, *ledger.c[GROUPED], *measures(ledger))
        .select_from(ledger.join(above, true()))
        .where(ledger.c.id.between(bindparam("first"), bindparam("last")))
        .where(ledger.c.ancestors.is_not(None))
        .where(above.c.value != func.coalesce(prefix + ledger.c.owner, ""))
        .group_by(above.c.value, *ledger.c[GROUPED])
    )
