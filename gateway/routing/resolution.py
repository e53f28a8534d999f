"""The first half of routing: the task of a request, its route, and the query for its models."""

from msgspec import structs

from gateway.config.routes import Route, pool_of
from gateway.core.conversation import Message, Prompt, Text
from gateway.core.segments import with_segments_of
from gateway.core.tasks import HEAVY_TASKS, Task
from gateway.core.warnings import WarningCode
from gateway.routing.choice import DEFAULT_DIAL
from gateway.routing.classification import MIDDLING_NEED, Classification, classify
from gateway.routing.classifier.signs import DESTRUCTIVE
from gateway.routing.decision import RouteDecision, RouteRequest
from gateway.routing.intent import (
    NamedBy,
    dial,
    heavy_escalation_reason,
)
from gateway.routing.query import Query
from gateway.routing.ranking import Ranking
from gateway.routing.requirements import requirements_of, why_incapable
from gateway.routing.rules import first_rule

STICKY_STRATEGIES = ("task", "weighted", "fastest")


def resolve_conversation(request: RouteRequest) -> RouteDecision:
    state, prompt = request.state, request.prompt
    named = state.route_named(prompt.model)
    query = Query(state, prompt.model, requirements_of(_with_instructions(prompt, named)))
    classification = _classification(request, query.requirements.prompt, named)
    decision = RouteDecision(
        request, classification.task, classification, query, (named,) if named else ()
    )
    if request.task:
        decision = _with_task(decision, request.task, "header")
    if named and named.rules:
        decision = _apply_rules(decision, named)
    if request.judged and decision.route:
        judged_by = decision.explain(f"judged by {decision.route.spec.judge}")
        decision = _with_task(decision, request.judged, "judge")
        decision = structs.replace(decision, decided_by=judged_by)
    return structs.replace(decision, query=_final_query(decision))


def _classification(request: RouteRequest, prompt: Prompt, named: Route | None) -> Classification:
    found = classify(prompt.messages, request.classifier)
    if not named or found.task not in HEAVY_TASKS or found.escalation_reason:
        return found
    spec, is_easy = named.spec, found.need < MIDDLING_NEED
    thrifty = dial(named, request.state.access.plan) < DEFAULT_DIAL
    has_setting = request.task or spec.tasks or spec.rules or spec.judge or thrifty
    if has_setting or (is_easy and named.strategy == "task" and len(prompt.messages) > 2):
        reason = heavy_escalation_reason(found, request.prompt.messages, request.classifier)
        return structs.replace(found, escalation_reason=reason)
    return found


def _with_task(decision: RouteDecision, task: Task, by: NamedBy) -> RouteDecision:
    """A task that is named is certain, but a destructive operation stays destructive."""
    old = decision.classification
    reason = DESTRUCTIVE if old.escalation_reason == DESTRUCTIVE else None
    new = structs.replace(old, task=task, confidence=1.0, escalation_reason=reason)
    return structs.replace(decision, task=task, classification=new, named_by=by)


def _with_instructions(prompt: Prompt, route: Route | None) -> Prompt:
    if not route or not route.spec.system:
        return prompt
    instruction = Message("system", [Text(route.spec.system)])
    messages = with_segments_of(prompt.messages, [instruction, *prompt.messages])
    return structs.replace(prompt, messages=messages)


def _apply_rules(decision: RouteDecision, named: Route) -> RouteDecision:
    request, state = decision.request, decision.request.state
    found = first_rule(named, request.matched_rules, decision.query.requirements.tokens)
    if found is None:
        return decision
    number, rule = found
    decided_by = f"rule {number} of {named.name}"
    decision = structs.replace(decision, decided_by=decided_by, reply=rule.reply)
    if rule.task:
        return _with_task(decision, rule.task, "rule")
    if not rule.route or rule.route == named.name:
        return decision
    # The other route's own rules do not run, so rules cannot form a cycle.
    other, prompt = state.snapshot.routes[rule.route], request.prompt
    if other.spec.defaults:
        prompt = request.with_defaults(prompt, other.spec.defaults)
    prompt = _with_instructions(_with_instructions(prompt, named), other)
    query = Query(state, other.name, requirements_of(structs.replace(prompt, model=other.name)))
    return structs.replace(decision, query=query, routes=(named, other))


def _final_query(decision: RouteDecision) -> Query:
    request, route, query = decision.request, decision.route, decision.query
    required, intent, previous = query.requirements, None, None
    if request.rewritten:
        required = requirements_of(request.rewritten)
    if request.exact_tokens is not None:
        required = structs.replace(required, tokens=request.exact_tokens, exact=True)
    if route and route.strategy == "task":
        intent = decision.intent()
    if route and route.strategy in STICKY_STRATEGIES:
        previous = request.previous
    return Query(query.state, query.name, required, None, intent, previous, request.seed)


def resolve_by_operation(request: RouteRequest) -> RouteDecision:
    prompt = request.rewritten or request.prompt
    named = request.state.route_named(request.prompt.model)
    decision = RouteDecision(
        request,
        prompt.operation.task or "",
        Classification("chat", 1, None, request.classifier),
        Query(request.state, prompt.model, requirements_of(prompt), seed=request.seed),
        (named,) if named else (),
    )
    if named and request.matched_rules:
        decision = _follow_rule(decision, named)
    if decision.route and not prompt.operation.interchangeable:
        return _pin_model(decision, decision.route)
    return decision


def _follow_rule(decision: RouteDecision, named: Route) -> RouteDecision:
    """A route's instructions and defaults are those of a conversation, so only its models apply."""
    request, query = decision.request, decision.query
    sent = requirements_of(request.prompt) if request.rewritten else query.requirements
    found = first_rule(named, request.matched_rules, sent.tokens)
    if not found or not (name := found[1].route) or name == named.name:
        return decision
    decided_by = f"rule {found[0]} of {named.name}"
    if not request.prompt.operation.interchangeable:
        detail = f"{decided_by} chose the route {name}, whose vectors may not match others"
        decision = decision.with_warning(WarningCode.EMBEDDING_MODEL_UNNAMED, detail)
    routes = (named, request.state.snapshot.routes[name])
    query = structs.replace(query, name=name)
    return structs.replace(decision, query=query, routes=routes, decided_by=decided_by)


def _pin_model(decision: RouteDecision, named: Route) -> RouteDecision:
    """Two models' vectors do not match, so no strategy, price or outage may choose between them."""
    query = decision.query
    ranking = Ranking(query)
    models = (ranking.route or named).models  # which may be the user's own
    able = [model for model in models if not why_incapable(model, query.requirements)]
    if not named.spec.models:  # the catalog has no order of its own
        able = [model for model in able if not ranking.why_forbidden(model)]
        able.sort(key=lambda model: (model.price_schedule.rate_card(0).prices(0).input, model.name))
    alike = [model for model in able if model.upstream == able[0].upstream]
    if len(alike) == len(able):
        return decision
    if not named.spec.models:
        detail = "name one, or vectors may not match"
        decision = decision.with_warning(WarningCode.EMBEDDING_MODEL_UNNAMED, detail)
    pool = pool_of(alike, named, "ordered")
    return structs.replace(decision, query=structs.replace(query, pool=pool))
