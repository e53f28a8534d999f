"""A Responses provider's answer, read as events.

Whatever of an item was not streamed is read when the item, or else the response, is done.
"""

from secrets import token_hex

from msgspec import Struct, structs

from gateway.core.answer import Event, Finish, Frame
from gateway.core.conversation import Call, Foreign, Json, Prompt, Reasoning, Text
from gateway.core.errors import BadAnswer
from gateway.core.usage import Usage
from gateway.core.warnings import Warnings
from gateway.dialects.chat.reader import REFUSAL
from gateway.dialects.fields import MAX_BLOCKS, given, type_of
from gateway.dialects.responses import items
from gateway.dialects.responses.usage import read_usage

ENDINGS = ("response.completed", "response.incomplete", "response.failed")
PART_EVENTS = ("response.content_part.", "response.reasoning_summary_part.")
_UNFINISHED = ("queued", "in_progress", "failed", "cancelled")
_THOUGHTS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")


class _Item(Struct):
    call: int | None = None  # its index among the calls, once it has begun
    streamed: bool = False
    done: bool = False


class ResponsesReader:
    def __init__(self, prompt: Prompt, warnings: Warnings) -> None:
        self.usage: Usage | None = None
        self.done = False
        self._native = prompt.dialect == "responses"
        self._warnings = warnings
        self._items: dict[int, _Item] = {}
        self._done_ids: set[str] = set()
        self._calls = 0
        self._finished = False

    def read(self, event: Json | None) -> Frame | None:
        if event is None:
            self.done = True
            return None
        if event.get("error") or event.get("type") == "error":
            raise BadAnswer("it reported an error", event)
        kind = type_of(event)
        response = given(event, "response", dict)
        if kind in ENDINGS:
            self.done = True
            response.setdefault("status", kind.removeprefix("response."))
            return Frame(event, self._ending(response))
        item = self._item(given(event, "output_index", int))
        if kind.startswith(PART_EVENTS):
            type_of(event["part"])
        if kind == "response.output_item.added":
            return Frame(event, self._added(item, event["item"]))
        if kind == "response.output_item.done":
            return Frame(event, self._rest(item, event["item"]))
        if kind == "response.reasoning_summary_part.added" and item.streamed and not self._native:
            return Frame(event, [Reasoning("\n\n")])
        return Frame(event, self._delta(item, kind, event))

    def end(self) -> list[Event]:
        if self._finished:
            return []
        raise BadAnswer("its stream ended before the response was complete")

    def read_whole(self, answer: Json) -> Frame:
        if not answer.get("error") and type(answer.get("output")) is not list:
            raise BadAnswer("its answer has no output")
        return Frame(answer, self._ending(answer))

    def _item(self, index: int) -> _Item:
        if index not in self._items:
            if len(self._items) == MAX_BLOCKS:
                raise BadAnswer(f"it sent more than {MAX_BLOCKS} items")
            self._items[index] = _Item()
        return self._items[index]

    def _ending(self, response: Json) -> list[Event]:
        self.usage = read_usage(response)
        status = given(response, "status", str) or "completed"
        if response.get("error"):
            raise BadAnswer("it reported an error", {"error": response["error"]})
        if status in _UNFINISHED:
            raise BadAnswer(f"its response is {status[:40]}")
        events: list[Event] = []
        for index, written in enumerate(given(response, "output", list)):
            if given(written, "id", str) not in self._done_ids:
                events += self._rest(self._item(index), written, whole=True)
        self._finished = True
        if status != "incomplete":
            return [*events, Finish("tool_calls" if self._calls else "stop")]
        reason = given(response, "incomplete_details", dict).get("reason")
        return [*events, Finish("content_filter" if reason == "content_filter" else "length")]

    def _added(self, item: _Item, written: Json) -> list[Event]:
        if type_of(written) != "function_call":
            return []
        return [structs.replace(self._call(item, written), arguments="")]

    def _call(self, item: _Item, written: Json) -> Call:
        item.call, self._calls = self._calls, self._calls + 1
        written["call_id"] = written.get("call_id") or f"call_{token_hex(12)}"
        return items.read_call(written, item.call, freeform=not self._native)

    def _delta(self, item: _Item, kind: str, event: Json) -> list[Event]:
        said: Event
        if kind == "response.output_text.delta":
            said = Text(given(event, "delta", str))
        elif kind in _THOUGHTS:
            said = Reasoning(given(event, "delta", str))
        elif kind == "response.refusal.delta":
            said = Text(given(event, "delta", str), REFUSAL)
        elif kind == "response.function_call_arguments.delta" and item.call is not None:
            said = Call("", "", given(event, "delta", str), item.call)
        else:
            return []
        item.streamed = item.streamed or bool(event.get("delta"))
        return [said] if event.get("delta") else []

    def _rest(self, item: _Item, written: Json, whole: bool = False) -> list[Event]:
        name, kind = type_of(written), items.kind_of(written)
        if item.done:
            return []
        item.done = True
        if not whole and (known := given(written, "id", str)):
            self._done_ids.add(known)
        if kind is Foreign:
            return [Foreign(name, written)]
        if kind is Call and item.call is None:
            return [self._call(item, written)]
        if kind is Call:
            arguments = "" if item.streamed else items.read_call(written, 0).arguments
            return [Call("", "", arguments, item.call or 0, source=written)]
        if kind is Reasoning:
            text, seal = "" if item.streamed else items.thought_of(written), items.seal_of(written)
            return [Reasoning(text, seal)] if text or seal else []
        parts = given(written, "content", list)
        if not self._native and any(part.get("annotations") for part in parts):
            self._warnings.add("content_dropped", "annotations")
        return [
            Text(text, REFUSAL if part.get("type") == "refusal" else None)
            for part in ([] if item.streamed else parts)
            for text in items.texts_of([part])
        ]
