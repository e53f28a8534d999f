"""Gathers the inputs of `routing.router.route` that need I/O, and records its decision."""

import random
from functools import partial

from msgspec import structs

from gateway.config.routes import Route
from gateway.core.conversation import (
    Json,
    Prompt,
)
from gateway.core.sessions import session_of
from gateway.dialects.base import Inbound
from gateway.handler.context import RequestContext
from gateway.handler.request import ModelRequest
from gateway.pipeline.affinity import affinity_of, presumed_issuer
from gateway.pipeline.encoding import with_opinions
from gateway.pipeline.searching import matched_rules
from gateway.routing.decision import RouteDecision, RouteRequest
from gateway.routing.resolution import STICKY_STRATEGIES
from gateway.routing.router import route
from gateway.safeguards.loops import find_loop

EXACT_FROM = 0.7  # of the window; below it, an estimate's error changes nothing
PREVIEW_SECONDS = 86_400


def with_session(context: RequestContext, request: ModelRequest) -> ModelRequest:
    """Call it before any step rewrites the conversation's opening."""
    if not request.prompt.operation.conversational:
        return request
    session = session_of(request.prompt, context.principal.account_id, context.options.session)
    return structs.replace(request, session=session)


async def build_route_request(
    context: RequestContext, request: ModelRequest
) -> tuple[RouteRequest, str | None]:
    """Also gives the key under which the conversation's model is stored, if it may stick."""
    prompt, services, state = request.prompt, context.services, context.routing_state()
    named, session, previous = state.route_named(prompt.model), None, None
    if request.session and named and (named.strategy in STICKY_STRATEGIES or named.rules):
        session = request.session.key
        previous = await services.sessions.get(session) if request.session.has_history else None
    if request.session and context.snapshot.has_further_deployments:
        affinity = await affinity_of(context, request, request.session)
        state = structs.replace(state, affinity=affinity)
    asked = RouteRequest(
        state,
        prompt,
        services.classifier,
        partial(_with_defaults, request.dialect.inbound),
        task=context.options.task,
        matched_rules=await matched_rules(context, named, prompt) if named and named.rules else (),
        previous=previous.decode() if previous else None,
        loop=find_loop(prompt.messages),
        seed=_seed(context, named, request.dry_run) if named and _may_draw(named) else 0,
        may_compact=context.options.may_compact,
    )
    return asked, session


async def decide(context: RequestContext, asked: RouteRequest) -> RouteDecision:
    """Raises the decision's refusal, if it has one."""
    if encoder := context.services.encoder:
        asked = await with_opinions(context, asked, encoder)
    decision = route(asked)
    if _needs_exact_count(decision) and (
        counts := await context.services.tokenizer.count(
            decision.prompt, context.principal.consumer
        )
    ):
        decision = route(structs.replace(asked, exact_tokens=counts.total))
    context.decisions.append(decision)
    for code, detail in decision.warnings:
        context.warnings.add(code, detail)
    if decision.refusal:
        raise decision.refusal
    return decision


def with_decision(request: ModelRequest, decision: RouteDecision) -> ModelRequest:
    return structs.replace(
        request,
        prompt=decision.prompt,
        decision=decision,
        candidates=decision.candidates,
        thinking_off=decision.thinking_off,
        presumed_issuer=presumed_issuer(decision),
    )


def _needs_exact_count(decision: RouteDecision) -> bool:
    if decision.refusal or decision.request.size_only:
        return False
    model, required = decision.candidates.model, decision.candidates.requirements
    if not (model.quirks.tokenizer and model.window and required.prompt.operation.conversational):
        return False
    # Other requirements are those of a prompt that is still to be rewritten, or is never sent.
    is_final = required is decision.query.requirements
    return is_final and not required.exact and required.tokens >= model.window * EXACT_FROM


def _may_draw(named: Route) -> bool:
    return named.strategy == "weighted" or bool(named.rules or named.spec.explore)


def _seed(context: RequestContext, route: Route, dry_run: bool) -> int:
    """A user's next request to a route gets the weighted draw that their preview showed."""
    seeds, key = context.services.previewed_seeds, f"{route.name} {context.principal.user}"
    if previewed := seeds.get(key):
        if not dry_run:
            seeds.delete(key)
        return int.from_bytes(previewed)
    seed = random.getrandbits(64)
    if dry_run:
        seeds.put(key, seed.to_bytes(8), PREVIEW_SECONDS, context.principal.consumer)
    return seed


def _with_defaults(inbound: Inbound, prompt: Prompt, defaults: Json) -> Prompt:
    parsed = inbound.parse(inbound.with_defaults(prompt.body, defaults))
    tools = prompt.tools if prompt.body.get("tools") else parsed.tools  # as the plan allows
    return structs.replace(
        parsed, messages=prompt.messages, tools=tools, attribution=prompt.attribution
    )
