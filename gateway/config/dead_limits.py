"""Limits that are never reached, and downgrades that cannot happen."""

from collections.abc import Iterator, Sequence

from catalog.schema import TIERS
from gateway.config.fits import answers_chats
from gateway.config.plans import Limit, Plan
from gateway.config.snapshot import Snapshot

# The longer windows that hold all of a window. A week may lie in two months.
_HELD_BY = {
    "minute": ("hour", "day", "week", "month", "period", "total"),
    "hour": ("day", "week", "month", "period", "total"),
    "day": ("week", "month", "period", "total"),
}


def of_plan(plan: Plan, snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    written = list(zip(plan.limits, plan.spec.limits, strict=True))
    for at, (limit, spec) in enumerate(written):
        scopes = ((None, None), (spec.tier, spec.models))
        as_wide = [other for other, its in written if (its.tier, its.models) in scopes]
        why = _why_unreached(limit, as_wide) or _why_no_downgrade(limit, plan, snapshot)
        if limit.unit == "usd" and limit.amount and not plan.markup:
            why = "With a markup of 0 nothing is charged, so this is never reached."
        if why:
            yield f"limits[{at}]", why


def _why_unreached(limit: Limit, others: Sequence[Limit]) -> str | None:
    for block in others:
        if block is limit or block.to_rank is not None or block.unit != limit.unit:
            continue
        # Between two blocks of one size there is nothing to choose.
        if block.amount > limit.amount or (block.amount == limit.amount and limit.to_rank is None):
            continue
        what = "limit" if limit.to_rank is None else "downgrade"
        message = f"The block at {block} comes first, so this {what} is never reached"
        if block.window == limit.window:
            return f"{message}."
        # A block at nothing is there to be raised by credit.
        if block.amount and block.window in _HELD_BY.get(limit.window, ("total",)):
            return f"{message}{', unless credit raises the block' if block.unit == 'usd' else ''}."
    return None


def _why_no_downgrade(limit: Limit, plan: Plan, snapshot: Snapshot) -> str | None:
    if limit.to_rank is None:
        return None
    tier = TIERS[limit.to_rank]
    ranks = {m.rank for m in snapshot.available if answers_chats(m) and m.rank <= plan.max_rank}
    if limit.to_rank >= plan.max_rank:
        return f"The plan allows nothing above the {tier} tier, so nothing is downgraded."
    if ranks and min(ranks) > limit.to_rank:
        return f"No model is of the {tier} tier or lower, so this refuses requests like a block."
    return None
