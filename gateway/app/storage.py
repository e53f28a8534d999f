"""A gateway's stores, and their single-node form: SQLite in the data directory, and memory."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout
from sqlalchemy import Connection

from gateway.config.environment import Environment
from gateway.core.errors import SetupError
from gateway.core.records import LedgerRow
from gateway.quota.counters import Counters
from gateway.quota.memory import MemoryCounters
from gateway.store.batch import LedgerWriter
from gateway.store.config_store import ConfigStore
from gateway.store.database import DATABASE_FILE, Database
from gateway.store.keyring import KEY_FILE, Keyring, MasterKey
from gateway.store.ledger import Ledger
from gateway.store.purses import Purses
from gateway.store.sqlite import SqliteWriter
from gateway.store.ttl_cache import MemoryTtlCache, TtlCache

if TYPE_CHECKING:
    from gateway.store.shared.node import Node

SESSION_BYTES = 32 * 2**20
CACHE_BYTES = 64 * 2**20
PREDICTION_BYTES = 64 * 2**20


@dataclass(kw_only=True)
class Storage:
    """The open stores of one process, embedded or shared."""

    database: Database
    keyring: Keyring
    config_store: ConfigStore
    writer: LedgerWriter
    counters: Counters
    purses: Purses
    sessions: TtlCache
    answers: TtlCache
    predictions: TtlCache
    checkpoints: list[LedgerRow] = field(
        default_factory=list
    )  # checkpoints that a dead process left
    node: "Node | None" = None  # set if the stores are shared


def is_shared() -> bool:
    """Whether the environment asks for Postgres and Redis. Raises if a variable is missing."""
    environment = Environment()
    if not (environment.database_url or environment.redis_url):
        return False
    needed = {"database_url", "redis_url", "master_key", "admin_key"}
    values = environment.model_dump(include=needed, by_alias=True)
    if missing := [name for name, value in values.items() if not value]:
        raise SetupError(
            f"Set {' and '.join(missing)} too. Postgres and Redis go together, and every node "
            "that shares them needs the same master key and admin key."
        )
    return True


@asynccontextmanager
async def embedded(data_dir: Path) -> AsyncIterator[Storage]:
    with (
        exclusive(data_dir) as database,
        closing(SqliteWriter(data_dir / DATABASE_FILE, database.write_lock)) as writer,
    ):
        keyring = await unlock(database, data_dir)
        yield Storage(
            database=database,
            keyring=keyring,
            config_store=ConfigStore(database, keyring, os.environ),
            writer=writer,
            counters=MemoryCounters(Ledger(database).totals),
            purses=Purses(database),
            sessions=MemoryTtlCache("sessions", SESSION_BYTES),
            answers=MemoryTtlCache("answers", CACHE_BYTES),
            predictions=MemoryTtlCache("predictions", PREDICTION_BYTES),
            checkpoints=writer.checkpoints(),
        )


@contextmanager
def exclusive(data_dir: Path) -> Iterator[Database]:
    """Opens a data directory's database, and locks other processes out of it."""
    try:
        data_dir.mkdir(0o700, parents=True, exist_ok=True)
        lock = FileLock(data_dir / "lock", blocking=False).acquire()
        database = Database.sqlite(data_dir / DATABASE_FILE)
    except Timeout:
        raise SetupError(
            f"Another Tallygate is using the data directory {data_dir}; two would double limits."
        ) from None
    except OSError as error:
        raise SetupError(
            f"The data directory {data_dir} cannot be used: {error.strerror}"
        ) from None
    with lock, closing(database):
        database.migrate()
        yield database


async def unlock(database: Database, data_dir: Path) -> Keyring:
    def load(connection: Connection) -> Keyring:
        keyring = Keyring(MasterKey.find(Environment().master_key, data_dir / KEY_FILE, connection))
        keyring.load(connection)
        return keyring

    return await database.write(load)
