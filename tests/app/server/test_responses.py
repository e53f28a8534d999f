"""A whole response arrives whole, and a cut one never looks complete."""

import asyncio
import socket

import pytest

from gateway.api.client import OUTPUT, Client
from tests.app.server.connections import (
    GET,
    GET_1_0,
    LARGE,
    POST,
    body_of,
    connected,
    echo,
    exchange,
    read_body,
    start_stream,
    until,
)


async def failing(scope, receive, send):
    await start_stream(send, b"half")
    raise RuntimeError("a bug")


def test_an_unfinished_response_drops_the_connection_with_bytes_unsent(run, caplog):
    async def gives_up(scope, receive, send):
        await start_stream(send, bytes(LARGE))

    async def main():
        async with connected(gives_up) as (serving, _, writer):
            writer.write(POST)
            await until(lambda: not serving.server_state.connections)

    run(main())
    assert caplog.text == ""


def test_an_exception_before_the_response_is_a_json_500(run, caplog):
    async def broken(scope, receive, send):
        raise RuntimeError("a bug")

    response = run(exchange(broken, GET))

    assert response.startswith(b"HTTP/1.1 500") and b'"code":"internal_error"' in response
    assert "a bug" in caplog.text


def test_an_exception_in_a_stream_never_looks_like_its_end(run, caplog):
    assert run(exchange(failing, GET)).endswith(b"4\r\nhalf\r\n")
    assert "a bug" in caplog.text


def test_a_cut_http_1_0_stream_resets_its_connection(run):
    async def main():
        async with connected(failing) as (_, reader, writer):
            writer.write(GET_1_0)
            with pytest.raises(ConnectionResetError):
                await reader.read()

    run(main())


@pytest.mark.parametrize("secure", [False, True])
def test_a_long_http_1_0_stream_arrives_whole(run, tls, secure):
    async def large(scope, receive, send):
        await start_stream(send, b"first")
        await send({"type": "http.response.body", "body": bytes(LARGE)})

    response = run(exchange(large, GET_1_0, tls=tls if secure else (None, None)))

    assert body_of(response).startswith(b"first") and len(body_of(response)) == 5 + LARGE


def test_a_head_leaves_with_its_body_in_one_write(run):
    async def app(scope, receive, send):
        client = Client("id", {}, receive, send, {}, scope[OUTPUT])
        await client.start(200, {"content-length": "2"})
        await asyncio.sleep(0.05)
        await client.write(b"ok", more=False)

    async def main():
        async with connected(app) as (_, reader, writer):
            for _ in range(2):
                writer.write(GET)
                assert (await reader.read(1_000)).endswith(b"\r\n\r\nok")

    run(main())


@pytest.mark.parametrize("size", [2, 100_000], ids=["small", "pauses-reading"])
@pytest.mark.parametrize("early", [False, True], ids=["watched", "before-the-watch"])
def test_a_disconnect_is_reported_whatever_the_body_and_however_early(run, size, early):
    async def main():
        began, has_body, gone = asyncio.Event(), asyncio.Event(), asyncio.Event()

        async def app(scope, receive, send):
            began.set()
            await read_body(receive)
            has_body.set()
            if early:
                await receive()
            Client("id", {}, receive, send, {}, scope[OUTPUT]).watch(gone.set)
            await gone.wait()

        async with connected(app) as (_, _, writer):
            writer.write(b"POST / HTTP/1.1\r\ncontent-length: %d\r\n\r\n" % size)
            await began.wait()
            writer.write(bytes(size))
            await has_body.wait()
            writer.close()
            await asyncio.wait_for(gone.wait(), 10)

    run(main())


def test_small_writes_are_not_delayed(run):
    async def main():
        async with connected(echo) as (serving, _, _):
            [connection] = serving.server_state.connections
            own = connection.transport.get_extra_info("socket")
            return own.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)

    assert run(main())
