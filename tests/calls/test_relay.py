"""Chunks that arrive one by one, and so are passed on outside the request's task."""

import json
import re
import socket
import threading
from itertools import chain

import pytest

from tests.harness.gateway import chat_body, sse_events, streamed_text
from tests.harness.provider import CUT, DONE, chunk, events, usage

ENDING = (chunk(finish="stop"), chunk(usage=usage()), DONE)


def paced(texts, seconds):
    return chain.from_iterable((chunk(text), seconds) for text in texts)


def test_a_client_that_falls_behind_and_catches_up_gets_each_chunk_once(user, provider):
    # Each is small enough to be relayed, and together they are more than the sockets hold.
    texts, sent = [f"{number:3500}" for number in range(1_800)], threading.Event()
    provider.next(events(*paced(texts, 0.0001), sent.set, 0.2, *paced("more", 0.005), *ENDING))

    with user.stream(model="light") as response:
        sent.wait(10)  # unless the gateway holds the provider back first
        response.read()

    assert streamed_text(response) == "".join(texts) + "more"
    assert [row["status"] for row in user.rows()] == ["ok"]


@pytest.mark.parametrize(
    "fault",
    [
        CUT,
        b"data: {no json}\n\n",
        {"error": {"message": "no"}},
        chunk(reasoning_content="x") | {"object": "error"},
    ],
    ids=["cut", "bad", "error", "error-object"],
)
def test_a_fault_ends_the_stream_with_an_error_after_all_that_came_before(user, provider, fault):
    provider.next(events(chunk("a"), 0.2, *paced("bcd", 0.01), fault, 0.01, chunk("e"), *ENDING))

    response = user.chat(model="light", stream=True)

    assert (streamed_text(response), "error" in sse_events(response)[-1]) == ("abcd", True)
    assert ([row["status"] for row in user.rows()], len(provider.seen)) == (["error"], 1)


def test_requests_in_a_pipeline_get_their_own_streams_in_either_version_of_http(user, provider):
    provider.next(*(events(*paced(texts, 0.02), *ENDING) for texts in ("abcd", "efgh")))
    body = json.dumps(chat_body("Hello!", "light", stream=True))
    rest = f"x-api-key: {user.key}\r\ncontent-length: {len(body)}\r\n\r\n{body}"

    with socket.create_connection(("127.0.0.1", user.gateway.port), 60) as connection:
        for version in ("1.1", "1.0"):
            connection.sendall(f"POST /v1/chat/completions HTTP/{version}\r\n{rest}".encode())
        with connection.makefile("rb") as received:
            _, chunked, plain = received.read().split(b"HTTP/1.1 200 OK")

    texts = [b"".join(re.findall(rb'"content":"(.)"', each)) for each in (chunked, plain)]
    assert texts == [b"abcd", b"efgh"]
    assert chunked.endswith(DONE + b"\r\n0\r\n\r\n") and plain.endswith(DONE)
