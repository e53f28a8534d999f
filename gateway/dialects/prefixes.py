"""Decodes a body without the part that an earlier one had too: the same turns, and the same tools.

Known bytes are replaced by a mark, and what is left is decoded in the usual way. Only if the mark
comes out as the array's first item do the known items take its place. So wherever a search finds
those bytes, and whatever keys are repeated, the body is the one that the whole text decodes to.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from secrets import token_hex
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from gateway.core import json_size
from gateway.core.conversation import (
    Call,
    Json,
    Media,
    Message,
    Part,
    Prompt,
    Reasoning,
    Text,
    Tool,
    leaves,
)
from gateway.core.errors import RequestError
from gateway.core.parsed_size import size_of
from gateway.core.segments import Segment, Segmented, concatenated
from gateway.core.warnings import WarningCode, Warnings
from gateway.dialects.fields import MAX_MESSAGES

SEGMENT_BYTES = 32 * 1024  # at least

_OPENING_BYTES = 256 * 1024  # searched for the history, on the event loop
_MARK = token_hex(16)
_QUOTED_MARK = f'"{_MARK}"'.encode()
_COMMA = re.compile(rb"\s*,\s*")
_TOOLS = re.compile(rb'"tools"\s*:\s*')

Decode = Callable[[bytes, Warnings], Json]
Turns = TypeVar("Turns", bound=Segment[Message])


class Written(Segment[Any]):
    """Items of an array, with the bytes that the client wrote them in."""

    __slots__ = ("data", "marks", "parsed_bytes", "start")

    def __init__(self, items: list[Any], start: int = 0, data: bytes = b"") -> None:
        self.start, self.data = start, data
        self.marks = json_size.count_marks(data) if data else 0
        self.parsed_bytes = size_of(items) if data else 0
        super().__init__(items, len(data) + self.parsed_bytes)

    def totals(self) -> list[json_size.Totals]:
        return self.result(_totals, self.data)


class Prefix(Struct, frozen=True):
    """What a conversation's next request will most likely repeat."""

    turns: list[Written]
    tools: Written | None = None

    @property
    def count(self) -> int:
        """Of the history's items that it covers."""
        return self.turns[-1].start + len(self.turns[-1].items) if self.turns else 0

    @property
    def length(self) -> int:
        """In bytes, of those items."""
        return sum([len(segment.data) for segment in self.turns])

    @property
    def segments(self) -> list[Written]:
        return [*self.turns, self.tools] if self.tools else self.turns

    def size(self) -> int:
        """About how much memory it takes, with all that has been derived from it."""
        return sum([segment.size() for segment in self.segments])

    def repeated_in(self, data: bytes, at: int) -> "Prefix":
        """With the turns that `data` has from there on."""
        turns = []
        for segment in self.turns:
            if not data.startswith(segment.data, at):
                break
            turns.append(segment)
            at += len(segment.data)
        return Prefix(turns, self.tools)

    def begins(self, history: Any) -> bool:
        """Not if it has no turns, or the first has been replaced since the body was decoded."""
        return bool(self.turns) and history[0] is self.turns[0].items[0]

    def parsed(self, history: list[Any], parse: Callable[[list[Any], int], Turns]) -> list[Turns]:
        """The segments of a history that begins with it. `parse` is told where each starts."""
        known = [segment.derive(_neutral, parse, segment.start) for segment in self.turns]
        return [*known, parse(history[self.count :], self.count)]

    def parsed_tools(
        self, tools: list[Any], parse: Callable[[list[Any]], list[Tool]]
    ) -> list[Tool]:
        return Segmented([self.tools.derive(_segment, parse)]) if self.tools else parse(tools)


def _neutral(items: list[Any], parse: Callable[[list[Any], int], Turns], start: int) -> Turns:
    """Its texts count too, since some are joined or encoded from the JSON's."""
    turns = parse(items, start)
    parts = leaves([part for message in turns.items for part in message.parts])
    turns.own_bytes = size_of(list(map(_text_in, parts)))
    return turns


def _text_in(part: Part) -> str | None:
    if isinstance(part, Text | Reasoning):
        return part.text
    return part.arguments if type(part) is Call else part.url if type(part) is Media else None


def _segment(tools: list[Any], parse: Callable[[list[Any]], list[Tool]]) -> Segment[Tool]:
    parsed = parse(tools)
    return Segment(parsed, size_of([(tool.name, tool.description) for tool in parsed]), tools)


class History(Struct, frozen=True):
    """Where a dialect has its history, and how that is parsed in segments."""

    field: str
    # Whether the second item begins a turn of the assistant, and can be parsed without the first.
    may_cut: Callable[[Json, Json], bool]
    parse: Callable[[Json, Prefix], Prompt]

    def start_in(self, data: bytes) -> int:
        """Where its first item seems to be. If there is none, that is the end."""
        found = _opening(self.field).search(data, 0, _OPENING_BYTES)
        return found.end() if found else len(data)

    def is_cut(self, items: list[Any], at: int) -> bool:
        pair = items[at - 1 : at + 1]
        return list(map(type, pair)) == [dict, dict] and self.may_cut(*pair)


def is_assistants(before: Json, item: Json) -> bool:
    return item.get("role") == "assistant"


def decode_with_prefix(
    decode: Decode, data: bytes, start: int, history: History, known: Prefix, warnings: Warnings
) -> tuple[Json, Prefix]:
    """The body, and as much of it as is now in segments. It has `known`'s turns at `start`."""
    if resumed := _resume(decode, data, start, history, known, warnings):
        return resumed
    body = decode(data, warnings)
    return body, _extended(Prefix([]), body, data, start, history, warnings)


def _resume(
    decode: Decode, data: bytes, start: int, history: History, known: Prefix, warnings: Warnings
) -> tuple[Json, Prefix] | None:
    """None if the whole body must be decoded, as it must for an error to name the right place."""
    if not known.turns:
        return None
    before, after, tools = data[:start], data[start + known.length :], known.tools
    if len(data) > json_size.SMALL_BYTES and _holds_too_much(before, known, after):
        return None
    if tools and (marked := _without_tools(before, tools)):
        before = marked
    elif tools and (marked := _without_tools(after, tools)):
        after = marked
    else:
        tools = None
    rest, own_warnings = b"".join([before, _QUOTED_MARK, after]), Warnings()
    try:
        body = decode(rest, own_warnings)
    except RequestError:
        return None
    new = body.get(history.field)
    if type(new) is not list or new[:1] != [_MARK] or (tools and body.get("tools") != [_MARK]):
        return None

    items = body[history.field] = concatenated([segment.items for segment in known.turns])
    items += new[1:]
    if tools:
        body["tools"] = list(tools.items)
    prefix = Prefix(known.turns, tools)
    if not history.is_cut(items, prefix.count):
        return _resume(decode, data, start, history, Prefix(known.turns[:-1], tools), warnings)
    warnings.update(own_warnings.details)
    return body, _extended(prefix, body, rest, len(before) + len(_QUOTED_MARK), history, warnings)


def _holds_too_much(before: bytes, known: Prefix, after: bytes) -> bool:
    totals = [each for segment in known.turns for each in segment.totals()]
    return json_size.excess([before, after], json_size.REQUEST, totals) is not None


def _totals(items: list[Any], data: bytes) -> list[json_size.Totals]:
    return list(json_size.totals_of(data))


def _without_tools(text: bytes, tools: Written) -> bytes | None:
    found = _TOOLS.search(text)
    if not (found and text.startswith(tools.data, at := found.end())):
        return None
    return b"%b[%b]%b" % (text[:at], _QUOTED_MARK, text[at + len(tools.data) :])


def _extended(
    prefix: Prefix, body: Json, text: bytes, at: int, history: History, warnings: Warnings
) -> Prefix:
    """With what is new in `text`, which the body was decoded from. The next item follows `at`."""
    items, tools = body.get(history.field), body.get("tools")
    has_new_tools = bool(tools) and type(tools) is list and not prefix.tools
    if len(text) - at < SEGMENT_BYTES and not (has_new_tools and prefix.turns):
        return prefix
    if type(items) is not list or len(items) > MAX_MESSAGES:
        return prefix
    if WarningCode.TEXT_REPAIRED in warnings.details:
        return prefix  # the next request must be warned too
    try:
        written = _undecoded(history.field).decode(text)
    except ValueError:
        return prefix
    new = written.history[1:] if prefix.turns else written.history
    if prefix.count + len(new) != len(items):
        return prefix  # the dialect made its history from another field
    turns = [*prefix.turns, *_segments(items, prefix.count, new, text, at, history)]
    if has_new_tools and turns:
        return Prefix(turns, Written(list(body["tools"]), data=bytes(written.tools)))
    return Prefix(turns, prefix.tools)


def _segments(
    items: list[Any], first: int, written: list[Raw], text: bytes, at: int, history: History
) -> Iterator[Written]:
    """Each ends before a turn of the assistant, so the latest exchange is in none."""
    begin = at
    for position, item in enumerate(written, first):
        if at - begin >= SEGMENT_BYTES and history.is_cut(items, position):
            yield Written(items[first:position], first, text[begin:at])
            first, begin = position, at
        if position:
            if not (comma := _COMMA.match(text, at)):
                return
            at = comma.end()
        if not text.startswith(memoryview(item), at):
            return  # the search found another array
        at += len(item)


@cache
def _opening(field: str) -> re.Pattern[bytes]:
    return re.compile(rb'"%b"\s*:\s*\[\s*' % field.encode())


@cache
def _undecoded(field: str) -> msgspec.json.Decoder[Any]:
    fields = [("history", list[Raw], []), ("tools", Raw, Raw())]
    return msgspec.json.Decoder(msgspec.defstruct("Body", fields, rename={"history": field}))
