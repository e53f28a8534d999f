"""Server-sent events, bytes in and bytes out.

Lines end at CR, LF or CRLF and nowhere else. Nothing is decoded before it is whole, so the way
that the bytes were cut changes nothing. Comments and ids are never passed on.
"""

import re
from typing import Protocol

from gateway.core import codec
from gateway.core.conversation import Json
from gateway.core.errors import BadAnswer

MAX_EVENT_BYTES = 32 * 2**20
KEEP_ALIVE = b": keep-alive\n\n"
DONE = b"data: [DONE]\n\n"

_ONE_EVENT = re.compile(rb"(?:event:.*\n)?data: (\{.*\})\n\n").fullmatch
_CR = ord("\r")


class Splitter(Protocol):
    """Turns the bytes of a provider's answer into the data of events."""

    ended: bool

    def feed(self, chunk: bytes) -> list[bytes]: ...


class OneEvent:
    """Makes one event of a whole answer, from a provider that was not asked for a stream."""

    def __init__(self) -> None:
        self.ended = False
        self._data = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        self._data += chunk
        if len(self._data) > MAX_EVENT_BYTES:
            raise BadAnswer(f"it sent an answer of more than {MAX_EVENT_BYTES} bytes")
        self.ended = not chunk
        return [bytes(self._data)] if self.ended else []


class EventSplitter:
    """Splits a stream of bytes into the data of its server-sent events."""

    __slots__ = ("_after_cr", "_between_events", "_data", "_partial", "_size", "ended")

    def __init__(self) -> None:
        self.ended = False
        self._partial: list[bytes] = []
        self._data: list[bytes] = []
        self._size = 0
        self._after_cr = False
        self._between_events = True

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of each event that this chunk completes. An empty chunk ends the stream."""
        if self._between_events and _CR not in chunk and (whole := _ONE_EVENT(chunk)):
            return [whole[1]]  # most reads are one whole event
        if not chunk:
            chunk, self.ended = b"\n\n\n", True
        after_cr, self._after_cr = self._after_cr, chunk.endswith(b"\r")
        if after_cr and chunk.startswith(b"\n"):
            chunk = chunk[1:]
        lines = chunk.splitlines()
        rest = lines.pop() if lines and not chunk.endswith((b"\n", b"\r")) else b""
        if self._partial and lines:
            lines[0] = b"".join([*self._partial, lines[0]])
            self._partial = []
        if rest:
            self._partial.append(rest)

        events = []
        for line in lines:
            if not line:
                if self._data:
                    events.append(b"\n".join(self._data))
                    self._data = []
            elif line.startswith((b"data:", b"\xef\xbb\xbfdata:")):
                self._data.append(line.partition(b":")[2].strip())

        self._size = len(rest) if events else self._size + len(chunk)
        if self._size > MAX_EVENT_BYTES:
            raise BadAnswer(f"it sent an event of more than {MAX_EVENT_BYTES} bytes")
        self._between_events = not (self._size or self._data or self._after_cr)
        return events


def event(data: Json, name: str | None = None) -> bytes:
    body = codec.encode_line(data)
    if name:
        return b"event: %b\ndata: %b\n\n" % (name.encode(), body)
    return b"data: %b\n\n" % body
