"""aiohttp's connection pool, with stricter rules for reusing a connection.

These classes use internals of aiohttp, which is why its minor version is pinned.
"""

import asyncio
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http import StreamWriter

from gateway.core.tls import tls_context
from gateway.upstream.addresses import Networks, PrivateAddress, guarded_sockets, is_allowed
from gateway.upstream.failures import Failure

IDLE_SECONDS = 15  # below most providers' idle timeout, so a pooled connection is seldom stale
KEEPALIVE_SECONDS = 60  # TCP keepalive, since a NAT may drop a connection during a long wait
LARGE_REQUEST_BYTES = 64 * 1024
# An idle connection's close arrives within a round trip of the request, and connecting took at
# least one. The margin is for a busy event loop.
STALE_MARGIN_SECONDS = 0.25
MAX_STALE_SECONDS = 1


class Request(aiohttp.ClientRequest):
    """A request that records whether it went out on a pooled connection."""

    DEFAULT_HEADERS = {aiohttp.hdrs.ACCEPT_ENCODING: "identity"}
    may_reuse = True
    stale_until = 0.0  # a close before this time is taken for the provider's idle timeout
    small_body: bytes | None = None  # in place of `data`, where there is no proxy

    async def send(self, conn: Connection) -> aiohttp.ClientResponse:
        """aiohttp makes a task to write each body. A small one never has to wait, so needs none."""
        if self.small_body is None:
            return await super().send(conn)
        assert conn.protocol is not None
        writer = StreamWriter(conn.protocol, self.loop)
        self.headers[aiohttp.hdrs.CONTENT_LENGTH] = str(len(self.small_body))
        await writer.write_headers(f"POST {self.url.raw_path_qs} HTTP/1.1", self.headers)
        await writer.write(self.small_body, drain=False)
        return aiohttp.ClientResponse(
            self.method,
            self.url,
            writer=None,
            continue100=None,
            timer=self._timer,
            request_info=self.request_info,
            traces=[],
            loop=self.loop,
            session=self._session,
            stream_writer=writer,
        )


class Connector(aiohttp.TCPConnector):
    """A pool with no connection limit. Given `private_networks`, it applies the address guard."""

    def __init__(
        self, private_networks: Callable[[], Networks] | None, resolver: AbstractResolver | None
    ) -> None:
        super().__init__(
            limit=0,
            keepalive_timeout=IDLE_SECONDS,
            resolver=resolver,
            use_dns_cache=False,
            ssl=tls_context(),
            socket_factory=guarded_sockets(private_networks) if private_networks else None,
        )
        self._private_networks = private_networks
        protocol: type[ResponseHandler] = ProviderProtocol
        self._factory = partial(protocol, loop=asyncio.get_running_loop())

    async def connect(
        self, req: aiohttp.ClientRequest, traces: list[Any], timeout: aiohttp.ClientTimeout
    ) -> Connection:
        while True:
            began = time.monotonic()
            try:
                connection = await super().connect(req, traces, timeout)
            except (aiohttp.ClientError, OSError, ValueError, RuntimeError) as error:
                raise _connect_failure(error, timeout) from None
            protocol = connection.protocol
            assert isinstance(protocol, ProviderProtocol) and isinstance(req, Request)
            if not protocol.used or (req.may_reuse and self._still_allowed(connection)):
                break
            connection.close()
        now = time.monotonic()
        if protocol.used:
            req.stale_until = now + protocol.stale_seconds
        else:
            protocol.stale_seconds = min(now - began + STALE_MARGIN_SECONDS, MAX_STALE_SECONDS)
        protocol.used = protocol.expects_response = True
        protocol.request_bytes = int(req.headers.get(aiohttp.hdrs.CONTENT_LENGTH, 0))
        return connection

    def _still_allowed(self, connection: Connection) -> bool:
        """Checked at each reuse, since the operator may have removed its network from the list."""
        if self._private_networks is None:
            return True
        peer = connection.transport and connection.transport.get_extra_info("peername")
        return is_allowed(peer[0], self._private_networks()) if peer else False


class ProviderProtocol(ResponseHandler):
    """One connection to a provider."""

    on_data: Callable[[], None] | None = None  # called once each read has been parsed
    used = False
    stale_seconds = 0.0
    expects_response = True  # at first, a proxy's response to CONNECT
    request_bytes = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        idle = getattr(socket, "TCP_KEEPIDLE", 0) or getattr(socket, "TCP_KEEPALIVE", 0)  # on macOS
        if connected := transport.get_extra_info("socket"):
            with suppress(OSError):
                connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                connected.setsockopt(socket.IPPROTO_TCP, idle, KEEPALIVE_SECONDS)

    def data_received(self, data: bytes) -> None:
        ResponseHandler.data_received(self, data)
        if self.on_data:
            self.on_data()

    def resume_reading(self, resume_parser: bool = True) -> None:
        """aiohttp calls this after every read of a body, and would run its parser each time."""
        if self._reading_paused:
            super().resume_reading(resume_parser)

    def feed_data(self, data: Any, size: int = 0) -> None:
        """Called with each response head."""
        if not self.expects_response:  # aiohttp would keep it, and answer the next request with it
            return self.abort()
        status = data[0].code
        self.expects_response = status < 200
        # After an early error response, part of a large body may still be in kernel buffers.
        if status > 200 and self.request_bytes >= LARGE_REQUEST_BYTES:
            self.force_close()
        super().feed_data(data, size)

    def set_exception(self, exc: BaseException, *cause: Any) -> None:
        """aiohttp does not tell a body's reader of bad framing, so it would wait for ever."""
        if self._payload and not self._payload.is_eof() and not self._payload.exception():
            self._payload.set_exception(aiohttp.ClientPayloadError())
        super().set_exception(exc, *cause)

    def close(self) -> None:
        """A graceful close would wait for a provider that has stopped reading."""
        self.abort()


def _connect_failure(error: Exception, timeout: aiohttp.ClientTimeout) -> Failure:
    """aiohttp's own messages are not used, since they may hold a URL or a proxy's password."""
    cause = error.__cause__ or error
    if isinstance(cause, PrivateAddress):
        return Failure("refused", str(cause))
    if isinstance(error, TimeoutError):
        return Failure("unreachable", f"no connection within {timeout.connect:g} s")
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return Failure("unreachable", f"the proxy answered HTTP {error.status}")
    return Failure("unreachable", f"no connection ({type(cause).__name__})")
