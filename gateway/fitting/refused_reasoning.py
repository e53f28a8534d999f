"""Leaves out the signed reasoning and encrypted items that a provider has refused."""

from enum import IntEnum
from functools import partial
from typing import NamedTuple

from msgspec import structs

from gateway.core.conversation import Foreign, Message, Part, Prompt, Reasoning, detailed_messages
from gateway.core.segments import by_segment, concatenated
from gateway.core.warnings import WarningCode, Warnings
from gateway.fitting.history.items import items_as_text
from gateway.fitting.history.notes import with_leaves


class Refused(IntEnum):
    """What a provider will not take. Each loses more than the one before it."""

    STALE = 1  # thinking whose prefix has changed, which some models can be asked to drop
    REASONING = 2  # all of it, since the blocks after a refused one are bound to it
    ITEMS = 3  # encrypted items too, such as a compaction


class Refusal(NamedTuple):
    """It covers the first turns of a history. What the provider wrote after it is good."""

    what: Refused
    turns: int


def without_refused(prompt: Prompt, refusal: Refusal, warnings: Warnings) -> Prompt:
    fit, turns = partial(_unless_refused, refusal.what, warnings), prompt.messages
    fitted = [with_leaves(turn, fit) for turn in turns[: refusal.turns]]
    return structs.replace(prompt, messages=fitted + turns[refusal.turns :])


def signatures_of(messages: list[Message]) -> dict[int, str]:
    """One for each turn that has any, by its position."""
    if not _has_signatures(messages):
        return {}
    return {at: each for at, each in enumerate(_last_signatures(messages)) if each is not None}


@by_segment(any)
def _has_signatures(messages: list[Message]) -> bool:
    parts = (part for message in detailed_messages(messages) for part in message.parts)
    return any(_signature(part) is not None for part in parts)


@by_segment(concatenated)
def _last_signatures(messages: list[Message]) -> list[str | None]:
    found: list[str | None] = [None] * len(messages)
    for at, message in enumerate(messages):
        for part in () if message.plain else message.parts:
            if (signature := _signature(part)) is not None:
                found[at] = signature
    return found


@by_segment(any)
def has_reasoning(messages: list[Message]) -> bool:
    return any(Reasoning in map(type, turn.parts) for turn in messages if turn.role == "assistant")


def has_encrypted_items(messages: list[Message]) -> bool:
    return any(type(p) is Foreign and _signature(p) for turn in messages for p in turn.parts)


def _signature(part: Part) -> str | None:
    if type(part) is Reasoning and part.signature:
        return part.signature.token or None
    content = part.source.get("encrypted_content") if type(part) is Foreign else None
    return content if type(content) is str else None


def _unless_refused(what: Refused, warnings: Warnings, part: Part) -> Part | None:
    if type(part) is Reasoning:
        stale = "the conversation before it has changed"
        why = stale if what is Refused.STALE else "the provider refused its signature"
        warnings.add(WarningCode.REASONING_STRIPPED, why)
        return None
    if what is Refused.ITEMS and _signature(part):
        return items_as_text([part], warnings)[0]
    return part
