"""What waits in the database, for the metrics. Every process reads the same figures."""

from collections import Counter
from collections.abc import Collection
from datetime import date
from typing import NamedTuple

from sqlalchemy import Connection, case, func, select

from gateway.store.statements import storage
from gateway.store.tables import Delivery, statements, table_of

STATES = ("waiting", "retrying", "failed")

_deliveries = table_of(Delivery).c
_UNDELIVERED = (
    select(
        _deliveries.webhook,
        _deliveries.status,
        func.count(),
        func.count(case((_deliveries.attempts > 0, 1))),
    )
    .where(_deliveries.status.in_(("pending", "failed")))
    .group_by(_deliveries.webhook, _deliveries.status)
)


class Backlog(NamedTuple):
    """Work that is due and not done."""

    messages: dict[tuple[str, str], int]  # for each configured webhook and each of `STATES`
    overdue_statements: int


def read_backlog(connection: Connection, webhooks: Collection[str], today: date) -> Backlog:
    counts: Counter[tuple[str, str]] = Counter()
    for webhook, status, every, tried in connection.execute(_UNDELIVERED):
        if status == "failed":
            counts[webhook, "failed"] = every
        else:
            counts[webhook, "waiting"], counts[webhook, "retrying"] = every - tried, tried
    progress = storage.current_progress(connection)
    for webhook, announced in progress.announced.items():  # closed, and not yet in the queue
        counts[webhook, "waiting"] += progress.closed - announced
    ended = statements.c.closing == storage.OPEN, statements.c.end_day <= today.isoformat()
    overdue = connection.execute(select(func.count()).where(*ended)).scalar_one()
    return Backlog(
        {(name, state): counts[name, state] for name in webhooks for state in STATES}, overdue
    )
