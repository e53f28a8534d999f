"""The blocks of one streamed message, numbered as they are sent.

A block stays open until the next begins, so that text which a safeguard buffered can still join it.
A text block is started only once it has text, since an empty one cannot be sent back as history.
"""

from collections.abc import Callable

from gateway.core.answer import Event
from gateway.core.conversation import Call, Json, Reasoning, Text
from gateway.dialects.messages.blocks import UNSIGNED


class BlockStream:
    """Sends the start, delta and stop events of one message's content blocks."""

    def __init__(self, send: Callable[[Json], None]) -> None:
        self.index = -1
        self.stop_event: Json = {}  # the provider's own for the open block
        # The index and type of the latest delta of text.
        self.open_delta: tuple[int, str] | None = None
        self._send = send
        self._open = ""
        self._pending_start: Json | None = None
        self._unsigned = False
        self._calls: dict[int, int] = {}

    @property
    def has_calls(self) -> bool:
        return bool(self._calls)

    def start(self, block: Json, native: Json | None = None) -> None:
        self.stop()
        self.index += 1
        self._open, self._unsigned = block["type"], native is None and block["type"] == "thinking"
        fields = {"type": "content_block_start", "index": self.index, "content_block": block}
        self._pending_start = (native or {}) | fields
        if block["type"] != "text":
            self._send_start()

    def send(self, event: Json, index: int) -> None:
        if index == self.index:
            self._send_start()
        self._send(event | {"index": index})

    def stop(self) -> None:
        if self._pending_start:
            self.index, self._open, self._pending_start = self.index - 1, "", None
        if self._unsigned:
            self._delta(self.index, {"type": "signature_delta", "signature": UNSIGNED}, {})
        if self._open:
            self._send(self.stop_event | {"type": "content_block_stop", "index": self.index})
        self._open, self._unsigned, self.stop_event, self.open_delta = "", False, {}, None

    def write_text(self, kind: str, text: str, native: Json) -> None:
        """Add text or thinking. `native` is the provider's event that it came in."""
        if self._open != kind:
            self.start({"type": kind, kind: ""} | ({"signature": ""} if kind == "thinking" else {}))
        self._delta(self.index, {"type": f"{kind}_delta", kind: text}, native)
        self.open_delta = self.index, f"{kind}_delta"

    def continuation(self, event: Event) -> Json | None:
        """The delta for a piece that only adds to the open block's text, as most do."""
        if type(event) is Text and event.text and not event.source:
            delta = {"type": "text_delta", "text": event.text}
        elif type(event) is Reasoning and event.text:
            delta = {"type": "thinking_delta", "thinking": event.text}
        else:
            return None
        if self.open_delta != (self.index, delta["type"]):
            return None
        return {"type": "content_block_delta", "delta": delta, "index": self.index}

    def call(self, piece: Call, source: Json, native: Json) -> None:
        if piece.index not in self._calls:
            self.start(
                source | {"type": "tool_use", "id": piece.id, "name": piece.name, "input": {}}
            )
            self._calls[piece.index] = self.index
        if piece.arguments:
            delta = {"type": "input_json_delta", "partial_json": piece.arguments}
            self._delta(self._calls[piece.index], delta, native)

    def _delta(self, index: int, delta: Json, native: Json) -> None:
        if native.get("type") == "content_block_delta" and native["delta"]["type"] == delta["type"]:
            self.send(native | {"delta": native["delta"] | delta}, index)
        else:
            self.send({"type": "content_block_delta", "delta": delta}, index)

    def _send_start(self) -> None:
        if self._pending_start:
            self._send(self._pending_start)
            self._pending_start = None
