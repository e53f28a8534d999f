"""Reserve before a call, checkpoint during it, and settle after it, however it ends.

- No output is returned before the ledger has a durable record of the call.
- The complete answer is returned only after its row is committed.
- Settling does not await, so no cancellation can come between a call and its row.

A checkpoint is the row that the call becomes if this process dies.
"""

import asyncio
import time
from functools import partial

from msgspec import structs

from gateway.calls.billing import Billing
from gateway.calls.head import answer_head, warn_of_choice
from gateway.calls.reservation import Reserved, reserve_quota
from gateway.core.errors import Disconnected, unavailable
from gateway.core.money import format_usd
from gateway.core.records import AttemptReport, LedgerRow, Status, milliseconds
from gateway.core.usage import Bill, Usage
from gateway.core.warnings import WarningCode
from gateway.handler.answer import Answer, AnswerStream, Chunk, Sink
from gateway.handler.attempt import Attempt, Outcome, Progress
from gateway.handler.base import Handler
from gateway.handler.context import RequestContext
from gateway.handler.request import ModelRequest
from gateway.quota.overruns import is_overrun
from gateway.store.journal import Settlement
from gateway.tokens.media import TOKENS_PER_SECOND
from gateway.upstream.failures import Failure

FIRST_CHECKPOINT_SECONDS = 0.05  # a quicker answer needs none, since its own row comes first
CHECKPOINT_SECONDS = (1, 10)  # the gap grows with the call, between these

_NO_LEDGER = "its ledger cannot be written"


async def metered(
    context: RequestContext, request: ModelRequest, call_next: Handler
) -> AnswerStream:
    if context.disconnected():
        raise Disconnected
    if unavailable_reason := context.services.journal.unavailable_reason:
        raise unavailable(unavailable_reason)
    meter = _Meter(context, request, await reserve_quota(context, request))
    attempt = meter.attempt
    try:
        warn_of_choice(context, attempt)
        request = structs.replace(request, candidates=attempt.candidates, attempt=attempt)
        stream = await call_next(context, request)
        if not attempt.progress.complete:
            return await meter.start_streaming(stream)
        answer = await stream.collect()
    except Failure as failure:
        await meter.settle_failed(failure)  # the next candidate needs the room that it reserved
        raise
    except BaseException as error:
        meter.settle_failed(error)
        raise
    await meter.settle_complete()
    return AnswerStream.of(stream.head, answer)


class _Meter:
    """Owns one reservation, and settles it exactly once."""

    def __init__(self, context: RequestContext, request: ModelRequest, reserved: Reserved) -> None:
        grant, now = reserved.grant, time.monotonic()
        self.attempt = Attempt(
            len(context.attempts) + 1,
            request.purpose,
            reserved.candidates,
            answer_head(context, request, reserved),
            grant.cap,
            str(grant.limit) if grant.limit else "the model's maximum or window",
            reserved.asked,
            now,
            Progress(now),
            reserved.downgraded_at,
        )
        context.attempts.append(self.attempt)
        self._context = context
        self._reservation = grant.reservation
        self._billing = Billing(context, self.attempt)
        self._rate_card = reserved.asked.rate_card
        self._reserved_input = reserved.asked.max_input_tokens or reserved.asked.input_tokens
        self._checkpointed = self._client_stalled = False
        self._seconds_in_sink = 0.0
        self._streaming = False  # a durable checkpoint says that the user is to be charged
        self._loop = asyncio.get_running_loop()
        self._timer = self._loop.call_later(FIRST_CHECKPOINT_SECONDS, self._on_timer)

    async def start_streaming(self, stream: AnswerStream) -> AnswerStream:
        try:
            if not await self._checkpoint():
                raise unavailable(_NO_LEDGER)
        except BaseException:
            stream.close()
            raise
        self._streaming = True
        # If a faulty step drops the stream, the call is settled when the request's task ends.
        task, close = asyncio.current_task(), partial(self._close, stream)
        assert task
        task.add_done_callback(close)

        async def pipe(sink: Sink) -> Answer:
            task.remove_done_callback(close)
            try:
                answer = await stream.pipe(
                    Sink(partial(self._until_counted, sink)) if self.attempt.unsized else sink
                )
            except Failure as failure:
                await self.settle_failed(failure)
                failure.__traceback__ = None  # it would form a cycle with the call's frames
                raise failure.for_client(stream.head.model) from None
            except BaseException as error:
                self.settle_failed(error)
                raise
            await self.settle_complete()
            return answer

        return AnswerStream(stream.head, pipe, close)

    async def _until_counted(self, sink: Sink, chunks: list[Chunk]) -> None:
        """Without a client, an unsized call goes on until the provider has counted its input."""
        if self._client_gone():
            if not self.attempt.awaits_counts:
                raise Disconnected
        elif not self.attempt.awaits_counts:
            await sink.send(chunks)
        else:
            # The client is given up before the call's own timeouts would end it with no counts.
            timeouts, began = self.attempt.candidates.timeouts, time.monotonic()
            patience = min(0.9 * timeouts.idle, timeouts.total / 2 - self._seconds_in_sink)
            try:
                async with asyncio.timeout(patience):
                    await sink.send(chunks)
            except TimeoutError:
                self._client_stalled = True
            self._seconds_in_sink += time.monotonic() - began

    def _client_gone(self) -> bool:
        return self._client_stalled or self._context.disconnected()

    async def settle_complete(self) -> None:
        if self.attempt.unsized and self._client_gone():
            await self._settle("cancelled")
            raise Disconnected
        if await self._settle("ok"):
            return None
        if self._streaming:
            return self._context.warnings.add(WarningCode.LEDGER_DELAYED)
        assert self.attempt.outcome
        self.attempt.outcome = structs.replace(self.attempt.outcome, bill=None)
        raise unavailable(_NO_LEDGER)

    def settle_failed(self, error: BaseException) -> "asyncio.Future[bool]":
        if isinstance(error, Disconnected):
            return self._settle("cancelled")
        if isinstance(error, asyncio.CancelledError):
            return self._settle("cancelled" if self._context.disconnected() else "interrupted")
        return self._settle("error", error if isinstance(error, Failure) else None)

    def _close(self, stream: AnswerStream, *_: object) -> None:
        if self.attempt.outcome is None:
            stream.close()
            self._streaming = False  # the client has seen none of it
            self._settle("error")

    def _on_timer(self) -> None:
        if self.attempt.progress.sent_bytes:
            self._checkpoint()
        else:  # it is still in its provider's queue
            self._timer = self._loop.call_later(FIRST_CHECKPOINT_SECONDS, self._on_timer)

    def _checkpoint(self) -> "asyncio.Future[bool]":
        progress, (shortest, longest) = self.attempt.progress, CHECKPOINT_SECONDS
        gap = min(max((time.monotonic() - progress.began) / 4, shortest), longest)
        self._timer.cancel()
        self._timer, self._checkpointed = self._loop.call_later(gap, self._on_timer), True
        usage = self._billing.usage(complete=False)
        row = self._billing.row(usage, "interrupted", charged=progress.has_output)
        return self._context.services.journal.checkpoint(row)

    def _settle(self, status: Status, failure: Failure | None = None) -> "asyncio.Future[bool]":
        self._timer.cancel()
        usage, row, bill = Usage(), None, None
        if _used_tokens(self.attempt.progress, status, failure):
            charged = status in ("ok", "cancelled") or self._streaming
            usage = self._billing.usage(self.attempt.progress.complete)
            self._check_overrun(usage)
            row = self._billing.row(usage, status, charged)
            bill = Bill(usage, row.cost) if charged else None
            if deployment := self.attempt.progress.deployment:
                cost = row.provider_cost if charged else self._billing.worst_cost(usage, row)
                deployment.settled(self._context.principal.consumer_ids, cost, charged)
        if bill and usage.estimated:
            self._context.warnings.add(WarningCode.USAGE_ESTIMATED)
        tier = usage.service_tier
        if tier and bill and bill.cost and not self._rate_card.lists_tier(tier):
            detail = f"service tier {tier}, at {self._rate_card.tier_factor(tier)} times the price"
            self._context.warnings.add(WarningCode.PRICE_ESTIMATED, detail)
        now = time.monotonic()
        report = self._report(status, failure, row, now)
        self.attempt.outcome = Outcome(report, now, usage, bill, bool(row and row.counted_requests))

        settlement = Settlement(self._reservation, row, self._checkpointed)
        if row and status == "ok" and not self._streaming:
            settlement.row_if_withheld = structs.replace(
                row, status="error", cost=0, counted_tokens=0, counted_requests=0
            )
        return self._context.services.journal.settle(settlement)

    def _check_overrun(self, usage: Usage) -> None:
        context, reserved = self._context, self._reserved_input
        paid_seconds = usage.seconds if self.attempt.unsized else 0  # free audio has no worst case
        counted = max(usage.all_input, paid_seconds * TOKENS_PER_SECOND)
        if is_overrun(counted, reserved) and not self.attempt.head.own_key:
            context.services.overruns.add(context.principal.account_id, context.principal.owner_id)
            detail = f"{reserved} tokens were reserved, and {counted} were counted"
            context.warnings.add(WarningCode.INPUT_UNDERESTIMATED, detail)

    def _report(
        self, status: Status, failure: Failure | None, row: LedgerRow | None, now: float
    ) -> AttemptReport:
        attempt = self.attempt
        model, began = attempt.candidates.model, attempt.progress.began
        report = AttemptReport(
            model.name,
            model.provider.label,
            attempt.purpose,
            failure.kind if failure else status,
            milliseconds(began - self._context.began),
            milliseconds(now - began),
        )
        if failure and not failure.may_quote_prompt:
            report.error = failure.cause[:300]
        if row:
            report.input_tokens, report.output_tokens = row.input_tokens, row.output_tokens
            report.cost_usd = format_usd(row.cost)
        return report


def _used_tokens(progress: Progress, status: Status, failure: Failure | None) -> bool:
    if status == "ok" or progress.usage or progress.first_output:
        return True
    # With no sign of work, only a call that we abandoned, or whose answer was lost, did some.
    may_have_charged = failure.may_have_charged if failure else status != "error"
    return may_have_charged and progress.sent_bytes > 0
