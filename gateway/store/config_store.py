"""The stored configuration, and the snapshot of it that is in force.

A change is checked, written and audited in one transaction, or not at all.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from copy import copy
from datetime import date
from typing import NoReturn

from sqlalchemy import Connection
from sqlmodel import col

from gateway.config.entries import SECRET_KINDS, SHAPES, Entry
from gateway.config.inventory import Inventory
from gateway.config.snapshot import Entries, Snapshot, merge
from gateway.core import codec
from gateway.core.errors import SetupError, StoreUnavailable
from gateway.store import audit
from gateway.store.database import Database
from gateway.store.generations import assign_generations
from gateway.store.keyring import Keyring, MasterKey, retire_old_masters
from gateway.store.partial import Unresolved, apply_what_resolves, without
from gateway.store.properties import get_number, set_property
from gateway.store.sql import upsert
from gateway.store.tables import EntryRecord, table_of

Edit = Callable[[Entries], list[Entry]]

log = logging.getLogger(__name__)


class _UnconfirmedKeys(dict[str, Entry]):
    def get(self, *_: object) -> NoReturn:
        raise StoreUnavailable("keys cannot be checked, as one may have been revoked meanwhile")


class ConfigStore:
    """Reads and changes the stored configuration, and has its current snapshot."""

    def __init__(
        self,
        database: Database,
        keyring: Keyring,
        environment: Mapping[str, str],
        shared: bool = False,
    ) -> None:
        self.snapshot = self._snapshot = Snapshot(environment)
        self.shared = shared  # with other nodes
        self.revision = 0
        self.trusted = True
        self.unresolved: list[Unresolved] = []  # stored by another node, and not in force here
        self.wait_for_nodes: Callable[[int], Awaitable[None]] | None = None  # given a revision
        self._database = database
        self._keyring = keyring
        self._lock = asyncio.Lock()

    async def change(self, edit: Edit, actor: str) -> list[Entry]:
        """Apply what `edit` makes of the latest entries. It may raise to change nothing."""

        def transact(connection: Connection) -> tuple[Snapshot, list[Unresolved], int, list[Entry]]:
            revision, missed = self._missed(connection)
            stored = merge(self._snapshot.entries, missed)
            changes = assign_generations(connection, stored, edit(stored))
            snapshot, unresolved = self._resolve(without(missed, changes), changes)
            if changes:
                revision += 1
                self._save(connection, changes, revision, self._keyring)
                audit.record(connection, actor, *(audit.describe(each, stored) for each in changes))
            return snapshot, unresolved, revision, changes

        async with self._lock:
            users = self._snapshot.entries["users"]
            snapshot, unresolved, revision, changes = await self._database.write(transact)
            self._install(snapshot, unresolved, revision)
        # A node looks up an unknown end user in the database, so a new one needs no wait.
        if self.wait_for_nodes and not all(_is_new_end_user(change, users) for change in changes):
            await self.wait_for_nodes(revision)
        return changes

    async def refresh(self) -> None:
        """Apply what other nodes have changed."""

        def query(connection: Connection) -> tuple[Snapshot, list[Unresolved], int]:
            revision, missed = self._missed(connection)
            return *self._resolve(missed, []), revision

        async with self._lock:
            self._install(*await self._database.read(query))

    async def set_inventory(self, provider: str, inventory: Inventory) -> None:
        """Put in force what a local server holds. Each process asks for itself."""
        async with self._lock:
            every = {**self._snapshot.inventories, provider: inventory}
            new = await asyncio.to_thread(self._snapshot.with_inventories, every)
            self._install(new, self.unresolved, self.revision)

    def trust(self, trusted: bool) -> None:
        """While the snapshot may be out of date, looking up a key in it raises StoreUnavailable."""
        self.trusted, self.snapshot = trusted, self._snapshot
        if not trusted:
            self.snapshot = copy(self._snapshot)
            self.snapshot.keys_by_digest = _UnconfirmedKeys(self._snapshot.keys_by_digest)

    async def rotate_master_key(self, new: MasterKey, actor: str) -> None:
        """Each step leaves a database that the key in the file or the variable still decrypts."""

        def reencrypt(connection: Connection) -> int:
            stored = merge(self._snapshot.entries, self._missed(connection)[1])
            secret = [entry for kind in SECRET_KINDS for entry in stored[kind].values()]
            revision = get_number(connection, "revision") + 1
            self._save(connection, secret, revision, self._keyring.rotate(connection, new))
            audit.record(connection, actor, audit.Event("rotate", "master_key", new.id, {}))
            return revision

        async with self._lock:
            revision = await self._database.write(reencrypt)
            await self._database.read(self._keyring.load)
            await self._database.flush()  # before anyone gives up the old key
            if new.file:
                await asyncio.to_thread(new.save)
                self._keyring.master = new
        if self.wait_for_nodes:  # every node needs the new data key before the old master goes
            await self.wait_for_nodes(revision)

    async def retire_master_keys(self, actor: str) -> int:
        def retire(connection: Connection) -> int:
            audit.record(connection, actor, audit.Event("retire", "master_key", "", {}))
            return retire_old_masters(connection)

        return await self._database.write(retire)

    def _install(self, snapshot: Snapshot, unresolved: list[Unresolved], revision: int) -> None:
        known = {str(error) for _, error in self.unresolved}
        for problem in {str(error) for _, error in unresolved} - known:
            log.error("A stored entry is not in force on this node: %s", problem)
        self._snapshot, self.unresolved, self.revision = snapshot, unresolved, revision
        self.trust(self.trusted)

    def _resolve(
        self, missed: list[Entry], changes: list[Entry]
    ) -> tuple[Snapshot, list[Unresolved]]:
        try:
            return self._snapshot.apply(missed + changes), []
        except SetupError:
            if not (self.shared and missed):
                raise
        return apply_what_resolves(self._snapshot, missed, changes)

    def _missed(self, connection: Connection) -> tuple[int, list[Entry]]:
        """The stored revision, and the entries of it that are not in the snapshot."""
        revision = get_number(connection, "revision")
        loaded = self._load(connection) if revision != self.revision else []
        return revision, without([entry for entry, _ in self.unresolved], loaded) + loaded

    def _load(self, connection: Connection) -> list[Entry]:
        self._keyring.load(connection)
        # Plain rows: making records of 200,000 would take much of the transaction's deadline.
        newer = table_of(EntryRecord).select().where(col(EntryRecord.revision) > self.revision)
        loaded = []
        for record in connection.execute(newer.order_by(col(EntryRecord.revision))).all():
            kind, name, body = record.kind, record.name, record.body
            try:
                shape = SHAPES[kind]
                if body and kind in SECRET_KINDS:
                    body = self._keyring.decrypt(body, f"{kind}.{name}")
                spec = shape.model_validate_json(body) if body else None
                day = date.fromisoformat(record.created_on) if record.created_on else None
                loaded.append(Entry(kind, name, spec, record.origin, record.generation, day))
            except (SetupError, LookupError, ValueError):
                # The error's own message could quote a secret.
                problem = f"The stored {kind}.{name} needs a newer Tallygate or master key."
                if not (self.shared and self.revision):
                    raise SetupError(problem) from None
                log.error("%s This node goes on without the change.", problem)
                if kind in ("keys", "admin_keys"):  # the change may be its revocation
                    loaded.append(Entry(kind, name, None))
        return loaded

    @staticmethod
    def _save(connection: Connection, changes: list[Entry], revision: int, keys: Keyring) -> None:
        records = {}
        for entry in changes:
            body = codec.encode(entry.written()) if entry.spec else None
            if body and entry.kind in SECRET_KINDS:
                body = keys.encrypt(body, f"{entry.kind}.{entry.name}")
            records[entry.kind, entry.name] = EntryRecord(
                kind=entry.kind,
                name=entry.name,
                body=body,
                origin=entry.origin,
                revision=revision,
                generation=entry.generation,
                created_on=entry.created_on.isoformat() if entry.created_on else None,
            )
        upsert(connection, list(records.values()))
        set_property(connection, "revision", revision)


def _is_new_end_user(change: Entry, users: dict[str, Entry]) -> bool:
    is_new = change.kind == "users" and change.name not in users
    return bool(is_new and change.spec and change.spec.owner)
