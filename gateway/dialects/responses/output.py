"""The output items of one response, and the events that build them.

An item stays open until the next begins, so that text which a safeguard buffered can still join it.
Its closing events then repeat what was really sent.
"""

from collections.abc import Callable
from secrets import token_hex

from msgspec import Struct

from gateway.core.answer import Event, assemble
from gateway.core.conversation import Call, Json, Reasoning, Text, Tool
from gateway.dialects.responses.items import PAYLOADS, write_call
from gateway.dialects.responses.reader import ADDED, DONE


class _Kind(Struct, frozen=True):
    item: str
    slot: str  # the item's list of such parts
    field: str
    event: str
    part_event: str = "response.content_part"


_PARTS = {
    "output_text": _Kind("message", "content", "text", "response.output_text"),
    "refusal": _Kind("message", "content", "refusal", "response.refusal"),
    "reasoning_text": _Kind("reasoning", "content", "text", "response.reasoning_text"),
    "summary_text": _Kind(
        "reasoning", "summary", "text", "response.reasoning_summary_text",
        "response.reasoning_summary_part",
    ),
}  # fmt: skip
_SLOTS = ("content", "summary")
_CALL_EVENTS = {
    "function_call": "response.function_call_arguments",
    "custom_tool_call": "response.custom_tool_call_input",
}
_PREFIXES = {"message": "msg", "reasoning": "rs", "function_call": "fc", "custom_tool_call": "ctc"}
# The events that this class writes, with other fields copied from the provider's own.
BUILT = {
    *(f"{kind.event}.{end}" for kind in _PARTS.values() for end in ("delta", "done")),
    *(f"{kind.part_event}.done" for kind in _PARTS.values()),
    DONE,
}


class _OpenCall(Struct):
    pieces: list[Event]
    index: int | None = None  # of its item, once that is added


class OutputItems:
    """Builds one response's output items, and sends the events for each."""

    def __init__(self, send: Callable[[Json], None], tools: list[Tool]) -> None:
        self.items: list[Json] = []
        self.open_index: int | None = None  # of the message or reasoning being written
        self.native_events: dict[str, Json] = {}  # a provider's own events for it, by type
        self._send = send
        self._by_id: dict[str, int] = {}  # the index of the first item with each id
        self._tools = {tool.name: tool for tool in tools}
        self._part: Json | None = None
        self._pieces: list[str] = []
        self._position: Json = {}  # the fields by which events name the open part
        self._delta: Json = {}  # what each of its deltas begins with
        self._calls: dict[int, _OpenCall] = {}

    def add(self, item: Json, native: Json | None = None) -> int:
        self.close()
        prefix = _PREFIXES.get(item["type"], "item")
        item = item | {"id": item.get("id") or f"{prefix}_{token_hex(16)}"}
        self.items.append(item)
        index = len(self.items) - 1
        self._by_id.setdefault(str(item["id"]), index)
        self._send((native or {}) | {"type": ADDED, "output_index": index, "item": item})
        return index

    def done(self, index: int, item: Json, native: Json | None = None) -> None:
        self.items[index] = item = item | {"id": self.items[index]["id"]}
        self._send((native or {}) | {"type": DONE, "output_index": index, "item": item})

    def put(self, item: Json) -> None:
        """A finished item, which the provider may have added and then never closed."""
        index = self._by_id.get(str(item["id"])) if item.get("id") else None
        self.done(self.add(item) if index is None else index, item)

    def open(self, item: Json, native: Json | None = None) -> int:
        blank: Json = {} if item["type"] == "message" else {"summary": []}
        if item["type"] == "message" or "content" in item:
            blank["content"] = []
        self.open_index = self.add(item | blank, native)
        return self.open_index

    def open_part(self, part: Json, native: Json | None = None) -> bool:
        """False if it is of no kind that the open item holds."""
        kind = _PARTS.get(part["type"])
        if self.open_index is None or not kind or kind.item != self.items[self.open_index]["type"]:
            return False
        self._close_part()
        self._part = part = part | {kind.field: ""}
        item = self.items[self.open_index]
        self._position = {
            "item_id": item["id"],
            "output_index": self.open_index,
            f"{kind.slot}_index": len(item.setdefault(kind.slot, [])),
        }
        self._delta = _blank(f"{kind.event}.delta")
        item[kind.slot].append(part)
        self._send((native or {}) | self._event(f"{kind.part_event}.added", {"part": part}))
        return True

    def write_text(self, part_type: str, text: str) -> None:
        kind = _PARTS[part_type]
        current = self._part["type"] if self._part else ""
        if current != part_type and (current, part_type) != ("reasoning_text", "summary_text"):
            part: Json = {"type": part_type}
            part |= {"annotations": [], "logprobs": []} if part_type == "output_text" else {}
            if not self.open_part(part):
                fields = {"role": "assistant", "status": "in_progress"}
                self.open({"type": kind.item} | (fields if kind.item == "message" else {}))
                self.open_part(part)
        self._pieces.append(text)
        self._send(self._event(self._delta["type"], {"delta": text}))

    def continuation(self, event: Event) -> Json | None:
        """Add a piece that only continues the open part, as most do, and give its delta."""
        if type(event) is Text and not event.source:
            part_type = "output_text"
        elif type(event) is Reasoning and not event.signature:
            part_type = "summary_text"
        else:
            return None
        if not (event.text and self._part and self._part["type"] == part_type):
            return None
        self._pieces.append(event.text)
        return {**self._delta, **self._position, "delta": event.text}

    def forward_delta(self, native: Json, index: int | None) -> bool:
        """Send a provider's own delta for the item at `index`, if it adds to the open part."""
        if not self._part or index != self.open_index or native["type"] != self._delta["type"]:
            return False
        self.native_events.pop(native["type"], None)
        self._pieces.append(native["delta"])
        self._send(self._delta | native | self._position)
        return True

    def set_signature(self, item: Json) -> None:
        """Give a provider's reasoning item its encrypted content, however it was streamed."""
        if self.open_index is None or self.items[self.open_index]["type"] != "reasoning":
            self.open(item)
        self.items[self.open_index or 0]["encrypted_content"] = item["encrypted_content"]

    def call(self, piece: Call) -> None:
        """A function's arguments are sent as they come. Other calls wait to be whole."""
        open_call = self._calls.setdefault(piece.index, _OpenCall([]))
        open_call.pieces.append(piece)
        if open_call.index is not None:
            self._call_event(open_call.index, "delta", piece.arguments)
        elif piece.name and (item := self._call_item(open_call))["type"] == "function_call":
            self._begin_call(open_call, item)

    def close_call(self, index: int, status: str) -> None:
        open_call = self._calls.pop(index)
        item = self._call_item(open_call)
        at = self._begin_call(open_call, item) if open_call.index is None else open_call.index
        self._call_event(at, "done", item[PAYLOADS[item["type"]]])
        self.done(at, item | {"status": status})

    def close(self, status: str = "completed") -> None:
        if self.open_index is None:
            return
        self._close_part()
        native, ours = self.native_events.pop(DONE, {}), self.items[self.open_index]
        theirs = native.get("item") or ({"status": status} if "status" in ours else {})
        slots = {slot: _merged(ours[slot], theirs.get(slot)) for slot in _SLOTS if slot in ours}
        self.done(self.open_index, ours | theirs | slots, native)
        self.open_index, self.native_events = None, {}

    def end(self, status: str) -> None:
        self.close(status)
        for index in list(self._calls):
            self.close_call(index, status)

    def abandon(self) -> None:
        """Leave what was sent of the open item in it, with no closing events."""
        if self._part:
            self._part[_PARTS[self._part["type"]].field] = "".join(self._pieces)
        for item in self.items:
            if item.get("status") == "in_progress":
                item["status"] = "incomplete"

    def _close_part(self) -> None:
        if (part := self._part) is None:
            return
        kind, text = _PARTS[part["type"]], "".join(self._pieces)
        theirs = self.native_events.get(f"{kind.part_event}.done", {}).get("part", {})
        part |= theirs | {"type": part["type"], kind.field: text}
        self._send(self._event(f"{kind.event}.done", {kind.field: text}))
        self._send(self._event(f"{kind.part_event}.done", {"part": part}))
        self._part, self._pieces = None, []

    def _event(self, name: str, fields: Json) -> Json:
        return _blank(name) | self.native_events.pop(name, {}) | self._position | fields

    def _call_item(self, open_call: _OpenCall) -> Json:
        [call] = assemble(open_call.pieces).calls
        return write_call(call, self._tools.get(call.name))

    def _begin_call(self, open_call: _OpenCall, item: Json) -> int:
        field = PAYLOADS[item["type"]]
        blank = {field: ""} if item["type"] in _CALL_EVENTS else {}
        open_call.index = self.add(item | blank | {"status": "in_progress"})
        self._call_event(open_call.index, "delta", item[field])
        return open_call.index

    def _call_event(self, index: int, end: str, payload: object) -> None:
        item = self.items[index]
        if (name := _CALL_EVENTS.get(item["type"])) and (payload or end == "done"):
            whole = {"name": item.get("name"), PAYLOADS[item["type"]]: payload}
            position = {"type": f"{name}.{end}", "item_id": item["id"], "output_index": index}
            self._send(position | (whole if end == "done" else {"delta": payload}))


def _blank(name: str) -> Json:
    is_text = name.startswith("response.output_text")
    return {"type": name, "logprobs": []} if is_text else {"type": name}


def _merged(ours: list[Json], theirs: object) -> list[Json]:
    """The provider's finished parts, which may say more than its events did, with our text."""
    parts = [part for part in theirs if type(part) is dict] if type(theirs) is list else []
    known = [part for part in parts if str(part.get("type")) in _PARTS]
    if [part["type"] for part in known] != [part["type"] for part in ours]:
        return ours + [part for part in parts if str(part.get("type")) not in _PARTS]
    for part, sent in zip(known, ours, strict=True):
        field = _PARTS[part["type"]].field
        part.update(sent | part | {field: sent[field]})
    return parts
