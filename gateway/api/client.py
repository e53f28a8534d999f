"""The client of one request: sending to it over ASGI, and noticing that it has left."""

import asyncio
import time
from collections.abc import Callable
from typing import Protocol

from starlette.types import Receive, Send

from gateway.api.incoming import Headers

OUTPUT = "tallygate.output"  # the key of the scope under which our own protocol puts its `Output`


class Output(Protocol):
    """What ASGI does not tell or let an app do. Without it, a request only costs more."""

    def keeps_up(self) -> bool:
        """Whether `send` would return without waiting for the client."""

    def hold_head(self) -> None:
        """Let the next response head leave with the body that follows it, in one packet."""

    def when_lost(self, callback: Callable[[], None] | None) -> None:
        """Call this once `receive` has a disconnect to report. None withdraws the callback."""


class Client:
    """One ASGI request. Writes after a disconnect are ignored."""

    def __init__(
        self,
        id: str,
        headers: Headers,
        receive: Receive,
        send: Send,
        always: Headers,
        output: Output | None,
        model: str | None = None,
    ) -> None:
        self.id = id
        self.headers = headers
        self.model = model  # where its path names one, as Azure's do
        self.receive = receive
        self.began, self.started_at = time.monotonic(), time.time()
        self.status = 0  # of its response, once that has begun
        self.disconnected = False
        self._send, self._output = send, output
        self.always = always  # headers for whatever response it gets
        self._on_disconnect: Callable[[], None] | None = None
        self._watcher: asyncio.Task[None] | None = None

    def watch(self, on_disconnect: Callable[[], None]) -> None:
        """Call once the body has been read."""
        self._on_disconnect = on_disconnect
        if self._output:
            self._output.when_lost(self._start_watcher)  # most requests then need no task for it
        else:
            self._start_watcher()

    def unwatch(self) -> None:
        if self._on_disconnect and self._output:
            self._output.when_lost(None)
        if self._watcher:
            self._watcher.cancel()
        self._on_disconnect = self._watcher = None

    def _start_watcher(self) -> None:
        self._watcher = asyncio.create_task(self._wait_for_disconnect())

    async def _wait_for_disconnect(self) -> None:
        while (await self.receive())["type"] != "http.disconnect":
            pass
        self.disconnected = True
        if self._on_disconnect:
            self._on_disconnect()

    def keeps_up(self) -> bool:
        """Whether a write is known not to wait."""
        return self._output is not None and self._output.keeps_up()

    async def start(self, status: int, headers: Headers) -> None:
        """The head may not leave until the first write, which can be empty."""
        self.status = status
        lines = encode_headers(headers | self.always)
        if self._output:
            self._output.hold_head()
        try:
            await self._send({"type": "http.response.start", "status": status, "headers": lines})
        except OSError:
            self.disconnected = True

    def write_now(self, data: bytes) -> None:
        """Write from outside any task, which is possible only while the client keeps up."""
        sending = self._send({"type": "http.response.body", "body": data, "more_body": True})
        for _ in sending.__await__():
            raise RuntimeError("A write had to wait.")

    async def write(self, data: bytes, more: bool = True) -> None:
        if not more:
            self.unwatch()  # the end of a response is reported as a disconnect too
        try:
            await self._send({"type": "http.response.body", "body": data, "more_body": more})
        except OSError:  # how a server of ASGI 2.4 reports a disconnect
            self.disconnected = True

    async def respond(self, status: int, headers: Headers, body: bytes) -> None:
        headers["content-length"] = str(len(body))
        await self.start(status, headers)
        await self.write(body, more=False)


def encode_headers(headers: Headers) -> list[tuple[bytes, bytes]]:
    return list(zip(map(str.encode, headers), map(str.encode, headers.values()), strict=True))
