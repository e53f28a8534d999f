"""The HTTP client for calls to providers. It keeps no cookies and follows no redirects.

A failure never quotes an aiohttp error, which may hold the request's headers or the response.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable
from functools import lru_cache
from typing import cast
from urllib.parse import quote, urlsplit

import aiohttp
from aiohttp.abc import AbstractResolver
from yarl import URL

from gateway.upstream.addresses import Networks
from gateway.upstream.connector import Connector, Request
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
        self._guarded = _session(Connector(private_networks, resolver))
        self._unguarded = _session(Connector(None, resolver))

    async def send(
        self, request: UpstreamRequest, connect_seconds: float, new_connection: bool = False
    ) -> Response:
        provider = request.provider
        guarded = bool(provider.owner and (provider.spec.base_url or not provider.preset.needs_key))
        try:
            url, proxy = _locate(provider.base_url, request.path, guarded)
        except ValueError:
            raise Failure("refused", "its URL, or its proxy's, cannot be used") from None
        body, headers = request.body, request.headers
        in_pieces = None
        if body and len(body) > PIECE_BYTES:  # aiohttp would copy it whole, to join it to the head
            in_pieces, headers = _pieces(body), headers | {"content-length": str(len(body))}
        response = await (self._guarded if guarded else self._unguarded).request(
            "GET" if body is None else "POST",
            url,
            headers=headers,
            data=in_pieces or body,
            proxy=proxy,
            timeout=_timeout(connect_seconds),
            allow_redirects=False,
            middlewares=(_on_new_connection, _send_once) if new_connection else (_send_once,),
        )
        return Response(response)

    async def close(self) -> None:
        await self._guarded.close()
        await self._unguarded.close()


def _session(connector: Connector) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=connector,
        request_class=Request,
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        read_bufsize=BUFFER_BYTES,
        max_headers=MAX_HEADERS,
        max_field_size=MAX_HEADER_BYTES,
    )


async def _pieces(body: bytes) -> AsyncIterator[bytes]:
    for start in range(0, len(body), PIECE_BYTES):
        yield body[start : start + PIECE_BYTES]
        await asyncio.sleep(0)  # a quick reader would leave other requests no turn


async def _on_new_connection(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    cast(Request, request).may_reuse = False
    return await send(request)


async def _send_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp never resends a POST, but resends a GET unless a `Failure` is raised here."""
    try:
        return await send(request)
    except (aiohttp.ClientError, OSError) as error:
        if time.monotonic() < cast(Request, request).stale_until and not _response_began(error):
            raise Failure("stale_connection", "it closed an idle connection") from None
        malformed = isinstance(error, aiohttp.ClientResponseError)
        cause = "its response is not valid HTTP" if malformed else "it gave no answer"
        raise Failure("broken", cause, may_have_charged=True) from None
    except ValueError:
        raise Failure("refused", "a header for it has a line break or control character") from None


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
