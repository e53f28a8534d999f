"""The blob store: what is kept for a user between requests."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, select

from gateway.core import codec
from gateway.core.errors import RequestError, StoreUnavailable
from gateway.core.records import Blob
from gateway.core.shares import MIB, Consumer, QueueBudget, share_full
from gateway.core.turns import Turns
from gateway.core.warnings import WarningCode, Warnings
from gateway.store.blob_shares import ROW_BYTES, BlobShares, Space
from gateway.store.database import Database
from gateway.store.journal import Journal
from gateway.store.keyring import Keyring
from gateway.store.sql import sum_of
from gateway.store.tables import blobs

MAX_QUEUED_BYTES = 64 * MIB  # in the journal's queue
LARGE_BYTES = 256 * 1024  # larger writes go one at a time, so that no commit has many
MAX_READ_BYTES = 32 * MIB

_PER_QUERY = 500
_ENCRYPTION_BYTES = 32  # a key id, a nonce and a tag

_CHOSEN = blobs.c.key.in_(bindparam("keys", expanding=True))
_LIVE = select(blobs.c.key, blobs.c.value).where(_CHOSEN, blobs.c.expires_at > bindparam("now"))
_SIZE = select(sum_of(blobs, "size") - func.count() * _ENCRYPTION_BYTES).where(_CHOSEN)

log = logging.getLogger(__name__)

REASONING = Space("reasoning", 86_400, 2 * MIB, 128 * MIB, 512 * MIB)
SUMMARIES = Space("summaries", 7 * 86_400, MIB, 32 * MIB, 128 * MIB)
RESPONSES = Space("responses", 30 * 86_400, 8 * MIB, 256 * MIB, 1_024 * MIB)
CAPTURES = Space("captures", 7 * 86_400, 16 * MIB, 256 * MIB, 1_024 * MIB)
SESSIONS = Space("sessions", 7 * 86_400, 16 * 1024, 256 * 1024, 64 * MIB)  # of the console
SPACES = {space.name: space for space in (REASONING, SUMMARIES, RESPONSES, CAPTURES, SESSIONS)}


class BlobStore:
    """JSON values that are encrypted, private to a user, bounded and expiring."""

    def __init__(
        self,
        database: Database,
        keyring: Keyring,
        journal: Journal,
        consumer_of: Callable[[str], Consumer],
    ) -> None:
        self.consumer_of = consumer_of
        self._database = database
        self._keyring = keyring
        self._journal = journal
        self._shares = {
            space: BlobShares(database, space, consumer_of) for space in SPACES.values()
        }
        self._queue = QueueBudget(MAX_QUEUED_BYTES)
        self._large_writes = Turns()

    async def put(
        self, space: Space, user: str, values: dict[str, Any], warnings: Warnings
    ) -> str | None:
        """Gives the reason if anything was not stored."""
        consumer, plain = self.consumer_of(user), _encoded(space, values)
        too_large = len(plain) < len(values)
        if sum(map(len, plain.values())) <= LARGE_BYTES:
            failure = await self._write(space, user, consumer, plain, warnings)
        else:
            del plain  # encoded again later, so that a waiting write holds no copy
            async with self._large_writes.take(consumer):
                failure = await self._write(
                    space, user, consumer, _encoded(space, values), warnings
                )
        return f"an item is larger than {space.max_item_bytes} bytes" if too_large else failure

    async def make_room(self, space: Space, user: str, size: int, warnings: Warnings) -> bool:
        """False if the database failed. `put` does this too, but may be too late to warn."""
        try:
            if await self._shares[space].make_room(self.consumer_of(user).tenant, size):
                warnings.add(WarningCode.SHARE_FULL, share_full(space.name, space.share_bytes))
        except StoreUnavailable as error:
            log.warning("No room can be made in the store of %s: %s", space.name, error)
            return False
        return True

    async def get(
        self, space: Space, user: str, names: Iterable[str], max_bytes: int = MAX_READ_BYTES
    ) -> dict[str, Any]:
        """Raises a 413, and loads nothing, if the values together pass `max_bytes`."""
        return await self._read(space, user, names, max_bytes, codec.decode)

    async def get_encoded(
        self, space: Space, user: str, names: Iterable[str], max_bytes: int
    ) -> dict[str, bytes]:
        """Like `get`, but leaves the JSON unparsed, for a caller that must measure it first."""
        return await self._read(space, user, names, max_bytes, bytes)

    async def delete(self, space: Space, user: str, names: Iterable[str]) -> int:
        return await self._delete(blobs.c.key.in_([_key(space, user, name) for name in names]))

    async def present(self, space: Space, wanted: list[tuple[str, str]]) -> set[str]:
        """Which names are still kept, of some pairs of a user and a name."""
        names = {_key(space, user, name): name for user, name in wanted}
        live = select(blobs.c.key).where(blobs.c.key.in_(names), blobs.c.expires_at > time.time())
        keys = await self._database.read(lambda connection: connection.scalars(live).all())
        return {names[key] for key in keys}

    async def erase(self, user: str, space: Space | None = None) -> int:
        theirs = blobs.c.user == user
        return await self._delete(theirs & (blobs.c.space == space.name) if space else theirs)

    async def clear(self, space: Space) -> int:
        return await self._delete(blobs.c.space == space.name)

    async def sweep(self) -> None:
        for shares in self._shares.values():
            await shares.sweep()

    async def _read(
        self,
        space: Space,
        user: str,
        names: Iterable[str],
        max_bytes: int,
        decode: Callable[[bytes], Any],
    ) -> dict[str, Any]:
        wanted = {_key(space, user, name): name for name in names}

        def query(connection: Connection) -> dict[str, Any]:
            keys, found = list(wanted), {}
            if len(keys) * space.max_item_bytes > max_bytes and _size(connection, keys) > max_bytes:
                raise too_much_stored(space, max_bytes)
            for chosen in _in_groups(keys):
                for key, encrypted in connection.execute(_LIVE, chosen | {"now": int(time.time())}):
                    found[wanted[key]] = decode(self._keyring.decrypt(encrypted, key))
            return found

        return await self._database.read(query) if wanted else {}

    async def _write(
        self,
        space: Space,
        user: str,
        consumer: Consumer,
        plain: dict[str, bytes],
        warnings: Warnings,
    ) -> str | None:
        size = sum(len(value) + _ENCRYPTION_BYTES + ROW_BYTES for value in plain.values())
        shares = self._shares[space]
        if size > space.share_bytes:
            return f"it is larger than a share of {space.share_bytes} bytes"
        if not await self.make_room(space, user, size, warnings):
            return "the database does not answer"
        if not self._queue.take(consumer, size):
            return f"its share of the {MAX_QUEUED_BYTES} bytes that may wait to be written is full"
        shares.add(consumer.tenant, size)

        def release(commit: "asyncio.Future[bool]") -> None:
            if commit.result():
                self._queue.release(consumer, size)
                shares.committed(consumer.tenant, size)
            else:  # overdue, and still queued; an empty write behind it tells when it has left
                self._journal.put_blobs([]).add_done_callback(release)

        expires_at, encrypted = int(time.time()) + space.seconds, []
        for name in list(plain):
            key = _key(space, user, name)
            value = self._keyring.encrypt(plain.pop(name), key)
            encrypted.append(Blob(key, space.name, user, value, expires_at))
        committed = self._journal.put_blobs(encrypted)
        committed.add_done_callback(release)
        return None if await asyncio.shield(committed) else "the database does not answer"

    async def _delete(self, chosen: ColumnElement[bool]) -> int:
        return await self._database.execute(delete(blobs).where(chosen))


def too_much_stored(space: Space, max_bytes: int) -> RequestError:
    message = f"The request refers to over {max_bytes} bytes of stored {space.name}."
    return RequestError(413, "request_too_large", message)


def _key(space: Space, user: str, name: str) -> str:
    return hashlib.sha256(codec.encode([space.name, user, name])).hexdigest()


def _encoded(space: Space, values: dict[str, Any]) -> dict[str, bytes]:
    """Leaves out those that are too large."""
    encoded = ((name, codec.encode(value)) for name, value in values.items())
    return {name: plain for name, plain in encoded if len(plain) <= space.max_item_bytes}


def _in_groups(keys: list[str]) -> Iterator[dict[str, Any]]:
    for at in range(0, len(keys), _PER_QUERY):
        yield {"keys": keys[at : at + _PER_QUERY]}


def _size(connection: Connection, keys: list[str]) -> int:
    return sum(connection.execute(_SIZE, chosen).scalar_one() for chosen in _in_groups(keys))
