"""An answer for a Responses client.

The content always comes from the events. Other fields are copied from a native provider's
frames, and frames that we do not know are forwarded under their item's new index.
"""

import time

from gateway.core import codec
from gateway.core.answer import Event, Finish, Frame, replace_changed_blocks
from gateway.core.conversation import REFUSAL, Call, Foreign, Json, Text
from gateway.core.errors import RequestError
from gateway.core.usage import Bill
from gateway.core.warnings import WarningCode
from gateway.dialects.base import Reply
from gateway.dialects.errors import openai_error
from gateway.dialects.responses.items import kind_of, texts_of
from gateway.dialects.responses.output import BUILT, OutputItems
from gateway.dialects.responses.reader import ADDED, DONE, ENDINGS, PART_EVENTS
from gateway.dialects.responses.usage import write_usage

_CUT_SHORT = {"length": "max_output_tokens", "content_filter": "content_filter"}
_CAUSES = {400: "invalid_prompt", 429: "rate_limit_exceeded"}
# The fields of a request that its response repeats, and what they are when left out.
_ECHOED: Json = {
    **dict.fromkeys(("instructions", "max_output_tokens", "temperature", "top_p", "reasoning")),
    "metadata": {},
    "parallel_tool_calls": True,
    "text": {"format": {"type": "text"}},
    "tool_choice": "auto",
    "truncation": "disabled",
}


class ResponsesWriter:
    """Writes one answer's events for a Responses client."""

    def __init__(self, reply: Reply) -> None:
        self.response: Json = {}  # as the client got it, once the answer is complete
        self._reply = reply
        self._output = OutputItems(self._send, reply.prompt.tools)
        self._written: list[bytes] = []
        self._indexes: dict[int | None, int] = {}  # our index of each native item that is no call
        self._buffered: list[Json] = []  # the events of a native message that has no text yet
        self._native_response: Json = {}  # the latest native response
        self._ending: Json = {}
        self._created = int(time.time())
        self._finish = Finish("stop")
        self._sent = 0

    def relay(self, frame: Frame, events: list[Event]) -> bytes:
        if self._reply.native:
            event = frame.source
            untouched = events and events is frame.events and not self._buffered
            if untouched and self._output.forward_delta(
                event, self._indexes.get(event.get("output_index"))
            ):
                return self._take()
            if self._buffer(event) or self._forward(event):
                events = [other for other in events if type(other) is not Foreign]
        elif not events:
            return b""
        elif len(events) == 1 and (delta := self._output.continuation(events[0])):
            return self._numbered(delta)
        self._write(events)
        return self._take()

    def finish(self, events: list[Event], bill: Bill) -> bytes:
        self._write_last(events)
        self._complete(self._output.items, bill)
        ending = {"type": f"response.{self._status}", "response": self.response}
        self._send(self._ending | ending)
        return self._take()

    def fail(self, error: RequestError) -> bytes:
        # SDKs raise on the nested error, and agents read the failed response.
        shaped = openai_error(error)
        self._send(shaped["error"] | shaped | {"type": "error"})
        self._output.abandon()
        cause = {"code": _CAUSES.get(error.status, "server_error"), "message": error.message}
        failed = self._response("failed", self._output.items) | {"error": cause}
        self._send({"type": "response.failed", "response": failed})
        return self._take()

    def whole(self, frame: Frame, events: list[Event], bill: Bill) -> bytes:
        self._output = OutputItems(lambda event: None, self._reply.prompt.tools)
        self._write_last(events)
        items = self._output.items
        if self._reply.native:
            self._native_response = frame.source
            items = replace_changed_blocks(frame, events, frame.source["output"], items, kind_of)
        self._complete(items, bill)
        return codec.encode(self.response)

    def _buffer(self, event: Json) -> bool:
        """Buffers a message's events until its first text, since a safeguard may remove it all."""
        kind, buffered = event["type"], self._buffered
        if kind == ADDED and kind_of(event["item"]) is Text:
            self._buffered = [event]
            return True
        if not buffered or event.get("output_index") != buffered[0].get("output_index"):
            return False
        if kind == ADDED:  # from a provider that gives every item one index
            self._buffered = []
            return False
        if kind in BUILT and buffered[-1]["type"] == kind:
            buffered.pop()  # only the latest of each type is copied from
        buffered.append(event)
        if kind == DONE and not texts_of(event["item"].get("content")):
            self._flush()  # the provider's own was empty too
        return True

    def _flush(self) -> None:
        for event in self._buffered:
            self._forward(event)
        self._buffered = []

    def _forward(self, event: Json) -> bool:
        """True if the frame was one of an item that the provider's own events build."""
        kind, output = event["type"], self._output
        index = event.get("output_index")
        if kind in ENDINGS:
            self._native_response, self._ending = event.get("response") or {}, event
        elif event.get("response"):
            self._native_response = event["response"]
            status = self._native_response.get("status") or "in_progress"
            self._send(event | {"response": self._response(status, [])})
        elif kind == ADDED:
            item = event["item"]
            if kind_of(item) is Call:
                self._indexes.pop(index, None)
            else:
                begin = output.add if kind_of(item) is Foreign else output.open
                self._indexes[index] = begin(item, event)
        elif index is None:
            self._send(event)
        elif index in self._indexes:
            self._forward_within(self._indexes[index], event)
            return True
        return False

    def _forward_within(self, our_index: int, event: Json) -> None:
        kind, output = event["type"], self._output
        is_open = our_index == output.open_index
        if kind == DONE and kind_of(output.items[our_index]) is Foreign:
            output.done(our_index, event["item"], event)
        elif kind in BUILT:
            if is_open:  # else its item was closed when another began
                output.native_events[kind] = event
        elif not (
            is_open and kind.startswith(PART_EVENTS) and output.open_part(event["part"], event)
        ):
            self._send(event | {"output_index": our_index})

    def _write(self, events: list[Event]) -> None:
        output = self._output
        for event in events:
            if isinstance(event, Finish):
                self._finish = event
            elif isinstance(event, Call):
                output.call(event)
            elif isinstance(event, Foreign) and self._reply.native:
                output.put(event.source)
            elif isinstance(event, Foreign):
                self._reply.warnings.add(WarningCode.CONTENT_DROPPED, event.field)
            elif isinstance(event, Text):
                if event.text:
                    self._flush()
                    output.write_text(
                        "refusal" if event.source == REFUSAL else "output_text", event.text
                    )
            else:
                if event.text:
                    output.write_text("summary_text", event.text)
                if event.signature and event.signature.dialect == "responses":
                    output.set_signature(event.signature.data)

    def _write_last(self, events: list[Event]) -> None:
        self._write([event for event in events if type(event) is Finish])
        for event, following in zip(events, [*events[1:], None], strict=False):
            self._write([event])
            if type(event) is Call and type(following) is Call and following.index > event.index:
                self._output.close_call(event.index, "completed")
        self._output.end(self._status)

    @property
    def _status(self) -> str:
        return "incomplete" if self._finish.reason in _CUT_SHORT else "completed"

    def _complete(self, items: list[Json], bill: Bill) -> None:
        self.response = self._response(self._status, items) | (self._finish.details or {})
        self.response["usage"] = write_usage(bill, self._native_response.get("usage") or {})
        if self._status == "completed":
            self.response.setdefault("completed_at", int(time.time()))
        elif not self.response["incomplete_details"]:
            self.response["incomplete_details"] = {"reason": _CUT_SHORT[self._finish.reason]}

    def _response(self, status: str, items: list[Json]) -> Json:
        body = self._reply.prompt.body
        echoed = {
            name: usual if body.get(name) is None else body[name] for name, usual in _ECHOED.items()
        }
        tools = [
            {"strict": None, "parameters": None} | tool if tool["type"] == "function" else tool
            for tool in body.get("tools") or ()
        ]
        usual = {"created_at": self._created, "error": None, "incomplete_details": None}
        ours = {
            "id": f"resp_{self._reply.request_id.removeprefix('req_')}",
            "object": "response",
            "status": status,
            "model": self._reply.model,
            "output": items,
            "previous_response_id": body.get("previous_response_id"),
            "store": body.get("store") is not False,
        }
        # `output_text` would repeat text that a safeguard may have changed.
        theirs = {
            k: v for k, v in self._native_response.items() if k not in ("usage", "output_text")
        }
        return ours | usual | echoed | {"tools": tools} | theirs | ours

    def _send(self, event: Json) -> None:
        if not self._sent and event["type"] != "response.created":
            for kind in ("response.created", "response.in_progress"):
                self._send({"type": kind, "response": self._response("in_progress", [])})
        self._written.append(self._numbered(event))

    def _numbered(self, event: Json) -> bytes:
        self._sent += 1
        return self._reply.named_event(event | {"sequence_number": self._sent - 1})

    def _take(self) -> bytes:
        written, self._written = b"".join(self._written), []
        return written
