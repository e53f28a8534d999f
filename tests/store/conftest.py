import asyncio
import inspect
import time
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from gateway.app import storage
from gateway.config.snapshot import Snapshot
from gateway.core.periods import Calendar
from gateway.quota.counters import USD, Account, Amounts, Check, Reservation
from gateway.store.batch import Batch
from gateway.store.database import Database
from gateway.store.ledger import Ledger
from gateway.store.rollup import roll_up
from tests.harness.rows import row
from tests.store.shop import Shop


class Stores:
    """One node's stores, used as the gateway uses them."""

    calendar = Calendar("UTC")

    def __init__(self, storage):
        self.__dict__.update(vars(storage))
        self.ledger = Ledger(storage.database)
        self.periods = self.calendar.periods(time.time())

    async def reserve(self, usd, ceiling=10**19, window="total", account=("alice",)):
        """The reservation, or None if there was no room."""
        reservation = Reservation(row().call_id, (Account(*account),), Amounts(usd))
        check = Check(Account(*account), window, USD, USD, ceiling, usd)
        return (
            reservation
            if (await self.counters.reserve(reservation, [check], self.periods)).granted
            else None
        )

    async def used(self, window="total", account=("alice",)):
        check = Check(Account(*account), window, USD, USD, 0, 0)
        return (await self.counters.peek([check], self.periods)).used[0]

    async def commit(self, *rows, **more):
        await self.writer.commit(Batch(rows=list(rows), **more), self.calendar)

    async def roll_up(self):
        await roll_up(self.database, Snapshot({}))

    async def record(self, reservation, cost, **more):
        await self.commit(made := row(cost=cost, request_id=reservation.id[:-2], **more))
        return made

    async def settle(self, reservation, cost, **more):
        made = await self.record(reservation, cost, **more)
        await self.counters.settle([(reservation, made)], self.periods)

    async def reaches(self, spent, reserved):
        async with asyncio.timeout(20):
            while await self.used() != (spent, reserved):
                await asyncio.sleep(0.02)


@asynccontextmanager
async def _node(data_dir):
    from gateway.app import cluster

    async with cluster.shared(data_dir) as shared:
        await shared.node.join(lambda rows: None)
        stores = Stores(shared)
        stores.polling = asyncio.create_task(shared.node.run())
        try:
            yield stores
        finally:
            stores.polling.cancel()
            await asyncio.wait([stores.polling])


@pytest.fixture
def runner():
    with asyncio.Runner() as runner:
        yield runner


@pytest.fixture
def enter(runner):
    stack = AsyncExitStack()
    yield lambda context: runner.run(stack.enter_async_context(context))
    runner.run(stack.aclose())


@pytest.fixture
def new_node(enter, environment, monkeypatch, tmp_path):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    return lambda: enter(_node(tmp_path))


@pytest.fixture
def nodes(new_node):
    return new_node(), new_node()


@pytest.fixture(params=["embedded", "shared"])
def stores(request, enter, tmp_path):
    if request.param == "shared":
        return request.getfixturevalue("new_node")()
    return Stores(enter(storage.embedded(tmp_path)))


@pytest.fixture
def shop(stores, monkeypatch):
    return Shop(stores, monkeypatch)


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    if request.param == "sqlite":
        database = Database.sqlite(tmp_path / "db")
    else:
        url = request.getfixturevalue("postgres").new_database()
        from gateway.store.shared.postgres import PostgresDatabase, postgres_address

        database = PostgresDatabase(postgres_address(url))
    database.migrate()
    yield database
    database.close()


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run an async test on the loop that its stores were opened on."""
    if inspect.iscoroutinefunction(test := pyfuncitem.obj):
        given = pyfuncitem.funcargs
        given["runner"].run(test(*(given[name] for name in inspect.signature(test).parameters)))
        return True
