"""One client's request and our response to it: what is known so far, and the way back."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import Protocol
from urllib.parse import quote

from gateway.config.models import Model
from gateway.core.money import format_usd
from gateway.core.records import RequestReport, milliseconds
from gateway.core.usage import Bill, Usage
from gateway.core.warnings import Warnings
from gateway.dialects import sse
from gateway.dialects.base import Dialect, Writer
from gateway.pipeline.caller import Caller
from gateway.pipeline.capture import Recording
from gateway.pipeline.services import Services

KEEP_ALIVE_SECONDS = 10
# Most of a request's cost in tasks is watching for a hang-up, so quick ones are not watched.
WATCH_AFTER_SECONDS = 0.05

Headers = list[tuple[bytes, bytes]]

_JSON = (b"content-type", b"application/json")
_STREAM = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]
_PRINTABLE = bytes(range(0x20, 0x7F))
_MAX_HEADER = 1_000


class Channel(Protocol):
    def start(self, status: int, headers: Headers) -> Awaitable[None]: ...

    def write(self, data: bytes, last: bool) -> Awaitable[None]: ...

    async def closed(self) -> None:
        """Returns when the client has hung up."""


class HungUp(Exception):
    pass


class Exchange:
    caller: Caller

    def __init__(
        self, services: Services, dialect: Dialect, path: str, headers: dict[str, str], to: Channel
    ) -> None:
        self.services = services
        self.snapshot = services.registry.snapshot
        self.dialect = dialect
        self.headers = headers
        self.began = time.monotonic()
        self.id = new_request_id()
        self.report = RequestReport(
            request_id=self.id, trace_id=None, started_at=time.time(), path=path
        )
        self.warnings = Warnings()
        self.bill = Bill(Usage(), 0)  # of all the calls made for it
        self.balance: int | None = None  # of the tightest money limit, before this request
        self.context_used: float | None = None
        self.steps = 0  # calls to providers so far
        self.admitted = False  # it has been counted toward request limits
        self.waited = 0.0  # seconds spent on providers
        self.writer: Writer | None = None  # of the stream, once there is one
        # Awaited when the answer is written in full, before its last byte leaves.
        self.on_answer: Callable[[Writer], Awaitable[None]] | None = None
        self.body = b""  # the client's, until it is known whether to record it
        self.is_large = False  # so it is parsed and rendered on a thread, to stall streams less
        self.recording: Recording | None = None
        self.started = False
        self.hung_up = False
        self.finishing = False  # a hang-up would now only lose the true counts
        self._channel = to
        self._written_at = self.began
        self._watch: asyncio.TimerHandle | asyncio.Task[None] | None = None

    @property
    def elapsed_ms(self) -> float:
        return milliseconds(time.monotonic() - self.began)

    def answered_by(self, model: Model) -> None:
        self.report.model, self.report.own_key = model.name, bool(model.provider.owner)

    def charge(self, usage: Usage, cost: int, counted: bool) -> None:
        known = self.bill.usage
        self.bill = Bill(known + usage if known.all_input else usage, self.bill.cost + cost)
        self.admitted = self.admitted or counted
        if usage.estimated:
            self.warnings.add("usage_estimated")

    def watch(self) -> None:
        """From now on, cancel the calling task if the client hangs up."""
        task, loop = asyncio.current_task(), asyncio.get_running_loop()

        def begin() -> None:
            self._watch = loop.create_task(self._monitor(task))

        self._watch = loop.call_later(WATCH_AFTER_SECONDS, begin)

    def resume(self) -> None:
        """Before a further call, which a client that has left does not need."""
        self.finishing = False
        if self.hung_up:
            raise HungUp

    def unwatch(self) -> None:
        if self._watch:
            self._watch.cancel()
            self._watch = None

    async def respond(self, status: int, body: bytes, extra: dict[str, str] | None = None) -> None:
        self.unwatch()
        headers = [_JSON, (b"content-length", b"%d" % len(body)), *self._headers(whole=True)]
        if extra:
            headers += [(name.encode(), value.encode()) for name, value in extra.items()]
        self.started, self.report.http_status = True, status
        await self._channel.start(status, headers)
        await self._channel.write(body, last=True)

    async def open_stream(self) -> None:
        if not self.started:
            self.started, self.report.http_status = True, 200
            await self._channel.start(200, _STREAM + self._headers(whole=False))

    def write(self, data: bytes, last: bool = False) -> Awaitable[None]:
        if last:
            self.unwatch()
        self._written_at = time.monotonic()
        return self._channel.write(data, last)

    async def _monitor(self, task: "asyncio.Task[object] | None") -> None:
        while True:
            silent = time.monotonic() - self._written_at
            if self.report.stream and silent >= KEEP_ALIVE_SECONDS:
                await self.open_stream()  # proxies drop a connection that says nothing
                await self.write(sse.KEEP_ALIVE)
                continue
            try:
                async with asyncio.timeout(
                    max(KEEP_ALIVE_SECONDS - silent % KEEP_ALIVE_SECONDS, 0.1)
                ):
                    await self._channel.closed()
            except TimeoutError:
                continue
            self.hung_up = True
            if task and not self.finishing:
                task.cancel()
            return

    def _headers(self, whole: bool) -> Headers:
        report, cost = self.report, self.bill.cost
        headers = [(b"x-request-id", self.id.encode())]
        if self.dialect.name == "messages":
            headers.append((b"request-id", self.id.encode()))  # where Anthropic's SDKs look
        for name, value in (
            (b"x-tallygate-model", report.model),
            (b"x-tallygate-task", report.task),
            (b"x-tallygate-reason", report.reason),
            (b"x-tallygate-downgraded-from", report.downgraded_from),
        ):
            if value:
                headers.append((name, _header(value)))
        if whole and report.task:
            headers.append((b"x-tallygate-cost-usd", format_usd(cost).encode()))
        if self.balance is not None:
            left = format_usd(max(self.balance - cost, 0))
            headers.append((b"x-tallygate-quota-remaining-usd", left.encode()))
        if self.context_used is not None:
            headers.append((b"x-tallygate-context-used", b"%.4f" % self.context_used))
        if codes := self.warnings.take_untold():
            headers.append((b"x-tallygate-warning", ",".join(codes).encode()))
            details = (f"{code}: {text}" for code, text in self.warnings.details.items() if text)
            if detail := "; ".join(details):
                headers.append((b"x-tallygate-warning-detail", _header(detail)))
        return headers


def new_request_id() -> str:
    """It begins with the time, so that the ledger's index grows at one end."""
    return f"req_{time.time_ns() // 1_000_000:012x}{random.getrandbits(64):016x}"


def _header(text: str) -> bytes:
    if not (text.isascii() and text.isprintable()):
        text = quote(text, _PRINTABLE, errors="replace")
    return text[:_MAX_HEADER].strip().encode()
