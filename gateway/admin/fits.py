"""Routes' fits, which `tallygate calibrate` makes."""

import asyncio
import time
from datetime import datetime
from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, Field

from catalog.schema import Strict
from gateway.accounts.principal import on_behalf_of
from gateway.admin.context import Admin, find
from gateway.admin.entries import Deleted
from gateway.admin.paging import NamePageQuery, Page, split_names
from gateway.admin.router import admin_router
from gateway.config.deployments import first_present
from gateway.config.entries import Entry
from gateway.config.fits import Fit, FitSpec, Measured, answers_chats
from gateway.config.models import Model
from gateway.config.routes import Route, check_reference
from gateway.config.snapshot import Snapshot
from gateway.config.values import Names
from gateway.core.errors import RequestError, invalid
from gateway.routing.choice import DEFAULT_DIAL
from gateway.routing.fit.baseline import unfitted_choices
from gateway.routing.query import RoutingState

router = admin_router()

_ATTO = 10**18


class FitView(BaseModel):
    """A route's fit, without its weights."""

    route: str
    created_at: datetime
    prompts: int
    models: dict[str, Measured]
    unmeasured: list[str] = Field(description="Models that answer only if no other can")
    feedback: int = Field(description="How many scores from clients refine it")
    in_force: bool
    reason: str | None = Field(description="Why it is not in force")


class BaselineRequest(Strict):
    """Prompts to route as if there were no fit."""

    texts: Annotated[list[str], Field(max_length=50)] = []
    models: Names = Field([], description="Those to choose among; by default, all the route's")


class TokenPrice(BaseModel):
    """A model's id at its provider, and its price now, in dollars for a token."""

    upstream: str
    input: float
    output: float


class Baseline(BaseModel):
    """A route as a fit needs to know it."""

    route: str
    quality: float
    has_table: bool = Field(description="Or rules; `choices` leaves both out")
    models: dict[str, TokenPrice]
    choices: list[list[str]] = Field(description="For each text, the model at dials 0, 0.05 … 1")


class AllHealthy:
    """The health of models that never fail."""

    def is_healthy(self, model: Model) -> bool:
        return True

    def latency(self, model: Model) -> float:
        return 0


@router.get("/fits", summary="The routes' fits")
async def list_fits(admin: Admin, query: Annotated[NamePageQuery, Query()]) -> Page[FitView]:
    names, cursor = split_names(admin.snapshot.stored_fits, query)
    return Page[FitView](data=[await _view(admin, name) for name in names], next=cursor)


@router.get("/fits/{route}", summary="A route's fit")
async def get_fit(admin: Admin, route: str) -> FitView:
    return await _view(admin, route)


@router.put("/fits/{route}", summary="Put a fit in force")
async def put_fit(admin: Admin, route: str, body: FitSpec) -> FitView:
    target = fittable(admin.snapshot, route)
    if why := (await asyncio.to_thread(Fit, body)).why_unused(target):
        raise RequestError(409, "conflict", f"This fit cannot be used on {route}: {why}.")
    await admin.change(lambda _: [Entry("fits", route, body)])
    return await _view(admin, route)


@router.delete("/fits/{route}", summary="Remove a route's fit")
async def delete_fit(admin: Admin, route: str) -> Deleted:
    await admin.change(lambda entries: [Entry("fits", find(entries, "fits", route).name, None)])
    return Deleted(deleted=True)


@router.post("/fits/{route}/baseline", summary="What a route chooses without a fit")
async def get_baseline(admin: Admin, route: str, body: BaselineRequest) -> Baseline:
    snapshot, now = admin.snapshot, time.time()
    target = fittable(snapshot, route)
    models = {model.name: _price(model, now) for model in target.models if answers_chats(model)}
    for name in body.models:
        check_reference("models", "chat model of this route", name, models)
    if not all(map(str.strip, body.texts)):
        raise invalid("texts", "must not be blank")
    state = RoutingState(on_behalf_of(snapshot, None).access, snapshot, AllHealthy(), now, route)
    classifier, spec = admin.services.classifier, target.spec
    return Baseline(
        route=route,
        quality=DEFAULT_DIAL if spec.quality is None else spec.quality,
        has_table=bool(spec.tasks or spec.rules),
        models=models,
        choices=await asyncio.to_thread(
            unfitted_choices, state, classifier, target, body.models or models, body.texts
        ),
    )


def fittable(snapshot: Snapshot, name: str) -> Route:
    if name not in snapshot.routes:
        find(snapshot.entries, "routes", name)
    route = snapshot.routes[name]
    if route.strategy != "task":
        message = (
            f"The strategy of {name} is `{route.strategy}`, which a fit would override. "
            'To fit it, set strategy = "task".'
        )
        raise RequestError(409, "conflict", message)
    return route


def _price(model: Model, now: float) -> TokenPrice:
    each = first_present(model).price_schedule.rate_card(now).prices(0)
    return TokenPrice(upstream=model.upstream, input=each.input / _ATTO, output=each.output / _ATTO)


async def _view(admin: Admin, name: str) -> FitView:
    snapshot = admin.snapshot
    find(snapshot.entries, "fits", name)
    fit, route = snapshot.stored_fits[name], snapshot.routes.get(name)
    return FitView(
        route=name,
        created_at=fit.spec.created_at,
        prompts=fit.spec.prompts,
        models=fit.spec.models,
        unmeasured=fit.unmeasured(route) if route else [],
        feedback=await admin.services.feedback.count(fit.id),
        in_force=name in snapshot.fits,
        reason=fit.why_unused(route),
    )
