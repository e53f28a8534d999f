"""Limits on a tier or on models, and the models that a plan lists."""

import pytest

from tests.harness.gateway import error_of
from tests.harness.provider import answer, usage

CODE = {"x-tallygate-task": "code"}


def daily(count, **more):
    return {"window": "day", "requests": count} | more


def served(user, *models):
    return [user.chat(model=model, headers=CODE).json().get("model") for model in models]


def test_a_limit_on_a_tier_counts_and_bounds_that_tier_alone(gate):
    user = gate.user(daily(2, tier="flagship", then="block"))

    asked = ("light", "standard", "flagship", "auto", "flagship", "standard")
    assert served(user, *asked) == ["light", "standard", "flagship", "flagship", None, "standard"]
    [limit] = user.me()["limits"]
    assert (limit["tier"], limit["spent"], limit["remaining"]) == ("flagship", 2, 0)
    refusal = user.chat(model="flagship").json()["error"]["message"]
    assert f"2 requests per day on flagship models of `{user.name}`" in refusal

    routed = user.chat(headers=CODE)
    assert routed.json()["model"] == "standard"
    assert routed.headers["x-tallygate-downgraded-from"] == "flagship"


@pytest.mark.parametrize(
    ("limits", "then"),
    [
        ([{"tier": "flagship"}], "standard"),
        ([{"tier": "flagship", "to": "light"}], "light"),
        ([{"models": ["flagship"]}], "standard"),
        ([{"models": ["flagship", "standard"]}], "light"),
        ([{"tier": "flagship"}, {"tier": "standard", "requests": 0}], "light"),
        ([{"models": ["flagship"]}, {"models": ["standard", "light"], "requests": 0}], None),
    ],
)
def test_a_downgrade_gives_the_next_best_model_that_has_room(gate, limits, then):
    user = gate.user(*(daily(1) | limit for limit in limits))
    assert served(user, "flagship", "flagship", "auto") == ["flagship", then, then]


def test_a_client_is_told_of_the_next_best_model_and_can_rule_it_out(gate):
    user = gate.user(daily(0, tier="flagship"))
    [limit] = user.me()["limits"]
    assert (limit["then"], limit["to"]) == ("downgrade", "standard")
    assert user.chat(model="flagship").headers["x-tallygate-downgraded-from"] == "flagship"
    refused = user.chat(model="flagship", headers={"x-tallygate-downgrade": "never"})
    assert error_of(refused) == (429, "insufficient_quota")


def test_a_dearer_model_of_the_same_tier_is_the_last_to_stand_in(gate):
    dear = {"provider": "mock", "tier": "flagship", "price": {"input": 90, "output": 900}}
    gate.change("PUT", "/models/dear", dear)
    assert served(gate.user(daily(0, models=["flagship"])), "flagship") == ["standard"]
    only_dear = gate.user(daily(0, models=["flagship", "standard", "light"]))
    assert served(only_dear, "flagship") == ["dear"]


def test_a_downgrade_refuses_nothing_that_a_block_would_serve(gate):
    gate.change("PUT", "/routes/upper", {"models": ["standard", "flagship"]})
    assert served(gate.user(daily(0, tier="standard")), "upper") == ["flagship"]


def test_a_route_goes_to_a_higher_tier_only_when_no_other_is_left(gate):
    gate.change("PUT", "/routes/line", {"models": ["standard", "flagship", "light"]})
    user = gate.user(daily(1, tier="standard"), daily(1, tier="light"))
    assert served(user, "line", "line", "line") == ["standard", "light", "flagship"]


def test_a_dollar_limit_on_a_model_caps_that_model_and_takes_no_credit(gate, provider):
    provider.always(answer(counts=usage(0, 100)))
    user = gate.user({"window": "day", "usd": 0.01, "models": ["flagship"], "then": "block"})
    credit = gate.admin("POST", f"/users/{user.name}/credits", {"id": "a", "usd": 1})
    assert credit.status_code == 400

    user.chat(model="light")
    assert "max_tokens" not in provider.last
    user.chat(model="flagship")
    assert 16 <= provider.last["max_tokens"] <= 100
    assert served(user, "flagship", "standard") == [None, "standard"]


def test_a_call_stays_in_the_tier_that_its_model_had(gate):
    user = gate.user()
    served(user, "flagship", "standard")
    gate.change("PATCH", "/models/flagship", {"tier": "standard"})
    limits = [daily(5, tier="flagship"), daily(5, tier="standard")]
    gate.change("PATCH", f"/users/{user.name}", {"limits": limits})
    assert [limit["spent"] for limit in user.me()["limits"]] == [1, 1]


def test_a_plan_lists_its_models_as_a_key_does_and_both_lists_apply(gate):
    gate.change("PUT", "/routes/best", {"models": ["flagship"]})
    user = gate.user(models=["best", "light"])

    assert served(user, "auto", "best", "light") == ["light", "flagship", "light"]
    assert error_of(refused := user.chat(model="flagship")) == (403, "model_not_allowed")
    assert "the plan's list" in refused.text
    listed = user.request("GET", "/v1/models").json()["data"]
    assert {model["id"] for model in listed} == {"auto", "best", "light"}
    assert (
        served(gate.key(user.name, models=["standard", "light"]), "standard", "best") == [None] * 2
    )


@pytest.mark.parametrize(
    ("plan", "cause"),
    [
        ({"models": ["flagshp"]}, "no model or route named 'flagshp'"),
        ({"limits": [daily(1, models=["flagshp"])]}, "no model named 'flagshp'"),
        ({"limits": [daily(1, models=["auto"])]}, "is a route"),
        ({"limits": [daily(1, models=["quick"])]}, "the model's name, 'light'"),
        ({"limits": [daily(1, models=["light"], tier="light")]}, "only one of tier and models"),
        ({"limits": [daily(1, tier="light", then="downgrade")]}, "a tier below"),
    ],
)
def test_a_limit_that_would_limit_nothing_is_refused(gate, user, plan, cause):
    gate.change("PATCH", "/models/light", {"aliases": ["quick"]})
    writes = [("PATCH", f"/plans/{user.name}")]
    if "limits" in plan:
        writes += [("PATCH", f"/users/{user.name}"), ("POST", f"/users/{user.name}/keys")]
    for method, path in writes:
        refused = gate.admin(method, path, plan)
        assert (refused.status_code, cause in refused.text) == (400, True), refused.text


def test_a_model_that_a_limit_names_cannot_be_deleted(gate):
    user = gate.user(account={"limits": [daily(1, models=["standard"])]})
    refused = gate.admin("DELETE", "/models/standard")
    assert (refused.status_code, user.name in refused.text) == (409, True)
