"""Makes a `Model` from the catalog, a local server's list and the operator's values."""

from collections.abc import Mapping
from decimal import Decimal

import catalog
from catalog.families import Relative, find_relative
from catalog.hosted import in_region, makers_id
from catalog.schema import (
    TIERS,
    DialectName,
    ModelFacts,
    Preset,
    Price,
    Quirks,
    Rates,
    ShippedModel,
)
from gateway.config import clouds
from gateway.config.currencies import NO_CURRENCIES, Currencies, find_currency
from gateway.config.inventory import local_facts
from gateway.config.models import Model, Provider, overlay
from gateway.config.schema import ModelSpec
from gateway.config.scores import scores_of
from gateway.core.errors import ConfigError
from gateway.core.prices import PriceSchedule

_NO_FACTS = ModelFacts()

# For these outputs, any one of the rates is a whole price.
_ENOUGH = {
    "transcript": ("minute",),
    "speech": ("character",),
    "ranking": ("search", "input"),
    "moderation": ("input",),
}


def resolve_model(
    name: str,
    spec: ModelSpec,
    provider: Provider,
    synced: Mapping[str, ShippedModel],
    unlisted: ModelFacts | None = None,
    currencies: Currencies = NO_CURRENCIES,
) -> Model:
    """`unlisted` is what to assume if the catalog does not list it, in place of a relative."""
    upstream = spec.upstream or name
    listed = find_in_catalog(provider.spec.preset, upstream, synced)
    shipped = listed and in_region(listed, provider.region)
    held = provider.inventory.find(upstream) if provider.inventory else None
    relative = None if shipped or unlisted or held else _relative(provider, upstream, spec)
    known = shipped or unlisted or (relative.facts if relative else ModelFacts())
    known = local_facts(known, held, spec) if provider.inventory else known
    facts = _facts(known, spec)
    clouds.check_output(f"models.{name}.output", provider.preset.cloud, upstream, facts.output)
    price = _with_free_tokens(spec.price, facts)
    price_schedule = _price_schedule(
        f"models.{name}.price", price, known.price, provider.preset, currencies
    )
    _check_units(f"models.{name}.price", spec.price, facts)
    _check_price(f"models.{name}.price", overlay(price_schedule.price, price), facts, provider)
    usual = "chat" if provider.is_azure_deployment else known.dialect
    written = spec.dialect or provider.spec.dialect
    dialect = written or usual
    usual_dialect, usual_quirks = api_of(provider.preset, upstream, dialect)
    quirks = overlay(usual_quirks, provider.spec.quirks, known.quirks, spec.quirks)
    return Model(
        name=name,
        provider=provider,
        upstream=upstream,
        facts=facts,
        rank=TIERS.index(facts.tier),
        scores=scores_of(name, spec, listed, facts.tier),
        window=min(filter(None, (facts.context_window, facts.max_input)), default=None),
        costly=frozenset(quirks.costly),
        abilities=frozenset([*facts.features, *facts.input]),
        price_schedule=price_schedule,
        dialect=dialect or usual_dialect,
        quirks=quirks,
        timeouts=overlay(provider.spec.timeouts, spec.timeouts),
        safeguards=spec.safeguards,
        fallbacks=tuple(spec.fallbacks),
        shipped=shipped,
        relative=relative.key if relative else None,
        has_catalog_price=not is_whole(price),
        held=held,
        is_absent=bool(provider.inventory and provider.inventory.models is not None and not held),
        is_window_assumed=bool(held and held.is_window_assumed and not spec.context_window),
        has_chat_too=usual == "responses" and not (written or known.quirks.thinking_with_tools),
    )


def api_of(
    preset: Preset, upstream: str, dialect: DialectName | None
) -> tuple[DialectName, Quirks]:
    """A cloud speaks each maker's own API for that maker's models, and Messages only for Claude."""
    for name, hosted in preset.hosts.items():
        maker = catalog.preset(name)
        if makers_id(hosted, upstream) or dialect == maker.dialect == "messages":
            return maker.dialect, overlay(maker.quirks, hosted.quirks)
    return preset.dialect, preset.quirks


def _facts(known: ModelFacts, spec: ModelSpec) -> ModelFacts:
    # The catalog's limit on input must not undo a window that the operator has widened.
    if known.context_window and (spec.context_window or 0) > known.context_window:
        known = known.model_copy(update={"max_input": None})
    return overlay(_NO_FACTS, known, spec)


def _relative(provider: Provider, upstream: str, spec: ModelSpec) -> Relative | None:
    """No price is inherited, so neither is a modality that the operator has not priced."""
    relative = find_relative(provider.spec.preset, upstream)
    if relative is None:
        return None
    facts, price = relative.facts, spec.price
    if "output" in spec.model_fields_set and set(spec.output).isdisjoint(facts.output):
        return None  # another kind of model, with a similar name
    inputs = [kind for kind in facts.input if kind != "audio" or price.audio_input is not None]
    unpriced = {"audio": price.audio_output is None, "image": price.image is None}
    outputs = [kind for kind in facts.output if not unpriced.get(kind)]
    priced = facts.model_copy(update={"input": inputs, "output": outputs})
    return Relative(relative.key, priced) if outputs else None


def find_in_catalog(
    preset: str, upstream: str, synced: Mapping[str, ShippedModel]
) -> ShippedModel | None:
    for name, shipped in catalog.preset(preset).models.items():
        if upstream == name or upstream in shipped.aliases:
            newer = synced.get(f"{preset}/{name}")
            # An upgrade may ship figures that are newer than an old sync.
            if newer is None or newer.as_of < shipped.as_of:
                return shipped
            return overlay(shipped, newer).model_copy(
                update={"quirks": shipped.quirks, "scores": shipped.scores}
            )
    return None


def _with_free_tokens(price: Price, facts: ModelFacts) -> Price:
    """A model that is priced in its own unit needs no rates for tokens."""
    enough = (_ENOUGH.get(output, ()) for output in facts.output)
    if facts.output and all(any(getattr(price, r) is not None for r in rates) for rates in enough):
        rates = {"input": price.input or Decimal(0), "output": price.output or Decimal(0)}
        return price.model_copy(update=rates)
    return price


def is_whole(price: Price) -> bool:
    return price.input is not None and price.output is not None


def _price_schedule(
    key: str, written: Price, shipped: Price, preset: Preset, currencies: Currencies
) -> PriceSchedule:
    """A whole price replaces the shipped one. A partial one pins just the rates that it names."""
    currency = find_currency(f"{key}.currency", written.currency, currencies)
    if is_whole(written):
        return PriceSchedule(written, usual_tiers=preset.service_tiers, currency=currency)
    if currency:
        cause = f"in {currency.code} needs both `input` and `output`: the catalog's are in dollars"
        raise ConfigError(key, cause)
    schedule = written.model_fields_set - Rates.model_fields.keys()
    price = shipped.model_copy(update={key: getattr(written, key) for key in schedule})
    return PriceSchedule(price, written, preset.service_tiers)


def _check_units(key: str, written: Price, facts: ModelFacts) -> None:
    """A rate that nothing is counted for would leave the model free."""
    for rate, output in (("minute", "transcript"), ("character", "speech")):
        if getattr(written, rate) and output not in facts.output:
            cause = f"would never be charged: it is for a model whose `output` is `{output}`"
            raise ConfigError(f"{key}.{rate}", cause)


def _check_price(key: str, price: Price, facts: ModelFacts, provider: Provider) -> None:
    free = "is required; write 0 for a free model"
    if not price.model_fields_set:
        free += f" (the catalog of `{provider.spec.preset}` does not know this model)"
    units = (rate for output in facts.output for rate in _ENOUGH.get(output, ()))
    if (unit := next(units, "input")) != "input":
        free += f", or set `{unit}`"
    hears = "audio" in facts.input and facts.output != ["transcript"]
    needed = {
        "input": (True, free),
        "output": (True, free),
        "audio_input": (hears, "is required of a model that takes audio"),
        "audio_output": ("audio" in facts.output, "is required of a model that gives audio"),
        "image": ("image" in facts.output, "is required of a model that draws images"),
    }
    for name, (applies, cause) in needed.items():
        if applies and getattr(price, name) is None:
            raise ConfigError(f"{key}.{name}", cause)
