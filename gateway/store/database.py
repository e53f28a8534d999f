"""The SQL database. Every query runs in a transaction, off the event loop."""

import asyncio
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Engine, Executable, create_engine, event
from sqlalchemy.exc import SQLAlchemyError

from gateway.core.errors import StoreUnavailable
from gateway.store import migrations

Result = TypeVar("Result")

DATABASE_FILE = "tallygate.db"
LOCK_WAIT_SECONDS = 2
THREADS = 4


class Database:
    """Runs transactions on a thread pool. This class is for SQLite; Postgres extends it."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.write_lock = threading.Lock()
        self._threads = ThreadPoolExecutor(THREADS, "database")

    @classmethod
    def sqlite(cls, path: Path) -> "Database":
        path.touch(0o600)
        # The driver's cache counts statements, not bytes. An insert of many rows is a new statement
        # for each count of rows, and can take megabytes once it is compiled.
        options = {"timeout": LOCK_WAIT_SECONDS, "isolation_level": None, "cached_statements": 0}
        engine = create_engine(URL.create("sqlite", database=str(path)), connect_args=options)
        event.listen(engine, "connect", lambda connection, _: prepare_sqlite(connection))
        return cls(engine)

    async def read(self, query: Callable[[Connection], Result]) -> Result:
        return await self._run(query, write=False)

    async def write(self, change: Callable[[Connection], Result]) -> Result:
        return await self._run(change, write=True)

    async def execute(self, change: Executable) -> int:
        """Gives the count of rows that it changed."""
        return await self.write(lambda connection: connection.execute(change).rowcount)

    async def flush(self) -> None:
        """Make what has been committed survive a loss of power."""
        with open(f"{self.engine.url.database}-wal", "rb+") as log:
            await asyncio.to_thread(os.fsync, log.fileno())

    @contextmanager
    def transaction(self, write: bool) -> Iterator[Connection]:
        """A read sees one moment throughout. Writes are serialised."""
        try:
            with self._turn(write), self.engine.connect() as connection:
                self._begin(connection, write)
                yield connection
                connection.commit()
        except SQLAlchemyError as error:
            # The driver's own message has no parameters in it, so no secrets.
            raise self.down(
                getattr(error, "orig", None) or Exception(type(error).__name__)
            ) from None

    def down(self, error: BaseException) -> StoreUnavailable:
        return StoreUnavailable(str(error))

    def migrate(self) -> None:
        with self.transaction(write=True) as connection:
            migrations.migrate(connection)

    def close(self) -> None:
        self._threads.shutdown()
        self.engine.dispose()

    def _turn(self, write: bool) -> AbstractContextManager[object]:
        """SQLite's own wait polls, so a run of writes could keep the ledger's writer out."""
        is_sqlite = self.engine.dialect.name == "sqlite"
        return locked(self.write_lock, LOCK_WAIT_SECONDS) if write and is_sqlite else nullcontext()

    def _begin(self, connection: Connection, write: bool) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")

    def _transact(self, work: Callable[[Connection], Result], write: bool) -> Result:
        with self.transaction(write) as connection:
            return work(connection)

    async def _run(self, work: Callable[[Connection], Result], write: bool) -> Result:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, self._transact, work, write)


@contextmanager
def locked(lock: threading.Lock, seconds: float) -> Iterator[None]:
    if not lock.acquire(timeout=seconds):
        raise StoreUnavailable("database is locked")
    try:
        yield
    finally:
        lock.release()


def prepare_sqlite(connection: Any) -> None:
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = NORMAL")
    connection.execute("PRAGMA secure_delete = FAST")
