"""Calling one model alone, with a change to its configuration that is not saved."""

from typing import Annotated, Any

from fastapi import Query
from msgspec import structs
from pydantic import BaseModel, Field
from starlette.responses import Response

from gateway.accounts.principal import on_behalf_of
from gateway.admin.acting import ActingQuery
from gateway.admin.context import Admin, find
from gateway.admin.entries import merged
from gateway.admin.router import admin_router
from gateway.api.app import EndpointResponse
from gateway.api.endpoints import ENDPOINTS
from gateway.config.entries import Entry, new_entry
from gateway.config.snapshot import Snapshot
from gateway.core import codec
from gateway.core.conversation import Json
from gateway.core.errors import invalid

router = admin_router()


class TrialQuery(ActingQuery):
    """Who pays, and what to change."""

    change: str = Field(
        "{}", max_length=10_000, description="A JSON merge patch of the model, for this call alone"
    )
    deployment: int = Field(
        0, ge=0, description="0: its own provider. From 1: that one of its `deployments` is changed"
    )


class TrialRequest(BaseModel, extra="allow"):
    """A chat completion request, or an embeddings request for an embedding model."""

    model: str = Field(description="The name in the path")


class TrialAnswer(BaseModel, extra="allow"):
    """A chat completion, or embeddings."""

    object: str
    model: str
    usage: dict[str, Any] | None = None


_BODY = {"application/json": {"schema": TrialRequest.model_json_schema()}}


@router.post(
    "/models/{name:path}/trial",
    summary="Call one model, with no fallback or retry",
    response_model=TrialAnswer,
    responses={200: {"content": {"text/event-stream": {"schema": {"type": "string"}}}}},
    openapi_extra={"requestBody": {"required": True, "content": _BODY}},
)
async def try_model(admin: Admin, name: str, query: Annotated[TrialQuery, Query()]) -> Response:
    return trial(admin, name, query.user, _patch(query.change), query.deployment)


def trial(admin: Admin, name: str, user: str | None, patch: Json, deployment: int) -> Response:
    entry = find(admin.with_discovered(admin.snapshot.entries), "models", name)
    if user:
        find(admin.snapshot.entries, "users", user)
    snapshot = _changed(admin.snapshot, entry, patch, deployment)
    principal = on_behalf_of(snapshot, user)
    # No other model is allowed, so none answers in a fallback, a downgrade or a repair.
    principal.access = structs.replace(principal.access, key_models=[name], own_models={})
    embeds = "embedding" in snapshot.models[name].facts.output
    path = "/v1/embeddings" if embeds else "/v1/chat/completions"
    return EndpointResponse(ENDPOINTS[path], principal, snapshot)


def _patch(text: str) -> Json:
    try:
        patch = codec.decode(text)
    except ValueError:
        patch = None
    if type(patch) is not dict:
        raise invalid("change", "must be a JSON object")
    return patch


def _changed(snapshot: Snapshot, model: Entry, patch: Json, number: int) -> Snapshot:
    """A snapshot that only this request sees, in which the model has that deployment alone."""
    further = model.written().get("deployments", [])
    if number > len(further):
        raise invalid("deployment", f"must be at most {len(further)}")
    if number:
        patch = {"deployments": [merged(further[number - 1], patch)]}
    else:
        patch = patch | {"deployments": []}
    entry = new_entry("models", model.name, merged(model.written(), patch), model.origin)
    changed = snapshot.apply([entry])
    changed = changed.with_model(changed.models[model.name].deployments[-1])
    changed.settings = changed.settings.model_copy(update={"retries": 0})
    return changed
