"""Who spent most, and on what: the ledger's totals, highest cost first."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Annotated, Literal

from fastapi import Query
from msgspec import structs
from pydantic import BaseModel, Field
from starlette.responses import Response

from gateway.admin.context import Admin
from gateway.admin.csv_export import ALSO_CSV, csv_response
from gateway.admin.paging import IdPageQuery, Page
from gateway.admin.router import admin_router
from gateway.admin.usage import Sums, converted
from gateway.api.replies import timestamp
from gateway.api.time_range import parse_range
from gateway.core.conversation import Json
from gateway.core.errors import invalid
from gateway.core.money import format_usd
from gateway.store.selection import Selection
from gateway.store.tables import MEASURES

MAX_MODELS = 3  # named for each user
MAX_EXPLAINED = 100  # users of one page whose models are named, since each takes a query
_CSV_BATCH = 1_000

router = admin_router()


class SpendingQuery(IdPageQuery):
    """What to rank, among which ledger rows."""

    by: Literal["user", "model", "provider", "plan", "key", "task", "tag"] = "user"
    user: str | None = None
    members: bool = Field(False, description="With `user`, also those who were below them")
    model: str | None = None
    since: str | None = None
    until: str | None = Field(None, description="By default, now")
    format: Literal["json", "csv"] = "json"


class ModelCost(BaseModel):
    """What one user spent on one model."""

    model: str
    cost_usd: str


class _Named(BaseModel):
    name: str | None = Field(description="Null for the rows that have no tag")


class Spender(Sums, _Named):
    """The totals of one user, model or other group."""

    models: list[ModelCost] = Field([], description="With `by=user` alone, the dearest three")


class Spending(Page[Spender]):
    """One page of the ranking, and the totals of all of it."""

    totals: Sums
    count: int = Field(description="Of all the pages")
    until: str = Field(description="Pass it on, so that later pages rank the same rows")


@router.get(
    "/spending", summary="Totals, highest cost first", response_model=Spending, responses=ALSO_CSV
)
async def rank_spending(
    admin: Admin, query: Annotated[SpendingQuery, Query()]
) -> Spending | Response:
    calendar, now = admin.snapshot.calendar, time.time()
    since, until = parse_range(query.since, query.until, calendar.zone)
    until = now if until is None else min(until, now)
    if query.members and query.user is None:
        raise invalid("members", "needs `user`")
    selection = Selection(user=query.user, members=query.members, since=since, until=until)
    ranked = await _ranked(admin, selection, [query.by], query.model)
    if query.format == "csv":
        return csv_response("spending", ["name", *Sums.model_fields], _batches(ranked, query.by))
    end = query.after + query.limit
    page = [_spender(sums, query.by) for sums in ranked[query.after : end]]
    if query.by == "user" and not query.model and not query.members:
        for spender in page[:MAX_EXPLAINED]:
            spender.models = await _models(admin, structs.replace(selection, user=spender.name))
    # Not the sum of the ranking, in which a row counts under each of its tags.
    whole = await _ranked(admin, selection, [], query.model)
    return Spending(
        data=page,
        next=end if end < len(ranked) else None,
        totals=Sums.model_validate(converted(whole[0] if whole else dict.fromkeys(MEASURES, 0))),
        count=len(ranked),
        until=timestamp(until),
    )


async def _ranked(
    admin: Admin, selection: Selection, by: list[str], model: str | None = None
) -> list[Json]:
    """Equal costs stay in the order of their names."""
    by = list(dict.fromkeys([*by, "model"])) if model else by
    groups = await admin.services.ledger.summary(selection, by, admin.snapshot.calendar)
    chosen = (sums for sums in groups if model is None or sums["model"] == model)
    # In a thread, since there may be a group for each of 100,000 users.
    return await asyncio.to_thread(sorted, chosen, key=lambda sums: -sums["cost"])


def _spender(sums: Json, by: str) -> Spender:
    return Spender.model_validate(converted(sums) | {"name": sums[by] or None})


async def _models(admin: Admin, selection: Selection) -> list[ModelCost]:
    dearest = (await _ranked(admin, selection, ["model"]))[:MAX_MODELS]
    return [ModelCost(model=sums["model"], cost_usd=format_usd(sums["cost"])) for sums in dearest]


async def _batches(ranked: list[Json], by: str) -> AsyncIterator[list[Spender]]:
    for start in range(0, len(ranked), _CSV_BATCH):
        yield [_spender(sums, by) for sums in ranked[start : start + _CSV_BATCH]]
