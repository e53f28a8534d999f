"""The memory that requests' bodies may take in one process, for each user and in all.

The fuller the budget is, the less a user may hold of it. So users who fill their shares always
leave room for those who hold little. A request that does not fit waits, with its body unread.

A team has one share. A member's further request is admitted only within half of it.
"""

import asyncio
from collections.abc import Callable

from gateway.config.schema import Settings
from gateway.core.errors import RequestError

LARGEST_BODIES = 16  # the budget is at least this many, so that the largest fits a share
SHARE = 1 / 3  # of the budget, for one user
# Pairs of fractions of the budget: a user may hold the first while all hold at most the second.
LEVELS = ((1 / 1024, 1), (1 / 128, 15 / 16), (1 / 16, 7 / 8), (SHARE, 3 / 4))
# Small requests may pass the share, so that a service's large ones do not block its other users.
SMALL_BYTES = 256 * 1024
SMALL_LEVELS = (*LEVELS, (SHARE + 1 / 16, 13 / 16))
WAIT_SECONDS = 30
# The server buffers about 300 KB of each waiting request's body, so these bound memory too.
MAX_WAITING_EACH = 256
MAX_WAITING = 512


class _Usage:
    """What one user's requests hold together."""

    __slots__ = ("allocations", "growing", "held", "waiting")

    def __init__(self) -> None:
        self.allocations = self.held = self.waiting = 0
        self.growing = 0  # of those that wait, the ones that already hold some memory


class BodyBudget:
    """One process's memory for request bodies."""

    def __init__(self, on_filling: Callable[[], None] = lambda: None) -> None:
        """`on_filling` is called when the bodies grow past half a share, before they are read."""
        self.on_filling = on_filling
        self.held = 0
        self.by_user: dict[str, _Usage] = {}
        self.by_member: dict[str, _Usage] = {}
        self.waiting: dict[Allocation, tuple[int, asyncio.Future[None]]] = {}  # oldest first

    def admit_waiting(self) -> None:
        for allocation, (size, admitted) in self.waiting.items():
            if not admitted.done() and allocation.take(size):
                admitted.set_result(None)


class Allocation:
    """One request's part of the budget, in bytes. It must be closed."""

    __slots__ = ("_budget", "_member", "_own", "_total", "_usage", "size", "user")

    def __init__(
        self, budget: BodyBudget, user: str, settings: Settings, member: str | None = None
    ) -> None:
        """`member` is who sent it. Unless that is `user`, it is an account below `user`."""
        self._budget, self.user = budget, user
        self._total = max(settings.body_memory_bytes, LARGEST_BODIES * settings.max_body_bytes)
        self._usage = budget.by_user.get(user) or budget.by_user.setdefault(user, _Usage())
        self._usage.allocations += 1
        self._member, self._own = member, None
        if member and member != user:
            self._own = budget.by_member.setdefault(member, _Usage())
            self._own.allocations += 1
        self.size = 0

    @property
    def share(self) -> int:
        return int(self._total * SHARE)

    @property
    def others_wait_to_grow(self) -> bool:
        return self._usage.growing > 0

    def take(self, size: int) -> bool:
        """Hold `size` bytes in place of what is held now, if there is room."""
        budget, usage, more = self._budget, self._usage, size - self.size
        if more > 0:
            if self._fills_half(size):
                return False
            if usage.growing and not self.size and size > SMALL_BYTES:
                return False  # or half-admitted requests could fill the share, and none would end
            own, everyone = (usage.held + more) / self._total, (budget.held + more) / self._total
            for most_own, most in SMALL_LEVELS if size <= SMALL_BYTES else LEVELS:
                if own <= most_own and everyone <= most:
                    break
            else:
                return False
            if budget.held / self._total <= SHARE / 2 < everyone:
                budget.on_filling()
        self.size = size
        usage.held += more
        budget.held += more
        if self._own:
            self._own.held += more
        if more < 0 and budget.waiting:
            budget.admit_waiting()
        return True

    async def wait_for(self, size: int, meanwhile: int | None = None) -> None:
        """Like `take`, but waits for room, holding only `meanwhile`. Raises if none comes."""
        if self.take(size):
            return
        budget, usage = self._budget, self._usage
        is_full = usage.waiting >= MAX_WAITING_EACH or len(budget.waiting) >= MAX_WAITING
        own = self._own or _Usage()
        if is_full or own.waiting >= MAX_WAITING_EACH // 2 or size > self.share:
            raise self.refusal(size)
        admitted = asyncio.get_running_loop().create_future()
        budget.waiting[self] = size, admitted
        grows = bool(self.size)
        usage.waiting += 1
        own.waiting += 1
        usage.growing += grows
        try:
            if meanwhile is not None:
                self.take(meanwhile)
            await asyncio.wait_for(admitted, WAIT_SECONDS)
        except TimeoutError:
            raise self.refusal(size) from None
        finally:
            del budget.waiting[self]
            usage.waiting -= 1
            own.waiting -= 1
            usage.growing -= grows
            if grows:
                budget.admit_waiting()

    def refusal(self, size: int) -> RequestError:
        """Why `size` bytes cannot be held now."""
        if size > self.share:
            message = (
                f"The request would take {size} bytes of memory once parsed. "
                f"A user's share of `body_memory_bytes` is {self.share}."
            )
            return RequestError(413, "request_too_large", message)
        if self._fills_half(size):
            status, code = 429, "rate_limit_exceeded"
            message = "Your running requests fill half of your team's share of `body_memory_bytes`."
        elif self._usage.growing or self._usage.held - self.size + size > self.share:
            status, code = 429, "rate_limit_exceeded"
            message = (
                f"Your running requests fill your share of `body_memory_bytes`, {self.share} bytes."
            )
        else:
            status, code = 503, "gateway_unavailable"
            message = "Running requests leave no room for this one in `body_memory_bytes`."
        return RequestError(status, code, message, headers={"retry-after": "1"})

    def close(self) -> None:
        self.take(0)
        self._usage.allocations -= 1
        if not self._usage.allocations:
            del self._budget.by_user[self.user]
        if self._member and self._own:
            self._own.allocations -= 1
            if not self._own.allocations:
                del self._budget.by_member[self._member]

    def _fills_half(self, size: int) -> bool:
        """One that is admitted may grow, or a member's requests could all wait for each other."""
        if self._own is None or self.size:
            return False
        return bool(self._own.held) and self._own.held + size > self.share // 2
