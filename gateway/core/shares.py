"""How users share a store or a queue, so that none of them can take it from the others.

A tenant is a user together with all the users below them. Shares belong to tenants, so a team
gains nothing by adding members, nor a service key by naming more end users.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from heapq import heapify, heappop, heappush
from typing import NamedTuple

MIB = 2**20


class Consumer(NamedTuple):
    """Whose share something counts against. With nobody above the user, the two are equal."""

    tenant: str
    user: str


class QueueBudget:
    """The bytes in a queue. A tenant may hold as many as it leaves free, so half at most.

    A member or an end user may likewise hold only as many as they leave to their tenant.
    """

    def __init__(self, max_bytes: int) -> None:
        self._by_tenant: Counter[str] = Counter()
        self._by_user: Counter[Consumer] = Counter()
        self._free = max_bytes

    def take(self, consumer: Consumer, size: int) -> bool:
        """False if there is no room. A consumer with nothing queued needs only the bytes."""
        held = self._by_user[consumer]
        room = self._free - self._by_tenant[consumer.tenant]
        if consumer.user != consumer.tenant:
            room -= held
        if size * (2 if held else 1) > room:
            return False
        self._add(consumer, size)
        return True

    def release(self, consumer: Consumer, size: int) -> None:
        self._add(consumer, -size)

    def _add(self, consumer: Consumer, size: int) -> None:
        self._free -= size
        self._by_tenant[consumer.tenant] += size
        self._by_user[consumer] += size
        if not self._by_user[consumer]:
            del self._by_user[consumer]
        if not self._by_tenant[consumer.tenant]:
            del self._by_tenant[consumer.tenant]


def evict(
    usage: Mapping[str, Mapping[str, int]], excess: int, drop_oldest: Callable[[Consumer], int]
) -> None:
    """Free `excess` bytes, each time from the largest user of the largest tenant.

    `usage` is bytes by tenant and user. `drop_oldest` gives the bytes that it freed, or 0 if the
    consumer has nothing left.
    """
    tenants = _largest_first({tenant: sum(users.values()) for tenant, users in usage.items()})
    heaps: dict[str, list[tuple[int, str]]] = {}
    while excess > 0 and tenants:
        total, tenant = heappop(tenants)
        users = heaps[tenant] = heaps.get(tenant) or _largest_first(usage[tenant])
        held, user = heappop(users)
        freed = drop_oldest(Consumer(tenant, user))
        excess -= freed
        if freed and held + freed < 0:
            heappush(users, (held + freed, user))
        if users:
            heappush(tenants, (total + (freed or -held), tenant))


def share_full(name: str, size: int) -> str:
    """The detail of a `share_full` warning."""
    return f"the oldest {name} were evicted to stay within {size / MIB:g} MiB"


def _largest_first(sizes: Mapping[str, int]) -> list[tuple[int, str]]:
    heap = [(-size, name) for name, size in sizes.items() if size]
    heapify(heap)
    return heap
