"""Clients that stall. The server runs in this process, so that its patience can be short."""

import asyncio
import socket
from contextlib import asynccontextmanager

import pytest
import uvloop
from starlette.applications import Starlette
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from gateway.api.replies import ERROR_HANDLERS
from gateway.downstream import connection, server
from gateway.downstream.asgi import run_asgi

GET = b"GET / HTTP/1.1\r\n\r\n"
LARGE = 20 * 2**20  # more than a socket's buffers hold


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(server, "TICK_SECONDS", 0.01)
    monkeypatch.setattr(connection, "IDLE_SECONDS", 0.2)
    monkeypatch.setattr(connection, "BODY_SILENCE_SECONDS", 0.2)


@pytest.fixture(params=[uvloop.run, asyncio.run], ids=["uvloop", "asyncio"])
def run(request):
    """Windows has no uvloop."""
    return request.param


@asynccontextmanager
async def connected(handler, **options):
    serving = server.Server(handler, **options)
    listener = socket.create_server(("127.0.0.1", 0))
    await serving.listen(listener)
    async with asyncio.timeout(30):
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        yield serving, reader, writer
    writer.transport.abort()
    await serving.drain(0)


async def failing(request):
    request.start(200, {})
    request.write(b"half")
    raise RuntimeError("a bug")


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
def test_a_client_that_goes_quiet_loses_its_connection(run, sent, status):
    async def main():
        async with connected(echo) as (_, reader, writer):
            writer.write(sent)
            return await reader.read()

    assert run(main())[9:12] == status


def test_a_request_that_runs_long_keeps_its_connection(run):
    async def slow(request):
        await asyncio.sleep(0.5)
        await echo(request)

    async def main():
        async with connected(slow) as (_, reader, writer):
            writer.write(GET)
            return await reader.readline()

    assert run(main()) == b"HTTP/1.1 200 OK\r\n"


def test_a_client_that_never_reads_gets_one_response_made_and_is_then_cut(run):
    served = []

    async def large(request):
        served.append(request)
        request.respond(200, {}, bytes(LARGE))

    async def main():
        async with connected(large) as (serving, _, writer):
            writer.write(GET * 5)
            while serving.connections or not served:
                await asyncio.sleep(0.01)

    run(main())
    assert len(served) == 1


def test_a_fault_in_the_middle_of_a_stream_never_looks_like_its_end(run, caplog):
    async def main():
        async with connected(failing) as (_, reader, writer):
            writer.write(GET)
            return await reader.read()

    assert run(main()).endswith(b"4\r\nhalf\r\n")
    assert "a bug" in caplog.text


def test_a_stream_that_is_cut_resets_a_connection_that_has_no_chunks(run):
    async def main():
        async with connected(failing) as (_, reader, writer):
            writer.write(GET.replace(b"1.1", b"1.0"))
            with pytest.raises(ConnectionResetError):
                await reader.read()

    run(main())


def test_a_long_stream_without_chunks_arrives_whole(run):
    async def large(request):
        request.start(200, {})
        request.finish(bytes(LARGE))

    async def main():
        async with connected(large) as (_, reader, writer):
            writer.write(GET.replace(b"1.1", b"1.0"))
            return await reader.read()

    assert len(run(main()).partition(b"\r\n\r\n")[2]) == LARGE


def test_small_writes_are_not_delayed(run):
    async def tell(request):
        own = request.line.transport.get_extra_info("socket")
        at_once = own.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
        request.respond(200 if at_once else 500, {}, b".")

    async def main():
        async with connected(tell) as (_, reader, writer):
            writer.write(GET)
            return await reader.readline()

    assert run(main()) == b"HTTP/1.1 200 OK\r\n"


@pytest.mark.parametrize("method", [b"GET", b"HEAD"])
@pytest.mark.parametrize("streams", [False, True])
def test_a_response_that_nobody_reads_stops_and_is_no_fault(run, caplog, method, streams):
    served = []

    async def endless():
        while True:
            yield b"more"
            await asyncio.sleep(0)

    async def route(request):
        served.append(request.scope["downstream"])
        while method == b"GET" and not served[0].fault:
            await asyncio.sleep(0.01)
        return StreamingResponse(endless()) if streams else Response(b"whole")

    application = Starlette(routes=[Route("/", route)], exception_handlers=ERROR_HANDLERS)

    async def main():
        async with connected(lambda request: run_asgi(application, request, 0)) as (_, _, writer):
            writer.write(GET.replace(b"GET", method))
            while not served:
                await asyncio.sleep(0.01)
            writer.close()
            await served[0].task

    run(main())
    assert caplog.text == ""


def test_a_drain_that_is_cut_short_does_not_wait_for_a_client_that_never_reads(run, monkeypatch):
    monkeypatch.setattr(connection, "IDLE_SECONDS", 600)
    monkeypatch.setattr(server, "LAST_SECONDS", 0.05)
    served = []

    async def endless(request):
        served.append(request)
        request.start(200, {})
        request.write(bytes(LARGE))
        try:
            await asyncio.Event().wait()
        finally:
            request.finish(b"stopped")

    async def main():
        async with connected(endless) as (serving, reader, writer):
            writer.write(GET)
            await reader.readline()
            draining = asyncio.create_task(serving.drain(600))
            await asyncio.sleep(0)
            serving.cut_short()
            await draining

    run(main())
    assert served[0].task.cancelled()


def test_a_drain_loses_no_response_to_pipelined_requests_that_were_never_read(run):
    served = []

    async def last(request):
        served.append(request)
        while request.keep_alive:
            await asyncio.sleep(0.01)
        request.respond(200, {}, bytes(LARGE))

    async def main():
        async with connected(last) as (serving, reader, writer):
            writer.write(GET * 2)
            while not served:
                await asyncio.sleep(0.01)
            writer.write(GET)
            draining = asyncio.create_task(serving.drain(30))
            response = await reader.read()
            writer.close()
            await draining
            return response

    assert len(run(main()).partition(b"\r\n\r\n")[2]) == LARGE


@pytest.mark.parametrize(("most_files", "warnings"), [(1, 1), (100, 0)])
def test_the_operator_is_told_once_when_open_files_run_short(caplog, most_files, warnings):
    async def main():
        async with connected(echo, most_files=most_files) as (_, reader, _):
            await reader.read()

    uvloop.run(main())
    assert caplog.text.count("open files are in use") == warnings
