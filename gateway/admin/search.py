"""`q=` on the lists of entries: any part of a name, a label or metadata, in any case.

A search reads every entry's text, and lets requests run between its parts.
"""

import asyncio
import heapq
import time
from collections.abc import Iterable
from itertools import islice
from typing import Annotated

from pydantic import Field

from gateway.admin.paging import NamePageQuery
from gateway.config.search_index import Searchable

_PART = 512  # entries between two looks at the clock
_TURN_SECONDS = 0.002


class SearchQuery(NamePageQuery):
    """Paging through the entries that match a search."""

    q: Annotated[str, Field(max_length=500, description="Any part of the text, in any case")] = ""

    def narrowed(self, found: list[Searchable]) -> list[Searchable]:
        return found


class UserQuery(SearchQuery):
    """Which users to list."""

    parent: str | None = Field(None, description="Only those directly under this user")
    plan: str | None = None

    def narrowed(self, found: list[Searchable]) -> list[Searchable]:
        plan, parent = self.plan, self.parent
        return [
            user
            for user in found
            if plan in (None, user.plan) and parent in (None, user.parent, user.owner)
        ]


async def search(entries: Iterable[Searchable], query: SearchQuery) -> tuple[list[str], str | None]:
    """A page's names and the next cursor. `entries` are a snapshot's, so they do not change."""
    wanted = query.q.strip().casefold()
    after, most = query.after or "", query.limit + 1
    first: list[str] = []
    last = None  # once a page is full, no later name can be on it
    unread, turn_ends = iter(entries), time.monotonic() + _TURN_SECONDS
    while part := list(islice(unread, _PART)):
        found = [
            entry
            for entry in part
            if wanted in entry.text and entry.name > after and (last is None or entry.name < last)
        ]
        first += (entry.name for entry in query.narrowed(found))
        if len(first) >= 2 * most:
            first = heapq.nsmallest(most, first)
            last = first[-1]
        if time.monotonic() >= turn_ends:
            await asyncio.sleep(0)
            turn_ends = time.monotonic() + _TURN_SECONDS
    first.sort()
    return first[: query.limit], first[query.limit - 1] if first[query.limit :] else None
