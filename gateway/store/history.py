"""The reports of recent requests.

A row holds a page of them, about a second's worth, as JSON: a row and its indexes for each
request would cost more than all the rest of the record-keeping. Requests with no valid key have
pages and a bound of their own, so that they cannot push real ones out.
"""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from functools import partial

from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, delete, func, insert, select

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
    *("model", "requested_model", "error", "reason"),
)

log = logging.getLogger(__name__)


class Search(Struct, kw_only=True):
    equal: dict[str, str | bool] = {}  # fields of a report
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
            and (self.text is None or self.text.lower() in _searched(report))
        )

    def pages(self) -> Iterator[ColumnElement[bool]]:
        """Conditions that let the database pass over most pages with no match."""
        marks = [codec.encode_text({name: value})[1:-1] for name, value in self.equal.items()]
        if self.downgraded:
            marks.append('"downgraded_from":"')
        for mark in marks:
            if mark.isascii():  # other text has two spellings in JSON
                yield history.c.reports.contains(mark, autoescape=True)
        for text in (self.text, self.warning):
            if text and text.isascii():
                yield history.c.reports.ilike(f"%{_literal(text)}%", escape="/")
        if self.since is not None:
            yield history.c.latest >= int(self.since)
        if self.until is not None:
            yield history.c.earliest <= int(self.until)


class History:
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
        reports, keyless, snapshot = self._waiting[:], list(self._keyless), self._snapshot()
        if not reports and not keyless:
            return
        self._keyless.clear()
        # Made here, so that the lock on the database is not held while they are.
        parts = [keyless, *(reports[at : at + PAGE] for at in range(0, len(reports), PAGE))]
        pages = [_page(part) for part in parts if part and snapshot.settings.history_requests]

        def change(connection: Connection) -> None:
            for page in pages:
                total = _total(connection, page["keyless"]) + page["total"]
                connection.execute(insert(history), page | {"total": total})

        await self._database.write(change)
        del self._waiting[: len(reports)]
        self._counts.update(tallies.of_requests(reports))

    async def tally(self) -> None:
        """Apart from `write` and less often, since it costs the same for few requests as many."""
        if counts := self._counts:
            zone = self._snapshot().calendar.zone
            await self._database.write(partial(tallies.add, by_minute=counts, zone=zone))
            self._counts = Counter()

    async def find(self, search: Search, before: int, limit: int) -> list[tuple[int, Json]]:
        """Reports and their places, the last to end first."""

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
        for keyless, most in ((False, settings.history_requests), (True, MAX_KEYLESS)):
            unwanted = partial(_unwanted, keyless=keyless, most=most, oldest=oldest)
            while numbers := await self._database.read(unwanted):
                await self._database.write(partial(_delete, numbers=numbers))


def _searched(report: Json) -> str:
    causes = (attempt.get("error") for attempt in report["attempts"])
    return "\n".join(filter(None, (*map(report.get, _SEARCHED), *causes))).lower()


def _literal(text: str) -> str:
    """As JSON spells it, with nothing that LIKE would take for a wildcard."""
    return codec.encode_text(text)[1:-1].translate({ord(mark): f"/{mark}" for mark in "/%_"})


def _page(reports: list[RequestReport]) -> Json:
    starts = [report.started_at for report in reports]
    return {
        "keyless": reports[0].user is None,
        "total": len(reports),
        "earliest": int(min(starts)),
        "latest": int(max(starts)),
        "reports": codec.encode_text(reports),
    }


def _total(connection: Connection, keyless: bool) -> int:
    highest = select(func.max(history.c.total)).where(history.c.keyless == keyless)
    return connection.scalar(highest) or 0


def _unwanted(connection: Connection, keyless: bool, most: int, oldest: int) -> list[int]:
    surplus = _total(connection, keyless) - most
    pages = select(history.c.id, history.c.total, history.c.latest)
    first = pages.where(history.c.keyless == keyless).order_by(history.c.total).limit(PRUNE_PAGES)
    found = connection.execute(first)
    return [number for number, total, latest in found if total <= surplus or latest < oldest]


def _delete(connection: Connection, numbers: list[int]) -> None:
    connection.execute(delete(history).where(history.c.id.in_(numbers)))
