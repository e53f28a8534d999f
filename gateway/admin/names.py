"""Looking up what serves a name that a client may send."""

from typing import Annotated, Literal

from fastapi import Query
from pydantic import BaseModel, Field

from catalog.schema import Strict
from gateway.admin.context import Admin
from gateway.admin.router import admin_router
from gateway.config.names import Match
from gateway.config.routes import Route
from gateway.config.snapshot import Snapshot

Reason = Literal["name", "alias", "id", "catalog_id", "wildcard"]

router = admin_router()


class NameQuery(Strict):
    """The name, as a client would send it in `model`."""

    model: str


class ResolvedName(BaseModel):
    """The model or route that a name stands for. Each field is null if there is none."""

    kind: Literal["models", "routes"] | None
    target: str | None
    by: Reason | None = Field(description="`catalog_id`: a model that only `expose` brings")


@router.get("/names", summary="What a name stands for")
async def resolve_name(admin: Admin, query: Annotated[NameQuery, Query()]) -> ResolvedName:
    snapshot = admin.snapshot
    if not (found := snapshot.names.resolve(query.model)):
        return ResolvedName(kind=None, target=None, by=None)
    return ResolvedName(
        kind="routes" if isinstance(found.target, Route) else "models",
        target=found.target.name,
        by=_reason(query.model, found, snapshot),
    )


def _reason(name: str, found: Match, snapshot: Snapshot) -> Reason:
    target = found.target
    if not isinstance(target, Route) and target.name not in snapshot.models:
        return "catalog_id"
    if name == target.name:
        return "name"
    if name in snapshot.names.aliases:
        return "alias"
    return "wildcard" if found.by_wildcard else "id"
