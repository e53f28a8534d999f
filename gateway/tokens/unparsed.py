"""The tokens of a body that its parsed prompt lacks, such as a message's `name`.

A provider of the client's dialect is sent them, and may put them in the prompt. No list of fields
is used: they are the size of the whole body, less that of what was parsed.
"""

from collections.abc import Sequence
from itertools import chain, filterfalse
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
)
from gateway.core.segments import concatenated, segments_of
from gateway.tokens.estimate import estimate_text

BYTES_PER_TOKEN = 3

# Keys, ids and type names are not prompt text, so this many bytes are not counted.
_PER_BODY, _PER_TOOL, _PER_MESSAGE, _PER_PART = 500, 60, 40, 150


class _Parsed(Struct):
    """What was parsed of some JSON."""

    texts: list[str]
    opaque: list[str]  # URLs and signatures, which are sized by their own rules
    messages: int = 0
    parts: int = 0
    rest: int = 0  # the bytes of all else


def unparsed_tokens(prompt: Prompt) -> int:
    """Call it before any step rewrites the prompt."""
    body, messages = prompt.body, prompt.messages
    history = [segment for segment in segments_of(messages) if segment.source]
    if history:  # it is read by segment, and the rest of the body without it
        body = body | {"input" if prompt.dialect == "responses" else "messages": []}
        messages = messages[: -sum([len(segment.items) for segment in history])]
    schemas = [tool.schema for tool in prompt.tools] + [prompt.format and prompt.format.schema]
    tools = [text for tool in prompt.tools for text in (tool.name, tool.description)]
    parsed = [_parsed(messages, [body], schemas)]
    parsed += [segment.result(_parsed, segment.source or []) for segment in history]

    rest = sum([each.rest for each in parsed]) - _size(tools)
    rest -= _PER_BODY + _PER_TOOL * len(prompt.tools)
    frames = _PER_MESSAGE * sum([each.messages for each in parsed])
    if rest <= frames:
        return 0
    # Parts that cost nothing, such as empty or blank ones, make no room for hidden text.
    paid = estimate_text(" ".join(concatenated([tools, *(each.texts for each in parsed)])))
    paid += sum(min(len(text) // 4, _PER_PART) for each in parsed for text in each.opaque)
    parts = sum([each.parts for each in parsed])
    return max(rest - min(_PER_PART * parts, frames + paid), 0) // BYTES_PER_TOKEN


def _parsed(messages: list[Message], values: list[Any], schemas: Sequence[Any] = ()) -> _Parsed:
    parsed, counted = _Parsed([], []), list(schemas)  # those that count whole are skipped here
    for message in messages:
        if message.plain:
            counted.append(message.source)
        else:
            parsed.messages += 1
            parsed.parts += _gather(message.parts, parsed.texts, parsed.opaque, counted)
    whole = _json_size(values, set(map(id, filter(None, counted))))
    parsed.rest = whole - _size(parsed.texts) - _size(parsed.opaque)
    return parsed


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


def _json_size(level: list[Any], skipped: set[int]) -> int:
    size = 0
    while level := [value for value in level if id(value) not in skipped]:
        objects = [value for value in level if type(value) is dict]
        arrays = [value for value in level if type(value) is list]
        size += len(level) + _size([value for value in level if type(value) is str])
        size += _size(list(chain.from_iterable(objects)))
        size += sum(len(str(value)) for value in level if type(value) in (int, float))
        level = [*chain.from_iterable(map(dict.values, objects)), *chain.from_iterable(arrays)]
    return size


def _size(texts: list[str]) -> int:
    """In UTF-8, so that strings have the same size apart as joined. ASCII is not copied."""
    beyond = "".join(filterfalse(str.isascii, texts))
    return sum(map(len, texts)) + len(beyond.encode("utf-8", "surrogatepass")) - len(beyond)
