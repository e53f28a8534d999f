"""The queue of webhook messages. A row outlives its delivery, so that nothing is sent twice."""

import logging
import time
from collections import Counter
from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection
from sqlmodel import col, delete, func, select, update

from gateway.store.database import Database
from gateway.store.sql import fetch, insert_into
from gateway.store.tables import Delivery, table_of

MAX_PENDING = 10_000
BACKOFF_SECONDS = (1, 10, 60, 300, 1_800, 7_200, 21_600, 43_200)
LEASE_SECONDS = 30  # then a message that a dead process had taken is taken again
KEPT_SECONDS = 7 * 86_400  # after its period
MAX_KEPT = 100_000  # of those whose period is over

_PENDING = col(Delivery.status) == "pending"
_NEWEST = select(func.max(Delivery.id))

log = logging.getLogger(__name__)


class Deliveries:
    """The webhook queue, which every process shares."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, messages: list[Delivery]) -> None:
        """A message that is there already, from any process at any time, is left as it is."""

        def change(connection: Connection) -> None:
            pending = Counter(
                map(_tenant, connection.scalars(select(Delivery.user).where(_PENDING)))
            )
            room = MAX_PENDING - pending.total()
            rows = [message.model_dump(exclude={"id"}) for message in messages]
            for row in rows:
                # A tenant may hold only as many places as it leaves free.
                if pending[tenant := _tenant(row["user"])] < room:
                    pending[tenant] += 1
                    room -= 1
                else:
                    row |= {"status": "failed", "error": "the queue was full"}
            if failed := sum(row["status"] == "failed" for row in rows):
                log.error("%d webhook messages fail: their share of the queue is full.", failed)
            insert(connection, rows)

        await self._database.write(change)

    async def take(self, webhook: str, most: int) -> list[Delivery]:
        """Messages that are due, which no other process will now take. First tries go first."""
        now = int(time.time())
        due = (
            select(Delivery)
            .where(_PENDING, Delivery.webhook == webhook, Delivery.due_at <= now)
            .order_by(col(Delivery.attempts), col(Delivery.id))
            .limit(most)
        )

        def lease(connection: Connection) -> list[Delivery]:
            taken = fetch(connection, due)
            theirs = col(Delivery.id).in_([message.id for message in taken])
            connection.execute(update(Delivery).where(theirs).values(due_at=now + LEASE_SECONDS))
            return taken

        # Read first, so that polling an empty queue takes no write lock.
        any_due = await self._database.read(lambda connection: fetch(connection, due))
        return await self._database.write(lease) if any_due else []

    async def record_attempt(self, message: Delivery, error: str | None) -> None:
        status, due_at = "delivered", int(time.time())
        if error and message.attempts < len(BACKOFF_SECONDS):
            status, due_at = "pending", due_at + BACKOFF_SECONDS[message.attempts]
        elif error:
            status = "failed"
        if error:
            then = "is given up" if status == "failed" else "will be tried again"
            log.warning("A message to the webhook %s %s: %s.", message.webhook, then, error)
        statement = update(Delivery).where(col(Delivery.id) == message.id)
        values = {"status": status, "attempts": message.attempts + 1, "due_at": due_at}
        await self._database.execute(statement.values(error=error, **values))

    async def find(self, equal: dict[str, str], before: int, limit: int) -> list[Delivery]:
        older = select(Delivery).filter_by(**equal).where(col(Delivery.id) < before)
        page = older.order_by(col(Delivery.id).desc()).limit(limit)
        return await self._database.read(lambda connection: fetch(connection, page))

    async def sweep(self, webhooks: Collection[str]) -> None:
        if not (newest := await self._database.read(lambda connection: connection.scalar(_NEWEST))):
            return
        unroutable = update(Delivery).where(_PENDING, col(Delivery.webhook).not_in(webhooks))
        failed = unroutable.values(status="failed", error="the webhook was removed")
        await self._database.execute(failed)
        now, end = int(time.time()), col(Delivery.period_end)
        old = (end < now - KEPT_SECONDS) | ((end < now) & (col(Delivery.id) <= newest - MAX_KEPT))
        await self._database.execute(delete(Delivery).where(~_PENDING, old))


def insert(connection: Connection, rows: list[dict[str, Any]]) -> None:
    statement = insert_into(connection.dialect.name, table_of(Delivery))
    connection.execute(statement.on_conflict_do_nothing(), rows)


def count_pending(connection: Connection, webhook: str) -> int:
    return connection.scalar(select(func.count()).where(_PENDING, Delivery.webhook == webhook)) or 0


def _tenant(user: str) -> str:
    return user.partition(":")[0]  # an end user is named OWNER:NAME
