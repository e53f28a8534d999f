"""Named admin keys, and sessions. Only a key's digest is stored, so the key is shown once."""

import secrets
from datetime import UTC, datetime
from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, Field

from gateway.accounts.keys import digest, revocation
from gateway.admin.context import Admin, find
from gateway.admin.paging import NamePageQuery, Page, split_names
from gateway.admin.roles import RULES, includes
from gateway.admin.router import admin_router
from gateway.config.admin_keys import AdminKeyRequest, AdminKeySpec, Role
from gateway.config.entries import Entry
from gateway.store import audit
from gateway.store.blobs import SESSIONS

router = admin_router()


class AdminKey(BaseModel):
    """An admin key, without its secret."""

    id: str
    name: str
    role: Role
    created_at: datetime
    revoked_at: datetime | None


class NewAdminKey(AdminKey):
    """An admin key that was just created, with its secret."""

    key: str


class Session(BaseModel):
    """Who is calling, and what they may do."""

    name: str
    role: Role
    may: list[str] = Field(description="Routes such as `PUT /users/{}`")


class SessionsEnded(BaseModel):
    """How many sessions were removed, with any of the last week that had expired."""

    ended: int


@router.post("/admin-keys", summary="Create an admin key")
async def create_admin_key(admin: Admin, body: AdminKeyRequest) -> NewAdminKey:
    secret = f"tg-admin-{secrets.token_hex(24)}"
    spec = AdminKeySpec(**dict(body), digest=digest(secret), created_at=datetime.now(UTC))
    entry = Entry("admin_keys", f"adm_{secrets.token_hex(8)}", spec)
    await admin.change(lambda _: [entry])
    return NewAdminKey(**dict(_shown(entry)), key=secret)


@router.get("/admin-keys", summary="List admin keys, without their secrets")
async def list_admin_keys(admin: Admin, query: Annotated[NamePageQuery, Query()]) -> Page[AdminKey]:
    keys = admin.snapshot.entries["admin_keys"]
    names, cursor = split_names(keys, query)
    return Page[AdminKey](data=[_shown(keys[name]) for name in names], next=cursor)


@router.delete("/admin-keys/{name}", summary="Revoke an admin key")
async def revoke_admin_key(admin: Admin, name: str) -> AdminKey:
    await admin.change(lambda entries: revocation(find(entries, "admin_keys", name)))
    return _shown(admin.snapshot.entries["admin_keys"][name])


@router.get("/session", summary="Who is calling, and what they may do")
async def get_session(admin: Admin) -> Session:
    name, role = admin.operator.name, admin.operator.role
    may = [operation for operation, least in RULES.items() if includes(role, least)]
    return Session(name=name, role=role, may=may)


@router.delete("/sessions", summary="Sign out everyone who signed in with OIDC")
async def end_sessions(admin: Admin) -> SessionsEnded:
    ended = await admin.services.blobs.clear(SESSIONS)
    event = audit.Event("delete", "sessions", "", {})
    await admin.services.database.write(lambda c: audit.record(c, admin.actor, event))
    return SessionsEnded(ended=ended)


def _shown(entry: Entry) -> AdminKey:
    return AdminKey(id=entry.name, **entry.spec.model_dump(exclude={"digest"}))
