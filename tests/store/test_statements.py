"""When statements open and close, and which one a row goes on."""

import asyncio
import random
from collections import Counter
from fractions import Fraction
from itertools import pairwise

import pytest

from gateway.store.selection import Selection
from gateway.store.statements import steps
from gateway.store.statements.service import Statements
from tests.harness.statements import total
from tests.store.shop import NANO, on_sqlite


async def test_each_period_has_one_and_a_late_row_or_correction_goes_on_the_next(shop):
    await shop.open(acme={"anchor": "2030-10-31"})
    first = await shop.spend("acme", 5)
    shop.at("2031-04-02")
    closed = (await shop.read("acme"))[:-1]

    await shop.spend("acme", -2, request_id=first.request_id, step=-1, counted_requests=0)

    assert await shop.periods("acme") == [
        ("2030-12-31", "2031-01-31", "5"),
        ("2031-01-31", "2031-02-28", "0"),
        ("2031-02-28", "2031-03-31", "0"),
        ("2031-03-31", "2031-04-30", "-2"),
    ]
    assert (await shop.read("acme"))[:-1] == closed


@on_sqlite
async def test_a_row_that_is_dated_in_a_closed_period_goes_on_the_next(shop):
    await shop.open(acme={"anchor": "2031-01-01"})
    shop.at("2031-02-01")
    await shop.work()

    shop.at("2031-01-31T23:59:58")  # as on a node whose clock is behind
    await shop.spend("acme", 1)

    assert [cost for _, _, cost in await shop.periods("acme")] == ["0", "1"]


@on_sqlite
async def test_a_row_from_a_wrong_clock_closes_nothing(shop):
    await shop.open(acme={})
    shop.at("2033-01-01")
    await shop.spend("acme", 1)
    shop.at("2031-01-11")

    assert await shop.periods("acme") == [("2031-01-10", "2031-02-10", "1")]


@on_sqlite
async def test_a_new_anchor_closes_the_statement_at_once_for_members_too(shop, monkeypatch):
    monkeypatch.setattr(steps, "MAX_GROUPS", 2)  # so that it takes several steps
    members = {name: {"parent": "acme"} for name in ("li", "mo", "nu")}
    await shop.open(acme={}, **members)
    await shop.spend("nu", 1)
    await shop.work()
    shop.at("2031-01-20T13:00")
    await shop.spend("nu", 2)

    await shop.put("users", acme={"anchor": "2031-01-20", "plan": "pro"})
    await shop.spend("nu", 4)

    expected = [("2031-01-10", "2031-01-20", "3"), ("2031-01-20", "2031-02-20", "4")]
    assert await shop.periods("acme") == await shop.periods("nu") == expected
    old, new = await shop.read("acme")
    assert (old["plan"], new["plan"]) == ("default", "pro")
    assert old["ends_at"] == new["starts_at"] == "2031-01-20T13:00:02.000000Z"


@on_sqlite
async def test_a_new_anchor_does_not_reach_back_to_an_earlier_change_of_plan(shop):
    await shop.open(acme={})
    await shop.spend("acme", 1)
    await shop.work()
    shop.at("2031-01-20T13:00")

    await shop.put("users", acme={"plan": "pro"})
    await shop.spend("acme", 2)
    await shop.put("users", acme={"plan": "pro", "anchor": "2031-01-20"})

    old, _ = await shop.read("acme")
    assert (old["cost_usd"], old["plan"]) == ("3", "pro")
    assert old["ends_at"] == "2031-01-20T13:00:03.000000Z"


@on_sqlite
async def test_a_first_statement_takes_a_new_anchor_if_its_spend_fits(shop):
    await shop.open(acme={})
    await shop.spend("acme", 1)
    await shop.work()

    await shop.put("users", acme={"anchor": "2030-06-15"})

    assert await shop.periods("acme") == [("2030-12-15", "2031-01-15", "1")]


@on_sqlite
async def test_a_change_after_a_periods_end_is_not_on_it_however_late_it_closes(shop):
    await shop.open(acme={})
    await shop.work()
    shop.at("2031-02-12")

    await shop.put("users", acme={"plan": "pro"})

    assert [each["plan"] for each in await shop.read("acme")] == ["default", "pro"]


@on_sqlite
async def test_a_new_time_zone_moves_only_the_open_statements_end(shop):
    await shop.open(acme={"anchor": "2031-01-01"})
    shop.at("2031-02-05")
    await shop.work()

    await shop.settings(timezone="America/New_York")

    assert [(s["starts_at"][:13], s["ends_at"][:13]) for s in await shop.read("acme")] == [
        ("2031-01-01T00", "2031-02-01T00"),
        ("2031-02-01T00", "2031-03-01T05"),
    ]


@on_sqlite
async def test_a_removed_user_gets_a_last_statement_and_no_more(shop):
    await shop.open(acme={})
    await shop.spend("acme", 1)
    await shop.work()
    await shop.put("users", acme=None)
    shop.at("2031-06-01")
    await shop.work()

    assert await shop.periods("acme") == [("2031-01-10", "2031-02-10", "1")]
    assert (await shop.read("acme"))[0]["closed"]


@pytest.mark.parametrize("seed", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in (2, 3))])
async def test_whatever_changes_they_sum_to_the_ledger_and_closed_ones_stay(shop, seed):
    pick, stores = random.Random(seed), shop.stores
    parents = {"org": [None], "Org": [None], "team": ["org", "Org"], "li": ["team", "org", None]}
    await shop.open(**{name: {"parent": above[0]} for name, above in parents.items()})
    nodes = [shop.statements, Statements(stores.database, shop.config)]
    spent, closed = Counter(), {}

    for _ in range(120):
        shop.now += pick.choice([1, 3_600, 86_400, 5 * 86_400])
        name, action = pick.choice(list(parents)), pick.random()
        if action < 0.6:
            usd, tags = pick.randint(-2, 9), pick.choice([None, "a", "a,b"])
            owner = pick.choice([None, "org"]) if name == "team" else None
            more = {"owner": owner, "ancestors": "Org\norg"} if owner else {}
            made = await shop.spend(name, usd, tags=tags, model=pick.choice("xy"), **more)
            spent.update(dict.fromkeys(made.payers, usd))
        elif action < 0.75:
            anchor = pick.choice([None, "2030-01-31", "2030-01-01", "2030-01-15"])
            body = {"parent": pick.choice(parents[name]), "anchor": anchor}
            await shop.put("users", **{name: body | {"plan": pick.choice(["default", "pro"])}})
        elif action < 0.8:
            await shop.settings(timezone=pick.choice(["UTC", "Asia/Tokyo", "America/Havana"]))
        elif action < 0.9:
            await asyncio.gather(*(node.update() for node in nodes), stores.roll_up())
        else:
            for each in await shop.read(name):
                if each["closed"]:
                    assert closed.setdefault((name, each["number"]), each) == each

    assert closed
    for name in parents:
        found, selection = await shop.read(name), Selection(user=name, members=True)
        [summary] = await stores.ledger.summary(selection, [], stores.calendar)
        rows = await stores.ledger.rows(selection, 0, 1000)
        assert total(found) == spent[name] == Fraction(summary["cost"], NANO)
        assert sum(each.cost for each in rows) == summary["cost"]
        assert all(closed.get((name, each["number"]), each) == each for each in found)
        for earlier, later in pairwise(found):
            assert earlier["start"] < earlier["end"] == later["start"]
            assert earlier["ends_at"] == later["starts_at"]
