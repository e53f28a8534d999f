import json
from itertools import product
from pathlib import Path

import pytest

from gateway.core.tasks import TASKS
from gateway.routing.classifier import Classifier
from gateway.routing.classifier.labelled import Labelled
from gateway.routing.classifier.weights import LANES, SHIPPED, Weights

pytest.importorskip("scipy", reason="training needs the `train` extra")

import numpy as np

from gateway.routing.classifier.training import assign_folds, corpus, fitting

pytestmark = pytest.mark.slow

TEAMS = ["north", "south", "east", "west", "retail", "online", "export", "trade", "kiosk", "field"]
JARGON = [
    {"text": text.format(team), "task": task}
    for team in TEAMS
    for text, task in [
        ("Tell me the zorblat for {}", "sql"),
        ("What is the {} zorblat?", "sql"),
        ("Any news on the zorblat in {}?", "sql"),
        ("Say hi to the {} team", "chat"),
        ("Good morning from {}", "chat"),
    ]
]


@pytest.fixture
def run(tmp_path, tallygate, monkeypatch):
    monkeypatch.setattr(fitting, "_STEPS", 20)

    def invoke(rows, *options, out="mine.weights"):
        save(tmp_path / "rows.jsonl", rows)
        return tallygate("train", "rows.jsonl", "--out", out, *options)

    return invoke


def save(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))


def test_a_small_file_teaches_its_jargon_and_other_tasks_are_not_forgotten(run, tmp_path):
    result = run(JARGON)
    assert "Accuracy on prompts held out" in result.stdout
    mine, question = Classifier.load(tmp_path / "mine.weights"), "What is the zorblat for Spain?"
    assert Classifier.load().predict(question).task == "chat"
    assert mine.predict(question).task == "sql"
    assert mine.predict("Translate into Greek: see you").task == "translate"
    assert mine.predict("用Rust写一个线程池").task == "code"


@pytest.mark.parametrize("given", ["need", "outcomes"])
def test_need_is_learnt_from_a_column_or_from_outcomes(run, tmp_path, given):
    texts = {f"What is the {it} for {team}?": it for team in TEAMS for it in ("zorblat", "menu")}
    if given == "need":
        levels = {"zorblat": "Strong", "menu": "light"}
        result = run([{"text": t, "task": "chat", "need": levels[it]} for t, it in texts.items()])
    else:
        outcomes = [{"text": t, "weak": int(it == "menu"), "strong": 1} for t, it in texts.items()]
        save(tmp_path / "outcomes.jsonl", outcomes)
        result = run(JARGON[3:5], "--outcomes", "outcomes.jsonl")
    assert result.returncode == 0
    mine, question = Classifier.load(tmp_path / "mine.weights"), "What is the {} for Spain?"
    assert Classifier.load().predict(question.format("zorblat")).need < 0.5
    assert mine.predict(question.format("menu")).need < 0.5
    assert mine.predict(question.format("zorblat")).need > 0.5


def test_word_vectors_give_an_unseen_word_the_weights_of_its_synonym(run, tmp_path):
    vectors = np.random.default_rng(0).normal(size=(300, 16))
    vectors[1] = vectors[0]
    words = ["translate", "zorblify", *("q" + "".join(p) for p in product("abcdefg", repeat=3))]
    shares = [1e-5] * 300
    np.savez(tmp_path / "w.npz", words=words[:300], shares=shares, vectors=vectors, unread=["xo"])
    save(tmp_path / "outcomes.jsonl", [{"text": "hi", "weak": 1, "strong": 1}])
    options = ("--from-scratch", "--outcomes", "outcomes.jsonl", "--words")
    assert "not a file made by" in run(JARGON[:9], *options, "outcomes.jsonl").stderr
    assert run(JARGON[:9], *options, "w.npz").returncode == 0
    mine = Weights.load(tmp_path / "mine.weights")
    rows = np.frombuffer(mine.rows, "<i2").reshape(-1, LANES)[len(mine.features) :]
    assert mine.groups[rows[:, TASKS.index("translate")].argmax()] == "zorblify"
    assert not Classifier(mine).predict("xo xo").readable


def test_a_single_row_trains_but_claims_no_accuracy(run):
    result = run(JARGON[:1])
    assert result.returncode == 0
    assert "Too few prompts" in result.stdout


def test_training_from_scratch_learns_difficulty_from_outcomes(run, tmp_path):
    outcomes = [
        {"text": f"Tell me about {subject}", "weak": weak, "strong": 1}
        for subject, weak in [("jazz", 0), ("sleep", 1)] * 100
    ]
    save(tmp_path / "outcomes.jsonl", outcomes)
    assert run(JARGON[:9], "--from-scratch", "--outcomes", "outcomes.jsonl").returncode == 0
    mine = Classifier.load(tmp_path / "mine.weights")
    jazz, sleep = (mine.gain(mine.predict(f"Tell me about {it}")) for it in ("jazz", "sleep"))
    assert jazz > sleep + 0.1


@pytest.mark.parametrize(
    ("rows", "options", "out", "message"),
    [
        ([{"text": "hi", "task": "banter"}], [], "mine.weights", "line 1: unknown task"),
        ([{"text": "hi", "task": "chat", "need": 0}], [], "mine.weights", "line 1: `need` must be"),
        (JARGON, ["--words", "rows.jsonl"], "mine.weights", "needs --from-scratch"),
        (JARGON, ["--from-scratch"], "mine.weights", "needs --outcomes"),
        (JARGON, ["--base", "rows.jsonl"], "mine.weights", "not a weights file"),
        (JARGON, [], "absent/mine.weights", "a folder that exists"),
        (JARGON, [], "rows.jsonl", "overwrite an input"),
    ],
)
def test_bad_input_is_refused_before_training(run, tmp_path, rows, options, out, message):
    result = run(rows, *options, out=out)
    assert result.returncode == 2
    assert message in result.stderr
    assert not (tmp_path / "mine.weights").exists()


def test_validation_never_splits_a_source():
    rows = [Labelled(f"text {number}", "chat", f"source {number % 7}") for number in range(70)]
    assert len(set(zip((row.source for row in rows), assign_folds(rows), strict=True))) == 7


def test_the_shipped_weights_were_trained_with_the_current_cues():
    assert Weights.load(SHIPPED).cues == corpus.cues()


def test_no_held_out_prompt_is_trained_on():
    files = list((Path(__file__).parents[1] / "benchmarks").glob("*_prompts/*.txt"))
    held_out = {text.lower() for path in files for _, text in corpus.headed_lines(path)}
    assert held_out
    assert held_out.isdisjoint(row.text.lower() for row in corpus.own_prompts([]))
