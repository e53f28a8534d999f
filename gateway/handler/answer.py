"""What a handler returns.

A handler returns once no other model can take over: at a stream's first output, or when the
answer is complete. `pipe` then passes the rest to a sink, and gives the complete `Answer`. The
end of an answer is never piped: it is in the `Answer`, which comes after the ledger's commit.
"""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from msgspec import Struct

from gateway.core.answer import Event, Finish, Frame
from gateway.core.conversation import Prompt, Text
from gateway.core.usage import Usage
from gateway.dialects.base import Writer

if TYPE_CHECKING:
    from gateway.handler.attempt import Attempt

Chunk = tuple[Frame, list[Event]]  # a provider's frame, and what the output filter left of it


class Sink(Struct, frozen=True):
    """Where an answer's chunks go."""

    send: Callable[[list[Chunk]], Awaitable[None]]
    # Called outside any task. It takes the chunks only if it need not wait, and says if it did.
    send_now: Callable[[list[Chunk]], bool] = lambda chunks: False


class AnswerHead(Struct, frozen=True):
    """What is known of an answer before its first output."""

    prompt: Prompt
    model: str = ""  # empty where no model is involved
    reason: str | None = None
    native: bool = False  # its frames are in the client's dialect
    own_key: bool = False
    downgraded_from: str | None = None
    context_used: float | None = None
    balance: int | None = None  # of the tightest money limit, before this request
    task: str | None = None  # where it is not the routing decision's


class Answer(Struct, frozen=True):
    """A complete answer."""

    unsent: list[Chunk]  # the chunks that were not piped
    passed: list[Event]  # the events of all chunks, piped or not
    buffered: list[Event]  # output that the filter kept back, which a step may still replace
    attempt: "Attempt | None" = None  # the call that gave it, if one did
    raw: list[bytes] | None = None  # with `keep_raw`
    cached_usage: Usage | None = None  # of an answer from the cache, which costs nothing
    reasoning_source: list[Event] | None = None  # the events to store reasoning from, if not these
    # Awaited when the answer has been encoded for the client, before its last byte is sent.
    on_encoded: Callable[[Writer], Awaitable[None]] | None = None

    @property
    def events(self) -> list[Event]:
        """All that the client gets."""
        return self.passed + self.buffered

    @property
    def finish_reason(self) -> str | None:
        return next((event.reason for event in self.events if type(event) is Finish), None)


class AnswerStream(Struct, frozen=True):
    """An answer that may still be arriving. Call `pipe` once, or else `close`."""

    head: AnswerHead
    pipe: Callable[[Sink], Awaitable[Answer]]
    close: Callable[[], None] = lambda: None

    @classmethod
    def of(cls, head: AnswerHead, answer: Answer) -> "AnswerStream":
        async def pipe(_: Sink) -> Answer:
            return answer

        return cls(head, pipe)

    @classmethod
    def of_text(cls, head: AnswerHead, text: str) -> "AnswerStream":
        """An answer that the gateway wrote itself."""
        events: list[Event] = [Text(text)]
        return cls.of(head, Answer([(Frame({}, events), events)], events, [Finish("stop")]))

    def then(self, finish: Callable[[Answer], Awaitable[Answer]]) -> "AnswerStream":
        """Run `finish` on the complete answer, before the client gets its end."""

        async def pipe(sink: Sink) -> Answer:
            return await finish(await self.pipe(sink))

        return AnswerStream(self.head, pipe, self.close)

    def collect(self) -> Awaitable[Answer]:
        """The complete answer, for a caller that has no use for its chunks."""
        return self.pipe(Sink(_discard))


async def _discard(_: list[Chunk]) -> None:
    pass
