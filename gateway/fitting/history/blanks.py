"""Removes the blank parts and empty turns that most providers refuse.

An answer that was interrupted leaves them: no text at all, or reasoning with nothing after it.
"""

from gateway.core.conversation import Message, Part, Prompt, Reasoning, Result, Text
from gateway.core.segments import by_segment
from gateway.core.warnings import WarningCode
from gateway.dialects.base import Target
from gateway.fitting.history.notes import (
    EMPTY,
    is_as_written,
    with_leaves,
    with_messages,
    with_parts,
)


def fit_blanks(prompt: Prompt, target: Target) -> Prompt:
    if is_as_written(prompt, target) or not count_blanks(prompt.messages):
        return prompt
    native = prompt.dialect == target.model.dialect
    messages: list[Message] = []
    for message in prompt.messages:
        if not _has_blank(message.parts) or (native and _is_taken(message, prompt)):
            messages.append(message)
        elif (turn := _without_blanks(message, target)).parts:
            messages.append(turn)
        elif turn.role == "user" and not (messages and messages[-1].role in ("user", "tool")):
            target.warnings.add(WarningCode.HISTORY_CLEANED, "an empty turn was filled")
            messages.append(turn.with_parts([Text(EMPTY)]))
        else:
            target.warnings.add(WarningCode.HISTORY_CLEANED, "an empty turn was left out")
    return with_messages(prompt, messages or [Message("user", [Text(EMPTY)])])


@by_segment(sum)
def count_blanks(messages: list[Message]) -> int:
    return len([None for message in messages if _has_blank(message.parts)])


def _has_blank(parts: list[Part]) -> bool:
    """A blank string is taken beside calls, and as the whole of a result that is no error."""
    for part in parts:
        if type(part) is Text:
            if (not part.text or part.text.isspace()) and (part.source or part is parts[-1]):
                return True
        elif type(part) is Result:
            inner = part.parts
            is_string = len(inner) == 1 and type(only := inner[0]) is Text and not only.source
            if (part.failed or not is_string) and _has_blank(inner):
                return True
    return not parts or type(parts[-1]) is Reasoning


def _is_taken(message: Message, prompt: Prompt) -> bool:
    """Responses takes blanks. Elsewhere a turn may have another purpose, as to change effort."""
    if prompt.dialect == "responses":
        return bool(message.parts) and type(message.parts[-1]) is not Reasoning
    source = message.source if type(message.source) is dict else {}
    return any(map(source.get, ("output_config", "function_call", "audio", "tools")))


def _without_blanks(message: Message, target: Target) -> Message:
    parts = with_leaves(message, _unless_blank).parts.copy()
    while parts and type(parts[-1]) is Reasoning:
        target.warnings.add(WarningCode.REASONING_STRIPPED, "it led to no answer")
        parts.pop()
    refusal = message.source.get("refusal") if type(message.source) is dict else None
    if not parts and type(refusal) is str and refusal.strip():
        return Message(message.role, [Text(refusal)])
    # An edited result with no parts is sent as an empty string, and not as null or `[]`.
    return message.with_parts(parts) if message.role == "tool" else with_parts(message, parts)


def _unless_blank(part: Part) -> Part | None:
    return None if type(part) is Text and not part.text.strip() else part
