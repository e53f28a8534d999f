"""The stored configuration, and the snapshot of it that is in force.

A change is checked, written and audited in one transaction, or not at all.
"""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import Any

from sqlalchemy import Connection, insert, select

from gateway.config.entries import SECRET_FIELDS, SECRET_KINDS, SHAPES, Entry
from gateway.config.snapshot import Entries, Snapshot, merge
from gateway.core import codec
from gateway.store import tables
from gateway.store.database import Database, get_fact, set_fact, upsert
from gateway.store.keyring import Keyring, MasterKey, retire_old_masters

Edit = Callable[[Entries], list[Entry]]


class Registry:
    def __init__(self, database: Database, keyring: Keyring, environment: Mapping[str, str]):
        self.snapshot = Snapshot(environment)
        self._database = database
        self._keyring = keyring
        self._revision = 0
        self._lock = asyncio.Lock()

    async def change(self, edit: Edit, actor: str) -> list[Entry]:
        """Apply what `edit` makes of the latest entries. It may raise to change nothing."""

        def transact(connection: Connection) -> tuple[Snapshot, int, list[Entry]]:
            revision = int(get_fact(connection, "revision") or 0)
            missed = self._load(connection) if revision != self._revision else []
            stored = merge(self.snapshot.entries, missed)
            changes = edit(stored)
            snapshot = self.snapshot.apply(missed + changes)
            if changes:
                revision += 1
                self._save(connection, changes, revision, self._keyring)
                _audit(connection, actor, [_describe(change, stored) for change in changes])
            return snapshot, revision, changes

        async with self._lock:
            self.snapshot, self._revision, changes = await self._database.write(transact)
        return changes

    async def rotate_master_key(self, new: MasterKey, actor: str) -> None:
        """Each step leaves a database that the key in the file or the variable still opens."""

        def reencrypt(connection: Connection) -> None:
            stored = merge(self.snapshot.entries, self._load(connection))
            secret = [entry for kind in SECRET_KINDS for entry in stored[kind].values()]
            revision = int(get_fact(connection, "revision") or 0) + 1
            self._save(connection, secret, revision, self._keyring.rotate(connection, new))
            _audit(connection, actor, [("rotate", "master_key", new.id, {})])

        async with self._lock:
            await self._database.write(reencrypt)
            await self._database.read(self._keyring.load)
            if new.file:
                await asyncio.to_thread(new.save)
                self._keyring.master = new

    async def retire_master_keys(self, actor: str) -> int:
        def retire(connection: Connection) -> int:
            _audit(connection, actor, [("retire", "master_key", "", {})])
            return retire_old_masters(connection)

        return await self._database.write(retire)

    def _load(self, connection: Connection) -> list[Entry]:
        self._keyring.load(connection)
        table = tables.entries
        newer = select(table).where(table.c.revision > self._revision).order_by(table.c.revision)
        loaded = []
        for kind, name, body, origin, _ in connection.execute(newer):
            if body and kind in SECRET_KINDS:
                body = self._keyring.open(body, f"{kind}.{name}")
            spec = SHAPES[kind].model_validate_json(body) if body else None
            loaded.append(Entry(kind, name, spec, origin))
        return loaded

    @staticmethod
    def _save(connection: Connection, changes: list[Entry], revision: int, keys: Keyring) -> None:
        rows = {}
        for entry in changes:
            body = codec.encode(entry.written()) if entry.spec else None
            if body and entry.kind in SECRET_KINDS:
                body = keys.seal(body, f"{entry.kind}.{entry.name}")
            names = {"kind": entry.kind, "name": entry.name, "origin": entry.origin}
            rows[entry.kind, entry.name] = names | {"body": body, "revision": revision}
        upsert(connection, tables.entries, list(rows.values()))
        set_fact(connection, "revision", revision)


def _describe(change: Entry, stored: Entries) -> tuple[str, str, str, dict[str, Any]]:
    """What happened to which entry, with each changed key's old and new value."""
    old = stored[change.kind].get(change.name)
    before, after = (entry.written() if entry and entry.spec else {} for entry in (old, change))
    differences = {
        key: "changed" if key in (*SECRET_FIELDS, "digest") else [before.get(key), after.get(key)]
        for key in before | after
        if before.get(key) != after.get(key)
    }
    action = "delete" if change.spec is None else "update" if old else "create"
    return action, change.kind, change.name, differences


def _audit(
    connection: Connection, actor: str, events: list[tuple[str, str, str, dict[str, Any]]]
) -> None:
    shared = {"created_at": time.time_ns() // 1000, "actor": actor}
    rows = [
        shared | {"action": action, "kind": kind, "name": name, "change": codec.encode_text(change)}
        for action, kind, name, change in events
    ]
    connection.execute(insert(tables.audit), rows)
