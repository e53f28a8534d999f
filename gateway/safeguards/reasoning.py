"""Restores reasoning that a client dropped from a tool loop.

Call ids repeat across conversations, so a turn is named by everything before it. For clients that
trim history or rewrite their system prompt there is a second, looser name: the user's
message, the turn just before, and the calls with their arguments.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha1
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import structs

from gateway.config.models import Model
from gateway.core.conversation import Call, Message, Part, Reasoning, Result, Text
from gateway.core.issuers import all_sealed_parts, is_unreadable, sealed_names, sealed_parts
from gateway.core.segments import Segment, are_same, rewrites_by_segment
from gateway.core.warnings import WarningCode, Warnings
from gateway.safeguards.arguments import canonical

if TYPE_CHECKING:
    from hashlib import _Hash

ReasoningByTurn = dict[int, list[Reasoning]]  # by the position of their turn

_COMPLETE = {"text", "signature"}


@dataclass(frozen=True)
class Past:
    """What a turn follows."""

    exact: str
    user_turn: bytes  # the digests of the user's last message, and of the message just before
    before: bytes
    history: "_Hash" = field(compare=False)  # which `exact` is the digest of

    @classmethod
    def none(cls) -> "Past":
        history = sha1(usedforsecurity=False)
        return cls(history.hexdigest(), b"", b"", history)


class TurnKeys:
    """Names the assistant's turns of some messages, as their client wrote them."""

    def __init__(self, messages: list[Message], past: Past) -> None:
        self._contexts: dict[int, tuple[str, str]] = {}  # by position: the exact, and the loose
        history, user_turn, before = past.history.copy(), past.user_turn, past.before
        for position, message in enumerate(messages):
            if message.role == "assistant":
                self._contexts[position] = history.hexdigest(), (user_turn + before).hex()
            identity = _identity(message.parts).encode(errors="replace")
            before = sha1(identity, usedforsecurity=False).digest()
            history.update(before)
            if message.role == "user":
                user_turn = before
        self.end = Past(history.hexdigest(), user_turn, before, history)

    def names(self, position: int | None, turn: Message) -> list[str]:
        """The exact name, then the loose one if any. The answer has no position."""
        if position is None:
            exact, loose = self.end.exact, (self.end.user_turn + self.end.before).hex()
        else:
            exact, loose = self._contexts[position]
        calls = [f"{p.id} {canonical(p.arguments)}" for p in turn.parts if type(p) is Call]
        own = "".join(calls) or turn.text.strip()
        return [exact + own, loose + own] if calls else [exact + own]


def keys_by_segment(segments: list[Segment[Message]]) -> list[TurnKeys]:
    keys: list[TurnKeys] = []
    for segment in segments:
        keys.append(segment.result(TurnKeys, keys[-1].end if keys else Past.none()))
    return keys


def incomplete(messages: list[Message], keys: TurnKeys) -> dict[int, list[str]]:
    """The names of the turns that stored reasoning could add to, by their position."""
    return {
        position: keys.names(position, messages[position])
        for position, reasoning in _by_turn(messages).items()
        if _contents(reasoning) != _COMPLETE
    }


def signature_names(messages: list[Message]) -> list[str]:
    return [name for part in all_sealed_parts(messages) for name in sealed_names(part)]


def to_store(answer: Message, names: list[str], model: Model) -> dict[str, Any]:
    """What to store of an answer: its reasoning under its names, and each signature's issuer."""
    issuer = model.provider.id
    reasoning = [
        Reasoning(part.text, part.signature, issuer, restored=True)
        for part in answer.parts
        if type(part) is Reasoning and (part.signature or (part.text and _takes_text(model)))
    ]
    kept: dict[str, Any] = dict.fromkeys(signature_names([answer]), issuer)
    return kept | dict.fromkeys(names, reasoning) if reasoning else kept


def restore(
    messages: list[Message], names: Mapping[int, str], found: Mapping[str, Any]
) -> list[Message]:
    """The messages with the reasoning `found` under `names` added, and each part's issuer."""
    restored = [_with_issuers(turn, found) if sealed_parts(turn) else turn for turn in messages]
    stored = {position: found[name] for position, name in names.items() if name in found}
    for position, reasoning in msgspec.convert(stored, ReasoningByTurn).items():
        turn = restored[position]
        present = [part for part in turn.parts if type(part) is Reasoning]
        if not present or _contents(reasoning) - _contents(present):
            # The client's own text stays too, in case another provider ends up answering.
            restored[position] = turn.with_parts([*reasoning, *turn.parts])
    return restored


def _with_issuers(turn: Message, found: Mapping[str, Any]) -> Message:
    parts = list(turn.parts)
    for at, part in enumerate(parts):
        if issuer := next(filter(None, map(found.get, sealed_names(part))), None):
            parts[at] = structs.replace(part, issuer=issuer)
    return structs.replace(turn, parts=parts)


@rewrites_by_segment
def fit_reasoning(
    messages: list[Message],
    warnings: Warnings,
    model: Model,
    may_restore: bool,
    presumed_issuer: str,
) -> list[Message]:
    """History as one provider may see it: a signature is sent only to its issuer."""
    fitted, provider = list(messages), model.provider.id
    for position, reasoning in _by_turn(messages).items():
        restoring = may_restore and _wants_restored(model, reasoning)
        if restoring:
            warnings.add(WarningCode.REASONING_RESTORED)
        turn = messages[position]
        parts: list[Part] = []
        for part in turn.parts:
            if type(part) is not Reasoning:
                parts.append(part)
            elif part.restored != restoring:
                continue  # a turn is sent with our reasoning or with the client's, never both
            elif part.signature and is_unreadable(part, provider, presumed_issuer):
                warnings.add(WarningCode.REASONING_STRIPPED, "it was signed by another provider")
                parts += [structs.replace(part, signature=None)] if part.text else []
            else:
                parts.append(part)
        if parts != turn.parts:
            fitted[position] = turn.with_parts(parts)
    return messages if are_same(fitted, messages) else fitted


def _by_turn(messages: list[Message]) -> ReasoningByTurn:
    """For every turn of the assistant."""
    return {
        position: [part for part in message.parts if type(part) is Reasoning]
        for position, message in enumerate(messages)
        if message.role == "assistant"
    }


def _wants_restored(model: Model, reasoning: list[Reasoning]) -> bool:
    """Its issuer gets back what it can read. Another provider gets text, if it demands some."""
    if not (reasoning and reasoning[0].restored):
        return False
    if reasoning[0].issuer == model.provider.id and (
        _takes_text(model) or any(part.signature for part in reasoning if part.restored)
    ):
        return True
    with_text = [part.restored for part in reasoning if part.text]
    return model.quirks.reasoning_placeholder is not None and bool(with_text) and all(with_text)


def _takes_text(model: Model) -> bool:
    return model.dialect != "chat" or model.quirks.reasoning_field != "none"


def _contents(reasoning: list[Reasoning]) -> set[str]:
    contents = set()
    for part in reasoning:
        if part.text:
            contents.add("text")
        if part.signature:
            contents.add("signature")
    return contents


def _identity(parts: list[Part]) -> str:
    identity = []
    for part in parts:
        if type(part) is Text:
            identity.append(part.text.strip())
        elif type(part) is Call:
            identity.append(part.id)
        elif type(part) is Result:
            identity.append(_identity(part.parts))
    return "".join(identity)
