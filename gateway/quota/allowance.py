"""The limits that bind one caller: their plan's, their owner's, and what credits add."""

from msgspec import Struct

from gateway.config.plans import Limit, Plan
from gateway.config.schema import UNITS
from gateway.config.snapshot import Snapshot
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
            extra = 0
            if credits and limit.unit == "usd":  # a credit lasts the period that it was given in
                extra = credits.since(limit.window, periods[limit.window].start)
            bounds.append(Bound(account, limit, limit.amount + extra))
        if plan.spec.max_concurrency:
            concurrency.append((whole, plan.spec.max_concurrency))
    return Allowance(tuple(accounts), bounds, concurrency, periods)
