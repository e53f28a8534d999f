"""Repeated and unclosed input to the body parser, the event splitter and the readers."""

import gc
import json
import random
import re

import pytest

from gateway.core.conversation import Prompt
from gateway.core.errors import BadAnswer, RequestError
from gateway.core.warnings import Warnings
from gateway.dialects import DIALECTS, body
from gateway.dialects.sse import EventSplitter


def reader(dialect):
    prompt = Prompt(dialect=dialect, body={}, model="m", messages=[])
    return DIALECTS[dialect].outbound.reader(prompt, Warnings())


def test_events_are_the_same_wherever_repeated_and_unclosed_lines_are_cut():
    chance = random.Random(14)
    pieces = [b"data:", b"data: {", b"}\n\n", b"\n", b"\r", b"\r\n", b":", b"x"]
    for _ in range(300):
        data = b"".join(piece * chance.choice((1, 1, 9)) for piece in chance.choices(pieces, k=12))
        size, whole, cut = chance.randint(1, 12), EventSplitter(), EventSplitter()
        found = [e for at in range(0, len(data), size) for e in cut.feed(data[at : at + size])]
        assert found + cut.feed(b"") == whole.feed(data) + whole.feed(b""), data


@pytest.mark.parametrize(
    "choices",
    [
        [{"index": at} for at in range(129)],
        [{"index": 0}] * 10_001,
        [{"delta": {"content": [{}] * 10_001}}],
        [{"delta": {"tool_calls": [{}] * 10_001}}],
    ],
    ids=["choices", "one choice repeated", "parts", "calls"],
)
def test_a_chat_event_that_holds_too_much_is_refused(choices):
    with pytest.raises(BadAnswer, match="more than"):
        reader("chat").read({"choices": choices})


def test_repeated_status_events_are_not_all_passed_on():
    subject = reader("responses")
    frames = [subject.read({"type": "response.in_progress", "response": {}}) for _ in range(50)]
    assert [frame is not None for frame in frames] == [True] * 4 + [False] * 46


@pytest.mark.parametrize("slice_bytes", [1, 7, 4_096])
def test_only_halves_of_surrogate_pairs_are_replaced(monkeypatch, slice_bytes):
    monkeypatch.setattr(body, "_SLICE_BYTES", slice_bytes)
    chance = random.Random(14)
    for _ in range(200):
        pieces = chance.choices(["\ud83e", "\udd14", "\\", "ud83e", "é", "\n"], k=8)
        data, warnings = json.dumps({"a": "".join(pieces)}).encode(), Warnings()
        meant = re.sub("[\ud800-\udfff]", "\ufffd", json.loads(data)["a"])
        assert body.parse_body(data, warnings) == {"a": meant}, data
        assert bool(warnings.details) == ("\ufffd" in meant)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32-be"])
def test_a_raw_half_is_replaced_in_any_encoding(encoding):
    data = '{"a": "é\ud83e!"}'.encode(encoding, "surrogatepass")
    assert body.parse_body(data, Warnings()) == {"a": "é\ufffd!"}


def test_a_body_of_many_values_is_decoded_with_no_collections_inside_the_call():
    data, collections = b'{"a":[%b]}' % b",".join([b"[[]]"] * 60_000), []

    def note(phase, info):
        collections.append(phase)

    gc.callbacks.append(note)
    try:
        assert len(body.parse_body(data, Warnings())["a"]) == 60_000
    finally:
        gc.callbacks.remove(note)
    assert collections.count("start") < 5  # against one for each few hundred values
    with pytest.raises(RequestError):
        body.parse_body(data[:-1], Warnings())
    assert gc.isenabled()
