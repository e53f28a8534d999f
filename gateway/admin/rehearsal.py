"""Trying a change without saving it, to learn what it would leave without effect."""

import asyncio
from itertools import islice

from msgspec.structs import replace
from pydantic import Field

from catalog.schema import Strict
from gateway.config.dead_settings import SettingWarning, dead_settings_near
from gateway.config.entries import Entry
from gateway.config.snapshot import Snapshot
from gateway.store.config_store import Edit

MAX_WARNINGS = 100


class WriteQuery(Strict):
    """Whether to save."""

    dry_run: bool = Field(False, description="Answer as if it were done, and change nothing")


async def rehearse(before: Snapshot, edit: Edit) -> tuple[Snapshot, list[Entry]]:
    """It raises what the change would. A thread does the work, which may read every user."""

    def run() -> tuple[Snapshot, list[Entry]]:
        changes = [_as_stored(change, before) for change in edit(before.entries)]
        return before.apply(changes), changes

    return await asyncio.to_thread(run)


async def side_effects(before: Snapshot, after: Snapshot, of: Entry) -> list[SettingWarning]:
    """The settings of other entries that the change would leave without effect."""

    def compare() -> list[SettingWarning]:
        known = {(each.kind, each.name, each.key) for each in dead_settings_near(of, before)}
        new = (w for w in dead_settings_near(of, after) if (w.kind, w.name, w.key) not in known)
        others = (each for each in new if (each.kind, each.name) != (of.kind, of.name))
        if of.name not in before.entries[of.kind]:
            # A gateway's first model shows what its plans lack, but only a name takes anything.
            others = (each for each in others if each.key == "aliases")
        return list(islice(others, MAX_WARNINGS))

    return await asyncio.to_thread(compare)


def _as_stored(change: Entry, before: Snapshot) -> Entry:
    """With what the store keeps of an entry that it replaces, such as a user's generation."""
    old = before.entries[change.kind].get(change.name)
    return replace(old, spec=change.spec, origin=change.origin) if old else change
