"""A running gateway: its services, the background jobs that they need, and an orderly end."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from gateway.accounts.principal import consumer_of
from gateway.app.allocator import Heap
from gateway.app.configuration import Configuration
from gateway.app.storage import Storage
from gateway.config.environment import Environment
from gateway.core.errors import StoreUnavailable
from gateway.handler.body_budget import BodyBudget
from gateway.handler.services import Services
from gateway.recording.alerts import Alerts
from gateway.recording.recorder import TALLY_SECONDS, WRITE_SECONDS, RequestRecorder
from gateway.store.blobs import BlobStore
from gateway.store.feedback import REFRESH_SECONDS, FeedbackStore
from gateway.store.journal import Journal
from gateway.store.ledger import Ledger
from gateway.store.paying_writer import PayingWriter
from gateway.store.recovery import recover, save_unsaved
from gateway.store.retention import prune
from gateway.store.statements.service import UPDATE_SECONDS, Statements
from gateway.telemetry.logs import Log
from gateway.telemetry.metrics import SHARE_SECONDS, Metrics
from gateway.tokens.decoder import Vocabulary
from gateway.tokens.tokenizer import Tokenizer
from gateway.upstream.client import AiohttpTransport
from gateway.upstream.discovery import Discovery
from gateway.upstream.health import Health
from gateway.upstream.ocr import Ocr

SWEEP_SECONDS = 30
LAST_COMMIT_SECONDS = 10

log = logging.getLogger(__name__)


@asynccontextmanager
async def running(
    storage: Storage,
    data_dir: Path,
    configuration: Configuration | None,
    requests_log: Log,
    metrics_file: Path | None,
) -> AsyncIterator[Services]:
    """A worker that joins running ones brings no configuration, and recovers nothing."""
    keyring, config_store, node = storage.keyring, storage.config_store, storage.node
    in_force = configuration or await Configuration.stored(config_store)
    classifier = in_force.classifier()
    if configuration:
        await configuration.apply(config_store)

    metrics = Metrics(lambda: config_store.snapshot.settings.metrics_users, metrics_file)
    alerts = Alerts(
        storage.database, storage.counters, storage.purses, lambda: config_store.snapshot
    )
    writer = PayingWriter(storage.writer, storage.purses, lambda: config_store.snapshot)
    journal = Journal(
        writer,
        storage.counters,
        lambda: config_store.snapshot.calendar,
        [metrics.row, alerts.row],
        node.unavailable_reason if node else None,
    )
    blobs = BlobStore(
        storage.database, keyring, journal, lambda user: consumer_of(config_store.snapshot, user)
    )
    recorder = RequestRecorder(
        storage.database, blobs, alerts, metrics, requests_log, lambda: config_store.snapshot
    )
    services = Services(
        database=storage.database,
        keyring=keyring,
        config_store=config_store,
        ledger=Ledger(storage.database),
        statements=Statements(storage.database, config_store),
        journal=journal,
        counters=storage.counters,
        purses=storage.purses,
        blobs=blobs,
        sessions=storage.sessions,
        answers=storage.answers,
        predictions=storage.predictions,
        feedback=FeedbackStore(storage.database),
        transport=AiohttpTransport(lambda: config_store.snapshot.settings.own_key_networks),
        health=Health(),
        discovery=Discovery(lambda: config_store.snapshot, config_store.set_inventory),
        classifier=classifier,
        encoder=in_force.encoder(),
        tokenizer=Tokenizer(offline=Environment().offline),
        vocabulary=Vocabulary(offline=Environment().offline),
        ocr=Ocr(),
        recorder=recorder,
        bodies=BodyBudget(on_filling=Heap().trim),
    )

    async def retain() -> None:
        snapshot = config_store.snapshot
        days, now = snapshot.settings.retention_days, time.time()
        if days is not None:
            await services.statements.update()  # they outlast the rows
        await prune(storage.database, days, snapshot.calendar, now)

    async def state() -> None:
        await services.statements.update()
        await services.statements.announce()

    async def learn() -> None:
        await services.feedback.refresh(config_store.snapshot.fits)

    await learn()
    await services.statements.begin()
    if configuration:
        calendar = config_store.snapshot.calendar
        journal.notify_observers(await recover(writer, storage.checkpoints, data_dir, calendar))
    if node:
        await node.join(journal.notify_observers)
    jobs = [
        asyncio.create_task(journal.run()),
        asyncio.create_task(services.discovery.run()),
        asyncio.create_task(every(SWEEP_SECONDS, services.blobs.sweep)),
        asyncio.create_task(every(SWEEP_SECONDS, recorder.sweep)),
        asyncio.create_task(every(SWEEP_SECONDS, services.prefixes.sweep)),
        asyncio.create_task(every(WRITE_SECONDS, recorder.write)),
        asyncio.create_task(every(TALLY_SECONDS, recorder.tally)),
        asyncio.create_task(every(WRITE_SECONDS, alerts.send)),
        asyncio.create_task(every(UPDATE_SECONDS, state)),
        asyncio.create_task(every(SWEEP_SECONDS, retain)),
        asyncio.create_task(every(REFRESH_SECONDS, learn)),
        asyncio.create_task(every(SWEEP_SECONDS, services.feedback.sweep)),
        *([asyncio.create_task(every(SHARE_SECONDS, metrics.share))] if metrics_file else []),
        *([asyncio.create_task(node.run())] if node else []),
    ]
    try:
        await services.discovery.refresh()
        yield services
    finally:
        with suppress(TimeoutError):
            await asyncio.wait_for(journal.flush(), LAST_COMMIT_SECONDS)
            await asyncio.wait_for(recorder.catch_up(), LAST_COMMIT_SECONDS)
        for job in jobs:
            job.cancel()
        await asyncio.wait(jobs)
        save_unsaved(journal.unsaved, data_dir)
        await services.transport.close()
        await recorder.close()


async def every(seconds: float, job: Callable[[], Awaitable[object]]) -> None:
    while True:
        await asyncio.sleep(seconds)
        try:
            await job()
        except StoreUnavailable as error:
            log.warning("A background job waits for the database: %s", error)
        except Exception:
            log.exception("A background job failed, and will be tried again.")
