"""The purses of accounts with packs or limits in a currency: each process's cache of the ledger.

With SQLite this process writes every row, so they are always current. With Postgres they follow
the ledger a moment behind, which `quota/purse.py` and `paying_writer.py` both allow for.
"""

import asyncio
import math
import weakref
from collections import Counter, OrderedDict
from collections.abc import Awaitable, Callable, Collection
from functools import partial

from msgspec import Struct
from sqlalchemy import Connection

from gateway.config.snapshot import Snapshot
from gateway.core.periods import Calendar, Period
from gateway.core.records import LedgerRow
from gateway.core.scopes import Scope
from gateway.quota.allowance import AccountLimit
from gateway.quota.counters import Account, Periods, Totals
from gateway.quota.purse import (
    Purse,
    Tally,
    TallyKey,
    has_purse,
    limits_that_packs_lift,
    tallies_for,
)
from gateway.store.batch import PAGE
from gateway.store.currency_totals import Charged, charges
from gateway.store.database import Database
from gateway.store.ledger import totals_of
from gateway.store.packs import Paid, payments
from gateway.store.selection import last_id

MAX_PURSES = 20_000  # of 2 KB each, and 100 bytes for each pack
MAX_BEHIND = 20_000  # rows; further behind, loading the purses again is less work

RowsAfter = Callable[[int], Awaitable[list[LedgerRow]]]


class _Kept(Struct):
    purse: Purse
    # What its limits were last taken from. Idle purses must not keep old snapshots alive.
    snapshot: "weakref.ref[Snapshot] | None" = None
    periods: Periods | None = None


class Purses:
    """`rows_after` reads the ledger, where other processes write to it too."""

    def __init__(self, database: Database, rows_after: RowsAfter | None = None) -> None:
        self.last_id = 0  # every purse has counted the rows up to this one
        self._database = database
        self._rows_after = rows_after
        self._kept: OrderedDict[str, _Kept] = OrderedDict()
        self._loading, self._reading = asyncio.Lock(), asyncio.Lock()
        self._meanwhile: list[LedgerRow] | None = None  # rows that a load may have missed
        self._reads_begun = self._last_read = self._polled_id = 0

    async def lift(
        self,
        bounds: list[AccountLimit],
        accounts: Collection[str],
        snapshot: Snapshot,
        now: float,
        pooled: bool = True,
    ) -> list[AccountLimit]:
        """The limits, with the packs of these accounts in theirs."""
        purses = await self.of(accounts, snapshot, now)
        return [
            purses[payer].lift(bound, snapshot.packs.get(payer), now, pooled)
            if (payer := bound.account.id) in purses
            else bound
            for bound in bounds
        ]

    async def current(
        self, bounds: list[AccountLimit], snapshot: Snapshot, now: float
    ) -> list[AccountLimit]:
        """For a report: with every pack, and all that any node has committed."""
        accounts = {b.account.id for b in bounds if has_purse(b.account.id, [b.limit], snapshot)}
        if not accounts:
            return bounds
        await self.catch_up()
        return await self.lift(bounds, accounts, snapshot, now)

    async def of(
        self, accounts: Collection[str], snapshot: Snapshot, now: float
    ) -> dict[str, Purse]:
        """With the limits of this snapshot and moment, until the caller's next `await`."""
        if (purses := self._ready(accounts, snapshot, now, turning=False)) is not None:
            return purses
        # Before a period turns, or a pack would seem to hold what it paid in the last one.
        await self.catch_up()
        while (purses := self._ready(accounts, snapshot, now, turning=True)) is None:
            async with self._loading:
                for account in accounts:
                    if self._ready([account], snapshot, now, turning=True) is None:
                        await self._load(account, snapshot, now, len(accounts))
        return purses

    def count(self, rows: list[LedgerRow]) -> None:
        """Committed rows, in order. Those after a gap are left for `catch_up`."""
        for row in rows:
            if row.id <= self.last_id:
                continue
            if self._is_idle:
                self.last_id = row.id
            elif row.id == self.last_id + 1 or self._rows_after is None:
                self.last_id = row.id
                self._count(row)
                if self._meanwhile is not None:
                    self._meanwhile.append(row)

    async def follow(self, newest: int) -> None:
        """Keep up with a shared ledger, given its last id. It reads one page at most."""
        is_shorter, self._polled_id = newest < self._polled_id, newest
        if is_shorter or newest - self.last_id > MAX_BEHIND:
            self._forget(newest)
        elif self._is_idle:
            self.last_id = max(self.last_id, newest)
        elif newest > self.last_id and not self._reading.locked():
            async with self._reading:
                await self._read_page()

    async def catch_up(self) -> None:
        """Count what other processes have committed by now. Callers share the reads."""
        if self._rows_after is None or not self._kept:
            return
        earlier = self._reads_begun
        async with self._reading:
            if self._last_read <= earlier:
                self._reads_begun += 1
                while await self._read_page():
                    pass
                self._last_read = self._reads_begun

    @property
    def _is_idle(self) -> bool:
        return not self._kept and self._meanwhile is None

    async def _read_page(self) -> bool:
        """Whether there may be more."""
        assert self._rows_after
        rows = await self._rows_after(self.last_id)
        if rows and rows[0].id > self.last_id + 1:  # retention has deleted those between
            self._forget(rows[-1].id)
        self.count(rows)
        return len(rows) == PAGE

    def _forget(self, newest: int) -> None:
        self._kept.clear()
        self.last_id, self._meanwhile = newest, None

    def _count(self, row: LedgerRow) -> None:
        for account in row.payers:
            if kept := self._kept.get(account):
                kept.purse.count(row)

    def _ready(
        self, accounts: Collection[str], snapshot: Snapshot, now: float, turning: bool
    ) -> dict[str, Purse] | None:
        periods, purses = snapshot.calendar.periods(now), {}
        for account in accounts:
            if (kept := self._kept.get(account)) is None:
                return None
            if not (kept.periods is periods and kept.snapshot and kept.snapshot() is snapshot):
                bounds = limits_that_packs_lift(snapshot, account, now)
                if not kept.purse.adopt(bounds, turning):
                    return None
                kept.snapshot, kept.periods = weakref.ref(snapshot), periods
            self._kept.move_to_end(account)
            purses[account] = kept.purse
        return purses

    async def _load(self, account: str, snapshot: Snapshot, now: float, wanted: int) -> None:
        tallies = tallies_for(limits_that_packs_lift(snapshot, account, now))
        query = partial(_read, account=account, wanted=tallies, calendar=snapshot.calendar, now=now)
        meanwhile = self._meanwhile = []
        try:
            purse, newest = await self._database.read(query)
            if self._meanwhile is not meanwhile:  # all was forgotten, so rows may be missing
                return
        finally:
            self._meanwhile = None
        for row in meanwhile:
            if account in row.payers:
                purse.count(row)
        if not self._kept:
            self.last_id = max(self.last_id, newest)
        self._kept[account] = _Kept(purse)
        self._kept.move_to_end(account)
        while len(self._kept) > max(MAX_PURSES, wanted):
            self._kept.popitem(last=False)


def _read(
    connection: Connection,
    account: str,
    wanted: dict[TallyKey, Period],
    calendar: Calendar,
    now: float,
) -> tuple[Purse, int]:
    """Also gives the last row that it has counted."""
    periods = calendar.periods(now) | {key[1]: period for key, period in wanted.items()}
    totals: dict[Account, Totals] = {
        counter: totals_of(connection, counter, periods) for counter in {key[0] for key in wanted}
    }
    first_day = min(filter(None, (period.first_day for period in wanted.values())), default="9999")
    paid = payments(connection, account, first_day, calendar)
    in_dollars = (period.first_day for key, period in wanted.items() if key[2] == "usd")
    charged = charges(connection, account, min(in_dollars, default="9999"), calendar)
    used, tallies = Counter[str](), {}
    for payment, amount in paid:
        used[payment.pack] += amount
    for key, period in wanted.items():
        counter, window, unit = key
        spent = getattr(totals[counter].by_window[window], unit)
        counts = partial(_counts_in, counter.scope, period.first_day, period.day_after)
        by_packs = sum(amount for each, amount in paid if each.unit == unit and counts(each))
        tally = tallies[key] = Tally(key, period, spent, by_packs)
        for each, covered in charged:
            if tally.is_usd and counts(each):
                tally.add_covered(each.currency, covered)
    newest = last_id(connection)
    horizon = max((each.horizon for each in totals.values()), default=math.inf)
    return Purse(account, used, tallies, newest, horizon), newest


def _counts_in(scope: Scope | None, first_day: str, after: str, sums: Paid | Charged) -> bool:
    in_scope = scope is None or bool(sums.tier and scope.has(sums.model, sums.tier))
    return in_scope and first_day <= sums.day < after
