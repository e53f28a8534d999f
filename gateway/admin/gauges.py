"""The metrics that are read at a scrape, and not counted. They are the same on every node."""

import asyncio
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from gateway.config.snapshot import Snapshot
from gateway.core.errors import StoreUnavailable
from gateway.core.money import NANO
from gateway.handler.services import Services
from gateway.store.backlog import Backlog, read_backlog

MAX_WAIT_SECONDS = 3  # so that the other metrics still come while the database hangs

GAUGES = {  # what each means, then its labels
    "exchange_rate": ("What a dollar buys", "currency"),
    "database_up": (f"1 if the database answered this scrape within {MAX_WAIT_SECONDS} s",),
    "webhook_messages": ("Messages that are not delivered", "webhook", "state"),
    "statements_overdue": ("Periods that have ended, and whose statements are still open",),
}


class Gauges:
    """One process's reader. Scrapes share a read that has not ended, so they cannot pile up."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._reading: asyncio.Task[Backlog | None] | None = None

    async def exposition(self) -> bytes:
        snapshot = self._services.config_store.snapshot
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self._read(snapshot))
        reading = self._reading
        await asyncio.wait([reading], timeout=MAX_WAIT_SECONDS)
        return generate_latest(_Scrape(snapshot, reading.result() if reading.done() else None))

    async def _read(self, snapshot: Snapshot) -> Backlog | None:
        today = snapshot.calendar.day(time.time())
        query = partial(read_backlog, webhooks=snapshot.webhooks, today=today)
        try:
            return await self._services.database.read(query)
        except StoreUnavailable:
            return None


class _Scrape:
    def __init__(self, snapshot: Snapshot, backlog: Backlog | None) -> None:
        self._snapshot, self._backlog = snapshot, backlog

    def collect(self) -> Iterator[Metric]:
        currencies, backlog = self._snapshot.currencies.values(), self._backlog
        yield _gauge("exchange_rate", [([each.code], each.rate / NANO) for each in currencies])
        yield _gauge("database_up", [([], int(bool(backlog)))])
        if backlog:
            yield _gauge("webhook_messages", backlog.messages.items())
            yield _gauge("statements_overdue", [([], backlog.overdue_statements)])


def _gauge(name: str, samples: Iterable[tuple[Sequence[str], float]]) -> Metric:
    meaning, *labels = GAUGES[name]
    gauge = GaugeMetricFamily(f"tallygate_{name}", meaning, labels=labels)
    for series, value in samples:
        gauge.add_metric(series, value)
    return gauge
