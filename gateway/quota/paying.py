"""Who pays for each row of a batch: the plan up to its tightest limit, and then the packs.

What no pack can pay stays with the plan. Along a chain of accounts the user's packs pay first, and
an ancestor's pay only for what those did not, so nothing is paid twice.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache

import msgspec

from catalog.schema import TIERS
from gateway.config.packs import Pack, Packs
from gateway.core.draws import Draw, draws_of, packs_text
from gateway.core.records import LedgerRow
from gateway.quota.counters import is_in_scope
from gateway.quota.purse import Purse, Tally

UNBOUNDED = 2**62

_RANKS: dict[str | None, int] = {None: 0, **{tier: rank for rank, tier in enumerate(TIERS)}}


def known_text(packs: Mapping[str, Packs], payers: list[str]) -> str | None:
    """A row's `packs_known`."""
    known = {payer: packs[payer].changes for payer in payers if payer in packs}
    return msgspec.json.encode(known).decode() if known else None


@lru_cache(1_024)  # each is the ids of one chain, so at most a few kilobytes
def known_of(text: str) -> dict[str, int]:
    return msgspec.json.decode(text, type=dict[str, int])


class Payer:
    """An account within one batch. Its purse does not change until the batch is committed."""

    __slots__ = ("_covered", "_packs", "_taken", "margins", "purse")

    def __init__(self, purse: Purse, packs: Packs) -> None:
        self.purse, self._packs = purse, packs
        # By unit, how much more it could have spent before the batch, with the same outcome.
        self.margins = {"usd": UNBOUNDED, "tokens": UNBOUNDED}
        self._covered: dict[Tally, int] = {}  # by the plan, in the batch so far
        self._taken: dict[str, int] = {}  # likewise, from each pack

    def pay(self, row: LedgerRow, unit: str, unpaid: int, changes: int, draws: list[Draw]) -> int:
        """Add its packs' draws for what no pack has paid yet, and give what is unpaid then."""
        room, purse = self._room(row, unit), self.purse
        margin = room - unpaid
        if margin < 0:
            margin = 0 if room else UNBOUNDED
            for pack in self._payable(unit, changes, row.started_at / 1e6):
                left = pack.amount - purse.used[pack.id] - self._taken.get(pack.id, 0)
                if (part := min(left, unpaid - room)) > 0:
                    usd = part if unit == "usd" else 0
                    draws.append(Draw(purse.account, pack.id, usd, part - usd))
                    unpaid, margin = unpaid - part, min(margin, left - part)
                    if unpaid == room:
                        break
        if margin < self.margins[unit]:
            self.margins[unit] = margin
        return unpaid

    def note(self, row: LedgerRow, draws: list[Draw]) -> None:
        """Take a row into account for those after it."""
        usd, tokens = row.cost, row.counted_tokens
        for draw in draws:
            if draw.account == self.purse.account:
                self._taken[draw.pack] = self._taken.get(draw.pack, 0) + draw.amount
                usd, tokens = usd - draw.usd, tokens - draw.tokens
        for tally in self.purse.tallies.values():
            if is_in_scope(tally.scope, row):
                covered = usd if tally.is_usd else tokens
                self._covered[tally] = self._covered.get(tally, 0) + covered

    def _room(self, row: LedgerRow, unit: str) -> int:
        """In the tightest of the limits that could have stopped the call."""
        room = UNBOUNDED
        for bound, tally in self.purse.limits[unit]:
            limit = bound.limit
            if limit.scope:
                applies = is_in_scope(limit.scope, row)
            else:
                applies = limit.to_rank is None or _RANKS[row.tier] > limit.to_rank
            if applies:
                covered = tally.covered(limit) + self._covered.get(tally, 0)
                room = min(room, bound.ceiling - covered)
        return max(room, 0)

    def _payable(self, unit: str, changes: int, began: float) -> Iterator[Pack]:
        if self._taken and min(self._taken.values()) < 0:  # a used-up pack may have some again
            packs = self._packs.by_id.values()
            return (pack for pack in packs if pack.unit == unit and pack.is_live(changes, began))
        return self.purse.payable(self._packs, unit, changes, began)


def decide(rows: list[LedgerRow], payers: Mapping[str, Payer]) -> None:
    """Set each row's `packs`, in the order of the rows. It is safe to repeat."""
    for row in rows:
        draws = []
        if row.packs_known:
            if row.is_correction:
                draws = [draw for draw in draws_of(row.packs) if draw.amount < 0]
            known = known_of(row.packs_known).items()
            for unit, unpaid in (("usd", row.cost), ("tokens", row.counted_tokens)):
                for account, changes in known:
                    if unpaid > 0 and (payer := payers.get(account)) and unit in payer.purse.limits:
                        unpaid = payer.pay(row, unit, unpaid, changes, draws)
            row.packs = packs_text(draws)
        if row is not rows[-1]:
            for account in row.payers:
                if payer := payers.get(account):
                    payer.note(row, draws)
