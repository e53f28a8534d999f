"""All that decides the order of the models for one prompt."""

from collections.abc import Mapping
from typing import Protocol

from msgspec import Struct, structs

from gateway.config.deployments import only_at
from gateway.config.models import Model
from gateway.config.names import Match
from gateway.config.routes import Route, pool_of
from gateway.config.snapshot import Snapshot
from gateway.routing.deployments import Affinity
from gateway.routing.fit.feedback import Shifts
from gateway.routing.intent import Intent
from gateway.routing.requirements import Access, Requirements


class HealthView(Protocol):
    """What routing reads of the deployments' health."""

    def is_healthy(self, model: Model) -> bool: ...

    def latency(self, model: Model) -> float: ...


class RoutingState(Struct, frozen=True):
    """Who is asking, and the state of the gateway at that moment."""

    access: Access
    snapshot: Snapshot
    health: HealthView
    now: float
    requested: str  # the name that the client sent; a key may list a route in place of its models
    affinity: Affinity = Affinity()
    feedback: Mapping[str, Shifts] = {}  # by the id of a fit

    def resolve(self, name: str) -> Match | None:
        return self.snapshot.names.resolve(name, self.access.own_models)

    def route_named(self, name: str) -> Route | None:
        return self.snapshot.names.route(name, self.access.own_models)

    def model_named(self, name: str) -> Model | None:
        return self.snapshot.names.model(name, self.access.own_models)


class Query(Struct, frozen=True):
    """A name to resolve into models, and what those must be able to do."""

    state: RoutingState
    name: str  # of a model or a route, or one that resolves to either
    requirements: Requirements
    pool: Route | None = None  # replaces the models that the name stands for
    intent: Intent | None = None  # for a route whose strategy is `task`
    previous: str | None = None  # the model that last answered this conversation
    seed: int = 0  # for a route whose strategy is `weighted`
    check_context: bool = True

    def by_access_alone(self) -> "Query":
        """For an answer that no model has to write now, such as a cached one."""
        return structs.replace(self, requirements=Requirements(self.requirements.prompt))

    def allowed_models(self) -> Route:
        """The models that may see the conversation, for an internal call or an escalation.

        What was sent to a route stays in that route, and what was sent to a model stays with its
        providers.
        """
        if route := self.state.route_named(self.name):
            return structs.replace(route, strategy="task")
        named = self.state.model_named(self.name)
        assert named
        models = (*self.state.snapshot.available, named)  # an exposed one is not among them
        providers = {each.provider for each in named.deployments}
        allowed = dict.fromkeys(model for model in models if model.provider in providers)
        return pool_of((only_at(model, providers) for model in allowed), None)
