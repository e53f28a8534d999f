"""An answer for a chat client.

A native frame is forwarded with the model's name and nothing else changed, unless a safeguard
changed its content. Every chunk has a choice, except the usage chunk that a client asked for.
"""

import time

from gateway.core import codec
from gateway.core.answer import Event, Finish, Frame, assemble
from gateway.core.conversation import REFUSAL, Call, Foreign, Json, Reasoning, Text
from gateway.core.errors import RequestError
from gateway.core.usage import Bill
from gateway.core.warnings import WarningCode
from gateway.dialects import sse
from gateway.dialects.base import Reply
from gateway.dialects.chat.calls import write_call
from gateway.dialects.chat.usage import write_running_usage, write_usage
from gateway.dialects.errors import openai_error

_CONTENT_FIELDS = frozenset({"content", "reasoning_content", "tool_calls", "refusal"})
_ENVELOPE = ("id", "object", "created", "model", "choices")


class ChatWriter:
    """Writes one answer's events for a chat client."""

    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._last: Json = {}  # the latest native chunk, whose id later ones share
        self._closing: Json | None = None  # the native chunk whose finish reason is buffered
        self._pending_fields: Json = {}  # fields of chunks without choices, sent with the next one
        self._reported: Json = {}
        self._running: Json | None = None  # the usage so far, if each chunk is to carry it
        self._created = int(time.time())
        self._opened: set[int] = set()  # the choices that have been given their role

    def relay(self, frame: Frame, events: list[Event]) -> bytes:
        if self._reply.bill_so_far:
            self._running = write_running_usage(self._reply.bill_so_far(frame.events), {})
        if not self._reply.native:
            return self._chunk_of(events) if events else b""
        chunk = frame.source
        if "usage" in chunk:
            self._reported = chunk.pop("usage") or self._reported
        if not chunk.get("choices"):
            self._pending_fields |= {k: v for k, v in chunk.items() if v and k not in _ENVELOPE}
            return b""
        self._last = chunk
        if events is not frame.events:
            choice = chunk["choices"][0]
            if choice["finish_reason"]:
                self._closing = chunk | {"choices": [choice | {"delta": {}}]}
            if not events and _CONTENT_FIELDS.issuperset(choice["delta"]):
                return b""  # all of it is buffered, as a call's arguments are
            kept = {
                field: value
                for field, value in choice["delta"].items()
                if field not in _CONTENT_FIELDS
            }
            choice["delta"] = kept | self._content(events, streamed=True)
            choice |= {"finish_reason": None} | _ending(events)
            if not (any(choice["delta"].values()) or choice["finish_reason"]):
                return b""
        return self._send(chunk)

    def finish(self, events: list[Event], bill: Bill) -> bytes:
        if self._reply.bill_so_far:
            self._running = write_running_usage(bill, self._reported)
        written = self._chunk_of([event for event in events if type(event) is not Finish])
        if ending := _ending(events):
            closing = self._closing or self._chunk([{"index": 0, "delta": {}}])
            closing["choices"][0] |= ending
            written += self._send(closing)
        if (self._reply.prompt.body.get("stream_options") or {}).get("include_usage"):
            written += self._send(self._chunk([]) | {"usage": write_usage(bill, self._reported)})
        return written + sse.DONE

    def fail(self, error: RequestError) -> bytes:
        return sse.event(openai_error(error))

    def whole(self, frame: Frame, events: list[Event], bill: Bill) -> bytes:
        if self._reply.native:
            answer = frame.source
        else:
            choice = {"index": 0, "message": {"role": "assistant"}, "logprobs": None}
            answer = self._chunk([choice]) | {"object": "chat.completion"}
        if not self._reply.native or events is not frame.events:
            choice = answer["choices"][0]
            message = assemble(events).parts
            content = self._content([p for p in message if isinstance(p, Event)], streamed=False)
            kept = {
                key: value for key, value in choice["message"].items() if key not in _CONTENT_FIELDS
            }
            choice["message"] = kept | {"content": None, "refusal": None} | content
            choice |= _ending(events) or {"finish_reason": "stop"}
        answer["model"] = self._reply.model
        answer["usage"] = write_usage(bill, answer.get("usage") or {})
        return codec.encode(answer)

    def _chunk_of(self, events: list[Event]) -> bytes:
        delta, ending = self._content(events, streamed=True), _ending(events)
        if not delta and not ending:
            return b""
        choice = {"index": 0, "delta": delta, "finish_reason": None}
        return self._send(self._chunk([choice | ending]))

    def _chunk(self, choices: list[Json]) -> Json:
        return {
            "id": self._last.get("id") or f"chatcmpl-{self._reply.request_id}",
            "object": "chat.completion.chunk",
            "created": self._last.get("created") or self._created,
            "choices": choices,
        }

    def _send(self, chunk: Json) -> bytes:
        for choice in chunk["choices"]:
            if choice["index"] in self._opened:
                choice["delta"].pop("role", None)  # SDKs would concatenate the roles
            else:
                self._opened.add(choice["index"])
                choice["delta"]["role"] = "assistant"
        if self._pending_fields:
            chunk, self._pending_fields = self._pending_fields | chunk, {}
        chunk["model"] = self._reply.model
        if self._running:
            chunk["usage"] = self._running
        if codes := self._reply.warnings.take_unsent():
            chunk["tallygate"] = {"warnings": codes}
        return sse.event(chunk)

    def _content(self, events: list[Event], streamed: bool) -> Json:
        content: Json = {}
        for event in events:
            if type(event) is Text or type(event) is Reasoning:
                if event.text:
                    content.setdefault(_field_for(event), []).append(event.text)
            elif type(event) is Call:
                extras = event.source if self._reply.native and event.source else {}
                content.setdefault("tool_calls", []).append(write_call(event, extras, streamed))
            elif type(event) is Foreign and not self._reply.native:
                self._reply.warnings.add(WarningCode.CONTENT_DROPPED, event.field)
        for field, pieces in content.items():
            if field != "tool_calls":
                content[field] = "".join(pieces)
        return content


def _field_for(event: Text | Reasoning) -> str:
    if isinstance(event, Reasoning):
        return "reasoning_content"
    return "refusal" if event.source == REFUSAL else "content"


def _ending(events: list[Event]) -> Json:
    """The fields of a choice that say why it ended, if it did."""
    for event in events:
        if type(event) is Finish:
            return {"finish_reason": event.reason} | (event.details or {})
    return {}
