"""The names that outside programs are written against. A failure here is a breaking change."""

import pytest

from tests.harness.provider import answer, usage

LIGHT = ("chat", "writing", "summarize", "classify", "extract", "translate")
FLAGSHIP = ("code", "sql", "math", "reasoning")


def test_each_task_has_its_usual_tier(user, provider):
    decisions = {
        task: user.chat(path="/v1/route", headers={"x-tallygate-task": task}).json()
        for task in (*LIGHT, *FLAGSHIP)
    }

    tiers = {task: decision["tier"] for task, decision in decisions.items()}
    assert tiers == dict.fromkeys(LIGHT, "light") | dict.fromkeys(FLAGSHIP, "flagship")
    named = {"model", "task", "tier", "confidence", "difficulty", "reason", "rejected"}
    assert decisions["sql"].keys() >= named
    assert decisions["sql"]["rejected"][0].keys() == {"model", "why"}
    assert provider.seen == []


def test_a_downgraded_answer_has_every_header_and_its_row_every_field(gate, provider):
    limit = {"window": "total", "usd": 0.001, "then": "downgrade", "to": "light"}
    user = gate.user(limit, markup=2)
    details = {
        "prompt_tokens_details": {"cached_tokens": 10},
        "completion_tokens_details": {"reasoning_tokens": 2},
    }
    provider.next(answer(counts=usage(30, 5, **details)))

    asked = {"x-tallygate-task": "sql", "x-tallygate-trace": "names"}
    headers = user.chat(model="flagship", headers=asked, service_tier="priority").headers

    told = {name.removeprefix("x-tallygate-"): value for name, value in headers.items()}
    assert told.items() >= {
        ("model", "light"),
        ("task", "sql"),
        ("downgraded-from", "flagship"),
        ("cost-usd", "0.000062"),
        ("quota-remaining-usd", "0.000938"),
        ("warning", "parameter_dropped"),
    }
    assert "limit" in told["reason"]
    assert 0 < float(told["context-used"]) < 1
    [row] = gate.rows(trace_id="names")
    assert row.keys() >= {"id", "created_at"}
    assert row.items() >= {
        ("request_id", headers["x-request-id"]),
        ("user", user.name),
        ("key_id", user.key_id),
        ("plan", user.name),
        ("requested_model", "flagship"),
        ("downgraded_from", "flagship"),
        ("model", "light"),
        ("provider", "mock"),
        ("task", "sql"),
        ("status", "ok"),
        ("input_tokens", 30),
        ("cached_tokens", 10),
        ("cache_write_tokens", 0),
        ("output_tokens", 5),
        ("reasoning_tokens", 2),
        ("cost_usd", "0.000062"),
        ("provider_cost_usd", "0.000031"),
        ("estimated", False),
    }
    assert gate.metric("tallygate_downgrades_total", plan=user.name) == 1
    for histogram in ("first_output", "request_duration", "overhead"):
        assert gate.metric(f"tallygate_{histogram}_seconds_count", model="light") >= 1


@pytest.mark.parametrize(
    "path", ["chat/completions", "responses", "messages", "embeddings", "images/generations"]
)
def test_a_refusal_has_a_request_id_and_its_dialects_shape(shared_gateway, path):
    refused = shared_gateway.http.post(f"/v1/{path}", json={})

    assert (refused.status_code, refused.json()["error"]["code"]) == (401, "invalid_api_key")
    assert refused.headers["x-request-id"]
    assert (refused.json().get("type") == "error") == (path == "messages")


@pytest.mark.parametrize(
    "path", ["providers", "models", "routes", "plans", "users", "keys", "usage", "usage/summary"]
)
def test_every_list_has_one_shape_and_pages_of_up_to_a_thousand(shared_gateway, path):
    assert shared_gateway.get(f"/{path}", limit=1_000).keys() == {"data", "next"}
    assert shared_gateway.admin("GET", f"/{path}", limit=1_001).status_code == 400


def test_a_models_name_may_hold_a_slash_and_other_names_may_not(gate, user):
    name = "org/v1.5_big-8b:free@eu"
    gate.change("PUT", f"/models/{name}", {"provider": "mock", "price": {"input": 0, "output": 0}})

    assert user.request("GET", f"/v1/models/{name}").json()["id"] == name
    assert user.chat(model=name).json()["model"] == name
    assert gate.admin("PUT", "/plans/a/b", {}).status_code == 400
