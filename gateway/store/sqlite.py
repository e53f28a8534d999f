"""The ledger's writer for SQLite.

A commit to the write-ahead log is a copy into the page cache, and takes less than handing it to a
thread would. So it runs on the event loop. Whatever can wait on a lock or the disk does not.
"""

import asyncio
import sqlite3
import threading
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import astuple

from gateway.core import codec
from gateway.core.errors import StoreUnavailable
from gateway.core.periods import Calendar
from gateway.core.records import LedgerRow
from gateway.store.batch import Batch, Outdated, stamp
from gateway.store.database import locked, prepare_sqlite

SYNC_SECONDS = 1  # how often the log is flushed to the disk while there is traffic
LOCK_WAIT_MS = 500  # for another process
TURN_WAIT_SECONDS = 3  # for another writer of this one
MAX_INLINE_BYTES = 256 * 1024

_COLUMNS = LedgerRow.__struct_fields__[:-1]  # all but the id
_INSERT_ROW = (
    f"INSERT INTO ledger ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))}) "
    "ON CONFLICT (request_id, step) DO NOTHING"
)
_NEWEST = "SELECT request_id, step, id FROM ledger ORDER BY id DESC LIMIT ?"
_ROWS_OF = f"SELECT {', '.join(LedgerRow.__struct_fields__)} FROM ledger WHERE request_id = ?"
_PUT_CHECKPOINT = "INSERT OR REPLACE INTO holds (call_id, node, row) VALUES (?, '', ?)"
_PUT_BLOB = (
    "INSERT OR REPLACE INTO notes (key, space, user, value, expires_at, size) "
    "VALUES (?, ?, ?, ?, ?, ?)"
)


class SqliteWriter:
    """Commits batches to SQLite, on a connection of its own."""

    def __init__(self, path: Path, write_lock: threading.Lock) -> None:
        self._write_lock = write_lock  # shared with this process's other writers
        self._connection = sqlite3.connect(
            path, timeout=0, isolation_level=None, check_same_thread=False
        )
        prepare_sqlite(self._connection)
        self._connection.execute("PRAGMA wal_autocheckpoint = 0")
        self._connection.execute(f"PRAGMA journal_size_limit = {64 * 2**20}")
        newest = self._connection.execute("SELECT max(created_at) FROM ledger").fetchone()
        self._latest: int = newest[0] or 0
        self._synced = time.monotonic()

    def checkpoints(self) -> list[LedgerRow]:
        """The calls that were running when the last process died."""
        found = self._connection.execute("SELECT row FROM holds ORDER BY call_id")
        return [msgspec.json.decode(row, type=LedgerRow) for (row,) in found.fetchall()]

    async def commit(self, batch: Batch, calendar: Calendar) -> None:
        if not (batch.rows or batch.checkpoints or batch.finished or batch.blobs):
            return None
        self._latest = stamp(batch.rows, calendar, self._latest)
        due = time.monotonic() - self._synced > SYNC_SECONDS
        if not due and sum(len(blob.value) for blob in batch.blobs) < MAX_INLINE_BYTES:
            try:
                return self._write(batch)
            except StoreUnavailable:
                pass  # most likely another writer has the lock, for a moment
        await asyncio.to_thread(self._write_and_sync, batch)

    async def rows_of(self, request_ids: list[str]) -> list[LedgerRow]:
        execute, names = self._connection.execute, LedgerRow.__struct_fields__
        found = (row for request in request_ids for row in execute(_ROWS_OF, [request]).fetchall())
        return [
            msgspec.convert(dict(zip(names, row, strict=True)), LedgerRow, strict=False)
            for row in found
        ]

    def close(self) -> None:
        self._connection.close()

    def _write_and_sync(self, batch: Batch) -> None:
        execute = self._connection.execute
        # Before the write: a fully copied log is reused, which lets a full disk recover.
        with suppress(sqlite3.Error):  # the write will say what is wrong
            execute("PRAGMA wal_checkpoint(PASSIVE)")
        execute(f"PRAGMA busy_timeout = {LOCK_WAIT_MS}")
        try:
            with locked(self._write_lock, TURN_WAIT_SECONDS):
                self._write(batch)
        finally:
            execute("PRAGMA busy_timeout = 0")
        self._synced = time.monotonic()

    def _write(self, batch: Batch) -> None:
        connection, inserted = self._connection, []
        try:
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                if batch.checkpoints:
                    encoded = [(row.call_id, codec.encode_text(row)) for row in batch.checkpoints]
                    connection.executemany(_PUT_CHECKPOINT, encoded)
                if batch.rows:
                    values = [astuple(row)[:-1] for row in batch.rows]
                    count = connection.executemany(_INSERT_ROW, values).rowcount
                    if batch.premise and count < len(values):  # no other process adds rows here
                        raise Outdated
                    inserted = connection.execute(_NEWEST, [count]).fetchall()
                if batch.finished:
                    ids = [(call_id,) for call_id in batch.finished]
                    connection.executemany("DELETE FROM holds WHERE call_id = ?", ids)
                if batch.blobs:
                    blobs = [(*astuple(blob), len(blob.value)) for blob in batch.blobs]
                    connection.executemany(_PUT_BLOB, blobs)
        except sqlite3.Error as error:
            raise StoreUnavailable(str(error)) from None
        row_ids = {(request_id, step): row_id for request_id, step, row_id in inserted}
        for row in batch.rows:
            row.id = row_ids.pop((row.request_id, row.step), 0)
        batch.rows = [row for row in batch.rows if row.id]


def back_up(source: Path, target: Path) -> int:
    """Copy a database as it is at one moment, even while in use. Gives its count of ledger rows."""
    temporary = target.with_name(f"{target.name}.partial")
    temporary.unlink(missing_ok=True)
    temporary.touch(0o600)
    live = sqlite3.connect(source)
    copy = sqlite3.connect(temporary)
    try:
        live.backup(copy)
        copy.execute("PRAGMA journal_mode = DELETE")
        if copy.execute("PRAGMA quick_check").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("the copy fails its integrity check")
        rows: int = copy.execute("SELECT count(*) FROM ledger").fetchone()[0]
    except sqlite3.Error as error:
        temporary.unlink()
        raise StoreUnavailable(str(error)) from None
    finally:
        live.close()
        copy.close()
    temporary.replace(target)
    return rows
