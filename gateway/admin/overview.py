"""A span of time on one page: spend, savings, errors, latency, providers and limits."""

import time
from typing import Literal

from pydantic import BaseModel, Field

from catalog.schema import Strict
from gateway.admin.endpoint import AdminCall, Endpoint
from gateway.api.replies import timestamp


class OverviewQuery(Strict):
    since: str | None = Field(None, description="By default, a day before `until`")
    until: str | None = Field(None, description="By default, now")


class Figures(BaseModel):
    requests: int = Field(0, description="All that had a valid key, refused ones too")
    errors: int = 0
    refused: int = 0
    downgrades: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: str = "0"
    provider_cost_usd: str = "0"


class Bucket(Figures):
    start: str
    by_model: dict[str, str] = Field(description="cost_usd of each model")
    by_plan: dict[str, str] = Field(description="cost_usd of each plan")


class Share(Figures):
    name: str


class Savings(BaseModel):
    usd: str = Field("0", description="baseline_usd less actual_usd")
    actual_usd: str = Field("0", description="What providers charged for the routed requests")
    baseline_usd: str = "0"
    against: str = Field("", description="What the baseline is, as a sentence")


class Percentiles(BaseModel):
    p50: float | None = None
    p95: float | None = None
    p99: float | None = None


class Latency(BaseModel):
    first_output_ms: Percentiles = Percentiles()
    duration_ms: Percentiles = Percentiles()
    overhead_ms: Percentiles = Percentiles()


class ProviderState(BaseModel):
    name: str
    breaker: Literal["closed", "open"]
    keys: int
    keys_resting: int
    running: int
    queued: int
    max_concurrency: int | None


class NearLimit(BaseModel):
    user: str
    plan: str
    window: str
    unit: str
    limit: str | int
    spent: str | int
    share: float = Field(description="spent over limit")
    then: Literal["block", "downgrade"]
    resets_at: str | None


class Overview(BaseModel):
    since: str
    until: str
    bucket_seconds: int
    totals: Figures = Figures()
    series: list[Bucket] = Field([], description="Every bucket, oldest first, empty ones too")
    models: list[Share] = Field([], description="Dearest first")
    plans: list[Share] = []
    savings: Savings = Savings()
    errors: dict[str, int] = Field({}, description="Requests by error code, commonest first")
    latency: Latency = Latency()
    providers: list[ProviderState] = Field([], description="Now, as this worker sees them")
    near_limits: list[NearLimit] = Field([], description="Now, fullest first")


async def get_overview(call: AdminCall) -> object:
    now = time.time()
    return Overview(
        since=timestamp(now - 86_400), until=timestamp(now), bucket_seconds=3600
    ).model_dump()


ENDPOINTS = [
    Endpoint(
        "GET", "/overview", "The gateway at a glance", get_overview, OverviewQuery, answer=Overview
    )
]
