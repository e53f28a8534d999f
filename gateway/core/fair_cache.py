"""A cache in memory, bounded in bytes for each tenant and in all."""

import time
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from gateway.core.shares import Consumer, evict

OVERHEAD = 500  # bytes that an item takes besides its value
SHARES = 2  # a tenant may hold 1/SHARES of a cache

_BATCH = 64  # an eviction frees at least 1/_BATCH of the cache, since it ranks every consumer

Value = TypeVar("Value")


class Evicted(NamedTuple):
    """How many items a write evicted before they expired."""

    from_share: int = 0  # the writer's tenant's, because its share was full
    from_all: int = 0  # the largest consumers', because the cache was full


class _Item(NamedTuple):
    value: Any
    size: int
    consumer: Consumer
    seconds: float
    expires_at: float


class FairCache(Generic[Value]):
    """Expiring values by key. It evicts the least recently used of whoever holds most."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._items: dict[str, _Item] = {}
        self._by_use: defaultdict[Consumer, OrderedDict[str, None]] = defaultdict(OrderedDict)
        # For each lifetime, since items with the same one expire in the order of writing.
        self._by_age: defaultdict[float, OrderedDict[str, None]] = defaultdict(OrderedDict)
        self._usage: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._by_tenant: Counter[str] = Counter()
        self._bytes = 0

    def get(self, key: str) -> Value | None:
        item = self._items.get(key)
        if item is None or item.expires_at <= time.monotonic():
            return None
        self._by_use[item.consumer].move_to_end(key)
        value: Value = item.value
        return value

    def put(
        self, key: str, value: Value, seconds: float, consumer: Consumer, size: int = 0
    ) -> Evicted:
        """A value that is not bytes needs its `size`."""
        size = (len(value) if isinstance(value, bytes) else size) + OVERHEAD
        tenant, now = consumer.tenant, time.monotonic()
        self.delete(key)
        self._drop_expired(2 * size, now)
        from_share = from_all = 0
        if (excess := self._by_tenant[tenant] + size - self._max_bytes // SHARES) > 0:
            from_share = self._evict({tenant: self._usage.get(tenant, Counter())}, excess, now)
        if (excess := self._bytes + size - self._max_bytes) > 0:
            from_all = self._evict(self._usage, excess, now)
        self._items[key] = _Item(value, size, consumer, seconds, now + seconds)
        self._by_use[consumer][key] = self._by_age[seconds][key] = None
        self._count(consumer, size)
        return Evicted(from_share, from_all)

    def delete(self, key: str) -> int:
        """Gives the bytes that it freed."""
        if (item := self._items.pop(key, None)) is None:
            return 0
        consumer, size = item.consumer, item.size
        self._count(consumer, -size)
        del self._by_use[consumer][key], self._by_age[item.seconds][key]
        if not self._by_age[item.seconds]:
            del self._by_age[item.seconds]
        if not self._by_use[consumer]:
            del self._by_use[consumer], self._usage[consumer.tenant][consumer.user]
        if not self._by_tenant[consumer.tenant]:
            del self._by_tenant[consumer.tenant], self._usage[consumer.tenant]
        return size

    def sweep(self) -> None:
        self._drop_expired(self._bytes, time.monotonic())

    def drop_grown(self, size_of: Callable[[Value], int]) -> None:
        """Deletes the values that have become larger than they were put as."""
        for key, item in list(self._items.items()):
            if size_of(item.value) + OVERHEAD > item.size:
                self.delete(key)

    def _count(self, consumer: Consumer, size: int) -> None:
        self._bytes += size
        self._by_tenant[consumer.tenant] += size
        self._usage[consumer.tenant][consumer.user] += size

    def _drop_expired(self, wanted: int, now: float) -> None:
        for keys in list(self._by_age.values()):
            while wanted > 0 and keys and self._items[key := next(iter(keys))].expires_at <= now:
                wanted -= self.delete(key)

    def _evict(self, usage: dict[str, Counter[str]], excess: int, now: float) -> int:
        early = 0

        def drop_oldest(consumer: Consumer) -> int:
            nonlocal early
            key = next(iter(self._by_use[consumer]))
            early += self._items[key].expires_at > now
            return self.delete(key)

        evict(usage, max(excess, self._max_bytes // _BATCH), drop_oldest)
        return early
