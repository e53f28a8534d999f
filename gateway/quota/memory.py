"""Counters for one process.

An account is read from the ledger when it is first checked, and again if the clock jumps.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Sequence
from itertools import islice
from operator import add, sub

from gateway.core.periods import Period, Window
from gateway.core.records import LedgerRow
from gateway.quota.counters import (
    LAG_SECONDS,
    Account,
    Check,
    CheckResult,
    Load,
    Periods,
    Reservation,
    Spend,
    Totals,
    counts_in,
    is_in_scope,
    passes,
    records_of,
    spend_of,
)

MAX_ACCOUNTS = 50_000

_Meter = tuple[Account, Period | None]  # each billing period is counted apart


class _Balance:
    """One running total, and its value at each window's start, so settling is one addition."""

    __slots__ = ("horizon", "last_id", "offsets", "periods", "stale", "total")

    def __init__(self, totals: Totals, periods: Periods) -> None:
        self.total = [0, 0, 0]
        self.offsets: dict[Window, list[int]] = {
            window: [-amount for amount in spend] for window, spend in totals.by_window.items()
        }
        self.periods, self.last_id, self.horizon = periods, totals.last_id, totals.horizon
        self.stale = False

    def turn_to(self, periods: Periods) -> bool:
        """False if a new window may have spend already, which only the ledger knows."""
        if periods is not self.periods:
            ahead = self.periods["minute"].start - periods["minute"].start
            if not 0 < ahead <= LAG_SECONDS:
                for window, period in periods.items():
                    # Where a change of time zone moved a window, what was counted stays counted.
                    old = self.periods[window]
                    if (period.first_day or period.start) != (old.first_day or old.start):
                        self.offsets[window] = list(self.total)
                        self.stale |= period.start <= self.horizon
                self.periods = periods
        return not self.stale

    def count(self, row: LedgerRow, spend: Spend, second: int, periods: Periods) -> None:
        self.turn_to(periods)
        if not 0 < row.id <= self.last_id:
            self.total = [*map(add, self.total, spend)]
            self.horizon = max(self.horizon, second)

    def spent(self, window: Window, at: int) -> int:
        return self.total[at] - self.offsets[window][at]


class _PeriodBalance:
    """The spend of one billing period. The next is read from the ledger."""

    __slots__ = ("end", "last_id", "start", "total")

    def __init__(self, totals: Totals, period: Period) -> None:
        self.start, self.end, self.last_id = period.start, period.end or 0, totals.last_id
        self.total = list(totals.by_window["period"])

    def turn_to(self, periods: Periods) -> bool:
        return True

    def count(self, row: LedgerRow, spend: Spend, second: int, periods: Periods) -> None:
        if self.start <= second < self.end and not 0 < row.id <= self.last_id:
            self.total = [*map(add, self.total, spend)]

    def spent(self, window: Window, at: int) -> int:
        return self.total[at]


class MemoryCounters:
    """The counters of a single process, for a bounded number of accounts."""

    def __init__(self, load: Load, most: int = MAX_ACCOUNTS) -> None:
        self._load = load
        self._most = most
        self._balances: OrderedDict[_Meter, _Balance | _PeriodBalance] = OrderedDict()
        self._by_record: dict[str, dict[_Meter, _Balance | _PeriodBalance]] = {}
        self._reserved: dict[Account, tuple[int, Sequence[int]]] = {}  # how many, and their sums
        self._loading = asyncio.Lock()
        self._settled_meanwhile: list[LedgerRow] | None = None  # rows that a load may have missed

    async def reserve(
        self, reservation: Reservation, checks: Sequence[Check], periods: Periods
    ) -> CheckResult:
        result = self._check(checks, periods) or await self._load_and_check(checks, periods)
        if result.granted:
            reserved, amounts = self._reserved, reservation.amounts
            for account in reservation.accounts:
                if held := reserved.get(account):
                    reserved[account] = held[0] + 1, [*map(add, held[1], amounts)]
                else:
                    reserved[account] = 1, amounts
        return result

    async def peek(self, checks: Sequence[Check], periods: Periods) -> CheckResult:
        return self._check(checks, periods) or await self._load_and_check(checks, periods)

    async def settle(
        self, settled: Sequence[tuple[Reservation, LedgerRow | None]], periods: Periods
    ) -> None:
        reserved = self._reserved
        for reservation, row in settled:
            for account in reservation.accounts:
                count, sums = reserved.pop(account)
                if count > 1:
                    reserved[account] = count - 1, [*map(sub, sums, reservation.amounts)]
            if row:
                self._count(row, periods)

    def _count(self, row: LedgerRow, periods: Periods) -> None:
        """Also where it reserved nothing, as for a limit that was added while its call ran."""
        spend, second = spend_of(row), row.counted_at
        for balances in filter(None, map(self._by_record.get, records_of(row))):
            for (account, _), balance in balances.items():
                if is_in_scope(account.scope, row):
                    balance.count(row, spend, second, periods)
        if self._settled_meanwhile is not None:
            self._settled_meanwhile.append(row)

    def _check(self, checks: Sequence[Check], periods: Periods) -> CheckResult | None:
        """None if an account must be loaded first."""
        used, granted = [], True
        for check in checks:
            spent, held = 0, self._reserved.get(check.account)
            if check.window:
                balance = self._balances.get(meter := (check.account, check.period))
                if balance is None or not balance.turn_to(periods):
                    return None
                self._balances.move_to_end(meter)
                spent = balance.spent(check.window, check.spent_index)
            reserved = held[1][check.reserved_index] if held else 0
            used.append((spent, reserved))
            granted = granted and passes(check, spent, reserved)
        return CheckResult(granted, used)

    async def _load_and_check(self, checks: Sequence[Check], periods: Periods) -> CheckResult:
        wanted = [(check.account, check.period) for check in checks if check.window]
        while (result := self._check(checks, periods)) is None:
            async with self._loading:
                for meter in wanted:
                    balance = self._balances.get(meter)
                    if balance is None or not balance.turn_to(periods):
                        self._evict(meter[0].record, wanted, periods)
                        await self._load_one(meter, periods)
                        break
        return result

    async def _load_one(self, meter: _Meter, periods: Periods) -> None:
        account, period = meter
        meanwhile = self._settled_meanwhile = []
        try:
            totals = await self._load(account, periods | {"period": period} if period else periods)
        finally:
            self._settled_meanwhile = None
        balance = _PeriodBalance(totals, period) if period else _Balance(totals, periods)
        for row in meanwhile:
            if counts_in(account, row):
                balance.count(row, spend_of(row), row.counted_at, periods)
        self._balances[meter] = self._by_record.setdefault(account.record, {})[meter] = balance

    def _evict(self, record: str, wanted: Sequence[_Meter], periods: Periods) -> None:
        """A record's past billing periods; and, to make room, the balance unused for longest."""
        past = periods["minute"].start - LAG_SECONDS
        gone = {m for m in self._by_record.get(record, ()) if m[1] and (m[1].end or 0) < past}
        if len(self._balances) >= self._most:
            idle = (m for m in self._balances if m[0] not in self._reserved and m not in wanted)
            gone.update(islice(idle, 1))
        for meter in gone:
            name = meter[0].record
            del self._balances[meter], self._by_record[name][meter]
            if not self._by_record[name]:
                del self._by_record[name]
