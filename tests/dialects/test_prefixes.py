"""A body that repeats an earlier one is read, counted and rendered as if it had come alone."""

import copy
import gc
import json
import random
import tomllib
import tracemalloc
import weakref

import pytest

from gateway.config.snapshot import Snapshot
from gateway.config.sources import from_document
from gateway.core import codec
from gateway.core.errors import RequestError
from gateway.core.warnings import Warnings
from gateway.dialects import DIALECTS, prefixes
from gateway.dialects.base import Body, Target
from gateway.dialects.encoding import with_encoded_history
from gateway.dialects.prefixes import Prefix, decode_with_prefix
from gateway.fitting import fit
from gateway.fitting.declarations import added_tokens
from gateway.fitting.history.growth import most_added_tokens
from gateway.fitting.prompt_cache import place_breakpoints
from gateway.fitting.refused_reasoning import signatures_of
from gateway.fitting.tool_calls import CallMapping
from gateway.routing.classification import classify
from gateway.routing.requirements import requirements_of
from gateway.safeguards.reasoning import fit_reasoning
from tests.fitting.histories import (
    ASK,
    HISTORIES,
    SAID,
    calls,
    item_call,
    item_output,
    result,
    says,
    text,
    use,
    used,
)
from tests.harness.conversations import CLIENTS
from tests.harness.strict import FAMILIES
from tests.routing.offline import classifier

ROUTES = {"/v1/chat/completions": "chat", "/v1/messages": "messages", "/v1/responses": "responses"}


@pytest.fixture(scope="module")
def models():
    config = "".join(family.config() for family in FAMILIES.values())
    document = tomllib.loads(config.replace("$URL", "http://127.0.0.1:1/v1"))
    return list(Snapshot({}).apply(from_document(document, "file")).models.values())


@pytest.fixture
def short_segments(monkeypatch):
    monkeypatch.setattr(prefixes, "SEGMENT_BYTES", 150)


class Reader:
    """Reads one client's bodies, each with the prefix that the one before it left."""

    def __init__(self, dialect):
        self.inbound, self.known = DIALECTS[dialect].inbound, Prefix([])
        self.reused = 0  # segments

    def decode(self, data, warnings):
        return self.inbound.decode(Body(data), warnings)

    def cold(self, data, warnings):
        return self.inbound.parse(self.decode(data, warnings))

    def warm(self, data, warnings):
        history = self.inbound.history
        start = history.start_in(data)
        known = self.known.repeated_in(data, start)
        body, prefix = decode_with_prefix(self.decode, data, start, history, known, warnings)
        if not prefix.turns:
            return self.inbound.parse(body)
        self.reused += len(set(prefix.turns) & set(self.known.turns))
        prompt, self.known = history.parse(body, prefix), prefix
        return prompt

    def check(self, data, models):
        assert outcome(self.warm, data, models) == outcome(self.cold, data, models), data


def outcome(read, data, models):
    warnings = Warnings()
    try:
        prompt = read(data, warnings)
    except RequestError as error:
        return error.message
    facts = [requirements_of(prompt), most_added_tokens(prompt.messages), warnings.details]
    facts += [codec.encode(prompt.body), signatures_of(prompt.messages)]
    facts += [classify(prompt.messages, classifier())]
    return facts + [rendered(prompt, model) for model in models if prompt.messages]


def rendered(prompt, model):
    target, prompt = Target(model, 100, Warnings()), copy.copy(prompt)
    added = added_tokens(prompt, model), CallMapping.of(prompt, model)
    prompt.messages = fit_reasoning(prompt.messages, target.warnings, model, True, "another")
    try:
        fitted = fit(prompt, target)
        fields = DIALECTS[model.dialect].outbound.render(fitted, target)
    except RequestError as error:
        return error.message
    place_breakpoints(fields, fitted, target, may_add=True)
    return codec.encode(with_encoded_history(fields)), list(target.warnings.details.items()), added


def edited(rng, body, dialect):
    """As a client may change its request, or get it wrong."""
    field = DIALECTS[dialect].inbound.history.field
    body = copy.deepcopy(body)
    if type(turns := body.get(field)) is not list:
        return body
    at, odd = rng.randrange(len(turns)), rng.choice(list(HISTORIES[dialect].values()))
    match rng.randrange(12):
        case 0:
            del turns[at]
        case 1:
            del turns[at + 1 :]
        case 2:
            turns[at:at] = odd
        case 3:
            turns[at + 1 :] = odd[rng.randrange(len(odd)) :]
        case 4:
            turns[at] |= rng.choice([{"cache_control": {"type": "ephemeral"}}, {"note": "x" * 900}])
        case 5:
            turns[at] = rng.choice([7, {"role": "nobody"}, says("user", "half \ud83d")])
        case 6:
            body["tools"] = body.get("tools", [])[1:]
        case 7:
            turns[0] = says(rng.choice(["system", "user"]), "Prove that 2 is prime.")
        case 8:
            body = dict(reversed(body.items()))
    return body


@pytest.mark.parametrize("kind", CLIENTS)
@pytest.mark.parametrize(
    "seeds", [range(2), pytest.param(range(2, 10), marks=pytest.mark.slow)], ids=["few", "more"]
)
def test_no_edit_makes_a_warm_request_differ_from_a_cold_one(short_segments, models, kind, seeds):
    reader = Reader(dialect := ROUTES[CLIENTS[kind].path])
    for seed in seeds:
        rng = random.Random(f"{kind} {seed}")
        client, chosen = CLIENTS[kind](rng), rng.sample(models, 4)
        client.invent_past()
        style = rng.choice([{}, {"separators": (",", ":")}, {"indent": 1}])
        for _ in range(8):
            client.go_on(client.attachments)
            body = client.request("m")
            for each in (body, edited(rng, body, dialect)):
                chosen.reverse()  # so the first finds what the last request left for it
                reader.check(json.dumps(each, **style).encode(), chosen[: rng.choice([1, 4])])
            client.invent_answer()
    assert reader.reused or kind == "cursor"  # which may write another dialect


@pytest.mark.parametrize("dialect", HISTORIES)
def test_nor_does_any_odd_history(short_segments, models, dialect):
    reader, rng = Reader(dialect), random.Random(dialect)
    for history in HISTORIES[dialect].values():
        chosen = rng.sample(models, 3)
        for repeats in (2, 4):
            body = {"model": "m", "max_tokens": 9, reader.inbound.history.field: history * repeats}
            reader.check(json.dumps(body).encode(), chosen)
    assert reader.reused


PATCH = {"type": "custom_tool_call", "call_id": "a", "name": "patch", "input": "+a" * 90}
SAVED = SAID | {"type": "message", "id": "msg_a"}
OUTPUT = item_output("a", "Rain. " * 30)


@pytest.mark.parametrize(
    "histories",
    [
        [[ASK, item_call("a"), ASK, SAVED], [ASK, item_call("a"), ASK, OUTPUT]],
        [[ASK, *[SAVED, item_call("a"), OUTPUT] * 3]] * 2,
        [[ASK, PATCH, ASK, SAID, ASK]] * 2,
        [[says("user", "half \ud83d " * 30), SAID, ASK]] * 2,
        [[ASK, {"id": "msg_a"}, *[ASK, SAID] * 6, ASK]] * 2,
    ],
    ids=["a late result", "numbered items", "an interrupted call", "repaired text", "a reference"],
)
def test_nor_does_what_reaches_past_a_segment(short_segments, models, histories):
    reader = Reader("responses")
    for history in histories:
        written = json.dumps({"model": "m", "input": history}, ensure_ascii=False)
        reader.check(written.encode(errors="surrogatepass"), models)


def test_a_warning_names_a_field_once_however_the_history_is_cut(short_segments, models):
    turns = [ASK | {"wind, rain": "Both. " * 5}, SAID] * 6
    Reader("chat").check(json.dumps({"model": "m", "messages": [*turns, ASK]}).encode(), models)


def test_a_breakpoint_on_a_remembered_tool_is_treated_as_on_a_new_one(short_segments, models):
    tool = {"name": "weather", "input_schema": {}, "cache_control": {"type": "ephemeral"}}
    body = {"model": "m", "max_tokens": 9, "messages": [*[ASK, SAID] * 6, ASK], "tools": [tool]}
    reader = Reader("messages")
    for model in models:
        for _ in range(2):
            reader.check(json.dumps(body).encode(), [model])


def test_an_unchanged_system_prompt_and_request_are_classified_once(short_segments):
    def predictions(system, turns):
        body = {"model": "m", "max_tokens": 9, "system": system, "messages": [ASK, *turns]}
        prompt = reader.warm(json.dumps(body).encode(), Warnings())
        found = classify(prompt.messages, classifier())
        assert found == classify(list(prompt.messages), classifier())
        return set(map(id, kept.setdefault(len(kept), found).predictions))

    reader, kept = Reader("messages"), {}
    turn = [says("assistant", [use("a")]), says("user", [used("a", "Rain. " * 30)])]
    coder, prover = "You are a coding agent. Fix the Python bug.", "Prove each theorem."
    first = predictions(coder, turn * 3)

    assert len(first) == 2
    assert predictions(coder, turn * 5) == first
    assert len(predictions(prover, turn * 6) & first) == 1


def test_a_prefix_does_not_keep_a_classifier_that_has_been_replaced(short_segments):
    reader, replaced = Reader("chat"), copy.copy(classifier())
    prompt = reader.warm(USUAL.encode(), Warnings())
    [earlier, *_] = classify(prompt.messages, replaced).predictions
    replaced = weakref.ref(replaced)

    assert replaced() is None
    assert classify(prompt.messages, classifier()).predictions[0] is not earlier


TURNS = json.dumps([ASK, SAID] * 9)[1:-1]
TOOLS = json.dumps([{"type": "function", "function": {"name": "weather"}}])
OTHER = json.dumps(says("user", "Another question."))
USUAL = f'{{"model": "m", "messages": [{TURNS}], "tools": {TOOLS}}}'
TRICKS = [
    f'{{"model": "m", "messages": [{TURNS}], "messages": [{OTHER}]}}',
    f'{{"model": "m", "messages": [{TURNS}], "\\u006dessages": [{OTHER}, {TURNS}]}}',
    f'{{"model": "m", "messages": [{TURNS}], "n": 2, "messages": [{TURNS}, {OTHER}]}}',
    f'{{"model": "m", "metadata": {{"messages": [{TURNS}]}}, "messages": [{TURNS}, {OTHER}]}}',
    f'{{"model": "m", "messages": [{TURNS}], "tools": {TOOLS}, "tools": []}}',
    f'{{"model": "m", "metadata": {{"tools": {TOOLS}}}, "messages": [{TURNS}]}}',
    f'{{"model": "m", "messages": [{TURNS}], "messages": [], "input": [{TURNS}]}}',
    f'{{"model": "m", "messages": [{{"role": "system", {OTHER[1:]}, {TURNS}]}}',
    f'{{"model": "m", "messages": [{TURNS},]}}',
    f'{{"model": "m", "messages": [{TURNS}',
    f"\ufeff{USUAL}",
]


@pytest.mark.parametrize("trick", TRICKS, ids=range(len(TRICKS)))
def test_a_repeated_or_nested_key_is_read_as_in_the_whole_text(short_segments, models, trick):
    reader = Reader("chat")
    for written in (trick, trick, USUAL, trick, trick, USUAL):
        reader.check(written.encode(), models[:1])
    assert reader.reused


def test_the_limit_on_values_counts_those_of_the_prefix(models):
    def body(turns):
        turn = [says("user", "Hello.", extra=[[]] * 20_000), SAID]
        return json.dumps({"model": "m", "messages": turn * turns}).encode()

    reader = Reader("chat")
    reader.warm(body(12), Warnings())

    assert "more than 250000 arrays" in outcome(reader.warm, body(13), models)


def exchange(arguments="{}", output="Rain."):
    return [calls("a", arguments=arguments), result("a", output)]


DENSE = json.dumps({"cells": [[]] * 3_000})
WIDE = ["Rain. " * 2_000, "🌧"]  # joined, each character takes four bytes
SHAPES = {
    "short": ("chat", exchange()),
    "long results": ("chat", exchange(output="Rain ☂" * 300)),
    "dense arguments": ("chat", exchange(DENSE)),
    "long keys": ("chat", [SAID | {"Rain. " * 2_000: 1}, ASK]),
    "joined results": (
        "messages",
        [says("assistant", [use("a")]), says("user", [used("a", list(map(text, WIDE)))])],
    ),
    "joined texts": ("responses", [says("assistant", list(map(text, WIDE))), ASK]),
    "dense actions": (
        "responses",
        [
            {"type": "reasoning", "summary": []},
            {"type": "shell_call", "call_id": "a", "action": DENSE},
            {"type": "shell_call_output", "call_id": "a", "output": "Rain."},
            ASK,
        ],
    ),
}


def memory_left(reader, bodies, models):
    tracemalloc.start()
    for data in bodies:
        outcome(reader.warm, data, models)
    gc.collect()
    taken, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return taken


@pytest.mark.parametrize("shape", SHAPES)
def test_a_prefix_takes_no_more_memory_than_it_is_counted_as(models, shape):
    dialect, turns = SHAPES[shape]
    written = json.dumps(turns)[1:-1]
    each = [written.replace('"a"', f'"call_{at}"') for at in range(70_000 // len(written))]
    field = DIALECTS[dialect].inbound.history.field
    history = ", ".join([json.dumps(ASK), *each])
    data = f'{{"model": "m", "max_tokens": 9, "{field}": [{history}]}}'.encode()

    for model in {model.dialect: model for model in models}.values():
        reader = Reader(dialect)
        outcome(reader.cold, data, [model])
        taken = memory_left(reader, [data], [model])
        assert reader.known.size() / 5 < taken < reader.known.size(), model.dialect


def test_what_was_rendered_before_an_error_is_counted(models):
    clip = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}
    turns = [ASK, *exchange(DENSE) * 6, SAID, says("user", [clip])]
    reader, data = Reader("chat"), json.dumps({"model": "m", "messages": turns}).encode()
    prompt = reader.warm(data, Warnings())
    before = reader.known.size()
    model = next(model for model in models if model.dialect == "messages")

    with pytest.raises(RequestError, match="cannot take"):
        DIALECTS["messages"].outbound.render(prompt, Target(model, 100, Warnings()))

    assert reader.known.size() > 4 * before


def test_a_segment_keeps_nothing_of_tools_that_have_been_replaced(short_segments, models):
    def body(turns):
        tool = {"type": "function", "name": "weather", "description": f"Turn {turns}."}
        tools = [{"type": "namespace", "name": "sky" * 20_000, "tools": [tool]}]
        history = [ASK, *[says("assistant", "Rain. " * 30), ASK] * turns]
        return json.dumps({"model": "m", "input": history, "tools": tools}).encode()

    reader, bodies = Reader("responses"), [body(turns) for turns in range(1, 20)]
    [*_, model] = (model for model in models if model.dialect == "responses")
    outcome(reader.cold, bodies[0], [model])

    assert memory_left(reader, bodies, [model]) < reader.known.size()
