"""The tokens of a body that its parsed prompt lacks, such as a message's `name`.

A provider of the client's dialect is sent them, and may put them in the prompt. No list of fields
is used: they are the size of the whole body, less that of what was parsed.
"""

from collections.abc import Sequence
from itertools import filterfalse
from typing import Any

from msgspec import Struct

from gateway.core.conversation import (
    Call,
    Foreign,
    Media,
    Message,
    Part,
    Prompt,
    Reasoning,
    Result,
    Text,
    Tool,
)
from gateway.core.segments import segments_of
from gateway.tokens.estimate import Texts, estimate_joined

BYTES_PER_TOKEN = 3

# Keys, ids and type names are not prompt text, so this many bytes are not counted.
_PER_BODY, _PER_TOOL, _PER_MESSAGE, _PER_PART = 500, 60, 40, 150


class _Parsed(Struct):
    """What was parsed of some JSON."""

    texts: Texts
    rest: int  # the bytes of all else
    opaque_room: int = 0  # that its URLs and signatures make, which are sized by their own rules
    messages: int = 0
    parts: int = 0


def unparsed_tokens(prompt: Prompt) -> int:
    """Call it before any step rewrites the prompt."""
    body, messages, tools = prompt.body, prompt.messages, prompt.tools
    # What is in segments is read by segment, and the rest of the body without it.
    declared = [segment for segment in segments_of(tools) if segment.source]
    if declared:
        body, tools = body | {"tools": []}, []
    history = [segment for segment in segments_of(messages) if segment.source]
    if history:
        body = body | {"input" if prompt.dialect == "responses" else "messages": []}
        messages = messages[: -sum([len(segment.items) for segment in history])]
    schemas = [tool.schema for tool in tools] + [prompt.format and prompt.format.schema]
    parsed = [segment.result(_parsed_tools, segment.source or []) for segment in declared]
    parsed += [_parsed_tools(tools, []), _parsed(messages, [body], schemas)]
    parsed += [segment.result(_parsed, segment.source or []) for segment in history]

    rest = sum([each.rest for each in parsed]) - _PER_BODY
    frames = _PER_MESSAGE * sum([each.messages for each in parsed])
    if rest <= frames:
        return 0
    # Parts that cost nothing, such as empty or blank ones, make no room for hidden text.
    paid = estimate_joined([each.texts for each in parsed])
    paid += sum([each.opaque_room for each in parsed])
    parts = sum([each.parts for each in parsed])
    return max(rest - min(_PER_PART * parts, frames + paid), 0) // BYTES_PER_TOKEN


def _parsed_tools(tools: list[Tool], values: list[Any]) -> _Parsed:
    texts = [text for tool in tools for text in (tool.name, tool.description)]
    whole = _json_size(values, [tool.schema for tool in tools]) if values else 0
    return _Parsed(Texts(texts), whole - _size(texts) - _PER_TOOL * len(tools))


def _parsed(messages: list[Message], values: list[Any], schemas: Sequence[Any] = ()) -> _Parsed:
    texts: list[str] = []
    opaque: list[str] = []
    counted, detailed, parts = list(schemas), 0, 0  # those that count whole are skipped here
    for message in messages:
        if message.plain:
            counted.append(message.source)
        else:
            detailed += 1
            parts += _gather(message.parts, texts, opaque, counted)
    rest = _json_size(values, counted) - _size(texts + opaque)
    room = sum([min(len(text) // 4, _PER_PART) for text in opaque])
    return _Parsed(Texts(texts), rest, room, detailed, parts)


def _gather(parts: list[Part], texts: list[str], opaque: list[str], counted: list[Any]) -> int:
    number = len(parts)
    for part in parts:
        if type(part) is Text:
            texts.append(part.text)
        elif type(part) is Call:
            texts += (part.name, part.arguments)
        elif type(part) is Result:
            number += _gather(part.parts, texts, opaque, counted)
        elif type(part) is Reasoning:
            texts.append(part.text)
            if part.signature:
                opaque.append(part.signature.token)
        elif type(part) is Media:
            opaque.append(part.url)
        elif type(part) is Foreign:
            counted.append(part.source)
    return number


def _json_size(level: list[Any], counted: list[Any]) -> int:
    """A byte for each value, and its text or digits. It leaves out the objects in `counted`."""
    size, skipped = 0, set(map(id, filter(None, counted)))
    while level:
        texts: list[str] = []
        inner: list[Any] = []
        for value in level:
            if type(value) is str:
                texts.append(value)
            elif id(value) in skipped:
                size -= 1
            elif type(value) is dict:
                texts += value
                inner += value.values()
            elif type(value) is list:
                inner += value
            elif type(value) in (int, float):
                size += len(str(value))
        size += len(level) + _size(texts)
        level = inner
    return size


def _size(texts: list[str]) -> int:
    """In UTF-8, so that strings have the same size apart as joined. ASCII is not copied."""
    beyond = "".join(filterfalse(str.isascii, texts))
    return sum(map(len, texts)) + len(beyond.encode("utf-8", "surrogatepass")) - len(beyond)
