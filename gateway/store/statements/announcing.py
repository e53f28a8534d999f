"""Queueing `period.closed`. Each webhook has its own place in the list of closed statements.

A statement waits in that list until the webhook's queue has room, so none is lost when very many
periods end at once. Its message and the new place are stored together, so it is queued only once.
"""

import hashlib
from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import Connection

from gateway.config.snapshot import Snapshot
from gateway.core import codec
from gateway.store import deliveries
from gateway.store.statements import storage
from gateway.store.statements.storage import Progress
from gateway.store.statements.view import View
from gateway.store.tables import Delivery

CLOSED = "period.closed"
MAX_PENDING = 2_000  # the webhooks share these places of the queue equally
AT_ONCE = 100
MAX_BYTES = 2**20  # in one step, which one message may pass


class Announcement(NamedTuple):
    """What to write."""

    progress: Progress
    messages: list[Delivery]

    def save(self, connection: Connection) -> None:
        if storage.save_progress(connection, self.progress):
            deliveries.insert(
                connection, [each.model_dump(exclude={"id"}) for each in self.messages]
            )


def next_announcement(
    connection: Connection, snapshot: Snapshot, now: float
) -> Announcement | None:
    progress = storage.current_progress(connection)
    for webhook, last in progress.announced.items():
        if last == progress.closed:
            continue
        room = max(MAX_PENDING // len(progress.announced), 1)
        room -= deliveries.count_pending(connection, webhook)
        messages, size = [], 0
        for closing, sheet in storage.closed_after(connection, last, max(min(room, AT_ONCE), 0)):
            statement = View(sheet, snapshot).whole(connection)
            timestamp = datetime.fromtimestamp(now, UTC)
            body = codec.encode_text({"type": CLOSED, "timestamp": timestamp, "data": statement})
            same = codec.encode([webhook, CLOSED, sheet.account, sheet.number, sheet.start])
            messages.append(
                Delivery(
                    message_id=f"msg_{hashlib.sha256(same).hexdigest()[:32]}",
                    webhook=webhook,
                    user=statement["user"],
                    body=body,
                    due_at=int(now),
                    period_end=int(now),
                )
            )
            progress.announced[webhook] = closing
            if (size := size + len(body)) > MAX_BYTES:
                break
        if messages:
            return Announcement(progress, messages)
    return None
