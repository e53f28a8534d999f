"""Whether a plan has room for a call, and how long an answer it can pay for.

A block limit reserves the most that a call can cost. Near one, the answer is capped at what the
balance can pay, so the limit can be passed only by the error of the input estimate.
An unsized prompt reserves its worst case, or just over half of the balance if that is less.
Only one call can hold so much, so only one can pass the limit, and others run beside it.
A downgrade limit reserves a typical cost, or it would downgrade users who still have money.
"""

import math

from msgspec import Struct, structs

from gateway.core.prices import RateCard, charge
from gateway.quota.allowance import AccountLimit, Allowance
from gateway.quota.counters import (
    REQUESTS,
    TOKENS,
    TYPICAL_TOKENS,
    TYPICAL_USD,
    USD,
    Account,
    Amounts,
    Check,
    CheckResult,
    Counters,
    Reservation,
    passes,
)

ORDINARY_OUTPUT = 1_024
SHORTEST_OUTPUT = 16
# A call with no cap takes at most this fraction of the free balance, so that others can run.
SHARE = 8
# For a model whose longest answer is not known: what is reserved, and the largest cap that is sent.
UNKNOWN_LONGEST = 131_072
UNKNOWN_CAP = 8_192

_ATTEMPTS = 4  # other calls may take the room between the check and the reservation


class ReservationRequest(Struct, kw_only=True):
    """What is known of a call before it is made, enough to price its worst case."""

    call_id: str
    at: float = 0  # the moment at which prices and packs are taken
    rank: int
    rate_card: RateCard
    markup: int
    input_tokens: int
    max_input_tokens: int | None = None  # of an unsized prompt
    cap: int | None  # the client's
    longest: int | None  # the model's longest answer
    n: int = 1
    cappable: bool = True
    may_write_12h: bool = False  # to the prompt cache
    audio_input: bool = False
    audio_output: bool = False
    images: int = 0
    searches: int = 0
    seconds: int = 0
    max_seconds: int = 0  # of an unsized recording
    characters: int = 0
    service_tier: str | None = None
    counts: bool = True  # toward request limits; the gateway's own calls do not
    first_call: bool = True  # its request has not been admitted yet
    in_tool_loop: bool = False


class Grant(Struct):
    """A reservation that was made, and the output cap that it pays for."""

    reservation: Reservation
    cap: int | None
    limit: AccountLimit | None  # the one that lowered the cap
    balance: int | None  # of the tightest money limit, before this call


class Refusal(Struct):
    """Why no reservation was made."""

    limit: AccountLimit | None  # None: the concurrency limit
    retryable: bool  # there would be room but for calls that are still running
    spent: int = 0  # of the limit
    crowded: tuple[Account, int] | None = None  # whose concurrency limit, and its size


class _Quote:
    """What a call can cost, as a function of its cap."""

    def __init__(self, request: ReservationRequest) -> None:
        rate_card, each = request.rate_card, request.rate_card.prices(request.input_tokens)
        writes = each.cache_write, each.cache_write_1h, each.cache_write_12h * request.may_write_12h
        input_rate = max(each.input, *writes, each.audio_input * request.audio_input)
        if request.images:
            input_rate = max(input_rate, each.image_input)
        output_rate = max(each.output, each.reasoning, each.audio_output * request.audio_output)
        extras = request.images * each.image
        extras += each.of_units(request.seconds, request.characters, request.searches)
        self.request = request
        prompt, step = request.input_tokens * input_rate, request.n * output_rate
        if tier := request.service_tier:
            prompt, step = (
                rate_card.at_service_tier(prompt, tier),
                rate_card.at_service_tier(step, tier),
            )
        self._fixed, self._step = prompt + extras, step

    def amounts(self, cap: int) -> Amounts:
        request = self.request
        typical = cap if request.cap else min(cap, ORDINARY_OUTPUT)
        usd, tokens = self._usd(cap), request.input_tokens + request.n * cap
        typical_tokens = request.input_tokens + request.n * typical
        return Amounts(usd, tokens, int(request.counts), self._usd(typical), typical_tokens)

    def affordable(self, bound: AccountLimit, room: int) -> int:
        """The longest answer that fits in some room; negative if the prompt alone does not."""
        if bound.limit.unit == "tokens":
            return (room - self.request.input_tokens) // self.request.n
        if self._usd(0) > room:
            return -1
        step = self._step * self.request.markup
        return (room * 10**18 - self._fixed * self.request.markup) // step if step else 10**18

    def _usd(self, cap: int) -> int:
        atto = self._fixed + cap * self._step
        return charge(atto, self.request.markup) or int(atto * self.request.markup > 0)


async def reserve(
    counters: Counters,
    allowance: Allowance,
    request: ReservationRequest,
    least: int,
    dry: bool = False,
) -> Grant | Refusal:
    """Reserve quota for a call. `least` is the shortest capped answer that is worth having."""
    quote = _Quote(request)
    longest = UNKNOWN_LONGEST if request.longest is None else request.longest
    cap, capped_by = request.cap, None
    for attempt in range(_ATTEMPTS):
        amounts = quote.amounts(cap or longest)
        share = SHARE if cap is None and request.cappable and attempt == 0 else 1
        checks = _checks(allowance, request, amounts, share)
        if request.max_input_tokens:
            tokens, seconds = request.max_input_tokens, request.max_seconds
            worst = _Quote(structs.replace(request, input_tokens=tokens, seconds=seconds))
            before = await counters.peek(checks, allowance.periods)
            amounts = _add_worst_case(
                allowance, checks, before, amounts, worst.amounts(cap or longest)
            )
        reservation = Reservation(request.call_id, allowance.accounts, amounts)
        if dry:
            result = await counters.peek(checks, allowance.periods)
        else:
            result = await counters.reserve(reservation, checks, allowance.periods)
        if result.granted:
            return Grant(reservation, cap, capped_by, _balance(allowance, result))

        if refusal := _refusal(allowance, checks, result, request.cappable):
            return refusal
        lowered = _lower_cap(allowance, quote, result, longest, least)
        if isinstance(lowered, Refusal):
            return lowered
        if request.max_input_tokens and attempt and lowered[0] == cap:
            return Refusal(_first_failed(allowance, checks, result), retryable=True)
        cap, capped_by = lowered
    return Refusal(capped_by, retryable=True)


def _add_worst_case(
    allowance: Allowance, checks: list[Check], before: CheckResult, usual: Amounts, worst: Amounts
) -> Amounts:
    """Raises the needs of the block limits' checks, and returns the amounts that cover them."""
    amounts = list(usual)
    for bound, check, (spent, _) in zip(allowance.bounds, checks, before.used, strict=False):
        if _is_cappable(bound):
            index = check.reserved_index
            need = min(worst[index], max(bound.most - spent, 0) // 2 + 1)
            check.need, amounts[index] = max(check.need, need), max(amounts[index], need)
    return Amounts(*amounts)


def _first_failed(allowance: Allowance, checks: list[Check], result: CheckResult) -> AccountLimit:
    checked = zip(allowance.bounds, checks, result.used, strict=False)
    return next(bound for bound, check, used in checked if not passes(check, *used))


def _checks(
    allowance: Allowance, request: ReservationRequest, amounts: Amounts, share: int
) -> list[Check]:
    checks = []
    requests = int(request.first_call)
    for bound in allowance.bounds:
        unit, to_rank, scope = bound.limit.unit, bound.limit.to_rank, bound.limit.scope
        if to_rank is not None and request.rank <= to_rank and not scope:
            checks.append(bound.check())
        elif unit == "requests":
            checks.append(bound.check(REQUESTS, int(request.counts) if scope else requests))
        elif to_rank is None:
            index = USD if unit == "usd" else TOKENS
            checks.append(bound.check(index, amounts[index] * share))
        else:
            # A switch in a tool loop loses the cache and signatures, so it waits until the
            # limit is really reached.
            index = TYPICAL_USD if unit == "usd" else TYPICAL_TOKENS
            need = min(amounts[index], 1) if request.in_tool_loop else amounts[index]
            checks.append(bound.check(index, need))
    for account, most in allowance.concurrency:
        checks.append(Check(account, None, REQUESTS, REQUESTS, most, requests))
    return checks


def _balance(allowance: Allowance, result: CheckResult) -> int | None:
    tightest = None
    for at, bound in enumerate(allowance.bounds):
        room = bound.most - result.used[at][0]
        if bound.limit.unit == "usd" and (tightest is None or room < tightest):
            tightest = room
    return tightest


def _is_cappable(bound: AccountLimit) -> bool:
    return bound.limit.to_rank is None and bound.limit.unit != "requests"


def _refusal(
    allowance: Allowance, checks: list[Check], result: CheckResult, cappable: bool
) -> Refusal | None:
    """The most severe failed check that a lower cap cannot fix."""
    refusals = []
    for at, (check, (spent, reserved)) in enumerate(zip(checks, result.used, strict=True)):
        bound = allowance.bounds[at] if at < len(allowance.bounds) else None
        if not passes(check, spent, reserved) and not (cappable and bound and _is_cappable(bound)):
            crowded = None if bound else (check.account, check.ceiling)
            refusals.append(Refusal(bound, passes(check, spent, 0), spent, crowded))
    return min(refusals, key=_severity, default=None)


def _severity(refusal: Refusal) -> tuple[bool, int, bool, bool, float]:
    """Of limits that are otherwise alike, the one that resets last says how long to wait."""
    if refusal.limit is None:
        return False, -1, refusal.retryable, True, 0
    limit, end = refusal.limit.limit, refusal.limit.period.end or math.inf
    to_rank = -1 if limit.to_rank is None else limit.to_rank
    return bool(limit.scope), to_rank, refusal.retryable, limit.window == "minute", -end


def _lower_cap(
    allowance: Allowance, quote: _Quote, result: CheckResult, longest: int, least: int
) -> tuple[int | None, AccountLimit | None] | Refusal:
    request = quote.request
    wanted = cap = request.cap or longest
    capped_by, refusals = None, []
    for bound, (spent, reserved) in zip(allowance.bounds, result.used, strict=False):
        if not _is_cappable(bound) or (bound.limit.unit == "usd" and not quote.amounts(1).usd):
            continue
        payable = quote.affordable(bound, bound.most - spent)
        free = quote.affordable(bound, bound.most - spent - reserved)
        # Other calls' reservations end soon, so they are a reason to wait, not to lower the cap.
        fits = min(
            wanted, payable if request.cap else max(free // SHARE, min(ORDINARY_OUTPUT, payable))
        )
        if payable < min(least, wanted):
            refusals.append(Refusal(bound, retryable=False, spent=spent))
        elif fits > free:
            refusals.append(Refusal(bound, retryable=True, spent=spent))
        elif fits < cap:
            cap, capped_by = fits, bound
    if refusals:
        return min(refusals, key=_severity)
    if capped_by is None:
        return request.cap, None
    return (cap if request.cap or request.longest else min(cap, UNKNOWN_CAP)), capped_by
