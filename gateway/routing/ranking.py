"""The models that a query stands for, best first, and why any of them cannot answer.

Whether a model can answer is asked only as far as the order is read, so a large catalog costs a
request little.
"""

import random
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from operator import attrgetter

from gateway.config.deployments import first_present
from gateway.config.models import Model, overlay
from gateway.config.routes import AUTO, Route, pool_of
from gateway.config.schema import Safeguards, Timeouts
from gateway.core.errors import RequestError
from gateway.routing.choice import Option
from gateway.routing.deployments import in_order
from gateway.routing.intent import FLAGSHIP, LIGHT, STANDARD
from gateway.routing.prediction import predict
from gateway.routing.query import Query
from gateway.routing.requirements import as_called, why_incapable, why_lossy, why_too_small
from gateway.routing.scored import Options, in_scored_order, model_to_stay_on
from gateway.routing.unknown_names import model_not_found

# The nearest tier is tried next, and a higher one before a lower.
_NEAREST = {
    LIGHT: (LIGHT, STANDARD, FLAGSHIP),
    STANDARD: (STANDARD, FLAGSHIP, LIGHT),
    FLAGSHIP: (FLAGSHIP, STANDARD, LIGHT),
}
_MODEL = attrgetter("model")


class Ranking:
    """Orders the models of one query. Raises RequestError for a name that cannot be used."""

    def __init__(self, query: Query) -> None:
        self.query, self._state = query, query.state
        # A key's or a plan's list may have the route in place of its models.
        has_list = query.state.access.key_models or query.state.access.plan.spec.models
        listed = has_list and query.state.route_named(query.state.requested)
        self._granted = listed.name if listed else None
        self.route = query.pool or query.state.route_named(query.name)
        self.named = None if self.route else self._find_named()
        self.is_own = False  # the user's own models have replaced the route's
        self._stand_ins: list[Model] = []  # the route's, for when those fail
        if self.route and query.state.access.own_models:
            self._put_own_first(self.route)
        self.intent = query.intent if self.route and self.route.strategy == "task" else None
        self.is_scored = self.intent is not None and self.intent.rank is None
        self._options: Options | None = None
        self._favourites: list[Model] | None = None

    def options(self) -> Options:
        """A `task` route's text models with their predictions, in the order of their scores."""
        if self._options is None:
            assert self.route and self.intent
            predicted = predict(self.query, self.intent, self.route.models)
            self._options = in_scored_order(predicted, self.intent)
            if self._stand_ins:
                predicted = predict(self.query, self.intent, self._stand_ins)
                self._options += in_scored_order(predicted, self.intent)
        return self._options

    def option_of(self, model: Model) -> Option[Model]:
        for each in self.options():
            if each.model.is_same(model):
                return each
        raise LookupError(model.name)

    def considered(self) -> Iterable[Model]:
        return (*self.route.models, *self._stand_ins) if self.route else self.preferred()

    def preferred(self) -> Iterable[Model]:
        if not self._stand_ins:
            return self._by_strategy()
        # Even a conversation that fell back does not stay where the user pays.
        return sorted(
            dict.fromkeys(chain(self._by_strategy(), self._stand_ins)),
            key=lambda model: not model.provider.owner,
        )

    def _by_strategy(self) -> Iterable[Model]:
        query, route = self.query, self.route
        if route is None:
            return self._named_and_fallbacks()
        if self.is_scored:
            models = map(_MODEL, self.options())
            return chain(self.favourites(route), models) if query.previous else models
        if route.strategy == "task":
            rank = self._tabled_rank()
            tiers = map(self.cheapest_first, map(route.by_rank.__getitem__, _NEAREST[rank]))
            return chain(self.favourites(route), chain.from_iterable(tiers))
        if route.strategy == "cheapest":
            return self.cheapest_first(route.models)
        if route.strategy == "ordered":
            return route.models
        if route.strategy == "weighted":
            return chain(self.favourites(route), _weighted_shuffle(route, query.seed))
        return chain(self.favourites(route), sorted(route.models, key=self._state.health.latency))

    def deployments(self, models: Iterable[Model]) -> Iterator[Model]:
        """Each model's deployments, in the order in which this request would try them."""
        every = chain.from_iterable(map(self._deployments_of, models))
        prompt = self.query.requirements.prompt
        return (as_called(each, prompt) for each in every) if prompt.untranslatable else every

    def _deployments_of(self, model: Model) -> Iterable[Model]:
        if not model.further:
            return (model,)
        return in_order(model, self._state.affinity, self._state.health.is_healthy)

    def downgrades(self, to_rank: int | None, below_cost: int) -> Iterable[Model]:
        """Cheaper deployments at or below a tier; with no tier, the cheaper ones of `preferred`."""
        if to_rank is None:
            pool = self.preferred()
        elif self.is_scored or (self.route and self.route.strategy != "task"):
            pool = (model for model in self.preferred() if model.rank <= to_rank)
        else:
            models = self.route.models if self.route else self._state.snapshot.available
            pool = self.cheapest_first(model for model in models if model.rank <= to_rank)
            pool.sort(key=lambda model: -model.rank)
        return (each for each in self.deployments(pool) if self.likely_cost(each) < below_cost)

    def first(self, models: Iterable[Model]) -> tuple[Model | None, tuple[Model, ...]]:
        """The first deployment that can answer, and the unhealthy ones passed over for it.

        A model that is unhealthy or nearly full is chosen only if there is no other. One that
        would lose an earlier image, file or item comes just before those.
        """
        required, lossy, last_resort = self.query.requirements, None, None
        unhealthy: tuple[Model, ...] = ()
        for model in models:
            if self.why_excluded(model):
                continue
            if not required.prompt.operation.interchangeable:
                return model, ()
            if not required.is_tight(model) or model.is_same(self.named):
                if not self._is_working(model):
                    unhealthy += (model,)
                elif why_lossy(model, required):
                    lossy = lossy or model
                else:
                    return model, unhealthy
            last_resort = last_resort or model
        return lossy or last_resort, unhealthy

    def is_ready(self, model: Model) -> bool:
        """Whether it can answer, with none of the drawbacks for which `first` passes one over."""
        required = self.query.requirements
        if self.why_excluded(model) or required.is_tight(model) or why_lossy(model, required):
            return False
        return self._is_working(model)

    def _is_working(self, model: Model) -> bool:
        """A client that names a model may know better than its server's last list."""
        if model.is_absent and not model.is_same(self.named):
            return False
        return self._state.health.is_healthy(model)

    def find(self, name: str) -> list[Model]:
        """The deployments of the model of this name that can answer."""
        named = (model for model in self.considered() if model.name == name)
        return [each for each in self.deployments(named) if not self.why_excluded(each)]

    def favourites(self, route: Route) -> list[Model]:
        """The route's choice for the task, then the conversation's model if it is to stay."""
        if self._favourites is None:
            self._favourites = self._find_favourites(route)
        return self._favourites

    def _find_favourites(self, route: Route) -> list[Model]:
        intent, previous = self.query.intent, self.query.previous
        if self.is_scored:
            own = previous and model_to_stay_on(self.options(), self.query, self.why_excluded)
            return [own] if own else []
        named = intent.model if intent else None
        if not named and not previous:
            return []
        in_loop = self.query.requirements.prompt.in_tool_loop
        least = self._tabled_rank()
        if in_loop:  # a switch loses the prompt cache, so only the light tier is left
            least = min(least, STANDARD)
        tabled = [model for model in route.models if model.name == named]
        kept = [model for model in route.models if model.name == previous and model.rank >= least]
        return kept + tabled if in_loop else tabled + kept

    def likely_cost(self, model: Model) -> int:
        return self.query.requirements.likely_cost(self._state.now, model)

    def cheapest_first(self, models: Iterable[Model]) -> list[Model]:
        cost = partial(self.query.requirements.likely_cost, self._state.now)
        return sorted(models, key=lambda model: cost(first_present(model)))

    def why_forbidden(self, model: Model) -> str | None:
        return self._state.access.why_forbidden(model, self._granted)

    def why_excluded(self, model: Model) -> str | None:
        required = self.query.requirements
        why = self.why_forbidden(model) or why_incapable(model, required)
        if why or not self.query.check_context:
            return why
        why = why_too_small(model, required)
        return why if why and self.safeguards(model).check_context else None

    def safeguards(self, model: Model) -> Safeguards:
        own = self.route and self.route.safeguards
        return overlay(model.safeguards, own) if own else model.safeguards

    def timeouts(self, model: Model) -> Timeouts:
        own = self.route and self.route.timeouts
        return overlay(model.timeouts, own) if own else model.timeouts

    def refusal(self) -> RequestError:
        """Why no model can answer: the last check that any of them reached."""
        considered = list(self.considered())
        allowed = [model for model in considered if not self.why_forbidden(model)]
        capable = [model for model in allowed if not why_incapable(model, self.query.requirements)]
        if capable:
            largest = max(capable, key=lambda model: model.window or 0)
            why = f"{largest.name} {self.why_excluded(largest)}"
            message = f"The prompt fits no allowed model: {why}."
            return RequestError(400, "context_length_exceeded", message, param="messages")
        whys = "; ".join(f"{m.name} {self.why_excluded(m)}" for m in (allowed or considered)[:5])
        name = self.route.name if self.route and self.route.name else self.query.name
        if allowed or (name == AUTO and not considered):
            none = (
                "no server holds one"
                if self._state.snapshot.local_servers
                else "none is configured"
            )
            message = f"No allowed model can do this: {whys or none}."
            return RequestError(400, "no_capable_model", message, param="model")
        message = f"No model of `{name}` is allowed: {whys}."
        return RequestError(403, "model_not_allowed", message, param="model")

    def _tabled_rank(self) -> int:
        return LIGHT if self.intent is None or self.intent.rank is None else self.intent.rank

    def _put_own_first(self, route: Route) -> None:
        access, auto = self._state.access, self._state.snapshot.routes[AUTO]
        # A pool that was made for one call, such as a judge's, has the name but other models.
        is_auto = route.name == AUTO and route.models is auto.models
        if not (is_auto and access.plan.spec.own_keys_first):
            return
        if own := [model for model in access.own_models.values() if not self.why_excluded(model)]:
            self.route, self.is_own = pool_of(own, route, route.strategy), True
            if access.plan.spec.own_key_fallback:
                self._stand_ins = _alike(own, route.models)

    def _find_named(self) -> Model:
        state = self._state
        model = state.model_named(self.query.name)
        if model is None:
            raise model_not_found(self.query.name, state.snapshot, state.access)
        if not model.provider.owner and (why := self.why_forbidden(model)):
            raise RequestError(403, "model_not_allowed", f"`{model.name}` {why}.", param="model")
        return model

    def _named_and_fallbacks(self) -> list[Model]:
        named, models = self.named, self._state.snapshot.models
        assert named
        if not named.provider.owner:
            return [named, *(models[name] for name in named.fallbacks)]
        if not self._state.access.plan.spec.own_key_fallback:
            return [named]
        return [named, *_alike([named], models.values())]


def _alike(own: list[Model], operators: Iterable[Model]) -> list[Model]:
    names, ids = {model.name for model in own}, {model.upstream for model in own}
    return [model for model in operators if model.name in names or model.upstream in ids]


def _weighted_shuffle(route: Route, seed: int) -> list[Model]:
    chance = random.Random(seed)

    def key(model: Model) -> float:
        """Sorting by this is a weighted draw without replacement."""
        weight = route.spec.weights.get(model.name, 1)
        return -float(chance.random() ** (1 / weight)) if weight else 1

    return sorted(route.models, key=key)
