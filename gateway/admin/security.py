"""The audit log, and rotating the master key."""

from functools import partial
from operator import itemgetter
from typing import Annotated, Any, Literal

from fastapi import Query
from pydantic import BaseModel, Field

from catalog.schema import Strict
from gateway.admin.context import Admin
from gateway.admin.paging import IdPageQuery, Page, split_page
from gateway.admin.router import admin_router
from gateway.api.replies import timestamp
from gateway.config.values import Secret
from gateway.core.errors import ConfigError, SetupError
from gateway.store import audit
from gateway.store.keyring import VARIABLE, MasterKey

router = admin_router()


class AuditQuery(IdPageQuery):
    """Whose events to list, and in which order."""

    actor: str | None = Field(None, max_length=300, description="Any part of it, such as an id")
    order: Literal["asc", "desc"] = "asc"


class AuditEvent(BaseModel):
    """One change to the configuration or the master key, or a sign-in."""

    id: int
    created_at: str
    actor: str
    action: str
    kind: str
    name: str
    change: dict[str, Any] = Field(description='Each key\'s [old, new]; "changed" for a secret')


class Rotation(Strict):
    """The new master key. If the current one is in a file, the gateway can generate it."""

    key: Secret | None = None


class Rotated(BaseModel):
    """The master key that is now in use."""

    master_key_id: str
    file: str | None
    old_key_retired: bool


class Retired(BaseModel):
    """The result of retiring the older master keys."""

    retired: int


@router.get("/audit", summary="Who changed what")
async def list_audit(admin: Admin, query: Annotated[AuditQuery, Query()]) -> Page[AuditEvent]:
    read = partial(
        audit.read,
        after=query.after,
        limit=query.limit + 1,
        newest_first=query.order == "desc",
        actor=query.actor,
    )
    found = await admin.services.database.read(read)
    rows, cursor = split_page(found, query.limit, itemgetter("id"))
    events = [row | {"created_at": timestamp(row["created_at"] / 1e6)} for row in rows]
    return Page[AuditEvent].model_validate({"data": events, "next": cursor})


@router.post("/master-key/rotate", summary="Start using a new master key")
async def rotate_master_key(admin: Admin, body: Rotation) -> Rotated:
    config_store, file = admin.services.config_store, admin.services.keyring.master.file
    # A generated key must be saved to a file: the response that carried it could be lost.
    if not body.key and not file:
        raise ConfigError("key", f"is required, since the master key comes from {VARIABLE}")
    try:
        new = MasterKey(body.key, file) if body.key else MasterKey.generate(file)
    except SetupError:
        raise ConfigError("key", "must be 32 bytes in base64") from None
    try:
        await config_store.rotate_master_key(new, admin.actor)
    except OSError as error:
        cause = f"{file} cannot be replaced ({error.strerror}), so the key in it stays in use."
        raise SetupError(cause) from None
    if file:
        await config_store.retire_master_keys(admin.actor)
    path = str(file) if file else None
    return Rotated(master_key_id=new.id, file=path, old_key_retired=bool(file))


@router.post("/master-key/retire", summary="Retire every older master key")
async def retire_master_keys(admin: Admin) -> Retired:
    config_store = admin.services.config_store
    # After an interrupted rotation, the newest key may be one that was never saved.
    if (master := admin.services.keyring.master).file:
        await config_store.rotate_master_key(master, admin.actor)
    return Retired(retired=await config_store.retire_master_keys(admin.actor))
