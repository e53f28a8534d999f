"""Reasoning that a client dropped from a tool loop, put back.

Call ids repeat across conversations, so a turn is known by all that came before it. Clients that
trim history or rewrite their system prompt are served by a second, looser name: the user's
message, the turn just before, and the calls with their arguments.
"""

from collections.abc import Mapping
from hashlib import sha1
from typing import Any

import msgspec
from msgspec import structs

from gateway.config.models import Model
from gateway.core.conversation import Call, Message, Part, Reasoning, Result, Text
from gateway.core.warnings import Warnings
from gateway.safeguards.arguments import canonical


class Turns:
    """Names the assistant's turns of one conversation, as its client wrote it."""

    def __init__(self, messages: list[Message]) -> None:
        self.names: dict[int, list[str]] = {}  # by position, the exact name first
        self._history = sha1(usedforsecurity=False)
        self._asked = self._before = b""
        for position, message in enumerate(messages):
            if message.role == "assistant":
                self.names[position] = self.name(message)
            self._before = _digest(_gist(message.parts))
            self._history.update(self._before)
            if message.role == "user":
                self._asked = self._before

    def name(self, answer: Message) -> list[str]:
        """The names of a turn that follows all the messages so far."""
        calls = [f"{call.id} {canonical(call.arguments)}" for call in answer.calls]
        own = _digest(calls or [answer.text.strip()])
        exact = (self._history.digest() + own).hex()
        return [exact, (self._asked + self._before + own).hex()] if calls else [exact]


def to_keep(answer: Message, names: list[str], model: Model) -> dict[str, Any]:
    """What to store of an answer: its reasoning under its names, and who issued each seal."""
    issuer = model.provider.id
    thoughts = [
        Reasoning(part.text, part.seal, issuer, restored=True)
        for part in answer.parts
        if type(part) is Reasoning and (part.seal or (part.text and _takes_text(model)))
    ]
    kept: dict[str, Any] = dict.fromkeys(seal_names([answer]), issuer)
    return kept | dict.fromkeys(names, thoughts) if thoughts else kept


def seal_names(messages: list[Message]) -> list[str]:
    return [
        part.seal.token
        for message in messages
        if message.role == "assistant"
        for part in message.parts
        if type(part) is Reasoning and part.seal and part.seal.token
    ]


def restore(
    messages: list[Message], names: Mapping[int, list[str]], found: Mapping[str, Any]
) -> list[Message]:
    restored = list(messages)
    for position, message in enumerate(messages):
        present = [part for part in message.parts if type(part) is Reasoning]
        for part in present:
            part.issuer = found.get(part.seal.token, "") if part.seal else ""
        stored = next((found[name] for name in names.get(position, ()) if name in found), None)
        if stored and _has_more(thoughts := msgspec.convert(stored, list[Reasoning]), present):
            # The client's own text stays too, in case another provider ends up answering.
            restored[position] = message.with_parts([*thoughts, *message.parts])
    return restored


def fit_reasoning(
    messages: list[Message], model: Model, may_restore: bool, warnings: Warnings
) -> list[Message]:
    """History as one provider may see it: a seal returns only to its issuer."""
    fitted = []
    for message in messages:
        if message.role == "assistant" and any(
            type(part) is Reasoning and part.issuer for part in message.parts
        ):
            message = _fit_turn(message, model, may_restore, warnings)
        fitted.append(message)
    return fitted


def _fit_turn(message: Message, model: Model, may_restore: bool, warnings: Warnings) -> Message:
    thoughts = [part for part in message.parts if type(part) is Reasoning]
    ours = [part for part in thoughts if part.restored]
    theirs = [part for part in thoughts if not part.restored]
    if ours and may_restore:
        demanded = model.quirks.reasoning_placeholder is not None and not any(
            part.text for part in theirs
        )
        readable = _takes_text(model) or any(part.seal for part in ours)
        issued = ours[0].issuer == model.provider.id and readable
        if issued or (demanded and any(part.text for part in ours)):
            warnings.add("reasoning_restored")
            theirs = ours

    parts: list[Part] = []
    for part in message.parts:
        if type(part) is not Reasoning:
            parts.append(part)
        elif not any(part is chosen for chosen in theirs):
            continue
        elif part.seal and part.issuer not in ("", model.provider.id):
            warnings.add("reasoning_stripped", "it was signed by another provider")
            parts += [structs.replace(part, seal=None)] if part.text else []
        else:
            parts.append(part)
    return message if parts == message.parts else message.with_parts(parts)


def _takes_text(model: Model) -> bool:
    return model.dialect != "chat" or model.quirks.reasoning_field != "none"


def _has_more(stored: list[Reasoning], present: list[Reasoning]) -> bool:
    def has(parts: list[Reasoning]) -> tuple[bool, bool]:
        return any(part.text for part in parts), any(part.seal for part in parts)

    return any(ours > theirs for ours, theirs in zip(has(stored), has(present), strict=True))


def _gist(parts: list[Part]) -> list[str]:
    gist = []
    for part in parts:
        if type(part) is Text:
            gist.append(part.text.strip())
        elif type(part) is Call:
            gist.append(part.id)
        elif type(part) is Result:
            gist += _gist(part.parts)
    return gist


def _digest(texts: list[str]) -> bytes:
    return sha1("".join(texts).encode(errors="replace"), usedforsecurity=False).digest()
