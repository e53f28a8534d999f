"""An answer for a Messages client.

The content always comes from the events. Other fields are copied from a native provider's
frames, and frames that we do not know are forwarded under their block's new index.
"""

from msgspec import structs

from gateway.core import codec
from gateway.core.answer import Event, Finish, Frame, assemble, replace_changed_blocks
from gateway.core.conversation import REFUSAL, Call, Foreign, Json, Reasoning, Text
from gateway.core.errors import RequestError
from gateway.core.usage import Bill
from gateway.core.warnings import WarningCode
from gateway.dialects.base import Reply
from gateway.dialects.fields import arguments_object
from gateway.dialects.finish_reasons import REASONS, explain_refusal
from gateway.dialects.messages.blocks import UNSIGNED, kind_of, tool_use
from gateway.dialects.messages.errors import anthropic_error
from gateway.dialects.messages.stream import BlockStream
from gateway.dialects.messages.usage import write_usage

_STOPS = {
    "stop": "end_turn",
    "length": "max_tokens",
    "tool_calls": "tool_use",
    "content_filter": "refusal",
}
_TEXT_DELTAS = ("text_delta", "thinking_delta")


class MessagesWriter:
    """Writes one answer's events for a Messages client."""

    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._blocks = BlockStream(self._send)
        self._written: list[bytes] = []
        self._indexes: dict[int, int] = {}  # our index of each native block that is no call
        self._ending: dict[str, Json] = {}  # the native `message_delta` and `message_stop`
        self._finish = Finish("stop")
        self._declined = False  # the text is a refusal, which only a stop reason can say here
        self._opened = False

    def relay(self, frame: Frame, events: list[Event]) -> bytes:
        native = frame.source if self._reply.native else {}
        if native:
            if events and events is frame.events and self._continues_block(native):
                return self._reply.named_event(native)
            self._forward(native)
        elif not events:
            return b""
        elif len(events) == 1 and (delta := self._blocks.continuation(events[0])):
            return self._reply.named_event(delta)
        self._write(events, native)
        return self._take()

    def finish(self, events: list[Event], bill: Bill) -> bytes:
        # SDKs read arguments that were cut off, but raise on ones that are no JSON.
        self._write(events if Finish("length") in events else [*map(self._parsable, events)], {})
        self._blocks.stop()
        last = self._ending.get("message_delta", {})
        delta = self._stopped(last.get("delta") or {}, self._blocks.has_calls)
        usage = write_usage(bill, last.get("usage") or {})
        self._send(last | {"type": "message_delta", "delta": delta, "usage": usage})
        self._send(self._ending.get("message_stop") or {"type": "message_stop"})
        return self._take()

    def fail(self, error: RequestError) -> bytes:
        return self._reply.named_event(anthropic_error(error))

    def whole(self, frame: Frame, events: list[Event], bill: Bill) -> bytes:
        self._write([event for event in events if isinstance(event, Finish | Foreign)], {})
        self._declined = any(map(_is_refusal, events))
        message = frame.source
        if not self._reply.native:
            message = self._message() | {"content": self._content(events)}
        elif events is not frame.events:
            ours = self._content(events)
            message["content"] = replace_changed_blocks(
                frame, events, message["content"], ours, kind_of
            )
        message = self._stopped(message, any(type(event) is Call for event in events))
        usage = write_usage(bill, message.get("usage") or {})
        return codec.encode(message | {"model": self._reply.model, "usage": usage})

    def _continues_block(self, event: Json) -> bool:
        """Whether it only adds text to the open block, and so can go as it came. Most events do."""
        is_delta = event["type"] == "content_block_delta"
        return is_delta and (event.get("index"), event["delta"]["type"]) == self._blocks.open_delta

    def _forward(self, event: Json) -> None:
        kind, index = event["type"], event.get("index")
        if kind in ("message_delta", "message_stop"):
            self._ending[kind] = event
        elif kind == "message_start":
            self._open(event)
        elif kind == "content_block_start":
            block = event["content_block"]
            if block["type"] != "tool_use":
                blank = {block["type"]: ""} if block["type"] in ("text", "thinking") else {}
                self._blocks.start(block | blank, event)
                self._indexes[index or 0] = self._blocks.index
        elif type(index) is not int and not kind.startswith("content_block"):
            self._send(event)
        elif (our_index := self._indexes.get(index or 0)) is None:
            return
        elif kind == "content_block_stop":
            self._blocks.stop_event = event if our_index == self._blocks.index else {}
        elif kind != "content_block_delta" or event["delta"]["type"] not in _TEXT_DELTAS:
            self._blocks.send(event, our_index)

    def _write(self, events: list[Event], native: Json) -> None:
        for event in events:
            if isinstance(event, Finish):
                self._finish = event
            elif isinstance(event, Call):
                self._blocks.call(event, (self._reply.native and event.source) or {}, native)
            elif isinstance(event, Foreign):
                if not self._reply.native:
                    self._reply.warnings.add(WarningCode.CONTENT_DROPPED, event.field)
            elif event.text:
                self._declined |= _is_refusal(event)
                self._blocks.write_text(
                    "text" if type(event) is Text else "thinking", event.text, native
                )

    def _parsable(self, event: Event) -> Event:
        if type(event) is not Call or arguments_object(event.arguments):
            return event
        arguments = tool_use(event, self._reply.warnings)["input"]
        return structs.replace(event, arguments=codec.encode_text(arguments))

    def _content(self, events: list[Event]) -> list[Json]:
        blocks: list[Json] = []
        for part in assemble(events).parts:
            if type(part) is Call:
                blocks.append(tool_use(part, self._reply.warnings))
            elif type(part) is Text and part.text:
                blocks.append({"type": "text", "text": part.text})
            elif (
                type(part) is Reasoning and part.signature and part.signature.dialect == "messages"
            ):
                blocks.append(part.signature.data)
            elif type(part) is Reasoning and part.text:
                blocks.append({"type": "thinking", "thinking": part.text, "signature": UNSIGNED})
        return blocks

    def _stopped(self, parent: Json, has_calls: bool) -> Json:
        """`parent` with its stop reason, which stays the provider's own unless it changed."""
        reason, details = self._finish.reason, self._finish.details
        if reason == "stop" and (has_calls or self._declined):
            reason = "tool_calls" if has_calls else "content_filter"
        theirs = parent.get("stop_reason")
        if theirs and REASONS.get(theirs, theirs) == reason:
            return parent
        if details:
            why = {"type": "refusal", "category": None, "explanation": explain_refusal(details)}
            parent = parent | {"stop_details": why} | details
        return parent | {"stop_reason": _STOPS.get(reason, reason), "stop_sequence": None}

    def _message(self) -> Json:
        return {
            "id": f"msg_{self._reply.request_id.removeprefix('req_')}",
            "type": "message",
            "role": "assistant",
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": {"input_tokens": self._reply.input_tokens, "output_tokens": 0},
        }

    def _open(self, event: Json) -> None:
        if not self._opened:
            self._opened = True
            message = self._message() | (event.get("message") or {}) | {"model": self._reply.model}
            self._send(event | {"type": "message_start", "message": message})

    def _send(self, event: Json) -> None:
        if event["type"] != "ping":
            self._open({})
        self._written.append(self._reply.named_event(event))

    def _take(self) -> bytes:
        written, self._written = b"".join(self._written), []
        return written


def _is_refusal(event: Event) -> bool:
    return type(event) is Text and event.source == REFUSAL
