"""The one seam to providers. Only this file knows which HTTP client is used.

There is no cookie jar and no redirect, and a key travels in a header and nowhere else.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Self
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp.abc import AbstractResolver
from yarl import URL

from gateway.config.models import Provider
from gateway.upstream.addresses import Networks, PrivateAddress, guarded_sockets
from gateway.upstream.failures import Failure

MAX_STREAM_BYTES = 512 * 2**20  # each token has some 300 bytes of framing
MAX_ANSWER_BYTES = 128 * 2**20
MAX_ERROR_BYTES = 2**20


class Response:
    __slots__ = ("_raw", "_size", "headers", "status")

    def __init__(self, raw: aiohttp.ClientResponse) -> None:
        self._raw = raw
        self._size = 0
        self.status = raw.status
        self.headers: Mapping[str, str] = raw.headers

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Give the connection back. One with an answer still coming is cut, which cancels it."""
        self._raw.release()

    @property
    def ended(self) -> bool:
        return self._raw.content.at_eof()

    async def read(self, most: int = MAX_STREAM_BYTES) -> bytes:
        """Whatever has arrived; empty at the end."""
        try:
            chunk = await self._raw.content.readany()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
            raise Failure("broken", "its connection broke during the answer") from None
        self._size += len(chunk)
        if self._size > most:
            raise Failure("broken", f"HTTP {self.status}, with a body of more than {most} bytes")
        return chunk

    async def read_all(self) -> bytes:
        chunks, most = [], MAX_ANSWER_BYTES if self.status == 200 else MAX_ERROR_BYTES
        while not self.ended:
            chunks.append(await self.read(most))
        return b"".join(chunks)


class Upstream:
    def __init__(
        self, private_networks: Callable[[], Networks], resolver: AbstractResolver | None = None
    ) -> None:
        self._session = _session(aiohttp.TCPConnector(limit=0))
        sockets = guarded_sockets(private_networks)
        self._guarded = _session(
            aiohttp.TCPConnector(limit=0, socket_factory=sockets, resolver=resolver)
        )

    async def send(
        self,
        provider: Provider,
        path: str,
        headers: dict[str, str],
        body: bytes | None,
        connect_seconds: float,
    ) -> Response:
        # A proxy would connect for us, out of the guard's sight.
        guard = provider.owner and (provider.spec.base_url or not provider.preset.needs_key)
        try:
            url, proxy = _locate(provider.base_url, path)
            raw = await (self._guarded if guard else self._session).request(
                "GET" if body is None else "POST",
                url,
                data=body,
                headers=headers,
                proxy=None if guard else proxy,
                allow_redirects=False,
                timeout=_connect_timeout(connect_seconds),
            )
        except aiohttp.ClientConnectorError as error:
            if isinstance(error.os_error, PrivateAddress):
                raise Failure("refused", str(error.os_error)) from None
            raise Failure(
                "unreachable", f"no connection ({type(error.os_error).__name__})"
            ) from None
        except aiohttp.ConnectionTimeoutError:
            raise Failure("unreachable", f"no connection within {connect_seconds:g} s") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise Failure("broken", f"it gave no answer ({type(error).__name__})") from None
        return Response(raw)

    async def close(self) -> None:
        await self._session.close()
        await self._guarded.close()


def _session(connector: aiohttp.TCPConnector) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())


@lru_cache(64)
def _connect_timeout(seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=None, connect=seconds)


@lru_cache(4_096)
def _locate(base_url: str, path: str) -> tuple[URL, str | None]:
    """The URL, with any query of the base kept, and the proxy that the environment names for it."""
    base = URL(base_url)
    url = base.with_path(base.path.rstrip("/") + path, keep_query=True)
    proxy = None if proxy_bypass(url.host_port_subcomponent or "") else getproxies().get(url.scheme)
    return url, f"http://{proxy}" if proxy and "://" not in proxy else proxy
