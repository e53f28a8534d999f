"""Connections to Postgres. Every query has a deadline, which applies even if the server hangs."""

import asyncio
import os
import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Connection, create_engine, event
from sqlalchemy.exc import DBAPIError

from gateway.core.errors import StoreUnavailable
from gateway.store.database import THREADS, Database, Result
from gateway.store.shared.address import Address
from gateway.store.tables import account_spend, ledger

QUERY_SECONDS = 5
TRANSACTION_SECONDS = 15

# Advisory locks.
WRITERS_LOCK, LEDGER_LOCK = 0x74616C6C7901, 0x74616C6C7902

_DEFAULTS = {"connect_timeout": 3, "application_name": "tallygate", "client_encoding": "utf8"}
# A statement after a lock must see what the lock's last holder committed, and a node that
# freezes in a transaction must not keep the lock.
_SESSION = (
    "SET default_transaction_isolation = 'read committed'; SET jit = off; "
    f"SET idle_in_transaction_session_timeout = '{TRANSACTION_SECONDS}s'"
)

# Set here, since this option imports the Postgres dialect, which SQLite does not need.
for _index in (*ledger.indexes, *account_spend.indexes):
    _index.dialect_options["postgresql"]["where"] = _index.dialect_options["sqlite"]["where"]


def postgres_address(url: str) -> Address:
    return Address(url, "TALLYGATE_DATABASE_URL", "postgresql", conninfo_to_dict)


class PostgresDatabase(Database):
    """A Database on Postgres, where each transaction has a deadline."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._in_use: dict[int, psycopg.Connection[Any]] = {}  # by thread
        super().__init__(
            create_engine("postgresql+psycopg://", creator=self._connect, pool_size=THREADS)
        )
        event.listen(self.engine, "checkout", self._track)

    def down(self, error: BaseException) -> StoreUnavailable:
        return self._address.down("Postgres", error)

    async def flush(self) -> None:
        """A commit has done that already."""

    def close(self) -> None:
        for connection in list(self._in_use.values()):
            _abort(connection)  # or a thread that waits on a hung server would delay the exit
        super().close()

    def _connect(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(**_parameters(self._address))
        connection.execute(_SESSION)
        return connection

    def _track(self, connection: psycopg.Connection[Any], *_: object) -> None:
        self._in_use[threading.get_ident()] = connection

    def _begin(self, connection: Connection, write: bool) -> None:
        statement = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        if write:
            statement = f"BEGIN; SELECT pg_advisory_xact_lock({WRITERS_LOCK})"
        try:
            connection.exec_driver_sql(statement)
        except DBAPIError as error:
            if not error.connection_invalidated:
                raise
            connection.rollback()  # it was pooled before a restart; the next is a new one
            connection.exec_driver_sql(statement)

    async def _run(self, work: Callable[[Connection], Result], write: bool) -> Result:
        thread = 0

        def run() -> Result:
            nonlocal thread
            thread = threading.get_ident()
            try:
                return self._transact(work, write)
            finally:
                self._in_use.pop(thread, None)
                thread = 0

        try:
            async with asyncio.timeout(TRANSACTION_SECONDS):
                return await asyncio.get_running_loop().run_in_executor(self._threads, run)
        except TimeoutError as error:
            if connection := self._in_use.get(thread):
                _abort(connection)
            raise self.down(error) from None


class LoopConnection:
    """One connection on the event loop, for work that must not queue behind a slow report."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._connection: psycopg.AsyncConnection[Any] | None = None
        self._lock = asyncio.Lock()

    async def run(
        self, script: str, values: Mapping[str, object], bound: bool = False
    ) -> list[Any]:
        """Run statements as one transaction in one round trip, and give the last one's rows.

        They must be safe to repeat. No lock of theirs can be held while this process is slow.
        With `bound`, the values are sent unquoted, and the script must be a single statement.
        """
        async with self._lock:
            loop = asyncio.get_running_loop()
            deadline = loop.time() + QUERY_SECONDS
            while True:
                reused = self._connection is not None
                try:
                    return await self._run(script, values, bound, deadline)
                except psycopg.Error as error:
                    self.close()
                    late = loop.time() > deadline - 0.01
                    if late or not reused:  # else it may only have gone stale while idle
                        cause = TimeoutError() if late else error
                        raise self._address.down("Postgres", cause) from None

    def close(self) -> None:
        if self._connection:
            self._connection.pgconn.finish()
        self._connection = None

    async def _run(
        self, script: str, values: Mapping[str, object], bound: bool, deadline: float
    ) -> list[Any]:
        is_new = self._connection is None
        if self._connection is None:
            self._connection = await psycopg.AsyncConnection.connect(**_parameters(self._address))
        # Not a cancellation, since psycopg would wait for the server to confirm it.
        timer = asyncio.get_running_loop().call_at(deadline, _abort, self._connection)
        try:
            if is_new:
                await self._connection.execute(_SESSION)
            cursor = (psycopg.AsyncCursor if bound else psycopg.AsyncClientCursor)(self._connection)
            await cursor.execute(script, values)
            while cursor.nextset():
                pass
            return await cursor.fetchall() if cursor.description else []
        finally:
            timer.cancel()


def _parameters(address: Address) -> dict[str, Any]:
    fixed = {"autocommit": True, "prepare_threshold": None}
    return _DEFAULTS | conninfo_to_dict(address.url) | fixed


def _abort(connection: psycopg.BaseConnection[Any]) -> None:
    """Make whoever waits on a connection fail now."""
    with suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(connection.fileno())) as end:
        end.shutdown(socket.SHUT_RDWR)
