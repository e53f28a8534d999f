"""Statements on both databases, with a clock that the tests set."""

import asyncio
import json
import random
import time
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from fractions import Fraction
from itertools import pairwise

import pytest

from gateway.config.entries import SETTINGS_NAME, Entry, new_entry
from gateway.core.account_ids import OPERATOR
from gateway.core.draws import Draw, packs_text
from gateway.core.errors import RequestError, SetupError
from gateway.store import deliveries
from gateway.store.backlog import read_backlog
from gateway.store.batch import Batch
from gateway.store.retention import prune
from gateway.store.selection import Selection
from gateway.store.statements import announcing, sheet, sources, steps
from gateway.store.statements.service import Statements
from tests.harness.rows import row
from tests.harness.statements import check_adds_up, total

NANO = 10**9
HOOK = {"url": "http://127.0.0.1:9/", "secret": "nothing-is-sent"}
on_sqlite = pytest.mark.parametrize("stores", ["embedded"], indirect=True)


class Shop:
    def __init__(self, stores, monkeypatch):
        self.stores, self.config = stores, stores.config_store
        self.statements = Statements(stores.database, stores.config_store)
        self.at("2031-01-10")
        monkeypatch.setattr(time, "time", lambda: self.now)
        monkeypatch.setattr(time, "time_ns", lambda: int(self.now) * NANO)

    def at(self, moment):
        self.now = datetime.fromisoformat(moment).replace(tzinfo=UTC).timestamp()

    async def open(self, **users):
        await self.put("plans", default={}, pro={})
        await self.put("users", **users)
        await self.statements.begin()

    async def put(self, kind, **bodies):
        self.now += 1
        usual = {"plan": "default"} if kind == "users" else {}
        made = [
            Entry(kind, name, None) if body is None else new_entry(kind, name, usual | body)
            for name, body in bodies.items()
        ]
        await self.config.change(lambda _: made, "test")

    async def settings(self, **body):
        await self.put("settings", **{SETTINGS_NAME: body})

    async def spend(self, name, usd, **more):
        self.now += 1
        snapshot = self.config.snapshot
        user = snapshot.entries["users"].get(name)
        above = "\n".join(each.account_id for each in snapshot.tree.ancestors(user)) if user else ""
        more = {"generation": user.generation if user else 0, "ancestors": above or None} | more
        made = row(name, usd * NANO, **more)
        await self.stores.writer.commit(Batch(rows=[made]), snapshot.calendar)
        return made

    async def read(self, account):
        listed = (await self.statements.page(account, 0, 1000))["data"][::-1]
        found = [await self.statements.one(account, each["start"]) for each in listed]
        for statement in found:
            check_adds_up(statement)
        return found

    async def periods(self, account):
        return [(s["start"], s["end"], s["cost_usd"]) for s in await self.read(account)]

    async def work(self):
        for _ in range(2):  # the second closes what had ended by the first
            await self.statements.update()
        await self.statements.announce()

    async def messages(self, **equal):
        queue = deliveries.Deliveries(self.stores.database)
        return (await queue.find(equal, 2**62, 1000))[::-1]


@pytest.fixture
def shop(stores, monkeypatch):
    return Shop(stores, monkeypatch)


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


async def test_the_metrics_count_what_is_overdue_and_what_waits(shop):
    async def backlog():
        today = datetime.fromtimestamp(shop.now, UTC).date()
        found = await shop.stores.database.read(lambda c: read_backlog(c, ["books"], today))
        return found.overdue_statements, found.messages["books", "waiting"]

    await shop.open(ann={"anchor": "2031-01-01"}, bo={"anchor": "2031-01-02"})
    await shop.put("webhooks", books=HOOK)
    await shop.work()
    shop.at("2031-02-01")
    assert await backlog() == (1, 0)
    for _ in range(2):
        await shop.statements.update()
    assert await backlog() == (0, 1)
    await shop.statements.announce()
    assert await backlog() == (0, 1)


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
async def test_each_row_keeps_its_exchange_rate_and_packs_are_shown(shop):
    await shop.open(acme={}, li={"parent": "acme"})
    await shop.spend("li", 1)
    await shop.settings(exchange_rates={"CNY": 7})
    await shop.put("plans", default={"currency": "CNY"})
    paid = packs_text([Draw("li", "mine", NANO // 2, 0), Draw("acme", "top-up", NANO, 0)])
    for rate in (7, 8):
        await shop.spend("li", 2, currency="CNY", currency_cost=2 * rate * NANO, packs=paid)
    await shop.settings(exchange_rates={"CNY": 7.25})
    shop.at("2031-02-10")
    [closed, _] = await shop.read("acme")

    await shop.settings(exchange_rates={"CNY": 9})

    assert (await shop.read("acme"))[0] == closed
    assert (closed["currency"], closed["amount"], closed["pack_amount"]) == ("CNY", "37.25", "22.5")
    assert (closed["converted_usd"], closed["converted_at_rate"]) == ("1", "7.25")
    assert (closed["plan_usd"], closed["pack_usd"]) == ("2", "3")
    assert [(p["id"], p["pack_usd"]) for p in closed["packs"]] == [("top-up", "2"), (None, "1")]


@on_sqlite
async def test_one_members_tags_leave_room_for_anothers(shop, monkeypatch):
    monkeypatch.setattr(sheet, "MAX_OWN_LINES", 2)
    monkeypatch.setattr(sheet, "MAX_LINES", 3)
    await shop.open(acme={}, li={"parent": "acme"}, mo={"parent": "acme"})

    for name, tags in (*(("li", tag) for tag in "abcd"), ("mo", "x"), ("mo", "y"), ("li", "x")):
        await shop.spend(name, 1, tags=tags)
        await shop.statements.update()

    [statement] = await shop.read("acme")
    lines = [(line["tags"], line["cost_usd"]) for line in statement["by_tag"]]
    assert lines == [(["a"], "1"), (["b"], "1"), (["x"], "2"), (None, "3")]


async def test_spend_from_before_there_were_statements_is_on_them_once(shop, monkeypatch):
    monkeypatch.setattr(sources, "MAX_GROUPS", 2)
    stores = shop.stores
    await shop.put("plans", default={})
    await shop.put("users", app={})
    await shop.put("webhooks", billing=HOOK)
    for day, usd in (("01-11", 1), ("02-11", 2), ("04-11", 4)):
        shop.at(f"2031-{day}")
        await shop.spend("app", usd, plan="old")
        await shop.spend("app:carol", 10 * usd, owner="app")
    await stores.roll_up()
    await prune(stores.database, 7, stores.calendar, shop.now)
    await shop.spend("app", 100, plan="old")  # not in the daily totals yet

    await shop.statements.begin()
    await shop.spend("app", 1_000, plan="old", tags="new")
    await stores.roll_up()
    await shop.work()

    found = await shop.read("app")
    assert [each["cost_usd"] for each in found] == ["11", "22", "0", "1144"]
    assert (found[0]["plan"], found[-1]["plan"]) == ("old", "default")
    assert [line["cost_usd"] for line in found[-1]["by_tag"]] == ["144", "1000"]
    assert await shop.messages() == []
    shop.at("2031-05-10")
    await shop.work()
    [message] = await shop.messages(user="app")
    assert json.loads(message.body)["data"] == (await shop.read("app"))[3]


@on_sqlite
async def test_a_move_to_postgres_waits_for_the_earlier_spend(shop, postgres, monkeypatch):
    from gateway.store.shared.postgres import PostgresDatabase, postgres_address
    from gateway.store.shared.transfer import transfer

    monkeypatch.setattr(sources, "MAX_GROUPS", 1)
    await shop.spend("gone", 1)
    await shop.stores.roll_up()
    await shop.statements.begin()
    database = shop.stores.database
    with database.transaction(write=True) as connection:
        target = steps.Target.read(connection, shop.now)
        steps.next_step(connection, shop.config.snapshot, target, None, 0).save(connection)

    with closing(PostgresDatabase(postgres_address(postgres.new_database()))) as new:
        with pytest.raises(SetupError, match="Statements are still being made"):
            transfer(database, new, lambda *_: None)
        await shop.work()
        assert transfer(database, new, lambda *_: None)["statements"] == {"rows": 1}


@on_sqlite
async def test_messages_wait_for_room_and_a_dead_webhook_delays_no_other(shop, monkeypatch):
    monkeypatch.setattr(announcing, "MAX_PENDING", 4)
    await shop.open(**{name: {} for name in "abcde"})
    await shop.put("webhooks", dead=HOOK, live=HOOK)
    await shop.spend(OPERATOR, 1)  # which is no user's
    shop.at("2031-02-10")
    queue = deliveries.Deliveries(shop.stores.database)

    for _ in range(4):
        await shop.work()
        for message in await shop.messages(webhook="live", status="pending"):
            await queue.record_attempt(message, None)
    await shop.put("webhooks", later=HOOK)
    await shop.work()

    sent = Counter((message.webhook, message.status) for message in await shop.messages())
    assert sent == {("live", "delivered"): 5, ("dead", "pending"): 2}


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


async def test_usage_by_tag_refuses_days_whose_rows_are_deleted(shop):
    await shop.open(acme={}, li={"parent": "acme"})
    stores = shop.stores
    for day in ("01-11", "02-11"):
        shop.at(f"2031-{day}")
        await shop.spend("li", 1, tags="a,b")
    await shop.spend("li", 4)
    await stores.roll_up()
    await prune(stores.database, 7, stores.calendar, shop.now)

    async def costs(by, **more):
        selection = Selection(user="acme", members=True, **more)
        found = await stores.ledger.summary(selection, [by], stores.calendar, 10)
        return {group[by]: group["cost"] // NANO for group in found}

    assert await costs("month") == {"2031-01": 1, "2031-02": 5}
    assert await costs("tag", since=shop.now - 86_400) == {"": 4, "a": 1, "b": 1}
    with pytest.raises(RequestError, match="`since` must be 2031-02-04 or later"):
        await costs("tag")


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
