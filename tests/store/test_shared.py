"""What only nodes that share Postgres and Redis have to get right."""

import asyncio
import time

import pytest

from gateway.core.errors import StoreUnavailable
from gateway.core.shares import Consumer
from gateway.core.warnings import Warnings
from gateway.store.properties import get_property, set_property
from gateway.store.retention import prune
from gateway.store.selection import Selection
from tests.harness.rows import row


async def test_a_reader_that_pages_by_id_misses_no_row_of_either_node(nodes):
    async def write(node):
        for _ in range(40):
            await node.commit(row(), row())

    writing, seen = asyncio.gather(*map(write, nodes)), []
    while not writing.done() or len(seen) < 160:
        seen += await asyncio.wait_for(nodes[0].ledger.rows(Selection(), len(seen), 99), 20)
        assert not (writing.done() and writing.exception())

    assert [row.id for row in seen] == list(range(1, 161))
    assert [row.created_at for row in seen] == sorted(row.created_at for row in seen)


async def test_rows_count_once_whatever_order_they_are_settled_in(nodes):
    first, second = nodes
    early, late = await first.reserve(10), await second.reserve(10)
    committed = await first.record(early, 1)
    await second.settle(late, 2)
    assert await second.used() == (3, 0)

    for _ in range(2):
        await first.counters.settle([(early, committed)], first.periods)
    assert await first.used() == (3, 0)


async def test_a_row_counts_though_its_node_never_told_redis(nodes):
    dying, other = nodes
    reservation = await dying.reserve(10)
    dying.polling.cancel()
    await dying.record(reservation, 4)

    await other.reaches(4, 0)


@pytest.mark.parametrize("stores", ["shared"], indirect=True)
async def test_rows_count_though_retention_deleted_them_before_redis_heard_of_them(stores):
    node = stores
    await node.settle(await node.reserve(10), 1)
    node.polling.cancel()
    await asyncio.wait([node.polling])
    await node.commit(row(cost=20), row(cost=300))
    await node.roll_up()
    await prune(node.database, 0, node.calendar, time.time() + 86_400)
    assert [kept.cost for kept in await node.ledger.rows(Selection(), 0, 9)] == [300]

    node.polling = asyncio.create_task(node.node.run())

    await node.reaches(321, 0)


async def test_an_emptied_redis_grants_nothing_until_every_node_has_put_its_reservations_back(
    nodes, redis, monkeypatch
):
    slow, other = nodes
    await slow.settle(await slow.reserve(30), 30)
    await slow.reserve(60, ceiling=100)
    slow.polling.cancel()
    await asyncio.wait([slow.polling])
    redis.send("FLUSHALL")

    with monkeypatch.context() as patch, pytest.raises(StoreUnavailable):
        patch.setattr("gateway.store.shared.counters.REBUILD_SECONDS", 0.7)
        await other.reserve(20, ceiling=100)
    slow.polling = asyncio.create_task(slow.node.run())
    assert await other.used() == (30, 60)


async def test_spend_that_was_read_before_a_rebuild_is_not_trusted_after_it(nodes, redis):
    node, reads, go_on = nodes[0], [], asyncio.Event()

    async def slow_load(*asked):
        reads.append(totals := await node.ledger.totals(*asked))
        await go_on.wait()
        return totals

    node.counters._load = slow_load
    for each in nodes:
        each.polling.cancel()
        await asyncio.wait([each.polling])
    early = asyncio.create_task(node.used())
    while not reads:
        await asyncio.sleep(0.01)
    await node.commit(row(cost=7))
    redis.send("FLUSHALL")
    for _ in range(2):  # it joins, and opens with a last id from before that row
        await node.counters.sync({}, 0, 10, node.periods)
    late = asyncio.create_task(node.used())
    await asyncio.sleep(0)
    go_on.set()

    assert await early == await late == (7, 0)


async def test_a_redis_that_restarts_from_an_old_copy_is_not_trusted(nodes, redis):
    first, second = nodes
    gone = await first.reserve(5)
    redis.send("SAVE")
    await first.settle(gone, 2)
    await second.reserve(60)
    with redis.stopped():
        with pytest.raises(StoreUnavailable):
            await first.used()
        assert await first.sessions.get("anything") is None
    (redis.folder / "dump.rdb").unlink()

    while not first.counters.connected:
        await asyncio.sleep(0.02)
    assert await first.used() == (2, 60)


async def test_a_node_that_is_slow_to_apply_a_change_goes_on_with_its_polling(nodes):
    node, other = nodes
    other.polling.cancel()
    reservation = await node.reserve(10)
    async with node.config_store._lock:
        await node.database.write(lambda connection: set_property(connection, "revision", 1))
        await node.record(reservation, 4)
        await node.reaches(4, 0)


async def test_a_reservation_cancelled_at_any_step_leaks_no_reservation(nodes):
    node, _ = nodes
    granted = 0
    for steps in range(30):
        reserving = asyncio.create_task(node.reserve(1))
        for _ in range(steps):
            await asyncio.sleep(0)
        granted += not reserving.cancel()
        await asyncio.wait([reserving])
        await node.used()

    await node.reaches(0, granted)


async def test_a_hung_redis_times_out_and_its_late_grant_is_undone(nodes, redis):
    node, _ = nodes
    await node.used()
    with redis.frozen():
        missed = asyncio.create_task(node.answers.get("anything"))
        with pytest.raises(StoreUnavailable):
            await node.reserve(9)
        assert await missed is None

    while node.node.unavailable_reason() or not node.counters.connected:
        await asyncio.sleep(0.02)
    await node.reaches(0, 0)


async def test_a_hung_postgres_times_out(nodes, postgres, monkeypatch):
    node, _ = nodes
    await node.commit(row())
    with postgres.frozen(), monkeypatch.context() as patch:
        for limit in ("QUERY_SECONDS", "TRANSACTION_SECONDS"):
            patch.setattr(f"gateway.store.shared.postgres.{limit}", 0.2)
        for work in (node.commit(row()), node.database.read(lambda c: get_property(c, "revision"))):
            with pytest.raises(StoreUnavailable, match="no answer in time"):
                await work

    await node.commit(row())


async def test_cached_values_are_shared_and_unreadable_in_redis(nodes, redis):
    redis.send("FLUSHALL")
    await nodes[0].answers.put(
        "question", b"a private answer", 60, Consumer("ann", "ann"), Warnings()
    )

    assert await nodes[1].answers.get("question") == b"a private answer"
    [name] = redis.send("KEYS", "*:answers:" + "?" * 64)
    assert b"private" not in redis.send("GET", name)
