"""The limits that apply to one principal: their key's, their own, and each ancestor's."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, date, datetime
from typing import NamedTuple

from msgspec import Struct

from gateway.config.account_specs import UNITS
from gateway.config.entries import Entry
from gateway.config.models import Model
from gateway.config.plans import Limit, Plan, resolve_limits
from gateway.config.snapshot import Snapshot, account_entry
from gateway.core.conversation import Json
from gateway.core.periods import Period
from gateway.quota.counters import Account, Check, Periods


class Prepaid(Struct, gc=False):
    """What its user's packs make of a limit: see `purse.py`."""

    counter: Account  # whose spend is checked
    most: int  # that this may reach
    covered: int  # what the plan has paid in the window
    left: int  # in live packs
    has_packs: bool  # live or not


class AccountLimit(Struct):
    """A limit as it applies to one account now, with credits added to its ceiling."""

    account: Account
    limit: Limit
    ceiling: int
    period: Period
    prepaid: Prepaid | None = None

    @property
    def most(self) -> int:
        """What its check allows."""
        return self.prepaid.most if self.prepaid else self.ceiling

    def covered(self, spent: int) -> int:
        """Of the spend that its check found, what no pack of its user's paid."""
        return self.prepaid.covered if self.prepaid else spent

    def check(self, reserved_index: int | None = None, need: int = 0) -> Check:
        window, spent_index = self.limit.window, UNITS.index(self.limit.unit)
        if reserved_index is None:
            reserved_index = spent_index
        period = self.period if window == "period" else None
        if packs := self.prepaid:
            return Check(
                packs.counter, window, spent_index, reserved_index, packs.most, need, period
            )
        return Check(self.account, window, spent_index, reserved_index, self.ceiling, need, period)

    @property
    def resets_at(self) -> str | None:
        end = self.period.end
        return f"{datetime.fromtimestamp(end, UTC):%Y-%m-%dT%H:%M:%SZ}" if end else None

    def figures(self, covered: int) -> Json:
        """What `/v1/me` and the webhooks both say of it."""
        limit, scope, in_currency = self.limit, self.limit.scope, None
        left = max(self.ceiling - covered, 0)
        amounts = {"limit": self.ceiling, "spent": covered, "remaining": left}
        if currency := limit.currency:
            shown = {name: currency.show(amount) for name, amount in amounts.items()}
            in_currency = {"currency": currency.code} | shown
        return {
            "key_id": self.account.key,
            "tier": scope and scope.tier,
            "models": (scope and list(scope.models)) or None,
            "window": limit.window,
            "unit": limit.unit,
            **{name: limit.show(amount) for name, amount in amounts.items()},
            "in_currency": in_currency,
            "then": "block" if limit.to_rank is None else "downgrade",
        }

    def __str__(self) -> str:
        whose = f"`{self.account.name}`"
        if self.account.key:
            whose = f"the key `{self.account.key}` of {whose}"
        return f"the limit of {self.limit.describe(self.ceiling)} of {whose}"


class KeyLimits(NamedTuple):
    """The limits of a key. Those of a service key take in the calls of its end users."""

    id: str
    holder: str  # an account id
    limits: tuple[Limit, ...]


class Allowance(Struct):
    """Every limit that a call may have to fit in, and the accounts that pay for it."""

    accounts: tuple[Account, ...]
    bounds: list[AccountLimit]
    concurrency: list[tuple[Account, int]]
    periods: Periods
    _by_model: "dict[tuple[str | None, str | None], Allowance] | None" = None

    def __post_init__(self) -> None:
        if any(account.scope for account in self.accounts):
            self._by_model = {}

    def with_bounds(self, bounds: list[AccountLimit]) -> "Allowance":
        return Allowance(self.accounts, bounds, self.concurrency, self.periods)

    def for_model(self, model: Model | None) -> "Allowance":
        """Without the limits that are on other models. None gives those that are on every model."""
        if self._by_model is None:
            return self
        key = (model.name, model.facts.tier) if model and not model.provider.owner else (None, None)
        if key not in self._by_model:
            accounts = tuple(a for a in self.accounts if a.scope is None or a.scope.has(*key))
            bounds = [bound for bound in self.bounds if bound.account in accounts]
            self._by_model[key] = Allowance(accounts, bounds, self.concurrency, self.periods)
        return self._by_model[key]


def allowance_of(
    payers: list[tuple[str, Plan]],
    trace: str,
    snapshot: Snapshot,
    now: float,
    key: KeyLimits | None = None,
) -> Allowance:
    bounds, concurrency = [], []
    for payer, plan in payers:
        own = user.spec.limits if (user := account_entry(snapshot.entries, payer)) else ()
        limits = plan.limits + resolve_limits(own) if own else plan.limits
        bounds += _bounds(Account(payer), limits, user, trace, snapshot, now)
        if plan.spec.max_concurrency:
            concurrency.append((Account(payer), plan.spec.max_concurrency))
    if key:
        holder, account = (
            account_entry(snapshot.entries, key.holder),
            Account(key.holder, key=key.id),
        )
        bounds = _bounds(account, key.limits, holder, trace, snapshot, now) + bounds
    accounts = [Account(payer) for payer, _ in payers] + [bound.account for bound in bounds]
    periods = snapshot.calendar.periods(now)
    return Allowance(tuple(dict.fromkeys(accounts)), bounds, concurrency, periods)


def user_limits(snapshot: Snapshot, user: Entry, trace: str, now: float) -> list[AccountLimit]:
    """Those of a user's plan and the user's own, without any ancestor's or key's."""
    payers = [(user.account_id, snapshot.plans[user.spec.plan])]
    return allowance_of(payers, trace, snapshot, now).bounds


def anchor_of(snapshot: Snapshot, user: Entry | None, now: float) -> date:
    """An end user who is not stored yet would be made today."""
    return snapshot.tree.anchor(user) if user else snapshot.calendar.day(now)


def _bounds(
    whole: Account,
    limits: Sequence[Limit],
    user: Entry | None,
    trace: str,
    snapshot: Snapshot,
    now: float,
) -> list[AccountLimit]:
    bounds, calendar = [], snapshot.calendar
    credits = snapshot.credits.get(user.name) if user and not whole.key else None
    for limit in limits:
        account, window, ceiling = whole, limit.window, limit.amount
        if window == "period":
            period = calendar.billing_period(anchor_of(snapshot, user, now), now)
        else:
            period = calendar.periods(now)[window]
        if window == "trace":
            account = account._replace(trace=trace)
        if scope := limit.scope:
            in_tier = (name for name, m in snapshot.models.items() if m.facts.tier == scope.tier)
            account = account._replace(scope=replace(scope, assumed=frozenset(in_tier)))
        elif credits and limit.unit == "usd":  # a credit lasts the period that it was given in
            ceiling += credits.since(window, period.start)
        bounds.append(AccountLimit(account, limit, ceiling, period))
    return bounds
