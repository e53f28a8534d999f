"""Plans, and the credits that raise their limits, as requests see them."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct, structs

from catalog.schema import TIERS
from gateway.config.account_specs import CreditSpec, LimitSpec, PlanSpec, Unit
from gateway.config.currencies import NO_CURRENCIES, Currencies, find_currency
from gateway.core.errors import ConfigError
from gateway.core.money import NANO, Currency, format_usd, to_nano
from gateway.core.periods import Window
from gateway.core.scopes import Scope


class Limit(Struct, frozen=True, omit_defaults=True):
    """A limit on money, tokens or requests in one window."""

    window: Window
    unit: Unit
    amount: int
    to_rank: int | None  # the tier that it downgrades to; None blocks
    scope: Scope | None = None  # None is every model
    currency: Currency | None = None  # that it was written in; its amount is in dollars

    @property
    def is_rate_limit(self) -> bool:
        """It is of the kind that providers have, and that their clients wait for."""
        blocks_all = self.to_rank is None and self.scope is None
        return self.window == "minute" and self.unit != "usd" and blocks_all

    def show(self, amount: int) -> str | int:
        return format_usd(amount) if self.unit == "usd" else amount

    def words(self, amount: int) -> str:
        if self.currency:
            return f"{self.currency.show(amount)} {self.currency.code}"
        if self.unit == "usd":
            return f"${self.show(amount)}"
        return f"{amount} {self.unit.removesuffix('s') if amount == 1 else self.unit}"

    def describe(self, amount: int) -> str:
        window = {"total": "in total", "period": "per billing period"}.get(self.window)
        size = f"{self.words(amount)} {window or f'per {self.window}'}"
        return f"{size} on {self.scope}" if self.scope else size

    def __str__(self) -> str:
        return self.describe(self.amount)


class Plan(Struct, frozen=True):
    """A plan, with its limits and markup as integers."""

    name: str
    spec: PlanSpec
    max_rank: int
    markup: int  # in billionths
    limits: tuple[Limit, ...]
    allowed_fields: frozenset[str]
    currency: Currency | None = None


def resolve_plan(name: str, spec: PlanSpec, currencies: Currencies = NO_CURRENCIES) -> Plan:
    currency = find_currency(f"plans.{name}.currency", spec.currency, currencies)
    limits = tuple(_plan_limits(name, spec, currency))
    rank = TIERS.index(spec.max_tier)
    allowed = frozenset(spec.allow_fields)
    return Plan(name, spec, rank, to_nano(spec.markup), limits, allowed, currency)


def nearest_currency(plans: Iterable[Plan]) -> Currency | None:
    """Of a user's plan and then each ancestor's, that of the first to name one, be it USD."""
    for plan in plans:
        if plan.spec.currency:
            return plan.currency
    return None


def _plan_limits(name: str, spec: PlanSpec, currency: Currency | None) -> Iterator[Limit]:
    for at, written in enumerate(spec.limits):
        limit, key = _limit(written), f"plans.{name}.limits[{at}].amount"
        if written.amount is not None and spec.currency is None:
            raise ConfigError(key, "needs the plan's `currency`; for dollars, write `usd`")
        if written.amount is not None and currency:
            dollars = currency.in_dollars(limit.amount)
            if dollars > 10**9 * NANO:
                raise ConfigError(key, "is over a billion dollars")
            limit = structs.replace(limit, amount=dollars, currency=currency)
        yield limit


def resolve_limits(specs: Iterable[LimitSpec]) -> tuple[Limit, ...]:
    return tuple(map(_limit, specs))


def _limit(spec: LimitSpec) -> Limit:
    scope, money = None, spec.usd or spec.amount
    if spec.tier or spec.models:
        scope = Scope(spec.tier, tuple(sorted(set(spec.models or ()))))
    amount = to_nano(money) if money else spec.tokens or spec.requests or 0
    return Limit(spec.window, spec.unit, amount, _to_rank(spec), scope)


def _to_rank(spec: LimitSpec) -> int | None:
    """Unless `to` says otherwise, a limit on some models leads to the best of the others."""
    if spec.then == "block":
        return None
    if spec.tier and not spec.to:
        return TIERS.index(spec.tier) - 1
    return TIERS.index(spec.to or ("flagship" if spec.models else "light"))


class Credits:
    """One user's top-ups as running sums, so that a check does not slow as they add up."""

    def __init__(self) -> None:
        self._by_window: dict[str | None, tuple[list[float], list[int]]] = {}

    def add(self, credit: CreditSpec) -> None:
        times, sums = self._by_window.setdefault(credit.window, ([], [0]))
        times.append(credit.created_at.timestamp())
        sums.append(sums[-1] + to_nano(credit.usd))

    def since(self, window: Window, moment: float) -> int:
        times, sums = self._by_window.get(window, ([], [0]))
        return sums[-1] - sums[bisect_left(times, moment)]


def credits_by_user(credits: Iterable[CreditSpec]) -> dict[str, Credits]:
    by_user: defaultdict[str, Credits] = defaultdict(Credits)
    for credit in sorted(credits, key=lambda credit: credit.created_at):
        by_user[credit.user].add(credit)
    return dict(by_user)
