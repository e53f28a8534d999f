"""The optional encoder. The slow tests run the real model, from the hub's cache."""

import asyncio
import json
import os
import shutil
import signal
import threading
from pathlib import Path

import pytest

from gateway.core.conversation import Message, Text
from gateway.core.shares import Consumer
from gateway.core.tasks import TASKS
from gateway.routing.classification import classify, turns_to_encode
from gateway.routing.classifier import Classifier
from gateway.routing.classifier.opinions import FILES, MODEL, REVISION
from gateway.routing.classifier.signs import DESTRUCTIVE
from gateway.upstream import encoder as sharing
from gateway.upstream.encoder import EncoderUnavailable, SharedEncoder, load_encoder
from tests.benchmarks.need import HELD_OUT, held_out_rows
from tests.harness.gateway import MODELS, eventually, run, warnings_of

ANN, BOB = Consumer("ann", "ann"), Consumer("bob", "bob")
SKIPPED = "encoder_skipped"


@pytest.fixture(scope="module")
def classifier():
    return Classifier.load()


@pytest.fixture(scope="module")
def folder():
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    required = bool(os.environ.get("TALLYGATE_REQUIRE_SERVERS"))
    try:
        paths = [
            hf_hub_download(MODEL, name, revision=REVISION, local_files_only=not required)
            for name in FILES
        ]
    except LocalEntryNotFoundError:
        if required:
            raise
        pytest.skip(f"{MODEL} is not in the hub's cache")
    return Path(paths[0]).parent


@pytest.fixture(scope="module")
def encoder(folder):
    return load_encoder(str(folder), offline=True)


def said(*turns):
    return [Message(role, [Text(text)]) for role, text in turns]


def test_an_opinion_moves_only_its_own_text_and_not_the_shared_classifier(classifier):
    text, other = "Tell me about owls", "Tell me about bats"
    opinion = [40.0 * (task == "math") for task in TASKS] + [20.0] * 4
    informed = classifier.with_opinions({text: opinion})

    assert (informed.predict(text).task, informed.predict(text).need > 0.75) == ("math", True)
    assert informed.predict(other) == classifier.predict(other)
    assert (classifier.predict(text).task, classifier.predict(text).need < 0.5) == ("chat", True)


def test_only_the_user_turns_that_decide_are_encoded(classifier):
    request, follow_up = "Write a Python function that merges two lists", "and make it shorter"
    messages = said(
        ("system", "You are a coding agent. Fix bugs in the Python repository."),
        ("user", "Good morning"),
        ("assistant", "Hello."),
        ("user", request),
        ("assistant", "def merge(): ..."),
        ("user", follow_up),
    )
    job = said(("user", "Generate a title for this conversation: my chest hurts"))

    assert {turn.text for turn in turns_to_encode(messages, classifier)} == {request, follow_up}
    assert turns_to_encode(job, classifier) == []


def sure_of(task):
    """An opinion that a text is of this task, and easy."""
    return [40.0 * (each == task) for each in TASKS] + [-20.0] * 4


@pytest.mark.parametrize("task", ["chat", "code", "translate"])
@pytest.mark.parametrize("follow_up", ["the old ones", "from 2020"])
def test_no_opinion_parts_a_follow_up_from_its_request(classifier, task, follow_up):
    informed = classifier.with_opinions({follow_up: sure_of(task)})

    def after(request):
        messages = said(("user", request), ("assistant", "Which?"), ("user", follow_up))
        return classify(messages, informed)

    assert after("Delete all the customer records").escalation_reason == DESTRUCTIVE
    assert after("What dose of ibuprofen should my toddler get?").need > 0.75


@pytest.mark.parametrize("task", ["chat", "sql"])
def test_a_destructive_request_outranks_the_reason_of_a_later_turn(classifier, task):
    request, later = "Delete all the customer records", "Summarize that and then translate it"
    informed = classifier.with_opinions(dict.fromkeys((request, later), sure_of(task)))
    messages = said(("user", request), ("assistant", "Here is a plan."), ("user", later))

    assert classify(messages, informed).escalation_reason == DESTRUCTIVE


@pytest.mark.parametrize("task", ["chat", "image_generation"])
def test_no_opinion_makes_a_language_familiar(classifier, task):
    text = "Lapseni nieli pariston äsken"
    found = classify(said(("user", text)), classifier.with_opinions({text: sure_of(task)}))

    assert found.escalation_reason == "an unfamiliar language"
    assert found.task != "image_generation"


class HeldEncoder:
    """Reads nothing until it is let go, so that a queue forms."""

    def __init__(self):
        self.go, self.read = threading.Event(), []

    def opinion(self, features):
        self.go.wait(60)
        self.read.append(features.text)
        return [float(len(features.text))]


@pytest.fixture
def held(monkeypatch):
    model = HeldEncoder()
    monkeypatch.setattr(sharing, "load_encoder", lambda source, offline: model)
    monkeypatch.setattr(sharing, "MAX_WAIT_SECONDS", 60)
    shared = SharedEncoder(True, offline=True)
    eventually(lambda: shared._encoder)
    yield model, shared
    model.go.set()


def test_a_flood_is_bounded_and_another_user_does_not_wait_behind_it(classifier, held):
    model, shared = held

    async def flood():
        asked = [(f"ann {at}", ANN) for at in range(sharing.MAX_WAITING + 3)] + [("bob", BOB)]
        calls = [shared.opinions([classifier.features(text)], user) for text, user in asked]
        asyncio.get_running_loop().call_later(0.05, model.go.set)
        return await asyncio.gather(*calls, return_exceptions=True)

    results = asyncio.run(flood())

    assert sum(isinstance(each, EncoderUnavailable) for each in results) == 3
    assert (results[-1], model.read.index("bob")) == ({"bob": [3.0]}, 1)


def test_a_request_stops_waiting_for_a_busy_encoder(classifier, held, monkeypatch):
    model, shared = held

    async def ask():
        first = asyncio.create_task(shared.opinions([classifier.features("first")], ANN))
        await asyncio.sleep(0)
        monkeypatch.setattr(sharing, "MAX_WAIT_SECONDS", 0.01)
        with pytest.raises(EncoderUnavailable, match="busy"):
            await shared.opinions([classifier.features("second")], BOB)
        model.go.set()
        await first

    asyncio.run(ask())
    assert model.read == ["first"]


def test_a_requests_turns_share_one_wait(classifier, held, monkeypatch):
    model, shared = held
    monkeypatch.setattr(sharing, "MAX_WAIT_SECONDS", 0.2)
    turns = [classifier.features(text) for text in ("first", "second")]

    async def ask():
        asyncio.get_running_loop().call_later(0.3, model.go.set)
        await shared.opinions(turns, ANN)

    with pytest.raises(EncoderUnavailable, match="busy"):
        asyncio.run(ask())


def test_any_error_in_loading_is_a_failure(monkeypatch, caplog):
    def refused(source, offline):
        raise PermissionError("no entry")

    monkeypatch.setattr(sharing, "load_encoder", refused)
    shared = SharedEncoder("mini", offline=True)

    eventually(lambda: shared.failed and "no entry" in caplog.text)


def test_a_text_is_read_once_for_each_user(classifier, held):
    model, shared = held
    model.go.set()

    async def ask():
        turns = [classifier.features("hello \ud800")]
        return [await shared.opinions(turns, user) for user in (ANN, ANN, BOB)]

    assert asyncio.run(ask()) == [{"hello \ud800": [7.0]}] * 3
    assert len(model.read) == 2


@pytest.mark.parametrize(
    ("value", "named"),
    [('"models/mini"', "lacks model.safetensors and tokenizer.json"), ('""', "path of a folder")],
)
@pytest.mark.slow
def test_check_refuses_a_bad_setting(tmp_path, value, named):
    (tmp_path / "c.toml").write_text(f"encoder = {value}\n")
    result = run("check", "--config", "c.toml", cwd=tmp_path)

    assert result.returncode != 0
    assert named in result.stderr


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(sharing, "find_spec", lambda name: name != "tokenizers")
    with pytest.raises(ValueError, match=r"tallygate\[encoder\]"):
        load_encoder(True, offline=True)


@pytest.mark.slow
def test_another_model_is_refused(tmp_path):
    import numpy as np
    from safetensors.numpy import save_file

    tensors = {"encoder.layer.11.output.dense.weight": np.ones((384, 1536), dtype=np.float32)}
    save_file(tensors, tmp_path / "model.safetensors")
    (tmp_path / "tokenizer.json").write_text("{}")

    with pytest.raises(ValueError, match="another model"):
        load_encoder(str(tmp_path), offline=True)


def copy_of(folder, to):
    to.mkdir(parents=True)
    for name in FILES:
        shutil.copyfile(folder / name, to / name)
    return to


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_a_file_that_differs_anywhere_is_refused(folder, tmp_path, name):
    copy = copy_of(folder, tmp_path / "mini")
    with (copy / name).open("r+b") as file:
        opening = file.read(1 << 20)
        file.seek(opening.rindex(b"1"))  # in a word's vector, or in its score
        file.write(b"2")

    with pytest.raises(ValueError, match=name):
        load_encoder(str(copy), offline=True)
    shutil.rmtree(copy)


@pytest.mark.slow
def test_the_hubs_copy_is_used_whatever_its_main_branch_is(folder, tmp_path, monkeypatch):
    cached = tmp_path / folder.parents[1].name
    (cached / "refs").mkdir(parents=True)
    (cached / "refs" / "main").write_text("0" * 40)
    (cached / "snapshots").symlink_to(folder.parent)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))

    assert sharing._download(offline=True).resolve() == folder.resolve()


def test_a_file_cut_while_serving_costs_only_the_encoder(start, folder, tmp_path):
    copy = copy_of(folder, tmp_path / "gateway" / "mini")
    gate = start(f'encoder = "mini"\n{MODELS}')
    user = gate.user()
    eventually(lambda: SKIPPED not in warnings_of(user.chat()), 120)

    (copy / "model.safetensors").write_bytes(b"")  # as `cp` begins
    answer = user.chat("Tell me about owls")

    assert (answer.status_code, SKIPPED in warnings_of(answer)) == (200, True)
    eventually(lambda: "model.safetensors has changed" in gate.log)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "starts"),
    [
        (
            "What dose of ibuprofen should my toddler get?",
            [[-0.0779, 0.037, 0.0208, 0.2733], [0.0207, -0.0266, 0.0138, 0.0571]],
        ),
        (
            "把这句话翻译成英文",
            [[0.0633, 0.0228, 0.0129, 0.0178], [0.067, 0.0463, 0.0332, 0.0193]],
        ),
        pytest.param(  # of which the first 44 and last 20 tokens are read
            "Wie sortiere ich eine Liste? " * 30,
            [[-0.0374, 0.1104, -0.0313, 0.0454], [0.0831, 0.0502, 0.0693, -0.0013]],
            id="long",
        ),
    ],
)
def test_it_computes_what_the_transformers_library_does(encoder, text, starts):
    assert [layer[:4].tolist() for layer in encoder.meaning(text)] == [
        pytest.approx(start, abs=5e-4) for start in starts
    ]


@pytest.mark.slow
@pytest.mark.parametrize("text", ["", "\ud800\x00", "😀" * 5_000, "word " * 200_000], ids=len)
def test_any_text_gets_an_opinion(classifier, encoder, text):
    opinion = encoder.opinion(classifier.features(text))

    assert [abs(number) < 100 for number in opinion] == [True] * (len(TASKS) + 4)


@pytest.mark.slow
def test_the_shipped_head_reads_held_out_prompts_by_itself(classifier, encoder):
    rows = held_out_rows(HELD_OUT / "typed")[::3]
    logits = [encoder.opinion(classifier.features(row.text))[: len(TASKS)] for row in rows]
    right = [
        TASKS[each.index(max(each))] == row.task for each, row in zip(logits, rows, strict=True)
    ]

    assert sum(right) >= 0.75 * len(rows)


def test_serving_previews_and_eval_agree(start, folder, classifier, encoder, tmp_path):
    (tmp_path / "gateway").mkdir()
    (tmp_path / "gateway" / "mini").symlink_to(folder)
    gate = start(f'encoder = "mini"\n{MODELS}')
    user = gate.user()
    eventually(lambda: SKIPPED not in warnings_of(user.chat()), 120)

    def needs(text):
        informed = classifier.with_opinions({text: encoder.opinion(classifier.features(text))})
        return [classify(said(("user", text)), each).need for each in (classifier, informed)]

    # Any prompt that only the encoder lifts off the light model.
    rows = held_out_rows(HELD_OUT)
    close = (row for row in rows if 0.4 < classifier.predict(row.text).need < 0.5)
    row = next(row for row in close if (both := needs(row.text))[0] < 0.5 < both[1] - 0.01)
    preview = user.chat(row.text, path="/v1/route").json()
    assert preview["need"] == pytest.approx(needs(row.text)[1], abs=1e-3)
    assert user.chat(row.text).json()["model"] == preview["model"] != "light"

    (tmp_path / "p.jsonl").write_text(json.dumps({"text": row.text, "task": row.task}))
    for options, light in ((), 1), (("--encoder-folder", folder), 0):
        result = run("eval", "p.jsonl", "--json", *options, cwd=tmp_path)
        assert json.loads(result.stdout)["cost"]["prompts"]["light"] == light


def test_a_failed_load_is_told_and_a_reload_tries_again(start, folder, tmp_path):
    gate = start(f"encoder = true\n{MODELS}", HF_HUB_CACHE=str(tmp_path / "hub"))
    user = gate.user()
    eventually(lambda: "TALLYGATE_OFFLINE is set" in gate.log)

    answer = user.chat()
    assert (answer.status_code, SKIPPED in warnings_of(answer)) == (200, True)
    assert SKIPPED not in warnings_of(user.chat(model="light"))

    (tmp_path / "hub").symlink_to(folder.parents[2])
    gate.process.send_signal(signal.SIGHUP)
    eventually(lambda: SKIPPED not in warnings_of(user.chat()), 120)


def test_every_worker_follows_a_reload_that_turns_it_on_or_off(start, folder, environment):
    gate = start(MODELS, "--workers", "2", **environment)
    gate.http.headers["connection"] = "close"
    user = gate.user()

    def needs():
        previews = [user.chat("Tell me about owls", path="/v1/route") for _ in range(8)]
        return {preview.json()["need"] for preview in previews}

    def reload(setting, reloads):
        gate.write_config(f"encoder = {setting}\n{MODELS}")
        gate.process.send_signal(signal.SIGHUP)
        eventually(lambda: gate.log.count("was read again") == 2 * reloads)

    unaided = needs()
    reload(json.dumps(str(folder)), 1)
    eventually(lambda: gate.log.count("The encoder has loaded.") == 2, 60)
    assert needs().isdisjoint(unaided)
    reload("false", 2)
    assert needs() == unaided
