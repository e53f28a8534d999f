"""Opening a connection: the address, the proxy that the environment names, and TLS."""

import asyncio
import base64
import socket
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache
from ipaddress import ip_address, ip_network
from typing import Any, cast
from urllib.parse import quote, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohappyeyeballs
import certifi
from msgspec import Struct

from gateway.upstream.connection import Connection
from gateway.upstream.failures import Failure

NEXT_ADDRESS_SECONDS = 0.25
KEEPALIVE_SECONDS = 60  # a NAT forgets a connection that is silent while a model thinks

Resolve = Callable[[str, int], Awaitable[list[Any]]]  # gives what `getaddrinfo` does
MakeSocket = Callable[[Any], socket.socket]


class Origin(Struct, frozen=True, cache_hash=True):
    """Where a connection leads. Connections are shared by requests with equal origins."""

    host: str
    port: int
    tls: bool
    guarded: bool = False
    proxy: "Origin | None" = None
    login: str = ""  # of a proxy: its header line

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def locate(base_url: str, path: str, guarded: bool) -> tuple[Origin, str]:
    """A URL's origin, and its request's head from the target on. The base's query is kept."""
    url = urlsplit(base_url)
    direct = _origin(base_url)
    host = direct.authority if url.port else direct.authority.rpartition(":")[0]
    target = quote(url.path + path + (url.query and f"?{url.query}"), "/%?&=:@!$'()*+,;")
    # A proxy would connect for us, out of the guard's sight.
    named = None if guarded else _proxy_for(direct, url.scheme)
    proxy = _origin(named if "://" in named else f"http://{named}") if named else None
    login = ""
    if proxy and not direct.tls:  # with TLS, the proxy sees only the tunnel
        target, login = f"http://{host}{target}", proxy.login
    origin = Origin(direct.host, direct.port, direct.tls, guarded, proxy)
    return origin, f"{target} HTTP/1.1\r\nhost: {host}\r\naccept-encoding: identity\r\n{login}"


def _proxy_for(origin: Origin, scheme: str) -> str | None:
    proxies = getproxies()
    if scheme not in proxies or proxy_bypass(origin.authority):
        return None
    for exempt in proxies.get("no", "").split(","):  # urllib knows no ranges, and no bare IPv6
        with suppress(ValueError):
            if ip_address(origin.host) in ip_network(exempt.strip(), strict=False):
                return None
    return proxies[scheme]


def _origin(url: str) -> Origin:
    parts, login = urlsplit(url), ""
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("only http:// and https:// can be reached, as a proxy too")
    if parts.username:
        secret = f"{unquote(parts.username)}:{unquote(parts.password or '')}".encode()
        login = f"proxy-authorization: Basic {base64.b64encode(secret).decode()}\r\n"
    tls = parts.scheme == "https"
    host = parts.hostname.encode("idna").decode()
    return Origin(host, parts.port or (443 if tls else 80), tls, login=login)


async def system_resolver(host: str, port: int) -> list[Any]:
    return list(await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM))


async def dial(
    connection: Connection, origin: Origin, resolve: Resolve, make_socket: MakeSocket | None
) -> None:
    loop, first = asyncio.get_running_loop(), origin.proxy or origin
    tls: dict[str, Any] = {"ssl": _trust(), "server_hostname": first.host} if first.tls else {}
    connected = await aiohappyeyeballs.start_connection(
        await resolve(first.host, first.port),
        happy_eyeballs_delay=NEXT_ADDRESS_SECONDS,
        socket_factory=make_socket,
    )
    _keep_alive(connected)
    if not (origin.proxy and origin.tls):
        await loop.create_connection(lambda: connection, sock=connected, **tls)
        return

    transport, tunnel = await loop.create_connection(Connection, sock=connected, **tls)
    try:
        where = origin.authority
        await tunnel.ask(
            f"CONNECT {where} HTTP/1.1\r\nhost: {where}\r\n{first.login}\r\n".encode(), b""
        )
        if tunnel.status != 200:
            raise Failure("unreachable", f"the proxy answered HTTP {tunnel.status}")
        connection.connection_made(transport)  # bytes may come before `start_tls` has returned
        secured = await loop.start_tls(transport, connection, _trust(), server_hostname=origin.host)
    except BaseException:
        transport.abort()
        raise
    connection.connection_made(cast(asyncio.Transport, secured))


def _keep_alive(connected: socket.socket) -> None:
    idle = getattr(socket, "TCP_KEEPIDLE", 0) or getattr(socket, "TCP_KEEPALIVE", 0)  # on macOS
    with suppress(OSError):
        connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        connected.setsockopt(socket.IPPROTO_TCP, idle, KEEPALIVE_SECONDS)


@cache
def _trust() -> ssl.SSLContext:
    """The system's certificates, or those of SSL_CERT_FILE. Some Pythons come with none."""
    context = ssl.create_default_context()
    if not context.cert_store_stats()["x509_ca"]:
        context.load_verify_locations(certifi.where())
    context.set_alpn_protocols(["http/1.1"])
    return context
