"""Deleting old ledger rows. What they add up to stays, in the totals of days and of traces."""

from datetime import timedelta
from functools import partial

from sqlalchemy import Connection, delete, func, select

from gateway.core.periods import Calendar
from gateway.store.database import Database, add_into, get_fact, set_fact
from gateway.store.ledger import PRUNED_BEFORE, first_id_from, last_id, rolled_up_to, sum_of
from gateway.store.tables import SPEND, ledger, pruned_traces

PRUNE_ROWS = 2_000  # in one transaction


async def prune(database: Database, days: int | None, calendar: Calendar, now: float) -> None:
    if days is None or days > now / 86_400:
        return
    before = calendar.midnight(calendar.day(now) - timedelta(days))
    while await database.read(partial(_due, before=before)):
        await database.write(partial(_prune, before=before))


def _due(connection: Connection, before: int) -> range:
    """The ids to go next. The newest row always stays, since the next id follows from it."""
    first = connection.scalar(select(func.min(ledger.c.id))) or 1
    kept = first_id_from(connection, before), rolled_up_to(connection) + 1, last_id(connection)
    return range(first, min(*kept, first + PRUNE_ROWS))


def _prune(connection: Connection, before: int) -> None:
    due = ledger.c.id < _due(connection, before).stop
    who = ledger.c.trace_id, ledger.c.user
    traces = (
        select(*who, func.coalesce(ledger.c.owner, ""), *(sum_of(ledger, name) for name in SPEND))
        .where(due, ledger.c.trace_id.is_not(None))
        .group_by(*who, ledger.c.owner)
    )
    add_into(connection, pruned_traces, traces)
    connection.execute(delete(ledger).where(due))
    set_fact(connection, PRUNED_BEFORE, max(before, int(get_fact(connection, PRUNED_BEFORE) or 0)))
