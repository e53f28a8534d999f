"""`asyncio.timeout` for the hot path: it has no timer of its own, and nothing to await."""

import asyncio
from typing import Self


class Alarm:
    """Inside its `with`, `ring` interrupts the task, and the block raises TimeoutError."""

    __slots__ = ("_cancelling", "_rung", "_task")

    def __enter__(self) -> Self:
        task = asyncio.current_task()
        assert task
        self._task, self._cancelling, self._rung = task, task.cancelling(), False
        return self

    def ring(self) -> None:
        self._rung = True
        self._task.cancel()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # If the task was cancelled from outside as well, that goes on.
        ours_alone = self._rung and self._task.uncancel() <= self._cancelling
        if ours_alone and kind is asyncio.CancelledError:
            raise TimeoutError from None
