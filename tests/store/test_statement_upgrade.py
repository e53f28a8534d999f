"""Statements for what was spent before the database had any."""

import json
from contextlib import closing

import pytest

from gateway.core.errors import SetupError
from gateway.store.retention import prune
from gateway.store.statements import sources, steps
from tests.store.shop import HOOK, on_sqlite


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
