"""Which deployments are unhealthy, and why, as the worker that answers has seen them."""

import time
from typing import Annotated, Literal, get_args

from fastapi import Query
from pydantic import BaseModel, Field

from gateway.admin.context import Admin
from gateway.admin.paging import IdPageQuery, Page
from gateway.admin.router import admin_router
from gateway.api.replies import timestamp
from gateway.config.models import Model
from gateway.upstream.breaker import TRIP_AFTER
from gateway.upstream.deployment import Deployment
from gateway.upstream.failures import Kind

# The worst first, which is the order of the list.
State = Literal["failing", "absent", "cooldown", "unsteady", "healthy", "untried"]

router = admin_router()


class LastFailure(BaseModel):
    """The latest call that failed through no fault of its request."""

    at: str
    outcome: Kind
    cause: str = Field(description="The provider's own words")


class DeploymentHealth(BaseModel):
    """One place that serves a model."""

    model: str
    provider: str
    upstream: str
    state: State
    reason: str
    failures: int = Field(description="Since the last success")
    last_failure: LastFailure | None
    last_success_at: str | None
    skipped_until: str | None = Field(description="While its breaker is open for everyone")


@router.get("/health/deployments", summary="Each deployment's health, the worst first")
async def list_health(
    admin: Admin, query: Annotated[IdPageQuery, Query()]
) -> Page[DeploymentHealth]:
    health, end = admin.services.health, query.after + query.limit
    every = [_view(model, health.deployment(model)) for model in admin.snapshot.deployments()]
    every.sort(key=lambda each: (get_args(State).index(each.state), each.model))
    return Page[DeploymentHealth](
        data=every[query.after : end], next=end if end < len(every) else None
    )


def _view(model: Model, deployment: Deployment) -> DeploymentHealth:
    calls, (state, reason) = deployment.calls, _state(model, deployment)
    last, wait = None, deployment.open_to_all_until() - time.monotonic()
    if calls.kind:
        last = LastFailure(at=timestamp(calls.failed_at), outcome=calls.kind, cause=calls.cause)
    return DeploymentHealth(
        model=model.name,
        provider=model.provider.name,
        upstream=model.upstream,
        state=state,
        reason=reason,
        failures=calls.failures,
        last_failure=last,
        last_success_at=timestamp(calls.succeeded_at) if calls.succeeded_at else None,
        skipped_until=timestamp(time.time() + wait) if wait > 0 else None,
    )


def _state(model: Model, deployment: Deployment) -> tuple[State, str]:
    """A breaker opens for seconds at a time, so the calls say more than the breaker does."""
    failures, keys = deployment.calls.failures, len(model.provider.keys)
    failed = f"Its last {failures} calls failed." if failures > 1 else "Its last call failed."
    if model.is_absent:
        return "absent", "Its server does not hold this model."
    if deployment.provider.connections.tripped:
        return "failing", "Its provider cannot be reached."
    if cooling := len(deployment.cooling_keys()):
        which = "Its key is" if keys == 1 else f"Of its {keys} keys, {cooling} in cooldown:"
        return "cooldown", f"{which} refused, out of credit or throttled."
    if failures >= TRIP_AFTER or (failures and deployment.is_open):
        return "failing", failed
    if failures:
        return "unsteady", failed
    if deployment.calls.succeeded_at:
        return "healthy", "Its last call succeeded."
    return "untried", "It has not been called yet."
