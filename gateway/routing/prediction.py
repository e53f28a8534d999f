"""The quality and the cost that each model is predicted to have for one request."""

import sys
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from math import exp, inf, log

from msgspec import Struct

from catalog.schema import TIERS
from gateway.config.deployments import first_present
from gateway.config.models import Model
from gateway.config.scores import TIER_SCORES
from gateway.core.conversation import Message, Part
from gateway.core.sessions import MIN_CACHED_TOKENS
from gateway.routing.choice import GOOD_ENOUGH, Option
from gateway.routing.classification import MIDDLING_NEED, STRONG_NEED
from gateway.routing.intent import Intent
from gateway.routing.query import Query
from gateway.routing.requirements import TYPICAL_OUTPUT, Requirements, longest_answer
from gateway.tokens.estimate import message_tokens


def _odds(quality: float) -> float:
    return quality / (1 - quality)


# A score is the quality at a middling need, where a light model stops being good enough. The odds
# of a good answer fall from there, at the rate at which a standard one stops at a strong need.
_FALL = log(_odds(TIER_SCORES["standard"]) / _odds(GOOD_ENOUGH)) / (STRONG_NEED - MIDDLING_NEED)

_THINKING = 2 * TYPICAL_OUTPUT  # tokens, at a need of 1 and the provider's usual effort
_MAX_NEW_MESSAGES = 1_000  # searched for the last answer
_EFFORTS = {"minimal": 0.25, "low": 0.5, "high": 2, "xhigh": 4, "max": 4}


class _Rates(Struct, frozen=True):
    """What a prediction reads of a model, gathered since it is read of each model each time."""

    model: Model
    holds_to: float  # the longest prompt that has these prices
    longest_answer: float
    input: float
    output: float
    ranked_output: float  # for a model that no fit has measured
    cache_write: float
    cached_input: float
    thinking: float
    thinking_when_off: float


def predict(query: Query, intent: Intent, models: Iterable[Model]) -> list[Option[Model]]:
    """Of those that write text. Costs are the provider's, in atto-dollars."""
    required, now, previous = query.requirements, query.state.now, query.previous
    # All floats, since the loop's arithmetic is much quicker on one type.
    tokens, output = float(required.tokens), float(required.typical_output)
    thinking, answers = float(_thinking_tokens(required, intent.need)), float(required.prompt.n)
    each_answer = (output + thinking) / answers
    task, measured = intent.task, intent.measured
    fit, longest = intent.fit, required.prompt.max_output or sys.maxsize
    thinks_from = len(TIERS) if required.prompt.effort == "none" else intent.thinks_from
    cached = cached_tokens(required) if previous else 0
    harder = exp(_FALL * (intent.need - MIDDLING_NEED))
    options = []
    for rates in _short_prompt_rates(tuple(models), now // 60):
        model = rates.model
        if tokens > rates.holds_to:
            rates = _rates_of(model, now, required.tokens)
        seen = fit and fit.measured(model)
        if seen and measured:
            quality = measured[model.name]
            cost = min(seen.output_tokens, longest, rates.longest_answer) * answers * rates.output
        else:
            score = model.scores[task]
            quality = score / (score + (1.0 - score) * harder)
            per_thought = rates.thinking_when_off if model.rank < thinks_from else rates.thinking
            if each_answer <= rates.longest_answer:
                cost = output * rates.ranked_output + thinking * per_thought
            else:  # the model's own limit covers thinking too
                most = rates.longest_answer * answers
                written = min(output, most)
                cost = written * rates.ranked_output + (most - written) * per_thought
        if not cached:
            cost += tokens * rates.input
        elif model.name == previous:
            cost += (tokens - cached) * rates.cache_write + cached * rates.cached_input
        else:
            cost += tokens * rates.cache_write
        options.append(Option(model, quality, cost, seen is not None))
    return options


@lru_cache(maxsize=64)
def _short_prompt_rates(models: tuple[Model, ...], minute: float) -> list[_Rates]:
    """Prices change on whole minutes only."""
    return [_rates_of(model, minute * 60, 0) for model in models if "text" in model.facts.output]


def _rates_of(model: Model, now: float, tokens: int) -> _Rates:
    card = first_present(model).price_schedule.rate_card(now)
    each = card.prices(tokens)
    holds_to = min((above for above, _ in card.by_length if above > tokens), default=inf)
    thinking = each.reasoning if "reasoning" in model.abilities else 0
    when_off = thinking if model.quirks.thinking_off is None else 0
    # At one price, as for local or a user's own models, a higher tier still takes more to run.
    ranked = each.output + model.rank * (1 + each.output * 1e-12)
    prices = each.input, each.output, ranked, each.cache_write, each.cached_input
    limits = holds_to, longest_answer(first_present(model))
    return _Rates(model, *map(float, (*limits, *prices, thinking, when_off)))


def cached_tokens(required: Requirements) -> int:
    """What the conversation's model was sent last time, if that is enough to be cached."""
    if required.tokens < MIN_CACHED_TOKENS:
        return 0
    since: list[Part] = []
    for message in islice(reversed(required.prompt.messages), _MAX_NEW_MESSAGES):
        since += message.parts
        if message.role == "assistant":
            sent = required.tokens - message_tokens(Message("user", since))
            return sent if sent >= MIN_CACHED_TOKENS else 0
    return 0


def _thinking_tokens(required: Requirements, need: float) -> int:
    prompt = required.prompt
    tokens = int(_THINKING * need * _EFFORTS.get(prompt.effort or "", 1)) * prompt.n
    if prompt.max_output:  # the cap covers thinking too
        return min(tokens, prompt.max_output * prompt.n - required.typical_output)
    return tokens
