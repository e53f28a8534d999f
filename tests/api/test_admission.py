"""A large request that no call could be reserved for is refused before its body is looked at."""

import json
import socket
import threading
from http.client import HTTPResponse

import pytest

from tests.harness.gateway import error_of, eventually
from tests.harness.provider import answer

NO_MONEY = {"window": "month", "usd": 0}
LONG = "word " * 20_000
FREE = '[models.free]\nprovider = "mock"\ntier = "light"\nprice = { input = 0, output = 0 }'


def answer_to_head(user, *lines):
    """The response to a request whose 30 MB body is never sent."""
    head = ["POST /v1/chat/completions HTTP/1.1", f"x-api-key: {user.key}", *lines]
    with socket.create_connection(("127.0.0.1", user.gateway.port), 10) as client:
        client.sendall("\r\n".join([*head, "content-length: 30000000", "", ""]).encode())
        with HTTPResponse(client) as response:
            response.begin()
            return response, json.loads(response.read())


def was_routed(gate, response):
    return gate.logged(response).get("task") is not None


@pytest.mark.parametrize(
    "limit",
    [NO_MONEY, {"window": "day", "tokens": 0}, {"window": "minute", "requests": 0}],
    ids=["usd", "tokens", "rate"],
)
def test_a_used_up_limit_refuses_the_head_as_it_would_a_small_request(gate, limit):
    user = gate.user(limit)
    small = user.chat()

    response, error = answer_to_head(user)

    assert (response.status, error) == (429, small.json())
    assert response.headers["x-should-retry"] == small.headers.get("x-should-retry")
    assert ("retry-after" in response.headers) == ("retry-after" in small.headers)
    line = gate.logged(response)
    assert (line["user"], line["status"]) == (user.name, "refused")


def test_the_concurrency_limit_refuses_the_head(gate, provider):
    user, release = gate.user(max_concurrency=1), threading.Event()
    provider.next(answer(wait=release))
    running = threading.Thread(target=user.chat)
    running.start()
    eventually(lambda: provider.seen)

    try:
        response, error = answer_to_head(user)
    finally:
        release.set()
        running.join()

    assert (response.status, error["error"]["code"]) == (429, "rate_limit_exceeded")
    assert user.chat(LONG).status_code == 200


def test_an_early_refusal_raises_the_alert(gate, provider):
    gate.configure('[webhooks.hook]\nurl = "$URL/hook"\nsecret = "whsec_' + "A" * 32 + '"')
    user = gate.user(NO_MONEY)

    answer_to_head(user)

    def theirs():  # an earlier test's user may be alerted on too
        sent = [s.body for s in provider.seen if s.path.endswith("/hook")]
        return [message["type"] for message in sent if message["data"]["user"] == user.name]

    assert eventually(theirs)[0] == "limit.blocked"


def test_repeated_markers_from_a_user_with_no_quota_are_not_routed(gate):
    said = [{"role": "assistant", "content": "<tool_call>" * 230_000}]

    response = gate.user(NO_MONEY).chat([*said, {"role": "user", "content": "Go on."}])

    assert error_of(response) == (429, "insufficient_quota")
    assert not was_routed(gate, response)


def test_a_free_model_still_answers_and_a_paid_one_is_refused_before_routing(gate):
    gate.configure(FREE)
    user = gate.user(NO_MONEY)

    assert user.chat(LONG, "free").status_code == 200
    assert user.chat(LONG, "auto").headers["x-tallygate-model"] == "free"
    refused = user.chat(LONG, "flagship")
    assert error_of(refused) == (429, "insufficient_quota")
    assert not was_routed(gate, refused)


def test_a_downgrade_still_answers(gate):
    user = gate.user(NO_MONEY | {"then": "downgrade", "to": "standard"})

    assert user.chat(LONG, "flagship").headers["x-tallygate-model"] == "standard"


def test_a_named_model_is_still_downgraded_to_a_free_one(gate):
    gate.configure(FREE)
    user = gate.user(NO_MONEY | {"then": "downgrade"}, {"window": "day", "usd": 0})
    small = user.chat("Hello!", "flagship")

    large = user.chat(LONG, "flagship")

    assert large.status_code == small.status_code
    assert large.headers.get("x-tallygate-model") == small.headers.get("x-tallygate-model")


def test_a_cache_hit_still_answers(gate):
    user = gate.user({"window": "total", "requests": 1}, cache_seconds=60)
    user.chat(LONG)

    assert "cache_hit" in user.chat(LONG).headers["x-tallygate-warning"]
    assert answer_to_head(user, "cache-control: no-cache")[0].status == 429


def test_a_fixed_reply_and_a_preview_still_answer(gate):
    user = gate.user(NO_MONEY)
    assert user.chat(LONG, path="/v1/count_tokens").status_code == 200
    gate.configure('[routes.desk]\nmodels = ["flagship"]\nrules = [{ reply = "Closed." }]')

    assert user.chat(LONG, "desk").json()["choices"][0]["message"]["content"] == "Closed."


def test_a_service_s_end_user_is_refused_as_soon_as_they_are_known(gate):
    service = gate.user(key={"service": True}, account={"end_user_plan": gate.user(NO_MONEY).name})

    refused = service.chat(LONG, user="carol")

    assert error_of(refused) == (429, "insufficient_quota")
    assert gate.logged(refused)["user"] == f"{service.name}:carol"
    assert not was_routed(gate, refused)
    assert answer_to_head(service, "x-tallygate-user: carol")[0].status == 429
    assert service.chat(LONG).status_code == 200


def test_an_end_user_who_is_found_from_the_head_pays_for_the_call(gate):
    service = gate.user({"window": "month", "usd": 100}, key={"service": True})

    for _ in range(2):
        assert service.chat(LONG, headers={"x-tallygate-user": "carol"}).status_code == 200

    assert len(gate.rows(user=f"{service.name}:carol")) == 2
