"""One client's connection: its requests, served one at a time and in order.

- The socket is not read while a body or a pipelined request waits to be taken.
- A request is not begun while the client is behind with the response before it.
- An offer to upgrade is declined, and its request is served as it is.
- There is no timer here. The server looks at each connection once a second.
"""

import asyncio
from collections import deque
from contextlib import suppress
from typing import Protocol, cast

import httptools

from gateway.core.errors import RequestError
from gateway.downstream.request import Headers, HungUp, Request

MAX_HEAD_BYTES = 256 * 1024
IDLE_SECONDS = 75  # until a whole head has come; longer than load balancers keep their connections
BODY_SILENCE_SECONDS = 60
LINGER_SECONDS = 1  # in a drain, to read what a client still sends after its last response


class Host(Protocol):
    """What a connection needs of its server."""

    connections: "set[Connection]"
    now: float
    date: str

    def begin(self, request: Request) -> None: ...


class Connection(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, host: Host) -> None:
        self.backed_up: asyncio.Future[None] | None = None
        self._host = host
        self._queue: deque[Request] = deque()
        self._serving: Request | None = None  # the first in the queue, once it has begun
        self._incoming: Request | None = None  # the last, while its body is arriving
        self._paused = False
        self._framing = 0  # bytes since the last piece of a body
        self._unsent = 0
        self._heard = self._answered = host.now
        # llhttp calls these too. As plain methods of a list and a dict, they run no Python.
        self._url: list[bytes] = []
        self._fields: dict[bytes, bytes] = {}
        self.on_message_begin, self.on_url = self._fields.clear, self._url.append
        self.on_header = self._fields.__setitem__
        self._parser: httptools.HttpRequestParser | None = httptools.HttpRequestParser(self)

    def date(self) -> str:
        return self._host.date

    def advance(self) -> None:
        """Called after every change: retire what is over, begin what is next, pace the socket."""
        queue, serving = self._queue, self._serving
        if serving and serving.ended:
            self._serving, self._answered = None, self._host.now
            if not queue.popleft().keep_alive:
                self._close()
        if queue and not self._serving and not self.backed_up:
            self._serving = queue[0]
            self._host.begin(queue[0])
        last = self._incoming
        full = len(queue) > 1 or (last is not None and not last.ended and last.size > last.room)
        if full != self._paused and not self.transport.is_closing():
            self._paused = full
            (self.transport.pause_reading if full else self.transport.resume_reading)()

    def check_time(self, now: float) -> None:
        if request := self._serving:
            if not request.reader or request.reader.done():
                self._heard = now  # a silence counts only while somebody waits for the body
            elif now - self._heard > BODY_SILENCE_SECONDS:
                request.fail(RequestError(408, "request_timeout", "The request body stopped."))
        elif now - self._answered > IDLE_SECONDS:
            unsent = self.transport.get_write_buffer_size()
            if unsent in (0, self._unsent):
                self.transport.abort() if unsent else self.transport.close()
            self._unsent, self._answered = unsent, now  # a slow download gets more time

    def wind_down(self) -> None:
        """Finish the request that is running, if any, and take no other."""
        if self._serving:
            self._serving.keep_alive = False
        elif self._parser or self._host.now - self._answered > LINGER_SECONDS:
            self._queue.clear()
            self.transport.close()

    def _close(self) -> None:
        if self._incoming or self._framing or self._paused:
            # Closing a socket that has unread data resets it, and the response could be lost.
            with suppress(OSError, RuntimeError):
                self.transport.write_eof()
        else:
            self.transport.close()
        self._parser = self._incoming = None
        self._queue.clear()

    def _parse(self, data: bytes) -> None:
        while self._parser:
            try:
                return self._parser.feed_data(data)
            except httptools.HttpParserUpgrade as offer:
                # Java's client offers HTTP/2 by default, and llhttp then stops before the body.
                lines = (b"%b: %b\r\n" % f for f in self._fields.items() if not _is_upgrade(f[0]))
                method, version = self._parser.get_method(), self._parser.get_http_version()
                start = b"%b %b HTTP/%b\r\n" % (method, b"".join(self._url), version.encode())
                data = b"".join([start, *lines, b"\r\n", data[offer.args[0] :]])
                self._parser = httptools.HttpRequestParser(self)
                self._url.clear()

    def _refuse(self, status: int, message: str) -> None:
        """Nothing after this can be understood. What came before it is still answered."""
        if self._incoming is None:
            self._queue.append(Request(self, "GET", b"/", {}))
        request = self._incoming or self._queue[-1]
        request.fail(RequestError(status, "invalid_request", message))
        self._parser = None
        if request.ended:
            self._close()

    # What asyncio calls.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._host.connections.add(self)

    def data_received(self, data: bytes) -> None:
        self._framing += len(data)
        self._heard = self._host.now
        try:
            self._parse(data)
        except httptools.HttpParserError:
            self._refuse(400, "The request is not valid HTTP/1.1.")
        if self._framing > MAX_HEAD_BYTES and self._parser:
            self._refuse(431, f"The request's headers are larger than {MAX_HEAD_BYTES} bytes.")
        self.advance()

    def pause_writing(self) -> None:
        self.backed_up = asyncio.get_running_loop().create_future()

    def resume_writing(self) -> None:
        backed_up, self.backed_up = self.backed_up, None
        if backed_up and not backed_up.done():
            backed_up.set_result(None)
        self.advance()

    def connection_lost(self, error: Exception | None) -> None:
        self._host.connections.discard(self)
        request, self._serving, self._incoming, self._parser = self._serving, None, None, None
        self._queue.clear()
        self.resume_writing()
        if request:
            request.fail(HungUp())
            if request.on_hang_up:
                request.on_hang_up()

    # What llhttp calls.

    def on_headers_complete(self) -> None:
        parser = self._parser
        assert parser
        if parser.should_upgrade():
            if not any(map(_is_upgrade, self._fields)):
                raise httptools.HttpParserError  # a CONNECT
            return
        headers = _decoded(self._fields)
        request = Request(self, parser.get_method().decode(), b"".join(self._url), headers)
        request.takes_chunks = parser.get_http_version() == "1.1"
        request.keep_alive = request.takes_chunks and parser.should_keep_alive()
        request.awaits_leave = "expect" in headers and request.takes_chunks
        self._url.clear()
        self._queue.append(request)
        self._incoming = request

    def on_body(self, piece: bytes) -> None:
        self._framing = 0
        if self._incoming:
            self._incoming.take(piece)

    def on_message_complete(self) -> None:
        if request := self._incoming:
            self._incoming, self._framing, request.received = None, 0, True
            request.wake()


def _is_upgrade(name: bytes) -> bool:
    return name.lower() == b"upgrade"


def _decoded(fields: dict[bytes, bytes]) -> Headers:
    try:
        return {name.decode().lower(): value.decode().strip() for name, value in fields.items()}
    except UnicodeError:  # some clients send Latin-1
        return {n.decode().lower(): v.decode("latin-1").strip() for n, v in fields.items()}
