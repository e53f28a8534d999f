"""`period.closed`: the messages that announce statements, and their backlog."""

from collections import Counter
from datetime import UTC, datetime

from gateway.core.account_ids import OPERATOR
from gateway.store import deliveries
from gateway.store.backlog import read_backlog
from gateway.store.statements import announcing
from tests.store.shop import HOOK, on_sqlite


async def test_the_metrics_count_what_is_overdue_and_what_waits(shop):
    async def backlog():
        today = datetime.fromtimestamp(shop.now, UTC).date()
        found = await shop.stores.database.read(lambda c: read_backlog(c, ["books"], today))
        return found.overdue_statements, found.messages["books", "waiting"]

    await shop.open(ann={"anchor": "2031-01-01"}, bo={"anchor": "2031-01-02"})
    await shop.put("webhooks", books=HOOK)
    await shop.work()
    shop.at("2031-02-01")
    assert await backlog() == (1, 0)
    for _ in range(2):
        await shop.statements.update()
    assert await backlog() == (0, 1)
    await shop.statements.announce()
    assert await backlog() == (0, 1)


@on_sqlite
async def test_messages_wait_for_room_and_a_dead_webhook_delays_no_other(shop, monkeypatch):
    monkeypatch.setattr(announcing, "MAX_PENDING", 4)
    await shop.open(**{name: {} for name in "abcde"})
    await shop.put("webhooks", dead=HOOK, live=HOOK)
    await shop.spend(OPERATOR, 1)  # which is no user's
    shop.at("2031-02-10")
    queue = deliveries.Deliveries(shop.stores.database)

    for _ in range(4):
        await shop.work()
        for message in await shop.messages(webhook="live", status="pending"):
            await queue.record_attempt(message, None)
    await shop.put("webhooks", later=HOOK)
    await shop.work()

    sent = Counter((message.webhook, message.status) for message in await shop.messages())
    assert sent == {("live", "delivered"): 5, ("dead", "pending"): 2}
