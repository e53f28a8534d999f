"""The catalog of shipped models and its prices, and warnings about the configuration."""

import asyncio

from pydantic import BaseModel, Field

import catalog
from catalog.schema import ShippedModel, Strict
from gateway.admin.context import Admin
from gateway.admin.rehearsal import MAX_WARNINGS
from gateway.admin.router import admin_router
from gateway.config.dead_settings import SettingWarning, all_dead_settings
from gateway.config.entries import Entry
from gateway.config.notices import Notice, notices
from gateway.config.resolving import find_in_catalog
from gateway.config.routes import check_reference
from gateway.config.snapshot import Snapshot

router = admin_router()


class Catalog(Strict):
    """Shipped models, by PRESET/MODEL."""

    models: dict[str, ShippedModel]


class CatalogUpdated(BaseModel):
    """The names of the entries that were replaced."""

    updated: list[str]


class Notices(BaseModel):
    """Warnings about the configured models."""

    data: list[Notice]


class Warnings(BaseModel):
    """Settings without effect."""

    data: list[SettingWarning] = Field(description=f"The first {MAX_WARNINGS}")
    count: int


@router.get("/catalog/notices", summary="Retired models, old prices and inherited facts")
async def list_notices(admin: Admin) -> Notices:
    return Notices(data=notices(admin.snapshot, catalog.utc_today()))


@router.get("/warnings", summary="Settings that can have no effect")
async def list_warnings(admin: Admin) -> Warnings:
    found = await asyncio.to_thread(list, all_dead_settings(admin.snapshot))
    return Warnings(data=found[:MAX_WARNINGS], count=len(found))


@router.get("/catalog", summary="The current catalog", response_model_exclude_unset=True)
async def get_catalog(admin: Admin) -> Catalog:
    return Catalog(models=await asyncio.to_thread(_current_models, admin.snapshot))


@router.patch("/catalog", summary="Replace catalog entries")
async def update_catalog(admin: Admin, body: Catalog) -> CatalogUpdated:
    known = await asyncio.to_thread(_current_models, admin.snapshot)
    for name in body.models:
        check_reference("models", "shipped model", name, known)
    entries = [Entry("catalog", name, model) for name, model in body.models.items()]
    await admin.change(lambda _: entries)
    return CatalogUpdated(updated=sorted(body.models))


def _current_models(snapshot: Snapshot) -> dict[str, ShippedModel]:
    """Slow the first time, since it reads every preset."""
    synced = {name: entry.spec for name, entry in snapshot.entries["catalog"].items()}
    return {
        f"{preset}/{name}": find_in_catalog(preset, name, synced) or shipped
        for preset in catalog.PRESET_NAMES
        for name, shipped in catalog.preset(preset).models.items()
    }
