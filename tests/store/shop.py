"""Users who spend and get statements, with a clock that the tests set."""

import time
from datetime import UTC, datetime

import pytest

from gateway.config.entries import SETTINGS_NAME, Entry, new_entry
from gateway.store import deliveries
from gateway.store.batch import Batch
from gateway.store.statements.service import Statements
from tests.harness.rows import row
from tests.harness.statements import check_adds_up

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
