"""The choice among models, from the quality and the cost predicted for one request.

The dial runs from the cheapest model (0) to the best (1). No model comes before one that is both
better and cheaper, so the first that can answer is a sound choice whichever others cannot.
"""

from collections.abc import Sequence
from operator import attrgetter
from typing import Generic, TypeVar

from msgspec import Struct

M = TypeVar("M")

DEFAULT_DIAL = 0.5
GOOD_ENOUGH = 0.7  # the quality that the default dial asks for
_LEAST_ASKED = 0.4  # and what the dial asks for just above 0
# The gain in measured quality for which the default dial pays as much as the dearest model costs.
_DEFAULT_RATE = 0.15

_QUALITY, _COST = attrgetter("quality"), attrgetter("cost")


class Option(Struct, Generic[M], gc=False):
    """A model, with what is predicted of its answer to one request."""

    model: M
    quality: float  # from 0 to 1
    cost: float  # in any one unit
    is_measured: bool = False  # by a fit; otherwise the quality is from a score


def in_order_of_choice(
    options: Sequence[Option[M]], dial: float, measured: bool = False
) -> list[Option[M]]:
    """The choice, then what to try after it. Equal options keep their order.

    Qualities that are `measured` are traded against cost. Others only say which model is better,
    and not what the difference is worth, so the cheapest that is good enough comes first.
    """
    cheapest_first = sorted(options, key=_QUALITY, reverse=True)
    cheapest_first.sort(key=_COST)
    if dial <= 0 or not options:
        return cheapest_first
    if measured:
        dearest = cheapest_first[-1].cost or 1
        rate = _DEFAULT_RATE * ((1 - dial) / max(dial, 1e-9)) ** 2 / dearest
        return sorted(cheapest_first, key=lambda each: rate * each.cost - each.quality)
    bar = quality_asked(dial, options)
    others = [each for each in cheapest_first if each.quality <= bar]
    if not others:
        return cheapest_first
    others.sort(key=_QUALITY, reverse=True)
    return [each for each in cheapest_first if each.quality > bar] + others


def quality_asked(dial: float, options: Sequence[Option[M]]) -> float:
    """A model is good enough if its quality is above this."""
    if dial > DEFAULT_DIAL:
        best: float = max(map(_QUALITY, options))
        return best - max(best - GOOD_ENOUGH, 0) * (1 - dial) / (1 - DEFAULT_DIAL)
    return GOOD_ENOUGH - (GOOD_ENOUGH - _LEAST_ASKED) * (1 - dial / DEFAULT_DIAL)
