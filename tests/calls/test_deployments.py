"""One model at several providers: which is called, what it costs, and what stays there."""

from collections import Counter
from decimal import Decimal

import pytest

from tests.harness.gateway import error_of, warnings_of
from tests.harness.provider import answer, status, usage

PLACES = """
[providers.east]
base_url = "$URL"
api_key = "key-of-east"

[providers.west]
base_url = "$URL"
api_key = "key-of-west"

[providers.spare]
base_url = "$URL"
api_key = "key-of-spare"

[models.m]
provider = "east"
upstream = "east"
features = ["tools"]
max_output = 1_000
price = { input = 1, output = 2 }
deployments = [
  { provider = "spare", upstream = "spare", weight = 0, price = { input = 100, output = 200 } },
  { provider = "west", upstream = "west", weight = 3, price = { output = 4 } },
]
"""
TOOLS = [{"type": "function", "function": {"name": "look"}}]
COSTS = {"east": "0.00002", "west": "0.00003", "spare": "0.002"}  # of 10 tokens in and 5 out


@pytest.fixture
def places(gate):
    gate.configure(PLACES)


def deploy(gate, *deployments, **more):
    gate.change("PATCH", "/models/m", {"deployments": list(deployments)} | more)


def called(provider):
    models = provider.models
    provider.seen.clear()
    return models


def converse(user, opening, turns, **more):
    messages = [{"role": "user", "content": opening}]
    for turn in range(turns):
        assert user.chat(messages, "m", **more).status_code == 200
        messages += [
            {"role": "assistant", "content": f"Answer {turn}."},
            {"role": "user", "content": "Go on."},
        ]


def test_calls_are_shared_by_weight_and_billed_at_the_price_of_the_place(places, user, provider):
    for _ in range(120):
        assert user.chat(model="m").json()["model"] == "m"
    assert all(s.headers["authorization"] == f"Bearer key-of-{s.model}" for s in provider.seen)
    rows, counts = user.rows(), Counter(provider.models)
    assert counts.keys() == {"east", "west"} and counts["west"] > counts["east"]
    assert [row["provider"] for row in rows] == provider.models
    for row in rows:
        assert (row["model"], Decimal(row["cost_usd"])) == ("m", Decimal(COSTS[row["provider"]]))


@pytest.mark.parametrize("stream", [False, True])
def test_weight_0_is_called_after_the_others_and_before_a_fallback(
    places, gate, user, provider, stream
):
    gate.change("PATCH", "/models/m", {"fallbacks": ["standard"]})
    before = gate.metric("tallygate_attempts_total", provider="spare", outcome="ok")
    provider.next(status(503), status(401))
    response = user.chat(model="m", stream=stream)
    tried = called(provider)
    assert sorted(tried[:2]) == ["east", "west"] and tried[2:] == ["spare"]
    assert not warnings_of(response)
    [row] = user.rows()
    assert (row["provider"], Decimal(row["cost_usd"])) == ("spare", Decimal(COSTS["spare"]))
    gate.logged(response)
    attempts = gate.get(f"/requests/{row['request_id']}")["attempts"]
    assert [each["provider"] for each in attempts] == tried
    assert gate.metric("tallygate_attempts_total", provider="spare", outcome="ok") == before + 1

    provider.next(status(503), status(503))  # the place whose key was refused is passed over
    assert warnings_of(user.chat(model="m")) == {"fallback"}
    assert called(provider) == [tried[0], "spare", "standard"]


def test_a_place_that_keeps_failing_is_passed_over(places, gate, user, provider):
    deploy(gate, {"provider": "west", "upstream": "west", "weight": 1e6})
    provider.always(status(500), "west")
    for _ in range(7):
        assert user.chat(model="m").status_code == 200
    assert called(provider) == ["west", "east"] * 5 + ["east"] * 2
    breakers = {each["name"]: each["breaker"] for each in gate.get("/overview")["providers"]}
    assert (breakers["west"], breakers["east"]) == ("open", "closed")


def test_a_bad_request_is_sent_to_one_place(places, user, provider):
    provider.always(status(400))
    assert user.chat(model="m").status_code == 400
    assert len(provider.seen) == 1


def test_a_bad_request_is_tried_once_at_each_preset_unless_a_filter_refused_it(
    places, gate, user, provider
):
    gate.change("PATCH", "/providers/spare", {"preset": "azure"})
    gate.change("PATCH", "/models/m", {"fallbacks": ["standard"]})
    provider.next(status(400))
    assert user.chat(model="m").status_code == 200
    assert called(provider)[1:] == ["spare"]

    provider.next(status(400, {"error": {"message": "first"}}), status(400))
    refused = user.chat(model="m")
    assert refused.status_code == 400 and "first" in refused.text
    assert called(provider)[1:] == ["spare"]

    provider.next(status(400, {"error": {"code": "content_filter"}}))
    assert error_of(user.chat(model="m")) == (400, "content_filter")
    assert len(called(provider)) == 1


@pytest.mark.parametrize(
    ("cloud", "said"),
    [
        ('preset = "bedrock"', "The provided model identifier is invalid."),
        (
            'preset = "bedrock"',
            "Invocation of model ID x with on-demand throughput isn't supported.",
        ),
        ('preset = "vertex"\nproject = "p"', "Publisher Model `x` is not servable in region y."),
        (
            'preset = "vertex"\nproject = "p"',
            "Project `p` is not allowed to use Publisher Model `x`",
        ),
    ],
)
def test_a_region_that_lacks_the_model_is_passed_over(gate, user, provider, cloud, said):
    gate.configure(PLACES.replace('base_url = "', f'{cloud}\nregion = "us-east-1"\nbase_url = "'))
    provider.next(status(400, {"message": said}))
    assert user.chat(model="m").status_code == 200
    assert len(provider.seen) == 2


@pytest.mark.parametrize("more", [{}, {"tools": TOOLS}], ids=["short", "tools"])
def test_conversations_spread_and_each_stays_at_its_place(places, gate, user, provider, more):
    deploy(gate, {"provider": "west", "upstream": "west"})
    homes = set()
    for number in range(24):
        converse(user, f"Task {number}.", 3, **more)
        [home] = set(called(provider))
        homes.add(home)
    assert homes == {"east", "west"}


def test_a_conversation_that_had_to_move_stays_but_not_at_weight_0(places, user, provider):
    provider.next(status(503))
    converse(user, "One.", 4, tools=TOOLS)
    failed, *others = called(provider)
    assert len(set(others)) == 1 and failed not in others

    provider.next(status(503), status(503))
    converse(user, "Two.", 2, tools=TOOLS)
    first, _, spare, then = called(provider)
    assert (spare, then) == ("spare", first)


def test_the_reservation_is_for_the_place_that_is_called(places, gate, provider):
    deploy(gate, {"provider": "west", "upstream": "west", "weight": 0, "price": {"output": 1_000}})
    user = gate.user({"window": "day", "usd": "0.5"})
    user.chat(model="m", max_tokens=1_000)
    assert provider.last["max_tokens"] == 1_000
    provider.next(status(503))
    response = user.chat(model="m", max_tokens=1_000)
    assert provider.last["model"] == "west" and 400 < provider.last["max_tokens"] < 500
    assert "output_capped" in warnings_of(response)


def test_a_cheaper_place_comes_before_a_downgrade_or_a_refusal(places, gate, provider):
    dear = {"provider": "west", "upstream": "west", "weight": 1e6, "price": {"input": 1e6}}
    deploy(gate, dear)
    response = gate.user({"window": "day", "usd": 1}).chat(model="m")
    assert provider.models == ["east"] and not warnings_of(response)
    assert "x-tallygate-downgraded-from" not in response.headers


def test_a_downgrade_goes_to_no_dearer_place(places, gate, provider):
    dear = {"provider": "west", "upstream": "west", "weight": 1e6, "price": {"output": 1e3}}
    deploy(gate, dear, tier="light", price={"input": 0, "output": 0.1})
    user = gate.user({"window": "day", "usd": 0, "then": "downgrade", "to": "light"})
    assert user.chat(model="standard").json()["model"] == "m"
    assert provider.models == ["east"]


def test_a_place_that_cannot_take_the_request_is_passed_over(places, gate, user, provider):
    small = {"provider": "west", "upstream": "west", "weight": 1e6}
    deploy(gate, small | {"context_window": 500, "features": []})
    user.chat(model="m")
    user.chat(model="m", tools=TOOLS)
    provider.next(answer(counts=usage(2_000)))
    response = user.chat("word " * 2_000, "m")
    assert provider.models == ["west", "east", "east"] and not warnings_of(response)


def test_each_place_has_its_own_dialect_and_quirks(places, gate, user, provider):
    west = {"provider": "west", "upstream": "west", "weight": 0, "dialect": "messages"}
    spare = {"provider": "spare", "upstream": "spare", "weight": 0}
    deploy(gate, west, spare | {"quirks": {"cap_field": "max_completion_tokens"}})
    provider.next(status(503), status(503))
    assert user.chat(model="m", max_tokens=50).status_code == 200
    assert [seen.path.rpartition("/v1")[2] for seen in provider.seen] == [
        *("/chat/completions", "/messages", "/chat/completions")
    ]
    assert "max_tokens" in provider.seen[0].body and provider.last["max_completion_tokens"] == 50


def test_embeddings_move_between_places_and_never_to_another_model(places, gate, user, provider):
    deploy(gate, {"provider": "west", "upstream": "west", "weight": 0}, output=["embedding"])
    other = {"provider": "mock", "output": ["embedding"], "price": {"input": 1, "output": 0}}
    gate.change("PUT", "/models/other", other)
    gate.change("PATCH", "/models/m", {"fallbacks": ["other"]})
    vectors = {"data": [{"index": 0, "embedding": [0.5]}], "usage": {"prompt_tokens": 2}}
    provider.next(status(503), status(200, vectors), status(404), status(404))
    body = {"model": "m", "input": "Hello."}
    assert user.request("POST", "/v1/embeddings", body).status_code == 200
    assert user.request("POST", "/v1/embeddings", body).status_code == 502
    assert provider.models == ["east", "west"] * 2


def test_an_answer_from_any_place_is_cached(places, gate, provider):
    deploy(gate, {"provider": "west", "upstream": "west", "weight": 1e6})
    user = gate.user(cache_seconds=60)
    user.chat(model="m")
    assert warnings_of(user.chat(model="m")) == {"cache_hit"} and provider.models == ["west"]


def test_an_internal_call_stays_with_the_named_models_providers(places, gate, user, provider):
    deploy(gate, features=["json"])
    elsewhere = [{"provider": "west", "upstream": "west", "weight": 1e6}]
    helper = {"provider": "east", "tier": "light", "features": ["json"], "deployments": elsewhere}
    gate.change("PUT", "/models/helper", helper | {"price": {"input": 0, "output": 0}})
    provider.next(answer("Not JSON at all."), answer("{}"))
    response = user.chat(model="m", response_format={"type": "json_object"})
    assert "json_reformatted" in warnings_of(response) and provider.models == ["east", "helper"]


def test_a_provider_that_a_deployment_uses_cannot_be_deleted(places, gate, provider):
    refused = gate.admin("DELETE", "/providers/west")
    assert error_of(refused) == (409, "conflict")
    assert [each["key"] for each in refused.json()["error"]["used_by"]] == ["models.m.deployments"]
    provider.always(status(200, {"data": [{"id": "another"}]}))
    assert gate.change("POST", "/providers/west/test")["not_listed"] == ["west"]


def test_a_model_that_is_read_can_be_written_back(places, gate):
    shown = gate.get("/models/m")
    assert shown["deployments"][1].keys() == {"provider", "upstream", "weight", "price"}
    assert shown["resolved_deployments"][1]["price"] == {"input": 1, "output": 4}
    assert gate.change("PUT", "/models/m", shown) == shown
