"""The overview of a time range: spend, savings, errors, latency, providers and limits."""

import asyncio
import time
from bisect import bisect
from collections import Counter, defaultdict
from decimal import Decimal
from functools import partial
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from fastapi import Query
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from catalog.schema import Strict
from gateway.accounts.principal import on_behalf_of
from gateway.admin.context import Admin
from gateway.admin.router import admin_router
from gateway.api.me import quota_report
from gateway.api.replies import timestamp
from gateway.api.time_range import parse_range
from gateway.config.models import Provider
from gateway.core.conversation import Json
from gateway.core.errors import invalid
from gateway.core.money import format_usd
from gateway.store import tallies
from gateway.store.activity import busy_users
from gateway.store.rollup import BASELINE
from gateway.store.tallies import DAY, HOUR, KEPT_SECONDS, MINUTE

MAX_BUCKETS = 200  # of minutes or hours; days go as far back as they are kept
NEAR_LIMIT_SHARE = 0.5
MAX_NEAR_LIMITS = 20

Sums = Counter[str]  # by the name of a tally

router = admin_router()


class OverviewQuery(Strict):
    """The time range to report on."""

    since: str | None = Field(None, description="By default, a day before `until`")
    until: str | None = Field(None, description="By default, now")
    bucket: Literal["day"] | None = Field(None, description="By default, the finest that suits")


class Clock(BaseModel):
    """The gateway's time, and the zone in which its days begin."""

    now: str
    timezone: str


class Figures(BaseModel):
    """The counts and costs of some requests."""

    requests: int = Field(description="All that had a valid key, refused ones too")
    errors: int
    refused: int
    downgrades: int
    input_tokens: int
    output_tokens: int
    cost_usd: str
    provider_cost_usd: str


class Bucket(Figures):
    """The figures of one minute, hour or day."""

    start: str
    by_model: dict[str, str] = Field(description="cost_usd of each model")
    by_plan: dict[str, str] = Field(description="cost_usd of each plan")


class Share(Figures):
    """The figures of one model or plan."""

    name: str


class Savings(BaseModel):
    """What routing saved, compared with a baseline."""

    usd: str = Field(description="baseline_usd less actual_usd")
    actual_usd: str = Field(description="What providers charged for the routed requests")
    baseline_usd: str
    against: str = Field(description="What the baseline is, as a sentence")


class Percentiles(BaseModel):
    """Percentiles of one timing; null if there were no requests."""

    p50: float | None
    p95: float | None
    p99: float | None


class Latency(BaseModel):
    """The percentiles of each timing."""

    first_output_ms: Percentiles
    duration_ms: Percentiles
    overhead_ms: Percentiles


class ProviderState(BaseModel):
    """A provider's circuit breaker, keys and queue."""

    name: str
    breaker: Literal["closed", "open"]
    keys: int
    keys_resting: int = Field(description="Keys in cooldown")
    running: int
    queued: int
    max_concurrency: int | None


class NearLimit(BaseModel):
    """The limit that a user has used most of."""

    user: str
    plan: str
    tier: str | None = Field(description="With `models`, what it counts, if not every model")
    models: list[str] | None
    window: str
    unit: str
    limit: str | int
    spent: str | int
    share: float = Field(description="spent over limit")
    then: Literal["block", "downgrade"]
    resets_at: str | None


class Overview(BaseModel):
    """The gateway's traffic in a time range, and its current state."""

    since: str = Field(description="With `until`, selects the same rows in /usage")
    until: str
    bucket_seconds: int
    totals: Figures
    series: list[Bucket] = Field(description="Every bucket, oldest first, empty ones too")
    models: list[Share] = Field(description="Highest cost first")
    plans: list[Share]
    savings: Savings
    errors: dict[str, int] = Field(description="Requests by error code, most frequent first")
    latency: Latency
    providers: list[ProviderState] = Field(description="Now, as this worker sees them")
    near_limits: list[NearLimit] = Field(description="Now, highest share first")


@router.get("/clock", summary="The gateway's time and time zone")
async def get_clock(admin: Admin) -> Clock:
    return Clock(now=timestamp(time.time()), timezone=admin.snapshot.calendar.zone.key)


@router.get("/overview", summary="Spend, errors, latency, providers and limits")
async def get_overview(admin: Admin, query: Annotated[OverviewQuery, Query()]) -> Overview:
    now = time.time()
    step, starts, end = _buckets(query, admin.snapshot.calendar.zone, now)
    await admin.services.recorder.catch_up()

    def read(connection: Connection) -> tuple[tallies.Counts, float]:
        counts = tallies.read(connection, step, starts[0], end)
        return counts, min(end, max(tallies.complete_until(connection, now), starts[0]))

    counts, until = await admin.services.database.read(read)
    return Overview(
        since=timestamp(starts[0]),
        until=timestamp(until),
        bucket_seconds=step,
        providers=[
            _provider_state(admin, provider) for provider in admin.snapshot.providers.values()
        ],
        near_limits=await _near_limits(admin),
        # In a thread: a long range has tens of thousands of tallies, which would block the loop.
        **await asyncio.to_thread(_traffic, counts, starts),
    )


def _traffic(counts: tallies.Counts, starts: list[int]) -> Json:
    total: Sums = Counter()
    by_start, by_model, by_plan = (defaultdict[object, Sums](Counter) for _ in range(3))
    for (moment, name, model, plan), value in counts.items():
        start = starts[bisect(starts, moment) - 1]  # they differ if the time zone was changed
        for sums in (total, by_start[start], by_model[model], by_plan[plan]):
            sums[name] += value
        if name == "cost":
            by_start[start].update({f"model:{model}": value, f"plan:{plan}": value})
    return {
        "totals": Figures(**_figures(total)),
        "series": [_bucket(start, by_start[start]) for start in starts],
        "models": _shares(by_model),
        "plans": _shares(by_plan),
        "savings": Savings(
            usd=format_usd(total["baseline"] - total["routed"]),
            actual_usd=format_usd(total["routed"]),
            baseline_usd=format_usd(total["baseline"]),
            against=BASELINE,
        ),
        "errors": _named(total, "error"),
        "latency": Latency(**{name: _percentiles(total, name) for name in tallies.TIMINGS}),
    }


def _buckets(query: OverviewQuery, zone: ZoneInfo, now: float) -> tuple[int, list[int], int]:
    """The finest step that suits and is still kept, each bucket's start, and the last one's end."""
    since, until = parse_range(query.since, query.until, zone)
    if since is not None and until is not None and since >= until:
        raise invalid("since", "must be before `until`")
    oldest = now - KEPT_SECONDS[DAY]
    until = now if until is None else min(max(until, oldest), now)
    since = min(max(until - DAY if since is None else since, oldest), until)
    steps = () if query.bucket else (MINUTE, HOUR)
    fine = (step for step in steps if since >= now - KEPT_SECONDS[step])
    step = next((step for step in fine if until - since <= step * MAX_BUCKETS), DAY)
    starts = [tallies.start_of(since, step, zone)]
    # A step and a half, since a day can have 25 hours.
    while (start := tallies.start_of(starts[-1] + step * 1.5, step, zone)) < until:
        starts.append(start)
    return step, starts, start


def _named(sums: Sums, kind: str) -> dict[str, int]:
    """The tallies named KIND:NAME, largest first."""
    named = ((name.partition(":"), value) for name, value in sums.most_common())
    return {name: value for (prefix, colon, name), value in named if colon and prefix == kind}


def _figures(sums: Sums) -> Json:
    return {
        **{name: sums[name] for name in ("requests", "refused", "input_tokens", "output_tokens")},
        "errors": sums["error"],
        "downgrades": sums["downgraded"],
        "cost_usd": format_usd(sums["cost"]),
        "provider_cost_usd": format_usd(sums["provider_cost"]),
    }


def _bucket(start: int, sums: Sums) -> Bucket:
    by_model, by_plan = (
        {name: format_usd(cost) for name, cost in _named(sums, kind).items()}
        for kind in ("model", "plan")
    )
    return Bucket(start=timestamp(start), by_model=by_model, by_plan=by_plan, **_figures(sums))


def _shares(groups: dict[object, Sums]) -> list[Share]:
    names = sorted(filter(None, groups), key=lambda name: -groups[name]["cost"])
    return [Share(name=str(name), **_figures(groups[name])) for name in names]


def _percentiles(sums: Sums, timing: str) -> Percentiles:
    bins = {int(at): count for at, count in _named(sums, timing).items()}
    return Percentiles(**{f"p{n}": tallies.percentile(bins, n / 100) for n in (50, 95, 99)})


def _provider_state(admin: Admin, provider: Provider) -> ProviderState:
    health = admin.services.health
    models = (model for model in admin.snapshot.deployments() if model.provider is provider)
    deployments, limiter = list(map(health.deployment, models)), health.provider(provider).limiter
    return ProviderState(
        name=provider.name,
        breaker="open" if any(each.is_open for each in deployments) else "closed",
        keys=len(provider.keys),
        keys_resting=len({key for each in deployments for key in each.cooling_keys()}),
        running=limiter.running,
        queued=limiter.waiting,
        max_concurrency=provider.spec.max_concurrency,
    )


async def _near_limits(admin: Admin) -> list[NearLimit]:
    """Each busy user's most used limit, if at least `NEAR_LIMIT_SHARE` of it is used."""
    month = admin.snapshot.calendar.periods(time.time())["month"].first_day
    near = []
    busy = await admin.services.database.read(partial(busy_users, first_day=month))
    snapshot = admin.snapshot
    users = [user for name in busy if (user := snapshot.entries["users"].get(name))]
    above = (each for user in users for each in snapshot.tree.ancestors(user))
    for name, user in {each.name: each for each in (*users, *above)}.items():
        await asyncio.sleep(0)  # lets other requests run, since in-memory counters never await
        if not (user.spec.limits or snapshot.plans[user.spec.plan].limits):
            continue
        report = await quota_report(admin.services, on_behalf_of(snapshot, name))
        usage = [
            NearLimit(user=name, plan=user.spec.plan, share=_share(limit), **limit)
            for limit in report["limits"]
            if limit["account"] == name
        ]
        near += sorted(usage, key=lambda limit: limit.share)[-1:]
    near.sort(key=lambda limit: (-limit.share, limit.user))
    return [limit for limit in near[:MAX_NEAR_LIMITS] if limit.share >= NEAR_LIMIT_SHARE]


def _share(limit: Json) -> float:
    ceiling = Decimal(limit["limit"])
    return float(round(Decimal(limit["spent"]) * 10_000 / ceiling) / 10_000) if ceiling else 0
