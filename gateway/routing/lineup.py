"""The models that may answer a request, best first.

Capability comes before price. Downgrade and fallback are the same move: to the next in line.
The line is worked out only as far as it is read, so a large catalog costs a request little.
"""

import random
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Protocol

from msgspec import Struct, structs

from catalog.schema import TIERS
from gateway.config.models import Model, overlay
from gateway.config.problems import suggest
from gateway.config.routes import AUTO, Route
from gateway.config.schema import Safeguards, Timeouts
from gateway.config.snapshot import Snapshot
from gateway.core.errors import RequestError, quoted
from gateway.routing.intent import FLAGSHIP, LIGHT, STANDARD, Intent
from gateway.routing.needs import Access, Needs, why_incapable, why_too_small

# The nearest tier is tried next, and a higher one before a lower.
_NEAREST = {
    LIGHT: (LIGHT, STANDARD, FLAGSHIP),
    STANDARD: (STANDARD, FLAGSHIP, LIGHT),
    FLAGSHIP: (FLAGSHIP, STANDARD, LIGHT),
}


class Health(Protocol):
    def is_well(self, model: Model) -> bool: ...

    def latency(self, model: Model) -> float: ...


class Query(Struct, kw_only=True):
    name: str  # of a model or a route
    needs: Needs
    access: Access
    snapshot: Snapshot
    health: Health
    now: float
    pool: Route | None = None  # a route that stands in for the name
    intent: Intent | None = None  # for a route that goes by task
    previous: str | None = None  # the model that last answered this conversation
    granted: str | None = None  # the route that was asked for; a key may list it in place of models
    check_context: bool = True
    chance: Callable[[], float] = random.random

    def by_access_alone(self) -> "Query":
        """For an answer that no model has to write now, whatever the prompt would need of one."""
        return structs.replace(self, needs=Needs(self.needs.prompt, 0, frozenset()))


class Lineup:
    def __init__(self, query: Query) -> None:
        self.query = query
        own = query.access.own_models.get(query.name)
        self.route = query.pool or (None if own else query.snapshot.routes.get(query.name))
        self.downgraded_from: Model | None = None
        self.reason = "named by the client"
        self._named = None if self.route else own or self._find_named()
        self.ailing: list[Model] = []  # passed over because their provider is failing
        self._passed: set[Model] = set()
        self._line = self._in_order(self._preferred())
        first = next(self._line, None)
        if first is None:
            raise self._refusal()
        self.model: Model = first
        self.first: Model = self._named or first
        if self.route:
            self.reason = self._explain(self.route)
        elif first is not self.first and (why := self._why_out(self.first)):
            self.reason = f"fallback from {self.first.name}, which {why}"

    def advance(self, suits: Callable[[Model], bool] = lambda model: True) -> bool:
        """Move on from a model that failed. False if none is left."""
        self._passed.add(self.model)
        if self.query.needs.prompt.endpoint == "embeddings":
            return self._take(model for model in self._line if _same_vectors(model, self.first))
        return self._take(filter(suits, self._line))

    def downgrade(self, to_rank: int | None) -> bool:
        """Move to a cheaper model: at or below a tier, or with none given, one already in line."""
        dear, (needs, now) = self.model, (self.query.needs, self.query.now)
        if needs.prompt.endpoint == "embeddings" or dear.provider.owner:
            return False
        pool = self._preferred() if to_rank is None else self._downgrade_pool(to_rank)
        price = needs.likely_cost(dear, now)
        line = self._in_order(model for model in pool if needs.likely_cost(model, now) < price)
        if not self._take(line):
            return False
        self._line = line
        self.downgraded_from = self.downgraded_from or dear
        return True

    def find(self, name: str) -> Model | None:
        """One model of the line, wherever in it."""
        named = (model for model in self._considered() if model.name == name)
        return next((model for model in named if not self._why_out(model)), None)

    def safeguards(self, model: Model) -> Safeguards:
        route = self.route
        return overlay(model.safeguards, route.spec.safeguards) if route else model.safeguards

    def timeouts(self, model: Model) -> Timeouts:
        return overlay(model.timeouts, self.route.spec.timeouts) if self.route else model.timeouts

    def rejected(self) -> list[tuple[str, str]]:
        """Why each other model that was considered lost."""
        others = (model for model in self._considered() if model is not self.model)
        return [(model.name, self._why_out(model) or self._why_behind(model)) for model in others]

    def _take(self, line: Iterator[Model]) -> bool:
        following = next(line, None)
        self.model = following or self.model
        return following is not None

    def _find_named(self) -> Model:
        name, snapshot = self.query.name, self.query.snapshot
        if model := snapshot.models.get(name):
            if why := self._why_forbidden(model):
                raise RequestError(403, "model_not_allowed", f"`{name}` {why}.", param="model")
            return model
        known = [n for n, model in snapshot.models.items() if not self._why_forbidden(model)]
        message = f"There is no model or route {quoted(name)}{suggest(name, known) or '.'}"
        raise RequestError(404, "model_not_found", message, param="model")

    def _considered(self) -> Iterable[Model]:
        return self.route.models if self.route else self._preferred()

    def _preferred(self) -> Iterable[Model]:
        query, route = self.query, self.route
        if route is None:
            return self._named_and_fallbacks()
        if route.strategy == "task":
            rank = query.intent.rank if query.intent else LIGHT
            tiers = (self._cheapest_first(route.by_rank[near]) for near in _NEAREST[rank])
            return chain(self._favourites(route), chain.from_iterable(tiers))
        if route.strategy == "cheapest":
            return self._cheapest_first(route.models)
        if route.strategy == "ordered":
            return route.models
        key = self._draw if route.strategy == "weighted" else query.health.latency
        return chain(self._favourites(route), sorted(route.models, key=key))

    def _named_and_fallbacks(self) -> list[Model]:
        named, models = self._named, self.query.snapshot.models
        assert named
        if not named.provider.owner:
            return [named, *(models[name] for name in named.fallbacks)]
        if not self.query.access.plan.spec.own_key_fallback:
            return [named]
        alike = (m for m in models.values() if named.upstream == m.upstream or named.name == m.name)
        return [named, *alike]

    def _favourites(self, route: Route) -> list[Model]:
        """The route's choice for the task, then the conversation's model unless it is too weak."""
        intent, previous = self.query.intent, self.query.previous
        named = intent.model if intent else None
        if not named and not previous:
            return []
        in_loop, least = self.query.needs.prompt.in_tool_loop, intent.rank if intent else LIGHT
        if in_loop:  # a switch costs it much, so only work that must not go light forces one
            least = min(least, STANDARD)
        tabled = [model for model in route.models if model.name == named]
        kept = [model for model in route.models if model.name == previous and model.rank >= least]
        return kept + tabled if in_loop else tabled + kept

    def _draw(self, model: Model) -> float:
        """Sorting by this is a weighted draw without replacement."""
        weight = self.route.spec.weights.get(model.name, 1) if self.route else 1
        return -float(self.query.chance() ** (1 / weight)) if weight else 1

    def _cheapest_first(self, models: Iterable[Model]) -> list[Model]:
        needs, now = self.query.needs, self.query.now
        return sorted(models, key=lambda model: needs.likely_cost(model, now))

    def _downgrade_pool(self, to_rank: int) -> Iterable[Model]:
        if self.route and self.route.strategy != "task":
            return (model for model in self._preferred() if model.rank <= to_rank)
        models = self.route.models if self.route else self.query.snapshot.models.values()
        pool = self._cheapest_first(model for model in models if model.rank <= to_rank)
        return sorted(pool, key=lambda model: -model.rank)

    def _in_order(self, models: Iterable[Model]) -> Iterator[Model]:
        """Those that can answer. The ailing and the nearly full go to the back."""
        seen, last = set(), []
        for model in models:
            if model in seen or model in self._passed or self._why_out(model):
                continue
            seen.add(model)
            if self.query.needs.prompt.endpoint == "embeddings":
                yield model  # the same one every time, or its vectors would not match
            elif model is not self._named and self.query.needs.is_tight(model):
                last.append(model)
            elif not self.query.health.is_well(model):
                last.append(model)
                self.ailing.append(model)
            else:
                yield model
        yield from last

    def _why_forbidden(self, model: Model) -> str | None:
        return self.query.access.why_forbidden(model, self.query.granted)

    def _why_out(self, model: Model) -> str | None:
        needs = self.query.needs
        why = self._why_forbidden(model) or why_incapable(model, needs)
        if why or not self.query.check_context:
            return why
        why = why_too_small(model, needs)
        return why if why and self.safeguards(model).check_context else None

    def _why_behind(self, model: Model) -> str:
        if self.downgraded_from and model.rank > self.model.rank:
            return "is past the plan's quota"
        if not self.query.health.is_well(model):
            return "has a provider that is failing"
        if self.query.needs.is_tight(model):
            return "has too little room left in its window"
        strategy = self.route.strategy if self.route else "ordered"
        if strategy == "task" and model.rank != self.model.rank:
            return f"is {model.facts.tier}, and {self.model.facts.tier} suits this request"
        cheaper = self._cheapest_first([self.model, model])[0] is self.model
        return "costs no less" if strategy in ("task", "cheapest") and cheaper else "is a fallback"

    def _explain(self, route: Route) -> str:
        intent, model = self.query.intent, self.model
        if model.name == self.query.previous and model in self._favourites(route):
            return "the conversation stays on its model"
        if route.strategy != "task" or intent is None:
            return f"route {route.name}, {route.strategy}"
        if model.name == intent.model:
            return intent.reason
        nearest = "" if model.rank == intent.rank else f" (nearest to {TIERS[intent.rank]})"
        return f"{intent.reason}: the cheapest capable {model.facts.tier} model{nearest}"

    def _refusal(self) -> RequestError:
        """Name the last hurdle that any model reached."""
        considered = list(self._considered())
        allowed = [model for model in considered if not self._why_forbidden(model)]
        capable = [model for model in allowed if not why_incapable(model, self.query.needs)]
        if capable:
            largest = max(capable, key=lambda model: model.facts.context_window or 0)
            message = f"The prompt fits no allowed model: {largest.name} {self._why_out(largest)}."
            return RequestError(400, "context_length_exceeded", message, param="messages")
        whys = "; ".join(f"{m.name} {self._why_out(m)}" for m in (allowed or considered)[:5])
        if allowed or (self.query.name == AUTO and not considered):
            message = f"No allowed model can do this: {whys or 'none is configured'}."
            return RequestError(400, "no_capable_model", message, param="model")
        message = f"No model of `{self.query.name}` is allowed: {whys}."
        return RequestError(403, "model_not_allowed", message, param="model")


def _same_vectors(one: Model, other: Model) -> bool:
    return one.upstream == other.upstream
