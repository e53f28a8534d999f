"""Reads a provider's stream, and passes its output to a sink.

After the first output, a chunk is read and written in the callback of the provider's socket, so it
wakes no task. The request's task takes over for whatever has to wait: a client that is behind, an
event that is large or costly, an error, and the end of the answer.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial

from gateway.calls.reading import ResponseReader
from gateway.calls.timeouts import CallTimer
from gateway.core.errors import BadAnswer
from gateway.core.json_size import SMALL_BYTES
from gateway.dialects.sse import Splitter
from gateway.handler.answer import Sink
from gateway.handler.attempt import Progress
from gateway.upstream.failures import Failure
from gateway.upstream.transport import UpstreamResponse

MAX_BUSY_SECONDS = 0.005  # spent on the events of one read, before other requests get a turn


class ProviderStream:
    """One streamed response. `check_size` raises BadAnswer for an event that is too large."""

    def __init__(
        self,
        response: UpstreamResponse,
        splitter: Splitter,
        reading: ResponseReader,
        progress: Progress,
        timer: CallTimer,
        check_size: Callable[[bytes], Awaitable[object]],
    ) -> None:
        self._response, self._splitter, self._check_size = response, splitter, check_size
        self._reading, self._reader, self._output = reading, reading.reader, reading.output
        self._progress, self._timer = progress, timer
        self._unread: deque[bytes] = deque()  # the events of one read that are still to be taken
        self._at_end = False
        self._error: Failure | BadAnswer | None = None  # to raise after the output before it

    async def read_to_first_output(self) -> bool:
        """Returns whether the answer has ended."""
        output = self._output
        while not (self._at_end or output.has_output):
            if self._progress.finishing:
                self._timer.expect_end(self._reader.done)
            await self._read()
        # Output counts even if an error came in the same read, so packet boundaries do not matter.
        if output.has_output and (self._error or not (self._at_end and output.finished)):
            return False
        if self._error:
            raise self._error
        return True

    async def read_to_end(self, sink: Sink) -> bool:
        output, timer, relay = self._output, self._timer, partial(self._relay, sink)
        while self._error or not (self._at_end and output.finished):
            if ready := output.ready:
                output.ready, timer.in_sink = [], True
                await sink.send(ready)
                timer.in_sink = False
            if self._error:
                raise self._error
            if self._at_end:
                break
            if self._progress.finishing:  # only now, or a slow sink would count against it
                timer.expect_end(self._reader.done)
            await self._read(relay)
        return True

    def close(self) -> None:
        self._error = None  # its traceback would form a cycle

    async def _read(self, relay: Callable[[bytes], bool] | None = None) -> None:
        """Take what has arrived, after `relay` has passed on all that it can."""
        response, unread = self._response, self._unread
        try:
            if not (relay and await response.offer(relay)):
                unread += self._splitter.feed(await response.read())
            while unread:
                if len(unread[0]) > SMALL_BYTES:
                    await self._check_size(unread[0])
                    self._take(unread.popleft())
                self._take_small()
                if unread:
                    await asyncio.sleep(0)
        except (Failure, BadAnswer) as error:
            self._error, self._at_end = error, True
        else:
            self._at_end = self._splitter.ended or (self._reader.done and response.ended)

    def _relay(self, sink: Sink, data: bytes) -> bool:
        """Pass on what has just arrived. False if there is something left for the task to do."""
        events, output = self._splitter.feed(data), self._output
        if len(events) == 1 and len(events[0]) <= SMALL_BYTES:
            self._take(events[0])
        elif events:
            self._unread += events
            self._take_small()
        if self._unread or self._progress.finishing:
            return False
        if output.ready and not sink.send_now(output.ready):
            return False
        output.ready.clear()
        return True

    def _take_small(self) -> None:
        """Take unread events until one is large, or other requests are due a turn."""
        unread, turn_ends = self._unread, time.monotonic() + MAX_BUSY_SECONDS
        while unread and len(unread[0]) <= SMALL_BYTES and time.monotonic() < turn_ends:
            self._take(unread.popleft())

    def _take(self, data: bytes) -> None:
        reader, progress = self._reader, self._progress
        if data and not reader.done:
            self._reading.take(data)
        progress.finishing = reader.done or self._output.finished
        self._timer.heard(progress.first_output is not None, reader.reasoning_open)
