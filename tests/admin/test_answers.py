"""The routes behind the console's answers: spending, health, refusals and a route's curve."""

import csv
import time
from decimal import Decimal

import pytest

from tests.harness.gateway import error_of
from tests.harness.provider import status


def costs(page):
    return [(each["name"], each["cost_usd"]) for each in page["data"]]


def test_spending_is_ranked_narrowed_paged_and_exported(gate):
    since, small, large = time.time(), gate.user(), gate.user()
    for user, model in ((small, "light"), (large, "light"), (large, "light"), (large, "flagship")):
        user.chat(model=model).raise_for_status()

    first = gate.get("/spending", since=since, limit=1)
    small.chat(model="flagship")  # after `until`, so later pages leave it out
    span = {"since": since, "until": first["until"]}

    assert costs(first) == [(large.name, "0.00064")]
    assert (first["count"], first["totals"]["cost_usd"]) == (2, "0.00066")
    assert [each["model"] for each in first["data"][0]["models"]] == ["flagship", "light"]
    assert costs(gate.get("/spending", **span, after=first["next"])) == [(small.name, "0.00002")]
    on_light = gate.get("/spending", **span, model="light")
    assert costs(on_light) == [(large.name, "0.00004"), (small.name, "0.00002")]
    assert on_light["totals"]["cost_usd"] == "0.00006"
    by_model = gate.get("/spending", **span, by="model", user=large.name)
    assert costs(by_model) == [("flagship", "0.0006"), ("light", "0.00004")]
    text = gate.admin("GET", "/spending", **span, model="light", format="csv").content
    rows = list(csv.DictReader(text.decode("utf-8-sig").splitlines()))
    assert costs({"data": rows}) == costs(on_light)


def test_a_request_with_two_tags_counts_once_in_the_totals(gate, user):
    user.chat(model="flagship", headers={"x-tallygate-tags": "a,b"})
    user.chat(model="light")

    page = gate.get("/spending", by="tag", user=user.name)

    assert costs(page) == [("a", "0.0006"), ("b", "0.0006"), (None, "0.00002")]
    assert page["totals"]["cost_usd"] == "0.00062"


def test_the_overviews_own_span_selects_the_rows_that_it_summed(gate, user):
    user.chat()
    within_the_hour = {"since": time.time() - 5 * 3_600, "until": time.time()}
    user.chat()

    for asked in (within_the_hour, {}, {"bucket": "day"}):
        seen = gate.get("/overview", **asked)
        user.chat()
        [sums] = gate.get("/usage/summary", since=seen["since"], until=seen["until"])["data"]
        assert Decimal(sums["cost_usd"]) == Decimal(seen["totals"]["cost_usd"]) > 0
    assert seen["bucket_seconds"] == 86_400


def states(gate):
    return {each["model"]: each for each in gate.get("/health/deployments")["data"]}


def test_health_follows_the_calls_and_ignores_a_clients_mistake(gate, user, provider):
    user.chat(model="standard")
    provider.next(status(400))
    user.chat(model="standard")
    provider.next(status(404, {"error": {"message": "No such model."}}))
    user.chat(model="light")

    seen = states(gate)
    assert [(name, each["state"]) for name, each in seen.items()] == [
        ("light", "unsteady"),
        ("standard", "healthy"),
        ("flagship", "untried"),
    ]
    assert seen["light"]["last_failure"]["cause"] == "HTTP 404, No such model."
    assert seen["standard"]["last_failure"] is None
    viewer = gate.change("POST", "/admin-keys", {"name": "Vi", "role": "viewer"})["key"]
    shown = gate.http.get("/admin/v1/health/deployments", headers={"x-api-key": viewer})
    assert "No such model" not in shown.raise_for_status().text

    user.chat(model="light")
    assert states(gate)["light"]["state"] == "healthy"
    provider.next(status(401))
    user.chat(model="light")
    assert {each["state"] for each in states(gate).values()} == {"cooldown"}


def test_a_request_names_the_limit_that_refused_or_downgraded_it(gate):
    parent = gate.user({"window": "total", "requests": 2})
    user = gate.user(
        {"window": "day", "requests": 1, "then": "downgrade"}, account={"parent": parent.name}
    )
    for _ in range(3):
        user.chat(model="flagship")

    refused, downgraded, served = (
        each["limit"] for each in gate.get("/requests", user=user.name)["data"]
    )

    assert served is None
    assert (downgraded["account"], downgraded["then"]) == (user.name, "downgrade")
    assert downgraded["resets_at"][:19] == user.me()["limits"][0]["resets_at"][:19]
    assert refused == {
        "account": parent.name,
        "key_id": None,
        "text": "2 requests in total",
        "used": "2 requests",
        "window": "total",
        "then": "block",
        "held": False,
        "resets_at": None,
    }


def test_a_refusal_is_kept_unless_it_may_quote_the_prompt(gate):
    user = gate.user(max_tier="light")
    refused = user.chat(model="no-such-model")
    user.chat([{"role": "my secret", "content": "Hello!"}])

    malformed, unknown = gate.get("/requests", user=user.name)["data"]
    assert unknown["refusal"] == refused.json()["error"]["message"]
    assert (malformed["http_status"], malformed["refusal"]) == (400, None)


@pytest.mark.parametrize(
    "prompt", ["Write a haiku.", "Prove that there are infinitely many primes."]
)
def test_a_predicted_curve_is_what_the_route_does_at_each_dial(gate, user, prompt):
    steps = gate.get("/fits/auto/curve", prompt=prompt)["steps"]

    for step in steps[::5]:
        gate.change("PUT", "/routes/auto", {"quality": step["dial"]})
        routed = user.chat(prompt, path="/v1/route").json()
        [chosen] = [each for each in routed["candidates"] if each["model"] == routed["model"]]
        assert step["models"] == {routed["model"]: 1}
        assert (step["quality"], step["cost_usd"]) == (chosen["quality"], float(chosen["cost_usd"]))
    assert steps[0]["cost_usd"] < steps[-1]["cost_usd"]


def test_a_route_without_a_dial_has_no_curve(gate):
    gate.change("PUT", "/routes/chain", {"models": ["light", "flagship"]})

    assert error_of(gate.admin("GET", "/fits/chain/curve")) == (409, "conflict")
    assert error_of(gate.admin("GET", "/fits/unknown/curve")) == (404, "not_found")
