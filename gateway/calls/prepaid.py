"""Reserving quota with what packs add to the limits. It is still one atomic step."""

from gateway.handler.context import RequestContext
from gateway.quota.allowance import AccountLimit, Allowance
from gateway.quota.reservation import Grant, Refusal, ReservationRequest, reserve


async def reserve_with_packs(
    context: RequestContext, allowance: Allowance, asked: ReservationRequest, least: int, dry: bool
) -> Grant | Refusal:
    counters, purses = context.services.counters, context.services.purses
    if not (accounts := context.principal.purses):
        return await reserve(counters, allowance, asked, least, dry)
    lifting = allowance.bounds, accounts, context.snapshot, asked.at

    bounds = await purses.lift(*lifting)
    outcome = await reserve(counters, allowance.with_bounds(bounds), asked, least, dry)
    if isinstance(outcome, Refusal) and _may_have_more(outcome.limit):
        await purses.catch_up()  # other nodes' rows can leave a ceiling too low
        if (fresh := await purses.lift(*lifting)) != bounds:
            outcome = await reserve(counters, allowance.with_bounds(fresh), asked, least, dry)
    if isinstance(outcome, Refusal) and _is_pooled(outcome.limit):
        # Calls on other models may hold the packs, but not the limit's own room.
        alone = allowance.with_bounds(await purses.lift(*lifting, pooled=False))
        if isinstance(grant := await reserve(counters, alone, asked, least, dry), Grant):
            return grant
    return outcome


def _may_have_more(bound: AccountLimit | None) -> bool:
    if bound is None or bound.prepaid is None:
        return False
    return bound.prepaid.left > 0 or bound.prepaid.covered < bound.ceiling


def _is_pooled(bound: AccountLimit | None) -> bool:
    return bool(bound and bound.prepaid and bound.prepaid.counter != bound.account)
