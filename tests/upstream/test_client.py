"""The transport alone, against a loopback server that each test starts."""

import asyncio
import random
from contextlib import asynccontextmanager, closing, suppress
from ipaddress import ip_network
from types import SimpleNamespace

import pytest

from gateway.config.providers import resolve_provider
from gateway.config.schema import ProviderSpec
from gateway.upstream.client import PIECE_BYTES, AiohttpTransport
from gateway.upstream.connector import LARGE_REQUEST_BYTES
from gateway.upstream.failures import Failure
from gateway.upstream.response import OFFER_BYTES
from gateway.upstream.transport import UpstreamRequest

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


@asynccontextmanager
async def serving(*responses):
    """Gives the responses in turn. It closes the connection after any that is not `OK`."""
    queued = list(responses)
    server = SimpleNamespace(heads=[], connections=0, networks=[ip_network("127.0.0.1/32")])

    async def serve(reader, writer):
        server.connections += 1
        with closing(writer), suppress(OSError, asyncio.IncompleteReadError):
            response = OK
            while response == OK:
                server.heads.append((await reader.readuntil(b"\r\n\r\n")).decode().lower())
                writer.write(response := queued.pop(0))

    async def send(owner=None, headers=()):
        provider = resolve_provider("mock", ProviderSpec(base_url=server.url), {}, owner=owner)
        return await transport.send(UpstreamRequest(provider, "/models", dict(headers), None), 30)

    async def get(**options):
        with closing(await send(**options)) as response:
            return await response.read_all()

    transport = AiohttpTransport(lambda: server.networks)
    async with await asyncio.start_server(serve, "127.0.0.1", 0) as listener:
        server.url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        server.send, server.get = send, get
        try:
            yield server
        finally:
            await transport.close()


def test_a_pooled_connection_is_not_reused_once_its_network_is_no_longer_listed():
    async def run():
        async with serving(OK, OK) as server:
            assert [await server.get(owner="ann") for _ in range(2)] == [b"ok", b"ok"]
            server.networks = []
            with pytest.raises(Failure, match="private"):
                await server.get(owner="ann")
            assert (len(server.heads), server.connections) == (2, 1)

    asyncio.run(run())


def test_guarded_and_unguarded_calls_share_no_connection():
    async def run():
        async with serving(OK, OK, OK, OK) as server:
            for owner in (None, "ann", None, "ann"):
                await server.get(owner=owner)
            assert server.connections == 2

    asyncio.run(run())


def test_a_guarded_call_uses_no_proxy(monkeypatch):
    async def run():
        async with serving(OK) as server, serving(OK) as proxy:
            monkeypatch.setenv("http_proxy", proxy.url)
            monkeypatch.setenv("no_proxy", "a.invalid")
            await server.get(owner="ann")
            assert (len(server.heads), len(proxy.heads)) == (1, 0)
            await server.get()
            assert (len(server.heads), len(proxy.heads)) == (1, 1)

    asyncio.run(run())


@pytest.mark.parametrize("value", ["key\r\nb: c", "key\nb", "key\rb"])
def test_a_header_with_a_line_break_is_never_sent(value):
    async def run():
        async with serving(OK) as server:
            with pytest.raises(Failure, match="line break") as raised:
                await server.get(headers={"x-api-key": value})
            assert "key" not in raised.value.cause and server.heads == []

    asyncio.run(run())


@pytest.mark.parametrize(
    ("responses", "kind"),
    [
        ([b""], "broken"),
        ([OK, b""], "stale_connection"),
        ([OK, b"HTTP/1.1 200 OK\r\nA"], "broken"),
        ([OK, b"SSH\r\n"], "broken"),
    ],
    ids=["new", "pooled", "partial-head", "not-http"],
)
def test_nothing_is_resent_and_only_an_unanswered_pooled_connection_is_stale(responses, kind):
    async def run():
        async with serving(*responses) as server:
            with pytest.raises(Failure) as raised:
                for _ in responses:
                    await server.get()
            assert (raised.value.kind, len(server.heads)) == (kind, len(responses))

    asyncio.run(run())


def test_what_arrived_before_a_break_is_read_first():
    async def run():
        async with serving(OK.replace(b": 2", b": 9")) as server:
            with closing(await server.send()) as response:
                await asyncio.sleep(0.1)  # so that the close arrives before the first read
                assert await response.read() == b"ok"
                with pytest.raises(Failure, match="broke"):
                    await response.read()

    asyncio.run(run())


def test_no_redirect_is_followed_and_no_cookie_or_header_is_added():
    moved = b"HTTP/1.1 307 Moved\r\nLocation: /b\r\nSet-Cookie: a=b\r\nConnection: close\r\n\r\n"

    async def run():
        async with serving(moved, OK) as server:
            server.url = server.url.replace("127.0.0.1", "localhost")  # jars ignore IP addresses
            with closing(await server.send()) as response:
                assert response.status == 307
            await server.get(headers={"user-agent": "tallygate"})
            assert server.heads[1].split("\r\n")[2:-2] == [
                "user-agent: tallygate",
                "accept-encoding: identity",
            ]

    asyncio.run(run())


def test_a_reader_that_falls_behind_pauses_the_socket():
    async def run():
        async with serving(b"HTTP/1.1 200 OK\r\n\r\n" + bytes(2**24)) as server:
            with closing(await server.send()) as response:
                await asyncio.sleep(0.2)
                first = await response.read()
                assert len(first) < 2**20
                assert len(first + await response.read_all()) == 2**24

    asyncio.run(run())


@asynccontextmanager
async def streaming():
    """A chunked response that has begun, the server's writer for it, and a way to send a chunk."""
    writers = []

    async def serve(reader, writer):
        writers.append(writer)
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        provider = resolve_provider("mock", ProviderSpec(base_url=url), {})
        transport = AiohttpTransport(list)
        response = await transport.send(UpstreamRequest(provider, "/", {}, None), 30)
        with closing(response), closing(writers[0]):
            yield response, writers[0]
        await transport.close()


def chunked(*pieces):
    return b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces)


def test_pieces_are_offered_outside_any_task_until_one_is_refused():
    async def run():
        async with streaming() as (response, writer):
            script, taken = [chunked(b"b", b"c"), chunked(b"d"), chunked(b"e", b"")], []

            def take(data):
                taken.append((data, asyncio.current_task()))
                writer.write(script.pop(0))
                return data != b"d"

            writer.write(chunked(b"a"))
            assert await response.offer(take)
            assert taken == [(b"a", None), (b"bc", None), (b"d", None)]
            assert await response.read_all() == b"e"

    asyncio.run(run())


@pytest.mark.parametrize(
    ("sent", "left", "broken"),
    [
        (chunked(b"end", b""), b"end", False),
        (chunked(bytes(OFFER_BYTES + 1)), bytes(OFFER_BYTES + 1), False),
        (chunked(b"last") + b"no size\r\n", b"last", True),
        (None, b"", True),
    ],
    ids=["end", "large", "bad-framing", "closed"],
)
def test_what_is_not_offered_is_left_to_be_read(sent, left, broken):
    async def run():
        async with streaming() as (response, writer):
            writer.write(sent) if sent else writer.close()
            taken = []
            assert not await response.offer(taken.append)
            assert not await response.offer(taken.append)
            assert not taken
            assert not left or await response.read() == left
            if broken:
                with pytest.raises(Failure, match="broke"):
                    await response.read()

    asyncio.run(run())


def test_an_error_in_taking_a_piece_reaches_the_task_and_a_cancelled_task_takes_no_more():
    async def run():
        async with streaming() as (response, writer):
            writer.write(chunked(b"a"))
            with pytest.raises(ValueError, match="invalid literal"):
                await response.offer(int)
            taken = []
            offering = asyncio.create_task(response.offer(taken.append))
            await asyncio.sleep(0)
            writer.write(chunked(b"b"))
            offering.cancel()
            assert (await response.read(), taken) == (b"b", [])

    asyncio.run(run())


@pytest.mark.parametrize(
    "size",
    [
        0,
        1,
        LARGE_REQUEST_BYTES - 1,
        LARGE_REQUEST_BYTES,
        PIECE_BYTES,
        PIECE_BYTES + 1,
        3 * PIECE_BYTES,
    ],
)
def test_a_body_arrives_whole_with_its_length_declared(size):
    body, received = random.Random(size).randbytes(size), []

    async def serve(reader, writer):
        with closing(writer):
            head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
            received.extend([head, await reader.readexactly(size)])
            writer.write(OK)

    async def run():
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as listener:
            url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
            provider = resolve_provider("mock", ProviderSpec(base_url=url), {})
            transport, headers = AiohttpTransport(list), {"content-type": "application/json"}
            with closing(await transport.send(UpstreamRequest(provider, "/", headers, body), 30)):
                await transport.close()

    asyncio.run(run())
    head, arrived = received
    assert f"content-length: {size}\r\n" in head and "transfer-encoding" not in head
    assert "content-type: application/json\r\n" in head
    assert arrived == body
