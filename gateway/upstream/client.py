"""The HTTP client for calls to providers: aiohttp's pool, requests and responses.

It has no `ClientSession`, whose work is cookies, redirects and resending. None of those is wanted.
A failure never quotes an aiohttp error, which may hold the request's headers or the response.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable
from functools import lru_cache
from urllib.parse import quote, urlsplit

import aiohttp
from aiohttp.abc import AbstractResolver
from aiohttp.connector import Connection
from yarl import URL

from gateway.upstream.addresses import Networks
from gateway.upstream.connector import LARGE_REQUEST_BYTES, Connector, Request
from gateway.upstream.failures import Failure
from gateway.upstream.proxies import proxy_for
from gateway.upstream.response import BUFFER_BYTES, Response
from gateway.upstream.transport import UpstreamRequest

MAX_HEADERS = 128
MAX_HEADER_BYTES = 64 * 1024
PIECE_BYTES = 2**20


class AiohttpTransport:
    """A `Transport` over aiohttp. Guarded and unguarded calls have separate pools."""

    def __init__(
        self, private_networks: Callable[[], Networks], resolver: AbstractResolver | None = None
    ) -> None:
        self._guarded = Connector(private_networks, resolver)
        self._unguarded = Connector(None, resolver)

    async def send(
        self,
        request: UpstreamRequest,
        connect_seconds: float,
        new_connection: bool = False,
        on_connected: Callable[[], None] = lambda: None,
    ) -> Response:
        provider = request.provider
        guarded = bool(provider.owner and (provider.spec.base_url or not provider.preset.needs_key))
        try:
            url, proxy = _locate(provider.base_url, request.path, guarded)
        except ValueError:
            raise Failure("refused", "its URL, or its proxy's, cannot be used") from None
        try:
            outgoing = _outgoing(url, proxy, request.headers, request.body)
            outgoing.may_reuse = not new_connection
            connector = self._guarded if guarded else self._unguarded
            connection = await connector.connect(outgoing, [], _timeout(connect_seconds))
            on_connected()
            return Response(await _exchange(outgoing, connection))
        except ValueError:
            cause = "a header for it has a line break or control character"
            raise Failure("refused", cause) from None

    async def close(self) -> None:
        await self._guarded.close()
        await self._unguarded.close()


def _outgoing(url: URL, proxy: URL | None, headers: dict[str, str], body: bytes | None) -> Request:
    if body is None:
        return Request("GET", url, headers=headers, proxy=proxy)
    if len(body) > PIECE_BYTES:  # aiohttp would copy it whole, to join it to the head
        headers = headers | {"content-length": str(len(body))}
        return Request("POST", url, headers=headers, data=_pieces(body), proxy=proxy)
    if proxy or not 0 < len(body) < LARGE_REQUEST_BYTES:
        return Request("POST", url, headers=headers, data=body, proxy=proxy)
    request = Request("POST", url, headers=headers)
    request.small_body = body
    return request


async def _pieces(body: bytes) -> AsyncIterator[bytes]:
    for start in range(0, len(body), PIECE_BYTES):
        yield body[start : start + PIECE_BYTES]
        await asyncio.sleep(0)  # a quick reader would leave other requests no turn


async def _exchange(request: Request, connection: Connection) -> aiohttp.ClientResponse:
    """Send the request, and wait for the head of its response."""
    assert connection.protocol is not None
    connection.protocol.set_response_params(
        read_until_eof=True,
        auto_decompress=False,
        read_bufsize=BUFFER_BYTES,
        max_headers=MAX_HEADERS,
        max_field_size=MAX_HEADER_BYTES,
    )
    response = None
    try:
        response = await request.send(connection)
        return await response.start(connection)
    except BaseException as error:
        if response is not None:
            response.close()
        connection.close()
        if isinstance(error, aiohttp.ClientError | OSError):
            raise _no_response(request, error) from None
        raise


def _no_response(request: Request, error: Exception) -> Failure:
    if time.monotonic() < request.stale_until and not _response_began(error):
        return Failure("stale_connection", "it closed an idle connection")
    malformed = isinstance(error, aiohttp.ClientResponseError)
    cause = "its response is not valid HTTP" if malformed else "it gave no answer"
    return Failure("broken", cause, may_have_charged=True)


def _response_began(error: Exception) -> bool:
    if isinstance(error, aiohttp.ServerDisconnectedError):
        return not isinstance(error.message, str)  # else it holds the partial head
    return isinstance(error, aiohttp.ClientResponseError)


@lru_cache(512)  # a user's own base URL may have 2,000 characters
def _locate(base_url: str, path: str, guarded: bool) -> tuple[URL, URL | None]:
    """A request's URL, which keeps the base's query, and its proxy."""
    base, safe = urlsplit(base_url), "/%?&=:@!$'()*+,;"
    origin = URL(base_url).origin()
    target = quote(base.path + path + (base.query and f"?{base.query}"), safe)
    url = URL(f"{origin}{target}", encoded=True)
    # The guard cannot check an address that a proxy connects to.
    return url, None if guarded else proxy_for(url)


@lru_cache(256)
def _timeout(connect_seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(connect=connect_seconds, ceil_threshold=math.inf)
