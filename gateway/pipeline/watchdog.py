"""A call's timeouts and checkpoints, on one timer that is not touched for each chunk."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import Self

from gateway.config.schema import Timeouts
from gateway.upstream.failures import Failure

# An answer quicker than this needs no hold in the ledger: its own row comes first.
FIRST_CHECKPOINT_SECONDS = 0.05
CHECKPOINT_SECONDS = (1, 10)  # the gap grows with the call, between these
USAGE_SECONDS = 5  # after the finish, for the usage
CLOSE_SECONDS = 0.25  # after the terminator, for the connection to be reusable


class Watchdog:
    """Raises a Failure when the provider is late, and TimeoutError when the client is."""

    def __init__(
        self,
        task: "asyncio.Task[None]",
        timeouts: Timeouts,
        stream: bool,
        checkpoint: Callable[[], object],
    ) -> None:
        self.writing = False
        self._task = task
        self._timeouts = timeouts
        self._has_output = False
        self._stream = stream
        self._checkpoint = checkpoint
        self._end_by = math.inf
        self._cause = ""

    def heard(self, output: bool) -> None:
        self._heard, self._has_output = time.monotonic(), output

    def checkpointed(self) -> None:
        now, (shortest, longest) = time.monotonic(), CHECKPOINT_SECONDS
        self._next_checkpoint = now + min(max((now - self._began) / 4, shortest), longest)

    def expect_end(self, soon: bool) -> None:
        end_by = time.monotonic() + (CLOSE_SECONDS if soon else USAGE_SECONDS)
        if end_by < self._end_by and not self._cause:
            self._end_by = end_by
            self._timer.cancel()
            self._arm(time.monotonic())

    def __enter__(self) -> Self:
        self._cancelling = self._task.cancelling()
        self._began = self._heard = now = time.monotonic()
        self._next_checkpoint = now + FIRST_CHECKPOINT_SECONDS
        self._timer = self._task.get_loop().call_later(FIRST_CHECKPOINT_SECONDS, self._wake)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._timer.cancel()
        del self._checkpoint  # it refers back to us, and a cycle is work for the collector
        # If the task was cancelled from outside as well, that goes on.
        ours_alone = self._cause and self._task.uncancel() <= self._cancelling
        if ours_alone and kind is asyncio.CancelledError:
            raise (TimeoutError if self.writing else Failure("timeout", self._cause)) from None

    def _deadline(self) -> tuple[float, str]:
        limits = self._timeouts
        due = (self._began + limits.total, f"no complete answer within {limits.total:g} s")
        if self._stream and self._has_output:
            due = min(due, (self._heard + limits.idle, f"silent for {limits.idle:g} s"))
        elif self._stream:
            first = limits.first_output
            due = min(due, (self._began + first, f"no output within {first:g} s"))
        return min(due, (self._end_by, "its stream did not end"))

    def _wake(self) -> None:
        now = time.monotonic()
        due, cause = self._deadline()
        if now >= due:
            self._cause = cause
            self._task.cancel()
            return
        if now >= self._next_checkpoint - 0.002:  # timers can be a tick early
            self._checkpoint()
            self.checkpointed()
        self._arm(now)

    def _arm(self, now: float) -> None:
        # The first output may come meanwhile, and start an idle limit that is shorter.
        wake = min(self._deadline()[0], self._next_checkpoint, now + self._timeouts.idle)
        self._timer = self._task.get_loop().call_later(max(wake - now, 0.001), self._wake)
