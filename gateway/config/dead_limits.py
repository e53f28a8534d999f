"""Limits that are never reached, and downgrades that cannot happen."""

from collections.abc import Iterator, Sequence

from catalog.schema import TIERS
from gateway.config.fits import answers_chats
from gateway.config.models import Model
from gateway.config.plans import Limit, Plan
from gateway.config.snapshot import Snapshot

# The longer windows that hold all of a window. A week may lie in two months.
_HELD_BY = {
    "minute": ("hour", "day", "week", "month", "period", "total"),
    "hour": ("day", "week", "month", "period", "total"),
    "day": ("week", "month", "period", "total"),
}


def dead_limits(
    limits: Sequence[Limit], beside: Sequence[Limit], plan: Plan, snapshot: Snapshot
) -> Iterator[tuple[str, str]]:
    """`beside` are the further limits that count the same calls, such as those of a user's plan."""
    for at, limit in enumerate(limits):
        why = _why_unreached(limit, [*limits, *beside]) or _why_no_downgrade(limit, plan, snapshot)
        if limit.scope and limit.scope.tier and TIERS.index(limit.scope.tier) > plan.max_rank:
            why = f"The plan does not allow the {limit.scope.tier} tier, so nothing is counted."
        if limit.unit == "usd" and limit.amount and not plan.markup:
            why = "With a markup of 0 nothing is charged, so this is never reached."
        if why:
            yield f"limits[{at}]", why


def allows(plan: Plan, model: Model, snapshot: Snapshot) -> bool:
    """By its own name, or through a route."""
    listed = plan.spec.models
    routes = (snapshot.routes[name] for name in listed or () if name in snapshot.routes)
    is_listed = listed is None or model.name in listed or any(model in r.models for r in routes)
    return is_listed and model.rank <= plan.max_rank


def _why_unreached(limit: Limit, others: Sequence[Limit]) -> str | None:
    for block in others:
        if block.to_rank is not None or block.unit != limit.unit:
            continue
        # Between two blocks of one size there is nothing to choose.
        is_sooner = block.amount < limit.amount + (limit.to_rank is not None)
        if not is_sooner or block.scope not in (None, limit.scope):
            continue
        what = "limit" if limit.to_rank is None else "downgrade"
        first = f"The block at {block.describe(block.amount)} comes first"
        if block.window == limit.window:
            return f"{first}, so this {what} is never reached."
        # A block at nothing is there to be raised.
        if block.amount and block.window in _HELD_BY.get(limit.window, ("total",)):
            unless = (
                "" if block.unit == "requests" else ", unless credit or a pack raises the block"
            )
            return f"{first}, so this {what} is never reached{unless}."
    return None


def _why_no_downgrade(limit: Limit, plan: Plan, snapshot: Snapshot) -> str | None:
    if limit.to_rank is None:
        return None
    tier, counted = TIERS[limit.to_rank], limit.scope.models if limit.scope else ()
    if limit.to_rank >= plan.max_rank and not counted:
        return f"The plan allows nothing above the {tier} tier, so nothing is downgraded."
    chats = (model for model in snapshot.available if answers_chats(model))
    lower = (m for m in chats if m.rank <= limit.to_rank and m.name not in counted)
    if knows_models(snapshot) and not any(allows(plan, model, snapshot) for model in lower):
        which = "No other model" if counted else f"No model of the {tier} tier or lower"
        return f"{which} is there to go to, so this refuses requests like a block."
    return None


def knows_models(snapshot: Snapshot) -> bool:
    """Not before the first is added, nor while a local server has yet to list its own."""
    is_unlisted = any(inventory.models is None for inventory in snapshot.inventories.values())
    return bool(snapshot.available) and not is_unlisted
