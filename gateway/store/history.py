"""The reports of recent requests.

A row contains a page of them, at most a second's worth, as JSON: a row and its indexes for each
request would cost more than all the rest of the record-keeping. Requests with no valid key have
pages and a bound of their own, so that they cannot push real ones out.
"""

import asyncio
import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from functools import partial

from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, insert, select

from gateway.config.snapshot import Snapshot
from gateway.core import codec
from gateway.core.conversation import Json
from gateway.core.records import RequestReport
from gateway.store import tallies
from gateway.store.database import Database
from gateway.store.tables import history

PAGE = 500
MAX_WAITING = 50_000
MAX_KEYLESS = 1_000
PRUNE_PAGES = 200  # in one transaction

_SEARCHED = (
    *("request_id", "trace_id", "key_id", "user"),
    *("model", "requested_model", "error", "refusal", "reason"),
)

_OF_ITS_KIND = history.c.keyless == bindparam("kind")
_TOTAL = (
    select(func.coalesce(func.max(history.c.total), 0))
    .where(_OF_ITS_KIND)
    .correlate(None)
    .scalar_subquery()
)
_ADD_PAGE = (
    insert(history).values(keyless=bindparam("kind"), total=_TOTAL + bindparam("count")).inline()
)
_OLDEST_PAGES = (
    select(history.c.id, _TOTAL - history.c.total, history.c.latest)
    .where(_OF_ITS_KIND)
    .order_by(history.c.total)
    .limit(PRUNE_PAGES)
)

log = logging.getLogger(__name__)


class Search(Struct, kw_only=True):
    """Filters on request reports, all of which must match."""

    equal: dict[str, str | bool] = {}  # fields of a report
    in_causes: bool = True  # whether `text` is looked for in providers' own words too
    text: str | None = None
    warning: str | None = None
    downgraded: bool | None = None
    since: float | None = None
    until: float | None = None

    def matches(self, report: Json) -> bool:
        return (
            self.equal.items() <= report.items()
            and (self.warning is None or self.warning in report["warnings"])
            and self.downgraded in (None, bool(report["downgraded_from"]))
            and (self.since is None or report["started_at"] >= self.since)
            and (self.until is None or report["started_at"] < self.until)
            and (self.text is None or self.text.lower() in _searched(report, self.in_causes))
        )

    def pages(self) -> Iterator[ColumnElement[bool]]:
        """Conditions that let the database skip most pages with no match."""
        fragments = [codec.encode_text({name: value})[1:-1] for name, value in self.equal.items()]
        if self.downgraded:
            fragments.append('"downgraded_from":"')
        for fragment in fragments:
            if fragment.isascii():  # other text has two spellings in JSON
                yield history.c.reports.contains(fragment, autoescape=True)
        for text in (self.text, self.warning):
            if text and text.isascii():
                yield history.c.reports.ilike(f"%{_literal(text)}%", escape="/")
        if self.since is not None:
            yield history.c.latest >= int(self.since)
        if self.until is not None:
            yield history.c.earliest <= int(self.until)


class History:
    """Buffers request reports, writes them in pages, and searches them."""

    def __init__(self, database: Database, snapshot: Callable[[], Snapshot]) -> None:
        self._database = database
        self._snapshot = snapshot
        self._waiting: list[RequestReport] = []
        self._keyless: deque[RequestReport] = deque(maxlen=PAGE)
        self._counts: tallies.Counts = Counter()  # of reports that are written
        self._dropped = 0

    def add(self, report: RequestReport) -> None:
        if report.user is None:
            self._keyless.append(report)
        elif len(self._waiting) < MAX_WAITING:
            self._waiting.append(report)
        else:
            self._dropped += 1

    async def write(self) -> None:
        """One call at a time. If it fails, the reports wait for the next."""
        if self._dropped:
            log.warning("The history is behind, and misses %d requests.", self._dropped)
            self._dropped = 0
        waiting, keyless = self._waiting[:], list(self._keyless)
        self._keyless.clear()
        is_kept = self._snapshot().settings.history_requests > 0
        pages = [_page(keyless)] if keyless and is_kept else []
        counts: tallies.Counts = Counter()
        for at in range(0, len(waiting), PAGE):
            reports = waiting[at : at + PAGE]
            if is_kept:
                pages.append(_page(reports))
            tallies.count_requests(counts, reports)
            await asyncio.sleep(0)  # so that no request waits for more than a page
        if pages:
            await self._database.write(lambda connection: connection.execute(_ADD_PAGE, pages))
        del self._waiting[: len(waiting)]
        self._counts.update(counts)

    async def tally(self) -> None:
        """Less frequent than `write`, since it costs the same for few requests as many."""
        if self._counts:
            rows = tallies.rows_of(self._counts, self._snapshot().calendar.zone)
            await self._database.write(partial(tallies.add, rows=rows))
            self._counts = Counter()

    async def find(self, search: Search, before: int, limit: int) -> list[tuple[int, Json]]:
        """Reports and their positions, newest first."""

        def query(connection: Connection) -> list[tuple[int, Json]]:
            found = []
            pages = select(history.c.id, history.c.reports).where(*search.pages())
            newest = before // PAGE
            # A few at a time, since a driver may fetch all that a query gives.
            while some := connection.execute(
                pages.where(history.c.id <= newest).order_by(history.c.id.desc()).limit(16)
            ).all():
                for number, text in some:
                    for place, report in reversed([*enumerate(codec.decode(text), number * PAGE)]):
                        if place < before and search.matches(report):
                            found.append((place, report))
                    if len(found) >= limit:
                        return found[:limit]
                newest = some[-1].id - 1
            return found

        return await self._database.read(query)

    async def sweep(self) -> None:
        settings = self._snapshot().settings
        oldest = int(time.time() - settings.history_days * 86_400)
        kept = settings.history_requests
        for keyless, most in ((False, kept), (True, MAX_KEYLESS if kept else 0)):
            expired = partial(_expired, keyless=keyless, most=most, oldest=oldest)
            while numbers := await self._database.read(expired):
                await self._database.execute(delete(history).where(history.c.id.in_(numbers)))


def _searched(report: Json, in_causes: bool) -> str:
    causes = (attempt.get("error") for attempt in report["attempts"] if in_causes)
    return "\n".join(filter(None, (*map(report.get, _SEARCHED), *causes))).lower()


def _literal(text: str) -> str:
    """As JSON spells it, with nothing that LIKE would take for a wildcard."""
    return codec.encode_text(text)[1:-1].translate({ord(mark): f"/{mark}" for mark in "/%_"})


def _page(reports: list[RequestReport]) -> Json:
    starts = [report.started_at for report in reports]
    return {
        "kind": reports[0].user is None,
        "count": len(reports),
        "earliest": int(min(starts)),
        "latest": int(max(starts)),
        "reports": codec.encode_text(reports),
    }


def _expired(connection: Connection, keyless: bool, most: int, oldest: int) -> list[int]:
    found = connection.execute(_OLDEST_PAGES, {"kind": keyless}).all()
    return [number for number, newer, latest in found if newer >= most or latest < oldest]
