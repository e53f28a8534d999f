"""The audit log: who changed what. It holds no secret, only that one changed."""

import time
from typing import Any, NamedTuple

from sqlalchemy import Connection, insert, select

from gateway.config.entries import SECRET_FIELDS, Entry
from gateway.config.snapshot import Entries
from gateway.core import codec
from gateway.core.conversation import Json
from gateway.store.tables import audit


class Event(NamedTuple):
    action: str
    kind: str
    name: str
    change: dict[str, Any]  # each key's old and new value


def describe(change: Entry, stored: Entries) -> Event:
    old = stored[change.kind].get(change.name)
    before, after = (entry.written() if entry and entry.spec else {} for entry in (old, change))
    differences = {
        key: "changed" if key in (*SECRET_FIELDS, "digest") else [before.get(key), after.get(key)]
        for key in before | after
        if before.get(key) != after.get(key)
    }
    action = "delete" if change.spec is None else "update" if old else "create"
    return Event(action, change.kind, change.name, differences)


def record(connection: Connection, actor: str, *events: Event) -> None:
    shared = {"created_at": time.time_ns() // 1000, "actor": actor}
    rows = [e._asdict() | shared | {"change": codec.encode_text(e.change)} for e in events]
    connection.execute(insert(audit), rows)


def read(connection: Connection, after: int, limit: int) -> list[Json]:
    newer = select(audit).where(audit.c.id > after).order_by(audit.c.id).limit(limit)
    found = connection.execute(newer).mappings()
    return [{**row, "change": codec.decode(row["change"])} for row in found]
