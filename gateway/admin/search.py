"""`q=` on the lists of entries: any part of a name, a label or metadata, in any case.

There is no index to keep. A search reads every entry, and lets requests run between its parts.
"""

import asyncio
import heapq
import time
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Annotated

from pydantic import Field

from gateway.admin.paging import NamePageQuery
from gateway.config.entries import Entry, Kind

_PART = 128  # entries between two looks at the clock
_TURN_SECONDS = 0.002


class SearchQuery(NamePageQuery):
    """Paging through the entries that match a search."""

    q: Annotated[str, Field(max_length=500, description="Any part of the text, in any case")] = ""

    def admits(self, entry: Entry) -> bool:
        return True


class UserQuery(SearchQuery):
    """Which users to list."""

    parent: str | None = Field(None, description="Only those directly under this user")
    plan: str | None = None

    def admits(self, entry: Entry) -> bool:
        spec = entry.spec
        return self.plan in (None, spec.plan) and self.parent in (None, spec.parent, spec.owner)


def _user_text(user: Entry) -> str:
    metadata = user.spec.metadata
    return "\0".join((user.name, *metadata, *metadata.values())) if metadata else user.name


def _key_text(key: Entry) -> str:
    spec = key.spec
    return f"{key.name}\0{spec.user}\0{spec.label or ''}"


def _pack_text(pack: Entry) -> str:
    return f"{pack.spec.id}\0{pack.spec.note or ''}"


def _name(entry: Entry) -> str:
    return entry.name


_TEXTS: dict[Kind, Callable[[Entry], str]] = {
    "users": _user_text,
    "keys": _key_text,
    "packs": _pack_text,
}


async def search(
    kind: Kind, entries: Mapping[str, Entry], query: SearchQuery
) -> tuple[list[str], str | None]:
    """A page's names and the next cursor. `entries` are a snapshot's, so they do not change."""
    wanted, text = query.q.strip().casefold(), _TEXTS.get(kind, _name)
    after, most = query.after or "", query.limit + 1
    first: list[str] = []
    last = None  # once a page is full, no later name can be on it
    unread, turn_ends = iter(entries.values()), time.monotonic() + _TURN_SECONDS
    while part := list(islice(unread, _PART)):
        first += [
            entry.name
            for entry in part
            if entry.name > after
            and (last is None or entry.name < last)
            and wanted in text(entry).casefold()
            and query.admits(entry)
        ]
        if len(first) >= 2 * most:
            first = heapq.nsmallest(most, first)
            last = first[-1]
        if time.monotonic() >= turn_ends:
            await asyncio.sleep(0)
            turn_ends = time.monotonic() + _TURN_SECONDS
    first.sort()
    return first[: query.limit], first[query.limit - 1] if first[query.limit :] else None
