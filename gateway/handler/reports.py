"""Turns for the reports that users ask for, such as their usage. Each may read many rows."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from gateway.core.errors import RequestError, unavailable
from gateway.core.shares import Consumer
from gateway.core.turns import Turns

MAX_WAITING = 16  # of one user
MAX_WAIT_SECONDS = 20


class ReportQueue:
    """One long report runs at a time, and one short, which leaves the database to requests too."""

    def __init__(self) -> None:
        self._long, self._short = Turns(), Turns()
        self._waiting: Counter[Consumer] = Counter()

    @asynccontextmanager
    async def turn(self, consumer: Consumer, is_long: bool = False) -> AsyncIterator[None]:
        if self._waiting[consumer] >= MAX_WAITING:
            message = f"{MAX_WAITING} of your reports are being made already."
            raise RequestError(429, "rate_limit_exceeded", message, headers={"retry-after": "1"})
        self._waiting[consumer] += 1
        turns = self._long if is_long else self._short
        try:
            async with AsyncExitStack() as held:
                try:
                    async with asyncio.timeout(MAX_WAIT_SECONDS):
                        await held.enter_async_context(turns.take(consumer))
                except TimeoutError:
                    raise unavailable("too many reports are waiting") from None
                yield
        finally:
            self._waiting[consumer] -= 1
            if not self._waiting[consumer]:
                del self._waiting[consumer]
