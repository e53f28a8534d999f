"""Recorded Messages and Responses traffic, replayed through the real process."""

import json
from types import SimpleNamespace
from unittest.mock import ANY

import jsonschema_rs
import pytest

from tests.harness.callers import (
    CALLERS,
    WEATHER,
    added_up,
    final_message,
    final_response,
    message,
    respond,
)
from tests.harness.gateway import sse_events
from tests.harness.provider import events, status
from tests.harness.speakers import DIALECTS, Said, model_of

pytestmark = pytest.mark.slow

ALLOWED = [
    *("web_search", "web_fetch", "code_execution", "advisor", "tool_search_tool_bm25", "file_id"),
    *("tool_search", "code_interpreter", "image_generation", "file_search", "mcp", "container"),
    *("mcp_servers", "context_management"),
]
STATEFUL = ("previous_response_id", "conversation")


@pytest.fixture
def user(gate):
    for dialect in DIALECTS:
        gate.configure(model_of(dialect, preset="custom"))
    return gate.user(allow_fields=ALLOWED)


@pytest.fixture(scope="module")
def violations(test_data):
    text = (test_data / "recordings/openai-openapi.json").read_text()
    components = json.loads(text)["components"]
    _as_json_schema(components)
    validators = {
        name: jsonschema_rs.Draft202012Validator(
            {"$ref": f"#/components/schemas/{name}", "components": components}
        )
        for name in ("Response", "ResponseStreamEvent", "CreateResponse", "ResponseItemList")
    }
    return lambda name, value: [str(e.message)[:300] for e in validators[name].iter_errors(value)]


def _as_json_schema(node):
    """The description has `oneOf` for choices that overlap, and OpenAPI 3.0's `nullable`."""
    for child in node.values() if type(node) is dict else node if type(node) is list else ():
        _as_json_schema(child)
    if type(node) is dict and "oneOf" in node:
        node["anyOf"] = node.pop("oneOf")
    if type(node) is dict and node.pop("nullable", None) is True:
        inner = dict(node)
        node.clear()
        node["anyOf"] = [inner, {"type": "null"}]


def recorded(test_data, dialect):
    """Each successful exchange: its request, a reply that replays it, and its whole answer."""
    for line in (test_data / f"recordings/{dialect}.jsonl").read_bytes().splitlines():
        record = json.loads(line)
        data = record["body"].encode()
        if record["status"] != 200:
            continue
        if not record["stream"]:
            reply, whole = status(200, data), json.loads(data)
        else:
            sent = sse_events(SimpleNamespace(content=data))
            reply = events(data)
            whole = added_up(sent) if dialect == "messages" else _done(sent)
        if whole.get("usage"):  # else it is a background job that was only queued
            request = record["request"] | {"model": dialect, "stream": record["stream"]}
            yield record["name"], request, reply, whole


def _done(sent):
    """An item's own last event counts: the final response may encrypt it afresh."""
    done = {e["item"]["id"]: e["item"] for e in sent if e["type"] == "response.output_item.done"}
    response = sent[-1]["response"]
    return response | {"output": [done.get(item["id"], item) for item in response["output"]]}


def counts(user):
    return [(row["input_tokens"], row["output_tokens"], row["estimated"]) for row in user.rows()]


def test_messages_recordings_pass_through_with_their_counts(user, provider, test_data):
    expected = []
    for name, request, reply, whole in recorded(test_data, "messages"):
        provider.always(reply)
        before = len(provider.seen)
        got = final_message(user.request("POST", "/v1/messages", request))

        assert got["content"] == whole["content"], name
        assert got["stop_reason"] == whole["stop_reason"], name
        assert provider.seen[before].body == request, name
        steps = whole["usage"].get("iterations") or [whole["usage"]]
        read = sum(n or 0 for s in steps for key, n in s.items() if key.endswith("input_tokens"))
        written = sum(step["output_tokens"] for step in steps)
        expected += [(read, written, False)] * (len(provider.seen) - before)

    assert counts(user) == expected
    assert len(expected) > 150


def test_responses_recordings_pass_through_with_their_counts(user, provider, test_data):
    expected = []
    for name, request, reply, whole in recorded(test_data, "responses"):
        provider.always(reply)
        before = len(provider.seen)
        request = {field: value for field, value in request.items() if field not in STATEFUL}
        answered = user.request("POST", "/v1/responses", request)
        if answered.status_code == 404:  # it names an item of the recorded account
            answered = user.request("POST", "/v1/responses", request | {"input": "Go on."})

        assert final_response(answered)["output"] == whole["output"], name
        if sent := sse_events(answered):
            assert _done(sent)["output"] == whole["output"], name
            assert [event["sequence_number"] for event in sent] == list(range(len(sent))), name
        used = (whole["usage"]["input_tokens"], whole["usage"]["output_tokens"], False)
        used = used if any(used) else (ANY, ANY, True)  # one provider counts nothing
        expected += [used] * (len(provider.seen) - before)

    assert counts(user) == expected
    assert len(expected) > 150


def assert_valid(violations, reply):
    for event in (sent := sse_events(reply)):
        assert violations("ResponseStreamEvent", event) == []
    assert violations("Response", sent[-1]["response"] if sent else reply.json()) == []


def test_recordings_translate_into_valid_answers_of_the_other_dialect(
    user, provider, test_data, violations
):
    for name, request, reply, whole in recorded(test_data, "messages"):
        provider.always(reply)
        answered = respond(user, model="messages", stream=request["stream"], store=False)
        assert_valid(violations, answered)
        items = final_response(answered)["output"]
        said = "".join(part["text"] for item in items for part in item.get("content", ()))
        assert said == "".join(block.get("text", "") for block in whole["content"]), name
    for name, request, reply, whole in recorded(test_data, "responses"):
        provider.always(reply)
        got = final_message(message(user, model="responses", stream=request["stream"]))
        items = [item for item in whole["output"] if item["type"] == "message"]
        said = "".join(part["text"] for item in items for part in item["content"])
        assert "".join(block.get("text", "") for block in got["content"]) == said, name


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_kind_of_response_is_valid(user, provider, violations, dialect):
    tools = [WEATHER["responses"], {"type": "custom", "name": "patch"}, {"type": "local_shell"}]
    calls = [("a", "weather", {"city": "Oslo"})]
    if dialect != "responses":
        calls += [("b", "patch", {"input": "x"}), ("c", "local_shell", {"command": ["ls"]})]
    for stream in (False, True):
        for said in (Said("Well.", "Hm.", calls), Said(cut_off=True), Said(fails=stream)):
            provider.next(said)
            assert_valid(violations, respond(user, model=dialect, tools=tools, stream=stream))

    provider.next(Said())
    path = f"/v1/responses/{respond(user, model=dialect).json()['id']}/input_items"
    assert violations("ResponseItemList", user.request("GET", path).json()) == []


def test_what_a_responses_provider_is_sent_is_valid(user, provider, violations):
    for caller in (kind(user, "responses", stream=False) for kind in CALLERS.values()):
        provider.next(Said("Well.", "Hm.", [("a", "weather", {"city": "Oslo"})]), Said())
        caller.ask()
        caller.give("a", "cold")
        caller.ask()

        assert violations("CreateResponse", provider.last) == []


@pytest.mark.parametrize("dialect", ["messages", "responses"])
def test_a_recorded_refusal_is_passed_on_only_if_the_request_was_at_fault(
    user, provider, test_data, dialect
):
    records = map(json.loads, (test_data / f"recordings/{dialect}.jsonl").read_bytes().splitlines())
    refused = [record for record in records if record["status"] != 200]
    for record in refused:
        provider.next(status(record["status"], record["body"].encode()))
        reply = user.request("POST", f"/v1/{dialect}", record["request"] | {"model": dialect})

        assert reply.status_code == (400 if record["status"] == 400 else 502)
        assert (
            json.loads(record["body"])["error"]["message"][:80] in reply.json()["error"]["message"]
        )
    assert refused and not user.rows()
