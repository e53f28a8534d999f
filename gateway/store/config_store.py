"""The stored configuration, and the snapshot of it that is in force.

A change is written and audited in one transaction, and only over the revision that it was checked
against. Parsing and checking happen before that: a transaction has a deadline, and a write holds a
lock that others wait for.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from datetime import date
from functools import partial
from typing import Any, NamedTuple, NoReturn

from sqlalchemy import Connection, Row
from sqlmodel import col

from gateway.config.entries import SECRET_KINDS, SHAPES, Entry
from gateway.config.inventory import Inventory
from gateway.config.snapshot import Entries, Snapshot, merge
from gateway.core import codec
from gateway.core.conversation import Json
from gateway.core.errors import SetupError, StoreUnavailable
from gateway.store import audit
from gateway.store.database import Database, Result
from gateway.store.generations import assign_generations
from gateway.store.keyring import Keyring, MasterKey, retire_old_masters
from gateway.store.partial import Unresolved, apply_what_resolves, without
from gateway.store.properties import get_number, set_property
from gateway.store.sql import put_rows
from gateway.store.tables import EntryRecord, table_of

Edit = Callable[[Entries], list[Entry]]

ATTEMPTS = 2  # at a change, before it is worked out with other nodes locked out

_Records = Sequence[Row[*tuple[Any, ...]]]

log = logging.getLogger(__name__)


class _Missed(NamedTuple):
    """A stored revision, and the entries of it that are not in the snapshot."""

    revision: int
    entries: list[Entry]


class _Draft(NamedTuple):
    """A change that has been checked, and what to write if its base is still the latest."""

    base: int
    changes: list[Entry]
    snapshot: Snapshot
    unresolved: list[Unresolved]
    rows: list[Json]
    events: list[audit.Event]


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
        # Its own, so that a revocation never waits behind slow look-ups of hosts.
        self._thread = ThreadPoolExecutor(1, "configuration")

    async def change(self, edit: Edit, actor: str) -> list[Entry]:
        """Apply what `edit` makes of the latest entries.

        It may raise to change nothing, and is called again if another node writes first.
        """
        async with self._lock:
            users = self._snapshot.entries["users"]
            draft = await self._commit(edit, actor)
            changes, revision = draft.changes, draft.base + bool(draft.changes)
            self._install(draft.snapshot, draft.unresolved, revision)
        # A node looks up an unknown end user in the database, so a new one needs no wait.
        if self.wait_for_nodes and not all(_is_new_end_user(change, users) for change in changes):
            await self.wait_for_nodes(revision)
        return changes

    async def refresh(self) -> None:
        """Apply what other nodes have changed."""
        async with self._lock:
            missed = await self._catch_up()
            resolved = await self._off_loop(self._resolve, missed.entries, [])
            self._install(*resolved, missed.revision)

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
            latest = self._parse(missed, *self._newer(connection, missed.revision))
            stored, revision = merge(self._snapshot.entries, latest.entries), latest.revision + 1
            secret = [entry for kind in SECRET_KINDS for entry in stored[kind].values()]
            _save(
                connection, _rows(secret, revision, self._keyring.rotate(connection, new)), revision
            )
            audit.record(connection, actor, audit.Event("rotate", "master_key", new.id, {}))
            return revision

        async with self._lock:
            missed = await self._catch_up()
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

    async def _commit(self, edit: Edit, actor: str) -> _Draft:
        missed = await self._catch_up()
        for _ in range(ATTEMPTS):
            stored, edited = await self._off_loop(self._edited, missed, edit)
            if any(entry.kind == "users" for entry in edited):
                assign = partial(assign_generations, stored=stored, changes=edited)
                edited = await self._database.read(assign)
            draft = await self._off_loop(self._draft, missed, stored, edited)
            if not edited or await self._database.write(partial(_store, draft, actor)):
                return draft
            missed = await self._catch_up(missed)

        def locked(connection: Connection) -> _Draft:
            """Or a node that writes without a pause could keep this one out for ever."""
            latest = self._parse(missed, *self._newer(connection, missed.revision))
            stored, edited = self._edited(latest, edit)
            draft = self._draft(latest, stored, assign_generations(connection, stored, edited))
            if edited:
                _store(draft, actor, connection)
            return draft

        return await self._database.write(locked)

    async def _off_loop(self, work: Callable[..., Result], *values: object) -> Result:
        return await asyncio.wrap_future(self._thread.submit(work, *values))

    def _edited(self, missed: _Missed, edit: Edit) -> tuple[Entries, list[Entry]]:
        stored = merge(self._snapshot.entries, missed.entries)
        return stored, edit(stored)

    def _draft(self, missed: _Missed, stored: Entries, changes: list[Entry]) -> _Draft:
        snapshot, unresolved = self._resolve(without(missed.entries, changes), changes)
        rows = _rows(changes, missed.revision + 1, self._keyring)
        events = [audit.describe(change, stored) for change in changes]
        return _Draft(missed.revision, changes, snapshot, unresolved, rows, events)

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

    async def _catch_up(self, known: _Missed | None = None) -> _Missed:
        known = known or _Missed(self.revision, [entry for entry, _ in self.unresolved])
        revision, records = await self._database.read(partial(self._newer, than=known.revision))
        if revision == known.revision:
            return known
        return await self._off_loop(self._parse, known, revision, records)

    def _newer(self, connection: Connection, than: int) -> tuple[int, _Records]:
        """The stored revision, and the records that were written after another."""
        if (revision := get_number(connection, "revision")) == than:
            return revision, []
        self._keyring.load(connection)
        newer = table_of(EntryRecord).select().where(col(EntryRecord.revision) > than)
        return revision, connection.execute(newer.order_by(col(EntryRecord.revision))).all()

    def _parse(self, known: _Missed, revision: int, records: _Records) -> _Missed:
        loaded = []
        for kind, name, body, origin, _, generation, created_on in records:
            try:
                shape = SHAPES[kind]
                if body and kind in SECRET_KINDS:
                    body = self._keyring.decrypt(body, f"{kind}.{name}")
                spec = shape.model_validate_json(body) if body else None
                day = date.fromisoformat(created_on) if created_on else None
                loaded.append(Entry(kind, name, spec, origin, generation, day))
            except (SetupError, LookupError, ValueError):
                # The error's own message could quote a secret.
                problem = f"The stored {kind}.{name} needs a newer Tallygate or master key."
                if not (self.shared and self.revision):
                    raise SetupError(problem) from None
                log.error("%s This node goes on without the change.", problem)
                if kind in ("keys", "admin_keys"):  # the change may be its revocation
                    loaded.append(Entry(kind, name, None))
        return _Missed(revision, without(known.entries, loaded) + loaded)


def _rows(changes: list[Entry], revision: int, keys: Keyring) -> list[Json]:
    rows = {}
    for entry in changes:
        body = codec.encode(entry.written()) if entry.spec else None
        if body and entry.kind in SECRET_KINDS:
            body = keys.encrypt(body, f"{entry.kind}.{entry.name}")
        rows[entry.kind, entry.name] = {
            "kind": entry.kind,
            "name": entry.name,
            "body": body,
            "origin": entry.origin,
            "revision": revision,
            "generation": entry.generation,
            "created_on": entry.created_on.isoformat() if entry.created_on else None,
        }
    return list(rows.values())


def _save(connection: Connection, rows: list[Json], revision: int) -> None:
    put_rows(connection, table_of(EntryRecord), rows)
    set_property(connection, "revision", revision)


def _store(draft: _Draft, actor: str, connection: Connection) -> bool:
    """False, with nothing written, if another change came first."""
    if get_number(connection, "revision") != draft.base:
        return False
    _save(connection, draft.rows, draft.base + 1)
    audit.record(connection, actor, *draft.events)
    return True


def _is_new_end_user(change: Entry, users: dict[str, Entry]) -> bool:
    is_new = change.kind == "users" and change.name not in users
    return bool(is_new and change.spec and change.spec.owner)
