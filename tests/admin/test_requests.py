import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.gateway import MODELS, error_of, eventually
from tests.harness.provider import answer, call, status

TOOL = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}


def id_of(response):
    return response.headers["x-request-id"]


def listed(gate, **filters):
    return [request["request_id"] for request in gate.get("/requests", **filters)["data"]]


def detail(gate, response):
    return gate.get(f"/requests/{id_of(response)}")


def test_a_request_is_explained_with_its_attempts_and_ledger_rows(gate, user, provider):
    provider.next(status(500))
    response = user.chat("my secret plan")

    found = detail(gate, response)

    assert found["reason"] == response.headers["x-tallygate-reason"]
    assert [(a["model"], a["input_tokens"]) for a in found["attempts"]] == [
        ("light", 0),
        ("standard", 10),
    ]
    assert (found["ledger"], found["capture"], found["captured"]) == (user.rows(), None, False)
    assert "secret plan" not in json.dumps(found)


def test_requests_are_found_by_filters_and_by_search(gate):
    user = gate.user({"window": "day", "requests": 1, "then": "downgrade"})
    traced = id_of(user.chat(model="flagship", headers={"x-tallygate-trace": "Tâche_50%".encode()}))
    lowered = id_of(user.chat(model="flagship"))
    capped = id_of(user.chat(model="light", max_tokens=5_000))
    refused = id_of(user.chat(model='no"such\ud83d'))

    def found(**filters):
        return listed(gate, user=user.name, **filters)

    assert found() == [refused, capped, lowered, traced]
    assert found(status="refused") == found(q="NOT_FOUND") == found(q='no"such') == [refused]
    assert found(downgraded=True) == found(q="at the limit") == [lowered]
    assert found(trace_id="Tâche_50%") == found(q="TÂCHE") == found(q="_50%") == [traced]
    assert found(model="flagship") == found(q=traced[-12:]) == [traced]
    assert found(warning="output_capped") == [capped]
    assert found(q="overhead") == found(until="2020-01-01") == found(since="2200-01-01") == []
    assert refused in gate.cli("requests", "--user", user.name, "--status", "refused").stdout


def test_pages_miss_and_repeat_nothing(gate, user):
    made = [id_of(user.chat()) for _ in range(5)]
    seen, page = [], {"next": 0}
    while page["next"] is not None:
        page = gate.get("/requests", user=user.name, limit=2, after=page["next"])
        seen += [request["request_id"] for request in page["data"]]
    assert seen == made[::-1]


def test_a_request_with_a_bad_key_is_listed_too(gate):
    response = gate.http.post("/v1/chat/completions", json={})
    assert detail(gate, response)["error"] == "invalid_api_key"


@pytest.mark.parametrize(
    "path",
    ["/requests/x", f"/requests/req_{'f' * 28}", "/requests?status=x", "/overview?since=soon"],
)
def test_bad_input_is_refused(gate, path):
    assert gate.admin("GET", path).status_code in (400, 404)


def test_recent_agent_tasks_are_listed_with_steps_and_cost(gate, user):
    for trace, model in (("a", "light"), ("b", "light"), ("a", "flagship"), (None, "light")):
        user.chat(model=model, headers=trace and {"x-tallygate-trace": trace})

    first = gate.get("/traces", user=user.name, limit=1)
    rest = gate.get("/traces", user=user.name, after=first["next"])

    [task] = first["data"]
    assert (task["trace_id"], task["steps"], task["cost_usd"]) == ("a", 2, "0.00062")
    assert task["models"] == ["flagship", "light"]
    assert [task["trace_id"] for task in rest["data"]] == ["b"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_capture_has_each_exact_request_and_its_answer(gate, provider, stream):
    user = gate.user(capture=True)
    calls = [call("weather", {"city": "Oslo"})]
    provider.next(status(500), answer("Let me see.", reasoning="Hm.", calls=calls))
    response = user.chat("Rain in Tromsø?", tools=[TOOL], stream=stream)

    capture = detail(gate, response)["capture"]

    assert capture["path"] == "/v1/chat/completions"
    assert capture["body"] == json.loads(response.request.content)
    assert [c["request"].encode() for c in capture["calls"]] == [s.raw for s in provider.seen]
    assert [c["answer"] for c in capture["calls"]] == [None, capture["answer"]]
    assert capture["answer"] == {
        "text": "Let me see.",
        "reasoning": "Hm.",
        "tool_calls": [{"id": "call_1", "name": "weather", "arguments": '{"city": "Oslo"}'}],
        "finish_reason": "tool_calls",
    }
    assert user.key not in json.dumps(capture)


def test_a_route_captures_only_its_own_requests(gate, user):
    gate.configure('[routes.kept]\nmodels = ["light"]\ncapture = true')
    kept = user.chat(model="kept")
    user.chat(model="light")
    user.chat(model="kept", path="/v1/route")
    assert listed(gate, user=user.name, captured=True) == [id_of(kept)]


def test_bodies_too_large_to_capture_are_left_out_with_a_warning(gate):
    found = detail(gate, gate.user(capture=True).chat(padding="x" * 5 * 2**20))
    assert "capture_truncated" in found["warnings"]
    assert found["capture"]["calls"][0]["request"] is None


def test_erasing_takes_one_users_captures_and_leaves_the_history(gate):
    ann, bob = gate.user(capture=True), gate.user(capture=True)
    hers, his = ann.chat(), bob.chat()

    assert gate.change("DELETE", f"/users/{ann.name}/captures") == {"erased": 1}

    assert detail(gate, hers)["capture"] is None
    assert listed(gate, user=ann.name, captured=True) == []
    assert detail(gate, his)["capture"]
    assert error_of(gate.admin("DELETE", "/users/nobody/captures")) == (404, "not_found")


def test_a_user_who_is_deleted_during_a_request_leaves_no_capture(gate, provider):
    user = gate.user(capture=True)
    provider.next(answer(wait=(release := threading.Event())))
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(user.chat)
        eventually(lambda: provider.running)
        gate.change("DELETE", f"/users/{user.name}")
        release.set()
    assert detail(gate, running.result())["capture"] is None


def test_history_and_captures_outlive_a_restart_and_no_prompt_is_readable_on_disk(start):
    gate = start(MODELS)
    response = gate.user(capture=True).chat("the-canary-sings")
    gate.restart()

    assert "the-canary-sings" in json.dumps(detail(gate, response)["capture"])
    files = [path.read_bytes() for path in gate.data_dir.iterdir() if path.is_file()]
    assert not any(b"the-canary-sings" in data for data in (*files, gate.log.encode()))


def test_nothing_is_captured_where_no_history_could_show_it(start):
    gate = start("history_requests = 0\n" + MODELS)
    assert gate.logged(gate.user(capture=True).chat())["captured"] is False


def test_the_playground_is_billed_to_the_user_that_it_acts_as(gate, user):
    body = {"model": "auto", "messages": [{"role": "user", "content": "Hi"}]}
    assert gate.admin("POST", "/count_tokens", body, user=user.name).is_success
    assert gate.admin("POST", "/chat/completions", body, user=user.name).is_success
    assert len(user.rows()) == 1
