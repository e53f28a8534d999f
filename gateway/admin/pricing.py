"""What a model's view says of its price, beside the `price` that can be written back."""

import time
from collections.abc import Iterable, Iterator
from decimal import Decimal

from pydantic import BaseModel, Field

import catalog
from catalog.schema import Price
from gateway.config.dead_settings import SettingWarning
from gateway.config.entries import Entry
from gateway.config.models import Model
from gateway.config.pricing import parts_lost, pinned_rates, price_in_force
from gateway.config.snapshot import Snapshot
from gateway.core.prices import PriceSchedule


class PlacePricing(BaseModel):
    """The price of one deployment."""

    now: dict[str, Decimal] = Field(description="For a short prompt, in the price's currency")
    in_force: Price = Field(description="Its whole price, with past `changes` folded in")
    own: Price = Field(description="The part that the operator wrote")
    follows_catalog: bool = Field(description="False once `own` has both `input` and `output`")
    in_catalog: bool


class Pricing(PlacePricing):
    """A model's price at its own provider, and at each of its `deployments`."""

    deployments: list[PlacePricing]


def pricing_of(entry: Entry, snapshot: Snapshot) -> Pricing:
    first, *further = (_of_place(*place) for place in _places(entry, snapshot))
    return Pricing(**dict(first), deployments=further)


def price_warnings(entry: Entry, before: Snapshot, after: Snapshot) -> Iterator[SettingWarning]:
    """What a write takes from the catalog's price. It may be meant, so it is said only once."""
    if entry.kind != "models":
        return
    old = before.entries["models"].get(entry.name)
    known = (
        {message for place in _places(old, before) for message in _losses(*place)} if old else ()
    )
    for at, place in enumerate(_places(entry, after)):
        key = f"deployments[{at - 1}].price" if at else "price"
        new = (message for message in _losses(*place) if message not in known)
        yield from (SettingWarning(entry.kind, entry.name, key, message) for message in new)


def _places(entry: Entry, snapshot: Snapshot) -> Iterator[tuple[Model, Price, Price]]:
    """Each deployment, what was written for it, and that with what it takes from its model."""
    model, spec = snapshot.models[entry.name], entry.spec
    yield model, spec.price, spec.price
    for each, written in zip(model.further, spec.deployments, strict=True):
        yield each, written.price, each.facts.price


def _of_place(model: Model, written: Price, own: Price) -> PlacePricing:
    schedule = model.price_schedule
    if schedule.currency:  # its rates would come out in dollars; such a price is always whole
        schedule = PriceSchedule(schedule.price)
    return PlacePricing(
        now=schedule.rates(time.time()),
        in_force=Price.model_validate(price_in_force(model, own, catalog.utc_today())),
        own=written,
        follows_catalog=model.has_catalog_price,
        in_catalog=model.shipped is not None,
    )


def _losses(model: Model, _: Price, own: Price) -> Iterator[str]:
    if lost := parts_lost(model, own):
        yield (
            "A price with both input and output replaces the catalog's, so this one goes without "
            f"its {_listed(lost)}."
        )
    schedule = model.price_schedule.price
    if (pinned := pinned_rates(model, own)) and (schedule.off_peak or schedule.long):
        yield f"The catalog's rates vary by hour or length, and your {_listed(pinned)} will not."


def _listed(keys: Iterable[str]) -> str:
    return ", ".join(f"`{key}`" for key in keys)
