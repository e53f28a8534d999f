"""`/v1/me/usage` and `/v1/me/statements`: what a user, and those below them, used and were charged.

Each field is named here or in a statement's view, so that none of the operator's costs can leak.
"""

import time
from typing import Annotated

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from catalog.schema import Strict
from gateway.accounts.principal import Principal
from gateway.api.me import principal_of
from gateway.api.replies import reply, services_of, timestamp
from gateway.api.time_range import parse_range
from gateway.config.problems import validated
from gateway.config.snapshot import Snapshot, account_entry
from gateway.core.conversation import Json
from gateway.core.errors import invalid
from gateway.core.money import format_usd
from gateway.quota.allowance import anchor_of
from gateway.store.selection import Selection
from gateway.store.summary import reads_rows

GROUPS = ("day", "month", "model", "key", "task", "tag", "user", "plan")
MAX_GROUPS = 20_000  # that can be paged through

_COUNTS = (
    "input_tokens",
    "cached_tokens",
    "cache_write_tokens",
    "output_tokens",
    "reasoning_tokens",
)

Limit = Annotated[int, Field(ge=1, le=1_000)]


class UsageQuery(Strict):
    """Which usage to add up, and how to group it."""

    by: str = "day,model"
    members: bool = False
    since: str | None = None
    until: str | None = None
    limit: Limit = 1_000
    after: Annotated[int, Field(ge=0)] = 0


class NewestFirstQuery(Strict):
    """Paging through statements or packs, newest first."""

    limit: Limit = 100
    after: Annotated[int, Field(ge=0, le=2**31)] = 0


class StatementQuery(Strict):
    """Paging through a statement's members."""

    limit: Limit = 1_000
    after: Annotated[str, Field(max_length=1_000, pattern=r"^[^\x00]*$")] = ""


async def get_usage(request: Request) -> Response:
    services, principal = services_of(request), await principal_of(request)
    query = validated(UsageQuery, dict(request.query_params))
    by = list(dict.fromkeys(name.strip() for name in query.by.split(",") if name.strip()))
    if not set(by) <= set(GROUPS):
        raise invalid("by", f"takes any of {', '.join(GROUPS)}")
    if (end := query.after + query.limit) > MAX_GROUPS:
        raise invalid("after", f"is past {MAX_GROUPS} groups; ask for a shorter span of time")
    snapshot = services.config_store.snapshot
    selection = _selection(snapshot, principal, query)
    async with services.reports.turn(principal.consumer, is_long=query.members or reads_rows(by)):
        found = await services.ledger.summary(selection, by, snapshot.calendar, end + 1)
        [total] = await services.ledger.summary(selection, [], snapshot.calendar) if by else found
    return reply(
        {
            "since": timestamp(selection.since or 0),
            "until": None if selection.until is None else timestamp(selection.until),
            "total": _figures(total, []),
            "data": [_figures(sums, by) for sums in found[query.after : end]],
            "next": end if end < len(found) else None,
        }
    )


async def list_statements(request: Request) -> Response:
    services, principal = services_of(request), await principal_of(request)
    query = validated(NewestFirstQuery, dict(request.query_params))
    async with services.reports.turn(principal.consumer):
        return reply(await services.statements.page(principal.account_id, query.after, query.limit))


async def get_statement(request: Request) -> Response:
    services, principal = services_of(request), await principal_of(request)
    query, start = (
        validated(StatementQuery, dict(request.query_params)),
        request.path_params["start"],
    )
    async with services.reports.turn(principal.consumer):
        return reply(
            await services.statements.one(principal.account_id, start, query.after, query.limit)
        )


def _selection(snapshot: Snapshot, principal: Principal, query: UsageQuery) -> Selection:
    """By account id, so that nothing of an earlier user of the name is in it."""
    since, until = parse_range(query.since, query.until, snapshot.calendar.zone)
    if since is None:
        now, user = time.time(), account_entry(snapshot.entries, principal.account_id)
        last = now if until is None else max(until - 1, 0)
        since = snapshot.calendar.billing_period(anchor_of(snapshot, user, now), last).start
    return Selection(
        user=principal.user,
        generation=principal.generation,
        members=query.members,
        since=since,
        until=until,
    )


def _figures(sums: Json, by: list[str]) -> Json:
    return {
        **{name: sums[name] or None for name in by},
        "requests": sums["counted_requests"],
        **{name: sums[name] for name in _COUNTS},
        "cost_usd": format_usd(sums["cost"]),
    }


ROUTES = [
    Route("/v1/me/usage", get_usage),
    Route("/v1/me/statements", list_statements),
    Route("/v1/me/statements/{start}", get_statement),
]
