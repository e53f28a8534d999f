"""A limit in yuan counts each call at the rate of its time. A call costs 0.001 yuan a token."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.gateway import error_of
from tests.harness.packs import buy, call, filling, packs_of
from tests.harness.provider import Provider, status
from tests.harness.statements import statements_of

ONE_YUAN = {"window": "period", "amount": 1}


def set_rate(gateway, rate):
    gateway.change("PUT", "/exchange-rates/CNY", {"rate": rate})


def in_yuan(gateway):
    set_rate(gateway, 8)
    price = {"currency": "CNY", "input": 0, "output": 1_000}
    gateway.change("PUT", "/models/qwen", {"provider": "mock", "tier": "light", "price": price})
    return gateway


def spend(user, tokens):
    return call(user, tokens, model="qwen")


def balances(user):
    shown = (limit["in_currency"] for limit in user.me()["limits"])
    return [(each["spent"], each["remaining"]) for each in shown]


@pytest.mark.parametrize("rate", [4, 16])
def test_a_new_rate_leaves_a_team_the_yuan_that_it_had(shop, rate):
    team = in_yuan(shop).user(ONE_YUAN, ONE_YUAN | {"tier": "light"}, currency="CNY")
    member = shop.user(account={"parent": team.name})
    spend(member, 600)
    set_rate(shop, rate)

    assert balances(member) == [("0.6", "0.4")] * 2
    assert spend(member, 900).json()["usage"]["completion_tokens"] == 400
    assert error_of(refused := spend(member, 20)) == (429, "insufficient_quota")
    assert "with 1 CNY used" in refused.text and "packs" not in refused.text
    assert statements_of(shop, team.name)[-1]["amount"] == "1"


def test_a_pack_pays_from_the_last_yuan_and_every_figure_agrees(shop):
    user = in_yuan(shop).user(ONE_YUAN, currency="CNY")
    buy(user, "p", usd=0.05)
    spend(user, 600)
    set_rate(shop, 4)
    spend(user, 600)

    assert (balances(user), packs_of(user)) == ([("1", "0")], {"p": "0"})
    statement = statements_of(shop, user.name)[-1]
    assert (statement["plan_amount"], statement["pack_amount"]) == ("1", "0.2")
    assert "with 1 CNY used" in spend(user, 20).text
    refused, *_ = shop.get("/requests", user=user.name)["data"]
    assert refused["limit"]["used"] == "1 CNY"


def test_a_credit_raises_it(shop):
    user = in_yuan(shop).user(ONE_YUAN, currency="CNY")
    shop.change("POST", f"/users/{user.name}/credits", {"id": "sorry", "usd": 1})
    assert balances(user) == [("0", "9")]


def test_a_new_rate_does_not_raise_its_alert_again(shop):
    receiver = Provider()
    receiver.always(status(200, {}))
    try:
        shop.change("PUT", "/webhooks/billing", {"url": f"{receiver.url}/hook", "secret": "s" * 32})
        user = in_yuan(shop).user(ONE_YUAN, currency="CNY")
        for rate, tokens in ((8, 800), (4, 50), (5, 50)):
            set_rate(shop, rate)
            spend(user, tokens)
            messages = shop.get("/deliveries", user=user.name)["data"]
        assert [each["data"]["in_currency"]["spent"] for each in messages] == ["0.8"]
    finally:
        receiver.close()


@pytest.mark.slow
@pytest.mark.parametrize("shared", [False, True])
def test_the_yuan_are_the_same_after_a_crash(request, start, provider, shared):
    gateway = in_yuan(start(**request.getfixturevalue("environment") if shared else {}))
    provider.always(filling())
    team = gateway.user(ONE_YUAN, {"window": "total", "amount": 9}, currency="CNY")
    member = gateway.user(account={"parent": team.name})
    buy(team, "p", usd=1)
    spend(member, 600)
    set_rate(gateway, 4)
    spend(member, 600)
    gateway.get("/overview")  # which adds the rows to the totals of days
    gateway.change("PATCH", f"/plans/{team.name}", {"limits": [ONE_YUAN | {"amount": 2}]})
    spend(member, 100)
    set_rate(gateway, 16)

    before = balances(member)
    gateway.restart(signal.SIGKILL)
    assert balances(member) == before == [("1.1", "0.9")]


@pytest.mark.slow
def test_parallel_calls_on_two_nodes_spend_exactly_the_yuan_that_are_left(cluster, provider):
    provider.always(filling(0.05))
    team = in_yuan(cluster[0]).user(ONE_YUAN, currency="CNY")
    member = cluster[0].user(account={"parent": team.name})
    spend(member, 600)
    set_rate(cluster[0], 16)
    callers = [node.key(member.name) for node in cluster]

    with ThreadPoolExecutor(20) as threads:
        answers = list(threads.map(lambda at: spend(callers[at % 2], 20), range(40)))

    assert sum(answer.status_code == 200 for answer in answers) == 20
    assert statements_of(cluster[1], team.name)[-1]["amount"] == "1"
