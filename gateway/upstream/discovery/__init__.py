"""Finding out what local servers hold, and keeping up with them.

Each server is asked in a task of its own, so one that hangs delays no other. No question makes a
server load a model or generate a token.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec import structs

from gateway.config.entries import ENVIRONMENT
from gateway.config.inventory import HeldModel, Inventory
from gateway.config.models import Provider
from gateway.config.snapshot import Snapshot
from gateway.core.late_imports import import_in_thread
from gateway.upstream.failures import Failure

WAIT_SECONDS = 3  # the longest that a start, a change or a request waits for a list
GAP_SECONDS = 0.5  # between two lists, however many unknown names clients send
QUESTIONS_PER_SECOND = 20  # on average, since one list may take a question for each model
FOLLOW_SECONDS = 1  # to notice a provider that another node has added
MAX_LOGGED_MODELS = 20

Publish = Callable[[str, Inventory], Awaitable[None]]

log = logging.getLogger(__name__)


class Discovery:
    """Keeps a watch on each local server of the current configuration."""

    def __init__(self, snapshot: Callable[[], Snapshot], publish: Publish) -> None:
        self._snapshot, self._publish = snapshot, publish
        self._watches: dict[str, _Watch] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        try:
            while True:
                await asyncio.sleep(FOLLOW_SECONDS)
                await self._follow_configuration()
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    async def refresh(self) -> None:
        """Wait for a new list from each server. A late one is put in force when it comes."""
        await self._follow_configuration()
        lists = [watch.hurry() for watch in self._watches.values()]
        with suppress(TimeoutError):
            async with asyncio.timeout(WAIT_SECONDS):
                for listed in lists:
                    await listed.wait()

    async def _follow_configuration(self) -> None:
        if self._snapshot().local_servers:
            await import_in_thread("gateway.upstream.discovery.reader")
        wanted = {provider.name: provider for provider in self._snapshot().local_servers}
        for name, watch in list(self._watches.items()):
            if name not in wanted or wanted[name].spec != watch.provider.spec:
                self._watches.pop(name).task.cancel()
        for name in wanted.keys() - self._watches.keys():
            watch = self._watches[name] = _Watch(wanted[name], self._snapshot, self._publish)
            self._tasks.add(watch.task)
            watch.task.add_done_callback(self._tasks.discard)


class _Watch:
    """Asks one server for its models, again and again."""

    def __init__(self, provider: Provider, snapshot: Callable[[], Snapshot], publish: Publish):
        from gateway.upstream.discovery.reader import Reader  # httpx is slow to import

        self.provider, self._snapshot, self._publish = provider, snapshot, publish
        from_variable = snapshot().entries["providers"][provider.name].origin == ENVIRONMENT
        self._reader = Reader(provider, from_variable)
        self._is_wanted, self._next_list = asyncio.Event(), asyncio.Event()
        self.task = asyncio.create_task(self._run())

    def hurry(self) -> asyncio.Event:
        """Set once a list that was asked for after this call is in force, or has failed."""
        self._is_wanted.set()
        return self._next_list

    async def _run(self) -> None:
        try:
            while True:
                listed, self._next_list = self._next_list, asyncio.Event()
                self._is_wanted.clear()
                try:
                    await self._look()
                except Exception:
                    log.exception("%s will be asked for its models again.", self.provider.name)
                listed.set()
                gap = max(GAP_SECONDS, self._reader.asked / QUESTIONS_PER_SECOND)
                await asyncio.sleep(gap)
                with suppress(TimeoutError):
                    async with asyncio.timeout(self.provider.spec.discovery_seconds - gap):
                        await self._is_wanted.wait()
        finally:
            await self._reader.close()

    async def _look(self) -> None:
        name, address = self.provider.name, self.provider.base_url
        current = self._snapshot().providers.get(name)
        old = (current and current.inventory) or Inventory()
        try:
            new = structs.replace(await self._reader.read(), address=address)
        except Failure as failure:
            last = old if old.address == address else Inventory(address=address)
            new = structs.replace(last, error=failure.cause)
        if new != old:
            await self._publish(name, new)
            _log_changes(name, old, new)


def _log_changes(name: str, old: Inventory, new: Inventory) -> None:
    if new.error:
        log.warning("%s gave no list of models: %s.", name, new.error)
        return
    if old.error:
        log.warning("%s lists its models again.", name)
    before, after = ({model.id: model for model in each.models or ()} for each in (old, new))
    changes = {
        "now holds": [
            _described(model) for id_, model in after.items() if before.get(id_) != model
        ],
        "no longer holds": [id_ for id_ in before if id_ not in after],
        "has, but the gateway leaves out,": [x for x in new.left_out if x not in old.left_out],
    }
    for verb, items in changes.items():
        if items:
            more = len(items) - MAX_LOGGED_MODELS
            shown = "; ".join(items[:MAX_LOGGED_MODELS]) + (f"; {more} more" if more > 0 else "")
            log.warning("%s %s %s.", name, verb, shown)


def _described(model: HeldModel) -> str:
    window = f"{model.window} tokens{' assumed' if model.is_window_assumed else ''}"
    abilities = (*(model.features or ()), *(model.input or ()), *(model.output or ()))
    facts = [window if model.window else "no known window", *(a for a in abilities if a != "text")]
    return f"{model.id} ({', '.join(facts)})"
