"""Testing a provider's keys."""

import asyncio
import time
from decimal import Decimal

from pydantic import BaseModel, Field

from gateway.admin.context import Admin, find
from gateway.admin.key_check import check_keys
from gateway.admin.provider_advice import advice_on, is_wrong_path
from gateway.admin.router import admin_router
from gateway.config.models import Provider
from gateway.config.providers import likelier_url
from gateway.config.resolving import find_in_catalog
from gateway.config.snapshot import Snapshot
from gateway.core.prices import PriceSchedule

router = admin_router()


class KeyResult(BaseModel):
    """Whether the provider accepted one key."""

    ok: bool
    error: str | None
    advice: str | None = Field(description="What the error means, and what to do about it")


class OfferedModel(BaseModel):
    """An id that the provider lists."""

    id: str
    model: str | None = Field(description="The model that is served by it already")
    price: dict[str, Decimal] | None = Field(description="The catalog's, as of now")


class ProviderTest(BaseModel):
    """The result of asking a provider for its models with each of its keys."""

    provider: str
    base_url: str
    likelier_base_url: str | None = Field(description="If its path seems to be what is wrong")
    ok: bool
    keys: list[KeyResult]
    models: list[str] = Field(description="The ids that the provider lists")
    offered: list[OfferedModel] = Field(description="The same, with what adding each needs")
    not_listed: list[str] = Field(description="Configured ids that the provider does not list")


@router.post("/providers/{name}/test", summary="Check a provider's keys, and list its models")
async def test_provider(admin: Admin, name: str) -> ProviderTest:
    find(admin.snapshot.entries, "providers", name)
    snapshot, provider = admin.snapshot, admin.snapshot.providers[name]
    checks = await check_keys(provider)
    listed = {model for check in checks for model in check.models}
    configured = {m.upstream: m.name for m in snapshot.deployments() if m.provider.name == name}
    keys = [
        KeyResult(ok=not error, error=error, advice=error and advice_on(error, provider))
        for _, error in checks
    ]
    is_lost = any(is_wrong_path(check.error or "") for check in checks)
    return ProviderTest(
        provider=name,
        base_url=provider.base_url,
        likelier_base_url=likelier_url(provider) if is_lost else None,
        ok=not any(check.error for check in checks),
        keys=keys,
        models=sorted(listed),
        offered=await asyncio.to_thread(_offered, sorted(listed), configured, provider, snapshot),
        not_listed=sorted(configured.keys() - listed) if listed else [],
    )


def _offered(
    ids: list[str], configured: dict[str, str], provider: Provider, snapshot: Snapshot
) -> list[OfferedModel]:
    synced = {name: entry.spec for name, entry in snapshot.entries["catalog"].items()}

    def price_of(upstream: str) -> dict[str, Decimal] | None:
        shipped = find_in_catalog(provider.spec.preset, upstream, synced)
        rates = PriceSchedule(shipped.price).rates(time.time()) if shipped else {}
        return rates if rates.keys() >= {"input", "output"} else None

    return [OfferedModel(id=id_, model=configured.get(id_), price=price_of(id_)) for id_ in ids]
