"""One transaction of the ledger, and what a writer must do with it."""

import time
from typing import Protocol

from msgspec import Struct

from gateway.core.periods import Calendar
from gateway.core.records import Blob, LedgerRow

MINUTE = 60_000_000  # in the unit of `created_at`
PAGE = 1_000  # rows in one read by a node that follows the ledger


class Margin(Struct, gc=False):
    """How much more an account could have spent before a batch, with the same packs paying."""

    account: str
    usd: int
    tokens: int


class Premise(Struct, gc=False):
    """What the packs' part of a batch's rows was decided on.

    It holds if all of those rows are new, and the ledger's rows after an id are all still there,
    correct nothing of these accounts, and stay within their margins.
    """

    after: int
    margins: list[Margin]


class Outdated(Exception):
    """A batch's premise did not hold, so no row was written and no checkpoint deleted."""


class Batch(Struct):
    """One transaction, applied in this order."""

    checkpoints: list[LedgerRow] = []
    rows: list[LedgerRow] = []
    finished: list[str] = []  # ids of the calls whose checkpoints are deleted
    blobs: list[Blob] = []
    premise: Premise | None = None

    @classmethod
    def settling(cls, rows: list[LedgerRow]) -> "Batch":
        """Write the rows, and delete their calls' checkpoints."""
        return cls(rows=rows, finished=[row.call_id for row in rows])


class LedgerWriter(Protocol):
    """Commits batches to one kind of database."""

    async def commit(self, batch: Batch, calendar: Calendar) -> None:
        """Stamp the rows and commit, or raise StoreUnavailable. An existing row is not changed.

        Each new row is given its id, and `batch.rows` becomes a list of only those.
        Raises Outdated if the batch has a premise that does not hold.
        """

    async def rows_of(self, request_ids: list[str]) -> list[LedgerRow]: ...

    def close(self) -> None: ...


def stamp(rows: list[LedgerRow], calendar: Calendar, latest: int) -> int:
    """Date rows no earlier than the ledger's last, so that time and id rise together."""
    clock = time.time_ns() // 1000
    now = max(clock, latest)
    clock_at = clock if clock // MINUTE < now // MINUTE else None
    day = calendar.periods(now / 1e6)["day"].first_day
    for row in rows:
        row.clock_at, row.created_at, row.day, row.id = clock_at, now, day, 0
    return now
