"""`tallygate calibrate` with prompts: trying them, scoring the answers, paying and resuming."""

import json
import signal
import subprocess
import threading
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from itertools import product

import pytest

from gateway.cli.calibrate.live import grading
from gateway.cli.replay.cases import CHAT_PATH, Case, prompt_of
from gateway.core.conversation import Call, Message, Text
from tests.harness.gateway import TALLYGATE, clean_environment, eventually
from tests.harness.provider import answer, status
from tests.safeguards.agent import model

pytestmark = pytest.mark.slow

ROUTE = '[routes.r]\nmodels = ["light", "flagship"]\nstrategy = "task"\n'
NAMES = ("Ada", "Bo", "Cy", "Di", "Ed", "Flo")
THINGS = ("apples", "pears", "plums", "figs")
# The light model knows one topic, and nothing but a fit could tell which.
EASY = [f"Which colour are the {t} in the orchard of {n}?" for n, t in product(NAMES, THINGS)]
HARD = [f"Which colour are the {t} on the ship of {n}?" for n, t in product(NAMES, THINGS)]
PROMPTS = EASY + HARD


def knowing(request, body):
    asked = body["messages"][-1]["content"]
    if body["model"] == "standard":  # the judge
        is_right = "green" in json.loads(asked)["answer"]
        return answer(f"It is plain enough.\nScore: {0.9 if is_right else 0.1}")(request, body)
    knows = body["model"] == "flagship" or "orchard" in asked
    return answer(f"Let me think.\nThey are {'green' if knows else 'blue'}.")(request, body)


@pytest.fixture
def gate(gate, provider):
    gate.configure(ROUTE)
    provider.always(knowing)
    yield gate
    gate.admin("DELETE", "/fits/r")


@pytest.fixture
def file(tmp_path):
    def file(prompts=PROMPTS, **fields):
        path = tmp_path / "prompts.jsonl"
        path.write_text("".join(json.dumps({"prompt": each} | fields) + "\n" for each in prompts))
        return path

    return file


@pytest.fixture
def command(gate, tallygate):
    return partial(tallygate, "calibrate", "--route", "r", TALLYGATE_URL=gate.url)


@pytest.fixture
def calibrate(command):
    def calibrate(*arguments, code=0):
        done = command(*arguments, "--yes", "--json")
        assert done.returncode == code, done.stderr
        return json.loads(done.stdout) | {"notes": done.stderr}

    return calibrate


def asked(provider):
    return Counter((seen.model, seen.body["messages"][-1]["content"]) for seen in provider.seen)


def spent(gate, found):
    return sum(Decimal(row["cost_usd"]) for row in gate.rows(user=found["run"]["user"]))


def exported(path):
    return {row["text"]: row for row in map(json.loads, path.read_text().splitlines())}


def test_expected_answers_fit_a_route_and_the_ledger_has_the_cost(
    calibrate, gate, user, provider, file, tmp_path
):
    scores = tmp_path / "scores.jsonl"
    found = calibrate(file(expected="green", source="fruit"), "--export", scores)

    assert asked(provider) == Counter(product(("light", "flagship"), PROMPTS))
    assert spent(gate, found) == Decimal(found["run"]["cost_usd"]) == 48 * Decimal("0.00062")
    assert found["run"]["user"] not in str(gate.get("/users", limit=1000))
    assert found["stored"] and "90 of 96 done" in found["notes"]
    for text, suited in ((EASY[0], "light"), (HARD[0], "flagship")):
        assert user.chat(text, "r", path="/v1/route").json()["model"] == suited
    row = exported(scores)[HARD[0]]
    assert row["outcomes"]["light"] == {
        "score": 0,
        "input_tokens": 10,
        "output_tokens": 5,
        "cost": 0.00002,
    }
    assert row["source"] == "fruit" and calibrate("--outcomes", scores)["stored"]


def test_a_judge_scores_free_text_without_knowing_who_wrote_it(
    calibrate, gate, provider, file, tmp_path
):
    found = calibrate(file(), "--judge", "standard", "--export", "s", "--parallel", 1)

    rows = exported(tmp_path / "s")
    assert [rows[text]["outcomes"]["light"]["score"] for text in (EASY[0], HARD[0])] == [0.9, 0.1]
    judged = [text for name, text in asked(provider).elements() if name == "standard"]
    assert len(judged) == len(EASY) + 2 * len(HARD)  # the same answer is judged once
    assert not any("flagship" in text or "light" in text for text in judged)
    assert found["stored"] and spent(gate, found) == Decimal(found["run"]["cost_usd"])


def test_nothing_is_sent_or_written_on_a_dry_run_or_without_consent(
    command, calibrate, provider, file, tmp_path
):
    prompts = file(expected="green")
    likely = calibrate(prompts, "--dry-run")["run"]["likely_cost_usd"]
    declined = command(prompts, input="n\n")

    assert 48 * 400 * 2 < Decimal(likely["light"]) * 10**6 < 48 * (400 * 2 + 40)
    assert declined.returncode == 1 and "48 prompts on 2 models will likely" in declined.stderr
    assert not provider.seen and list(tmp_path.iterdir()) == [prompts]


def test_a_budget_stops_a_run_and_the_next_pays_for_nothing_twice(calibrate, gate, provider, file):
    prompts = file(expected="green", max_tokens=20)
    first = calibrate(prompts, "--budget", "0.008", code=3)

    assert first["run"]["stopped"] == "budget" and 0 < spent(gate, first) <= Decimal("0.008")
    assert {text in EASY for _, text in asked(provider)} == {True, False}  # not the file's order
    second = calibrate(prompts, "--budget", "0.018", code=0)
    assert second["run"]["stopped"] == "budget" and second["stored"]
    calibrate(prompts)
    assert "no model is called" in calibrate(prompts)["notes"]
    assert asked(provider) == Counter(product(("light", "flagship"), PROMPTS))


@pytest.mark.parametrize(("how", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_run_that_is_ended_goes_on_where_it_was(calibrate, gate, provider, file, how, code):
    prompts, release = file(expected="green"), threading.Event()
    provider.next(*[knowing] * 10, answer("Green.", wait=release))
    arguments = [TALLYGATE, "calibrate", prompts, "--route", "r", "--yes", "--parallel", "1"]
    environment = clean_environment(TALLYGATE_URL=gate.url)
    with subprocess.Popen(arguments, env=environment, stderr=subprocess.PIPE, text=True) as process:
        eventually(lambda: len(provider.seen) == 11)
        process.send_signal(how)
        next((line for line in process.stderr if "Waiting" in line), None)
        release.set()
        process.communicate()
    assert process.returncode == code and gate.admin("GET", "/fits/r").status_code == 404
    saved = prompts.with_name("prompts.r.answers.jsonl")
    with saved.open("a") as cut:
        cut.write('{"type":"answer","ke')

    assert "1 broken line" in calibrate(prompts)["notes"]
    assert len(provider.seen) == 96 + (how == signal.SIGKILL)
    assert "no model is called" in calibrate(prompts)["notes"]
    assert saved.stat().st_mode & 0o077 == 0


def test_saved_answers_serve_only_the_same_request_to_the_same_model(
    calibrate, gate, provider, file
):
    calibrate(file(expected="green"))

    def calls(*arguments, code=0, **fields):
        provider.seen.clear()
        calibrate(file(**{"expected": "green"} | fields), *arguments, code=code)
        return Counter(provider.models)

    assert calls(expected="are green") == {}
    assert calls("--judge", "standard").keys() == {"standard"}
    assert calls(temperature=0) == {"light": 48, "flagship": 48}
    gate.change("PATCH", "/models/light", {"upstream": "newer"})
    assert calls() == {"newer": 48}


def test_a_trial_gets_the_routes_instructions_and_obeys_its_rules(calibrate, gate, provider, file):
    rules = '[{ keywords = ["salary"], route = "private" }, { keywords = ["hi"], reply = "No." }]'
    gate.configure(model("local") + '[routes.private]\nmodels = ["local"]')
    gate.configure(f'{ROUTE}system = "Be brief."\ndefaults = {{ top_p = 0.5 }}\nrules = {rules}')
    found = calibrate(file([*PROMPTS, "My salary?", "hi"], expected="green"))

    assert {text for _, text in asked(provider)} == set(PROMPTS)
    assert (provider.last["messages"][0]["content"], provider.last["top_p"]) == ("Be brief.", 0.5)
    assert found["run"]["failed"] == {"light": 2, "flagship": 2}


def test_a_failure_is_no_score_and_no_other_model_stands_in(
    calibrate, gate, provider, file, tmp_path
):
    gate.change("PATCH", "/models/light", {"fallbacks": ["standard"]})
    provider.next(status(400), model="light")
    prompts = file(expected="green")
    found = calibrate(prompts, "--export", "s")

    assert "light failed on 1 prompt" in found["notes"] and "standard" not in provider.models
    assert sum("light" in row["outcomes"] for row in exported(tmp_path / "s").values()) == 47
    assert calibrate(prompts)["run"]["failed"] == {} and len(provider.seen) == 97


def test_a_judge_that_gives_no_scores_ends_the_run(calibrate, provider, file):
    provider.always(answer("Quite good."), model="standard")
    found = calibrate(file(), "--judge", "standard", "--parallel", 1, code=1)

    assert "no score from 0 to 1 in 'Quite good.'" in found["notes"]
    assert len(provider.seen) == 20 and found["run"]["stopped"] == "failed"


def test_captures_are_those_of_the_route_and_never_an_earlier_runs(calibrate, gate, provider):
    gate.configure(model("local") + '[routes.private]\nmodels = ["local"]')
    rule = '{ keywords = ["lawsuit"], route = "private" }'
    gate.configure(f"{ROUTE}capture = true\nrules = [{rule}]")
    since, user = datetime.now(UTC).isoformat(), gate.user(capture=True)
    for text in PROMPTS[1:]:
        user.chat(text, "r")
    user.request("POST", "/v1/responses", {"model": "r", "input": PROMPTS[0]})
    user.chat("My lawsuit?", "r")
    user.chat("My diary?", "local")
    eventually(lambda: len(gate.get("/requests", user=user.name, limit=99)["data"]) == 50)
    paid = user.spent()
    arguments = ("--judge", "standard", "--since", since, "--limit", 60)

    found = calibrate(*arguments)
    assert (found["run"]["prompts"], found["stored"], user.spent()) == (48, True, paid)
    assert "reference" not in provider.last["messages"][-1]["content"]
    assert "no model is called" in calibrate(*arguments)["notes"]
    assert calibrate(*arguments, "--any-route", "--dry-run")["run"]["prompts"] == 50


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--limit", 19], "needs 20 prompts"),
        (["--judge", "standrd"], "did you mean `standard`"),
        (["--only", "light"], "2 to 64 models"),
        (["--only", "light", "--only", "standard"], "r has no chat model 'standard'"),
        (["--user", "ann"], "not a file's"),
        (["--answers", "prompts.jsonl"], "is not a file of answers"),
        (["--answers", "none/a"], "cannot be written"),
        (["--export", "prompts.jsonl"], "would overwrite"),
        (["--outcomes", "prompts.jsonl"], "takes no prompts"),
        (["--judge", "light", "--contains"], "no use with --judge"),
    ],
)
def test_a_mistake_is_named_before_anything_is_spent(command, provider, file, arguments, cause):
    done = command(file(expected="green"), *arguments, "--yes")
    assert (done.returncode, provider.seen) == (2, []) and cause in done.stderr


def test_prompts_that_nothing_could_score_are_not_sent(command, provider, file):
    assert "no expected answer and no --judge" in command(file(), "--yes").stderr
    assert "name a model with --judge" in command("--yes").stderr and not provider.seen


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        ("42", "6 × 7 is 42.", "Not 42, but 43."),
        ("1200", "So she has **$1,200.00**\n\nHope it helps!", "1,200 less 5 is 1195"),
        ("-3", "x = -3", "It is 5-3"),
        ("B", "A good guess is (B).", "B is tempting.\nIt is C, I think."),
        ("A", "A is right.", "A dog would say B"),
        ("Paris", "Not Lyon.\nIt is Paris.\n---", "Paris is large.\nBut it is Lyon."),
        ("巴黎", "首都是巴黎。", "首都是里昂。"),
        ('{"a": 1}', '```json\n{ "a": 1 }\n```', '{"a": 2}'),
    ],
)
def test_an_answer_is_right_by_its_conclusion(expected, right, wrong):
    prompt = prompt_of(CHAT_PATH, {"messages": [{"role": "user", "content": "?"}]})
    case = Case(id="", path="", prompt=prompt, expected=[Message("assistant", [Text(expected)])])

    def is_right(*parts):
        return grading.ends_as_expected(case, Message("assistant", [*parts]), contains=False)

    assert is_right(Text(right)) and not is_right(Text(wrong))
    assert not is_right(Text(right), Call("1", "find", "{}")) and not is_right()


@pytest.mark.parametrize(
    ("verdict", "score"),
    [
        ("Fine.\n**Score:** 0.75.", 0.75),
        ('It says "Score: 1", but is wrong.\nScore: 0', 0),
        ('{"score": 1}', 1),
        ("Score: 8/10", 0.8),
        ("Score: 0,5", 0.5),
        ("0.3\n", 0.3),
        ("Score: 8", None),
        ("Score: -1", None),
        ("It has 1 mistake.", None),
        ("", None),
    ],
)
def test_a_verdict_gives_its_last_score_or_none(verdict, score):
    assert grading.score_in(verdict) == score
