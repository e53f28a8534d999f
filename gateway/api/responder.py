"""Writes one answer, or one error, to a client in its dialect."""

import asyncio
import time
from collections.abc import Awaitable
from itertools import starmap

from gateway.api.client import Client
from gateway.api.headers import response_headers
from gateway.api.incoming import Headers
from gateway.api.rate_limits import rate_limit_headers
from gateway.api.running_bill import RunningBill
from gateway.config.schema import Timeouts
from gateway.core import codec
from gateway.core.conversation import Prompt
from gateway.core.errors import Disconnected, RequestError
from gateway.core.usage import Bill
from gateway.core.warnings import WarningCode
from gateway.dialects import sse
from gateway.dialects.base import JSON, SSE, Inbound, Reply, Writer
from gateway.handler.answer import Answer, AnswerHead, AnswerStream, Chunk, Sink
from gateway.handler.context import RequestContext

KEEP_ALIVE_SECONDS = 10  # proxies drop a connection that is silent for long

_STREAM = {"cache-control": "no-cache", "x-accel-buffering": "no"}


class Responder:
    """The response to one parsed request, and a record of what was sent."""

    def __init__(
        self, client: Client, inbound: Inbound, context: RequestContext, prompt: Prompt
    ) -> None:
        self.answer: Answer | None = None
        self.first_output: float | None = None
        self.streams = prompt.stream
        self._client, self._inbound = client, inbound
        self._context, self._prompt = context, prompt
        self._head: AnswerHead | None = None
        self._writer: Writer | None = None
        self._running: RunningBill | None = None
        self._written_at = client.began
        self._pinging: asyncio.Task[None] | None = None
        self._media_type = inbound.media_type(prompt)
        self._has_events = self._media_type == SSE  # a stream of audio has no pings or errors
        self._timer = self._ping_in(KEEP_ALIVE_SECONDS) if self._has_events else None

    @property
    def head(self) -> AnswerHead | None:
        """Of the answer, or else of the last attempt at one."""
        if self._head:
            return self._head
        attempts = reversed(self._context.attempts)
        return next((attempt.head for attempt in attempts if attempt.purpose == "answer"), None)

    @property
    def bill(self) -> Bill:
        cached = self.answer and self.answer.cached_usage
        return Bill(cached, 0) if cached else self._context.bill

    async def send(self, stream: AnswerStream) -> None:
        self._head = stream.head
        if self.streams and self._prompt.running_usage:
            self._running = RunningBill(self._context.attempts)
        self._writer = writer = self._new_writer(stream.head)
        self.answer = answer = await stream.pipe(Sink(self._send_chunks, self._send_now))
        if self.streams:
            return await self._send_end(writer, answer)
        [(frame, events)] = answer.unsent
        events = events + answer.buffered if answer.buffered else events
        data, self.first_output = writer.whole(frame, events, self.bill), time.monotonic()
        if answer.on_encoded:
            await answer.on_encoded(writer)
        await self._client.respond(200, await self._headers(self._media_type), data)

    async def send_error(self, error: RequestError) -> None:
        self.close()
        if not (self._client.status or self._pinging):
            body = codec.encode(self._inbound.error_body(error))
            headers = await self._headers(JSON) | error.headers
            await self._client.respond(error.status, headers, body)
        elif self._has_events:  # else the response is left unfinished, and so is cut
            model = self.head.model if self.head else self._prompt.model
            writer = self._writer or self._new_writer(AnswerHead(self._prompt, model))
            await self._end_stream(writer.fail(error))

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    async def _send_chunks(self, chunks: list[Chunk]) -> None:
        if is_first := self.first_output is None:
            await self._begin_output()
        if (data := self._encode(chunks)) or is_first:  # the head leaves with the first write
            await self._client.write(data)

    def _send_now(self, chunks: list[Chunk]) -> bool:
        if self.first_output is None or not self._client.keeps_up():
            return False
        if data := self._encode(chunks):
            self._client.write_now(data)
        return True

    def _encode(self, chunks: list[Chunk]) -> bytes:
        assert self._writer
        if data := b"".join(starmap(self._writer.relay, chunks)):
            self._written_at = time.monotonic()
        return data

    async def _send_end(self, writer: Writer, answer: Answer) -> None:
        """The call's timer has ended, so this has its own limit on a client that does not read."""
        timeouts = answer.attempt.candidates.timeouts if answer.attempt else Timeouts()
        if self.first_output is None:
            await self._or_disconnect(self._begin_output(), timeouts.idle)
        if self._running:
            self._running.settled = self.bill
        data = b"".join(starmap(writer.relay, answer.unsent))
        data += writer.finish(answer.buffered, self.bill)
        if answer.on_encoded:
            await answer.on_encoded(writer)
        await self._or_disconnect(self._end_stream(data), timeouts.idle)

    async def _or_disconnect(self, write: Awaitable[None], seconds: float) -> None:
        if self._client.keeps_up() and self._pinging is None:
            return await write
        try:
            async with asyncio.timeout(seconds):
                await write
        except TimeoutError:
            raise Disconnected from None

    async def _begin_output(self) -> None:
        self.first_output = time.monotonic()
        if self._pinging is None:
            self._written_at = self.first_output
            return await self._start_stream()
        await self._pinging
        if self._head and (dearer := self._head.downgraded_from):  # the headers left too early
            self._context.warnings.add(WarningCode.DOWNGRADED, f"from {dearer}")

    async def _start_stream(self) -> None:
        # Audio has no last event for its cost, so that is given here if it is already known.
        settled = self.answer is not None and not self._has_events
        headers = await rate_limit_headers(self._context, self._prompt.dialect)
        headers |= response_headers(self._context, self.head, whole=settled)
        await self._client.start(200, headers | _STREAM | {"content-type": self._media_type})

    async def _end_stream(self, data: bytes) -> None:
        self.close()
        if self._pinging:
            await self._pinging
        await self._client.write(data, more=False)

    async def _headers(self, media_type: str) -> Headers:
        headers = await rate_limit_headers(self._context, self._prompt.dialect)
        headers |= response_headers(self._context, self.head, whole=True)
        headers["content-type"] = media_type
        return headers

    def _new_writer(self, head: AnswerHead) -> Writer:
        context = self._context
        tokens = context.decisions[-1].query.requirements.tokens if context.decisions else 0
        reply = Reply(head.prompt, context.id, head.model, head.native, context.warnings, tokens)
        reply.bill_so_far = self._running.add if self._running else None
        return self._inbound.writer(reply)

    def _ping_in(self, seconds: float) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(seconds, self._on_timer)

    def _on_timer(self) -> None:
        left = self._written_at + KEEP_ALIVE_SECONDS - time.monotonic()
        if left < 0.1:
            left = KEEP_ALIVE_SECONDS
            if self._pinging is None or self._pinging.done():
                self._pinging = asyncio.create_task(self._ping())
        self._timer = self._ping_in(left)

    async def _ping(self) -> None:
        if not self._client.status:
            await self._start_stream()
        await self._client.write(sse.KEEP_ALIVE)
