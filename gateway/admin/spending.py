"""Who spent most, and on what: the ledger's totals, highest cost first."""

import time
from collections import defaultdict
from functools import partial
from typing import Annotated, Literal

from fastapi import Query
from pydantic import BaseModel, Field
from starlette.responses import Response

from gateway.admin.context import Admin
from gateway.admin.csv_export import ALSO_CSV, csv_response, in_batches
from gateway.admin.paging import IdPageQuery, Page
from gateway.admin.router import admin_router
from gateway.admin.usage import Sums, converted
from gateway.api.replies import timestamp
from gateway.api.time_range import parse_range
from gateway.core.conversation import Json
from gateway.core.errors import invalid
from gateway.core.money import format_usd
from gateway.store.ranking import Ranking, rank
from gateway.store.selection import Selection

MAX_MODELS = 3  # named for each user
MAX_EXPLAINED = 100  # users of one page whose models are named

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

    models: list[ModelCost] = Field(
        [], description="With `by=user` and no `model`, the dearest three"
    )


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
    only = {"model": [query.model]} if query.model else {}

    async def ranked(
        by: list[str], only: dict[str, list[str]], after: int = 0, most: int | None = None
    ) -> Ranking:
        rows = partial(rank, selection=selection, calendar=calendar, by=by, only=only)
        return await admin.services.database.read(partial(rows, after=after, most=most))

    if query.format == "csv":
        every = (await ranked([query.by], only)).groups
        lines = in_batches(_named(sums, query.by) for sums in every)
        return csv_response("spending", ["name", *Sums.model_fields], lines)
    groups, count = await ranked([query.by], only, query.after, query.limit)
    page = [Spender.model_validate(_named(sums, query.by)) for sums in groups]
    if groups and query.by == "user" and not query.model:
        users = [sums["user"] for sums in groups[:MAX_EXPLAINED]]
        _name_models(page, await ranked(["user", "model"], {"user": users}))
    # Not the sum of the ranking, in which a row counts under each of its tags.
    [whole] = (await ranked([], only)).groups
    end = query.after + query.limit
    return Spending(
        data=page,
        next=end if end < count else None,
        totals=Sums.model_validate(converted(whole)),
        count=count,
        until=timestamp(until),
    )


def _named(sums: Json, by: str) -> Json:
    return converted(sums) | {"name": sums[by] or None}


def _name_models(page: list[Spender], ranking: Ranking) -> None:
    models: defaultdict[str | None, list[Json]] = defaultdict(list)
    for sums in ranking.groups:
        models[sums["user"] or None].append(sums)
    for spender in page:
        spender.models = [
            ModelCost(model=sums["model"], cost_usd=format_usd(sums["cost"]))
            for sums in models[spender.name][:MAX_MODELS]
        ]
