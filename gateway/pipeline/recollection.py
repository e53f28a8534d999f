"""A conversation's reasoning, fetched before its request and stored after its answer.

Naming its turns means reading all of it, so that is done only for a user who has some stored.
"""

from functools import cached_property

from msgspec import structs

from gateway.config.models import Model
from gateway.core.answer import Event, assemble
from gateway.core.conversation import Prompt, Reasoning
from gateway.pipeline.exchange import Exchange
from gateway.safeguards.reasoning import Turns, restore, seal_names, to_keep
from gateway.store.vault import REASONING

_ANY = "any"  # stored beside all reasoning, so it is the last of a user's notes to go
_RECHECK_SECONDS = 300


class Recollection:
    def __init__(self, exchange: Exchange, prompt: Prompt) -> None:
        self.found = False
        self._services, self._user = exchange.services, exchange.caller.user
        self._warnings = exchange.warnings
        self._prompt = prompt

    async def restored(self) -> Prompt:
        prompt = self._prompt
        if not any(turn.role == "assistant" for turn in prompt.messages):
            return prompt
        if not (self._uses_tools or seal_names(prompt.messages)) or not await self._has_any():
            return prompt
        names = self._turns.names if self._uses_tools else {}
        wanted = [name for turn in names.values() for name in turn] + seal_names(prompt.messages)
        found = await self._services.vault.get(REASONING, self._user, wanted)
        self.found = bool(found)
        if not found:
            return prompt
        return structs.replace(prompt, messages=restore(prompt.messages, names, found))

    async def keep(self, events: list[Event], model: Model, may_restore: bool) -> None:
        if not any(type(event) is Reasoning for event in events):
            return
        answer = assemble(events)
        names = self._turns.name(answer) if may_restore and self._uses_tools else []
        if kept := to_keep(answer, names, model):
            await self._services.sessions.put(f"reasoned:{self._user}", b"1", REASONING.seconds)
            if not await self._services.vault.put(REASONING, self._user, kept | {_ANY: True}):
                self._warnings.add("reasoning_not_kept")

    @cached_property
    def _uses_tools(self) -> bool:
        prompt = self._prompt
        used = bool(prompt.tools) or any(turn.role == "tool" for turn in prompt.messages)
        return used and prompt.n == 1

    @cached_property
    def _turns(self) -> Turns:
        return Turns(self._prompt.messages)

    async def _has_any(self) -> bool:
        """Yes and no have a key each, so that a slow no cannot overwrite a newer yes."""
        scratch, yes, no = self._services.sessions, f"reasoned:{self._user}", f"not:{self._user}"
        if await scratch.get(yes):
            return True
        if await scratch.get(no):
            return False
        has = bool(await self._services.vault.get(REASONING, self._user, [_ANY]))
        await scratch.put(yes if has else no, b"1", _RECHECK_SECONDS)
        return has
