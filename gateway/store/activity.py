"""Who and what has been active lately. Each query reads a bounded number of the newest rows."""

from sqlalchemy import Connection, func, select

from gateway.core.conversation import Json
from gateway.store.selection import last_id
from gateway.store.sql import sum_of, unindexed
from gateway.store.tables import IS_CALL, ledger, totals

RECENT_ROWS = 50_000
USERS = 100


def recent_traces(connection: Connection, user: str | None, before: int, limit: int) -> list[Json]:
    """Whole tasks, by the `id` of their latest step."""
    whose = [ledger.c.user == user] if user else []
    latest = select(ledger.c.trace_id).where(*whose).order_by(ledger.c.id.desc()).limit(RECENT_ROWS)
    who, last = (ledger.c.trace_id, ledger.c.user), func.max(ledger.c.id)
    summed = select(
        *who,
        last.label("id"),
        func.count().filter(IS_CALL).label("steps"),
        func.min(ledger.c.started_at).label("began"),
        func.max(ledger.c.started_at + ledger.c.duration_ms * 1000).label("ended"),
        *(sum_of(ledger, name) for name in ("input_tokens", "output_tokens", "cost")),
    ).where(ledger.c.trace_id.is_not(None), ledger.c.trace_id.in_(latest))
    if user:
        summed = summed.where(unindexed(ledger.c.user) == user)
    page = summed.group_by(*who).having(last < before).order_by(last.desc()).limit(limit)
    found = {
        (row["trace_id"], row["user"]): {**row, "models": []}
        for row in connection.execute(page).mappings()
    }
    used = select(*who, ledger.c.model).where(ledger.c.trace_id.in_([key[0] for key in found]))
    for trace, name, model in connection.execute(used.distinct().order_by(ledger.c.model)):
        if (trace, name) in found:
            found[trace, name]["models"].append(model)
    return list(found.values())


def busy_users(connection: Connection, first_day: str) -> set[str]:
    """The latest to be served and the biggest spenders since a day, with their owners."""
    recent = ledger.c.id > last_id(connection) - RECENT_ROWS // 10
    names = set()
    for table, span, rank in (
        (ledger, recent, func.max(ledger.c.id)),
        (totals, totals.c.day >= first_day, func.sum(totals.c.cost)),
    ):
        who = table.c.user, table.c.owner
        top = select(*who).where(span).group_by(*who).order_by(rank.desc()).limit(USERS)
        names |= {name for row in connection.execute(top) for name in row if name}
    return names
