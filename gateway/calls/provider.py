"""One call to one provider: render, wait in its queue, send, and read the answer."""

import time
from collections.abc import Awaitable

from gateway.calls.blame import may_be_ours
from gateway.calls.provider_ids import id_in_headers
from gateway.calls.reading import ResponseReader
from gateway.calls.rendering import render
from gateway.calls.stream import ProviderStream
from gateway.calls.timeouts import CallTimer
from gateway.config.models import Model
from gateway.core import codec, json_size
from gateway.core.errors import BadAnswer, Disconnected
from gateway.core.warnings import Warnings
from gateway.dialects import outbound_for
from gateway.dialects.base import Outbound, read_frame
from gateway.dialects.sse import EventSplitter
from gateway.handler.answer import Answer, AnswerStream, Sink
from gateway.handler.context import RequestContext
from gateway.handler.request import ModelRequest
from gateway.recording.captures import MAX_BODY_BYTES
from gateway.upstream import failures
from gateway.upstream.deployment import Lease
from gateway.upstream.failures import Failure
from gateway.upstream.transport import UpstreamRequest, UpstreamResponse

MAX_QUEUE_SECONDS = 30
LONG_CALL_SECONDS = 10  # a call that breaks later has most likely met a proxy's time limit


async def call_provider(context: RequestContext, request: ModelRequest) -> AnswerStream:
    """Raises Failure if the call fails before its first output, and `pipe` does after it."""
    model, progress = request.candidates.model, request.attempt.progress
    outbound = outbound_for(model, request.prompt, request.dialect)
    progress.path = outbound.path
    warnings = Warnings()  # of this call alone, so that a failed one leaves none behind
    rendered = await context.scan(render, context, request, outbound, warnings)
    if context.disconnected():
        raise Disconnected

    deployment, principal = context.services.health.deployment(model), context.principal
    max_wait = min(request.candidates.timeouts.first_output, MAX_QUEUE_SECONDS)
    tried = failed_keys(context, model) if len(context.attempts) > 1 else ()
    tokens = request.candidates.requirements.tokens
    session = request.session.affinity_key(tokens) if request.session else None
    lease = await deployment.lease(principal.consumer_ids, max_wait, tried, session)
    progress.began = time.monotonic()
    progress.deployment, progress.key_index = deployment, lease.key_index
    try:
        call = _ProviderCall(context, request, outbound, rendered, lease, warnings)
    except BaseException:
        lease.release()
        raise
    if answer := await call.start():
        return AnswerStream.of(request.attempt.head, answer)
    return AnswerStream(request.attempt.head, call.pipe, call.close)


def failed_keys(context: RequestContext, model: Model) -> set[int]:
    """The keys with which this request's calls to a model have failed, but for a 400."""
    calls = (
        each.progress
        for each in context.attempts
        if each.candidates.model is model
        and not (each.outcome and each.outcome.report.outcome == "bad_request")
    )
    return {call.key_index for call in calls if call.key_index is not None and not call.complete}


class _ProviderCall:
    """Owns the lease and the connection, from the send until the answer ends."""

    def __init__(
        self,
        context: RequestContext,
        request: ModelRequest,
        outbound: Outbound,
        rendered: UpstreamRequest,
        lease: Lease,
        warnings: Warnings,
    ) -> None:
        self._context, self._request, self._progress = context, request, request.attempt.progress
        self._outbound, self._rendered = outbound, rendered
        self._lease, self._warnings = lease, warnings
        self._reading = ResponseReader(request, outbound, lease.key, warnings)
        self._timeouts = request.candidates.timeouts
        self._timer = CallTimer(self._timeouts, request.prompt.stream)
        self._response: UpstreamResponse | None = None
        self._stream: ProviderStream | None = None
        self._whole = not request.prompt.stream  # the answer comes in one piece

    async def start(self) -> Answer | None:
        """The complete answer, or None at the first output of a stream."""
        answer = await self._guard(self._read_to_first_output())
        self._report_warnings()
        return answer

    async def pipe(self, sink: Sink) -> Answer:
        assert self._stream
        answer = await self._guard(self._stream.read_to_end(sink))
        assert answer
        self._report_warnings()
        return answer

    def close(self) -> None:
        progress, reading = self._progress, self._reading
        progress.usage, progress.events = reading.reader.usage, reading.output.passed
        if self._stream:
            self._stream.close()
            self._stream = None  # it refers to this call
        if self._response:
            self._response.close()
        self._lease.release()

    async def _guard(self, reading: Awaitable[bool]) -> Answer | None:
        """Time a phase, which says whether the answer has ended. Close the call if it has."""
        progress = self._progress
        try:
            try:
                with self._timer:
                    if not await reading:
                        return None
            except Failure:
                if not self._reading.finished:
                    raise  # else only the usage can be missing, and that can be estimated
            answer = self._reading.end()
        except (Failure, BadAnswer) as error:
            failure = self._as_failure(error)
            self._lease.failed(failure)
            self.close()
            raise failure from None
        except BaseException:
            self.close()
            raise
        self._lease.succeeded((progress.first_output or time.monotonic()) - progress.began)
        self.close()
        progress.complete, progress.events = True, answer.events
        return answer

    async def _read_to_first_output(self) -> bool:
        response = await self._send()
        if not self._request.prompt.stream:
            self._reading.take(await self._within_limits(await response.read_all()))
            return True
        media_type = response.headers.get("content-type", "")
        splitter_for = self._outbound.splitter
        if not splitter_for and media_type.startswith("application/json"):
            self._whole = True
            data = await self._within_limits(await response.read_all())
            read_frame(self._reading.reader, data, whole=True)  # its error
            raise BadAnswer("it did not stream")
        splitter = splitter_for(media_type) if splitter_for else EventSplitter()
        self._stream = ProviderStream(
            response, splitter, self._reading, self._progress, self._timer, self._within_limits
        )
        return await self._stream.read_to_first_output()

    async def _send(self) -> UpstreamResponse:
        context, rendered, progress = self._context, self._rendered, self._progress
        request = await self._lease.authenticate(rendered, self._outbound.key_header)
        if request.token:
            self._reading.hide(request.token)
        body = rendered.body or b""
        if context.may_capture:
            kept = sum(len(attempt.progress.sent_body) for attempt in context.attempts)
            progress.sent_body = body if kept + len(body) <= MAX_BODY_BYTES else b""
        transport, connect = context.services.transport, self._timeouts.connect
        # After one stale connection, others in the pool may be stale too.
        after_stale = len(context.attempts) > 1 and any(
            attempt.outcome and attempt.outcome.report.outcome == "stale_connection"
            for attempt in context.attempts
        )

        def sending() -> None:
            progress.sent_bytes = len(body)  # only from now on can the provider charge for it

        self._response = response = await transport.send(request, connect, after_stale, sending)
        self._lease.responded()
        progress.provider_request_id = id_in_headers(response.headers)
        if response.status != 200:
            refusal = failures.without(request.token, await response.read_all())
            status = response.status
            raise await self._with_blame(
                failures.from_response(request.provider, status, response.headers, refusal, body)
            )
        return response

    async def _with_blame(self, failure: Failure) -> Failure:
        if failure.kind == "bad_request" and not (failure.by_filter or failure.others_may_accept):
            prompt, model = self._request.prompt, self._request.candidates.model
            failure.others_may_accept = await self._context.scan(
                may_be_ours, failure, prompt, model, self._rendered.body or b""
            )
        return failure

    async def _within_limits(self, data: bytes) -> bytes:
        if len(data) <= json_size.SMALL_BYTES or self._outbound.decode is not codec.decode:
            return data
        if over := await self._context.on_thread(json_size.excess, [data], json_size.ANSWER):
            raise BadAnswer(f"its answer holds {over}")
        return data

    def _as_failure(self, error: Failure | BadAnswer) -> Failure:
        if isinstance(error, BadAnswer):
            provider, sent = self._rendered.provider, self._rendered.body or b""
            error = failures.from_bad_answer(provider, error, sent, self._whole)
            error.may_have_charged &= not self._reading.used_nothing
        if error.may_have_charged and time.monotonic() - self._progress.began > LONG_CALL_SECONDS:
            error.would_recur = True
        return error

    def _report_warnings(self) -> None:
        if self._warnings.details and self._request.purpose == "answer":
            self._context.warnings.update(self._warnings.details)
            self._warnings.details.clear()
