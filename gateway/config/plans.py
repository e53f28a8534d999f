"""Plans as requests see them."""

from msgspec import Struct

from catalog.schema import TIERS
from gateway.config.schema import LimitSpec, PlanSpec, Unit
from gateway.core.money import format_usd, to_nano
from gateway.core.periods import Window


class Limit(Struct, frozen=True):
    window: Window
    unit: Unit
    amount: int
    to_rank: int | None  # the tier that it downgrades to; None blocks

    def show(self, amount: int) -> str | int:
        return format_usd(amount) if self.unit == "usd" else amount

    def __str__(self) -> str:
        size = f"${self.show(self.amount)}" if self.unit == "usd" else f"{self.amount} {self.unit}"
        return f"{size} in total" if self.window == "total" else f"{size} per {self.window}"


class Plan(Struct, frozen=True):
    name: str
    spec: PlanSpec
    max_rank: int
    markup: int  # in billionths
    limits: tuple[Limit, ...]
    allowed_fields: frozenset[str]


def resolve_plan(name: str, spec: PlanSpec) -> Plan:
    limits = tuple(map(_limit, spec.limits))
    rank = TIERS.index(spec.max_tier)
    return Plan(name, spec, rank, to_nano(spec.markup), limits, frozenset(spec.allow_fields))


def _limit(spec: LimitSpec) -> Limit:
    to_rank = TIERS.index(spec.to or "light") if spec.then == "downgrade" else None
    if spec.usd is not None:
        return Limit(spec.window, "usd", to_nano(spec.usd), to_rank)
    if spec.tokens is not None:
        return Limit(spec.window, "tokens", spec.tokens, to_rank)
    return Limit(spec.window, "requests", spec.requests or 0, to_rank)
