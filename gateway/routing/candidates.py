"""The model to try now, and the way to the next after a failure or at a quota limit."""

from collections.abc import Container, Iterable

from msgspec import Struct, structs

from catalog.schema import TIERS
from gateway.config.deployments import first_present
from gateway.config.models import Model
from gateway.config.routes import Route
from gateway.config.schema import Safeguards, Timeouts
from gateway.core.scopes import Scope
from gateway.routing.choice import Option, quality_asked
from gateway.routing.intent import Intent
from gateway.routing.query import Query
from gateway.routing.ranking import Ranking
from gateway.routing.requirements import Requirements, why_lossy

_AMONG_OWN = ", among your own models"
_ANY_COST = 10**40


class CandidateList(Struct, frozen=True):
    """A position in a ranking. Each move returns a new list, or None if no model is left."""

    ranking: Ranking
    model: Model  # one of a model's deployments, as are those below
    reason: str
    unhealthy: tuple[Model, ...] = ()  # passed over on the way here
    failed: tuple[Model, ...] = ()
    downgraded_from: Model | None = None
    ceiling: tuple[int | None, int] | None = None  # after a downgrade: the top tier and cost
    barred: tuple[Scope, ...] = ()  # the models whose own limits have no room

    @classmethod
    def of(cls, query: Query) -> "CandidateList":
        """Raises RequestError if no model can answer."""
        ranking = Ranking(query)
        model, unhealthy = ranking.first(ranking.deployments(ranking.preferred()))
        if model is None:
            raise ranking.refusal()
        return cls(ranking, model, _reason(ranking, model), unhealthy)

    @property
    def requirements(self) -> Requirements:
        return self.ranking.query.requirements

    @property
    def safeguards(self) -> Safeguards:
        return self.ranking.safeguards(self.model)

    @property
    def timeouts(self) -> Timeouts:
        return self.ranking.timeouts(self.model)

    @property
    def fallback_from(self) -> Model | None:
        """The first model that this one stands in for, because it is unhealthy or it failed."""
        for other in self.unhealthy + self.failed:
            if not other.is_same(self.model):
                return other
        return None

    def with_failure(self) -> "CandidateList":
        return structs.replace(self, failed=(*self.failed, self.model))

    def fall_back(self, larger_window: bool = False) -> "CandidateList | None":
        current, models = self.model, self._line()
        if not self.requirements.prompt.operation.interchangeable:
            ids = {model.upstream for model in (*self.failed, current)}
            models = (model for model in models if model.upstream in ids or model.is_same(current))
        elif larger_window:
            models = (model for model in models if (model.window or 0) > (current.window or 0))
        return self._move(models)

    def downgrade(self, to_rank: int | None, reason: str) -> "CandidateList | None":
        if not self.requirements.prompt.operation.interchangeable or self.model.provider.owner:
            return None
        ceiling = to_rank, self.ranking.likely_cost(self.model)
        first = self.downgraded_from or self.model
        lower = structs.replace(self, reason=reason, downgraded_from=first, ceiling=ceiling)
        return lower._move(model for model in lower._line() if not model.is_same(self.model))

    def outside(self, scope: Scope, to_rank: int | None, reason: str) -> "CandidateList | None":
        """The next best model that a limit is not on; failing that, one of those asked for."""
        if not self.requirements.prompt.operation.interchangeable:
            return None
        rank, cost = self.model.rank, self.ranking.likely_cost
        most = self.ceiling[1] if self.ceiling else _ANY_COST
        ceilings = [self.ceiling if to_rank is None else (min(to_rank, rank), most)]
        if ceilings[0] and most == _ANY_COST:  # no limit on every model has lowered it
            ceilings.append(None)

        def is_step_up(model: Model) -> bool:
            if model.rank == rank and to_rank is not None:
                return cost(model) > cost(self.model)
            return model.rank > rank

        first, barred = self.downgraded_from or self.model, (*self.barred, scope)
        for ceiling in ceilings:
            other = structs.replace(
                self, reason=reason, downgraded_from=first, ceiling=ceiling, barred=barred
            )
            if moved := other._move(sorted(other._line(), key=is_step_up)):
                return moved
        return None

    def cheaper_deployment(self) -> "CandidateList | None":
        """The same model for less, which is no downgrade."""
        cost = self.ranking.likely_cost
        others = (each for each in self.deployments() if each.weight or not self.model.weight)
        return self._move(each for each in others if cost(each) < cost(self.model))

    def deployment_outside(self, presets: Container[str]) -> "CandidateList | None":
        """The same model at another kind of provider."""
        every = self.deployments()
        return self._move(each for each in every if each.provider.spec.preset not in presets)

    def deployments(self) -> list[Model]:
        """All those of the present model that this request may use."""
        return [model for model in self._line() if model.is_same(self.model)]

    def for_prompt(self, requirements: Requirements) -> "CandidateList":
        """The same position, for a prompt that was only written after the choice."""
        query = structs.replace(self.ranking.query, requirements=requirements)
        return structs.replace(self, ranking=Ranking(query))

    def rejected(self) -> list[tuple[str, str]]:
        """Why each other model that was considered lost."""
        others = (model for model in self.ranking.considered() if not model.is_same(self.model))
        return [
            (model.name, self.ranking.why_excluded(model) or self._why_behind(model))
            for model in others
        ]

    def _is_barred(self, model: Model) -> bool:
        name, tier = model.name, model.facts.tier
        return not model.provider.owner and any(scope.has(name, tier) for scope in self.barred)

    def _line(self) -> Iterable[Model]:
        line = self._whole_line()
        return (model for model in line if not self._is_barred(model)) if self.barred else line

    def _whole_line(self) -> Iterable[Model]:
        ranking = self.ranking
        if not self.ceiling:
            return ranking.deployments(ranking.preferred())
        return (m for m in ranking.downgrades(*self.ceiling) if not m.is_same(self.downgraded_from))

    def _move(self, models: Iterable[Model]) -> "CandidateList | None":
        model, unhealthy = self.ranking.first(m for m in models if m not in self.failed)
        if model is None:
            return None
        reason = self.reason if model.provider.owner else self.reason.removesuffix(_AMONG_OWN)
        unhealthy = self.unhealthy + unhealthy
        return structs.replace(self, model=model, reason=reason, unhealthy=unhealthy)

    def _why_behind(self, model: Model) -> str:
        ranking = self.ranking
        if self._is_barred(model) or (self.downgraded_from and model.rank > self.model.rank):
            return "is past the plan's quota"
        if first_present(model).is_absent:
            return "is not on its server"
        if not any(map(ranking.query.state.health.is_healthy, model.deployments)):
            return "has a provider that is failing"
        if self.requirements.is_tight(model):
            return "has too little room left in its window"
        lossy = why_lossy(model, self.requirements)
        if lossy and not why_lossy(self.model, self.requirements):
            return lossy
        if ranking.is_scored:
            return _why_outscored(ranking.option_of(model), ranking.option_of(self.model))
        strategy = ranking.route.strategy if ranking.route else "ordered"
        if strategy == "task" and model.rank != self.model.rank:
            return f"is {model.facts.tier}, and {self.model.facts.tier} suits this request"
        cheaper = ranking.likely_cost(self.model) <= ranking.likely_cost(model)
        return "costs no less" if strategy in ("task", "cheapest") and cheaper else "is a fallback"


def _why_outscored(other: Option[Model], chosen: Option[Model]) -> str:
    if other.quality < chosen.quality:
        worse = f"has a predicted quality of {other.quality:.2f}, against {chosen.quality:.2f}"
        return worse if other.cost < chosen.cost else f"{worse}, and costs no less"
    return "costs no less" if other.cost >= chosen.cost else "is a fallback"


def _reason(ranking: Ranking, model: Model) -> str:
    if ranking.is_own and not model.provider.owner:
        return "fallback from your own models"
    if ranking.route:
        among = _AMONG_OWN if ranking.is_own else ""
        return _reason_in_route(ranking, ranking.route, model) + among
    named = ranking.named
    if named and not named.is_same(model):
        why = ranking.why_excluded(named) or why_lossy(named, ranking.query.requirements)
        if why:
            return f"fallback from {named.name}, which {why}"
    return "named by the client"


def _reason_in_route(ranking: Ranking, route: Route, model: Model) -> str:
    intent = ranking.query.intent
    if model.name == ranking.query.previous and any(map(model.is_same, ranking.favourites(route))):
        return "the conversation stays on its model"
    if route.strategy != "task" or intent is None:
        return f"route {route.name}, {route.strategy}"
    if intent.rank is None:
        return f"{intent.reason}: {_why_chosen(ranking, intent, model)}"
    if model.name == intent.model:
        return intent.reason
    nearest = "" if model.rank == intent.rank else f" (nearest to {TIERS[intent.rank]})"
    return f"{intent.reason}: the cheapest capable {model.facts.tier} model{nearest}"


def _why_chosen(ranking: Ranking, intent: Intent, model: Model) -> str:
    if intent.measured is not None:
        return "the best value by the route's fit"
    quality = ranking.option_of(model).quality
    if intent.dial and quality <= quality_asked(intent.dial, ranking.options()):
        return "the best capable model"
    return "the cheapest capable model that is good enough"
