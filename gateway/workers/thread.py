"""A thread for Python code whose time grows with a user's input.

There is one, because under the GIL more would finish no sooner and would slow the event loop. It
is not asyncio's default pool, which the ledger and name lookups need.
"""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple
from weakref import WeakValueDictionary

from gateway.core.gil import let_loop_run

Args = TypeVarTuple("Args")
Result = TypeVar("Result")


class WorkerThread:
    """Runs functions on one thread. Its queue holds at most one job of each user."""

    def __init__(self, name: str = "worker") -> None:
        self._executor = ThreadPoolExecutor(1, name)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def run(self, user: str, function: Callable[[*Args], Result], *args: *Args) -> Result:
        async with self._locks.setdefault(user, asyncio.Lock()):
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._executor, _run, function, *args)


def _run(function: Callable[[*Args], Result], *args: *Args) -> Result:
    began = time.monotonic()
    try:
        return function(*args)
    finally:
        let_loop_run(began)
