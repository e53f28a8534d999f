"""Deleting old ledger rows. What they add up to stays, in the totals of days and of traces."""

from datetime import timedelta
from functools import partial

from sqlalchemy import Connection, bindparam, delete, func, select

from gateway.core.periods import Calendar
from gateway.store import account_spend
from gateway.store.database import Database
from gateway.store.properties import get_number, set_property
from gateway.store.selection import first_id_from, last_id
from gateway.store.sql import add_sums, sum_of
from gateway.store.tables import GENERATIONS, SPEND, ledger, pruned_traces

PRUNE_ROWS = 2_000  # in one transaction

_DUE = ledger.c.id < bindparam("end")
_WHO = ledger.c["trace_id", "user"]
_TRACES = (
    select(*_WHO, func.coalesce(ledger.c.owner, ""), *ledger.c[GENERATIONS])
    .add_columns(*(sum_of(ledger, name) for name in SPEND))
    .where(_DUE, ledger.c.trace_id.is_not(None))
    .group_by(*_WHO, ledger.c.owner, *ledger.c[GENERATIONS])
)


async def prune(database: Database, days: int | None, calendar: Calendar, now: float) -> None:
    if days is None or days > now / 86_400:
        return
    before = calendar.midnight(calendar.day(now) - timedelta(days))
    while await database.read(partial(_due, before=before)):
        await database.write(partial(_prune, before=before))


def _due(connection: Connection, before: int) -> range:
    """The ids to go next. The newest row always stays, since the next id follows from it."""
    first = connection.scalar(select(func.min(ledger.c.id))) or 1
    rolled_up = get_number(connection, "rolled_up_to")
    kept = first_id_from(connection, before), rolled_up + 1, last_id(connection)
    return range(first, min(*kept, account_spend.first_id_needed(connection), first + PRUNE_ROWS))


def _prune(connection: Connection, before: int) -> None:
    ids = _due(connection, before)
    due = {"end": ids.stop}
    account_spend.keep_traces(connection, ids)
    add_sums(connection, pruned_traces, _TRACES, due)
    connection.execute(delete(ledger).where(_DUE), due)
    set_property(connection, "pruned_before", max(before, get_number(connection, "pruned_before")))
