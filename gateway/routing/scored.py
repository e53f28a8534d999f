"""The order of a route's models where quality and cost decide, with a conversation's own first."""

from collections.abc import Callable

from msgspec import structs

from gateway.config.models import Model
from gateway.routing.choice import Option, in_order_of_choice
from gateway.routing.intent import LIGHT, Intent
from gateway.routing.prediction import cached_tokens
from gateway.routing.query import Query

# A conversation that leaves a model may come back, and then pay again for what was cached there.
CHANCE_OF_RETURN = 0.25

Options = list[Option[Model]]


def in_scored_order(options: Options, intent: Intent) -> Options:
    if intent.fit and (others := [each for each in options if not each.is_measured]):
        # A score and a measurement are on different scales, so they are not compared.
        measured = [each for each in options if each.is_measured]
        unfitted = structs.replace(intent, measured=None, fit=None)
        return _in_one_order(measured, intent) + _in_one_order(others, unfitted)
    return _in_one_order(options, intent)


def _in_one_order(options: Options, intent: Intent) -> Options:
    """A floor of tiers is applied as one of quality, so that it never prefers a worse model."""
    ordered = in_order_of_choice(options, intent.dial, intent.measured is not None)
    if intent.least_rank == LIGHT:
        return ordered
    high = [each.quality for each in options if each.model.rank >= intent.least_rank]
    floor = min([quality for quality in high if quality > intent.better_than], default=0)
    below = [each for each in ordered if each.quality < floor]
    return [each for each in ordered if each.quality >= floor] + below


def model_to_stay_on(
    ordered: Options, query: Query, why_excluded: Callable[[Model], str | None]
) -> Model | None:
    """The conversation's model, while a tool loop or its prompt cache makes that pay."""
    named = [each for each in ordered if each.model.name == query.previous]
    if not named or why_excluded(named[0].model):
        return None
    own = named[0]
    first = next(each for each in ordered if each is own or not why_excluded(each.model))
    if query.requirements.prompt.in_tool_loop:  # another model would lose the reasoning too
        return None if own.model.rank == LIGHT < first.model.rank else own.model
    if own.quality < first.quality:
        return None
    dearer_by = own.cost - first.cost
    if dearer_by > 0 and dearer_by > CHANCE_OF_RETURN * _saved_by_cache(own.model, query):
        return None
    better = [
        each.model for each in ordered if each.quality > own.quality and each.cost <= own.cost
    ]
    return own.model if all(map(why_excluded, better)) else None


def _saved_by_cache(model: Model, query: Query) -> int:
    required = query.requirements
    prices = model.price_schedule.rate_card(query.state.now).prices(required.tokens)
    return cached_tokens(required) * (prices.cache_write - prices.cached_input)
