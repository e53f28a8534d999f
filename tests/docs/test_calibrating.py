"""The guide that calibrates a route."""

import json
from functools import partial

import pytest

from tests.cli import test_calibrate_live as live
from tests.docs.pages import example, run_script

GUIDE = "docs/guides/calibrate-a-route.md"
MODELS = """
[models.flash]
provider = "mock"
upstream = "light"
tier = "light"
price = { input = 1, output = 2 }

[models.pro]
provider = "mock"
upstream = "flagship"
tier = "flagship"
price = { input = 10, output = 100 }
"""


def answering(request, body):
    """The strong model is the judge too, which is asked in JSON."""
    is_judging = body["messages"][-1]["content"].startswith("{")
    return live.knowing(request, body | {"model": "standard"} if is_judging else body)


@pytest.mark.slow
def test_a_route_is_made_fitted_tuned_and_unfitted(gate, user, provider, tmp_path):
    shell = partial(run_script, gate.url, tmp_path)
    gate.configure(MODELS)
    provider.always(answering)
    rows = [json.dumps({"prompt": each, "expected": "green"}) for each in live.PROMPTS]
    rows += example(GUIDE, "prompts").splitlines()
    (tmp_path / "prompts.jsonl").write_text("\n".join(rows))

    shell(example(GUIDE, "support-route") + example(GUIDE, "try"))

    assert gate.get("/fits/support")["prompts"] == len(rows)
    answers = [user.chat(each, "support").json() for each in (live.EASY[0], live.HARD[0])]
    assert [answer["model"] for answer in answers] == ["flash", "pro"]

    shell(example(GUIDE, "dial") + example(GUIDE, "remove-fit"))

    assert gate.get("/routes/support")["quality"] == 0.4
    assert gate.admin("GET", "/fits/support").status_code == 404
