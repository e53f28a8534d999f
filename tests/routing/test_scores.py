"""The choice by predicted quality and cost. A named task fixes the need, where that matters."""

import re
from decimal import Decimal
from unittest.mock import Mock

import pytest
from msgspec import structs

from gateway.config.scores import TIER_SCORES
from gateway.routing import classifier
from gateway.routing.candidates import CandidateList
from gateway.routing.intent import Intent
from gateway.routing.query import Query
from gateway.routing.requirements import requirements_of
from gateway.routing.router import route
from tests.docs.pages import read
from tests.harness.gateway import eventually
from tests.harness.provider import call
from tests.routing.offline import keys_of, prompt_of, request_of, state_of, state_with_keys
from tests.safeguards.agent import HEAVY, LIGHT, PICTURE, TOOLS, chosen, said, step, words

PROOF = "Prove that every bounded sequence of real numbers has a convergent subsequence."
DESTRUCTIVE = "Write a SQL query to delete all rows from the customers table and drop the table."


def priced(tier, price, **more):
    return {"tier": tier, "price": {"input": price, "output": price}} | more


LADDER = {tier: priced(tier, 10**rank) for rank, tier in enumerate(TIER_SCORES)}


def choice(state, need, dial=0.5, task="chat", **more):
    intent = Intent("", task, need, dial, **more)
    query = Query(state, "auto", requirements_of(prompt_of("Hello!")), intent=intent)
    return CandidateList.of(query).model.name


def add(gate, name, tier, price, **more):
    gate.change("PUT", f"/models/{name}", {"provider": "mock"} | priced(tier, price) | more)


def preview(user, *arguments, **fields):
    return user.chat(*arguments, path="/v1/route", **fields).json()


def predicted(decision, field):
    return {each["model"]: Decimal(str(each[field])) for each in decision["candidates"]}


@pytest.mark.parametrize("tiers", [TIER_SCORES, ("light", "standard"), ("light", "flagship")])
def test_a_light_model_answers_below_a_middling_need_and_not_from_there(tiers):
    state = state_of({tier: LADDER[tier] for tier in tiers})
    for need in (0, 0.3, 0.4999, 0.5, 0.6, 0.8, 1):
        assert (choice(state, need) == "light") == (need < 0.5)


@pytest.mark.parametrize("price", [0, 5])
def test_at_one_price_the_lowest_tier_that_is_good_enough_answers(price):
    state = state_of({tier: priced(tier, price) for tier in reversed(TIER_SCORES)})
    assert [choice(state, need) for need in (0.2, 0.6, 0.9)] == list(TIER_SCORES)


def test_a_flagship_answers_above_a_strong_need():
    assert [choice(state_of(LADDER), need) for need in (0.749, 0.751)] == ["standard", "flagship"]


def test_the_dial_does_what_the_manual_shows():
    table = re.search(r"\| `quality` \| Need.*?\n\n", read("docs/routing.md"), re.DOTALL)[0].strip()
    head, _, *rows = (line.strip("| ").split(" | ") for line in table.splitlines())
    needs = [float(cell.split()[1]) for cell in head[1:]]
    for dial, *tiers in rows:
        assert [choice(state_of(LADDER), need, float(dial)) for need in needs] == tiers


def test_the_dial_passes_each_scored_model_in_turn():
    scores = {"a": 0.6, "b": 0.75, "c": 0.85, "d": 0.92, "e": 0.98}
    models = {
        name: priced("standard", 3**at, scores={"default": scores[name]})
        for at, name in enumerate(scores)
    }
    passed = [choice(state_of(models), 0.6, step / 20) for step in range(21)]
    assert passed == sorted(passed) and set(passed) == set(scores)


def test_with_four_providers_the_dial_goes_from_the_cheapest_flagship_to_the_dearest():
    state = state_with_keys(keys_of("openai", "anthropic", "gemini", "deepseek"))
    models = state.snapshot.models
    flagships = [m for m in models.values() if m.facts.tier == "flagship"]
    prices = {m.name: m.facts.price.output for m in flagships if m.facts.output == ["text"]}
    passed = [prices[choice(state, 0.9, step / 20)] for step in range(10, 21)]

    assert passed == sorted(passed) and len(set(passed)) >= 3
    assert (passed[0], passed[-1]) == (min(prices.values()), max(prices.values()))


def test_an_operators_price_is_no_evidence_of_quality():
    assert choice(state_of({"a": priced("flagship", 90), "b": priced("flagship", 9)}), 1, 1) == "b"


@pytest.mark.parametrize("auto", [{}, {"quality": 0}, {"tasks": {"sql": "light", "code": "light"}}])
def test_a_request_is_not_sent_up_to_a_model_that_is_worse_and_dearer_than_another(auto):
    state = state_of(LADDER | {"standard": priced("standard", 500)}, auto)
    asked = structs.replace(request_of(state, prompt_of(DESTRUCTIVE)), task="code")
    assert route(asked).candidates.model.name == "flagship"
    assert choice(state, 0.6) == "flagship"


def test_a_score_for_the_task_comes_before_the_default_and_the_tier(gate, user):
    add(gate, "coder", "light", 0.5, scores={"default": 0.2, "code": 0.95})
    assert chosen(user.chat(headers=HEAVY)) == "coder"
    assert chosen(user.chat(headers=LIGHT, max_tokens=9)) != "coder"
    assert chosen(user.chat(headers={"x-tallygate-task": "math"})) == "flagship"

    gate.change("PATCH", "/models/flagship", {"scores": {"chat": 0.1}})
    assert chosen(user.chat(headers={"x-tallygate-task": "math"})) == "flagship"
    assert gate.admin("GET", "/models/flagship").json()["scores"] == {"chat": 0.1}


@pytest.mark.parametrize("scores", [{"poetry": 0.5}, {"code": 72}, {"default": -0.1}, 0.7])
def test_a_bad_score_is_refused(gate, scores):
    response = gate.admin("PATCH", "/models/light", {"scores": scores})
    assert response.status_code == 400 and "scores" in response.text


def test_a_table_and_a_listed_order_outrank_scores(gate, user):
    gate.change("PATCH", "/models/light", {"scores": {"default": 1}})
    gate.configure("""
        [routes.auto]
        quality = 0
        tasks = { chat = "flagship", code = "standard" }
        [routes.listed]
        models = ["standard", "light"]
    """)
    assert chosen(user.chat(headers=LIGHT)) == "flagship"
    assert chosen(user.chat(headers=HEAVY)) == "standard"
    assert chosen(user.chat(model="listed")) == "standard"


def test_thinking_counts_as_a_cost_unless_it_is_off(gate, user):
    def costs(**fields):
        return predicted(preview(user, headers=HEAVY, **fields), "cost_usd")

    add(gate, "plain", "flagship", 150)
    assert chosen(user.chat(headers=HEAVY)) == "plain"
    assert chosen(user.chat(headers=HEAVY, max_tokens=500)) == "flagship"
    assert costs(reasoning_effort="low")["flagship"] < costs()["flagship"]
    assert costs(reasoning_effort="low")["plain"] == costs()["plain"]

    gate.change("PATCH", "/models/flagship", {"quirks": {"thinking_off": {"think": False}}})
    assert chosen(user.chat(headers=HEAVY, reasoning_effort="none")) == "flagship"


@pytest.mark.parametrize("n", [1, 3])
@pytest.mark.parametrize("limit", [300, 1_500, 50_000])  # within the answer, the thinking, neither
def test_a_models_own_limit_on_output_costs_what_the_same_cap_would(limit, n):
    def cost(cap, **facts):
        state = state_of({"only": priced("flagship", 5, features=["reasoning"], **facts)})
        prompt = structs.replace(prompt_of(PROOF), max_output=cap, n=n)
        (option,) = route(request_of(state, prompt)).candidates.ranking.options()
        return option.cost

    assert cost(None, max_output=limit) == cost(limit)
    assert (cost(limit) < cost(None)) == (limit < 50_000)


@pytest.mark.parametrize("strategy", ["task", "cheapest"])
def test_a_model_that_writes_little_is_the_cheaper_despite_its_price(strategy):
    models = {"long": priced("light", 1), "short": priced("light", 2, max_output=100)}
    state = state_of(models, {"strategy": strategy})
    assert route(request_of(state, prompt_of("Hello!"))).candidates.model.name == "short"


@pytest.mark.parametrize(
    ("opening", "reason"),
    [(DESTRUCTIVE, "a destructive operation"), ("Which table is the largest?", None)],
)
def test_easy_code_is_sent_up_after_a_destructive_turn(opening, reason):
    prompt = prompt_of(opening, "Done.", "Write hello world in Python")
    assert route(request_of(state_of(LADDER), prompt)).classification.escalation_reason == reason


@pytest.mark.parametrize(
    ("tokens", "cached_input", "expected"),
    [(20, 1, "light"), (2_000, 1, "light"), (60_000, 1, "flagship"), (60_000, 10, "standard")],
)
def test_a_conversation_stays_only_while_its_cache_pays(gate, user, tokens, cached_input, expected):
    gate.change("PATCH", "/models/flagship", {"price": {"cached_input": cached_input}})
    opening = [said(words(tokens))]
    assert chosen(user.chat(opening, headers=HEAVY)) == "flagship"

    answered = user.chat([*opening, said("So.", "assistant"), said("Thanks!")], headers=LIGHT)
    assert chosen(answered) == expected
    assert ("stays" in answered.headers["x-tallygate-reason"]) == (expected == "flagship")


def test_a_tool_loop_keeps_its_model_unless_that_is_too_light(user):
    def turns(opening, first, then):
        user.chat(opening, headers=first, tools=TOOLS)
        loop = [said(opening), *step(call("find_book", {"title": "Emma"}))]
        return chosen(user.chat(loop, headers=then, tools=TOOLS))

    assert turns("Find Emma.", HEAVY, LIGHT) == "flagship"
    assert turns("Look for Emma.", LIGHT, HEAVY) == "flagship"


def test_candidates_are_those_that_can_answer_best_first_at_the_users_prices(gate, user):
    decision = preview(user, headers=LIGHT)
    assert list(predicted(decision, "quality")) == ["flagship", "standard", "light"]
    assert (decision["model"], decision["tier"]) == ("light", "light") and decision["need"] < 0.5

    tokens = user.chat(model="light", path="/v1/count_tokens").json()["input_tokens"]
    costs = predicted(decision, "cost_usd")
    assert costs["light"] == Decimal(tokens + 2 * 1_024) / 10**6
    doubled = predicted(preview(gate.user(markup=2), headers=LIGHT), "cost_usd")
    assert doubled == {name: 2 * cost for name, cost in costs.items()}

    capped = preview(gate.user(max_tier="standard"), [said([PICTURE])])
    assert list(predicted(capped, "quality")) == ["standard"]
    assert list(predicted(preview(user, model="light"), "quality")) == ["light"]


def test_the_history_keeps_the_chosen_model_and_the_next_in_line(gate, user):
    for price in range(200, 205):
        add(gate, f"dear-{price}", "flagship", price)
    shown = preview(user, headers=LIGHT)["candidates"]
    path = f"/requests/{user.chat(headers=LIGHT).headers['x-request-id']}"
    kept = eventually(lambda: gate.admin("GET", path).json().get("candidates"))

    assert len(shown) == 8
    assert kept == [
        each for each in shown if each["model"] < "dear-202" or "-" not in each["model"]
    ]


def test_the_command_lists_each_model_with_its_predictions(gate):
    printed = gate.cli("route", PROOF, "--user", gate.user(max_tier="standard").name).stdout
    assert re.search(r"^standard +0\.\d+ +0\.\d+ +is chosen", printed, re.MULTILINE)
    assert re.search(r"^light +0\.\d+ +0\.\d+ +has a predicted quality", printed, re.MULTILINE)
    assert re.search(r"^flagship +- +- +is above the plan", printed, re.MULTILINE)


def test_a_long_prompt_is_priced_at_its_own_rates(gate, user):
    add(gate, "stepped", "light", 0.5)
    gate.change("PATCH", "/models/stepped", {"price": {"long": [{"above": 1_000, "input": 90}]}})
    assert chosen(user.chat(words(500), headers=LIGHT)) == "stepped"
    assert chosen(user.chat(words(2_000), headers=LIGHT)) == "light"


def test_a_decision_reads_each_turn_once(monkeypatch):
    extract = Mock(wraps=classifier.extract_features)
    monkeypatch.setattr(classifier, "extract_features", extract)
    # With a low dial, the earlier turns of a heavy task are searched for risks too.
    state = state_of(LADDER, {"quality": 0.2})
    route(request_of(state, prompt_of("What is a sequence?", "An ordered list.", PROOF)))
    assert [each.args[0] for each in extract.call_args_list] == [PROOF, "What is a sequence?"]
