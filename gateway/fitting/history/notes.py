"""The text that fitting adds to a history, and what its passes share."""

from collections.abc import Callable

from msgspec import structs

from gateway.core.conversation import Message, Part, Prompt, Result, Text
from gateway.core.segments import are_same, with_segments_of
from gateway.dialects.base import Target
from gateway.dialects.breakpoints import breakpoint_of

EMPTY = "(empty)"
BEGIN = "[The conversation begins.]"
BRIDGE = "I have the results."
CONTINUE = "[Continue your last message from where it stops, without repeating it.]"
NO_RESULT = "[This call was interrupted, and has no result.]"

NOTE_TOKENS = 30  # at most, for one of these or a placeholder, in a turn of its own


def is_as_written(prompt: Prompt, target: Target) -> bool:
    """A `custom` provider has no known rules, so a client of its dialect is taken to know them."""
    return target.model.provider.is_custom and target.model.dialect == prompt.dialect


def with_messages(prompt: Prompt, messages: list[Message]) -> Prompt:
    if are_same(messages, prompt.messages):
        return prompt
    return structs.replace(prompt, messages=with_segments_of(prompt.messages, messages))


def with_parts(message: Message, parts: list[Part]) -> Message:
    return message if are_same(parts, message.parts) else message.with_parts(parts)


def with_leaves(message: Message, fit: Callable[[Part], Part | None]) -> Message:
    """Replaces or drops each part, those inside results included."""
    return with_parts(message, _fitted(message.parts, fit))


def joined(turns: list[Message]) -> Message:
    return with_parts(turns[0], [part for turn in turns for part in turn.parts])


def in_place_of(part: Part, text: str) -> Text:
    """A block of text that keeps the part's cache breakpoint."""
    return Text(text, {"type": "text", "text": text} | breakpoint_of(part))


def _fitted(parts: list[Part], fit: Callable[[Part], Part | None]) -> list[Part]:
    fitted: list[Part] = []
    for part in parts:
        if type(part) is Result:
            inner = _fitted(part.parts, fit)
            fitted.append(
                part if are_same(inner, part.parts) else structs.replace(part, parts=inner)
            )
        elif kept := fit(part):
            fitted.append(kept)
    return fitted
