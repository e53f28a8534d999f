"""A conversation's reasoning, fetched before its request and stored after its answer."""

from msgspec import structs

from gateway.config.models import Model
from gateway.core.answer import Event, assemble
from gateway.core.conversation import Prompt, Reasoning
from gateway.pipeline.exchange import Exchange
from gateway.safeguards.reasoning import Turns, restore, seal_names, to_keep
from gateway.store.vault import REASONING


class Recollection:
    def __init__(self, exchange: Exchange, prompt: Prompt) -> None:
        self.found = False
        self._exchange = exchange
        self._prompt = prompt
        in_loop = prompt.tools or prompt.in_tool_loop
        self._turns = Turns(prompt.messages) if in_loop and prompt.n == 1 else None

    async def restored(self) -> Prompt:
        prompt, names = self._prompt, self._turns.names if self._turns else {}
        wanted = [name for turn in names.values() for name in turn] + seal_names(prompt.messages)
        if not wanted:
            return prompt
        vault, user = self._exchange.services.vault, self._exchange.caller.user
        found = await vault.get(REASONING, user, wanted)
        self.found = bool(found)
        if not found:
            return prompt
        return structs.replace(prompt, messages=restore(prompt.messages, names, found))

    async def keep(self, events: list[Event], model: Model, may_restore: bool) -> None:
        if not any(type(event) is Reasoning for event in events):
            return
        answer = assemble(events)
        names = self._turns.name(answer) if self._turns and may_restore else []
        vault, user = self._exchange.services.vault, self._exchange.caller.user
        if (kept := to_keep(answer, names, model)) and not await vault.put(REASONING, user, kept):
            self._exchange.warnings.add("reasoning_not_kept")
