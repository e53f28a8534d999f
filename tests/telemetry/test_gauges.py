"""The metrics that are read from the database at a scrape."""

import asyncio
from types import SimpleNamespace

from gateway.admin import gauges
from gateway.config.snapshot import Snapshot
from gateway.core.errors import StoreUnavailable
from tests.harness.gateway import eventually
from tests.harness.provider import status


def test_a_webhook_that_fails_shows_as_retrying(gate, provider):
    provider.always(status(500))
    gate.configure('[webhooks.books]\nurl = "$URL"\nsecret = "s"')
    gate.user({"window": "total", "requests": 0}).chat()

    eventually(lambda: gate.metric("tallygate_webhook_messages", webhook="books", state="retrying"))
    assert gate.metric("tallygate_database_up") == 1
    gate.change("DELETE", "/webhooks/books")
    assert gate.metric("tallygate_webhook_messages") == 0


def test_scrapes_outlast_a_database_that_hangs_and_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(gauges, "MAX_WAIT_SECONDS", 0)
    reads, released = [], asyncio.Event()

    async def read(query):
        reads.append(query)
        await released.wait()
        raise StoreUnavailable("gone")

    async def scrape():
        store = SimpleNamespace(snapshot=Snapshot({}))
        reader = gauges.Gauges(
            SimpleNamespace(config_store=store, database=SimpleNamespace(read=read))
        )
        texts = [await reader.exposition() for _ in range(2)]
        released.set()
        return [*texts, await reader.exposition()]

    for text in asyncio.run(scrape()):
        assert b"tallygate_database_up 0" in text and b"overdue" not in text
    assert len(reads) == 1
