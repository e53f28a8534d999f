"""The queue of webhook messages. A row outlives its delivery, so that nothing is sent twice."""

import logging
import time
from collections.abc import Collection

from msgspec import Struct, structs
from sqlalchemy import Connection, bindparam, delete, func, select, update

from gateway.store.database import Database
from gateway.store.statements import insert_into
from gateway.store.tables import deliveries

MAX_PENDING = 10_000
BACKOFF_SECONDS = (1, 10, 60, 300, 1_800, 7_200, 21_600, 43_200)
LEASE_SECONDS = 30  # then a message that a dead process had taken is taken again
KEPT_SECONDS = 7 * 86_400  # after its period
MAX_KEPT = 100_000  # of those whose period is over

_PENDING = deliveries.c.status == "pending"
_DUE = (
    select(deliveries)
    .where(_PENDING, deliveries.c.due_at <= bindparam("now"))
    .where(deliveries.c.webhook == bindparam("webhook"))
    .order_by(deliveries.c.attempts, deliveries.c.id)
    .limit(bindparam("most"))
)
_NEWEST = select(func.max(deliveries.c.id))

log = logging.getLogger(__name__)


class Delivery(Struct, kw_only=True):
    id: int | None = None
    message_id: str
    webhook: str
    user: str
    body: str
    status: str = "pending"
    attempts: int = 0
    error: str | None = None
    due_at: int
    period_end: int | None


class Deliveries:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, messages: list[Delivery]) -> None:
        """A message that is there already, from any process at any time, is left as it is."""

        def change(connection: Connection) -> None:
            room = MAX_PENDING - (connection.scalar(select(func.count()).where(_PENDING)) or 0)
            rows = [structs.asdict(message) for message in messages]
            for at, row in enumerate(rows):
                del row["id"]
                if at >= room:
                    row |= {"status": "failed", "error": "the queue was full"}
            if len(rows) > room:
                log.error("%d webhook messages wait already, so new ones fail.", MAX_PENDING)
            statement = insert_into(connection.dialect.name, deliveries)
            connection.execute(statement.on_conflict_do_nothing(), rows)

        await self._database.write(change)

    async def take(self, webhook: str, most: int) -> list[Delivery]:
        """Messages that are due, which no other process will now take. First tries go first."""
        now = int(time.time())
        wanted = {"webhook": webhook, "now": now, "most": most}

        def look(connection: Connection) -> list[Delivery]:
            return [Delivery(**row) for row in connection.execute(_DUE, wanted).mappings()]

        def lease(connection: Connection) -> list[Delivery]:
            taken = look(connection)
            theirs = deliveries.c.id.in_([message.id for message in taken])
            connection.execute(update(deliveries).where(theirs).values(due_at=now + LEASE_SECONDS))
            return taken

        return await self._database.read(look) and await self._database.write(lease)

    async def tried(self, message: Delivery, error: str | None) -> None:
        status, due_at = "delivered", int(time.time())
        if error and message.attempts < len(BACKOFF_SECONDS):
            status, due_at = "pending", due_at + BACKOFF_SECONDS[message.attempts]
        elif error:
            status = "failed"
        if error:
            then = "is given up" if status == "failed" else "will be tried again"
            log.warning("A message to the webhook %s %s: %s.", message.webhook, then, error)
        statement = update(deliveries).where(deliveries.c.id == message.id)
        values = {"status": status, "attempts": message.attempts + 1, "due_at": due_at}
        await self._database.execute(statement.values(error=error, **values))

    async def find(self, equal: dict[str, str], before: int, limit: int) -> list[Delivery]:
        chosen = (deliveries.c[name] == value for name, value in equal.items())
        found = select(deliveries).where(deliveries.c.id < before, *chosen)
        found = found.order_by(deliveries.c.id.desc()).limit(limit)
        return await self._database.read(
            lambda connection: [Delivery(**row) for row in connection.execute(found).mappings()]
        )

    async def sweep(self, webhooks: Collection[str]) -> None:
        if not (newest := await self._database.read(lambda connection: connection.scalar(_NEWEST))):
            return
        orphans = update(deliveries).where(_PENDING, deliveries.c.webhook.not_in(webhooks))
        failed = orphans.values(status="failed", error="the webhook was removed")
        await self._database.execute(failed)
        now, end = int(time.time()), deliveries.c.period_end
        old = (end < now - KEPT_SECONDS) | ((end < now) & (deliveries.c.id <= newest - MAX_KEPT))
        await self._database.execute(delete(deliveries).where(~_PENDING, old))
