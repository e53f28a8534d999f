"""Users' API keys and quotas. Only a key's digest is stored, so the key is shown once."""

import re
from datetime import datetime
from typing import Annotated, Literal, Self

from fastapi import Query
from pydantic import AfterValidator, BaseModel, Field, model_validator
from starlette.requests import Request

from catalog.schema import Strict, Tier
from gateway.accounts.key_models import check_limits, resolve_models
from gateway.accounts.keys import digest, key_entry, new_key, revocation
from gateway.accounts.principal import on_behalf_of
from gateway.admin.context import Admin, find
from gateway.admin.packs import PackBalance
from gateway.admin.paging import Page
from gateway.admin.rehearsal import WriteQuery, rehearse
from gateway.admin.router import admin_router
from gateway.admin.search import SearchQuery, search
from gateway.api.me import quota_report
from gateway.config.account_specs import KeyRequest, Limits, LimitSpec, Unit
from gateway.config.dead_settings import SettingWarning, dead_settings
from gateway.config.entries import Entry
from gateway.config.plans import resolve_limits
from gateway.config.snapshot import Entries, Snapshot
from gateway.config.values import Moment, Names, Secret
from gateway.core.errors import ConfigError, RequestError, invalid
from gateway.core.periods import Window
from gateway.quota.allowance import KeyLimits

SHORTEST_KEY = 16

router = admin_router()


def _importable(key: str) -> str:
    if key[0] == key[-1] and key[0] in "'\"":
        raise ValueError("is in quotes, which clients do not send")
    if len(key) < SHORTEST_KEY:
        raise ValueError(f"must have {SHORTEST_KEY} characters or more")
    return key


def _sha256(text: str) -> str:
    text = text.strip().lower()
    if not re.fullmatch(r"[0-9a-f]{64}", text):
        raise ValueError("must be 64 hexadecimal digits; the key itself goes in `key`")
    if text in (digest(""), digest("\n")):
        raise ValueError("is the digest of an empty key")
    return text


class NewKeyRequest(KeyRequest):
    """A key to make; or one that clients already hold, as its secret or that secret's digest."""

    key: Annotated[Secret, AfterValidator(_importable)] | None = None
    sha256: Annotated[str, AfterValidator(_sha256)] | None = None

    @model_validator(mode="after")
    def _one_secret(self) -> Self:
        if self.key and self.sha256:
            raise ValueError("give only one of key and sha256")
        return self


class KeyPatch(Strict):
    """What to change. Null removes a value."""

    expires_at: Moment | None = None
    models: Names | None = None
    limits: Limits | None = None
    label: Annotated[str, Field(max_length=200)] | None = None


class KeyQuery(SearchQuery):
    """Whose keys to list."""

    user: str | None = None


class QuotaQuery(Strict):
    """Whose view to take."""

    key_id: str | None = Field(None, description="One of the user's keys, to add its own limits")


class Key(BaseModel):
    """An API key, without its secret."""

    id: str
    service: bool
    expires_at: datetime | None
    models: list[str] | None
    label: str | None
    user: str
    created_at: datetime
    revoked_at: datetime | None
    limits: list[LimitSpec]
    made_by: str | None = Field(description="The key with which its user made it")
    warnings: list[SettingWarning] = Field(description="Why it cannot be used")
    confined_to: str | None = Field(description="If set, it cannot reach what other keys stored")


class NewKey(Key):
    """A key that was just created, with its secret."""

    key: str | None = Field(description="Null for a key that was imported, and in a dry run")


class LimitUsage(BaseModel):
    """One limit that applies to a user, and how much of it is used. Dollar amounts are strings."""

    account: str = Field(description="The user whose limit it is, or whose key has it")
    key_id: str | None = Field(description="Of the key that has it")
    tier: Tier | None
    models: list[str] | None
    window: Window
    unit: Unit
    limit: str | int
    spent: str | int
    remaining: str | int
    in_currency: dict[str, str] | None = Field(description="The three amounts in its `currency`")
    in_packs: str | int = Field(description="What remains in the packs that pay past it")
    resets_at: str | None
    then: Literal["block", "downgrade"]
    to: Tier | None


class Quota(BaseModel):
    """A user's plan, limits and spend, as `/v1/me` gives them."""

    user: str
    plan: str
    max_tier: Tier
    self_service: bool = Field(description="Whether they may manage their own keys")
    timezone: str = Field(description="The gateway's, in which days and periods begin")
    limits: list[LimitUsage]
    packs: list[PackBalance] = Field(description="The live ones, up to 100 of each account")
    spend_usd: dict[str, str] = Field(description="For the day, week, month and total")
    period: dict[str, str] = Field(description="The `start` and `end` of the billing period")


@router.post("/users/{name:path}/keys", summary="Create or import a key")
async def create_key(
    request: Request,
    admin: Admin,
    name: str,
    query: Annotated[WriteQuery, Query()],
    body: NewKeyRequest,
) -> NewKey:
    if body.models:
        body = body.model_copy(update={"models": resolve_models(admin.snapshot, name, body.models)})
    check_limits(admin.snapshot, body.limits)
    imported = digest(body.key) if body.key else body.sha256
    named = [key.spec.digest for key in admin.snapshot.entries["admin_keys"].values()]
    if imported in (*request.app.state.admin_digests, *named):
        raise ConfigError("key" if body.key else "sha256", "must not be the admin key")
    entry, secret = (key_entry(name, body, imported), None) if imported else new_key(name, body)

    def edit(entries: Entries) -> list[Entry]:
        nonlocal entry
        if find(entries, "users", name).spec.owner and body.service:
            raise ConfigError("service", "an end user cannot have end users of their own")
        if imported and (known := _imported_before(entries, name, imported)):
            kept = known.spec.model_dump(include={"created_at", "confined_to"}, exclude_none=True)
            spec = entry.spec.model_copy(update=kept)
            entry = Entry("keys", known.name, spec)
            return [] if spec.model_dump() == known.spec.model_dump() else [entry]
        return [entry]

    await (rehearse(admin.snapshot, edit) if query.dry_run else admin.change(edit))
    entry = entry if query.dry_run else admin.snapshot.entries["keys"].get(entry.name, entry)
    return NewKey(**dict(_key(entry, admin.snapshot)), key=None if query.dry_run else secret)


def _imported_before(entries: Entries, user: str, sha256: str) -> Entry | None:
    """An import may be run again, but it neither moves a key nor brings a revoked one back."""
    known = next((key for key in entries["keys"].values() if key.spec.digest == sha256), None)
    if known and known.spec.user != user:
        raise RequestError(409, "conflict", f"That key is {known.name}, of `{known.spec.user}`.")
    if known and known.spec.revoked_at:
        raise RequestError(409, "conflict", f"That key is {known.name}, which was revoked.")
    return known


@router.get("/users/{name:path}/quota", summary="A user's limits and spend")
async def get_quota(admin: Admin, name: str, query: Annotated[QuotaQuery, Query()]) -> Quota:
    entries = admin.snapshot.entries
    user, principal = find(entries, "users", name), on_behalf_of(admin.snapshot, name)
    if query.key_id is not None:
        key = find(entries, "keys", query.key_id).spec
        if key.user != name:
            raise invalid("key_id", f"is a key of `{key.user}`")
        principal.key_limits = KeyLimits(query.key_id, user.account_id, resolve_limits(key.limits))
    return Quota(**await quota_report(admin.services, principal))


@router.get("/keys", summary="List keys, without their secrets")
async def list_keys(admin: Admin, query: Annotated[KeyQuery, Query()]) -> Page[Key]:
    snapshot = admin.snapshot
    keys, index = snapshot.entries["keys"], snapshot.search_index["keys"]
    if query.user is not None:
        index = {key.name: index[key.name] for key in snapshot.key_holders.get(query.user, ())}
    names, cursor = await search(index.values(), query)
    return Page[Key](data=[_key(keys[name], snapshot) for name in names], next=cursor)


@router.patch("/keys/{name}", summary="Change a key, and keep its secret")
async def update_key(
    admin: Admin, name: str, query: Annotated[WriteQuery, Query()], body: KeyPatch
) -> Key:
    snapshot, fields = admin.snapshot, body.model_dump(exclude_unset=True)
    if body.models:
        user = find(snapshot.entries, "keys", name).spec.user
        fields["models"] = resolve_models(snapshot, user, body.models)
    if "limits" in fields:
        fields["limits"] = body.limits or []
        check_limits(snapshot, fields["limits"])

    def edit(entries: Entries) -> list[Entry]:
        spec = find(entries, "keys", name).spec
        if spec.revoked_at:
            raise RequestError(409, "conflict", f"{name} was revoked.")
        return [Entry("keys", name, spec.model_copy(update=fields))]

    if query.dry_run:
        _, [changed] = await rehearse(snapshot, edit)
    else:
        [changed] = await admin.change(edit)
    return _key(changed, admin.snapshot)


@router.delete("/keys/{name}", summary="Revoke a key")
async def revoke_key(admin: Admin, name: str) -> Key:
    await admin.change(lambda entries: revocation(find(entries, "keys", name)))
    return _key(admin.snapshot.entries["keys"][name], admin.snapshot)


def _key(entry: Entry, snapshot: Snapshot) -> Key:
    fields = entry.spec.model_dump(exclude={"digest"})
    return Key(id=entry.name, **fields, warnings=dead_settings(entry, snapshot))
