"""Selling, listing and voiding packs."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import Header, Query
from pydantic import BaseModel, Field

from gateway.admin.billing import id_of
from gateway.admin.context import Admin, find
from gateway.admin.paging import IdPageQuery, Page, split_page
from gateway.admin.rehearsal import WriteQuery, rehearse
from gateway.admin.router import admin_router
from gateway.admin.search import SearchQuery, search
from gateway.api.pack_views import pack_view
from gateway.config.entries import Entry
from gateway.config.packs import MAX_PACKS, Pack, PackRequest, PackSpec, PackUnit
from gateway.config.snapshot import Entries
from gateway.core.account_ids import split_id
from gateway.core.errors import ConfigError, RequestError, quoted
from gateway.quota.purse import limits_that_packs_lift
from gateway.store.packs import used_by_pack

router = admin_router()


class Purchase(PackRequest):
    """A pack to give. Its id makes a retry safe."""

    id: str | None = Field(None, description="Or the header Idempotency-Key")


class PackBalance(BaseModel):
    """A pack. `used`, `remaining` and `forfeited` are in its unit, and add up to its amount."""

    id: str
    user: str
    status: Literal["live", "used_up", "expired", "voided"]
    unit: PackUnit
    usd: str | None
    tokens: int | None
    used: str
    remaining: str
    forfeited: str = Field(description="What was left when it expired or was voided")
    created_at: str
    expires_at: str | None
    voided_at: str | None


class PackView(PackBalance):
    """A pack, with the operator's note."""

    note: str | None


class GivenPack(PackView):
    """The pack that a purchase created, or that it repeated."""

    new: bool = Field(description="false if this id had been given already")
    warnings: list[str] = Field(description="Why it would pay for nothing, as things are")


class FoundPack(BaseModel):
    """Whose a pack is. That user's list of packs has its balance."""

    id: str
    user: str
    note: str | None


@router.get("/packs", summary="Find packs by id or note, among all users")
async def find_packs(admin: Admin, query: Annotated[SearchQuery, Query()]) -> Page[FoundPack]:
    packs = admin.snapshot.entries["packs"]
    names, cursor = await search(admin.snapshot.search_index["packs"].values(), query)
    specs = (packs[name].spec for name in names)
    found = [
        FoundPack(id=each.id, user=split_id(each.account)[0], note=each.note) for each in specs
    ]
    return Page[FoundPack](data=found, next=cursor)


@router.post("/users/{name:path}/packs", summary="Give a pack, once for each id")
async def give_pack(
    admin: Admin,
    name: str,
    query: Annotated[WriteQuery, Query()],
    body: Purchase,
    idempotency_key: Annotated[str | None, Header()] = None,
) -> GivenPack:
    pack_id = id_of(body.id, idempotency_key)
    if pack_id in (".", ".."):
        raise ConfigError("id", "cannot be . or .., which a URL cannot name")
    entry_name, terms = f"{name}/{pack_id}", body.model_dump(exclude={"id"})

    def edit(entries: Entries) -> list[Entry]:
        account = find(entries, "users", name).account_id
        if given := entries["packs"].get(entry_name):
            if other := [key for key, value in terms.items() if getattr(given.spec, key) != value]:
                message = f"This id was used for a pack that differs in {', '.join(other)}."
                raise RequestError(409, "conflict", message)
            return []
        earlier = _specs_of(entries, account)
        if len(earlier) >= MAX_PACKS:
            message = f"`{name}` has had {MAX_PACKS} packs, which is the most for one user."
            raise RequestError(409, "conflict", message)
        made = {"created_at": datetime.now(UTC), "created_in": _next_change(earlier)}
        spec = PackSpec.model_validate(terms | made | {"id": pack_id, "account": account})
        return [Entry("packs", entry_name, spec)]

    if query.dry_run:
        after, created = await rehearse(admin.snapshot, edit)
    else:
        created, after = await admin.change(edit), admin.snapshot
    pack = Pack.of(_stored(after.entries, name, pack_id))
    [view] = await _views(admin, [pack])
    return GivenPack(**dict(view), new=bool(created), warnings=_warnings(admin, name, pack))


@router.get("/users/{name:path}/packs", summary="A user's packs, in the order of their purchase")
async def list_packs(
    admin: Admin, name: str, query: Annotated[IdPageQuery, Query()]
) -> Page[PackView]:
    snapshot = admin.snapshot
    packs = snapshot.packs.get(find(snapshot.entries, "users", name).account_id)
    every = sorted(packs.by_id.values() if packs else (), key=_number)
    later = [pack for pack in every if _number(pack) > query.after]
    page, cursor = split_page(later, query.limit, _number)
    return Page[PackView](data=await _views(admin, page), next=cursor)


@router.delete("/users/{name:path}/packs/{id}", summary="Void what is left of a pack")
async def void_pack(admin: Admin, name: str, id: str) -> PackView:
    def edit(entries: Entries) -> list[Entry]:
        spec = _stored(entries, name, id)
        if spec.voided_at:
            return []
        change = _next_change(_specs_of(entries, spec.account))
        voided = spec.model_copy(update={"voided_at": datetime.now(UTC), "voided_in": change})
        return [Entry("packs", f"{name}/{id}", voided)]

    await admin.change(edit)
    [view] = await _views(admin, [Pack.of(_stored(admin.snapshot.entries, name, id))])
    return view


def _number(pack: Pack) -> int:
    return pack.spec.created_in


def _stored(entries: Entries, name: str, pack_id: str) -> PackSpec:
    find(entries, "users", name)
    if not (entry := entries["packs"].get(f"{name}/{pack_id}")):
        raise RequestError(404, "not_found", f"{quoted(name)} has no pack {quoted(pack_id)}.")
    spec: PackSpec = entry.spec
    return spec


def _specs_of(entries: Entries, account: str) -> list[PackSpec]:
    """From the entries, which unlike the snapshot have what another node has just written."""
    return [entry.spec for entry in entries["packs"].values() if entry.spec.account == account]


def _next_change(specs: list[PackSpec]) -> int:
    return max((spec.voided_in or spec.created_in for spec in specs), default=0) + 1


async def _views(admin: Admin, packs: Sequence[Pack]) -> list[PackView]:
    if not packs:
        return []
    account, calendar = packs[0].spec.account, admin.snapshot.calendar
    used = await admin.services.database.read(lambda each: used_by_pack(each, account, calendar))
    return [PackView(**pack_view(pack, used[pack.id]), note=pack.spec.note) for pack in packs]


def _warnings(admin: Admin, name: str, pack: Pack) -> list[str]:
    now, warnings = time.time(), []
    if pack.expires <= now:
        warnings.append("This pack has expired, so it pays for no further call.")
    lifted = limits_that_packs_lift(admin.snapshot, pack.spec.account, now)
    if not any(bound.limit.unit == pack.unit for bound in lifted):
        kind = "dollar" if pack.unit == "usd" else "token"
        warnings.append(
            f"`{name}` has no {kind} limit of a day or longer, and a pack pays only past one."
        )
    return warnings
