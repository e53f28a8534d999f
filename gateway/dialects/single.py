"""What embeddings and images share: one request, one answer, and no stream."""

from collections.abc import Callable

from gateway.core import codec
from gateway.core.answer import Event, Finish, Frame
from gateway.core.conversation import Json
from gateway.core.errors import BadAnswer, RequestError, invalid
from gateway.core.usage import Bill, Usage
from gateway.dialects.base import Reply


def refuse_streaming(body: Json) -> None:
    if body.get("stream"):
        raise invalid("stream", "is not supported on this route")


class SingleReader:
    def __init__(self, read: Callable[[Json], Usage | None]) -> None:
        """`read` checks an answer's data, puts it in the client's form, and gives its usage."""
        self.usage: Usage | None = None
        self.done = False
        self._read = read

    def read_whole(self, answer: Json) -> Frame:
        if answer.get("error"):
            raise BadAnswer("it reported an error", answer)
        data = answer.get("data")
        if not data or type(data) is not list or any(type(item) is not dict for item in data):
            raise BadAnswer("its answer has no data")
        self.usage = self._read(answer)
        return Frame(answer, [Finish("stop")])

    def read(self, event: Json | None) -> Frame | None:
        raise BadAnswer("it streamed an answer that cannot be")

    def end(self) -> list[Event]:
        return []


class SingleWriter:
    def __init__(self, reply: Reply, complete: Callable[[Json, Reply, Bill], None]) -> None:
        self._reply = reply
        self._complete = complete

    def whole(self, frame: Frame, events: list[Event], bill: Bill) -> bytes:
        frame.source["model"] = self._reply.model
        self._complete(frame.source, self._reply, bill)
        return codec.encode(frame.source)

    def relay(self, frame: Frame, events: list[Event]) -> bytes:
        raise NotImplementedError("never streamed")

    def finish(self, events: list[Event], bill: Bill) -> bytes:
        raise NotImplementedError("never streamed")

    def fail(self, error: RequestError) -> bytes:
        raise NotImplementedError("never streamed")
