"""What a dialect is: an inbound half, for clients, and an outbound half, for providers.

The halves meet in the neutral form, so any client reaches any provider. When both sides speak
one dialect ("native"), the halves work from the sources, and what we do not know passes through.
"""

from collections.abc import Callable
from typing import Any, Protocol

from msgspec import Struct

from catalog.schema import DialectName
from gateway.config.models import Model
from gateway.core import codec
from gateway.core.answer import Event, Frame
from gateway.core.conversation import Json, Prompt
from gateway.core.errors import BadAnswer, RequestError
from gateway.core.operations import CONVERSATION, Operation
from gateway.core.usage import Bill, Usage
from gateway.core.warnings import Warnings
from gateway.dialects import sse
from gateway.dialects.body import parse_body
from gateway.dialects.prefixes import History

JSON = "application/json"
SSE = "text/event-stream; charset=utf-8"


class Body(Struct, frozen=True):
    """The bytes of a request or of a whole answer."""

    data: bytes
    media_type: str = JSON


class Target(Struct):
    """The model that a prompt is rendered for, and what the gateway decided for this call."""

    model: Model
    cap: int | None  # the output cap to send, in place of whatever the client sent
    warnings: Warnings
    allowed_fields: frozenset[str] = frozenset()  # the costly ones that the plan allows
    thinking_off: bool = False
    longest: int | None = None  # the most output that was reserved for, where there is no cap

    def allows(self, field: str) -> bool:
        return field in self.allowed_fields or bool(self.model.provider.owner)


class Reply(Struct):
    """What a writer needs to know of the answer that it writes."""

    prompt: Prompt
    request_id: str
    model: str  # the catalog name
    native: bool  # the frames are in the writer's own dialect
    warnings: Warnings
    input_tokens: int = 0  # our estimate, for a stream that must open with a count
    bill_so_far: Callable[[list[Event]], Bill] | None = None  # takes each frame's own events, once

    def named_event(self, event: Json) -> bytes:
        """An event that is named by its type, with the warnings that are still untold."""
        if codes := self.warnings.take_unsent():
            event = event | {"tallygate": {"warnings": codes}}
        return sse.event(event, event["type"])


Decode = Callable[[bytes], Any]


class Reader(Protocol):
    """Turns one answer from a provider into events. Raises BadAnswer for anything else."""

    usage: Usage | None  # the latest counts; `estimated` while they are not final
    done: bool  # the stream's terminator has come
    reasoning_open: bool  # the model is reasoning, and may show nothing of it for minutes
    counted_zero: bool  # the provider gave counts of zero, which is not the same as giving none

    def read(self, event: Json | None) -> Frame | None:
        """One event of a stream; None stands for `[DONE]`."""

    def end(self) -> list[Event]:
        """The stream is over: raise if it was cut, else give the Finish if none was given."""

    def read_whole(self, answer: Json) -> Frame: ...


def read_frame(
    reader: Reader, data: bytes, whole: bool, decode: Decode = codec.decode
) -> Frame | None:
    """Read a whole answer, or the data of one event."""
    if data == b"[DONE]" and not whole:
        return reader.read(None)
    try:
        document = decode(data)
    except ValueError:
        raise BadAnswer("it sent something that is not JSON") from None
    if type(document) is not dict:
        raise BadAnswer("it sent something that is no answer", document)
    try:
        return reader.read_whole(document) if whole else reader.read(document)
    except (AttributeError, LookupError, TypeError, ValueError):
        raise BadAnswer("its answer has a shape that we cannot read") from None


class Writer(Protocol):
    """Turns events into one answer for a client.

    `events` is the frame's own list, the same object, unless a safeguard changed or buffered some.
    Warnings that the client has not been told go on an ordinary event.
    """

    def relay(self, frame: Frame, events: list[Event]) -> bytes:
        """The bytes for one frame. From its Finish on, frames come only once it is settled."""

    def finish(self, events: list[Event], bill: Bill) -> bytes:
        """The events that were buffered, if any, then the usage and the terminator."""

    def fail(self, error: RequestError) -> bytes:
        """End a stream with an error, whether or not anything was relayed."""

    def whole(self, frame: Frame, events: list[Event], bill: Bill) -> bytes: ...


class Inbound(Struct, frozen=True):
    """The half of a dialect that reads clients' requests and writes their answers."""

    parse: Callable[[Json], Prompt]  # raises RequestError, naming the field
    with_defaults: Callable[[Json, Json], Json]  # a body, and a route's defaults in chat's names
    writer: Callable[[Reply], Writer]
    error_body: Callable[[RequestError], Json]
    decode: Callable[[Body, Warnings], Json] = lambda body, warnings: parse_body(
        body.data, warnings
    )
    media_type: Callable[[Prompt], str] = lambda prompt: SSE if prompt.stream else JSON
    request_id_header: str | None = None  # where its SDKs look, beside `x-request-id`
    history: History | None = None  # where it has one that the prefix cache can keep


class Outbound(Struct, frozen=True):
    """The half of a dialect that writes providers' requests and reads their answers."""

    path: str
    render: Callable[[Prompt, Target], Json]  # must not change the prompt: a fallback reuses it
    reader: Callable[[Prompt, Warnings], Reader]
    key_header: str = "authorization"
    headers: dict[str, str] = {}
    passed_headers: tuple[str, ...] = ()  # a native client's headers that go to the provider
    encode: Callable[[Json], Body] = lambda fields: Body(codec.encode(fields))
    decode: Decode = codec.decode
    # By the answer's media type, where what is streamed to the client may not come as events.
    splitter: Callable[[str], sse.Splitter] | None = None


class Dialect(Struct, frozen=True):
    """One API's wire format, in both directions."""

    name: DialectName
    inbound: Inbound
    outbound: Outbound
    operation: Operation = CONVERSATION
