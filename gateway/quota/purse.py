"""One account's packs and the limits that they pay past, as of one row of the ledger.

The counters count all of an account's spend, whoever paid. So packs join a reservation as higher
ceilings: a limit's is what it has counted, plus its room, plus what the live packs hold. Later
spend takes from those two at most what it adds to the count, so a ceiling that was worked out some
rows ago is never too high.

A limit in a currency is moved in the same way, by what its rows' own rates make of their dollars.
So an account with such a limit has a purse too, even without packs.
"""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple

from msgspec import structs

from gateway.config.packs import PACK_UNITS, Pack, Packs
from gateway.config.plans import Limit
from gateway.config.snapshot import Snapshot, account_entry
from gateway.core.draws import Draw, draws_of
from gateway.core.periods import Period, Window
from gateway.core.records import LedgerRow
from gateway.quota.allowance import AccountLimit, Prepaid, user_limits
from gateway.quota.counters import Account, is_in_scope

LONG_WINDOWS: tuple[Window, ...] = ("day", "week", "month", "period", "total")

TallyKey = tuple[Account, Window, str]  # and a unit

_EXPIRY = attrgetter("expires")


def limits_that_packs_lift(snapshot: Snapshot, account: str, now: float) -> list[AccountLimit]:
    user = account_entry(snapshot.entries, account)
    return [
        bound
        for bound in (user_limits(snapshot, user, "", now) if user else ())
        if bound.limit.window in LONG_WINDOWS and bound.limit.unit in PACK_UNITS
    ]


def has_purse(account: str, limits: Iterable[Limit], snapshot: Snapshot) -> bool:
    return account in snapshot.packs or any(limit.currency for limit in limits)


def key_of(bound: AccountLimit) -> TallyKey:
    return bound.account, bound.limit.window, bound.limit.unit


def tallies_for(bounds: list[AccountLimit]) -> dict[TallyKey, Period]:
    """A limit on some models needs the whole account's too: see `Purse.lift`."""
    return {
        (account, bound.limit.window, bound.limit.unit): bound.period
        for bound in bounds
        for account in (bound.account, Account(bound.account.id))
    }


class Covered(NamedTuple):
    """What a plan covered of some rows in one currency."""

    cost: int = 0
    amount: int = 0  # in billionths of the currency

    def plus(self, other: "Covered") -> "Covered":
        return Covered(self.cost + other.cost, self.amount + other.amount)


def covered_part(cost: int, amount: int, paid: int) -> Covered:
    """Of a row's `cost` and `currency_cost`, if packs paid so many of its dollars."""
    return Covered(cost - paid, amount - (amount * paid // cost if cost else 0))


class Tally:
    """What a limit has counted in one period, and how much of that its user's packs paid."""

    __slots__ = ("by_currency", "end", "is_usd", "paid", "period", "scope", "spent")

    def __init__(self, key: TallyKey, period: Period, spent: int = 0, paid: int = 0) -> None:
        self.scope, self.is_usd = key[0].scope, key[2] == "usd"
        self.period, self.end = period, period.end or math.inf
        self.spent, self.paid = spent, paid
        self.by_currency: dict[str, Covered] = {}

    def add_covered(self, code: str, covered: Covered) -> None:
        self.by_currency[code] = self.by_currency.get(code, Covered()).plus(covered)

    def covered(self, limit: Limit) -> int:
        """The plan's part. In a currency, that is its rows' amounts, at the limit's own rate."""
        covered = self.spent - self.paid
        if limit.currency and (rows := self.by_currency.get(limit.currency.code)):
            covered += limit.currency.in_dollars(rows.amount) - rows.cost
        return covered


class _Unspent:
    """The packs that have something left, and the sums of those that are live for some time."""

    def __init__(self, packs: Packs, used: Counter[str], now: float) -> None:
        self.packs = packs
        self.queues: dict[str, list[Pack]] = {unit: [] for unit in PACK_UNITS}
        self.left: dict[str, int] = dict.fromkeys(PACK_UNITS, 0)
        self.since, self.until = -math.inf, math.inf
        for pack in packs.by_id.values():
            if used[pack.id] >= pack.amount:
                continue
            self.queues[pack.unit].append(pack)
            if pack.is_live(packs.changes, now):
                self.left[pack.unit] += pack.amount - used[pack.id]
                self.until = min(self.until, pack.expires)
            elif pack.expires <= now:
                self.since = max(self.since, pack.expires)


class Purse:
    """It is loaded from the ledger, and then given each later row of its account."""

    def __init__(
        self,
        account: str,
        used: Counter[str],
        tallies: dict[TallyKey, Tally],
        last_id: int,
        horizon: float,
    ) -> None:
        self.account = account
        self.used = used  # by pack
        self.tallies = tallies
        self.limits: dict[str, list[tuple[AccountLimit, Tally]]] = {}  # by unit
        self._last_id = last_id
        self._horizon = horizon  # no row counts after this second
        self._unspent: _Unspent | None = None

    def adopt(self, bounds: list[AccountLimit], turning: bool) -> bool:
        """False if a period is new, unless it is `turning` to one that can have no spend yet."""
        tallies = {}
        for key, period in tallies_for(bounds).items():
            if (tally := self.tallies.get(key)) and tally.period == period:
                tallies[key] = tally
            elif turning and period.start > self._horizon:
                tallies[key] = Tally(key, period)
            else:
                return False
        self.tallies, self.limits = tallies, {}
        for bound in bounds:
            self.limits.setdefault(bound.limit.unit, []).append((bound, tallies[key_of(bound)]))
        return True

    def count(self, row: LedgerRow) -> None:
        if row.id <= self._last_id:
            return
        usd = tokens = 0
        for draw in draws_of(row.packs):
            if draw.account == self.account:
                usd, tokens = usd + draw.usd, tokens + draw.tokens
                self._take(draw)
        second = row.counted_at
        self._last_id, self._horizon = row.id, max(self._horizon, second)
        for tally in self.tallies.values():
            if tally.period.start <= second < tally.end and is_in_scope(tally.scope, row):
                tally.spent += row.cost if tally.is_usd else row.counted_tokens
                tally.paid += usd if tally.is_usd else tokens
                if row.currency and tally.is_usd:
                    tally.add_covered(row.currency, covered_part(row.cost, row.currency_cost, usd))

    def lift(
        self, bound: AccountLimit, packs: Packs | None, now: float, pooled: bool
    ) -> AccountLimit:
        """The limit with its packs. One that they do not pay past is returned as it is.

        Calls on other models draw on the same packs. So with `pooled`, a limit on some models is
        checked against all that the account spends and holds. Without, it gets no more from packs.
        """
        account, window, unit = key = key_of(bound)
        if (tally := self.tallies.get(key)) is None or not (packs or bound.limit.currency):
            return bound
        covered = tally.covered(bound.limit)
        left = self._current(packs, now).left[unit] if packs else 0
        if account.scope and left and pooled:
            account = Account(account.id)
            tally = self.tallies[account, window, unit]
        elif account.scope:
            left = 0
        most = tally.spent + max(bound.ceiling - covered, 0) + left
        return structs.replace(bound, prepaid=Prepaid(account, most, covered, left, bool(packs)))

    def live(self, packs: Packs, now: float) -> Iterator[Pack]:
        """Those with something left that would pay for a call now."""
        for unit in PACK_UNITS:
            yield from self.payable(packs, unit, packs.changes, now)

    def payable(self, packs: Packs, unit: str, changes: int, began: float) -> Iterator[Pack]:
        """Those with something left that may pay for a call, in the order in which they do."""
        unspent = self._unspent
        if unspent is None or unspent.packs is not packs:
            unspent = self._current(packs, began)
        queue = unspent.queues[unit]
        for at in range(bisect_right(queue, began, key=_EXPIRY), len(queue)):
            if queue[at].is_live(changes, began):
                yield queue[at]

    def _current(self, packs: Packs, now: float) -> _Unspent:
        unspent = self._unspent
        if (
            unspent is None
            or unspent.packs is not packs
            or not unspent.since <= now < unspent.until
        ):
            unspent = self._unspent = _Unspent(packs, self.used, now)
        return unspent

    def _take(self, draw: Draw) -> None:
        amount, unspent = draw.amount, self._unspent
        self.used[draw.pack] += amount
        pack = unspent.packs.by_id.get(draw.pack) if unspent else None
        if unspent is None or pack is None or amount < 0 or self.used[pack.id] >= pack.amount:
            self._unspent = None
        elif pack.is_live(unspent.packs.changes, unspent.since):
            unspent.left[pack.unit] -= amount
