"""Clients that stall. The server runs in this process, so that its patience can be short."""

import asyncio
import socket
from contextlib import asynccontextmanager

import pytest
import uvloop

from gateway.downstream import connection, server

GET = b"GET / HTTP/1.1\r\n\r\n"
LARGE = 20 * 2**20  # more than a socket's buffers hold


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(server, "TICK_SECONDS", 0.01)
    monkeypatch.setattr(connection, "IDLE_SECONDS", 0.2)
    monkeypatch.setattr(connection, "BODY_SILENCE_SECONDS", 0.2)


@asynccontextmanager
async def connected(handler):
    serving = server.Server(handler)
    listener = socket.create_server(("127.0.0.1", 0))
    await serving.listen(listener)
    async with asyncio.timeout(30):
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        yield serving, reader, writer
    writer.transport.abort()
    await serving.drain(0)


async def echo(request):
    request.respond(200, {}, await request.read_body(100))


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"", b""),
        (GET[:-2], b""),
        (GET, b"200"),
        (b"PUT / HTTP/1.1\r\ncontent-length: 2\r\n\r\n1", b"408"),
    ],
    ids=["nothing", "half a head", "no next request", "half a body"],
)
def test_a_client_that_goes_quiet_loses_its_connection(sent, status):
    async def main():
        async with connected(echo) as (_, reader, writer):
            writer.write(sent)
            return await reader.read()

    assert uvloop.run(main())[9:12] == status


def test_a_request_that_runs_long_keeps_its_connection():
    async def slow(request):
        await asyncio.sleep(0.5)
        await echo(request)

    async def main():
        async with connected(slow) as (_, reader, writer):
            writer.write(GET)
            return await reader.readline()

    assert uvloop.run(main()) == b"HTTP/1.1 200 OK\r\n"


def test_a_client_that_never_reads_gets_one_response_made_and_is_then_cut():
    served = []

    async def large(request):
        served.append(request)
        request.respond(200, {}, bytes(LARGE))

    async def main():
        async with connected(large) as (serving, _, writer):
            writer.write(GET * 5)
            while serving.connections or not served:
                await asyncio.sleep(0.01)

    uvloop.run(main())
    assert len(served) == 1


def test_a_fault_in_the_middle_of_a_stream_never_looks_like_its_end(caplog):
    async def failing(request):
        request.start(200, {})
        request.write(b"half")
        raise RuntimeError("a bug")

    async def main():
        async with connected(failing) as (_, reader, writer):
            writer.write(GET)
            return await reader.read()

    assert uvloop.run(main()).endswith(b"4\r\nhalf\r\n")
    assert "a bug" in caplog.text
