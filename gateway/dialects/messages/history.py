"""The system prompt and the turns, as a Messages provider takes them."""

from itertools import pairwise, takewhile

from gateway.config.models import Model
from gateway.core import json_size
from gateway.core.conversation import (
    Call,
    Foreign,
    Json,
    Media,
    Message,
    Part,
    Prompt,
    Reasoning,
    Result,
    Text,
    calls_in,
)
from gateway.core.errors import invalid
from gateway.core.segments import renders_by_segment, segments_of, with_segments_of
from gateway.core.warnings import Warnings
from gateway.dialects.base import Target
from gateway.dialects.breakpoints import breakpoint_of
from gateway.dialects.fitting import takes_unsigned
from gateway.dialects.messages.blocks import tool_use

_PLACEHOLDER: Json = {"type": "text", "text": "(empty)"}  # an empty turn is refused


def render_history(prompt: Prompt, target: Target) -> tuple[str | list[Json], list[Json]]:
    """The system prompt, and the turns."""
    native, messages = prompt.dialect == "messages", prompt.messages
    if not native:
        _check_arguments(messages)

    def is_system_prompt(message: Message) -> bool:
        return message.role == "system" and not (native and type(message.source) is dict)

    opening = list(takewhile(is_system_prompt, messages[:-1]))
    writer = _Writer(native, target)
    system: str | list[Json] = [block for message in opening for block in writer.blocks(message)]
    if native and len(opening) == 1 and not opening[0].edited and type(opening[0].source) is str:
        system = opening[0].source
    rest = with_segments_of(messages, messages[len(opening) :])
    turns = _turns(rest, target.warnings, target.model, native)
    cuts = pairwise(segments_of(turns))
    if any(one.items[-1]["role"] == other.items[0]["role"] for one, other in cuts):
        turns = _turns(list(rest), target.warnings, target.model, native)  # those two may join
    return system, turns


@renders_by_segment
def _turns(messages: list[Message], warnings: Warnings, model: Model, native: bool) -> list[Json]:
    return _Writer(native, Target(model, None, warnings)).write(messages)


class _Writer:
    """Writes messages as turns, and joins those that the provider would not take apart."""

    def __init__(self, native: bool, target: Target) -> None:
        self._native = native
        self._target = target
        self._joined: list[Json] | None = None  # the content that `_add` last copied
        self._turns: list[Json] = []

    def write(self, messages: list[Message]) -> list[Json]:
        last: Json = {}
        for message in messages:
            source = message.source if self._native and type(message.source) is dict else {}
            stands_alone = source and (last or not self._ends_with(source["role"]))
            if stands_alone and _needs_no_rewrite(message):
                self._turns.append(source)
            else:
                self._add(message, source, joins=not source or not last or source is last)
            last = source
        return self._turns

    def _ends_with(self, role: str) -> bool:
        return bool(self._turns) and self._turns[-1]["role"] == role

    def _add(self, message: Message, source: Json, joins: bool) -> None:
        # A late system message stays in place: moving it would invalidate the cache and signatures.
        role = source.get("role") or ("assistant" if message.role == "assistant" else "user")
        blocks = self.blocks(message)
        if not blocks and role == "assistant":
            return
        if joins and self._ends_with(role):
            content = self._turns[-1]["content"]
            if content is not self._joined:  # it may be the client's own, which must not change
                earlier = [{"type": "text", "text": content}] if type(content) is str else content
                self._joined = content = list(earlier)
                self._turns[-1] = self._turns[-1] | {"content": content}
            content += blocks
        else:
            turn = {field: value for field, value in source.items() if field != "pinned"}
            if message.edited or type(source.get("content")) is not str or not blocks:
                turn["content"] = blocks or ([_PLACEHOLDER] if role == "user" else [])
            self._turns.append(turn | {"role": role})

    def blocks(self, message: Message | Result) -> list[Json]:
        return [block for part in message.parts if (block := self._block(part))]

    def _block(self, part: Part) -> Json | None:
        if isinstance(part, Reasoning):
            return self._thinking(part)
        if isinstance(part, Foreign):
            return part.source
        written = part.source or {}
        cache_control = breakpoint_of(part)
        source = written if self._native else cache_control
        if isinstance(part, Text):
            if source.get("type") == "document":
                return source
            return source | {"type": "text", "text": part.text} if part.text.strip() else None
        if isinstance(part, Media):
            return source if "type" in source else source | self._media(part)
        if isinstance(part, Call):
            return cache_control | tool_use(part, self._target.warnings)
        return self._result(part, source)

    def _thinking(self, reasoning: Reasoning) -> Json | None:
        if reasoning.signature and reasoning.signature.dialect == "messages":
            return reasoning.signature.data
        if takes_unsigned(reasoning, self._target):
            return {"type": "thinking", "thinking": reasoning.text, "signature": ""}
        return None

    def _media(self, media: Media) -> Json:
        if media.kind == "audio" or not media.url:
            what = "audio" if media.kind == "audio" else "another provider's file id"
            raise invalid("messages", f"holds {what}, which {self._target.model.name} cannot take")
        source = {"type": "url", "url": media.url}
        if media.url.startswith("data:"):
            head, _, data = media.url[5:].partition(",")
            source = {"type": "base64", "media_type": head.partition(";")[0], "data": data}
        elif media.kind == "file" and not media.url.startswith("http"):
            source = {"type": "base64", "media_type": "application/pdf", "data": media.url}
        return {"type": "image" if media.kind == "image" else "document", "source": source}

    def _result(self, result: Result, source: Json) -> Json:
        block = source | {"type": "tool_result", "tool_use_id": result.call_id}
        if result.failed:
            block["is_error"] = True
        if any(type(part) is not Text or part.source for part in result.parts):
            block["content"] = self.blocks(result)
        elif content := "\n\n".join(part.text for part in result.parts if type(part) is Text):
            block["content"] = content
        elif not result.parts:  # they were blank
            block["content"] = [_PLACEHOLDER] if result.failed else ""
        return block


def _check_arguments(messages: list[Message]) -> None:
    """Other dialects keep arguments in strings, so the limits of a body have not counted them."""
    texts = [call.arguments for call in calls_in(messages)]
    if sum(map(len, texts)) > json_size.SMALL_BYTES:
        encoded = (text.encode(errors="replace") for text in texts)
        if over := json_size.excess(encoded, json_size.REQUEST):
            raise invalid("messages", f"holds {over} in the arguments of its tool calls")


def _needs_no_rewrite(message: Message) -> bool:
    """Most of an agent's history needs no rewriting."""
    content = message.source["content"]
    is_split = type(content) is list and len(content) != len(message.parts)
    if is_split or message.edited or "pinned" in message.source:
        return False
    return _are_valid(message.parts)


def _are_valid(parts: list[Part]) -> bool:
    """Blank text and unsigned thinking are refused."""
    for part in parts:
        if type(part) is Text:
            valid: object = part.text and not part.text.isspace()
        elif type(part) is Result:
            valid = _are_valid(part.parts)
        else:
            valid = type(part) is not Reasoning or part.signature
        if not valid:
            return False
    return True
