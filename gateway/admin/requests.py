"""Request history: why each request got its model, what it cost, and what was captured of it."""

import re
import time
from functools import partial
from operator import itemgetter
from typing import Annotated, Any, Literal

from fastapi import Query
from pydantic import BaseModel, Field

from gateway.admin.context import Admin, find
from gateway.admin.paging import MAX_ID, NewestFirstQuery, Page, split_page
from gateway.admin.router import admin_router
from gateway.admin.usage import Row
from gateway.api.replies import timestamp
from gateway.api.time_range import parse_range
from gateway.core.conversation import Json
from gateway.core.errors import RequestError, quoted
from gateway.core.money import format_usd
from gateway.core.records import Purpose, Status
from gateway.store.activity import recent_traces
from gateway.store.blobs import CAPTURES
from gateway.store.corrections import merge_corrections
from gateway.store.generations import account_ids
from gateway.store.history import Search
from gateway.store.rebuilt_reports import report_of_rows
from gateway.store.selection import Selection

MAX_CALLS = 1_000

_EXACT_FILTERS = {"user", "model", "status", "trace_id", "captured"}

Milliseconds = int | float  # `float` alone would turn a stored 0 into 0.0

router = admin_router()


class RequestQuery(NewestFirstQuery):
    """Which requests to list."""

    q: str | None = Field(
        None, max_length=200, description="In an id, user, model, error or reason"
    )
    user: str | None = None
    model: str | None = None
    status: Status | Literal["refused"] | None = None
    trace_id: str | None = None
    warning: str | None = None
    downgraded: bool | None = None
    captured: bool | None = None
    since: str | None = None
    until: str | None = None


class TracesQuery(NewestFirstQuery):
    """Whose traces to list."""

    user: str | None = None


class Attempt(BaseModel):
    """One call to a provider that a request made or skipped."""

    model: str
    provider: str
    purpose: Purpose
    outcome: str = Field(description="A status, or the kind of failure")
    start_ms: Milliseconds = Field(description="After the request began")
    duration_ms: Milliseconds
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: str = "0"
    error: str | None = None


class Candidate(BaseModel):
    """What routing predicted of one model's answer."""

    model: str
    quality: float
    cost_usd: str


class Limit(BaseModel):
    """The limit that had no room for a request."""

    account: str = Field(description="The user whose limit it is, who may be an ancestor")
    key_id: str | None = Field(description="If it is a key's")
    text: str
    used: str = Field(description="Of it, before this request")
    window: str
    then: Literal["block", "downgrade"] = Field(description="What became of the request")
    held: bool = Field(description="By running requests, and not spent")
    resets_at: str | None


class Request(BaseModel):
    """One request in the history. It has no text of the prompt or the answer."""

    request_id: str
    trace_id: str | None
    started_at: str
    path: str
    status: Status | Literal["refused"]
    http_status: int
    error: str | None
    refusal: str | None = Field(None, description="The message, unless it may quote the prompt")
    limit: Limit | None = None
    user: str | None
    key_id: str | None
    plan: str | None
    requested_model: str | None
    model: str | None
    own_key: bool
    downgraded_from: str | None
    task: str | None
    reason: str | None
    candidates: list[Candidate] = Field([], description="On a `task` route; best first")
    stream: bool
    input_tokens: int
    output_tokens: int
    cost_usd: str
    duration_ms: Milliseconds
    first_output_ms: Milliseconds | None
    overhead_ms: Milliseconds
    warnings: dict[str, str] = Field(description="Each code with its detail")
    attempts: list[Attempt]
    captured: bool


class ToolCall(BaseModel):
    """A tool call in a captured answer."""

    id: str
    name: str
    arguments: str


class Answer(BaseModel):
    """A captured answer."""

    text: str
    reasoning: str
    tool_calls: list[ToolCall]
    finish_reason: str | None


class CapturedCall(BaseModel):
    """What one call sent to a provider, and what came back."""

    step: int
    model: str
    provider: str
    purpose: Purpose
    outcome: str
    path: str
    request: str | None = Field(description="The body as it was sent; null if too large to keep")
    answer: Answer | None = Field(description="Before any repair; null if there was none")


class Capture(BaseModel):
    """The captured content of a request."""

    path: str
    headers: dict[str, str] = Field(description="The client's x-tallygate-* headers")
    body: dict[str, Any] | None = Field(description="The client's; null if too large to keep")
    answer: Answer | None = Field(description="As the client got it")
    calls: list[CapturedCall]


class RequestDetail(Request):
    """A request, with its ledger rows and its capture."""

    from_ledger: bool = Field(description="The history lacks it, so this is what its rows say")
    ledger: list[Row]
    capture: Capture | None


class Trace(BaseModel):
    """The totals of the requests that share a trace id."""

    trace_id: str
    user: str
    started_at: str
    duration_ms: int
    steps: int
    models: list[str]
    input_tokens: int
    output_tokens: int
    cost_usd: str


class Erased(BaseModel):
    """How many captures were erased."""

    erased: int


@router.get("/requests", summary="Request history, newest first")
async def list_requests(admin: Admin, query: Annotated[RequestQuery, Query()]) -> Page[Request]:
    since, until = parse_range(query.since, query.until, admin.snapshot.calendar.zone)
    search = Search(
        equal=query.model_dump(include=_EXACT_FILTERS, exclude_none=True),
        text=query.q,
        in_causes=admin.operator.role == "admin",  # the others are not shown them
        warning=query.warning,
        downgraded=query.downgraded,
        since=since,
        until=until,
    )
    found = await _search(admin, search, query.before, query.limit + 1)
    rows, cursor = split_page(found, query.limit, itemgetter(0))
    reports = sorted((report for _, report in rows), key=lambda report: -report["started_at"])
    # A capture may have expired or been erased since the report was written.
    wanted = [
        (_account_id(report), report["request_id"]) for report in reports if report["captured"]
    ]
    present = await admin.services.blobs.present(CAPTURES, wanted)
    requests = [Request(**_fields(report, report["request_id"] in present)) for report in reports]
    matching = [request for request in requests if request.captured or not query.captured]
    return Page[Request](data=matching, next=cursor)


@router.get("/requests/{name}", summary="One request in full")
async def get_request(admin: Admin, name: str) -> RequestDetail:
    services, found = admin.services, []
    # A request id begins with its time in milliseconds, which narrows the search.
    if stamp := re.fullmatch(r"req_([0-9a-f]{12})[0-9a-f]+", name):
        began = int(stamp[1], 16) / 1000
        search = Search(equal={"request_id": name}, since=began - 60, until=began + 60)
        found = await _search(admin, search, MAX_ID, 1)
    rows = await services.ledger.rows(Selection(request_id=name), 0, MAX_CALLS) if stamp else []
    report = found[0][1] if found else None
    accounts = [_account_id(report)] if report else [row.payers[0] for row in rows]
    captures = await services.blobs.get(CAPTURES, accounts[0], [name]) if accounts else {}
    report = report or _within_history(admin, captures.get(name, {}).get("report"))
    if not (report or rows):
        raise RequestError(404, "not_found", f"The history has no request {quoted(name)}.")
    rows, capture = merge_corrections(rows), captures.get(name) if report else None
    return RequestDetail(
        **_fields(report or report_of_rows(rows), captured=bool(capture)),
        from_ledger=not report,
        ledger=[Row.of(row) for row in rows],
        capture=capture,
    )


@router.get("/traces", summary="Agent tasks, newest first")
async def list_traces(admin: Admin, query: Annotated[TracesQuery, Query()]) -> Page[Trace]:
    read = partial(recent_traces, user=query.user, before=query.before, limit=query.limit + 1)
    found = await admin.services.database.read(read)
    traces, cursor = split_page(found, query.limit, itemgetter("id"))
    return Page[Trace](data=[_trace(sums) for sums in traces], next=cursor)


@router.delete("/users/{name:path}/captures", summary="Erase a user's captures")
async def erase_captures(admin: Admin, name: str) -> Erased:
    await admin.services.recorder.write()
    erased = 0
    # An earlier user of the name who left the file may have left captures too.
    for user in await admin.services.database.read(partial(account_ids, name=name)):
        erased += await admin.services.blobs.erase(user, CAPTURES)
    if not erased:
        find(admin.snapshot.entries, "users", name)  # a mistyped name gets a 404, not a count of 0
    return Erased(erased=erased)


async def _search(admin: Admin, search: Search, before: int, limit: int) -> list[tuple[int, Json]]:
    await admin.services.recorder.catch_up()
    return await admin.services.recorder.history.find(search, before, limit)


def _within_history(admin: Admin, report: Json | None) -> Json | None:
    """A capture's own copy of its report, if only newer requests pushed that out of the history."""
    settings = admin.snapshot.settings
    oldest = time.time() - settings.history_days * 86_400
    return (
        report if report and settings.history_requests and report["started_at"] > oldest else None
    )


def _account_id(report: Json) -> str:
    """A report from before account ids has only the name, which was then the id."""
    return report.get("account_id") or report["user"] or ""


def _fields(report: Json, captured: bool) -> Json:
    return report | {"started_at": timestamp(report["started_at"]), "captured": captured}


def _trace(sums: Json) -> Trace:
    return Trace(
        **sums,
        started_at=timestamp(sums["began"] / 1e6),
        duration_ms=(sums["ended"] - sums["began"]) // 1000,
        cost_usd=format_usd(sums["cost"]),
    )
