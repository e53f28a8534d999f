"""What the operator is told of a request, put together once it has ended."""

import time
from typing import Literal

from msgspec import Struct

from gateway.api.client import Client
from gateway.api.endpoints.base import Endpoint
from gateway.api.parsing import trace_of
from gateway.api.responder import Responder
from gateway.calls import call_model
from gateway.calls.refusals import QuotaExceeded
from gateway.core.account_ids import OPERATOR
from gateway.core.errors import RequestError
from gateway.core.money import format_usd
from gateway.core.records import RequestReport, Status, milliseconds
from gateway.handler.context import RequestContext
from gateway.handler.services import Services
from gateway.recording.captures import Transcript
from gateway.routing.explanation import predicted_candidates

MAX_CANDIDATES = 5  # in one report
MAX_REFUSAL = 300  # characters


class Ending(Struct, frozen=True):
    """How a request ended."""

    status: Status | Literal["refused"]
    error: RequestError | None = None


def may_capture(context: RequestContext, endpoint: Endpoint) -> bool:
    """Whether its text must be kept until it ends. A rule may send it to a route that captures."""
    if endpoint.last is not call_model:
        return False
    route = context.route_named(context.requested_model)
    by_route = route is not None and (route.spec.capture or bool(route.rules))
    return by_route or context.principal.plan.spec.capture or context.services.recorder.wants_text


def report(
    services: Services,
    endpoint: Endpoint,
    client: Client,
    context: RequestContext | None,
    responder: Responder | None,
    ending: Ending,
    body: bytes,
) -> None:
    if endpoint.read_only and context and context.principal.key_id == OPERATOR:
        return  # the operator's previews, such as the playground's token counts, are not traffic
    seconds = time.monotonic() - client.began
    record = RequestReport(
        request_id=client.id,
        trace_id=trace_of(client.headers) if context else None,
        started_at=client.started_at,
        path=endpoint.path,
        status=ending.status,
        http_status=client.status,
        error=ending.error.code if ending.error else None,
        duration_ms=milliseconds(seconds),
        overhead_ms=milliseconds(max(seconds - _waited(context), 0) if context else seconds),
    )
    transcript = None
    if context:
        _add_context(record, context)
    if context and ending.error:
        _add_refusal(record, ending.error)
    if context and responder:
        _add_answer(record, responder, client.began)
        transcript = _transcript(context, responder, body) if context.may_capture else None
    services.recorder.record(record, client.headers, transcript)


def _add_context(record: RequestReport, context: RequestContext) -> None:
    principal = context.principal
    record.user, record.key_id, record.plan = principal.user, principal.key_id, principal.plan.name
    record.account_id = principal.account_id
    record.requested_model, record.task = context.requested_model or None, context.task
    record.attempts = [attempt.outcome.report for attempt in context.attempts if attempt.outcome]
    for attempt in context.attempts:
        if attempt.downgraded_at and attempt.purpose == "answer":
            record.limit = attempt.downgraded_at
    decision = context.decisions[-1] if context.decisions else None
    if decision and not decision.refusal and decision.reply is None and decision.query.intent:
        record.candidates = predicted_candidates(decision, MAX_CANDIDATES)
    if context.warnings.details:
        record.warnings = {code.value: text for code, text in context.warnings.details.items()}


def _add_refusal(record: RequestReport, error: RequestError) -> None:
    if isinstance(error, QuotaExceeded):
        record.limit = error.limit
    may_quote_prompt = error.status == 400 and error.code != "context_length_exceeded"
    if record.status == "refused" and not may_quote_prompt:
        record.refusal = error.message[:MAX_REFUSAL]


def _add_answer(record: RequestReport, responder: Responder, began: float) -> None:
    head, bill = responder.head, responder.bill
    record.stream, record.cost_usd = responder.streams, format_usd(bill.cost)
    record.input_tokens, record.output_tokens = bill.usage.all_input, bill.usage.all_output
    if head and head.model:
        record.model, record.own_key, record.reason = head.model, head.own_key, head.reason
        record.downgraded_from, record.task = head.downgraded_from, head.task or record.task
        if responder.first_output:
            record.first_output_ms = milliseconds(responder.first_output - began)


def _waited(context: RequestContext) -> float:
    """Seconds spent on providers: in their queues, on their answers, and before retries."""
    waited, failed_at = 0.0, None
    for attempt in context.attempts:
        if outcome := attempt.outcome:
            waited += outcome.ended - (failed_at or attempt.queued)
            failed_at = None if attempt.progress.complete else outcome.ended
    return waited + (time.monotonic() - failed_at if failed_at else 0)


def _transcript(context: RequestContext, responder: Responder, body: bytes) -> Transcript | None:
    if not context.decisions:
        return None
    decision, plan = context.decisions[-1], context.principal.plan
    capture = plan.spec.capture or any(route.spec.capture for route in decision.routes)
    transcript = Transcript(decision.request.prompt, body, capture)
    for attempt in context.attempts:
        if attempt.outcome:
            sent = attempt.progress
            transcript.add_call(attempt.outcome.report, sent.path, sent.sent_body, sent.events)
            transcript.truncated |= sent.sent_bytes > len(sent.sent_body)
    if responder.answer:
        transcript.answer = responder.answer.events
    return transcript
