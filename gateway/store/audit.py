"""The audit log: who changed what. Of a secret it records only that it changed."""

import time
from typing import Any, NamedTuple

from sqlalchemy import Connection
from sqlmodel import col, insert, select

from gateway.config.entries import SECRET_FIELDS, Entry
from gateway.config.snapshot import Entries
from gateway.core import codec
from gateway.core.conversation import Json
from gateway.store.sql import fetch
from gateway.store.tables import AuditRecord


class Event(NamedTuple):
    """One change, before it is given an actor and a time."""

    action: str
    kind: str
    name: str
    change: dict[str, Any]  # each key's old and new value


def describe(change: Entry, stored: Entries) -> Event:
    old = stored[change.kind].get(change.name)
    before, after = (entry.written() if entry and entry.spec else {} for entry in (old, change))
    unshown = ("weights", "dials") if change.kind == "fits" else (*SECRET_FIELDS, "digest")
    differences = {
        key: "changed" if key in unshown else [before.get(key), after.get(key)]
        for key in before | after
        if before.get(key) != after.get(key)
    }
    action = "delete" if change.spec is None else "update" if old else "create"
    return Event(action, change.kind, change.name, differences)


def record(connection: Connection, actor: str, *events: Event) -> None:
    now = time.time_ns() // 1000
    rows = [
        event._asdict()
        | {"created_at": now, "actor": actor, "change": codec.encode_text(event.change)}
        for event in events
    ]
    connection.execute(insert(AuditRecord), rows)


def read(
    connection: Connection, after: int, limit: int, newest_first: bool, actor: str | None
) -> list[Json]:
    number, chosen = col(AuditRecord.id), select(AuditRecord).limit(limit)
    if after:
        chosen = chosen.where(number < after if newest_first else number > after)
    if actor:
        chosen = chosen.where(col(AuditRecord.actor).icontains(actor, autoescape=True))
    found = fetch(connection, chosen.order_by(number.desc() if newest_first else number))
    # Not `model_dump`, which gives a loaded record's fields in no fixed order.
    rows = [{name: getattr(each, name) for name in AuditRecord.model_fields} for each in found]
    return [row | {"change": codec.decode(row["change"])} for row in rows]
