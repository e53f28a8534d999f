"""Refusing a request that no call could be reserved for, before its body is read or routed.

It asks for the smallest call that the request could lead to. So it refuses nothing that would
have been served, and what it lets through is still checked by `reserve_quota`.
"""

import time
from collections.abc import Iterable

from msgspec import structs

from gateway.calls.prepaid import reserve_with_packs
from gateway.calls.refusals import quota_exceeded
from gateway.config.models import Model
from gateway.config.routes import Route
from gateway.core.operations import Operation
from gateway.core.prices import RateCard, UnitPrices
from gateway.handler.context import RequestContext
from gateway.quota.reservation import Refusal, ReservationRequest
from gateway.recording.alerts import BLOCKED

_FREE = RateCard(((0, UnitPrices(0, 0, 0, 0, 0, 0, 0, 0)),), {})
_CHEAPEST = RateCard(((0, UnitPrices(1, 0, 0, 0, 0, 0, 0, 0)),), {})


async def check_admission(context: RequestContext, operation: Operation, name: str | None) -> bool:
    """Raises QuotaExceeded. `name` is the requested model or route, or None if it is not known.

    Returns whether the check is final, so that knowing the name could not change it.
    """
    plan, now = context.principal.plan, time.time()
    allowance = context.principal.allowance(
        context.snapshot, context.options.trace or context.id, now
    )
    if not (allowance.bounds or allowance.concurrency):
        return True
    routes = _routes(context, name)
    if _may_need_no_call(context, routes):
        return False
    smallest = ReservationRequest(
        call_id=context.id,
        at=now,
        rank=0,  # which no downgrade limit stops
        rate_card=_CHEAPEST,
        markup=plan.markup,
        input_tokens=1,
        cap=1 if operation.cappable else None,
        longest=0,
        cappable=operation.cappable,
    )
    on_all = allowance.for_model(None)
    outcome = await reserve_with_packs(context, on_all, smallest, least=1, dry=True)
    if not isinstance(outcome, Refusal):
        return True
    may_downgrade = any(bound.limit.to_rank is not None for bound in allowance.bounds)
    models = _models(context, routes, name, may_downgrade)
    free = not plan.markup or any(
        _may_be_free(each, operation, now) for model in models for each in model.deployments
    )
    if free:
        smallest = structs.replace(smallest, rate_card=_FREE)
        outcome = await reserve_with_packs(context, on_all, smallest, least=1, dry=True)
    if isinstance(outcome, Refusal) and not _may_clear(outcome):
        if outcome.limit and not outcome.retryable:
            context.services.recorder.alerts.add(BLOCKED, outcome.limit, context.id)
        raise quota_exceeded(outcome, now, smallest)
    return not free


def _may_clear(refusal: Refusal) -> bool:
    """Running requests give back money and tokens, which `reserve_quota` waits for."""
    return refusal.retryable and bool(refusal.limit and refusal.limit.limit.unit != "requests")


def _routes(context: RequestContext, name: str | None) -> list[Route]:
    routes = context.snapshot.routes
    if name is None:
        return list(routes.values())
    if (named := context.route_named(name)) is None:
        return []
    return [named, *(routes[rule.route] for rule in named.spec.rules if rule.route)]


def _may_need_no_call(context: RequestContext, routes: list[Route]) -> bool:
    """A cached answer and a fixed reply count toward no limit."""
    cached = context.principal.plan.spec.cache_seconds or any(r.spec.cache_seconds for r in routes)
    if cached and "no-cache" not in context.headers.get("cache-control", ""):
        return True
    return any(rule.reply is not None for route in routes for rule in route.spec.rules)


def _models(
    context: RequestContext, routes: list[Route], name: str | None, may_downgrade: bool
) -> Iterable[Model]:
    """Every model that could answer."""
    shared, own = context.snapshot.models, context.principal.access.own_models
    if name is None:
        return [*own.values(), *shared.values(), *context.snapshot.names.exposed]
    if named := context.model_named(name):
        return [
            named,
            *(shared.values() if may_downgrade else map(shared.__getitem__, named.fallbacks)),
        ]
    first = own.values() if context.principal.plan.spec.own_keys_first else ()
    return [*first, *(model for route in routes for model in route.models)]


def _may_be_free(model: Model, operation: Operation, now: float) -> bool:
    if model.provider.owner:
        return True
    writes = "text" in model.facts.output
    if operation.cappable and not (writes or "image" in model.facts.output):
        return False  # such as a free moderation model, which cannot answer this
    return any(
        not (each.input or (operation.cappable and each.output))
        and not (each.minute or each.character)
        and (not each.image or (writes and operation.conversational))
        for _, each in model.price_schedule.rate_card(now).by_length
    )
