"""What every handler of one request shares."""

import time
from collections.abc import Callable

from msgspec import Struct

from gateway.accounts.principal import Principal
from gateway.config.models import Model
from gateway.config.routes import Route
from gateway.config.snapshot import Snapshot
from gateway.core.tasks import Task
from gateway.core.usage import Bill
from gateway.core.warnings import Warnings
from gateway.handler.attempt import Attempt, bill_of
from gateway.handler.body_budget import Allocation
from gateway.handler.services import Services
from gateway.routing.decision import RouteDecision
from gateway.routing.deployments import Affinity
from gateway.routing.query import RoutingState
from gateway.upstream.health import ConsumerHealth
from gateway.workers.thread import Args, Result


class Options(Struct, frozen=True):
    """The `x-tallygate-*` request headers."""

    trace: str | None = None
    session: str | None = None
    task: Task | None = None
    may_downgrade: bool = True
    may_compact: bool = False
    tags: str | None = None  # with those of the body, once it is parsed


class RequestContext(Struct, frozen=True):
    """Frozen, but for three records that are only appended to: warnings, decisions and attempts."""

    id: str
    services: Services
    snapshot: Snapshot
    principal: Principal
    began: float  # by the monotonic clock
    warnings: Warnings
    memory: Allocation  # what its body holds of the body budget
    decisions: list[RouteDecision] = []  # the last is in force
    attempts: list[Attempt] = []
    path: str = ""
    headers: dict[str, str] = {}
    options: Options = Options()
    requested_model: str = ""
    is_large: bool = False  # so `scan` uses the worker thread
    may_capture: bool = False
    disconnected: Callable[[], bool] = lambda: False

    @property
    def task(self) -> str | None:
        return self.decisions[-1].task if self.decisions else None

    @property
    def bill(self) -> Bill:
        """Of all the calls that have been settled."""
        return bill_of(self.attempts)

    async def on_thread(self, function: Callable[[*Args], Result], *args: *Args) -> Result:
        return await self.services.worker_thread.run(self.memory.user, function, *args)

    async def scan(self, function: Callable[[*Args], Result], *args: *Args) -> Result:
        """Calls a function that reads the whole prompt: on the worker thread, if that is large."""
        return await self.on_thread(function, *args) if self.is_large else function(*args)

    def route_named(self, name: str) -> Route | None:
        return self.snapshot.names.route(name, self.principal.access.own_models)

    def model_named(self, name: str) -> Model | None:
        return self.snapshot.names.model(name, self.principal.access.own_models)

    def routing_state(self) -> RoutingState:
        access = self.principal.access
        health = ConsumerHealth(self.services.health, self.principal.consumer_ids)
        name, anywhere = self.requested_model, Affinity(self.id)
        shifts = self.services.feedback.shifts
        return RoutingState(access, self.snapshot, health, time.time(), name, anywhere, shifts)
