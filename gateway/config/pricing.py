"""A model's price as it stands today, for showing and editing."""

from datetime import date

from catalog.schema import Price, Rates
from gateway.config.models import Model
from gateway.core.conversation import Json


def price_in_force(model: Model, own: Price, today: date) -> Json:
    """Its whole price, with the changes that have begun folded in and the operator's rates on top.

    Only the later changes remain, so each rate here is one that a call is charged today.
    """
    price = model.price_schedule.price.model_dump(exclude_unset=True)
    changes = sorted(price.pop("changes", []), key=lambda change: change["starts"])
    later = [change for change in changes if change["starts"] > today]
    for change in changes[: len(changes) - len(later)]:
        price |= {key: value for key, value in change.items() if key != "starts"}
    pinned = pinned_rates(model, own)

    def unpinned(steps: list[Json]) -> list[Json]:
        left = ({key: rate for key, rate in step.items() if key not in pinned} for step in steps)
        return [step for step in left if len(step) > 1]

    price |= pinned | {"long": unpinned(price.get("long", [])), "changes": unpinned(later)}
    return {key: value for key, value in price.items() if value not in (None, [], {})}


def pinned_rates(model: Model, own: Price) -> Json:
    """The rates of a partial price, which hold at every length and hour."""
    if not model.has_catalog_price:
        return {}
    return own.model_dump(include=set(Rates.model_fields), exclude_none=True)


def parts_lost(model: Model, own: Price) -> list[str]:
    """What the catalog prices apart, and the operator's whole price does not."""
    if model.has_catalog_price or not (model.shipped and own.input):
        return []
    keys = (*Rates.model_fields, "long", "off_peak", "service_tiers")
    shipped = model.shipped.price
    return [key for key in keys if getattr(shipped, key) and getattr(own, key) in (None, [], {})]
