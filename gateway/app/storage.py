"""Where a gateway keeps things. On one node: SQLite in the data directory, and memory."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from gateway.core.errors import SetupError
from gateway.core.records import LedgerRow
from gateway.quota.counters import Counters
from gateway.quota.memory import MemoryCounters
from gateway.store.database import DATABASE_FILE, Database
from gateway.store.journal import LedgerWriter
from gateway.store.ledger import Ledger
from gateway.store.scratch import MemoryScratch, Scratch
from gateway.store.sqlite import SqliteWriter

SESSION_BYTES = 16 * 2**20
CACHE_BYTES = 64 * 2**20


@dataclass
class Storage:
    database: Database
    ledger: Ledger
    writer: LedgerWriter
    counters: Counters
    sessions: Scratch
    answers: Scratch
    orphans: list[LedgerRow]  # calls that were running when the last process died


@asynccontextmanager
async def embedded(data_dir: Path) -> AsyncIterator[Storage]:
    try:
        data_dir.mkdir(0o700, parents=True, exist_ok=True)
        lock = FileLock(data_dir / "lock", blocking=False).acquire()
    except Timeout:
        raise SetupError(
            f"Another Tallygate is using the data directory {data_dir}; two would double limits."
        ) from None
    except OSError as error:
        raise SetupError(
            f"The data directory {data_dir} cannot be used: {error.strerror}"
        ) from None
    with lock:
        database = Database.sqlite(data_dir / DATABASE_FILE)
        database.migrate()
        ledger, writer = Ledger(database), SqliteWriter(data_dir / DATABASE_FILE)
        counters = MemoryCounters(ledger.totals)
        scratches = MemoryScratch(SESSION_BYTES), MemoryScratch(CACHE_BYTES)
        try:
            yield Storage(database, ledger, writer, counters, *scratches, writer.orphans())
        finally:
            database.close()
            writer.close()
