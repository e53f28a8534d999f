"""`tallygate calibrate --outcomes`, and what a fit does to its route."""

import json
import sqlite3
from contextlib import closing
from random import Random
from xml.etree import ElementTree

import pytest

from tests.harness import outcomes
from tests.harness.gateway import ADMIN_KEY, MODELS
from tests.harness.outcomes import ROUTE, fit_route, preview, qualities, rows, write

pytestmark = pytest.mark.slow

COOK, SAIL = (outcomes.prompt(topic, Random(99)) for topic in ("cooking", "sailing"))


@pytest.fixture
def calibrate(gate, tallygate, tmp_path):
    gate.change("PUT", "/routes/fitted", ROUTE)

    def calibrate(content, *options, route="fitted", input=""):
        file = tmp_path / "outcomes.jsonl"
        file.write_bytes(content) if isinstance(content, bytes) else write(file, content)
        source = ["--outcomes", file] if content else []
        variables = {"TALLYGATE_URL": gate.url, "TALLYGATE_ADMIN_KEY": ADMIN_KEY}
        return tallygate("calibrate", *source, "--route", route, *options, input=input, **variables)

    return calibrate


def test_a_fit_routes_the_next_request_until_it_is_removed(gate, user, provider, calibrate):
    before = preview(user, SAIL)

    assert calibrate(rows(), "--yes").returncode == 0
    assert provider.models == [] and user.rows() == []
    for text in (COOK, SAIL):
        user.chat(text, "fitted").raise_for_status()
    assert provider.models == ["light", "standard"]
    assert preview(user, SAIL, "auto")["candidates"] == before["candidates"]

    assert calibrate([], "--remove").returncode == 0
    assert preview(user, SAIL) == before
    assert calibrate([], "--remove").returncode == 1


def test_the_dial_runs_from_the_cheapest_to_the_best(gate, user, calibrate):
    calibrate(rows(), "--yes")
    for dial, model in ((0, "light"), (1, "standard")):
        gate.change("PATCH", "/routes/fitted", {"quality": dial})
        assert preview(user, SAIL)["model"] == model


def test_the_default_dial_pays_for_every_large_gain(user, calibrate):
    calibrate(
        rows(score=lambda topic, model, _: topic == "cooking" or model == "flagship"), "--yes"
    )
    for topic, model in (("cooking", "light"), ("sailing", "flagship")):
        prompts = [outcomes.prompt(topic, Random(seed)) for seed in range(90, 110)]
        assert {preview(user, text)["model"] for text in prompts} == {model}


def test_costs_come_from_the_measured_length_of_answers(user, calibrate):
    calibrate(rows(), "--yes")

    def cost(**more):
        found = preview(user, COOK, **more)["candidates"]
        return next(float(each["cost_usd"]) for each in found if each["model"] == "flagship")

    assert cost() - cost(max_tokens=40) == pytest.approx(60 * 100e-6)


def test_an_unfamiliar_prompt_gets_the_averages(gate, user, calibrate):
    calibrate(rows(), "--yes")
    averages = {name: each["quality"] for name, each in gate.get("/fits/fitted")["models"].items()}

    far = "Which keel of thought did Rawls follow, when he wrote of justice as fairness?"
    assert qualities(user, far) == pytest.approx(averages, abs=1e-4)
    near = [qualities(user, outcomes.prompt("sailing", Random(seed))) for seed in range(90, 110)]
    assert sum(each["light"] for each in near) / 20 == pytest.approx(0.1, abs=0.1)


def test_a_table_a_named_task_and_a_destructive_request_come_before_the_fit(gate, user, calibrate):
    calibrate(rows(), "--yes")
    assert preview(user, COOK, headers={"x-tallygate-task": "sql"})["model"] == "flagship"

    table = {preview(user, COOK)["task"]: "flagship"}
    gate.change("PATCH", "/routes/fitted", {"tasks": table})
    assert preview(user, COOK)["model"] == "flagship"

    gate.change("PUT", "/routes/fitted", ROUTE | {"quality": 0})
    assert preview(user, f"Delete all rows from the users table. {COOK}")["model"] != "light"


def test_the_report_is_of_held_out_prompts(calibrate, tmp_path):
    done = calibrate(rows(), "--dry-run", "--json", "--plot", "plot.svg")
    found = json.loads(done.stdout)

    assert (done.returncode, found["stored"], found["best_model"]) == (0, False, "standard")
    light = [row["outcomes"]["light"]["score"] for row in rows()]
    assert found["models"][0] == pytest.approx(
        {"model": "light", "quality": sum(light) / 200, "cost_usd": 220e-6}
    )
    costs = found["cost_near_best_usd"]
    assert costs["fitted"] < 0.75 * costs["models"]
    # Without a topic's own prompts, nothing tells the fit who is good at it.
    assert found["curves"]["new_sources"][10]["quality"] < 0.7
    texts = {each.text for each in ElementTree.parse(tmp_path / "plot.svg").iter()}
    assert {"light", "standard", "flagship", "— fitted", "— unfitted"} <= texts


@pytest.mark.parametrize(
    "score",
    [lambda *_: 1, lambda _, model, luck: Random(f"{model}{luck}").random() < 0.5],
    ids=["equal", "noise"],
)
@pytest.mark.parametrize("copies", [1, 5])
def test_a_fit_that_is_no_better_is_refused_and_the_old_one_stays(gate, calibrate, score, copies):
    calibrate(rows(), "--yes")
    old = gate.get("/fits/fitted")

    done = calibrate(rows(score=score) * copies, "--yes")

    assert done.returncode == 1 and "no better" in done.stderr
    assert gate.get("/fits/fitted") == old


def test_a_fit_that_only_spends_more_is_refused(calibrate):
    content = rows(score=lambda _, model, __: model != "light")
    assert "no better" in calibrate(content, "--yes").stderr


@pytest.mark.parametrize(("typed", "stored"), [("y\n", True), ("n\n", False), ("", False)])
def test_it_asks_before_it_stores(gate, calibrate, typed, stored):
    done = calibrate(rows(), input=typed)
    assert "* fitted" in done.stdout and done.returncode == (not stored)
    assert gate.admin("GET", "/fits/fitted").is_success == stored


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ({"text": " ", "outcomes": {}}, "text"),
        ({"text": "Hi"}, "outcomes"),
        ({"text": "Hi", "outcomes": {"light": {"score": 7}}}, "<= 1"),
        ({"text": "Hi", "outcomes": {"light": {"score": "nan"}}}, "score"),
        ({"text": "Hi", "outcomes": {"light": {"score": 1, "cost": -1}}}, "cost"),
    ],
)
def test_a_bad_row_is_named(calibrate, row, said):
    done = calibrate([*rows(4), row], "--yes")
    assert done.returncode == 2 and "line 5" in done.stderr and said in done.stderr


def test_a_file_as_powershell_saves_it_is_read(calibrate):
    text = "\r\n".join(map(json.dumps, rows())) + "\r\n\r\n"
    assert calibrate(text.encode("utf-16"), "--yes").returncode == 0


def test_too_few_prompts_and_an_ordered_route_are_refused(gate, calibrate):
    assert "there are 10" in calibrate(rows(10) * 5, "--yes").stderr
    gate.change("PUT", "/routes/listed", {"models": ["light", "standard"]})
    assert 'strategy = "task"' in calibrate(rows(), "--yes", route="listed").stderr
    assert "fitted" in calibrate(rows(), "--yes", route="fited").stderr


def test_what_is_left_out_is_said_and_an_unmeasured_model_comes_last(gate, user, calibrate):
    content = rows()
    for row in content:
        row["outcomes"]["other"] = row["outcomes"].pop("flagship")
    del content[0]["outcomes"]["light"], content[1]["outcomes"]["light"]["output_tokens"]

    notes = calibrate(content, "--yes").stderr

    for said in ("other", "no other can: flagship", "Left out 1 prompt", "400 are assumed"):
        assert said in notes
    gate.change("PATCH", "/routes/fitted", {"quality": 1})
    assert preview(user, COOK)["model"] != "flagship"
    file = {"type": "file", "file": {"file_data": "data:application/pdf;base64,JVBERi0="}}
    assert preview(user, [{"role": "user", "content": [file]}])["model"] == "flagship"


def test_a_name_that_is_given_to_another_model_loses_its_measurements(gate, calibrate):
    calibrate(rows(), "--yes")
    gate.change("PATCH", "/models/standard", {"upstream": "another"})

    assert gate.get("/fits/fitted")["unmeasured"] == ["standard"]
    assert [each["models"] for each in gate.get("/catalog/notices")["data"]] == [["standard"]]


def test_a_fit_goes_with_its_route_and_the_audit_has_no_weights(gate, calibrate):
    calibrate(rows(), "--yes")
    gate.change("DELETE", "/routes/fitted")

    assert gate.get("/fits")["data"] == []
    logged = [each for each in gate.audit() if each["kind"] == "fits"]
    changes = [each["change"] for each in logged]
    assert {change["weights"] for change in changes if "weights" in change} == {"changed"}


def test_a_fit_outlasts_a_restart_and_is_set_aside_if_the_features_change(start):
    gate = start(MODELS)
    fit_route(gate)
    user = gate.user()
    fitted = qualities(user, SAIL)
    gate.restart()
    assert qualities(user, SAIL) == fitted

    gate.stop()
    with closing(sqlite3.connect(gate.data_dir / "tallygate.db")) as database, database:
        [(body,)] = database.execute("SELECT body FROM entries WHERE kind = 'fits'")
        assert b"anchor" not in body
        old = json.loads(body) | {"features_version": 0}
        database.execute(
            "UPDATE entries SET body = ? WHERE kind = 'fits'", [json.dumps(old).encode()]
        )
    gate.start()

    assert qualities(user, SAIL) == qualities(user, SAIL, "auto")
    assert "reads prompts differently" in gate.get("/catalog/notices")["data"][0]["message"]
    assert gate.admin("PUT", "/fits/fitted", old).status_code == 409
    cut = gate.admin("PUT", "/fits/fitted", json.loads(body) | {"weights": "AAAA"})
    assert cut.status_code == 400 and "whole rows" in cut.text


def test_the_curves_of_the_report_are_kept_with_the_fit(gate, calibrate):
    report = json.loads(calibrate(rows(), "--yes", "--json").stdout)

    curve = gate.get("/fits/fitted/curve")

    assert (curve["source"], curve["prompts"]) == ("measured", report["prompts"])
    for kept, way in ((curve["steps"], "fitted"), (curve["unfitted"], "unfitted")):
        assert kept == [each | {"models": {}} for each in report["curves"][way]]
    for_one = gate.get("/fits/fitted/curve", prompt=SAIL)
    assert (for_one["source"], for_one["steps"][-1]["models"]) == ("predicted", {"standard": 1})
