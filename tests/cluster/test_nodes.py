import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import httpx
import pytest

from tests.harness.gateway import User, error_of, eventually, streamed_text
from tests.harness.provider import DONE, answer, chunk, events, usage
from tests.harness.servers import PASSWORD
from tests.harness.stores import is_ready

pytestmark = pytest.mark.slow

UNAVAILABLE = (503, "gateway_unavailable")


def at(node, user):
    return User(node, user.name, {"key": user.key, "id": user.key_id})


def test_a_change_is_in_force_on_every_node_once_it_is_answered(cluster, provider):
    first, second = cluster
    user = first.user()
    assert at(second, user).chat().status_code == 200

    model = {"provider": "mock", "tier": "flagship", "price": {"input": 1000, "output": 0}}
    first.change("PUT", "/models/new", model)
    assert at(second, user).chat(model="new").headers["x-tallygate-cost-usd"] == "0.01"

    first.change("DELETE", f"/keys/{user.key_id}")
    assert error_of(at(second, user).chat()) == (401, "invalid_api_key")
    assert [node.metric("tallygate_cost_usd_total", model="new") for node in cluster] == [
        0,
        Decimal("0.01"),
    ]


def test_an_entry_that_one_node_cannot_resolve_holds_up_nothing_else(cluster, provider):
    first, second = cluster
    user, url = first.user(), f"{provider.url}/v1"
    first.change("PUT", "/providers/half", {"base_url": url, "api_key_env": "ONLY_HERE"})
    price = {"input": 1, "output": 1}
    first.change("PUT", "/models/half", {"provider": "half", "tier": "flagship", "price": price})
    first.change("DELETE", f"/keys/{user.key_id}")

    assert error_of(at(second, user).chat()) == (401, "invalid_api_key")
    eventually(lambda: "ONLY_HERE is not set" in second.log)
    other = second.user()
    assert error_of(other.chat(model="half")) == (404, "model_not_found")

    second.change("PUT", "/providers/half", {"base_url": url, "api_key": "stored"})
    assert other.chat(model="half").status_code == 200


def test_while_a_store_is_down_calls_are_refused_and_streams_finish(
    cluster, provider, postgres, redis
):
    node, _ = cluster
    named = {
        "x-api-key": node.change("POST", "/admin-keys", {"name": "Bo", "role": "admin"})["key"]
    }
    for store, name in ((redis, "Redis"), (postgres, "Postgres")):
        user, go_on = node.user({"window": "total", "usd": 1, "then": "block"}), threading.Event()
        provider.next(events(chunk("one"), go_on, chunk("two", "stop", usage()), DONE))
        with user.stream(model="light") as response, store.stopped():
            eventually(lambda n=name: n in node.http.get("/readyz").text)
            assert error_of(user.chat()) == UNAVAILABLE
            go_on.set()
            response.read()
            assert streamed_text(response) == "onetwo"
            if store is postgres:  # it could not hear of a revocation
                eventually(lambda u=user: u.request("GET", "/v1/models").status_code == 503)
                assert error_of(node.http.get("/admin/v1/plans", headers=named)) == UNAVAILABLE
                assert node.admin("GET", "/plans").status_code == 200

        eventually(lambda: all(map(is_ready, cluster)))
        [row] = user.rows()
        assert (row["status"], row["estimated"], row["cost_usd"]) == ("ok", False, "0.00002")
        assert user.chat(model="light").headers["x-tallygate-quota-remaining-usd"] == "0.99996"
    assert PASSWORD not in node.log


def test_no_limit_is_passed_and_no_answer_is_lost_through_a_kill_a_flush_and_a_restart(
    cluster, provider, postgres, redis
):
    limit, cost = Decimal("0.3"), Decimal("0.001")
    price = {"input": 0, "output": 10}
    cluster[0].change("PUT", "/models/even", {"provider": "mock", "tier": "light", "price": price})
    user = cluster[0].user({"window": "total", "usd": float(limit), "then": "block"})
    answered, pauses = [], [threading.Event() for _ in range(2)]

    def call(turn):
        try:
            caller = at(cluster[turn % 2], user)
            response = caller.chat(model="even", max_tokens=100, stream=turn % 4 < 2)
        except httpx.TransportError:
            return None
        assert response.status_code in (200, 429, 503)
        if response.status_code == 200 and b'"error"' not in response.content:
            answered.append(response.headers["x-request-id"])
        return response

    def wave(pause):
        def reply(request, body):
            # A killed stream may leave less than a call's cost, and the last call is cut to fit.
            return answer(counts=usage(10, body["max_tokens"]), wait=pause)(request, body)

        provider.always(reply)
        return [threads.submit(call, turn) for turn in range(200)]

    # The pool looks over all its idle connections at each call, so it keeps few.
    limits = httpx.Limits(max_keepalive_connections=10)
    for node in cluster:
        node.http = httpx.Client(
            base_url=node.url, timeout=90, trust_env=False, limits=limits, verify=False
        )
    with ThreadPoolExecutor(400) as threads:
        try:
            # 200 calls hold two thirds of the limit as Redis is emptied, and 200 more arrive.
            calls = wave(pauses[0])
            eventually(lambda: provider.running == 200, 60)
            redis.send("FLUSHALL")
            calls += wave(pauses[1])
            eventually(lambda: provider.running + sum(c.done() for c in calls) == 400, 60)
            assert provider.most_running <= 300

            pauses[1].set()
            eventually(lambda: provider.running == 200)
            cluster[1].process.send_signal(signal.SIGKILL)
            with postgres.stopped():
                pauses[0].set()
                eventually(lambda: provider.running == 0)
            redis.send("FLUSHALL")
            cluster[1].restart(signal.SIGKILL)
        finally:
            for pause in pauses:
                pause.set()
        for each in calls:
            each.result()

        def spent_it_all():
            for each in wave(None):
                each.result()
            last = call(0)
            return last.status_code == 429 and error_of(last)[1] == "insufficient_quota"

        eventually(lambda: all(map(is_ready, cluster)) and spent_it_all(), 90)

    rows = user.rows()
    complete = [row["request_id"] for row in rows if row["status"] == "ok"]
    assert set(answered) <= set(complete) and len(set(complete)) == len(complete)
    assert limit - cost < user.spent() <= limit
    assert any(row["status"] == "interrupted" for row in rows)
