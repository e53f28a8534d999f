"""What a client is told at a limit: whose it is, its true amount, and when it resets."""

import math
from typing import Literal

from gateway.core.errors import RequestError
from gateway.core.records import LimitReport
from gateway.quota.allowance import AccountLimit
from gateway.quota.reservation import Refusal, ReservationRequest

NO_DOWNGRADE = "The header `x-tallygate-downgrade: never` rules out another model."
NOT_INTERCHANGEABLE = "No other model can stand in for this one."
NO_OTHER_MODEL = "There is no model to downgrade to that is allowed and can take this request."


class QuotaExceeded(RequestError):
    """A 429: the plan has no room for the call on any candidate."""

    limit: LimitReport | None = None


def limit_report(refusal: Refusal, then: Literal["block", "downgrade"]) -> LimitReport | None:
    """The same for the operator, in parts."""
    if (bound := refusal.limit) is None:
        return None
    return LimitReport(
        account=bound.account.name,
        key_id=bound.account.key,
        text=bound.limit.describe(bound.ceiling),
        used=bound.limit.words(bound.covered(refusal.spent)),
        window=bound.limit.window,
        then=then,
        held=refusal.retryable and bound.limit.window != "minute",
        resets_at=bound.resets_at,
    )


def downgrade_reason(bound: AccountLimit) -> str:
    until = f", until {bound.resets_at}" if bound.resets_at else ""
    return f"downgraded at {bound}{until}"


def quota_exceeded(
    refusal: Refusal, now: float, asked: ReservationRequest, cause: str | None = None
) -> QuotaExceeded:
    """`cause` says why a limit that would have led to another model did not."""
    bound, wait, code = refusal.limit, 1, "rate_limit_exceeded"
    if bound is None:
        message = "Too many of your requests are running at once."
        if refusal.crowded:
            message += f" The limit of `{refusal.crowded[0].name}` is {refusal.crowded[1]}."
    elif bound.limit.window == "minute":
        message = f"{_capitalised(bound)} is reached. {_reset(bound)}"
        least = asked.input_tokens + (0 if asked.cappable else asked.n * (asked.longest or 0))
        if bound.limit.unit == "tokens" and least > bound.ceiling:
            message = f"This request alone, at about {least} tokens, is over {bound}. "
            message += "Waiting will not help."
        wait = math.ceil((bound.period.end or now) - now)
    elif refusal.retryable:
        message = f"Requests that are still running hold the rest of {bound}."
    else:
        code, used = "insufficient_quota", bound.limit.words(bound.covered(refusal.spent))
        message = (
            f"{_capitalised(bound)} leaves no room for this, with {used} used. {_reset(bound)}"
        )
        if bound.prepaid and bound.prepaid.has_packs:
            message += f" The account's packs have {bound.limit.words(bound.prepaid.left)} left."
    headers = {"retry-after": str(max(wait, 1))}
    if code == "insufficient_quota":
        headers = {"x-should-retry": "false"}
    error = QuotaExceeded(429, code, f"{message} {cause}" if cause else message, headers=headers)
    error.limit = limit_report(refusal, "block")
    return error


def _capitalised(bound: AccountLimit) -> str:
    return "T" + str(bound)[1:]


def _reset(bound: AccountLimit) -> str:
    if bound.limit.window == "trace":
        return "Each new trace starts afresh."
    return f"It resets at {bound.resets_at}." if bound.resets_at else "It does not reset."
