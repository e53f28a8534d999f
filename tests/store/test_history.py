"""Bounds that would take a running gateway too long to reach."""

import asyncio
import time
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from gateway.config.account_specs import PlanSpec, UserSpec
from gateway.config.entries import SETTINGS_NAME, Entry
from gateway.config.schema import Settings, WebhookSpec
from gateway.config.snapshot import Snapshot
from gateway.core.errors import StoreUnavailable
from gateway.core.records import RequestReport
from gateway.recording.alerts import Alerts
from gateway.store import deliveries
from gateway.store.deliveries import Deliveries
from gateway.store.history import MAX_KEYLESS, PAGE, History, Search
from gateway.store.purses import Purses
from gateway.store.tables import Delivery


def users_left(database, *batches, **settings):
    """Each batch is a count, a user and an age in days."""
    snapshot = Snapshot({}).apply([Entry("settings", SETTINGS_NAME, Settings(**settings))])
    history = History(database, lambda: snapshot)

    async def run():
        for count, user, days in batches:
            began = time.time() - days * 86_400
            about = {"request_id": "", "trace_id": None, "path": "", "started_at": began}
            for _ in range(count):
                history.add(RequestReport(user=user, **about))
            await history.write()
        await history.sweep()
        return [report["user"] for _, report in await history.find(Search(), 2**62, 10_000)]

    return asyncio.run(run())


def message(name, period_end=None):
    about = {"webhook": "hook", "user": "ann", "body": "{}", "due_at": 0}
    return Delivery(message_id=name, period_end=period_end, **about)


def test_the_oldest_requests_go_first(database):
    left = users_left(database, (2, "ann", 0), (2, "bob", 0), (1, "cat", 0), history_requests=3)
    assert left == ["cat", "bob", "bob"]


def test_requests_expire(database):
    assert users_left(database, (1, "ann", 8), (1, "bob", 6)) == ["bob"]


def test_requests_with_no_key_push_out_only_each_other(database):
    left = users_left(database, (1, "ann", 0), *[(PAGE, None, 0)] * 4, history_requests=1)
    assert left == [None] * MAX_KEYLESS + ["ann"]


def test_a_history_that_is_turned_off_keeps_nothing_of_before(database):
    assert users_left(database, (1, "ann", 0), (1, None, 0)) == [None, "ann"]
    assert users_left(database, (1, "bob", 0), history_requests=0) == []


def test_a_backlog_is_written_whole_and_bounded_by_the_page(database):
    left = users_left(database, (2 * PAGE + 1, "ann", 0), history_requests=PAGE + 1)
    assert len(left) == PAGE + 1


def test_a_message_that_finds_the_queue_full_is_shown_as_failed(database, monkeypatch):
    monkeypatch.setattr(deliveries, "MAX_PENDING", 1)
    queue = Deliveries(database)
    asyncio.run(queue.add([message("a"), message("b")]))
    assert [m.error for m in asyncio.run(queue.find({}, 9, 9))] == ["the queue was full", None]


def test_one_tenant_cannot_fill_the_webhook_queue(database, monkeypatch):
    monkeypatch.setattr(deliveries, "MAX_PENDING", 4)
    queue, users = Deliveries(database), [*(f"app:{at}" for at in range(5)), "bob"]
    asyncio.run(queue.add([message(user).sqlmodel_update({"user": user}) for user in users]))
    waiting = [m.user for m in asyncio.run(queue.find({}, 9, 9)) if m.status == "pending"]
    assert waiting == ["bob", "app:1", "app:0"]


def test_a_message_is_taken_by_one_worker_and_given_up_after_its_retries(database, monkeypatch):
    monkeypatch.setattr(deliveries, "BACKOFF_SECONDS", (0, 0))
    queue = Deliveries(database)

    async def run():
        await queue.add([message("a")])
        while taken := await queue.take("hook", 9):
            assert await queue.take("hook", 9) == []
            await queue.record_attempt(taken[0], "HTTP 500")
        return await queue.find({}, 9, 9)

    assert [(m.status, m.attempts) for m in asyncio.run(run())] == [("failed", 3)]


def test_a_message_is_remembered_while_its_period_lasts(database):
    queue = Deliveries(database)
    asyncio.run(queue.add([message("over", period_end=1), message("endless")]))
    asyncio.run(queue.sweep(webhooks=[]))
    [kept] = asyncio.run(queue.find({}, 9, 9))
    assert (kept.message_id, kept.error) == ("endless", "the webhook was removed")


def test_a_user_near_a_limit_is_told_of_once_the_counters_answer_again(database):
    entries = [
        Entry("plans", "free", PlanSpec(limits=[{"window": "total", "requests": 5}])),
        Entry("users", "ann", UserSpec(plan="free")),
        Entry("webhooks", "hook", WebhookSpec(url="http://127.0.0.1/", secret="a-secret")),
    ]
    snapshot, result = Snapshot({}).apply(entries), SimpleNamespace(used=[(4, 0)])
    counters = SimpleNamespace(
        peek=AsyncMock(side_effect=[StoreUnavailable("down"), result, result])
    )
    alerts = Alerts(database, counters, Purses(database), lambda: snapshot)
    alerts.row(SimpleNamespace(payers=["ann"], key_id="key_1", request_id="req_1"))

    with pytest.raises(StoreUnavailable):
        asyncio.run(alerts.queue())
    asyncio.run(alerts.queue())

    [told] = asyncio.run(alerts.deliveries.find({}, 9, 9))
    assert "limit.near" in told.body
