"""uvicorn's HTTP/1.1 protocol, with the limits and the closing rules that it lacks.

- The parser is given one request at a time. Pipelined bytes wait unparsed, so they take no more
  memory than their size, and the socket is still read to notice a disconnect.
- Heads are limited in bytes and in headers, and unfinished ones in their total size.
- Input that is costly to parse or to discard is taken in turns, within a time for all connections.
- An offer to upgrade is declined, and its request is served.
- A response that is cut never looks complete, and closing never discards a complete one.
- There is no timer for each request. The server calls `check_timeouts` once a second.
"""

import asyncio
import logging
import socket
import struct
from contextlib import suppress
from typing import Any, cast

import httptools
from uvicorn._types import ASGI3Application, ASGISendCallable, ASGISendEvent
from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT, FlowControl
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from gateway.api.client import OUTPUT
from gateway.api.request_id import new_request_id
from gateway.app.output import ConnectionOutput
from gateway.app.shared_state import SharedState, too_large
from gateway.core import codec
from gateway.core.errors import RequestError
from gateway.dialects.errors import openai_error

MAX_HEAD_BYTES = 256 * 1024
MAX_HEADERS = 256
HEADER_OVERHEAD_BYTES = 128  # the memory that a parsed header takes beyond its text
# A connection parses this much of a head or of chunks on arrival, and the rest when its turn comes.
FIRST_PARSE_BYTES, HEAD_PARSE_BYTES, CHUNKS_PARSE_BYTES = 1024, 2 * 1024, 16 * 1024
IDLE_SECONDS = 75  # longer than load balancers keep their idle connections
LINGER_SECONDS = 1  # in a drain, to read what a client still sends after its last response

log = logging.getLogger(__name__)


class HttpProtocol(HttpToolsProtocol):
    """One client's connection."""

    server_state: SharedState
    flow: "_Flow"

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.flow, self.headers = _Flow(transport), []
        self._output = ConnectionOutput(transport, self.flow)
        self._unparsed = b""
        self._parse_scheduled = False
        self._head_bytes = 0  # of the current head, or of chunk framing and trailers
        self._head_tracked = False
        self._in_body = False
        self._body_left = 0  # by its content-length
        self._lingering = False  # no more requests are taken, and input is discarded
        self._resets_on_close = False
        self._idle_since = self.loop.time()
        self._unsent = 0  # at the last timeout check

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._output.lose()
        self._discard_input()

    # Reading

    def data_received(self, data: bytes) -> None:
        if not self._lingering:
            self._unparsed += data
            self._parse()
        if len(data) > HIGH_WATER_LIMIT and not (self._is_serving() or self.transport.is_closing()):
            self.flow.pause_reading()  # or the loop would read megabytes of a refused body at once
            self._wait_for_turn()

    def _parse(self, allowance: int = FIRST_PARSE_BYTES) -> None:
        data, start = self._unparsed, 0
        while start < len(data) and not self._parse_scheduled and self._may_parse():
            if self._body_left:
                end = min(start + self._body_left, len(data))
                self._body_left -= end - start
            elif allowance:
                end = _end_of_blank_line(data, start, min(start + allowance, len(data)))
                allowance -= end - start
                self._head_bytes += end - start
            else:
                self._wait_for_turn()
                break
            try:
                self._feed(data[start:end])
            except RequestError as error:
                return self.refuse(error)
            start = end
        self._unparsed = data[start:]
        self.flow.backlogged = len(self._unparsed) > HIGH_WATER_LIMIT
        if self.flow.backlogged:
            self.flow.pause_reading()
        elif self.flow.read_paused and not (self.cycle and len(self.cycle.body) > HIGH_WATER_LIMIT):
            self.flow.resume_reading()
        if self._head_bytes or self._head_tracked:
            self._head_tracked = bool(self._head_bytes)
            size = self._head_bytes + len(self.headers) * HEADER_OVERHEAD_BYTES
            self.server_state.track_head(self, size + len(self._unparsed) if size else 0)

    def _wait_for_turn(self) -> None:
        if not self._parse_scheduled:
            self._parse_scheduled = True
            self.server_state.queue_turn(self)

    def take_turn(self) -> None:
        self._parse_scheduled = False
        if self._lingering:
            self.flow.resume_reading()
        else:
            self._parse(CHUNKS_PARSE_BYTES if self._in_body else HEAD_PARSE_BYTES)

    def _may_parse(self) -> bool:
        """The next request waits until the client has read most of the previous response."""
        if self.transport.is_closing():
            return False
        return self._in_body or not (self._is_serving() or self.flow.write_paused)

    def _is_serving(self) -> bool:
        return bool(self.cycle) and not (self.cycle.response_complete or self.cycle.disconnected)

    def _feed(self, data: bytes) -> None:
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError as error:
            if isinstance(error.__context__, RequestError):
                raise error.__context__ from None
            if not isinstance(error.__context__, _UpgradeOffered):
                message = "The request is not valid HTTP/1.1."
                raise RequestError(400, "invalid_request", message) from None
            self._decline_upgrade()
        if self._head_bytes:
            self._check_head()

    def _check_head(self) -> None:
        if self._head_bytes > MAX_HEAD_BYTES:
            raise too_large(f"The request's headers are larger than {MAX_HEAD_BYTES} bytes.")
        if len(self.headers) > MAX_HEADERS:
            raise too_large(f"The request has more than {MAX_HEADERS} headers.")

    def _decline_upgrade(self) -> None:
        """llhttp skips the body after an `Upgrade`, so the head is parsed again without it."""
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        lines = (b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade")
        self.parser = httptools.HttpRequestParser(self)
        self._feed(b"%b %b HTTP/%b\r\n%b\r\n" % (method, self.url, version, b"".join(lines)))

    def on_headers_complete(self) -> None:
        self._check_head()
        headers = dict(self.headers)
        if self.parser.should_upgrade():  # also true of CONNECT, which has no such header
            raise _UpgradeOffered if b"upgrade" in headers else httptools.HttpParserError
        super().on_headers_complete()
        self._body_left = int(headers.get(b"content-length", b"").lstrip(b"0") or 0)
        self._in_body, self._head_bytes = True, 0
        self.headers = []  # uvicorn would add trailers to the request's headers

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._in_body, self._head_bytes = False, 0
        self.headers.clear()
        super().on_message_complete()

    # Responding

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: ASGI3Application) -> None:
        cycle.transport = cast(asyncio.Transport, self._output)
        cast(dict[str, Any], cycle.scope)[OUTPUT] = self._output
        task = self.loop.create_task(self._serve(cycle, app))
        task.add_done_callback(self.tasks.discard)
        self.tasks.add(task)

    async def _serve(self, cycle: RequestResponseCycle, app: ASGI3Application) -> None:
        """Unlike uvicorn's, it takes an unfinished response as a request to drop the connection."""
        send: ASGISendCallable = cycle.send
        if cycle.scope["http_version"] != "1.1":
            send = self._send_without_chunks(cycle)
        elif cycle.waiting_for_100_continue:
            send = _send_closing_if_body_withheld(cycle)
        try:
            await app(cycle.scope, cycle.receive, send)
        except Exception:
            log.exception("%s %r failed.", cycle.scope["method"], cycle.scope["path"][:200])
            if not (cycle.response_started or cycle.disconnected):
                self.refuse(RequestError(500, "internal_error", "The gateway failed."))
        finally:
            cycle.on_response = _do_nothing  # breaks a reference cycle
            if not (cycle.response_complete or cycle.disconnected):
                self.transport.abort()

    def _send_without_chunks(self, cycle: RequestResponseCycle) -> ASGISendCallable:
        """For HTTP/1.0, where a stream ends with its connection and only a reset marks a cut."""
        cycle.waiting_for_100_continue = cycle.keep_alive = False

        async def send(message: Any) -> None:
            if message["type"] == "http.response.start":
                if b"content-length" not in dict(message.get("headers", ())):
                    cycle.chunked_encoding = False
                    self._reset_on_close(True)
            elif self._resets_on_close:
                cycle.expected_content_length = len(message.get("body", b""))
            await cycle.send(message)

        return send

    def on_response_complete(self) -> None:
        if self.transport.is_closing():
            return
        self._idle_since = self.loop.time()
        self.cycle.body.clear()
        if self._resets_on_close:
            self._reset_on_close(False)
        if not self.cycle.keep_alive:
            self._close_after_response()
        elif self._unparsed or self.flow.read_paused:
            self._wait_for_turn()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._unsent = 0
        self._parse()

    def refuse(self, error: RequestError) -> None:
        """Answer with an error, unless the request has a response already, and close."""
        cycle, serving = self.cycle, self._is_serving()
        if not ((serving or self._in_body) and cycle.response_started):
            self._output.write(_error_response(error, self.server_state.default_headers))
        elif serving:
            self.transport.abort()
        if serving:
            cycle.disconnected = True
            cycle.message_event.set()
            self._output.lose()
        self._idle_since = self.loop.time()
        self._linger()

    # Closing

    def check_timeouts(self) -> None:
        if (now := self.loop.time()) - self._idle_since <= IDLE_SECONDS:
            return
        if self._is_serving() and self.cycle.scope["method"] == "POST":
            return  # a model call has its own, configurable timeouts
        unsent = self.transport.get_write_buffer_size()
        if unsent == self._unsent and (unsent or self.transport.is_closing()):
            self.transport.abort()  # the client has read nothing since the last check
        elif not (unsent or self._is_serving()):
            self._close()
        self._unsent, self._idle_since = unsent, now

    def shutdown(self) -> None:
        """Finish the running request, if any, and take no other. A drain calls it repeatedly."""
        if self._is_serving():
            self.cycle.keep_alive = False
        elif self.transport.is_closing():
            if self.scheme == "https":
                self._skip_close_notify()
        elif not self._lingering:
            self._close_after_response()
        elif self.loop.time() - self._idle_since > LINGER_SECONDS:
            self._close()

    def _close_after_response(self) -> None:
        if self._in_body or self._unparsed or self.flow.read_paused:
            self._linger()
        else:
            self._close()

    def _linger(self) -> None:
        """Closing a socket with unread input resets it, which can lose the response."""
        self._discard_input()
        if not self.transport.is_closing():
            self.flow.resume_reading()
            if self.transport.can_write_eof():
                with suppress(OSError):
                    self.transport.write_eof()

    def _discard_input(self) -> None:
        self._lingering, self.flow.backlogged = True, False
        self._unparsed, self._head_bytes, self.url = b"", 0, b""
        self.headers.clear()
        self.parser = None  # type: ignore[assignment]
        self.server_state.track_head(self, 0)

    def _close(self) -> None:
        if not self.transport.is_closing():
            self.transport.close()

    def _skip_close_notify(self) -> None:
        """TLS waits 30 s for the client's close_notify, which an idle client never sends."""
        own = self.transport.get_extra_info("socket")
        if own and not self.transport.get_write_buffer_size():
            with suppress(OSError), own.dup() as duplicate:
                duplicate.shutdown(socket.SHUT_RD)

    def _reset_on_close(self, reset: bool) -> None:
        self._resets_on_close = reset
        if not self.transport.is_closing():
            with suppress(OSError):
                own = self.transport.get_extra_info("socket")
                own.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))


class _UpgradeOffered(Exception):
    pass


class _Flow(FlowControl):
    """Keeps reading paused while too much is unparsed. uvicorn resumes it on every `receive`."""

    backlogged = False

    def resume_reading(self) -> None:
        if self.read_paused and not self.backlogged and not self._transport.is_closing():
            super().resume_reading()


def _send_closing_if_body_withheld(cycle: RequestResponseCycle) -> ASGISendCallable:
    """Without a `100 Continue`, the next bytes could be either the body or another request."""

    async def send(message: ASGISendEvent) -> None:
        if cycle.waiting_for_100_continue and cycle.more_body:
            cycle.keep_alive = False
        await cycle.send(message)

    return send


def _end_of_blank_line(data: bytes, start: int, stop: int) -> int:
    """Where a head or a chunked body may end, or else `stop`."""
    if start == 0 and (found := data.find(b"\n", 0, min(2, stop))) >= 0:
        return found + 1  # the blank line may have begun in the previous piece
    found = data.find(b"\n\r\n", max(start - 2, 0), stop)
    return stop if found < 0 else found + 3


def _error_response(error: RequestError, default_headers: list[tuple[bytes, bytes]]) -> bytes:
    body = codec.encode(openai_error(error))
    headers = [
        *default_headers,
        (b"content-type", b"application/json"),
        (b"content-length", b"%d" % len(body)),
        (b"x-request-id", new_request_id().encode()),
        (b"connection", b"close"),
    ]
    lines = (b"%b: %b\r\n" % header for header in headers)
    return b"".join([STATUS_LINE[error.status], *lines, b"\r\n", body])


def _do_nothing() -> None:
    pass
