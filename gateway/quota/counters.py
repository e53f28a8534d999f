"""Running totals that limits are checked against. The ledger is the truth; these are its cache."""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, Protocol

from msgspec import Struct

from gateway.core.account_ids import split_id
from gateway.core.periods import Period, Window
from gateway.core.records import LedgerRow
from gateway.core.scopes import Scope

Periods = dict[Window, Period]

# A check may come with the minute before the account's: it began earlier, or its node's clock is a
# little behind. It is given the account's windows. Further back, the clock has been set back.
LAG_SECONDS = 60

# Indexes into `Amounts`. The first three also index `Spend`.
USD, TOKENS, REQUESTS, TYPICAL_USD, TYPICAL_TOKENS = range(5)


class Spend(NamedTuple):
    """What an account has used, in each unit that a limit can count."""

    usd: int = 0
    tokens: int = 0
    requests: int = 0


class Amounts(NamedTuple):
    """What a call reserves: its worst case for block limits, and a typical case for the others."""

    usd: int = 0
    tokens: int = 0
    requests: int = 0
    typical_usd: int = 0
    typical_tokens: int = 0


class Account(NamedTuple):
    """A user's spend, with that of all below them; or the part of it that the other fields name."""

    id: str
    trace: str | None = None  # one agent task
    key: str | None = None  # the id of one of the user's keys
    scope: Scope | None = None

    @property
    def record(self) -> str:
        """What it is filed under, with those that differ from it only in their scope."""
        name = f"\r{self.key}" if self.key else self.id
        return name if self.trace is None else f"{name}\n{self.trace}"

    @property
    def name(self) -> str:
        return split_id(self.id)[0]


class Check(Struct):
    """Passes if spent + reserved + need is at most the ceiling, or if nothing is needed."""

    account: Account
    window: Window | None  # None counts only what is reserved
    spent_index: int  # into Spend
    reserved_index: int  # into Amounts
    ceiling: int
    need: int
    period: Period | None = None  # for the window `period`, which is the account's own


class Reservation(Struct):
    """Quota held for one running call, in each account that pays for it."""

    id: str
    accounts: tuple[Account, ...]
    amounts: Amounts


class CheckResult(Struct):
    """Whether every check passed, and the usage that each one saw."""

    granted: bool
    used: list[tuple[int, int]]  # spent and reserved for each check, without the new reservation


class Totals(Struct):
    """What the ledger says that an account has spent, in its rows up to an id."""

    by_window: dict[Window, Spend]
    last_id: int
    horizon: int = 0  # no row counts after this second, so any later window starts empty


# The periods have one for the window `period` only if its spend is wanted.
Load = Callable[[Account, Periods], Awaitable[Totals]]


class Counters(Protocol):
    """Spend and reservations by account, in memory or in Redis."""

    async def reserve(
        self, reservation: Reservation, checks: Sequence[Check], periods: Periods
    ) -> CheckResult:
        """In one atomic step: make the reservation if every check passes."""

    async def peek(self, checks: Sequence[Check], periods: Periods) -> CheckResult: ...

    async def settle(
        self, settled: Sequence[tuple[Reservation, LedgerRow | None]], periods: Periods
    ) -> None:
        """Release reservations, and count the rows that were committed for them. Never raises."""


def spend_of(row: LedgerRow) -> Spend:
    return Spend(row.cost, row.counted_tokens, row.counted_requests)


def records_of(row: LedgerRow) -> list[str]:
    """The `record` of each account that a row may count in."""
    names, trace = [*row.payers, f"\r{row.key_id}"], row.trace_id or row.request_id
    return names + [f"{name}\n{trace}" for name in names]


def counts_in(account: Account, row: LedgerRow) -> bool:
    return account.record in records_of(row) and is_in_scope(account.scope, row)


def is_in_scope(scope: Scope | None, row: LedgerRow) -> bool:
    return scope is None or (not row.own_key and scope.has(row.model, row.tier))


def passes(check: Check, spent: int, reserved: int) -> bool:
    return not check.need or spent + reserved + check.need <= check.ceiling
