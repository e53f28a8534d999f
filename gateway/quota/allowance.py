"""The limits that apply to one principal: their plan's, their owner's, and what credits add."""

from msgspec import Struct

from gateway.config.account_specs import UNITS
from gateway.config.plans import Limit, Plan
from gateway.config.snapshot import Snapshot
from gateway.quota.counters import Account, Check, Periods


class AccountLimit(Struct):
    """A plan's limit as it applies to one account, with credits added to its ceiling."""

    account: Account
    limit: Limit
    ceiling: int

    def check(self, reserved_index: int | None = None, need: int = 0) -> Check:
        spent_index = UNITS.index(self.limit.unit)
        if reserved_index is None:
            reserved_index = spent_index
        return Check(
            self.account, self.limit.window, spent_index, reserved_index, self.ceiling, need
        )


class Allowance(Struct):
    """Every limit that one call must fit in, and the accounts that pay for it."""

    accounts: tuple[Account, ...]
    bounds: list[AccountLimit]
    concurrency: list[tuple[Account, int]]
    periods: Periods


def allowance_of(
    payers: list[tuple[str, Plan]], trace: str, snapshot: Snapshot, now: float
) -> Allowance:
    periods = snapshot.calendar.periods(now)
    accounts: dict[Account, None] = {}
    bounds, concurrency = [], []
    for payer, plan in payers:
        whole = Account(payer)
        accounts[whole] = None
        credits = snapshot.credits.get(whole.name) if snapshot.account(payer) else None
        for limit in plan.limits:
            account = Account(payer, trace) if limit.window == "trace" else whole
            accounts[account] = None
            extra = 0
            if credits and limit.unit == "usd":  # a credit lasts the period that it was given in
                extra = credits.since(limit.window, periods[limit.window].start)
            bounds.append(AccountLimit(account, limit, limit.amount + extra))
        if plan.spec.max_concurrency:
            concurrency.append((whole, plan.spec.max_concurrency))
    return Allowance(tuple(accounts), bounds, concurrency, periods)
