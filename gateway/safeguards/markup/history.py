"""Takes leaked markup out of earlier turns, since a model that reads it writes more of it."""

from operator import is_

from msgspec import structs

from gateway.core.conversation import Message, Part, Text, texts_by_role
from gateway.core.segments import by_segment
from gateway.safeguards.budget import HISTORY_STEPS, Budget
from gateway.safeguards.markup.markers import HINT
from gateway.safeguards.markup.scanner import MarkupScanner

SYSTEM_SEARCH_CHARS = 128 * 1024  # of the system prompt, searched for markup
_SEARCH_CHARS = 64 * 1024  # searched in one call, which holds the GIL
_HINT_CHARS = 16  # at least the longest hint


@by_segment(any)
def may_need_cleaning(messages: list[Message]) -> bool:
    return _has_hint("\n".join(texts_by_role("assistant", messages)))


def clean_history(messages: list[Message], budget: Budget | None = None) -> list[Message]:
    """The conversation without markup in the assistant's text: the same list if it had none.

    The oldest turns come first, so that a spent budget leaves the same prefix in every request.
    """
    budget = budget or Budget(HISTORY_STEPS)
    tools = {call.name for message in messages for call in message.calls}
    if not tools and asks_for_markup(messages):
        return messages
    cleaned = [
        _clean(message, tools, budget)
        if message.role == "assistant" and not budget.spent and _may_have_markup(message)
        else message
        for message in messages
    ]
    return messages if all(map(is_, cleaned, messages)) else cleaned


def asks_for_markup(messages: list[Message]) -> bool:
    """Whether the system prompt asks for markup, as it does if the client parses markup itself."""
    room = SYSTEM_SEARCH_CHARS
    for text in texts_by_role("system", messages):
        if HINT.search(text, 0, room):
            return True
        if (room := room - len(text)) <= 0:
            break
    return False


def _may_have_markup(message: Message) -> bool:
    return any(type(part) is Text and _has_hint(part.text) for part in message.parts)


def _has_hint(text: str) -> bool:
    if "<" not in text:
        return False
    starts = range(0, len(text), _SEARCH_CHARS)
    return any(HINT.search(text, at, at + _SEARCH_CHARS + _HINT_CHARS) for at in starts)


def _clean(message: Message, tools: set[str], budget: Budget) -> Message:
    parts: list[Part] = []
    for part in message.parts:
        if type(part) is not Text:
            parts.append(part)
            continue
        scanner = MarkupScanner(tools, budget=budget)
        text = scanner.feed(part.text) + scanner.end()
        if text == part.text:
            parts.append(part)
        elif text.strip():
            parts.append(structs.replace(part, text=text.rstrip()))
    return message if parts == message.parts else message.with_parts(parts or [Text("")])
