"""The neutral form of an answer: a sequence of events, whether streamed or not.

The events are the parts of a message, in pieces. A part ends where one of another kind begins.
"""

from collections.abc import Callable
from itertools import groupby
from operator import attrgetter
from typing import Any

from msgspec import Struct, structs

from gateway.core.conversation import Call, Foreign, Json, Message, Part, Reasoning, Text


class Finish(Struct):
    """The event that ends an answer, with the reason."""

    reason: str  # stop, length, tool_calls or content_filter; else the provider's own word
    details: Json | None = None  # the provider's own fields that say why it refused


Event = Text | Reasoning | Call | Foreign | Finish


class Frame(Struct, gc=False):
    """One event of a provider's stream, or its whole answer, and the events read from it."""

    source: Json
    events: list[Event]


def is_output(event: Event) -> bool:
    """Whether a client that saw this event has seen part of an answer."""
    if isinstance(event, Text | Reasoning):
        return bool(event.text)
    return not isinstance(event, Finish)


def assemble(events: list[Event]) -> Message:
    """Join the pieces of an answer into the message that a client would send back."""
    runs: list[list[Any]] = []
    calls: dict[int, list[Any]] = {}
    run: list[Any] = []
    for kind, group in groupby(events, type):
        if kind is Text and run and type(run[-1]) is Text:
            run += group
        elif kind is Text:
            runs.append(run := [*group])
        elif kind is not Finish:
            for event in group:
                if type(event) is Call and event.index in calls:
                    calls[event.index].append(event)
                elif kind is Reasoning and run and type(run[-1]) is kind and not run[-1].signature:
                    run.append(event)
                else:
                    runs.append(run := [event])
                    if type(event) is Call:
                        calls[event.index] = run
    return Message("assistant", [_join(run) for run in runs])


def replace_changed_blocks(
    frame: Frame,
    events: list[Event],
    theirs: list[Json],
    ours: list[Json],
    kind_of: Callable[[Json], type[Event]],
) -> list[Json]:
    """A provider's own blocks, with ours in place of each kind that a safeguard changed."""
    for kind in (Reasoning, Text, Call):
        if _content(frame.events, kind) == _content(events, kind):
            continue
        new = [block for block in ours if kind_of(block) is kind]
        default_at = 0 if kind is Reasoning else len(theirs)
        at = next((at for at, block in enumerate(theirs) if kind_of(block) is kind), default_at)
        if kind is Text and new and at < len(theirs):
            new[0] = theirs[at] | new[0]
        theirs = theirs[:at] + new + [block for block in theirs[at:] if kind_of(block) is not kind]
    return theirs


def _content(events: list[Event], kind: type[Event]) -> object:
    if kind is Call:
        return [(call.id, call.name, call.arguments) for call in assemble(events).calls]
    return "".join(e.text for e in events if isinstance(e, Text | Reasoning) and type(e) is kind)


def _join(run: list[Part]) -> Part:
    first, last = run[0], run[-1]
    if isinstance(first, Call):
        sources: Json = {}
        for source in filter(None, map(attrgetter("source"), run)):
            sources |= source
        return structs.replace(
            first,
            name=next(filter(None, map(attrgetter("name"), run)), ""),
            arguments="".join(map(attrgetter("arguments"), run)),
            source=sources or None,
        )
    if isinstance(last, Text | Reasoning):
        return structs.replace(last, text="".join(map(attrgetter("text"), run)))
    return first
