"""One call to one provider: prepare, send, read, and on every way out, settle."""

import asyncio
import time
from typing import Any

from msgspec import structs

from gateway.core import codec
from gateway.core.answer import Frame, is_output
from gateway.core.errors import BadAnswer, unavailable
from gateway.core.money import format_usd
from gateway.core.records import AttemptReport, Status
from gateway.core.usage import Usage
from gateway.core.warnings import Warnings
from gateway.dialects import provider_headers, spoken_to
from gateway.dialects.base import Target
from gateway.dialects.sse import EventSplitter
from gateway.pipeline.admission import Admission
from gateway.pipeline.job import Job
from gateway.pipeline.meter import Meter
from gateway.pipeline.relay import relay_for
from gateway.pipeline.watchdog import Watchdog
from gateway.safeguards.reasoning import fit_reasoning
from gateway.store.journal import Settlement
from gateway.upstream import failures
from gateway.upstream.client import Response
from gateway.upstream.failures import Failure

MAX_QUEUE_SECONDS = 30


class Attempt:
    frame: Frame  # of a whole answer

    def __init__(self, job: Job, admission: Admission) -> None:
        self.model = model = admission.model
        self.safeguards = job.lineup.safeguards(model)
        self.relay = relay_for(job.exchange, job.prompt, model, self.safeguards)
        self.usage = Usage()
        self.kept: list[bytes] | None = [] if job.keep_frames else None  # the provider's own JSON
        self._job = job
        self._exchange = job.exchange
        self._admission = admission
        self._warnings = Warnings()
        self._client = spoken_to(model, job.prompt).client
        self._reader = self._client.reader(job.prompt, self._warnings)
        self._meter = Meter(job, admission)
        self._watchdog = Watchdog(job.lineup.timeouts(model), job.prompt.stream, self._checkpoint)
        self._cost = 0
        self._sent = False
        self._checkpointed = False
        self._served = False  # its durable record says that the user is to be charged

    async def run(self) -> None:
        status: Status = "error"
        failure = None
        try:
            await self._call()
            status = "ok"
        except Failure as error:
            failure = error
            raise
        except asyncio.CancelledError:
            status = "cancelled" if self._exchange.hung_up else "interrupted"
            raise
        finally:
            committed = self._settle(status, failure)
            if status in ("ok", "error"):
                self._exchange.finishing = True
                durable = await committed
        if not durable:
            if not self._served:
                self._exchange.bill.cost -= self._cost
                raise unavailable("its ledger cannot be written")
            self._exchange.warnings.add("ledger_delayed")

    async def _call(self) -> None:
        services, provider = self._exchange.services, self.model.provider
        body = self._prepare()
        health = services.health.of(provider)
        patience = min(self._watchdog.timeouts.first_output, MAX_QUEUE_SECONDS)
        await health.gate.enter(self._exchange.caller.user, provider.spec.max_queue, patience)
        try:
            key = health.begin(self.model)
            self._meter.began = time.monotonic()
            try:
                await self._send(body, key)
            except Failure as failure:
                health.failed(self.model, key, failure)
                raise
            seconds = (self._meter.first_output or time.monotonic()) - self._meter.began
            health.succeeded(self.model, key, seconds)
        finally:
            health.gate.leave()

    def _prepare(self) -> bytes:
        job, grant = self._job, self._admission.grant
        prompt = job.prompt
        if job.has_seals:
            may_restore = self.safeguards.restore_reasoning
            messages = fit_reasoning(prompt.messages, self.model, may_restore, self._warnings)
            prompt = structs.replace(prompt, messages=messages)
        if grant.cap != prompt.max_output:
            why = f"the limit of {grant.limit.limit}" if grant.limit else "the model's maximum"
            self._warnings.add("output_capped", f"{grant.cap} tokens for {why}")
        allowed = self._exchange.caller.plan.allowed_fields
        if self.model.provider.owner:  # it is their own account
            allowed = frozenset(self.model.quirks.costly)
        target = Target(self.model, grant.cap, self._warnings, allowed, job.thinking_off)
        return codec.encode(self._client.render(prompt, target))

    async def _send(self, body: bytes, key: str) -> None:
        provider, client = self.model.provider, self._client
        headers = provider_headers(client, provider, key)
        if self.model.dialect == self._exchange.dialect.name:
            theirs = self._exchange.headers
            passed = (name for name in client.passed_headers if name in theirs)
            headers |= {name: theirs[name] for name in passed if theirs[name].isascii()}
        response = None
        try:
            async with self._watchdog:
                self._sent = True
                response = await self._exchange.services.upstream.send(
                    provider, client.path, headers, body, self._watchdog.timeouts.connect
                )
                await self._receive(response, body)
        except BadAnswer as bad:
            raise failures.from_bad_answer(provider, bad, body) from None
        except Failure:
            if not self.relay.finished:
                raise  # else only the usage is missing, and that can be estimated
        except TimeoutError:
            self._exchange.hung_up = True  # it has stopped reading
            raise asyncio.CancelledError from None
        finally:
            if response:
                response.close()
        self._end()

    async def _receive(self, response: Response, sent: bytes) -> None:
        provider = self.model.provider
        if response.status != 200:
            body = await response.read_all()
            raise failures.from_response(provider, response.status, response.headers, body, sent)
        if not self._job.prompt.stream:
            self._take(await response.read_all(), whole=True)
        elif response.headers.get("content-type", "").startswith("application/json"):
            self._reader.read_whole(_parse(await response.read_all()))  # raises the error in it
            raise BadAnswer("it did not stream")
        else:
            try:
                await self._stream(response)
            except (BadAnswer, Failure):
                await self._flush()  # so that it is all the same where the bytes were cut
                raise

    async def _stream(self, response: Response) -> None:
        splitter, watchdog = EventSplitter(), self._watchdog
        while True:
            chunk = await response.read()
            if events := splitter.feed(chunk):
                watchdog.heard()
            for data in events:
                if data and not self._reader.done:
                    self._take(data, whole=False)
            if not chunk or (self._reader.done and response.ended):
                break
            if self._reader.done or self.relay.finished:
                self._exchange.finishing = True
                watchdog.expect_end(soon=self._reader.done)
            await self._flush()
        if not self.relay.finished:
            await self._flush()

    def _take(self, data: bytes, whole: bool) -> None:
        data = failures.redact(data, self.model.provider)
        if self.kept is not None:
            self.kept.append(data)
        try:
            if whole:
                frame: Frame | None = self._reader.read_whole(_parse(data))
            else:
                frame = self._reader.read(None if data == b"[DONE]" else _parse(data))
        except (AttributeError, LookupError, TypeError):
            raise BadAnswer("its answer has a shape that we cannot read") from None
        if frame is None:
            return
        if whole:
            self.frame = frame
        self._meter.observe(frame.events)
        if self._meter.first_output is None and any(map(is_output, frame.events)):
            self._meter.first_output = time.monotonic()
            self._watchdog.has_output = True
        self.relay.add(frame)

    async def _flush(self) -> None:
        if not self.relay.has_output:
            return
        if not self._served:
            self._served = True
            if not await self._checkpoint():
                self._served = False
                raise unavailable("its ledger cannot be written")
            self._exchange.warnings.update(self._warnings.details)
        self._watchdog.writing = True
        await self.relay.flush()
        self._watchdog.writing = False

    def _end(self) -> None:
        try:
            finish = self._reader.end() if self._job.prompt.stream else []
        except BadAnswer as bad:
            raise Failure("broken", str(bad)) from None
        if self._job.purpose == "answer":
            self._exchange.warnings.update(self._warnings.details)
        self.relay.end(finish)

    def _checkpoint(self) -> "asyncio.Future[bool]":
        self._checkpointed = True
        usage = self._meter.usage(self._reader.usage, complete=False)
        row = self._meter.row(usage, "interrupted", charged=self._served)
        return self._exchange.services.journal.checkpoint(row)

    def _settle(self, status: Status, failure: Failure | None) -> "asyncio.Future[bool]":
        exchange, meter, model = self._exchange, self._meter, self.model
        report = AttemptReport(
            model.name,
            model.provider.id,
            self._job.purpose,
            failure.kind if failure else status,
            round((meter.began - exchange.began) * 1000, 2),
            round((time.monotonic() - meter.began) * 1000, 2),
            error=failure.cause[:300] if failure and failure.kind != "bad_request" else None,
        )
        exchange.report.attempts.append(report)
        exchange.waited += report.duration_ms / 1000
        settlement = Settlement(self._admission.grant.hold, None, self._checkpointed)
        if self._used_tokens(status, failure):
            charged = status in ("ok", "cancelled") or self.relay.committed
            self.usage = meter.usage(self._reader.usage, complete=status == "ok")
            settlement.row = row = meter.row(self.usage, status, charged)
            if not self._served and status == "ok":
                free = {"cost": 0, "counted_tokens": 0, "counted_requests": 0}
                settlement.unserved = structs.replace(row, status="error", **free)
            report.input_tokens, report.output_tokens = row.input_tokens, row.output_tokens
            report.cost_usd, self._cost = format_usd(row.cost), row.cost
            if charged:
                exchange.charge(self.usage, row.cost, counted=bool(row.counted_requests))
        return exchange.services.journal.settle(settlement)

    def _used_tokens(self, status: Status, failure: Failure | None) -> bool:
        if status == "ok" or self._reader.usage or self._meter.first_output:
            return True
        # With no sign of work, only a call that we walked away from is taken to have done some.
        return self._sent and (failure.kind == "timeout" if failure else status != "error")


def _parse(data: bytes) -> dict[str, Any]:
    try:
        document = codec.decode(data)
    except ValueError:
        raise BadAnswer("it sent something that is not JSON") from None
    if type(document) is not dict:
        raise BadAnswer("it sent something that is no answer", document)
    return document
