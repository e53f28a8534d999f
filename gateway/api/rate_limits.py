"""The caller's per-minute limits, in the headers that its SDK's provider would send."""

import asyncio
import math
import time
from datetime import UTC, datetime

from catalog.schema import DialectName
from gateway.api.incoming import Headers
from gateway.core.errors import StoreUnavailable
from gateway.handler.context import RequestContext
from gateway.quota.allowance import AccountLimit

MAX_WAIT_SECONDS = 1  # for the counters; an answer is worth more than these headers


async def rate_limit_headers(context: RequestContext, dialect: DialectName) -> Headers:
    """For each unit, the limit with the least left, as the caller's next request would find it."""
    if not context.principal.has_rate_limit:
        return {}
    now = time.time()
    allowance = context.principal.allowance(context.snapshot, context.id, now)
    bounds = [bound for bound in allowance.bounds if bound.limit.is_rate_limit]
    checks = [bound.check() for bound in bounds]
    try:
        async with asyncio.timeout(MAX_WAIT_SECONDS):
            result = await context.services.counters.peek(checks, allowance.periods)
    except (StoreUnavailable, TimeoutError):
        return {}
    left = [max(b.ceiling - sum(used), 0) for b, used in zip(bounds, result.used, strict=True)]
    write = _anthropic if dialect == "messages" else _openai
    end, headers = allowance.periods["minute"].end or now, Headers()
    for remaining, bound in sorted(zip(left, bounds, strict=True), key=lambda pair: -pair[0]):
        headers |= write(bound, remaining, end, now)
    return headers


def _openai(bound: AccountLimit, remaining: int, end: float, now: float) -> Headers:
    unit = bound.limit.unit
    return {
        f"x-ratelimit-limit-{unit}": str(bound.ceiling),
        f"x-ratelimit-remaining-{unit}": str(remaining),
        f"x-ratelimit-reset-{unit}": f"{math.ceil(end - now)}s",
    }


def _anthropic(bound: AccountLimit, remaining: int, end: float, now: float) -> Headers:
    prefix = f"anthropic-ratelimit-{bound.limit.unit}"
    return {
        f"{prefix}-limit": str(bound.ceiling),
        f"{prefix}-remaining": str(remaining),
        f"{prefix}-reset": f"{datetime.fromtimestamp(end, UTC):%Y-%m-%dT%H:%M:%SZ}",
    }
