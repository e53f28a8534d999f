"""The prefixes of one process's recent conversations, each kept for the user who sent it.

A prefix is found by a few of its bytes, at the last power of two that it reaches. So conversations
that open alike have an entry each, and one that grows is found without reading all of it.
"""

from gateway.core.fair_cache import FairCache
from gateway.core.shares import Consumer, QueueBudget
from gateway.dialects.prefixes import SEGMENT_BYTES, Prefix

KEEP_SECONDS = 600  # after a conversation's last request
ENTRIES = 8  # one prefix may take 1/ENTRIES of the cache
GROWTH = 8  # about the bytes that a prefix takes for each that the client sent

_KEY_BYTES = 1024


def prefix_key(scope: str, history: memoryview, length: int) -> str:
    """For a prefix of `length` bytes of this history. `scope` names the user and the route."""
    reach = 1 << (length.bit_length() - 1)
    return f"{scope} {reach} {hash(bytes(history[reach - _KEY_BYTES : reach]))}"


class PrefixCache:
    """Bounded in bytes, for each tenant and in all. Only the event loop may call it."""

    def __init__(self) -> None:
        self._max_bytes = 0
        self._prefixes: FairCache[Prefix] = FairCache(0)
        self.in_use = QueueBudget(0)  # for the copies that running requests hold

    def find(self, scope: str, history: memoryview) -> tuple[str, Prefix] | None:
        """The likeliest prefix, and its key. Its bytes have not been compared."""
        length = len(history)
        while length >= SEGMENT_BYTES:
            if prefix := self._prefixes.get(key := prefix_key(scope, history, length)):
                return key, prefix
            length //= 2
        return None

    def may_keep(self, body_bytes: int) -> bool:
        """Cutting a body into segments costs CPU, which is wasted if they will be too large."""
        return body_bytes * GROWTH <= self._max_bytes // ENTRIES

    def keep(self, key: str, prefix: Prefix, consumer: Consumer) -> None:
        if (size := prefix.size()) <= self._max_bytes // ENTRIES:
            self._prefixes.put(key, prefix, KEEP_SECONDS, consumer, size)
        else:
            self._prefixes.delete(key)  # it may hold the same segments, from before they grew

    def delete(self, key: str) -> None:
        self._prefixes.delete(key)

    def resize(self, max_bytes: int) -> None:
        if max_bytes != self._max_bytes:
            self._max_bytes, self._prefixes = max_bytes, FairCache(max_bytes)
            self.in_use = QueueBudget(max_bytes // 2)

    async def sweep(self) -> None:
        self._prefixes.sweep()
        # Prefixes may share segments, and a cancelled request's thread may still add to them.
        self._prefixes.drop_grown(Prefix.size)
