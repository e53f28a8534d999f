"""Keeps one kind of blob within its bounds, for each tenant and in all.

Summing the table at each write would be too slow. A process adds its own writes to the last sums
that it read, and reads them again before a write that would pass a bound. An eviction frees some
headroom, so the next is not soon. Other processes' writes are seen at the next reading, which comes
after at most that headroom has been written here.
"""

import asyncio
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec import Struct
from sqlalchemy import Connection, bindparam, delete, func, select

from gateway.core.shares import MIB, Consumer, evict
from gateway.store.database import Database
from gateway.store.sql import sum_of
from gateway.store.tables import blobs

ROW_BYTES = 256  # what a row and its index entries take besides the value

_PAGE = 500  # rows in one query or one deletion
_DELETE_BYTES = 16 * MIB  # in one transaction, since the ledger waits for it on SQLite

_IN_SPACE = blobs.c.space == bindparam("space")
_USAGE = (
    select(blobs.c.user, sum_of(blobs, "size"), func.count())
    .where(_IN_SPACE)
    .group_by(blobs.c.user)
)
_ROWS = select(blobs.c.key, blobs.c.size, blobs.c.expires_at).where(_IN_SPACE).limit(_PAGE)
_EXPIRED = _ROWS.where(blobs.c.expires_at <= bindparam("now"))
_OLDEST = (
    _ROWS.where(blobs.c.user == bindparam("user"))
    .order_by(blobs.c.expires_at, blobs.c.size.desc(), blobs.c.key)
    .offset(bindparam("skipped"))
)

log = logging.getLogger(__name__)


class Space(Struct, frozen=True):
    """A kind of blob, with its lifetime and size limits."""

    name: str
    seconds: int
    max_item_bytes: int
    share_bytes: int  # for each tenant
    max_bytes: int

    @property
    def headroom(self) -> int:
        return self.share_bytes // 8


class _Row(NamedTuple):
    key: str
    size: int
    expires_at: int


class _Plan(NamedTuple):
    rows: list[_Row]  # to delete
    early: Counter[str]  # by tenant, how many of them have not expired
    left: Counter[str]  # by tenant, the bytes that remain
    share_was_full: bool


class BlobShares:
    """What each tenant holds of one space, and the eviction that makes room in it."""

    def __init__(
        self, database: Database, space: Space, consumer_of: Callable[[str], Consumer]
    ) -> None:
        self._database = database
        self._space = space
        self._consumer_of = consumer_of
        self._lock = asyncio.Lock()
        self._held: Counter[str] = Counter()  # by tenant; never less than this process knows of
        self._total = 0
        self._queued: Counter[str] = Counter()  # admitted, and not yet committed
        self._unread: Counter[str] = Counter()  # what the latest reading may have missed
        self._until_reading = -1  # bytes

    async def make_room(self, tenant: str, size: int) -> bool:
        """True if the tenant's share was full, and it lost blobs for that."""
        if self._has_room(tenant, size):
            return False
        async with self._lock:
            return not self._has_room(tenant, size) and await self._trim(tenant, size)

    def add(self, tenant: str, size: int) -> None:
        """Count a write, straight after `make_room`."""
        for counts in (self._held, self._queued, self._unread):
            counts[tenant] += size
        self._total += size
        self._until_reading -= size

    def committed(self, tenant: str, size: int) -> None:
        self._queued[tenant] -= size
        if not self._queued[tenant]:
            del self._queued[tenant]

    async def sweep(self) -> None:
        await self._delete_expired()
        async with self._lock:
            await self._trim(None, 0)

    def _has_room(self, tenant: str, size: int) -> bool:
        return (
            self._until_reading >= 0
            and self._held[tenant] + size <= self._space.share_bytes
            and self._total + size <= self._space.max_bytes
        )

    async def _delete_expired(self) -> None:
        def expired(connection: Connection) -> list[_Row]:
            asked = {"space": self._space.name, "now": int(time.time())}
            return [_Row(*row) for row in connection.execute(_EXPIRED, asked)]

        while rows := await self._database.read(expired):
            await self._delete(rows)

    async def _trim(self, tenant: str | None, size: int) -> bool:
        queued, self._unread = self._queued.copy(), self._queued.copy()
        plan = await self._database.read(lambda c: self._plan(c, tenant, size, queued))
        await self._delete(plan.rows)
        self._held = plan.left
        self._held.update(self._unread)
        self._total, self._until_reading = self._held.total(), self._space.headroom
        if plan.early:
            log.warning(
                "%s of %s is full: %d items go before they expire, most of them from %s.",
                "A share" if plan.share_was_full else "The store",
                self._space.name,
                plan.early.total(),
                plan.early.most_common(1)[0][0],
            )
        return plan.share_was_full and tenant in plan.early

    def _plan(
        self, connection: Connection, tenant: str | None, size: int, queued: Counter[str]
    ) -> _Plan:
        space, now = self._space, time.time()
        usage: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for user, stored, count in connection.execute(_USAGE, {"space": space.name}).all():
            usage[self._consumer_of(user).tenant][user] = stored + count * ROW_BYTES
        rows: list[_Row] = []
        early: Counter[str] = Counter()
        oldest: dict[str, Iterator[_Row]] = {}

        def drop_oldest(consumer: Consumer) -> int:
            if consumer.user not in oldest:
                oldest[consumer.user] = _oldest_first(connection, space.name, consumer.user)
            if (row := next(oldest[consumer.user], None)) is None:
                return 0
            rows.append(row)
            early[consumer.tenant] += row.expires_at > now
            usage[consumer.tenant][consumer.user] -= row.size + ROW_BYTES
            return row.size + ROW_BYTES

        def fit(among: dict[str, Counter[str]], waiting: int, max_bytes: int) -> bool:
            held = sum(users.total() for users in among.values()) + waiting
            if is_full := held + size > max_bytes:
                room = size and max(size, space.headroom)
                evict(among, held + room - max_bytes, drop_oldest)
            return is_full

        # A share is applied only when its tenant writes, so data from before shares is kept.
        share_was_full = tenant is not None and fit(
            {tenant: usage[tenant]}, queued[tenant], space.share_bytes
        )
        fit(usage, queued.total(), space.max_bytes)
        left = Counter({name: users.total() for name, users in usage.items()})
        return _Plan(rows, +early, left, share_was_full)

    async def _delete(self, rows: list[_Row]) -> None:
        for some in _transactions(rows):
            chosen = blobs.c.key.in_([row.key for row in some])
            # Adding 0 keeps SQLite on the primary key. A blob that was written again stays.
            unchanged = blobs.c.expires_at + 0 <= max(row.expires_at for row in some)
            await self._database.execute(delete(blobs).where(chosen, unchanged))


def _oldest_first(connection: Connection, space: str, user: str) -> Iterator[_Row]:
    asked: dict[str, str | int] = {"space": space, "user": user}
    skipped = 0
    while page := connection.execute(_OLDEST, asked | {"skipped": skipped}).all():
        yield from (_Row(*row) for row in page)
        skipped += len(page)


def _transactions(rows: list[_Row]) -> Iterator[list[_Row]]:
    some: list[_Row] = []
    size = 0
    for row in rows:
        some.append(row)
        size += row.size
        if len(some) == _PAGE or size >= _DELETE_BYTES:
            yield some
            some, size = [], 0
    if some:
        yield some
