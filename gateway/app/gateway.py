"""A running gateway: its services, the chores that they need, and an orderly end."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import msgspec
from sqlalchemy import Connection

from gateway.app.configuration import Configuration
from gateway.app.storage import Storage
from gateway.config.environment import variable
from gateway.core import codec
from gateway.core.errors import StoreDown
from gateway.core.records import LedgerRow
from gateway.pipeline.services import Services
from gateway.store.journal import Batch, Journal
from gateway.store.keyring import KEY_FILE, Keyring, MasterKey
from gateway.store.registry import Registry
from gateway.store.vault import Vault
from gateway.telemetry.logs import Log
from gateway.telemetry.metrics import Metrics
from gateway.upstream.client import Upstream
from gateway.upstream.health import Health
from gateway.upstream.ocr import Ocr
from gateway.upstream.vocabulary import Vocabulary

ROLL_UP_SECONDS = 5
SWEEP_SECONDS = 30
LAST_COMMIT_SECONDS = 10
UNSAVED_FILE = "unsaved.jsonl"

log = logging.getLogger(__name__)


@asynccontextmanager
async def running(
    storage: Storage, data_dir: Path, configuration: Configuration, requests_log: Log
) -> AsyncIterator[Services]:
    def unlock(connection: Connection) -> Keyring:
        keyring = Keyring(MasterKey.find(variable("MASTER_KEY"), data_dir / KEY_FILE, connection))
        keyring.load(connection)
        return keyring

    classifier = configuration.classifier()
    keyring = await storage.database.write(unlock)
    registry = Registry(storage.database, keyring, os.environ)
    await configuration.apply(registry)

    metrics = Metrics(lambda: registry.snapshot.settings.metrics_users)
    journal = Journal(
        storage.writer, storage.counters, lambda: registry.snapshot.calendar, [metrics.row]
    )
    services = Services(
        database=storage.database,
        keyring=keyring,
        registry=registry,
        ledger=storage.ledger,
        journal=journal,
        counters=storage.counters,
        vault=Vault(storage.database, keyring, journal),
        sessions=storage.sessions,
        answers=storage.answers,
        upstream=Upstream(lambda: registry.snapshot.settings.own_key_networks),
        health=Health(),
        classifier=classifier,
        vocabulary=Vocabulary(offline=variable("OFFLINE") not in (None, "0")),
        ocr=Ocr(),
        metrics=metrics,
        observers=[metrics.request, requests_log.request],
    )
    await _recover(storage, services, data_dir / UNSAVED_FILE)
    chores = [
        asyncio.create_task(journal.run()),
        asyncio.create_task(every(ROLL_UP_SECONDS, storage.ledger.roll_up)),
        asyncio.create_task(every(SWEEP_SECONDS, services.vault.sweep)),
    ]
    try:
        yield services
    finally:
        with suppress(TimeoutError):
            await asyncio.wait_for(journal.drained(), LAST_COMMIT_SECONDS)
        for chore in chores:
            chore.cancel()
        await asyncio.wait(chores)
        _set_aside(journal.unsaved, data_dir / UNSAVED_FILE)
        await services.upstream.close()


async def every(seconds: float, chore: Callable[[], Awaitable[object]]) -> None:
    while True:
        await asyncio.sleep(seconds)
        try:
            await chore()
        except StoreDown as error:
            log.warning("A chore waits for the database: %s", error)
        except Exception:
            log.exception("A chore failed, and will be tried again.")


async def _recover(storage: Storage, services: Services, unsaved: Path) -> None:
    """Settle what the last process left. A row that it set aside is truer than its hold."""
    lines = unsaved.read_bytes().split(b"\n")[:-1] if unsaved.exists() else []
    left = [*storage.orphans, *(msgspec.json.decode(line, type=LedgerRow) for line in lines)]
    if rows := {row.call_id: row for row in left}:
        batch = Batch(rows=list(rows.values()), released=list(rows))
        await storage.writer.commit(batch, services.registry.snapshot.calendar)
        for row in batch.rows:
            services.metrics.row(row)
        log.warning("Settled %d calls that the last process left open.", len(rows))
    unsaved.unlink(missing_ok=True)


def _set_aside(rows: list[LedgerRow], unsaved: Path) -> None:
    if not rows:
        return
    lines = b"".join(codec.encode(row) + b"\n" for row in rows)
    try:
        with unsaved.open("ab") as file:
            file.write(lines)
        log.error("%d ledger rows wait in %s for the next start.", len(rows), unsaved)
    except OSError:
        log.error("These ledger rows could not be saved anywhere: %s", lines.decode())
