"""Asking a provider about itself, outside any client's request.

No redirect is followed and no cookie is sent. An error never quotes httpx, which may quote a URL.
"""

import asyncio
from importlib import import_module
from typing import NamedTuple
from urllib.parse import urlsplit

import httpx
from yarl import URL

from gateway.config.models import Provider
from gateway.core.errors import root_cause
from gateway.core.late_imports import ANYIO_BACKEND
from gateway.core.tls import tls_context
from gateway.upstream import failures
from gateway.upstream.failures import Failure
from gateway.upstream.proxies import proxy_for
from gateway.upstream.transport import UpstreamRequest

MAX_BODY_BYTES = 16 * 2**20

_ENCODINGS = ("", "identity", "gzip", "deflate")  # one layer, so a chunk's expansion is bounded
_BAD_URL = "its URL, or its proxy's, cannot be used"


class Reply(NamedTuple):
    """A provider's whole response."""

    status: int
    headers: httpx.Headers
    body: bytes

    def failure(self, provider: Provider) -> Failure:
        return failures.from_response(provider, self.status, self.headers, self.body, b"")


async def open_client(provider: Provider) -> httpx.AsyncClient:
    try:
        return await asyncio.to_thread(_new_client, provider)  # loading certificates is slow
    except (ValueError, httpx.InvalidURL):
        raise Failure("unreachable", _BAD_URL) from None


async def send(client: httpx.AsyncClient, request: UpstreamRequest, base_url: str) -> Reply:
    """Raises `Failure` unless a whole response comes."""
    base, (path, _, query) = urlsplit(base_url), request.path.partition("?")
    query = "&".join(filter(None, (base.query, query)))
    url = base._replace(path=base.path + path, query=query).geturl()
    method = "GET" if request.body is None else "POST"
    headers = request.headers | {"accept-encoding": "identity"}
    try:
        # `client.get` would add the cookies of earlier responses.
        built = httpx.Request(method, url, headers=headers, content=request.body)
        response = await client.send(built, stream=True)
        try:
            body = failures.without(request.token, await _read(response))
            return Reply(response.status_code, response.headers, body)
        finally:
            await response.aclose()
    except httpx.ConnectTimeout:
        cause = f"no connection within {request.provider.spec.timeouts.connect:g} s"
    except (httpx.ConnectError, httpx.ProxyError) as raised:
        cause = f"no connection ({root_cause(raised)})"
    except httpx.InvalidURL:
        cause = _BAD_URL
    except httpx.HTTPError:
        cause = "it gave no answer"
    raise Failure("unreachable", cause)


def _new_client(provider: Provider) -> httpx.AsyncClient:
    """With the relay's proxy and certificates, so that the check and the relay agree."""
    import_module(ANYIO_BACKEND)
    timeout = httpx.Timeout(None, connect=provider.spec.timeouts.connect)
    proxy = proxy_for(URL(provider.base_url))
    return httpx.AsyncClient(
        verify=tls_context(), proxy=str(proxy) if proxy else None, trust_env=False, timeout=timeout
    )


async def _read(response: httpx.Response) -> bytes:
    status, body = f"HTTP {response.status_code}", bytearray()
    if response.headers.get("content-encoding", "").lower() not in _ENCODINGS:
        raise Failure("broken", f"{status}, compressed in a way we cannot read")
    try:
        async for chunk in response.aiter_bytes():
            if len(body) + len(chunk) > MAX_BODY_BYTES:
                raise Failure("broken", f"{status}, with a body over {MAX_BODY_BYTES} bytes")
            body += chunk
    except httpx.DecodingError:
        raise Failure("broken", f"{status}, badly compressed") from None
    return bytes(body)
