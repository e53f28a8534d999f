"""The entries that belong to users, and go when they do."""

from collections.abc import Container

from gateway.config.entries import Entry, Kind
from gateway.config.snapshot import Entries

_NAMED: tuple[Kind, ...] = ("credits", "packs", "own_providers")  # as USER/NAME


def belongings(entries: Entries, users: Container[str]) -> list[Entry]:
    """The keys, credits, packs and own providers of the users with these names."""
    keys = [key for key in entries["keys"].values() if key.spec.user in users]
    named = (entry for kind in _NAMED for entry in entries[kind].values())
    return keys + [entry for entry in named if entry.name.rpartition("/")[0] in users]
