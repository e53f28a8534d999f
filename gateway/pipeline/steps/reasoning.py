"""Restores the reasoning that a client dropped from its history, and stores the answer's.

Naming a conversation's turns reads all of it, so that is done only for a user who has some stored.
"""

import time
from functools import cached_property
from itertools import zip_longest
from operator import attrgetter
from typing import Any

from msgspec import structs

from gateway.core import codec
from gateway.core.answer import assemble
from gateway.core.conversation import (
    Foreign,
    Message,
    Prompt,
    Reasoning,
)
from gateway.core.parsed_size import size_of
from gateway.core.segments import Segment, joined_like, segments_of
from gateway.core.warnings import WarningCode
from gateway.handler.answer import Answer, AnswerStream
from gateway.handler.base import Handler
from gateway.handler.context import RequestContext
from gateway.handler.request import ModelRequest
from gateway.safeguards import reasoning
from gateway.store.blobs import MAX_READ_BYTES, REASONING, too_much_stored

_ANY = "any"  # stored beside all reasoning, so it is the last of a user's blobs to expire
_RECHECK_SECONDS = 300


async def restore_reasoning(
    context: RequestContext, request: ModelRequest, call_next: Handler
) -> AnswerStream:
    store = ReasoningStore(context, request.prompt)
    if messages := await store.restore():
        request = structs.replace(request.with_messages(messages), has_stored_reasoning=True)
    return (await call_next(context, request)).then(store.save)


class ReasoningStore:
    """One conversation's stored reasoning."""

    def __init__(self, context: RequestContext, prompt: Prompt) -> None:
        self._services, self._user = context.services, context.principal.account_id
        self._warnings, self._consumer = context.warnings, context.principal.consumer
        self._prompt = prompt
        self._scan = context.scan

    async def restore(self) -> list[Message] | None:
        """The history with what is stored for it, or None if nothing is."""
        messages = self._prompt.messages
        if "assistant" not in map(attrgetter("role"), messages):
            return None
        if not (self._uses_tools or reasoning.signature_names(messages)):
            return None
        if not await self._has_any():
            return None
        keys = await self._scan(lambda: self._keys) if self._uses_tools else []
        pieces = [
            segment.derive(_Piece, self._user, own_keys)
            for segment, own_keys in zip_longest(self._segments, keys)
        ]
        # The oldest reasoning is the first to go, unless it was stored again. So it is asked for
        # each time, and the rest now and then.
        oldest = next((piece.oldest for piece in pieces if piece.oldest), None)
        now = time.time()
        found = await self._fill([piece for piece in pieces if piece.is_due(now)], oldest)
        if oldest and oldest not in found:
            await self._fill(pieces, None)
        if not any(piece.oldest for piece in pieces):
            return None
        if sum([piece.stored_bytes for piece in pieces]) > MAX_READ_BYTES:
            raise too_much_stored(REASONING, MAX_READ_BYTES)  # no one read has seen them all
        return joined_like(messages, [piece.restored or piece for piece in pieces])

    async def _fill(self, pieces: list["_Piece"], also: str | None) -> dict[str, Any]:
        names = await self._scan(lambda: [piece.names() for piece in pieces])
        turns = [both for each in names for both in each.values()]
        signed = [name for piece in pieces for name in reasoning.signature_names(piece.items)]
        found = await self._get([*(both[0] for both in turns), *signed, *filter(None, [also])])
        # Both names have the same value, so asking for all at once would read each turn twice.
        found |= await self._get([both[1] for both in turns if both[1:] and both[0] not in found])
        encoded = {name: codec.encode(value) for name, value in found.items()}
        for piece, each in zip(pieces, names, strict=True):
            piece.fill(each, found, encoded)
        return found

    async def save(self, answer: Answer) -> Answer:
        events = answer.reasoning_source or answer.events
        if answer.attempt is None or {Reasoning, Foreign}.isdisjoint(map(type, events)):
            return answer
        candidates, turn = answer.attempt.candidates, assemble(events)
        names = []
        if candidates.safeguards.restore_reasoning and self._uses_tools:
            names = await self._scan(lambda: self._keys[-1].names(None, turn))
        if kept := reasoning.to_store(turn, names, candidates.model):
            await self._mark(f"reasoned:{self._user}", REASONING.seconds)
            blobs, values = self._services.blobs, kept | {_ANY: True}
            if failure := await blobs.put(REASONING, self._user, values, self._warnings):
                self._warnings.add(WarningCode.REASONING_NOT_KEPT, failure)
        return answer

    @cached_property
    def _uses_tools(self) -> bool:
        prompt = self._prompt
        used = bool(prompt.tools) or any(turn.role == "tool" for turn in prompt.messages)
        return used and prompt.n == 1

    @cached_property
    def _segments(self) -> list[Segment[Message]]:
        return segments_of(self._prompt.messages)

    @cached_property
    def _keys(self) -> list[reasoning.TurnKeys]:
        return reasoning.keys_by_segment(self._segments)

    async def _get(self, names: list[str]) -> dict[str, Any]:
        return await self._services.blobs.get(REASONING, self._user, names)

    async def _has_any(self) -> bool:
        """Yes and no have a key each, so that a slow no cannot overwrite a newer yes."""
        cache, yes, no = self._services.sessions, f"reasoned:{self._user}", f"not:{self._user}"
        if await cache.get(yes):
            return True
        if await cache.get(no):
            return False
        has = bool(await self._get([_ANY]))
        await self._mark(yes if has else no, _RECHECK_SECONDS)
        return has

    async def _mark(self, key: str, seconds: int) -> None:
        await self._services.sessions.put(key, b"1", seconds, self._consumer, self._warnings)


class _Piece(Segment[Message]):
    """A segment of one user's history, and the same with its stored reasoning once that is read."""

    __slots__ = ("_digest", "_keys", "_read_at", "oldest", "restored", "stored_bytes")

    def __init__(self, messages: list[Message], user: str, keys: reasoning.TurnKeys | None) -> None:
        super().__init__(messages)
        self._keys = keys
        self.restored: Segment[Message] | None = None
        self.oldest: str | None = None  # the first name under which something was found
        self.stored_bytes = 0  # a value counts again for each turn that it is put into
        self._read_at, self._digest = 0.0, 0

    def is_due(self, now: float) -> bool:
        return not 0 <= now - self._read_at < _RECHECK_SECONDS

    def names(self) -> dict[int, list[str]]:
        return reasoning.incomplete(self.items, self._keys) if self._keys else {}

    def fill(
        self, names: dict[int, list[str]], found: dict[str, Any], encoded: dict[str, bytes]
    ) -> None:
        chosen = {at: both[0] if both[0] in found else both[-1] for at, both in names.items()}
        asked = [*chosen.values(), *reasoning.signature_names(self.items)]
        stored = {name: found[name] for name in asked if name in found}
        self.oldest = next(iter(stored), None)
        self.stored_bytes = sum([len(encoded.get(name, b"")) for name in asked])
        digest = hash(tuple((name, encoded[name]) for name in stored))
        if not self.restored or digest != self._digest:  # or else what was made from it stays
            self.restored = Segment(reasoning.restore(self.items, chosen, found), size_of(stored))
        self._read_at, self._digest = time.time(), digest

    def size(self) -> int:
        return self.restored.size() if self.restored else 0
