"""The ledger: its rows, their totals, and the rows of one trace."""

from collections.abc import AsyncIterator
from operator import attrgetter
from typing import Annotated, Literal, Self

from fastapi import Query
from pydantic import BaseModel, Field, SerializerFunctionWrapHandler, model_serializer
from starlette.responses import Response

from catalog.schema import Strict
from gateway.admin.context import Admin
from gateway.admin.csv_export import ALSO_CSV, csv_response, in_batches
from gateway.admin.paging import IdPageQuery, Page, split_page
from gateway.admin.router import admin_router
from gateway.api.replies import timestamp
from gateway.api.time_range import parse_range
from gateway.core.account_ids import split_id
from gateway.core.conversation import Json
from gateway.core.draws import draws_of
from gateway.core.errors import RequestError, invalid, quoted
from gateway.core.money import format_usd
from gateway.core.records import LedgerRow, Purpose, Status
from gateway.core.tags import split_tags
from gateway.store.corrections import merge_corrections
from gateway.store.selection import Selection
from gateway.store.summary import GROUPS

MAX_TRACE_STEPS = 1_000
MAX_GROUPS = 2**63 - 1  # the largest value of SQL's LIMIT
_CSV_BATCH = 1_000
_SAVINGS = "What the prompt cache took off the provider's cost, less the surcharge for writes"

router = admin_router()


class UsageQuery(IdPageQuery):
    """Which ledger rows to return, and in what format."""

    user: str | None = None
    members: bool = Field(False, description="Also those who were below the user at the time")
    request_id: str | None = None
    trace_id: str | None = None
    since: str | None = None
    until: str | None = None
    format: Literal["json", "csv"] = "json"


class SummaryQuery(UsageQuery):
    """Which ledger rows to add up, and how to group them."""

    by: str = Field("", description=f"Any of {', '.join(GROUPS)}, separated by commas")


class TraceQuery(Strict):
    """Whose trace to return, since two users may choose the same id."""

    user: str | None = None


class Paid(BaseModel):
    """What one pack paid of a call."""

    user: str
    id: str
    usd: str
    tokens: int

    def __str__(self) -> str:
        """For a CSV's cell."""
        return f"{self.user}/{self.id}"


class Row(BaseModel):
    """A ledger row: one call to a provider."""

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
    is_correction: bool = Field(description="Its amounts are differences from an earlier row")
    cache_savings_usd: str = Field(description=_SAVINGS)
    audio_seconds: int
    characters: int
    searches: int
    images: int
    tags: list[str]
    provider_request_id: str | None
    currency: str | None = Field(description="Of the plan; null for dollars, as are the next two")
    exchange_rate: str | None
    currency_cost: str | None
    provider_currency: str | None = Field(description="Of the model's price")
    provider_exchange_rate: str | None
    pack_usd: str
    pack_tokens: int
    packs: list[Paid]

    @classmethod
    def of(cls, row: LedgerRow) -> Self:
        draws = draws_of(row.packs)
        converted = {
            "created_at": timestamp(row.created_at / 1e6),
            "started_at": timestamp(row.started_at / 1e6),
            "cost_usd": format_usd(row.cost),
            "provider_cost_usd": format_usd(row.provider_cost),
            "cache_savings_usd": format_usd(row.cache_discount - row.cache_surcharge),
            "pack_usd": format_usd(sum(draw.usd for draw in draws)),
            "pack_tokens": sum(draw.tokens for draw in draws),
            "packs": [
                Paid(user=split_id(d.account)[0], id=d.pack, usd=format_usd(d.usd), tokens=d.tokens)
                for d in draws
            ],
            "tags": split_tags(row.tags),
            "exchange_rate": row.currency and format_usd(row.exchange_rate),
            "currency_cost": row.currency and format_usd(row.currency_cost),
            "provider_exchange_rate": row.provider_currency
            and format_usd(row.provider_exchange_rate),
        }
        stored = {name: getattr(row, name) for name in cls.model_fields if name not in converted}
        return cls.model_validate(stored | converted)


class Sums(BaseModel):
    """The totals of some ledger rows."""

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
    cache_hit_rate: float = Field(description="The share of input tokens that were cached")
    cache_savings_usd: str = Field(description=_SAVINGS)


class Group(Sums):
    """The totals of one group, after the keys that `by` names."""

    day: str | None = None
    user: str | None = None
    model: str | None = None
    provider: str | None = None
    plan: str | None = None
    month: str | None = None
    key: str | None = None
    task: str | None = None
    tag: str | None = Field(None, description="A request counts under each of its tags, or null")
    _by: list[str]

    @classmethod
    def of(cls, sums: Json, by: list[str]) -> Self:
        group = cls.model_validate(converted(sums) | {"tag": sums.get("tag") or None})
        group._by = by
        return group

    @model_serializer(mode="wrap")
    def _in_requested_order(self, serialize: SerializerFunctionWrapHandler) -> Json:
        fields = serialize(self)
        return {name: fields[name] for name in (*self._by, *Sums.model_fields)}


class _TraceId(BaseModel):
    trace_id: str


class TraceDetail(Sums, _TraceId):
    """One trace: its totals, and its first steps."""

    duration_ms: int
    steps: list[Row]
    next: int | None = Field(description="Pass it to /usage as `after` for the remaining steps")


@router.get("/usage", summary="Ledger rows", response_model=Page[Row], responses=ALSO_CSV)
async def list_usage(admin: Admin, query: Annotated[UsageQuery, Query()]) -> Page[Row] | Response:
    selection = _selection(admin, query)
    if query.format == "csv":
        return csv_response("usage", list(Row.model_fields), _batches(admin, query, selection))
    found = await admin.services.ledger.rows(selection, query.after, query.limit + 1)
    rows, cursor = split_page(found, query.limit, attrgetter("id"))
    return Page[Row](data=[Row.of(row) for row in rows], next=cursor)


@router.get("/usage/summary", summary="Totals", response_model=Page[Group], responses=ALSO_CSV)
async def summarise_usage(
    admin: Admin, query: Annotated[SummaryQuery, Query()]
) -> Page[Group] | Response:
    by = list(dict.fromkeys(name.strip() for name in query.by.split(",") if name.strip()))
    if not set(by) <= set(GROUPS):
        raise invalid("by", f"takes any of {', '.join(GROUPS)}")
    selection, end = _selection(admin, query), query.after + query.limit
    most = None if query.format == "csv" else min(end + 1, MAX_GROUPS)
    found = await admin.services.ledger.summary(selection, by, admin.snapshot.calendar, most)
    if query.format == "csv":
        return csv_response("summary", [*by, *Sums.model_fields], _group_batches(found, by))
    groups = [Group.of(sums, by) for sums in found[query.after : end]]
    return Page[Group](data=groups, next=end if end < len(found) else None)


@router.get("/traces/{name:path}", summary="One agent task")
async def get_trace(admin: Admin, name: str, query: Annotated[TraceQuery, Query()]) -> TraceDetail:
    ledger, selection = admin.services.ledger, Selection(trace_id=name, user=query.user)
    rows = await ledger.rows(selection, 0, MAX_TRACE_STEPS + 1)
    if not rows:
        raise RequestError(404, "not_found", f"The ledger has no trace {quoted(name)}.")
    [sums] = await ledger.summary(selection, [], admin.snapshot.calendar)
    began = min(row.started_at for row in rows) // 1000
    ended = max(row.started_at // 1000 + row.duration_ms for row in rows)
    steps, cursor = split_page(rows, MAX_TRACE_STEPS, attrgetter("id"))
    return TraceDetail(
        trace_id=name,
        **converted(sums),
        duration_ms=ended - began,
        steps=sorted(map(Row.of, merge_corrections(steps)), key=attrgetter("started_at")),
        next=cursor,
    )


def converted(sums: Json) -> Json:
    cached, read = sums["cached_tokens"], sums["input_tokens"]  # corrections may make them negative
    return sums | {
        "requests": sums["counted_requests"],
        "cost_usd": format_usd(sums["cost"]),
        "provider_cost_usd": format_usd(sums["provider_cost"]),
        "cache_hit_rate": round(cached / read, 4) if 0 < cached <= read else 0.0,
        "cache_savings_usd": format_usd(sums["cache_discount"] - sums["cache_surcharge"]),
    }


def _selection(admin: Admin, query: UsageQuery) -> Selection:
    since, until = parse_range(query.since, query.until, admin.snapshot.calendar.zone)
    if query.members and query.user is None:
        raise invalid("members", "needs `user`")
    return Selection(
        user=query.user,
        members=query.members,
        request_id=query.request_id,
        trace_id=query.trace_id,
        since=since,
        until=until,
    )


async def _batches(
    admin: Admin, query: UsageQuery, selection: Selection
) -> AsyncIterator[list[Row]]:
    """Every row, unless the query gives a limit."""
    limited, after = "limit" in query.model_fields_set, query.after
    size = query.limit if limited else _CSV_BATCH
    while rows := await admin.services.ledger.rows(selection, after, size):
        yield [Row.of(row) for row in rows]
        if limited:
            return
        after = rows[-1].id


async def _group_batches(found: list[Json], by: list[str]) -> AsyncIterator[list[Group]]:
    async for some in in_batches(found):
        yield [Group.of(sums, by) for sums in some]
