"""Prices and plans in other currencies. Each answer has 10 input tokens and 5 output tokens."""

import random
from decimal import Decimal
from fractions import Fraction

import pytest

from catalog.schema import Price
from gateway.cli.replay.estimate import rate_card_of
from gateway.core.money import NANO, Currency
from gateway.core.prices import PriceSchedule, charge, charge_in
from gateway.core.usage import Usage
from gateway.doctor.setups import setups_of
from tests.harness.gateway import MODELS, error_of, run

YUAN = {"provider": "mock", "price": {"currency": "CNY", "input": 8, "output": 24}}


@pytest.fixture
def yuan(gate):
    def set_rate(rate):
        gate.change("PUT", "/exchange-rates/CNY", {"rate": rate})

    set_rate(8)
    gate.change("PUT", "/models/qwen", YUAN)
    return set_rate


def picked(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def test_a_row_keeps_the_rate_of_its_time(gate, yuan):
    user = gate.user(currency="CNY", markup=2)
    user.chat(model="qwen")
    yuan(7.1)
    user.chat(model="qwen")
    user.chat(model="light")

    rows = user.rows()
    assert picked(rows, "cost_usd", "currency", "exchange_rate", "currency_cost") == [
        ("0.00005", "CNY", "8", "0.0004"),
        ("0.000056338", "CNY", "7.1", "0.0004"),
        ("0.00004", "CNY", "7.1", "0.000284"),
    ]
    assert picked(rows, "provider_cost_usd", "provider_currency", "provider_exchange_rate") == [
        ("0.000025", "CNY", "8"),
        ("0.000028169", "CNY", "7.1"),
        ("0.00002", None, None),
    ]


def test_a_member_is_billed_in_the_currency_of_the_team(gate, yuan, user):
    member = gate.user(account={"parent": gate.user(currency="CNY").name})
    for each in (member, user):
        each.chat(model="qwen")
    rows = member.rows() + user.rows()
    assert picked(rows, "currency", "currency_cost") == [("CNY", "0.0002"), (None, None)]


def test_a_plan_that_names_dollars_keeps_them_under_a_team_in_yuan(gate, yuan):
    member = gate.user(account={"parent": gate.user(currency="CNY").name}, currency="USD")
    member.chat(model="qwen")
    [statement] = gate.get(f"/users/{member.name}/statements")["data"]
    assert (member.rows()[0]["currency"], statement["currency"]) == (None, "USD")


def test_clients_see_prices_in_dollars_and_the_operator_as_written(gate, yuan, user):
    assert user.request("GET", "/v1/models/qwen").json()["price"] == {"input": 1, "output": 3}
    shown = gate.get("/models/qwen")
    assert (shown["price"], shown["exchange_rate"]) == (YUAN["price"], "8")
    assert gate.change("PUT", "/models/qwen", shown)["price"] == YUAN["price"]


def test_the_commands_estimate_in_dollars(gate, yuan):
    view, providers = gate.get("/models/qwen"), {"mock": gate.get("/providers/mock")}
    [setup] = setups_of(view, providers)
    for card in (rate_card_of(view), setup.model.price_schedule.rate_card(0)):
        assert charge(card.cost(Usage(output=10**6))) == 3 * NANO


def test_a_route_compares_prices_in_dollars(gate, yuan, user):
    gate.change("PUT", "/routes/cheap", {"models": ["standard", "qwen"], "strategy": "cheapest"})
    assert user.chat(model="cheap").json()["model"] == "qwen"
    yuan(1)
    assert user.chat("Another matter.", model="cheap").json()["model"] == "standard"


def test_a_limit_in_yuan_is_shown_in_dollars_at_the_present_rate(gate, yuan):
    user = gate.user({"window": "month", "amount": 100}, currency="CNY")
    assert user.me()["limits"][0]["limit"] == "12.5"
    yuan(7.1)
    user.chat(model="light")

    [limit] = user.me()["limits"]
    assert (limit["limit"], limit["spent"]) == ("14.084507042", "0.00002")
    shown = {"currency": "CNY", "limit": "100", "spent": "0.000142", "remaining": "99.999858"}
    assert limit["in_currency"] == shown


def test_a_refusal_names_the_amount_in_yuan(gate, yuan):
    yuan(7.1)
    refused = gate.user({"window": "month", "amount": "0.0001"}, currency="CNY").chat()
    assert error_of(refused) == (429, "insufficient_quota")
    assert "0.0001 CNY per month" in refused.json()["error"]["message"]


def test_what_would_mix_or_lack_a_rate_is_refused(gate, yuan, user):
    in_yuan = {"limits": [{"window": "day", "amount": 5}]}
    partial = {"provider": "mock", "upstream": "other", "price": {"currency": "USD", "input": 1}}
    for path, body, words in [
        ("/models/m", YUAN | {"price": YUAN["price"] | {"currency": "JPY"}}, "JPY has no exchange"),
        ("/models/m", YUAN | {"price": YUAN["price"] | {"currency": "yuan"}}, "three capitals"),
        ("/models/m", YUAN | {"price": {"currency": "CNY", "input": 1}}, "needs both `input`"),
        ("/models/m", YUAN | {"deployments": [partial]}, "deployments[0].price: needs both"),
        ("/plans/p", {"currency": "JPY"}, "plans.p.currency: JPY has no exchange rate"),
        ("/plans/p", in_yuan, "needs the plan's `currency`"),
        ("/users/u", in_yuan | {"plan": user.name}, "only a plan's limit takes `amount`"),
        ("/exchange-rates/USD", {"rate": 1}, "not USD"),
        ("/exchange-rates/EUR", {"rate": 0}, "rate"),
        ("/exchange-rates/EUR", {"rate": "0,9"}, "plain number"),
    ]:
        refused = gate.admin("PUT", path, body)
        assert (refused.status_code, words in refused.text) == (400, True), refused.text
    assert error_of(gate.admin("DELETE", "/exchange-rates/CNY")) == (409, "conflict")


def test_a_rate_in_the_file_is_the_files_and_others_outlast_a_restart(start):
    gateway = start("exchange_rates = { CNY = 7.1 }\n" + MODELS)
    assert error_of(gateway.admin("PUT", "/exchange-rates/CNY", {"rate": 7})) == (409, "conflict")
    gateway.change("PUT", "/exchange-rates/EUR", {"rate": "0.92"})
    gateway.restart()
    rates = gateway.get("/exchange-rates")["data"]
    assert picked(rates, "currency", "rate") == [("CNY", "7.1"), ("EUR", "0.92")]

    gateway.write_config("exchange_rates = { cny = 7.1 }\n" + MODELS)
    checked = run("check", "--config", gateway.folder / "config.toml")
    assert "exchange_rates.cny: must be a currency's code" in checked.stderr


def test_a_cost_is_within_a_billionth_in_both_currencies():
    rng = random.Random(7)
    for _ in range(500):
        currency = Currency("XXX", rng.randrange(NANO // 4, 200 * NANO))
        rates = {name: Decimal(rng.randrange(10**6)) / 1000 for name in ("input", "output")}
        usage = Usage(input=rng.randrange(10**6), output=rng.randrange(10**5))
        markup = rng.randrange(3 * NANO)
        atto = PriceSchedule(Price(**rates), currency=currency).rate_card(0).cost(usage)

        owed = (usage.input * rates["input"] + usage.output * rates["output"]) / 10**6
        exact = Fraction(owed) * markup
        assert abs(charge_in(currency, atto, markup) - exact) < 1
        assert abs(charge(atto, markup) - exact * NANO / currency.rate) < 1
