"""Each quirk of a model gets the change that mends it."""

import re
import tomllib
from dataclasses import replace
from functools import partial

import pytest

from gateway.doctor.setups import as_toml
from tests.cli.doctor.servers import (
    Server,
    Truncating,
    capable,
    checks_of,
    having,
    refusing,
    saying,
    with_status,
)
from tests.harness.strict import Turn
from tests.harness.strict.chat import calls_of, fits_window
from tests.harness.strict.family import compact, require


def lacks_reasoning(body):
    return any(calls_of(turn) and not turn.get("reasoning_content") for turn in body["messages"])


def roles(body):
    return " ".join(turn["role"] for turn in body["messages"])


def has_long_id(body):
    return any(len(call["id"]) != 9 for turn in body["messages"] for call in calls_of(turn))


def one_field_at_a_time(family, body, headers):
    for field in ("temperature", "seed"):
        require(field not in body, f"Unsupported parameter: '{field}'.", param=field)


FAULTS = {
    "old cap field": (
        refusing(having('"max_tokens"'), "Use 'max_completion_tokens', not 'max_tokens'."),
        ("answer", {"quirks.cap_field": "max_completion_tokens"}),
    ),
    "ignored cap field": (
        Server(script=partial(capable, caps=["max_tokens"])),
        ("cap", {"quirks.cap_field": "max_tokens"}),
    ),
    "stream options": (
        Server(
            usage_unasked=True,
            rules=refusing(having("stream_options"), "Unknown field stream_options").rules,
        ),
        ("stream", {"quirks.stream_options": False}),
    ),
    "two sampling fields": (
        Server(rules=[one_field_at_a_time]),
        ("sampling", {"quirks.refused": ["temperature", "seed"]}),
    ),
    "think tags": (
        saying(lambda body, turn: replace(turn, text=f"<think>Hm.</think>{turn.text}")),
        ("answer", {"quirks.leaks_think": True}),
    ),
    "an effort": (
        refusing(having("reasoning_effort"), "Unknown field reasoning_effort"),
        ("reasoning", {"features": ["tools", "json"]}),
    ),
    "reasoning in history": (
        refusing(lacks_reasoning, "reasoning_content is missing in an assistant message"),
        ("tool_history", {"quirks.reasoning_placeholder": "."}),
    ),
    "call ids": (
        refusing(has_long_id, "Tool call id must be a-z, A-Z, 0-9, with a length of 9."),
        ("tools", {"quirks.short_call_ids": True}),
    ),
    "a long call id": (
        refusing(having("0123456789" * 4), "Invalid 'tool_calls[0].id': maximum length 40."),
        ("tool_history", {"quirks.max_call_id": 40}),
    ),
    "a late system turn": (
        refusing(lambda body: " system" in roles(body), "System message must be at the beginning."),
        ("turns", {"quirks.late_system": False}),
    ),
    "roles that repeat": (
        refusing(lambda body: "user user" in roles(body), "Conversation roles must alternate."),
        ("turns", {"quirks.turn_order": "alternating", "quirks.late_system": False}),
    ),
    "a user after a result": (
        refusing(lambda body: "tool user" in roles(body), "Unexpected role 'user' after 'tool'"),
        ("tool_history", {"quirks.user_after_result": False}),
    ),
    "a long tool name": (
        refusing(lambda body: re.search(r"mcp__[\w-]{60}", compact(body)), "Invalid function name"),
        ("tool_history", {"quirks.max_tool_name": 64}),
    ),
    "a bare schema": (
        refusing(having('"parameters":{"type":"object"}'), "object schema missing properties"),
        ("tool_history", {"quirks.schema_subset": "openai"}),
    ),
    "temperature with top_p": (
        refusing(lambda body: {"temperature", "top_p"} <= {*body}, "Set temperature or top_p."),
        ("sampling", {"quirks.temperature_with_top_p": False}),
    ),
    "no tools": (
        refusing(having('"tools"'), "tools param requires --jinja flag", 500),
        ("tools", {"features": ["json", "reasoning"]}),
    ),
    "no forced tool": (
        refusing(having("tool_choice"), "tool_choice is not supported"),
        ("forced_tool", {"quirks.forced_tools": "no"}),
    ),
    "no schema mode": (
        refusing(having("json_schema"), "This response_format type is unavailable now"),
        ("json", {"quirks.json_schema": False}),
    ),
    "an ignored schema": (
        saying(lambda body, turn: Turn('{"a": 1}') if having("json_schema")(body) else turn),
        ("json", {"quirks.json_schema": False}),
    ),
    "an ignored picture": (
        saying(lambda body, turn: Turn("I see none.") if having("image_url")(body) else turn),
        ("image", {"input": ["text"]}),
    ),
    "a smaller window": (
        Server(window=4_096, rules=[fits_window]),
        ("window", {"context_window": 4_096}),
    ),
    "a prompt that is cut": (
        Truncating(),
        ("window", {"context_window": 2_048, "quirks.truncates_prompts": True}),
    ),
    "a smaller maximum": (
        refusing(
            lambda body: body.get("max_tokens", 0) > 3_000,
            "max_tokens is too large: 4000. This model supports at most 3000 completion tokens.",
        ),
        ("max_output", {"max_output": 3_000}),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("server", "expected"), FAULTS.values(), ids=FAULTS)
def test_a_fault_gets_the_change_that_mends_it(model, doctor, apply_fixes, server, expected):
    model(server)

    found = doctor("m", code=4)

    failed = [(name, checks_of(found)[name]["change"]) for name in with_status(found, "failed")]
    assert failed == [expected]
    apply_fixes(found)
    after = doctor("m")
    assert after["models"][0]["fixes"] == []
    if checks_of(found)[expected[0]]["verified"]:
        assert expected[0] in with_status(after, "ok", "repaired")


@pytest.mark.slow
def test_missing_usage_is_asked_for(model, doctor, apply_fixes):
    model(quirks={"stream_options": False, "many_choices": False})

    found = doctor("m", code=4)

    assert checks_of(found)["stream"]["change"] == {"quirks.stream_options": True}
    apply_fixes(found)
    assert "stream" in with_status(doctor("m"), "ok")


@pytest.mark.slow
def test_what_works_but_is_not_declared_is_found(gate, model, doctor, apply_fixes):
    model(refusing(having("image_url"), "It cannot see."), features=[], input=["text"])

    found = doctor("m")

    assert with_status(found, "undeclared") == ["reasoning", "tools", "json"]
    assert with_status(found, "absent") == ["image"]
    assert gate.get("/models/m")["features"] == []
    apply_fixes(found)
    assert {"reasoning", "tools", "json"} <= set(with_status(doctor("m"), "ok"))


def test_a_name_with_marks_is_quoted_in_toml():
    entry = {"name": "org/模型:1.5", "origin": "file", "quirks": {"thinking_on": {"a.b": {}}}}
    assert tomllib.loads(as_toml("models", entry, {"quirks.efforts": []})) == {
        "models": {entry["name"]: {"quirks": entry["quirks"] | {"efforts": []}}}
    }
