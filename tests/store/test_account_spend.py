"""The counters of ancestors, keys, scopes and billing periods, against a plain sum of the rows."""

import random
import time
from datetime import date
from itertools import product

import pytest
from sqlalchemy import delete, func, select

from gateway.core.scopes import Scope
from gateway.quota.counters import USD, Account, Amounts, Check, Reservation
from gateway.store import tables
from gateway.store.properties import set_property
from gateway.store.retention import prune
from tests.harness.rows import row

DAY = 86_400
# A user, their owner and their ancestors. `Org` and `1#org` are other accounts than `org`.
PLACES = [
    ("li", None, None),
    ("li", None, "team\norg"),
    ("li", None, "Org\n1#org"),
    ("org", None, None),
    ("team:x", "team", None),
    ("team:x", "team", "team\norg"),
]
MODELS = [("big", "flagship"), ("big", "standard"), ("small", "light")]
ACCOUNTS = [
    Account(name, key=key, scope=scope)
    for name, key in [("li", None), ("li", "key of li"), ("team", "key of team"), ("org", None)]
    for scope in (None, Scope("flagship"), Scope(None, ("big", "other")))
] + [Account("team")]
WINDOWS = ("minute", "hour", "day", "week", "month", "period", "total", "trace")


class World:
    def __init__(self, stores, monkeypatch, seed):
        self.stores, self.chance, self.calls = stores, random.Random(seed), []
        self.now = 1_927_368_000  # noon on 28 January 2031
        self.anchor = date(2030, 12, 31)
        monkeypatch.setattr(time, "time", lambda: self.now)
        monkeypatch.setattr(time, "time_ns", lambda: self.now * 10**9)

    @property
    def periods(self):
        return self.stores.calendar.periods(self.now)

    async def call(self):
        (user, owner, ancestors), (model, tier) = map(self.chance.choice, (PLACES, MODELS))
        own = self.chance.random() < 0.1
        made = row(user, self.chance.randrange(10**6), owner=owner, ancestors=ancestors)
        made.model, made.tier, made.own_key = model, None if own else tier, own
        made.key_id = self.chance.choice([f"key of {owner or user}", "another"])
        made.trace_id = self.chance.choice(["task", None])
        reservation = Reservation(made.call_id, (Account(user),), Amounts(1))
        await self.stores.counters.reserve(reservation, [], self.periods)
        await self.stores.commit(made)
        await self.stores.counters.settle([(reservation, made)], self.periods)
        self.calls.append((self.now, made))

    def expected(self, account, period):
        def counts(at, made):
            payers = [made.user, made.owner, *(made.ancestors or "").split()]
            scope, model = account.scope, None if made.own_key else made.model
            return (
                account.id in payers
                and period.start <= at < (period.end or 2**40)
                and account.key in (None, made.key_id)
                and account.trace in (None, made.trace_id)
                and (not scope or model in scope.models or (scope.tier or "") == made.tier)
            )

        return sum(made.cost for at, made in self.calls if counts(at, made))

    async def compare(self, accounts):
        billing = self.stores.calendar.billing_period(self.anchor, self.now)
        periods, checks = self.periods | {"period": billing}, []
        for account, window in product(accounts, WINDOWS):
            whose = account._replace(trace="task" if window == "trace" else None)
            checks.append(
                Check(whose, window, USD, USD, 0, 0, billing if window == "period" else None)
            )
        expected = [self.expected(check.account, periods[check.window]) for check in checks]
        counted = await self.stores.counters.peek(checks, self.periods)
        assert [spent for spent, _ in counted.used] == expected
        return expected

    async def compare_ledger(self, account):
        """What a node that has just started would read."""
        billing = self.stores.calendar.billing_period(self.anchor, self.now)
        periods = self.periods | {"period": billing}
        read = (await self.stores.ledger.totals(account, periods)).by_window
        for window in WINDOWS[:-1]:
            assert read[window].usd == self.expected(account, periods[window]), (account, window)
        traced = account._replace(trace="task")
        read = (await self.stores.ledger.totals(traced, self.periods)).by_window
        assert read["trace"].usd == self.expected(traced, periods["trace"]), traced


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.slow)])
async def test_every_counter_is_the_sum_of_its_rows(stores, monkeypatch, seed):
    world = World(stores, monkeypatch, seed)
    chance = world.chance
    for _ in range(25):
        for _ in range(chance.randrange(8)):
            await world.call()
            if chance.random() < 0.2:
                await stores.roll_up()
        await world.compare(chance.sample(ACCOUNTS, 2))
        await world.compare_ledger(chance.choice(ACCOUNTS))
        world.now += chance.choice([0, 0, 70, 70, 1_500, 4_000, DAY, 9 * DAY])
        if chance.random() < 0.15:
            world.anchor = date(2031, 1, chance.randrange(1, 32))
        if chance.random() < 0.15:
            await prune(stores.database, 2, stores.calendar, world.now)

    assert sum(map(bool, await world.compare(ACCOUNTS))) > 20
    for account in ACCOUNTS:
        await world.compare_ledger(account)


async def test_rows_from_a_clock_that_was_set_back_count_when_it_showed(stores, monkeypatch):
    world = World(stores, monkeypatch, 4)
    for jump, rolled_up in [
        (0, True),
        (5 * DAY, True),
        (-5 * DAY, False),
        (0, True),
        (5 * DAY, False),
    ]:
        world.now += jump
        for _ in range(12):
            await world.call()
        if rolled_up:
            await stores.roll_up()
        for account in (ACCOUNTS[3], ACCOUNTS[-4]):
            periods = world.periods
            read = (await stores.ledger.totals(account, periods)).by_window
            for window in ("day", "week", "month", "total"):
                assert read[window].usd == world.expected(account, periods[window])
        await world.compare([ACCOUNTS[3]])


async def test_rows_from_before_an_upgrade_count_at_once_and_are_kept_until_summed(
    stores, monkeypatch
):
    monkeypatch.setattr("gateway.store.account_spend.MAX_ROWS", 2)
    monkeypatch.setattr("gateway.store.account_spend.BACKLOG_STEPS", 1)
    await stores.commit(*(row(cost=2**at, model="big", key_id="k") for at in range(5)))
    await stores.roll_up()

    def as_upgraded(connection):
        connection.execute(delete(tables.account_spend))
        set_property(connection, "spend_backlog", 5)

    await stores.database.write(as_upgraded)
    counts = []
    for _ in range(4):
        for part in ({"key": "k"}, {"scope": Scope("flagship", assumed=frozenset(["big"]))}):
            read = await stores.ledger.totals(Account("alice", **part), stores.periods)
            assert read.by_window["total"].usd == 31
        await stores.roll_up()
        await prune(stores.database, 2, stores.calendar, time.time() + 9 * DAY)
        rows = select(func.count()).select_from(tables.ledger)
        counts.append(await stores.database.read(lambda c, rows=rows: c.scalar(rows)))
    assert counts == [5, 5, 1, 1]


async def test_reservations_of_a_scope_are_apart_from_those_of_the_whole(stores):
    flagship = ("alice", None, None, Scope("flagship"))
    assert await stores.reserve(60, 100, account=flagship)
    assert not await stores.reserve(60, 100, account=flagship)
    assert await stores.reserve(60, 100, account=("alice", None, None, Scope("light")))
    assert await stores.used() == (0, 0)
