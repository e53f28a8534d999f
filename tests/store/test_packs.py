"""Who pays, on each back end, against a model that works it out afresh from the whole ledger."""

import asyncio
import random
import time
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial

import pytest
from msgspec.structs import replace

from gateway.config.entries import Entry, new_entry
from gateway.config.packs import PackSpec
from gateway.core.draws import Draw, draws_of
from gateway.core.errors import StoreUnavailable
from gateway.quota.allowance import allowance_of
from gateway.quota.paying import known_of, known_text
from gateway.store import purses as purses_module
from gateway.store.batch import Batch
from gateway.store.corrections import commit_final, merge_corrections
from gateway.store.packs import used_by_pack
from gateway.store.paying_writer import PayingWriter
from gateway.store.retention import prune
from gateway.store.selection import Selection
from tests.harness.rows import row

TIERS = ("light", "standard", "flagship")
CHAINS = (["ann", "team"], ["bob", "team"], ["team"])
LIMITS = {
    "ann": [("day", "usd", 300, None, None), ("total", "tokens", 200, None, None)],
    "bob": [("period", "usd", 200, "light", None), ("week", "usd", 150, None, "flagship")],
    "team": [("month", "usd", 900, None, None), ("total", "usd", 1_200, None, None)],
}

ON_BOTH = pytest.mark.parametrize(
    "stores", ["embedded", pytest.param("shared", marks=pytest.mark.slow)], indirect=True
)


def dollars(nano):
    return Decimal(nano).scaleb(-9)


class Books:
    """The nodes of one installation, each with the writer that its journal would have."""

    def __init__(self, nodes):
        self.nodes, self.first = nodes, nodes[0]
        self.writers = [
            PayingWriter(node.writer, node.purses, lambda n=node: n.config_store.snapshot)
            for node in nodes
        ]
        self.packs, self.changes = [], Counter()

    async def change(self, *entries):
        await self.first.config_store.change(lambda _: list(entries), "test")
        for node in self.nodes:
            await node.config_store.refresh()

    async def open(self, limits):
        for name, own in limits.items():
            specs = [
                {"window": window, unit: dollars(size) if unit == "usd" else size, "tier": tier}
                | ({"then": "downgrade", "to": to} if to else {})
                for window, unit, size, to, tier in own
            ]
            await self.change(
                new_entry("plans", name, {"limits": specs}),
                new_entry("users", name, {"plan": name}),
            )

    async def buy(self, account, amount, unit="usd", expires=None):
        self.changes[account] += 1
        spec = PackSpec(
            id=f"p{len(self.packs)}",
            account=account,
            created_at=datetime.now(UTC),
            created_in=self.changes[account],
            expires_at=expires and datetime.fromtimestamp(expires, UTC),
            **{unit: dollars(amount) if unit == "usd" else amount},
        )
        self.packs.append(spec)
        await self.change(Entry("packs", f"{account}/{spec.id}", spec))

    async def void(self, at):
        if not (spec := self.packs[at]).voided_in:
            self.changes[spec.account] += 1
            voided = {"voided_in": self.changes[spec.account], "voided_at": datetime.now(UTC)}
            self.packs[at] = spec = spec.model_copy(update=voided)
            await self.change(Entry("packs", f"{spec.account}/{spec.id}", spec))

    def stop_following(self):
        """A node then learns of the others' rows only when it asks for them."""
        for node in self.nodes:
            node.purses.follow = lambda newest: asyncio.sleep(0)

    def begin(self, chain, cost, **more):
        known = known_text(self.first.config_store.snapshot.packs, chain)
        return row(
            chain[0], cost, ancestors="\n".join(chain[1:]) or None, packs_known=known, **more
        )

    async def commit(self, node, *rows):
        await commit_final(self.writers[node], Batch.settling(list(rows)), self.first.calendar)

    async def rows(self, after=0):
        return await self.first.ledger.rows(Selection(), after, 10_000)

    async def used(self, account):
        query = partial(used_by_pack, account=account, calendar=self.first.calendar)
        return +await self.first.database.read(query)


@pytest.fixture
def books(stores, request):
    return Books([stores, request.getfixturevalue("new_node")()] if stores.node else [stores])


def amount_of(item, unit):
    if isinstance(item, Draw):
        return getattr(item, unit)
    return item.cost if unit == "usd" else item.counted_tokens


def expected_draws(made, earlier, packs):
    paid, draws = [draw for each in earlier for draw in draws_of(each.packs)], []
    for unit in ("usd", "tokens"):
        for account in made.payers:
            rooms = []
            for _, kind, size, to, tier in LIMITS[account]:
                if kind == unit and tier in (None, made.tier) and (not to or made.tier != to):
                    rows = [r for r in earlier if account in r.payers and tier in (None, r.tier)]
                    own = [d for r in rows for d in draws_of(r.packs) if d.account == account]
                    spent = sum(amount_of(r, unit) for r in rows)
                    rooms.append(max(size - spent + sum(amount_of(d, unit) for d in own), 0))
            due = amount_of(made, unit) - min(rooms, default=10**9)
            due -= sum(amount_of(draw, unit) for draw in draws)
            known = known_of(made.packs_known or "{}").get(account, 0)
            for pack in sorted(
                packs, key=lambda p: p.expires_at or datetime.max.replace(tzinfo=UTC)
            ):
                size = int(pack.usd * 10**9 if pack.usd else pack.tokens)
                part = min(due, size - sum(d.amount for d in paid if d.pack == pack.id))
                if (
                    pack.account == account
                    and getattr(pack, unit)
                    and pack.created_in <= known < (pack.voided_in or known + 1)
                    and not (
                        pack.expires_at and pack.expires_at.timestamp() <= made.started_at / 1e6
                    )
                    and part > 0
                ):
                    draws.append(Draw(account, pack.id, *((part, 0) if pack.usd else (0, part))))
                    due -= part
    return draws


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.slow)])
@ON_BOTH
async def test_each_row_is_paid_as_the_rows_before_it_require(books, seed, monkeypatch):
    chance, running, ledger = random.Random(seed), [], []
    monkeypatch.setattr(purses_module, "MAX_PURSES", 20 if seed % 2 else 2)
    await books.open(LIMITS)
    if seed % 2 == 0:
        books.stop_following()
    for second in range(1, 70):
        if chance.random() < 0.4:
            expires = chance.choice([None, second + chance.randint(1, 15)])
            unit = chance.choice(["usd", "usd", "tokens"])
            await books.buy(chance.choice(list(LIMITS)), chance.randint(1, 250), unit, expires)
        if books.packs and chance.random() < 0.1:
            await books.void(chance.randrange(len(books.packs)))
        for _ in range(4):
            facts = {"tier": chance.choice(TIERS), "counted_tokens": chance.randint(0, 12)}
            chain, cost = chance.choice(CHAINS), chance.randint(0, 20)
            running.append(books.begin(chain, cost, started_at=second * 10**6, **facts))
        chance.shuffle(running)
        ended = [running.pop() for _ in range(chance.randint(0, len(running)))]
        if ledger and chance.random() < 0.2:  # as after a commit whose answer was lost
            ended.insert(0, replace(ledger[-1]))
        count = len(books.nodes)
        await asyncio.gather(*(books.commit(at, *ended[at::count]) for at in range(count)))
        ledger += await books.rows(len(ledger))
        if chance.random() < 0.1:
            await books.first.roll_up()
            await prune(books.first.database, 0, books.first.calendar, time.time() + 86_400)

    for at, made in enumerate(ledger):
        assert draws_of(made.packs) == expected_draws(made, ledger[:at], books.packs), made
    paid = [draw for made in ledger for draw in draws_of(made.packs)]
    assert {draw.account for draw in paid} == set(LIMITS)
    for account in LIMITS:
        own = (Counter({draw.pack: draw.amount}) for draw in paid if draw.account == account)
        assert await books.used(account) == sum(own, Counter())


@pytest.mark.parametrize(
    ("cost", "used"),
    [(0, {}), (12, {"p0": 2}), (18, {"p0": 5, "p1": 3}), (27, {"p0": 5, "p1": 12})],
)
@ON_BOTH
async def test_a_correction_gives_back_to_packs_or_takes_more(books, cost, used):
    await books.open({"ann": [("day", "usd", 10, None, None)]})
    await books.buy("ann", 5)
    await books.buy("ann", 50)
    true = books.begin(["ann"], cost)
    await books.commit(-1, replace(true, status="interrupted", cost=20))
    assert await books.used("ann") == {"p0": 5, "p1": 5}

    for _ in range(2):
        await books.commit(0, replace(true))

    assert await books.used("ann") == used
    [call] = merge_corrections(await books.rows())
    assert {draw.pack: draw.usd for draw in draws_of(call.packs)} == used
    await books.commit(-1, books.begin(["ann"], 30))
    assert await books.used("ann") == {"p0": 5, "p1": cost + 15}


@ON_BOTH
async def test_a_batch_that_is_tried_again_after_its_commit_is_paid_once(books):
    await books.open({"ann": [("day", "usd", 0, None, None)]})
    await books.buy("ann", 10)
    first, second, writer = books.begin(["ann"], 6), books.begin(["ann"], 6), books.nodes[-1].writer
    await books.commit(-1, first)
    commit = writer.commit

    async def failing(batch, calendar):
        writer.commit = commit
        raise StoreUnavailable("the connection was lost")

    writer.commit = failing
    with pytest.raises(StoreUnavailable):
        await books.commit(-1, first, second)
    await books.commit(-1, first, second)

    assert [draws_of(made.packs)[0].usd for made in await books.rows()] == [6, 4]


@ON_BOTH
async def test_a_limit_has_what_thousands_of_packs_hold_after_retention(books):
    await books.open({"ann": [("total", "usd", 7, None, None)]})
    made = {"account": "ann", "created_at": datetime.now(UTC), "usd": dollars(3)}
    specs = (PackSpec(id=f"p{n}", created_in=n, **made) for n in range(1, 2_001))
    await books.change(*(Entry("packs", f"ann/{spec.id}", spec) for spec in specs))
    await books.commit(0, *(books.begin(["ann"], 1_000) for _ in range(4)))
    await books.first.roll_up()
    await prune(books.first.database, 0, books.first.calendar, time.time() + 86_400)
    assert len(await books.rows()) == 1

    snapshot, now = books.first.config_store.snapshot, time.time()
    allowance = allowance_of([("ann", snapshot.plans["ann"])], "", snapshot, now)
    for purses in (books.first.purses, purses_module.Purses(books.first.database)):
        [bound] = await purses.current(allowance.bounds, snapshot, now)
        assert (bound.most, bound.prepaid.covered, bound.prepaid.left) == (6_007, 7, 2_007)


@pytest.mark.slow
async def test_a_dead_nodes_call_is_paid_by_its_pack_and_holds_up_no_polling(nodes):
    (dying, other), books = nodes, Books(nodes)
    await books.open({"ann": [("day", "usd", 3, None, None)]})
    await books.buy("ann", 10)
    await dying.commit(checkpoints=[books.begin(["ann"], 7, status="interrupted")])

    async with other.purses._loading:  # as when the database is busy with reports
        dying.polling.cancel()
        while other.node._settling is None:
            await asyncio.sleep(0.02)
        await other.record(await other.reserve(10), 4)
        await other.reaches(4, 0)

    while len(await books.rows()) < 2:
        await asyncio.sleep(0.02)
    assert await books.used("ann") == {"p0": 4}


async def test_a_node_that_is_behind_grants_no_more_than_is_left(nodes):
    books, now = Books(nodes), time.time()
    await books.open({"ann": [("total", "usd", 10, None, None)]})
    await books.buy("ann", 20)
    behind, snapshot = nodes[0], nodes[0].config_store.snapshot
    bounds = allowance_of([("ann", snapshot.plans["ann"])], "", snapshot, now).bounds
    await behind.purses.lift(bounds, ["ann"], snapshot, now)
    books.stop_following()

    await books.commit(1, books.begin(["ann"], 25))
    while (await behind.used(account=("ann",)))[0] < 25:
        await asyncio.sleep(0.02)

    [bound] = await behind.purses.lift(bounds, ["ann"], snapshot, now)
    assert bound.prepaid.left == 20
    assert not await behind.reserve(6, bound.most, account=("ann",))
    assert await behind.reserve(5, bound.most, account=("ann",))
    await books.commit(0, books.begin(["ann"], 8))
    assert [draws_of(made.packs)[0].usd for made in await books.rows()] == [15, 5]


async def test_a_node_that_missed_rows_which_retention_deleted_overdraws_no_pack(nodes):
    books = Books(nodes)
    await books.open({"ann": [("total", "usd", 0, None, None)]})
    await books.buy("ann", 20)
    await books.buy("ann", 50)
    await books.commit(1, books.begin(["ann"], 1))
    books.stop_following()
    await books.commit(0, books.begin(["ann"], 17), books.begin(["bob"], 1))
    await books.first.roll_up()
    await prune(books.first.database, 0, books.first.calendar, time.time() + 86_400)
    assert [made.user for made in await books.rows()] == ["bob"]

    await books.commit(1, books.begin(["ann"], 5))

    assert await books.used("ann") == {"p0": 20, "p1": 3}
