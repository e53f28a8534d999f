"""What holds for SQLite with memory, and for Postgres with Redis."""

import asyncio
import random
import time
from collections import Counter
from functools import partial

import pytest
from sqlalchemy import insert, select

from gateway.core.errors import RequestError
from gateway.core.periods import Calendar
from gateway.core.records import Blob
from gateway.core.shares import Consumer
from gateway.core.warnings import Warnings
from gateway.store import blobs, tables, tallies
from gateway.store.properties import get_property, set_property
from gateway.store.ranking import rank
from gateway.store.retention import prune
from gateway.store.selection import Selection
from tests.harness.rows import row

DAY = 86_400
ALICE = Consumer("alice", "alice")


async def test_writers_take_turns(stores):
    def increment(connection):
        set_property(connection, "count", int(get_property(connection, "count") or 0) + 1)

    await asyncio.gather(*(stores.database.write(increment) for _ in range(20)))

    assert await stores.database.read(lambda connection: get_property(connection, "count")) == "20"


async def test_a_read_sees_one_moment(stores):
    with stores.database.transaction(write=False) as reader:
        assert get_property(reader, "late") is None
        await stores.database.write(lambda connection: set_property(connection, "late", 1))
        assert get_property(reader, "late") is None


async def test_simultaneous_reservations_fill_a_limit_and_no_more(stores):
    reservations = await asyncio.gather(*(stores.reserve(20, ceiling=100) for _ in range(40)))

    assert sum(reservation is not None for reservation in reservations) == 5
    assert await stores.used() == (0, 100)


async def test_settling_turns_a_reservation_into_what_was_spent_even_into_debt(stores):
    first, second = await stores.reserve(30, 100), await stores.reserve(30, 100)
    await stores.settle(first, 150)
    await stores.counters.settle([(second, None)], stores.periods)

    assert await stores.used() == (150, 0)
    assert not await stores.reserve(1, 100)


async def test_a_balance_past_what_a_double_holds_is_exact(stores):
    large = 2**60 + 1
    await stores.settle(await stores.reserve(large), large)

    assert not await stores.reserve(2, large + 1)
    assert await stores.reserve(1, large + 1)
    assert await stores.used() == (large, 1)


async def test_a_window_that_turns_forgets_its_spend_and_keeps_its_reservations(stores):
    await stores.settle(await stores.reserve(7), 7)
    await stores.reserve(3)
    stores.periods = stores.calendar.periods(time.time() + 40 * DAY)

    for window in ("minute", "hour", "day", "week", "month"):
        assert await stores.used(window) == (0, 3)
    assert await stores.used("total") == (7, 3)


async def test_an_account_is_read_from_rolled_up_and_recent_rows(stores):
    await stores.commit(row(cost=1), row("alice:carol", 10, owner="alice", trace_id="t"))
    await stores.roll_up()
    await stores.commit(row(cost=100, trace_id="t"), row("bob", 1000, trace_id="t"))

    assert await stores.used("minute") == await stores.used("month") == (111, 0)
    assert await stores.used("trace", ("alice", "t")) == (110, 0)


async def test_workers_that_roll_up_at_once_count_each_row_once(stores, monkeypatch):
    monkeypatch.setattr("gateway.store.rollup.MAX_ROWS", 2)
    await stores.commit(*(row(cost=2**at) for at in range(5)))
    await asyncio.gather(*(stores.roll_up() for _ in range(3)))

    counts = await stores.database.read(lambda c: tallies.read(c, tallies.DAY, 0, 2**40))
    assert sum(value for (_, name, *_), value in counts.items() if name == "cost") == 31
    assert await cost_of(stores) == 31


async def test_a_row_committed_twice_is_there_once_and_as_it_first_was(stores):
    await stores.commit(row(request_id="same", cost=1, trace_id="it's 100% \\ 雪"))
    await stores.commit(row(request_id="same", cost=2), row(cost=3))

    first, second = await stores.ledger.rows(Selection(), 0, 10)
    assert (first.cost, first.trace_id, second.cost) == (1, "it's 100% \\ 雪", 3)


async def test_the_last_blob_under_a_key_is_kept(stores):
    await stores.commit(blobs=[Blob("k", "s", "alice", value, 1) for value in (b"a", b"\0\xff")])

    kept = select(tables.blobs.c.value, tables.blobs.c.size)
    assert await stores.database.read(lambda c: c.execute(kept).all()) == [(b"\0\xff", 2)]


async def test_a_sweep_takes_expired_blobs_and_the_oldest_of_a_full_space(stores, monkeypatch):
    two = 2 * (1 + blobs.ROW_BYTES)
    monkeypatch.setitem(blobs.SPACES, "small", blobs.Space("small", 60, 1, two, two))
    soon = int(time.time()) + 60
    items = [Blob(f"small{at}", "small", "alice", b"x", soon + at) for at in range(4)]
    items += [Blob(f"capture{at}", "captures", "alice", b"x", at and soon) for at in range(2)]
    await stores.commit(blobs=items)

    await blobs.BlobStore(stores.database, stores.keyring, None, lambda user: ALICE).sweep()

    kept = await stores.database.read(lambda c: c.scalars(select(tables.blobs.c.key)).all())
    assert sorted(kept) == ["capture1", "small2", "small3"]


async def test_cached_values_come_back_until_they_expire(stores):
    await stores.sessions.put("kept", b"value", 60, ALICE, Warnings())
    await stores.sessions.put("brief", b"value", 0.001, ALICE, Warnings())
    await asyncio.sleep(0.01)

    assert await stores.sessions.get("kept") == b"value"
    assert await stores.sessions.get("brief") is None
    assert await stores.answers.get("kept") is None


async def test_a_full_ttl_cache_evicts_its_oldest(stores):
    for at in range(20):
        await stores.sessions.put(str(at), bytes(2**20), 60, ALICE, Warnings())

    kept = [at for at in range(20) if await stores.sessions.get(str(at))]
    assert kept == list(range(5, 20))


@pytest.fixture
def old(stores, runner):
    """Ten days of rows, two a day, all rolled up. Gives the first day's midnight."""
    first = (int(time.time()) // DAY - 10) * DAY
    rows = []
    for at in range(20):
        moment = first + at * DAY // 2 + 60
        dated = {"created_at": moment * 10**6, "day": str(stores.calendar.day(moment))}
        made = row(cost=2**at, trace_id="long", id=at + 1, **dated)
        rows.append({name: getattr(made, name) for name in made.__struct_fields__})
    runner.run(stores.database.write(lambda c: c.execute(insert(tables.ledger), rows)))
    runner.run(stores.roll_up())
    return first


async def cost_of(stores, **chosen):
    [sums] = await stores.ledger.summary(Selection(**chosen), [], stores.calendar)
    return sums["cost"]


async def test_a_summary_is_exact_wherever_its_ends_fall(stores, old):
    for start, end in ((0, 20), (1, 2), (1, 7), (2, 5), (3, 20), (4, 4)):
        span = {"since": old + start * DAY / 2, "until": old + end * DAY / 2}
        assert await cost_of(stores, **span) == 2**end - 2**start


@pytest.mark.parametrize(("rolled_up", "zone"), [(24, "UTC"), (13, "UTC"), (24, "Asia/Tokyo")])
@pytest.mark.slow
async def test_part_of_a_day_sums_to_its_rows_from_either_side(
    stores, monkeypatch, rolled_up, zone
):
    began, step, chance = (time.time() // DAY - 5) * DAY, DAY // 8, random.Random(1)
    users = [chance.choice("abcde") for _ in range(24)]
    for at, user in enumerate(users):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time_ns", lambda at=at: int(began + at * step) * 10**9)
            await stores.commit(row(user, cost=2**at))
        if at + 1 == rolled_up:
            await stores.roll_up()

    # In another zone the stored days are cut elsewhere, so only a span within a day is exact.
    moments = range(-1, 26) if zone == "UTC" else range(6, 13)
    for _ in range(40):
        start, end = chance.choice(moments), chance.choice(moments)
        costs = Counter()
        for at in range(max(start, 0), min(end, 24)):
            costs[users[at]] += 2**at
        span = Selection(since=began + start * step, until=began + end * step)
        found = await stores.ledger.summary(span, ["user"], Calendar(zone), most=3)
        assert [(sums["user"], sums["cost"]) for sums in found] == sorted(costs.items())[:3]
        query = partial(rank, selection=span, calendar=Calendar(zone), by=["user"], only={})
        groups, size = await stores.database.read(partial(query, after=1, most=2))
        assert [(sums["user"], sums["cost"]) for sums in groups] == costs.most_common()[1:3]
        assert size == len(costs)


async def test_the_first_groups_of_a_summary_are_those_of_the_whole(stores):
    await stores.commit(row("b"), row("Z"), row("é"), row("c"))
    await stores.roll_up()
    await stores.commit(row("b"), row("a"), row("d"))

    first = await stores.ledger.summary(Selection(), ["user"], stores.calendar, most=3)
    assert [(sums["user"], sums["calls"]) for sums in first] == [("Z", 1), ("a", 1), ("b", 2)]


async def test_a_ranking_breaks_ties_by_name_and_can_be_narrowed(stores):
    await stores.commit(row("b", tags="t,u"), row("Z"), row("é", ancestors="b"), row("c", 5))
    await stores.roll_up()
    await stores.commit(row("a", model="m", ancestors="b"), row("c", 2, tags="u"))

    async def ranked(by, only=None, **chosen):
        query = partial(rank, selection=Selection(**chosen), calendar=stores.calendar, by=[by])
        found = await stores.database.read(partial(query, only=only or {}))
        return [(sums[by], sums["cost"]) for sums in found.groups]

    assert await ranked("user") == [("c", 7), ("Z", 1), ("a", 1), ("b", 1), ("é", 1)]
    assert await ranked("user", user="b", members=True) == [("a", 1), ("b", 1), ("é", 1)]
    assert await ranked("user", {"model": ["m"]}) == [("a", 1)]
    assert await ranked("model", {"user": ["a", "c"]}) == [("x", 7), ("m", 1)]
    assert await ranked("tag") == [("", 8), ("u", 3), ("t", 1)]


async def test_retention_deletes_rows_and_changes_no_total_or_limit(stores, old):
    await prune(stores.database, 2, stores.calendar, old + 10 * DAY)

    assert [row.id for row in await stores.ledger.rows(Selection(), 0, 99)] == [17, 18, 19, 20]
    assert await cost_of(stores) == await cost_of(stores, since=old - DAY / 2) == 2**20 - 1
    assert await cost_of(stores, since=old + DAY, until=old + 8.5 * DAY) == 2**17 - 2**2
    assert await stores.used() == await stores.used("trace", ("alice", "long")) == (2**20 - 1, 0)


async def test_a_summary_that_needs_deleted_rows_is_refused(stores, old):
    await prune(stores.database, 2, stores.calendar, old + 10 * DAY)

    for chosen in ({"since": old + DAY / 2}, {"until": old + DAY / 2}, {"trace_id": "long"}):
        with pytest.raises(RequestError) as refusal:
            await cost_of(stores, **chosen)
        assert refusal.value.param in chosen


async def test_ids_go_on_rising_after_retention_has_taken_all_it_may(stores, old):
    await prune(stores.database, 2, stores.calendar, old + 99 * DAY)
    await stores.commit(row(cost=2**20))

    assert (await stores.ledger.rows(Selection(), 20, 9))[0].id == 21
    assert await cost_of(stores) == 2**21 - 1
