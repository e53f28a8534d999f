"""A call's progress as a ledger row: the provider's counts, or else a bounded estimate."""

import time

from msgspec import structs

from gateway.calls.reasoning_count import estimate_reasoning
from gateway.calls.units import tokens_for_limits, usage_in_units
from gateway.core.cache_savings import cache_savings
from gateway.core.prices import charge, charge_in
from gateway.core.records import LedgerRow, Status
from gateway.core.usage import Usage
from gateway.core.warnings import WarningCode
from gateway.handler.attempt import Attempt
from gateway.handler.context import RequestContext
from gateway.quota.reservation import UNKNOWN_LONGEST
from gateway.tokens.estimate import estimate_text

# For output that nobody saw: a whole answer that was abandoned, or hidden reasoning.
TOKENS_PER_SECOND = {"fast": 100, "medium": 50, "slow": 25}


class Billing:
    """Prices one call, with the rate card that it was reserved with."""

    def __init__(self, context: RequestContext, attempt: Attempt) -> None:
        self._context = context
        self._attempt = attempt
        self._asked = attempt.asked
        self._started_at = int(attempt.asked.at * 10**6)
        self._text_tokens = self._reasoning_tokens = 0  # of what has been taken from the progress

    def usage(self, complete: bool) -> Usage:
        asked, reported = self._asked, self._attempt.progress.usage
        if self._attempt.head.prompt.units:
            return usage_in_units(reported, self._attempt, asked)
        if reported and complete and not reported.estimated and not self._lacks_output(reported):
            usage = self._with_reasoning(structs.replace(reported))
        else:
            usage = self._estimate(reported, complete)
        if self._attempt.progress.writes_for_an_hour:
            usage.cache_write, usage.cache_write_1h = 0, usage.cache_write + usage.cache_write_1h
        # A tier that nobody asked for is the provider's choice, and the operator's to pay for.
        usage.service_tier = asked.service_tier and (usage.service_tier or asked.service_tier)
        usage.searches = usage.searches or asked.searches
        usage.images = usage.images or asked.images
        return usage

    def row(self, usage: Usage, status: Status, charged: bool) -> LedgerRow:
        context, attempt, asked = self._context, self._attempt, self._asked
        principal, model = context.principal, attempt.candidates.model
        cost = asked.rate_card.cost(usage)
        if usage.provider_cost and not model.provider.owner and self._used_costly_fields():
            cost = max(cost, usage.provider_cost * 10**9)
        read, written = usage.all_input, usage.all_output
        discount, surcharge = cache_savings(asked.rate_card, usage)
        row = LedgerRow(
            request_id=context.id,
            step=attempt.step,
            trace_id=context.options.trace,
            user=principal.user,
            owner=principal.owner,
            generation=principal.generation,
            owner_generation=principal.owner_generation,
            ancestors=principal.ancestors,
            packs_known=principal.packs_known,
            tier=None if model.provider.owner else model.facts.tier,
            key_id=principal.key_id,
            plan=principal.plan.name,
            requested_model=context.requested_model,
            downgraded_from=attempt.head.downgraded_from,
            model=model.name,
            provider=model.provider.label,
            own_key=attempt.head.own_key,
            task=context.task or "",
            purpose=attempt.purpose,
            status=status,
            input_tokens=read,
            cached_tokens=usage.cached_input,
            cache_write_tokens=usage.all_written,
            output_tokens=written,
            reasoning_tokens=usage.reasoning,
            audio_seconds=usage.seconds,
            characters=usage.characters,
            searches=usage.searches,
            images=usage.images,
            cost=charge(cost, asked.markup) if charged else 0,
            provider_cost=charge(cost),
            cache_discount=discount,
            cache_surcharge=surcharge,
            estimated=usage.estimated,
            counted_tokens=(read + written or tokens_for_limits(usage, attempt)) if charged else 0,
            counted_requests=int(charged and asked.counts),
            tags=context.options.tags,
            provider_request_id=attempt.progress.provider_request_id,
            started_at=self._started_at,
            duration_ms=int((time.monotonic() - attempt.progress.began) * 1000),
        )
        if billed := principal.currency:
            row.currency, row.exchange_rate = billed.code, billed.rate
            row.currency_cost = charge_in(billed, cost, asked.markup) if charged else 0
        if priced := asked.rate_card.currency:
            row.provider_currency, row.provider_exchange_rate = priced.code, priced.rate
        return row

    def worst_cost(self, usage: Usage, row: LedgerRow) -> int:
        """The operator's cost, with an unsized input that nobody counted at its reserved size."""
        asked, reported = self._asked, self._attempt.progress.usage
        if asked.max_input_tokens is None or (reported and reported.all_input):
            return row.provider_cost
        worst = structs.replace(usage, input=asked.max_input_tokens)
        return max(charge(asked.rate_card.cost(worst)), row.provider_cost)

    def _with_reasoning(self, usage: Usage) -> Usage:
        """Split the provider's output count, if that leaves out how much of it was reasoning."""
        events = self._attempt.progress.events
        if not usage.reasoning and (tokens := estimate_reasoning(events, usage.output)):
            usage.output, usage.reasoning = usage.output - tokens, tokens
            prices = self._asked.rate_card.prices(usage.all_input)
            usage.estimated = prices.reasoning != prices.output  # so the cost depends on the split
            self._context.warnings.add(WarningCode.REASONING_ESTIMATED)
        return usage

    def _lacks_output(self, reported: Usage) -> bool:
        """Whether it counts no output though there was some, and that is priced by tokens."""
        asked = self._asked
        if reported.all_output:
            return False
        if asked.cappable:
            return self._attempt.progress.first_output is not None
        return bool(asked.images and asked.rate_card.prices(0).output)

    def _used_costly_fields(self) -> bool:
        """Their cost is in no token count, so the provider's own figure is used."""
        prompt, allowed = self._attempt.head.prompt, self._context.principal.plan.allowed_fields
        hosted = any(tool.kind == "hosted" for tool in prompt.tools)
        return hosted or not allowed.isdisjoint(prompt.body)

    def _estimate(self, reported: Usage | None, complete: bool) -> Usage:
        asked, attempt = self._asked, self._attempt
        model, progress = attempt.candidates.model, attempt.progress
        self._text_tokens += _take_tokens(progress.text)
        self._reasoning_tokens += _take_tokens(progress.reasoning)

        usage = structs.replace(reported or Usage(), estimated=True)
        if not usage.all_input:
            usage.input = asked.input_tokens
            if asked.images and attempt.head.prompt.unseen_tokens:  # it has images to edit
                usage.image_input = attempt.head.prompt.unparsed_tokens
                usage.input -= usage.image_input
        longest = UNKNOWN_LONGEST if asked.longest is None else asked.longest
        most = (attempt.cap or longest) * asked.n
        if not asked.cappable:
            usage.output = most if asked.rate_card.prices(0).output else 0
            return usage
        unseen = 0
        hides_reasoning = "reasoning" in model.abilities and not self._reasoning_tokens
        if not complete and (hides_reasoning or not attempt.head.prompt.stream):
            silence = (progress.first_output or time.monotonic()) - progress.began
            unseen = int(silence * TOKENS_PER_SECOND[model.facts.speed])
        total = min(self._text_tokens + self._reasoning_tokens + unseen, most)
        if total > usage.all_output:
            usage.reasoning = min(self._reasoning_tokens, total)
            usage.output, usage.audio_output = total - usage.reasoning, 0
        return usage


def _take_tokens(pieces: list[str]) -> int:
    """Empties the list, so that each checkpoint reads only what is new."""
    tokens = estimate_text("".join(pieces))
    pieces.clear()
    return tokens
