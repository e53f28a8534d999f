"""The limits that bind one caller: their plan's, their owner's, and what credits add."""

from msgspec import Struct

from gateway.config.plans import Limit, Plan
from gateway.config.schema import UNITS, CreditSpec
from gateway.config.snapshot import Snapshot
from gateway.core.money import to_nano
from gateway.quota.counters import Account, Check, Periods


class Bound(Struct):
    account: Account
    limit: Limit
    ceiling: int

    def check(self, held: int | None = None, need: int = 0) -> Check:
        spent = UNITS.index(self.limit.unit)
        held = spent if held is None else held
        return Check(self.account, self.limit.window, spent, held, self.ceiling, need)


class Allowance(Struct):
    accounts: tuple[Account, ...]
    bounds: list[Bound]
    concurrency: list[tuple[Account, int]]
    periods: Periods


def allowance_of(
    payers: list[tuple[str, Plan]], trace: str, snapshot: Snapshot, now: float
) -> Allowance:
    periods = snapshot.calendar.periods(now)
    accounts: dict[Account, None] = {}
    bounds, concurrency = [], []
    for user, plan in payers:
        whole = Account(user)
        accounts[whole] = None
        credits = snapshot.credits.get(user)
        for limit in plan.limits:
            account = Account(user, trace) if limit.window == "trace" else whole
            accounts[account] = None
            extra = _credited(limit, credits, periods) if credits else 0
            bounds.append(Bound(account, limit, limit.amount + extra))
        if plan.spec.max_concurrency:
            concurrency.append((whole, plan.spec.max_concurrency))
    return Allowance(tuple(accounts), bounds, concurrency, periods)


def _credited(limit: Limit, credits: list[CreditSpec], periods: Periods) -> int:
    """A credit raises the money limits of its window, for the period in which it was given."""
    since = periods[limit.window].start
    return sum(
        to_nano(credit.usd)
        for credit in credits
        if limit.unit == "usd"
        and credit.window == limit.window
        and credit.created_at.timestamp() >= since
    )
