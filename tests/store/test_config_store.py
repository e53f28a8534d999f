"""The configuration is parsed and checked outside transactions, and no change is lost by that."""

import asyncio
import threading
from contextlib import contextmanager

import pytest

from gateway.config.account_specs import UserSpec
from gateway.config.entries import new_entry
from gateway.config.snapshot import Snapshot
from gateway.store.config_store import ATTEMPTS, ConfigStore

PLAN = new_entry("plans", "p", {})


def user(name, **metadata):
    return new_entry("users", name, {"plan": "p", "metadata": metadata})


def another(stores):
    return ConfigStore(stores.database, stores.keyring, {}, shared=True)


async def test_no_start_refresh_or_change_parses_or_checks_in_a_transaction(stores, monkeypatch):
    open_on, seen, transaction = set(), [], stores.database.transaction

    @contextmanager
    def watched(write):
        with transaction(write) as connection:
            open_on.add(threading.get_ident())
            yield connection
            open_on.remove(threading.get_ident())

    def noted(name, work):
        def run(*values):
            seen.append((name, threading.get_ident() in open_on))
            return work(*values)

        return run

    monkeypatch.setattr(stores.database, "transaction", watched)
    monkeypatch.setattr(Snapshot, "apply", noted("apply", Snapshot.apply))
    parse = noted("parse", UserSpec.model_validate_json)
    monkeypatch.setattr(UserSpec, "model_validate_json", parse)
    first, second = another(stores), another(stores)

    await first.change(noted("edit", lambda _: [PLAN, user("a")]), "test")
    await second.change(noted("edit", lambda _: [user("b")]), "test")
    await first.refresh()

    assert first.snapshot.entries["users"].keys() == {"a", "b"}
    assert set(seen) == {("edit", False), ("parse", False), ("apply", False)}


@pytest.mark.parametrize("overtaken", range(1, ATTEMPTS + 1))
async def test_a_change_that_another_node_overtakes_is_made_of_the_latest(stores, overtaken):
    slow, quick, loop, read = another(stores), another(stores), asyncio.get_running_loop(), []
    await quick.change(lambda _: [PLAN, user("a", count="0")], "test")

    def add_one(entries):
        return [user("a", count=str(int(entries["users"]["a"].spec.metadata["count"]) + 1))]

    def slowly(entries):
        read.append(entries)
        if len(read) <= overtaken:
            asyncio.run_coroutine_threadsafe(quick.change(add_one, "quick"), loop).result()
        return add_one(entries)

    await slow.change(slowly, "slow")
    await quick.refresh()

    for node in (slow, quick):
        assert node.snapshot.user("a").metadata == {"count": str(overtaken + 1)}
        assert node.revision == overtaken + 2
