"""Trying the candidates in turn: another key, deployment or model, then a retry after a wait.

The next handler returns at the first output, so nothing can fail over after that. Nothing below
`metered` sends a request again, so every send is an attempt.
"""

import asyncio
import random

from msgspec import structs

from gateway.calls.provider import failed_keys
from gateway.calls.refusals import QuotaExceeded
from gateway.config.models import Model
from gateway.core.errors import RequestError
from gateway.handler.answer import AnswerStream
from gateway.handler.base import Handler
from gateway.handler.context import RequestContext
from gateway.handler.request import ModelRequest
from gateway.routing.candidates import CandidateList
from gateway.upstream.failures import Failure

MAX_TRIES = 12  # over all candidates and retries; one try may go through a pool of keys
MAX_REFUSALS = 4  # 400s that may be of our own making; after so many, the request is at fault
BACKOFF_SECONDS = 0.25
MAX_WAIT_SECONDS = 10  # a longer wait is passed on to the client

Failures = dict[Model, Failure]  # the latest of each deployment, in the order of their first


async def failover(
    context: RequestContext, request: ModelRequest, call_next: Handler
) -> AnswerStream:
    failures: Failures = {}
    refusals: list[RequestError] = []
    tries = keys_tried = retries = 0
    while tries < MAX_TRIES:
        try:
            return await call_next(context, request)
        except QuotaExceeded:
            if not failures:
                raise
            break  # the plan cannot pay for a fallback, but the cause is the failure
        except Failure as raised:
            failure = raised.with_traceback(None)  # which would keep the call's body in memory
        candidates = context.attempts[-1].candidates  # after any downgrade
        model = candidates.model
        elsewhere = _at_another_preset(candidates, failure, failures)
        if failure.kind == "bad_request":
            refusals.append(failure.for_client(model.name))
            if not (failure.others_may_accept or elsewhere) or len(refusals) == MAX_REFUSALS:
                raise refusals[-1 if failure.by_filter else 0]
        if failure.kind == "stale_connection":
            # It uses none of `retries`. Later sends open new connections, so it cannot repeat.
            request = structs.replace(request, candidates=candidates)
            continue
        if failure.kind != "skipped" or model not in failures:
            failures[model] = failure

        keys_tried += 1
        if not (failure.depends_on_key and _has_another_key(context, model, keys_tried)):
            tries, keys_tried, candidates = tries + 1, 0, candidates.with_failure()
            if fallback := elsewhere or _fall_back(candidates, failure, failures):
                candidates = fallback
            elif retry := await _wait_for_retry(context, candidates, failures, retries):
                candidates, retries = retry, retries + 1
            else:
                break
        request = structs.replace(request, candidates=candidates)
    model, cause = next(iter(failures.items()))
    raise cause.for_client(model.name)


def _has_another_key(context: RequestContext, model: Model, keys_tried: int) -> bool:
    available = context.services.health.deployment(model).available_keys(
        context.principal.tenant_id
    )
    untried = set(available) - failed_keys(context, model)
    return keys_tried < len(model.provider.keys) and bool(untried)


def _at_another_preset(
    candidates: CandidateList, failure: Failure, failures: Failures
) -> CandidateList | None:
    """A cloud lacks some features that the model's maker has, and the other way round."""
    if failure.kind != "bad_request" or failure.others_may_accept or failure.by_filter:
        return None
    refused = (model for model, each in failures.items() if each.kind == "bad_request")
    presets = {model.provider.spec.preset for model in (candidates.model, *refused)}
    return candidates.with_failure().deployment_outside(presets)


def _fall_back(
    candidates: CandidateList, failure: Failure, failures: Failures
) -> CandidateList | None:
    """The next candidate that would not fail as an earlier one has."""
    excluded = {model.provider for model, each in failures.items() if each.affects_all_models}
    fallback = candidates.fall_back(larger_window=failure.kind == "overflow")
    while fallback and fallback.model.provider in excluded:
        fallback = fallback.with_failure().fall_back()
    return fallback


async def _wait_for_retry(
    context: RequestContext, candidates: CandidateList, failures: Failures, retries: int
) -> CandidateList | None:
    """Go back to the failed model that can be tried soonest, if there is one."""
    if retries >= context.snapshot.settings.retries or context.disconnected():
        return None
    backoff = BACKOFF_SECONDS * 2**retries * random.uniform(0.5, 1)
    waits = {
        model: max(failure.retry_after or 0, backoff)
        for model, failure in failures.items()
        if failure.retryable
    }
    for model in sorted(waits, key=waits.__getitem__):
        longest = min(MAX_WAIT_SECONDS, candidates.ranking.timeouts(model).total)
        deployment = context.services.health.deployment(model)
        if waits[model] <= longest and deployment.may_retry(context.principal.consumer_ids):
            await asyncio.sleep(waits[model] + 0.005)  # timers can be a tick early
            return structs.replace(candidates, model=model)
    return None
