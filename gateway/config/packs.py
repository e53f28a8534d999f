"""Packs as they were sold. What each has paid is in the ledger, and not here.

The purchases and voidings of one account are numbered. A call records how many it knew of, so which
packs may pay for it depends on no clock, and not on how soon another node heard of a change.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Annotated, Literal, Self

from msgspec import Struct
from pydantic import Field, model_validator

from catalog.schema import Strict
from gateway.config.values import Moment
from gateway.core.money import to_nano

PackUnit = Literal["usd", "tokens"]
PACK_UNITS: tuple[PackUnit, ...] = ("usd", "tokens")
MAX_PACKS = 20_000  # of one user, with those that are used up, expired or voided

_LAST_SECOND = 253_402_300_799


class PackRequest(Strict):
    """Prepaid dollars or tokens."""

    usd: Annotated[Decimal, Field(gt=0, le=1_000_000_000, decimal_places=9)] | None = None
    tokens: Annotated[int, Field(gt=0, le=10**15, strict=True)] | None = None
    expires_at: Moment | None = None
    note: Annotated[str, Field(max_length=200)] | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.usd is None) == (self.tokens is None):
            raise ValueError("give exactly one of usd and tokens")
        if self.expires_at and not 0 <= self.expires_at.timestamp() <= _LAST_SECOND:
            raise ValueError("expires_at must be in the years 1970 to 9999, in UTC")
        return self


class PackSpec(PackRequest):
    """A stored pack."""

    id: str
    account: str
    created_at: Moment
    created_in: int  # the number of its purchase among the account's changes
    voided_at: Moment | None = None
    voided_in: int | None = None


class Pack(Struct, frozen=True):
    """A pack, with its amount in nano-dollars or tokens."""

    id: str
    unit: PackUnit
    amount: int
    expires: float  # infinite if it never does, as the next is while it is not voided
    voided_in: float
    spec: PackSpec

    @classmethod
    def of(cls, spec: PackSpec) -> "Pack":
        expires = spec.expires_at.timestamp() if spec.expires_at else math.inf
        unit: PackUnit = "tokens" if spec.usd is None else "usd"
        amount = spec.tokens or to_nano(spec.usd or Decimal())
        return cls(spec.id, unit, amount, expires, spec.voided_in or math.inf, spec)

    def is_live(self, changes: int, moment: float) -> bool:
        """For a call that began then, and knew of so many changes."""
        return self.spec.created_in <= changes < self.voided_in and moment < self.expires


class Packs:
    """One account's packs, in the order in which they pay."""

    def __init__(self, packs: Iterable[Pack]) -> None:
        ordered = sorted(packs, key=lambda pack: (pack.expires, pack.spec.created_in))
        self.by_id = {pack.id: pack for pack in ordered}
        self.latest = max(pack.spec.created_in for pack in ordered)
        self.changes = max(pack.spec.voided_in or pack.spec.created_in for pack in ordered)


def with_changes(
    before: Mapping[str, Packs], removed: Iterable[PackSpec], written: Iterable[PackSpec]
) -> dict[str, Packs]:
    """By account id. Only the accounts that changed are sorted again."""
    changed: defaultdict[str, dict[str, Pack | None]] = defaultdict(dict)
    for spec in removed:
        changed[spec.account][spec.id] = None
    for spec in written:
        changed[spec.account][spec.id] = Pack.of(spec)
    after = dict(before)
    for account, changes in changed.items():
        old = after.pop(account, None)
        if packs := [*filter(None, {**(old.by_id if old else {}), **changes}.values())]:
            after[account] = Packs(packs)
    return after
