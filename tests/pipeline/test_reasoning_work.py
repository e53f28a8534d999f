"""Restoring reasoning takes work in step with what is read, however often a history repeats it."""

import asyncio
from unittest.mock import AsyncMock, Mock

import pytest

from gateway.core import codec
from gateway.core.conversation import Call, Message, Prompt, Result, Text
from gateway.core.errors import RequestError
from gateway.core.segments import Segment, Segmented
from gateway.pipeline.steps.reasoning import ReasoningStore
from gateway.safeguards.reasoning import keys_by_segment

EXCHANGE = [
    Message("user", [Text("Weather?")]),
    Message("assistant", [Call("call_a", "weather", "{}")]),
    Message("tool", [Result("call_a", [Text("Rain.")])]),
]


def test_reasoning_that_many_segments_name_is_encoded_once(monkeypatch):
    [keys] = keys_by_segment([Segment(EXCHANGE)])
    thought = [{"text": "Why? " * 200_000}]
    stored = {keys.names(1, EXCHANGE[1])[-1]: thought}
    context = AsyncMock()
    context.scan.side_effect = lambda work: work()
    context.services.blobs.get.side_effect = lambda space, user, names: {
        name: stored[name] for name in names if name in stored
    }
    messages = Segmented([Segment(EXCHANGE) for _ in range(40)])
    prompt = Prompt(dialect="chat", body={}, model="m", messages=messages)
    monkeypatch.setattr(codec, "encode", encode := Mock(wraps=codec.encode))

    with pytest.raises(RequestError, match="stored reasoning"):
        asyncio.run(ReasoningStore(context, prompt).restore())

    assert [call.args[0] for call in encode.call_args_list].count(thought) == 1
