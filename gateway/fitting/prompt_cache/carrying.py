"""Moves a client's breakpoints to where they survive translation: onto text and media."""

from msgspec import structs

from catalog.schema import DialectName
from gateway.core.conversation import Call, Json, Media, Message, Part, Prompt, Result, Text, leaves
from gateway.core.segments import are_same, rewrites_by_segment
from gateway.core.warnings import WarningCode, Warnings
from gateway.dialects.base import Target
from gateway.dialects.breakpoints import CACHE_CONTROL, breakpoint_in, breakpoint_of, style_of


def carry_breakpoints(prompt: Prompt, target: Target) -> Prompt:
    """It comes before the passes that join turns, which keep the fields of parts alone."""
    model = target.model
    if prompt.dialect == model.dialect:
        return prompt
    takes_any = style_of(model, prompt) is not None
    carried = _all_carried(prompt.messages, target.warnings, model.dialect, takes_any)
    if not takes_any:
        return prompt
    untranslated = [field for field in prompt.untranslated if field != CACHE_CONTROL]
    return structs.replace(prompt, messages=carried, untranslated=untranslated)


@rewrites_by_segment
def _all_carried(
    messages: list[Message], warnings: Warnings, dialect: DialectName, takes_any: bool
) -> list[Message]:
    carried = list(messages)
    for at, message in enumerate(messages):
        if not message.plain and (fields := _fields_in(message)):
            if takes_any and not (dialect == "responses" and message.role == "assistant"):
                carried[at] = _carried(message, dialect, warnings)
            else:
                _warn(fields, warnings)
    return messages if are_same(carried, messages) else carried


def _fields_in(message: Message) -> Json:
    fields = _of_turn(message)
    for part in message.parts:
        fields |= breakpoint_of(part)
        for inner in part.parts if type(part) is Result else ():
            fields |= breakpoint_of(inner)
    return fields


def _of_turn(message: Message) -> Json:
    """Chat clients may mark a whole message."""
    return breakpoint_in(message.source) if type(message.source) is dict else {}


def _carried(message: Message, dialect: DialectName, warnings: Warnings) -> Message:
    """Messages has a block for each call and result. The other dialects have none."""
    has_blocks = dialect == "messages"
    parts: list[Part] = []
    pending = _of_turn(message)
    for part in reversed(message.parts):
        if has_blocks and type(part) is Result:
            inner = map(breakpoint_of, reversed(leaves([part])))
            pending = pending or next(filter(None, inner), {})
            part = structs.replace(part, parts=list(map(_unmarked, part.parts)))
        elif not has_blocks and isinstance(part, Call | Result):
            pending = pending or breakpoint_of(part)
        if pending and (marked := _marked(part, pending, has_blocks)):
            part, pending = marked, {}
        parts.append(part)
    _warn(pending, warnings)
    return message.with_parts(parts[::-1])


def _marked(part: Part, fields: Json, has_blocks: bool) -> Part | None:
    if type(part) is Result and not has_blocks:
        last = _marked(part.parts[-1], fields, has_blocks) if part.parts else None
        return last and structs.replace(part, parts=[*part.parts[:-1], last])
    if type(part) is Text and not part.text.strip():
        return None
    if isinstance(part, Text | Media) or (has_blocks and isinstance(part, Call | Result)):
        return structs.replace(part, source=(part.source or {}) | fields)
    return None


def _unmarked(part: Part) -> Part:
    if isinstance(part, Text | Media) and part.source and (fields := breakpoint_of(part)):
        return structs.replace(part, source=part.source | dict.fromkeys(fields))
    return part


def _warn(fields: Json, warnings: Warnings) -> None:
    for field in fields:
        warnings.add(WarningCode.PARAMETER_DROPPED, field)
