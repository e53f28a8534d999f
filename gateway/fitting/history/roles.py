"""Puts turns in an order of roles that the provider, or its chat template, takes."""

import re
from itertools import groupby
from operator import attrgetter

from msgspec import structs

from gateway.core.conversation import Foreign, Message, Prompt, Role, Text, roles_of
from gateway.core.segments import by_segment
from gateway.core.warnings import WarningCode
from gateway.dialects.base import Target
from gateway.fitting.history import notes
from gateway.fitting.history.items import items_as_text
from gateway.fitting.history.notes import is_as_written, joined, with_messages

# Where Anthropic takes system turns: after the user's, and last or before the assistant's.
_PLACED = re.compile(r"(?<=[ut])s+(?![^a])")
_AFTER_RESULT = re.compile(r"t[us]")
_NOT_IN_NAME = re.compile(r"[\s<|\\/>]")


def fit_system_turns(prompt: Prompt, target: Target) -> Prompt:
    """One system message leads, and a later one is the user's text.

    It stays in its place, because moving it to the front would lose the prompt cache.
    """
    model, turns = target.model, prompt.messages
    native = model.dialect == prompt.dialect
    # Nothing is known of a `custom` provider, so what we write for it has the safest form.
    takes_late = model.quirks.late_system and (native or not model.provider.is_custom)
    if takes_late and (model.dialect != "messages" or is_as_written(prompt, target)):
        return prompt
    roles = roles_of(turns)
    opening = len(roles) - len(roles.lstrip("s"))
    messages = turns[:opening]
    stay_apart = native and any(map(_declares_tools, messages))
    if opening > 1 and model.dialect != "messages" and not stay_apart:
        messages = [joined(messages)]
    elif native and model.dialect == "messages":
        messages = [_in_system_prompt(turn, target) for turn in messages]
    placed = _PLACED.finditer(roles) if takes_late and native else ()
    kept = {at for run in placed for at in range(*run.span())}
    if "s" not in roles[opening:]:
        return with_messages(prompt, messages + turns[opening:])
    for at, turn in enumerate(turns[opening:], opening):
        if turn.role != "system" or at in kept or (native and _declares_tools(turn)):
            messages.append(turn)
            continue
        target.warnings.add(WarningCode.HISTORY_CLEANED, "a later system turn became the user's")
        parts = items_as_text(turn.parts, target.warnings)
        if any(type(part) is not Text or part.text.strip() for part in parts):
            messages.append(Message("user", parts))
    return with_messages(prompt, messages)


def _in_system_prompt(turn: Message, target: Target) -> Message:
    """Messages has a field for it, and refuses a system turn before the user's first."""
    if type(turn.source) is not dict:
        return turn
    target.warnings.add(WarningCode.HISTORY_CLEANED, "a first system turn joined `system`")
    return Message("system", items_as_text(turn.parts, target.warnings))


def _declares_tools(turn: Message) -> bool:
    """A Responses item that adds tools, which is in the neutral form as a system turn."""
    return type(turn.source) is list and "tools" in turn.source[0]


def fit_order(prompt: Prompt, target: Target) -> Prompt:
    order = target.model.quirks.turn_order
    if order == "any":
        return prompt
    roles, messages = roles_of(prompt.messages), prompt.messages
    opening = len(roles) - len(roles.lstrip("s"))
    if not roles.startswith("u", opening):
        begin = _note("user", notes.BEGIN, "a first turn of the user was added", target)
        messages = [*messages[:opening], begin, *messages[opening:]]
    joins = ("assistant", "user") if order == "alternating" else ("assistant",)
    # Messages joins turns of one role by itself.
    if target.model.dialect != "messages" and any(role[0] * 2 in roles for role in joins):
        runs = groupby(messages, attrgetter("role"))
        messages = [m for role, run in runs for m in ([joined([*run])] if role in joins else run)]
    return with_messages(prompt, messages)


def bridge_results(prompt: Prompt, target: Target) -> Prompt:
    """For a provider that lets only the assistant speak after a tool result."""
    if target.model.quirks.user_after_result or not _AFTER_RESULT.search(roles_of(prompt.messages)):
        return prompt
    messages: list[Message] = []
    for turn in prompt.messages:
        if messages and messages[-1].role == "tool" and turn.role in ("user", "system"):
            why = "a turn of the assistant was added after a tool result"
            messages.append(_note("assistant", notes.BRIDGE, why, target))
        messages.append(turn)
    return with_messages(prompt, messages)


def fit_prefill(prompt: Prompt, target: Target) -> Prompt:
    """A prompt that ends in the assistant's own words asks it to go on from them."""
    if not prompt.messages or (last := prompt.messages[-1]).role != "assistant":
        return prompt
    model, prefill = target.model, target.model.quirks.prefill
    if Foreign in map(type, last.parts):
        return prompt  # a hosted tool's turn, which the provider has paused
    marked = model.dialect == prompt.dialect == "chat" and (last.source or {}).get(prefill)
    checks = model.dialect == "messages" and not is_as_written(prompt, target)
    if not marked and (prefill != "yes" or (checks and prompt.effort not in (None, "none"))):
        note = _note("user", notes.CONTINUE, "a prefill became a request to continue", target)
        return with_messages(prompt, [*prompt.messages, note])
    if checks and last.parts and type(end := last.parts[-1]) is Text and end.text[-1:].isspace():
        target.warnings.add(WarningCode.HISTORY_CLEANED, "white space that ended a prefill was cut")
        last = last.with_parts([*last.parts[:-1], Text(end.text.rstrip(), end.source)])
    return with_messages(prompt, [*prompt.messages[:-1], last])


def fit_speakers(prompt: Prompt, target: Target) -> Prompt:
    """The `name` of a chat turn, which programs with several agents or users fill in."""
    turns = prompt.messages
    if not (prompt.dialect == target.model.dialect == "chat" and _has_names(turns)):
        return prompt
    return with_messages(prompt, [t if t.plain else _with_name(t, target) for t in turns])


@by_segment(any)
def _has_names(turns: list[Message]) -> bool:
    return any("name" in turn.source for turn in turns if turn.source and not turn.plain)


def _with_name(turn: Message, target: Target) -> Message:
    source = turn.source or {}
    if turn.role == "tool" or type(name := source.get("name")) is not str:
        return turn
    if not target.model.quirks.speaker_names:
        target.warnings.add(WarningCode.PARAMETER_DROPPED, "name")
        return structs.replace(turn, source={k: v for k, v in source.items() if k != "name"})
    if target.model.provider.is_custom or not _NOT_IN_NAME.search(name):
        return turn
    target.warnings.add(WarningCode.PARAMETER_CHANGED, "name")
    return structs.replace(turn, source=source | {"name": _NOT_IN_NAME.sub("_", name)})


def _note(role: Role, text: str, why: str, target: Target) -> Message:
    target.warnings.add(WarningCode.HISTORY_CLEANED, why)
    return Message(role, [Text(text)])
