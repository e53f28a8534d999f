"""The order in which a model's deployments are tried."""

import math
from collections.abc import Callable

from msgspec import Struct

from gateway.config.deployments import place_of
from gateway.config.models import Model
from gateway.core.sessions import affinity


class Affinity(Struct, frozen=True):
    """What keeps a conversation at one deployment."""

    key: str = ""  # the conversation's, or the request's if it may go anywhere
    previous: str = ""  # the place that last answered it
    issuer: str = ""  # the provider that can read its latest sealed content
    needs_issuer: bool = False  # that content is of a tool loop that is still running


def in_order(
    model: Model, held: Affinity, is_healthy: Callable[[Model], bool] = lambda _: True
) -> list[Model]:
    def key(deployment: Model) -> tuple[bool, bool, bool, bool, float]:
        issued = deployment.provider.id == held.issuer
        return (
            deployment.is_absent or not is_healthy(deployment),
            not (deployment.weight or (issued and held.needs_issuer)),
            not issued,
            place_of(deployment) != held.previous,
            _draw(held.key, deployment),
        )

    return sorted(model.deployments, key=key)


def _draw(key: str, deployment: Model) -> float:
    """Weighted rendezvous hashing: the lowest wins. Those of weight 0 keep their written order."""
    if not deployment.weight:
        return math.inf
    uniform = (int(affinity(key, place_of(deployment))[:13], 16) + 1) / 16**13
    return -math.log(uniform) / deployment.weight
