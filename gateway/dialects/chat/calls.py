"""Tool calls as providers really stream them, normalised so that SDKs can accumulate them.

A new id opens a new call, whatever its index. A piece with no index continues the last call.
Every call gets an id, and a provider's own is never rewritten.
"""

from msgspec import Struct

from gateway.core import codec
from gateway.core.conversation import Call, Json, new_call_id
from gateway.core.errors import BadAnswer

MAX_CALLS = 1_000

CALL_FIELDS = frozenset({"index", "id", "type", "function", "custom"})


class _Open(Struct):
    index: int
    id: str
    freeform: bool
    name: str = ""
    closed: bool = False  # its arguments so far end like a JSON object


class CallTracker:
    """Assigns the streamed tool call pieces of one choice to their calls."""

    def __init__(self) -> None:
        self._calls: list[_Open] = []
        self._by_id: dict[str, _Open] = {}  # the first call with each id
        self._by_index: dict[int, _Open] = {}

    def read(self, piece: Json, whole: bool) -> Call:
        inner = piece.get("function") or piece.get("custom") or {}
        call_id, name = str(piece.get("id") or ""), str(inner.get("name") or "")
        arguments = inner.get("arguments", inner.get("input"))
        if type(arguments) is not str:
            arguments = "" if arguments is None else codec.encode_text(arguments)

        call = None if whole else self._continued(piece.get("index"), call_id, name, arguments)
        opens = call is None
        if call is None:
            if len(self._calls) == MAX_CALLS:
                raise BadAnswer(f"it made more than {MAX_CALLS} tool calls")
            freeform = not piece.get("function") and bool(piece.get("custom"))
            call = _Open(len(self._calls), call_id or new_call_id(), freeform)
            self._calls.append(call)
            self._by_id.setdefault(call.id, call)
        if type(index := piece.get("index")) is int:
            self._by_index[index] = call

        name, call.name = ("" if call.name else name), call.name or name
        if trimmed := arguments.rstrip():
            call.closed = trimmed[-1] == "}"
        extras = None
        if not CALL_FIELDS.issuperset(piece):
            extras = {field: value for field, value in piece.items() if field not in CALL_FIELDS}
        shown_id = call.id if opens else ""
        return Call(shown_id, name, arguments, call.index, call.freeform, extras)

    def _continued(self, index: object, call_id: str, name: str, arguments: str) -> _Open | None:
        if type(index) is int:
            call = self._by_index.get(index)
        else:
            call = self._calls[-1] if self._calls else None
        if call and call_id and call_id != call.id:
            call = self._by_id.get(call_id)
        if call and name and call.name:
            another = name != call.name or (call.closed and arguments.lstrip().startswith("{"))
            return None if another else call
        return call


def write_call(call: Call, extras: Json, streamed: bool) -> Json:
    kind, field = ("custom", "input") if call.freeform else ("function", "arguments")
    piece: Json = {"index": call.index} if streamed else {}
    if call.id:
        piece |= {"id": call.id, "type": kind}
    piece[kind] = {"name": call.name} if call.name else {}
    piece[kind][field] = call.arguments
    return piece | extras
