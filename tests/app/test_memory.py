"""What clients can make the real process hold."""

import json
import platform
import select
import socket
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest

from tests.harness.gateway import chat_body, eventually

MIB = 2**20
HEAD = b"GET /healthz HTTP/1.1\r\n"


@pytest.fixture
def gateway(start):
    gateway = start()
    gateway.get("/users")  # loads the admin API before memory is measured
    return gateway


@pytest.fixture
def connect(gateway):
    with ExitStack() as stack:
        yield lambda: stack.enter_context(socket.create_connection(("127.0.0.1", gateway.port), 60))


@pytest.fixture
def growth(gateway):
    """How far the resident memory has risen since the test began."""
    process = psutil.Process(gateway.process.pid)
    before = process.memory_info().rss
    return lambda: process.memory_info().rss - before


def test_unfinished_heads_of_many_short_headers_are_refused(connect, growth):
    head = HEAD + b"".join(b"%x: 1\r\n" % number for number in range(28_000))
    clients = [connect() for _ in range(200)]

    for client in clients:
        client.sendall(head)

    assert {client.recv(12) for client in clients} == {b"HTTP/1.1 431"}
    assert growth() < 48 * MIB  # unfinished heads may hold 16 MiB, and freed memory stays resident


def test_unfinished_heads_are_limited_in_all_and_small_ones_survive(gateway, connect, growth):
    ordinary = connect()
    ordinary.sendall(HEAD + b"cookie: " + b"x" * 4_000)
    clients = [connect() for _ in range(300)]

    for client in clients:
        client.sendall(HEAD + b"cookie: " + b"x" * 250_000)

    def refused():
        return select.select(clients, [], [], 0)[0]

    eventually(lambda: len(refused()) >= 300 - 16 * MIB // 250_000)
    assert {client.recv(12) for client in refused()} == {b"HTTP/1.1 431"}
    assert growth() < 48 * MIB
    ordinary.sendall(b"\r\n\r\n")
    assert ordinary.recv(12) == b"HTTP/1.1 200"
    assert gateway.http.get("/healthz", headers={"cookie": "x" * 200_000}).status_code == 200


def test_unread_pipelined_requests_take_no_more_memory_than_their_bytes(gateway, connect, growth):
    requests = (HEAD + b"\r\n") * 10_000
    clients = [connect() for _ in range(60)]

    for client in clients:
        client.sendall(requests)

    assert {client.recv(12) for client in clients} == {b"HTTP/1.1 200"}
    assert gateway.http.get("/healthz").status_code == 200
    assert growth() < 2 * len(requests) * len(clients)


def test_a_body_in_tiny_chunks_does_not_multiply_memory(gateway, connect, growth):
    key, client = gateway.user().key.encode(), connect()
    body = json.dumps(chat_body("Hi", "light")).encode()
    head = b"POST /v1/route HTTP/1.1\r\ntransfer-encoding: chunked\r\nx-api-key: %b\r\n\r\n" % key

    client.sendall(head + b"2\r\n  \r\n" * 2 * MIB)
    assert growth() < 16 * MIB
    client.sendall(b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body))

    assert client.recv(12) == b"HTTP/1.1 200"


def test_thirty_unfinished_uploads_take_no_more_than_a_user_s_share(gateway, connect, growth):
    user, piece = gateway.user(), bytes(MIB)
    head = b"POST /v1/chat/completions HTTP/1.1\r\ncontent-length: %d\r\nx-api-key: %b\r\n\r\n"
    sent = {connect(): 0 for _ in range(30)}
    for client in sent:
        client.sendall(head % (30 * MIB, user.key.encode()))
        client.setblocking(False)

    while writable := select.select([], [c for c in sent if sent[c] < 28 * MIB], [], 0.3)[1]:
        for client in writable:
            sent[client] += client.send(piece)

    assert growth() < 128 * MIB
    assert gateway.user().chat().status_code == 200


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is trimmed")
def test_a_trim_returns_what_threads_freed_between_live_blocks():
    script = """if True:
        import psutil
        from concurrent.futures import ThreadPoolExecutor
        from gateway.app import allocator
        allocator.use_one_heap()
        allocator.return_large_blocks()
        before = psutil.Process().memory_info().rss
        with ThreadPoolExecutor() as thread:
            blocks = thread.submit(lambda: [b"x" * 2**20 for _ in range(50)]).result()
        blocks = [blocks[19], blocks[39]]
        allocator.Heap().trim()
        print(psutil.Process().memory_info().rss - before)
    """

    assert int(subprocess.check_output([sys.executable, "-c", script])) < 6 * MIB
