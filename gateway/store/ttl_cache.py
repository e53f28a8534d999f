"""Short-lived state that may be lost: which model a conversation is on, and cached answers."""

import logging
import math
import time
from abc import ABC, abstractmethod

from gateway.core.fair_cache import SHARES, Evicted, FairCache
from gateway.core.shares import Consumer, share_full
from gateway.core.warnings import WarningCode, Warnings

LOG_SECONDS = 30  # between two lines about one full cache

log = logging.getLogger(__name__)


class TtlCache(ABC):
    """Bytes by key, which expire. When it is full, whoever holds most loses some sooner."""

    def __init__(self, name: str, max_bytes: int) -> None:
        self._name = name
        self._max_bytes = max_bytes
        self._logged_at = -math.inf

    @abstractmethod
    async def get(self, key: str) -> bytes | None: ...

    @abstractmethod
    async def _put(self, key: str, value: bytes, seconds: float, consumer: Consumer) -> Evicted: ...

    async def put(
        self, key: str, value: bytes, seconds: float, consumer: Consumer, warnings: Warnings
    ) -> None:
        evicted = await self._put(key, value, seconds, consumer)
        if evicted.from_share:
            warnings.add(WarningCode.SHARE_FULL, share_full(self._name, self._max_bytes // SHARES))
        if evicted.from_all and time.monotonic() > self._logged_at + LOG_SECONDS:
            self._logged_at = time.monotonic()
            log.warning("The cache of %s is full: items go before they expire.", self._name)


class MemoryTtlCache(TtlCache):
    """A TTL cache in one process, where a user's least recently used item goes first."""

    def __init__(self, name: str, max_bytes: int) -> None:
        super().__init__(name, max_bytes)
        self._items: FairCache[bytes] = FairCache(max_bytes)

    async def get(self, key: str) -> bytes | None:
        return self._items.get(key)

    async def _put(self, key: str, value: bytes, seconds: float, consumer: Consumer) -> Evicted:
        return self._items.put(key, value, seconds, consumer)
