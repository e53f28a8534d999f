"""Fits the tool calls in a history: their form, their arguments and their ids."""

import re
from collections import defaultdict, deque
from hashlib import sha256

import msgspec
from msgspec import structs

from gateway.core import codec
from gateway.core.conversation import (
    Call,
    Message,
    Part,
    Prompt,
    Reasoning,
    Result,
    Text,
    calls_in,
    detailed_messages,
)
from gateway.core.segments import by_segment, concatenated, rewrites_by_segment, segments_of
from gateway.core.warnings import WarningCode, Warnings
from gateway.dialects.base import Target
from gateway.fitting.history.notes import is_as_written, with_leaves, with_messages, with_parts
from gateway.fitting.history.pairing import result_as_text

_OBJECT = msgspec.json.Decoder(msgspec.defstruct("AnyObject", []))  # checks, and builds nothing
_SHORT_ID = re.compile(r"[A-Za-z0-9]{9}")
_ANY_ID = re.compile(r"(?s).+")
_MESSAGES_ID = re.compile(r"[A-Za-z0-9_-]+")


def upgrade_function_calls(prompt: Prompt, target: Target) -> Prompt:
    """Chat's older `function_call` and role `function`, where `functions` is no longer used."""
    if prompt.dialect != "chat" or prompt.body.get("functions"):
        return prompt
    if not _has_function_calls(prompt.messages):
        return prompt
    return with_messages(prompt, _all_upgraded(prompt.messages, target.warnings))


@by_segment(any)
def _has_function_calls(messages: list[Message]) -> bool:
    return any(_upgraded(turn) is not turn for turn in detailed_messages(messages))


@rewrites_by_segment
def _all_upgraded(messages: list[Message], warnings: Warnings) -> list[Message]:
    if not _has_function_calls(messages):
        return messages
    return [turn if turn.plain else _upgraded(turn) for turn in messages]


def _upgraded(message: Message) -> Message:
    source = message.source or {}
    if source.get("role") == "function":
        return Message("tool", message.parts)
    if message.role != "assistant" or type(call := source.get("function_call")) is not dict:
        return message
    name = str(call.get("name") or "")  # its result has no id but this
    return Message(
        "assistant", [*message.parts, Call(name, name, str(call.get("arguments") or ""))]
    )


def write_calls_as_text(prompt: Prompt, target: Target) -> Prompt:
    """For a model without tools, whose template has no place for calls and results."""
    if "tools" in target.model.abilities or is_as_written(prompt, target):
        return prompt
    messages = []
    for message in prompt.messages:
        if message.role == "tool" or message.calls:
            target.warnings.add(WarningCode.HISTORY_CLEANED, "tool calls became text")
            parts = [text for part in message.parts for text in _as_text(part, target)]
            message = Message("user" if message.role == "tool" else message.role, parts)
        messages.append(message)
    return with_messages(prompt, messages)


def _as_text(part: Part, target: Target) -> list[Part]:
    if type(part) is Call:
        return [Text(f"[Called {part.name} with {part.arguments}]")]
    if type(part) is Reasoning and part.signature:  # it was signed together with the calls
        target.warnings.add(WarningCode.REASONING_STRIPPED)
        return []
    return result_as_text(part, target.warnings) if type(part) is Result else [part]


def fit_arguments(prompt: Prompt, target: Target) -> Prompt:
    """Most servers parse old arguments to fill a template, and refuse all but a JSON object."""
    model = target.model
    if "messages" in (prompt.dialect, model.dialect):
        return prompt  # that dialect has objects, and its renderer sees to the rest
    if model.quirks.any_arguments or is_as_written(prompt, target):
        return prompt
    if not (broken := set(map(id, _broken_calls(prompt.messages)))):
        return prompt

    def fit(part: Part) -> Part:
        if type(part) is not Call or id(part) not in broken:
            return part
        if part.arguments.strip():
            detail = "arguments that are no JSON object became {}"
            target.warnings.add(WarningCode.TOOL_CALL_INVALID, detail)
        return structs.replace(part, arguments="{}")

    return with_messages(prompt, [with_leaves(message, fit) for message in prompt.messages])


@by_segment(concatenated)
def _broken_calls(messages: list[Message]) -> list[Call]:
    return [c for c in calls_in(messages) if not (c.freeform or _is_object(c.arguments))]


def _is_object(arguments: str) -> bool:
    try:
        _OBJECT.decode(arguments)
    except (ValueError, RecursionError):
        return False
    return True


def fit_call_ids(prompt: Prompt, target: Target) -> Prompt:
    """Replaces an id that is empty, repeated, or of a form that the provider refuses.

    A provider makes up the ids in its answer, so none has to be mapped back.
    """
    model, quirks = target.model, target.model.quirks
    repeats = is_as_written(prompt, target)
    if quirks.short_call_ids:
        form = _SHORT_ID
    elif quirks.plain_call_ids or model.dialect == "messages":
        form = _MESSAGES_ID
    elif model.dialect == "chat" and quirks.max_call_id:
        form = re.compile(f"(?s).{{1,{quirks.max_call_id}}}")
    elif repeats:
        return prompt
    else:
        form = _ANY_ID  # Responses has a limit, which its renderer keeps for every kind of item
    ids = [call.id for call in calls_in(prompt.messages)]
    have_form = all(each.result(_have_form, form) for each in segments_of(prompt.messages))
    if have_form and (repeats or len(set(ids)) == len(ids)):
        return prompt

    taken: set[str] = set()
    waiting: defaultdict[str, deque[str]] = defaultdict(deque)

    def fit(part: Part) -> Part:
        if type(part) is Result and waiting[part.call_id]:
            sent = waiting[part.call_id].popleft()
            return part if sent == part.call_id else structs.replace(part, call_id=sent)
        if type(part) is not Call:
            return part
        sent = part.id if form.fullmatch(part.id) else _new_id(part.id, form)
        while sent in taken and not repeats:
            sent = _new_id([sent, len(taken)], form)
        taken.add(sent)
        waiting[part.id].append(sent)
        return part if sent == part.id else structs.replace(part, id=sent)

    messages = [with_parts(turn, list(map(fit, turn.parts))) for turn in prompt.messages]
    return with_messages(prompt, messages)


def _have_form(messages: list[Message], form: re.Pattern[str]) -> bool:
    return all(form.fullmatch(call.id) for call in calls_in(messages))


def _new_id(seed: object, form: re.Pattern[str]) -> str:
    digest = sha256(codec.encode(seed)).hexdigest()
    longer = f"{'toolu' if form is _MESSAGES_ID else 'call'}_{digest[:24]}"
    return longer if form.fullmatch(longer) else digest[:9]
