"""Bodies in flight are bounded for each user and in all."""

import json
import select
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest

from gateway.handler.body_budget import MAX_WAITING_EACH
from tests.harness.callers import respond
from tests.harness.gateway import ADMIN_KEY, MODELS, Gateway, chat_body, error_of, eventually
from tests.harness.provider import answer

MIB = 2**20
# A share is 24 MiB, which is four bodies of 2 MiB while they are uploaded.
SMALL_BUDGET = f"max_body_bytes = {4 * MIB}\nbody_memory_bytes = {72 * MIB}\n{MODELS}"
CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"


@pytest.fixture(scope="module")
def small(tmp_path_factory, shared_provider):
    gateway = Gateway(tmp_path_factory.mktemp("bodies"), shared_provider, SMALL_BUDGET)
    yield gateway
    gateway.stop()
    assert "Traceback" not in gateway.log


@pytest.fixture
def offer(small, provider):
    """Sends a head that waits for `100 Continue`, which the gateway sends once it has room."""
    with ExitStack() as stack:

        def offer(key, size, *lines, request="POST /v1/chat/completions"):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", small.port), 20))
            head = [f"{request} HTTP/1.1", f"x-api-key: {key}", "expect: 100-continue", *lines]
            client.sendall("\r\n".join([*head, f"content-length: {size}", "", ""]).encode())
            return client

        yield offer


def answered(gateway, clients):
    """Those that have been sent anything, once the gateway has seen all their heads."""
    # Connections are accepted in order, so only a new one cannot overtake theirs.
    with closing(HTTPConnection("127.0.0.1", gateway.port, timeout=20)) as later:
        for _ in range(3):
            later.request("GET", "/healthz")
            later.getresponse().read()
    return select.select(clients, [], [], 0)[0]


def picture(size):
    url = "data:image/png;base64," + "A" * size
    return [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]


def test_uploads_past_a_share_wait_unread_until_one_ends(small, offer):
    user = small.user()
    clients = [offer(user.key, 2 * MIB) for _ in range(6)]

    admitted = answered(small, clients)
    assert len(admitted) == 4
    assert user.chat().status_code == 200
    waiting = [client for client in clients if client not in admitted]
    admitted[0].close()

    [late] = eventually(lambda: answered(small, waiting))
    assert late.recv(100) == CONTINUE
    late.sendall(json.dumps(chat_body("Hi", "light")).encode().ljust(2 * MIB))
    assert late.recv(12) == b"HTTP/1.1 200"


def test_a_service_s_end_users_have_one_share_and_small_requests_pass_it(small, offer):
    service = small.user(key={"service": True})
    for number in range(6):
        service.chat(user=f"u{number}")

    clients = [offer(service.key, 2 * MIB, f"x-tallygate-user: u{n}") for n in range(6)]

    assert len(answered(small, clients)) == 4
    assert service.chat(user="another").status_code == 200


def test_users_who_fill_their_shares_leave_room_for_an_ordinary_request(small, offer):
    keys, other = [small.user().key for _ in range(6)], small.user()
    sizes = [2 * MIB] * 4 + [MIB, MIB // 4, MIB // 16]
    offered = {offer(key, size): size for key in keys for size in sizes}

    assert 54 * MIB <= 3 * sum(offered[c] for c in answered(small, list(offered))) <= 72 * MIB
    assert other.chat("word " * 20_000).status_code == 200


def test_too_many_waiting_requests_get_an_error_that_names_the_limit(small, offer):
    user = small.user()
    clients = [offer(user.key, 2 * MIB) for _ in range(4 + MAX_WAITING_EACH + 1)]

    eventually(lambda: len(answered(small, clients)) == 5)

    responses = (client.recv(2_000) for client in answered(small, clients))
    [refused] = [response for response in responses if response != CONTINUE]
    assert refused.startswith(b"HTTP/1.1 429") and b"retry-after: 1" in refused
    assert b"body_memory_bytes" in refused


def test_a_body_is_counted_three_times_until_its_answer_ends(small, offer, provider):
    user, release = small.user(), threading.Event()
    provider.always(answer(wait=release))
    with ThreadPoolExecutor(2) as threads:
        sent = [threads.submit(user.chat, picture(3 * MIB)) for _ in range(2)]
        try:
            eventually(lambda: len(provider.seen) == 2)
            waiting = offer(user.key, 3 * MIB)
            assert not answered(small, [waiting])
        finally:
            release.set()

    assert [each.result().status_code for each in sent] == [200] * 2
    assert waiting.recv(100) == CONTINUE


@pytest.mark.parametrize("chunked", [False, True])
def test_parallel_bodies_that_grow_when_parsed_are_all_served(small, provider, chunked):
    user = small.user()
    data = json.dumps(chat_body(picture(MIB), "standard", extra=[{}] * 50_000)).encode()

    def send(_):
        content = iter([data]) if chunked else data
        return small.http.post("/v1/chat/completions", content=content, headers=user.headers)

    with ThreadPoolExecutor(10) as threads:
        assert {response.status_code for response in threads.map(send, range(10))} == {200}


def test_tiny_values_count_for_what_they_take_once_parsed(small, provider):
    refused = small.user().chat(extra=[{}] * 240_000)

    assert error_of(refused) == (413, "request_too_large")
    assert "body_memory_bytes" in refused.text


def test_a_stored_response_that_a_small_body_names_is_counted(small, offer, provider):
    user, release = small.user(), threading.Event()
    content = [{"type": "input_image", "image_url": "data:image/png;base64," + "A" * 3 * MIB}]
    first = respond(user, [{"role": "user", "content": content}], "standard").json()["id"]
    provider.next(answer(wait=release))
    with ThreadPoolExecutor(1) as threads:
        sent = threads.submit(respond, user, "And?", "standard", previous_response_id=first)
        try:
            eventually(lambda: len(provider.seen) == 2)
            assert len(answered(small, [offer(user.key, 2 * MIB) for _ in range(4)])) == 2
        finally:
            release.set()

    assert sent.result().status_code == 200


@pytest.mark.parametrize("path", ["/admin/v1/plans/any", "/v1/me/providers/any"])
def test_other_bodies_are_counted_too(small, offer, path):
    user = small.user()
    key = ADMIN_KEY if "admin" in path else user.key

    clients = [offer(key, MIB, request=f"PUT {path}") for _ in range(10)]

    eventually(lambda: len(answered(small, clients)) >= 8)
    assert len(answered(small, clients)) == 8
