"""The ledger: its rows, their sums, and one agent task's."""

import csv
import io
import re
from collections.abc import AsyncIterator, Iterable, Sequence
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel
from starlette.responses import Response, StreamingResponse

from catalog.schema import Strict
from gateway.admin.endpoint import AdminCall, Endpoint, NumberedPage, page_of
from gateway.api.replies import timestamp
from gateway.core.conversation import Json
from gateway.core.errors import RequestError, invalid, quoted
from gateway.core.money import format_usd
from gateway.core.records import LedgerRow, Purpose, Status
from gateway.store.selection import Selection
from gateway.store.tables import GROUPED

MAX_TRACE_STEPS = 1_000
MAX_GROUPS = 2**63 - 1  # the most that SQL's LIMIT takes
_CSV_BATCH = 1_000


class UsageQuery(NumberedPage):
    user: str | None = None
    request_id: str | None = None
    trace_id: str | None = None
    since: str | None = None
    until: str | None = None
    format: Literal["json", "csv"] = "json"


class SummaryQuery(UsageQuery):
    by: str = ""


class TraceQuery(Strict):
    user: str | None = None


class Row(BaseModel):
    id: int
    request_id: str
    trace_id: str | None
    created_at: str
    user: str
    key_id: str
    plan: str
    requested_model: str
    downgraded_from: str | None
    model: str
    provider: str
    task: str
    status: Status
    input_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    output_tokens: int
    reasoning_tokens: int
    cost_usd: str
    provider_cost_usd: str
    estimated: bool
    purpose: Purpose
    own_key: bool
    started_at: str
    duration_ms: int


class Sums(BaseModel):
    requests: int
    calls: int
    downgrades: int
    input_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    output_tokens: int
    reasoning_tokens: int
    cost_usd: str
    provider_cost_usd: str


async def list_usage(call: AdminCall) -> Json | Response:
    query, selection = call.query, _selection(call)
    if query.format == "csv":
        return _csv("usage", list(Row.model_fields), _all_rows(call, selection))
    rows = await call.services.ledger.rows(selection, query.after, query.limit + 1)
    return page_of([show_row(row) for row in rows], query.limit)


async def summarise(call: AdminCall) -> Json | Response:
    query = call.query
    by = list(dict.fromkeys(name.strip() for name in query.by.split(",") if name.strip()))
    if not set(by) <= set(GROUPED):
        raise invalid("by", f"takes any of {', '.join(GROUPED)}")
    end = query.after + query.limit
    most = None if query.format == "csv" else min(end + 1, MAX_GROUPS)
    found = await call.services.ledger.summary(_selection(call), by, call.snapshot.calendar, most)
    if query.format == "csv":
        return _csv("summary", [*by, *Sums.model_fields], _once([_sums(s, by) for s in found]))
    shown = [_sums(sums, by) for sums in found[query.after : end]]
    return {"data": shown, "next": end if end < len(found) else None}


async def get_trace(call: AdminCall) -> Json:
    ledger, selection = call.services.ledger, Selection(trace_id=call.name, user=call.query.user)
    rows = await ledger.rows(selection, 0, MAX_TRACE_STEPS + 1)
    if not rows:
        raise RequestError(404, "not_found", f"The ledger has no trace {quoted(call.name)}.")
    [sums] = await ledger.summary(selection, [], call.snapshot.calendar)
    began = min(row.started_at for row in rows) // 1000
    ended = max(row.started_at // 1000 + row.duration_ms for row in rows)
    steps = page_of([show_row(row) for row in rows], MAX_TRACE_STEPS)
    return {
        "trace_id": call.name,
        **_sums(sums, []),
        "duration_ms": ended - began,
        "steps": sorted(steps["data"], key=lambda step: step["started_at"]),
        "next": steps["next"],  # the rest are at /usage
    }


def show_row(row: LedgerRow) -> Json:
    converted = {
        "created_at": timestamp(row.created_at / 1e6),
        "started_at": timestamp(row.started_at / 1e6),
        "cost_usd": format_usd(row.cost),
        "provider_cost_usd": format_usd(row.provider_cost),
    }
    return {name: converted.get(name) or getattr(row, name) for name in Row.model_fields}


def _sums(sums: Json, by: Sequence[str]) -> Json:
    shown = sums | {
        "requests": sums["counted_requests"],
        "cost_usd": format_usd(sums["cost"]),
        "provider_cost_usd": format_usd(sums["provider_cost"]),
    }
    return {name: shown[name] for name in (*by, *Sums.model_fields)}


def _selection(call: AdminCall) -> Selection:
    query = call.query
    since, until = (moment_of(call, name) for name in ("since", "until"))
    return Selection(
        user=query.user,
        request_id=query.request_id,
        trace_id=query.trace_id,
        since=since,
        until=until,
    )


def moment_of(call: AdminCall, name: str) -> float | None:
    """A date or a time with no offset is in the configured time zone."""
    text = getattr(call.query, name)
    if text is None:
        return None
    if re.fullmatch(r"(0|[0-9]{9,10})(\.[0-9]+)?", text):
        return float(text)
    try:
        # An unescaped `+` in a URL arrives as a space.
        moment = datetime.fromisoformat(re.sub(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)", r"\1+", text))
    except ValueError:
        raise invalid(name, "must be an ISO 8601 date or time, or Unix seconds") from None
    moment = moment.replace(year=min(max(moment.year, 1972), 9996))
    return moment.replace(tzinfo=moment.tzinfo or call.snapshot.calendar.zone).timestamp()


async def _all_rows(call: AdminCall, selection: Selection) -> AsyncIterator[list[Json]]:
    """An export is whole, unless a limit was asked for."""
    limited, after = "limit" in call.query.model_fields_set, call.query.after
    while rows := await call.services.ledger.rows(
        selection, after, call.query.limit if limited else _CSV_BATCH
    ):
        yield [show_row(row) for row in rows]
        if limited:
            return
        after = rows[-1].id


async def _once(rows: list[Json]) -> AsyncIterator[list[Json]]:
    yield rows


def _csv(name: str, columns: list[str], batches: AsyncIterator[list[Json]]) -> Response:
    def lines(rows: Iterable[Iterable[Any]]) -> bytes:
        text = io.StringIO()
        csv.writer(text).writerows(map(_cell, row) for row in rows)
        return text.getvalue().encode()

    async def body() -> AsyncIterator[bytes]:
        yield "\ufeff".encode() + lines([columns])  # without the mark, Excel guesses the encoding
        async for rows in batches:
            yield lines(row.values() for row in rows)

    headers = {
        "cache-control": "no-store",
        "content-disposition": f'attachment; filename="{name}.csv"',
    }
    return StreamingResponse(body(), headers=headers, media_type="text/csv")


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula."""
    if type(value) is bool:
        return str(value).lower()
    return f"'{value}" if type(value) is str and value.lstrip()[:1] in tuple("=+-@") else value


ENDPOINTS = [
    Endpoint(
        "GET", "/usage", "Ledger rows, as settled", list_usage, UsageQuery, answer=Row, listed=True
    ),
    Endpoint("GET", "/usage/summary", "Totals", summarise, SummaryQuery, answer=Sums, listed=True),
    Endpoint("GET", "/traces/{name:path}", "One agent task", get_trace, TraceQuery, answer=Sums),
]
