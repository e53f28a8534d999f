"""Reserving quota for a call. Without room: a cheaper model, a lower cap, a wait, or a 429."""

import asyncio
import random
import time
from contextlib import suppress

from msgspec import Struct

from gateway.calls import refusals
from gateway.calls.prepaid import reserve_with_packs
from gateway.calls.unsized import max_input_tokens
from gateway.config.models import Model
from gateway.core.conversation import Prompt
from gateway.core.operations import Units
from gateway.core.records import LimitReport
from gateway.dialects.breakpoints import LONG_WRITES
from gateway.fitting.caps import fit_cap
from gateway.fitting.declarations import added_tokens
from gateway.fitting.schemas import NeedsThread
from gateway.handler.context import RequestContext
from gateway.handler.request import ModelRequest
from gateway.quota.reservation import (
    ORDINARY_OUTPUT,
    SHORTEST_OUTPUT,
    UNKNOWN_CAP,
    Grant,
    Refusal,
    ReservationRequest,
)
from gateway.recording.alerts import BLOCKED, DOWNGRADED
from gateway.routing.candidates import CandidateList
from gateway.tokens.media import TOKENS_PER_SECOND

WAIT_SECONDS = 2
UNSIZED_WAIT_SECONDS = 10  # others like it reserve far more than they use, so it waits longer

_NO_UNITS = Units()


class Reserved(Struct, frozen=True):
    """A granted reservation, and the candidate that it is for."""

    candidates: CandidateList
    asked: ReservationRequest
    grant: Grant
    downgraded_at: LimitReport | None = None


class _Refused(Struct, frozen=True):
    refusal: Refusal
    asked: ReservationRequest


async def reserve_quota(
    context: RequestContext, request: ModelRequest, dry_run: bool = False
) -> Reserved:
    """A dry run takes nothing, waits for nothing and raises no alert."""
    began = time.monotonic()
    while True:
        outcome, downgrades = await _try_candidates(context, request, dry_run)
        waited = time.monotonic() - began
        if dry_run or isinstance(outcome, Reserved) or not _should_wait(context, outcome, waited):
            break
        await asyncio.sleep(random.uniform(0.02, 0.08) + waited / 20)
    if not dry_run:
        for refused in downgrades:
            _alert(context, DOWNGRADED, refused)
    if isinstance(outcome, Reserved):
        return outcome
    if not (outcome.refusal.retryable or dry_run):
        _alert(context, BLOCKED, outcome)
    cause = _why_no_downgrade(context, request, outcome.refusal)
    raise refusals.quota_exceeded(outcome.refusal, time.time(), outcome.asked, cause)


async def _try_candidates(
    context: RequestContext, request: ModelRequest, dry_run: bool
) -> tuple[Reserved | _Refused, list[_Refused]]:
    """Also gives the refusals that led to a cheaper model."""
    candidates, trace = request.candidates, context.options.trace or context.id
    downgrades: list[_Refused] = []
    least = ORDINARY_OUTPUT  # a whole answer from a cheaper model beats a cut one from this
    while True:
        now = time.time()
        allowance = context.principal.allowance(context.snapshot, trace, now)
        allowance = allowance.for_model(candidates.model)
        tokens = await _input_tokens(context, candidates)
        asked = _reservation_request(context, request, candidates, tokens, now)
        outcome = await reserve_with_packs(context, allowance, asked, least, dry_run)
        if isinstance(outcome, Grant):
            at = refusals.limit_report(downgrades[-1].refusal, "downgrade") if downgrades else None
            return Reserved(candidates, asked, outcome, at), downgrades
        refused = _Refused(outcome, asked)
        if _is_of_money(outcome) and (elsewhere := candidates.cheaper_deployment()):
            candidates = elsewhere
        elif context.options.may_downgrade and (cheaper := _downgrade(candidates, outcome)):
            candidates = cheaper
            downgrades.append(refused)
        elif least > SHORTEST_OUTPUT:
            least = SHORTEST_OUTPUT
        else:
            return refused, downgrades


def _is_of_money(refusal: Refusal) -> bool:
    return refusal.limit is not None and refusal.limit.limit.unit == "usd"


def _downgrade(candidates: CandidateList, refusal: Refusal) -> CandidateList | None:
    if (bound := refusal.limit) is None:
        return None
    limit = bound.limit
    if limit.scope:
        return candidates.outside(limit.scope, limit.to_rank, refusals.downgrade_reason(bound))
    if limit.to_rank is None and limit.unit != "usd":
        return None  # a cheaper model uses as many tokens and requests
    return candidates.downgrade(limit.to_rank, refusals.downgrade_reason(bound))


def _why_no_downgrade(
    context: RequestContext, request: ModelRequest, refusal: Refusal
) -> str | None:
    limit = refusal.limit.limit if refusal.limit else None
    if limit and limit.to_rank is None and limit.scope:
        return "It does not apply to other models."
    if limit is None or limit.to_rank is None:
        return None
    if not context.options.may_downgrade:
        return refusals.NO_DOWNGRADE
    is_interchangeable = request.prompt.operation.interchangeable
    return refusals.NO_OTHER_MODEL if is_interchangeable else refusals.NOT_INTERCHANGEABLE


async def _input_tokens(context: RequestContext, candidates: CandidateList) -> int:
    """Of the prompt as this model will be sent it."""
    required = candidates.requirements
    if not (required.prompt.tools or required.prompt.format):
        return required.tokens
    prompt, model = required.prompt, candidates.model
    if not context.is_large:
        with suppress(NeedsThread):
            return required.tokens + added_tokens(prompt, model, quickly=True)
    return required.tokens + await context.on_thread(added_tokens, prompt, model)


def _reservation_request(
    context: RequestContext,
    request: ModelRequest,
    candidates: CandidateList,
    tokens: int,
    now: float,
) -> ReservationRequest:
    model, required = candidates.model, candidates.requirements
    prompt, plan, attempts = required.prompt, context.principal.plan, context.attempts
    allowed = plan.allowed_fields
    tier = prompt.body.get("service_tier") if "service_tier" in allowed else None
    units = prompt.units or _NO_UNITS
    in_window = tokens if prompt.operation.conversational else 0  # completions come in batches
    most = max_input_tokens(context, required, model)
    return ReservationRequest(
        call_id=f"{context.id}.{len(attempts) + 1}",
        at=now,
        rank=0 if model.provider.owner else model.rank,
        rate_card=model.price_schedule.rate_card(now),
        markup=plan.markup,
        input_tokens=tokens,
        max_input_tokens=most,
        cap=fit_cap(prompt.max_output, model, in_window),
        longest=_longest_answer(model, prompt, in_window),
        n=prompt.n,
        cappable=prompt.operation.cappable,
        may_write_12h=LONG_WRITES in allowed or LONG_WRITES not in model.costly,
        audio_input=required.has("audio") or prompt.output == "transcript",
        audio_output=prompt.output in ("audio", "speech"),
        images=prompt.n if prompt.operation.unit == "image" else 0,
        searches=units.searches or int(bool(allowed) and _searches(prompt, allowed)),
        seconds=units.seconds and max(units.seconds, model.quirks.min_billed_seconds or 0),
        max_seconds=(most or 0) // TOKENS_PER_SECOND if units.seconds else 0,
        characters=units.characters,
        service_tier=tier if type(tier) is str else None,
        counts=request.purpose == "answer",
        first_call=not (attempts and any(a.outcome and a.outcome.counted for a in attempts)),
        in_tool_loop=prompt.in_tool_loop,
    )


def _longest_answer(model: Model, prompt: Prompt, tokens: int) -> int | None:
    if not prompt.operation.cappable:
        return prompt.operation.output_tokens
    longest, window = model.facts.max_output, model.facts.context_window
    if window and (longest or window < UNKNOWN_CAP):
        return max(min(longest or window, window - tokens), SHORTEST_OUTPUT)
    return longest


def _searches(prompt: Prompt, allowed: frozenset[str]) -> bool:
    names = [tool.name for tool in prompt.tools if tool.kind == "hosted"]
    names += [name for name in allowed if prompt.body.get(name) not in (None, False)]
    return any("search" in name or name == "plugins" for name in names)


def _alert(context: RequestContext, type: str, refused: _Refused) -> None:
    if limit := refused.refusal.limit:
        context.services.recorder.alerts.add(type, limit, context.id)


def _should_wait(context: RequestContext, refused: _Refused, waited: float) -> bool:
    """Running requests give back money and tokens that they did not use, but not their count."""
    limit = refused.refusal.limit
    if not refused.refusal.retryable or limit is None or limit.limit.unit == "requests":
        return False
    longest = UNSIZED_WAIT_SECONDS if refused.asked.max_input_tokens else WAIT_SECONDS
    return waited < longest and not context.disconnected()
