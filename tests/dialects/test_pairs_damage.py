"""Requests and answers with each value in turn replaced by one of the wrong kind."""

import copy
from contextlib import suppress

import pytest

from gateway.config.providers import resolve_provider
from gateway.config.resolving import resolve_model
from gateway.config.schema import ModelSpec, ProviderSpec
from gateway.core import codec
from gateway.core.errors import BadAnswer, RequestError
from gateway.core.usage import Bill, Usage
from gateway.core.warnings import Warnings
from gateway.dialects import DIALECTS
from gateway.dialects.base import Reply, Target
from gateway.fitting import fit
from tests.harness.callers import CALLERS, CITY, WEATHER
from tests.harness.speakers import Said, message_events, response_events

WRONG = (None, "odd", 7, True, [], [[7]], {}, {"type": {}})
SAID = Said("Well.", "Hm.", [("a", "weather", {"city": "Oslo"})])
FORMAT = {"type": "json_schema", "schema": CITY}
SHARED = {"model": "m", "stream": True, "temperature": 1}
REQUESTS = {
    "messages": SHARED
    | {
        "max_tokens": 2000,
        "system": [{"type": "text", "text": "Hi", "cache_control": {}}],
        "messages": [
            {"role": "user", "content": list(CALLERS["messages"].question)},
            {"role": "assistant", "content": SAID.message()["content"]},
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "a", "content": "x"}],
            },
        ],
        "tools": [WEATHER["messages"], {"type": "web_search_20250305"}],
        "tool_choice": {"type": "tool", "name": "weather"},
        "thinking": {"type": "enabled", "budget_tokens": 3000},
        "output_config": {"effort": "low", "format": FORMAT},
    },
    "responses": SHARED
    | {
        "instructions": "Hi",
        "input": [
            {"role": "user", "content": list(CALLERS["responses"].question)},
            *SAID.response()["output"],
            {"type": "function_call_output", "call_id": "a", "output": "x"},
            {"type": "additional_tools", "tools": [{"type": "custom", "name": "c", "format": {}}]},
            {"type": "shell_call", "call_id": "b", "action": {}, "environment": {"type": "local"}},
        ],
        "tools": [
            {"type": "namespace", "name": "n", "tools": [WEATHER["responses"]]},
            {"type": "tool_search"},
        ],
        "tool_choice": {"type": "allowed_tools", "tools": [{"type": "custom", "name": "c"}]},
        "reasoning": {"effort": "low", "mode": "pro"},
        "text": {"format": FORMAT},
        "include": ["x"],
    },
    "chat": SHARED
    | {
        "messages": [{"role": "user", "content": list(CALLERS["chat"].question)}],
        "tools": [WEATHER["chat"], {"type": "custom", "custom": {"name": "c", "format": {}}}],
    },
}


def damaged(value):
    places = value if type(value) is dict else range(len(value)) if type(value) is list else ()
    for place in places:
        for other in (*WRONG, *damaged(value[place])):
            changed = copy.copy(value)
            changed[place] = other
            yield changed


def model_speaking(dialect):
    provider = resolve_provider("p", ProviderSpec(base_url="http://localhost", dialect=dialect), {})
    spec = ModelSpec(provider="p", features=["reasoning"], price={"input": 0, "output": 0})
    return resolve_model("m", spec, provider, {})


@pytest.mark.parametrize("client", REQUESTS)
def test_a_damaged_request_is_refused_or_rendered_and_left_as_it_was(client):
    models = [model_speaking(dialect) for dialect in DIALECTS]
    for body in damaged(REQUESTS[client]):
        before = codec.encode(body)
        with suppress(RequestError):
            prompt = DIALECTS[client].inbound.parse(body)
            for model in models:
                if model.dialect == client or not prompt.untranslatable:
                    target = Target(model, 1500, Warnings())
                    DIALECTS[model.dialect].outbound.render(fit(prompt, target), target)
        assert codec.encode(body) == before


@pytest.mark.parametrize("dialect", ["messages", "responses"])
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_whatever_a_reader_accepts_can_be_written(dialect, stream):
    whole = SAID.message() if dialect == "messages" else SAID.response()
    streamed = message_events(whole) if dialect == "messages" else response_events(whole)
    prompt, bill = DIALECTS[dialect].inbound.parse(REQUESTS[dialect]), Bill(Usage(reasoning=1), 0)
    for answer in damaged(streamed if stream else whole):
        reader = DIALECTS[dialect].outbound.reader(prompt, Warnings())
        answer = codec.decode(codec.encode(answer))
        try:
            frames = (
                [reader.read(event) for event in answer] if stream else [reader.read_whole(answer)]
            )
        except (BadAnswer, AttributeError, LookupError, TypeError):  # the pipeline catches these
            continue
        writer = DIALECTS[dialect].inbound.writer(Reply(prompt, "req_1", "m", True, Warnings()))
        if stream:
            for frame in filter(None, frames):
                writer.relay(frame, frame.events)
            writer.finish([], bill)
        else:
            writer.whole(frames[0], frames[0].events[1:], bill)
