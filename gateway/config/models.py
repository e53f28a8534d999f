"""Providers and models as requests see them: the catalog, with the operator's values on top."""

from collections.abc import Container, Mapping
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TypeVar

from msgspec import Struct, structs
from pydantic import BaseModel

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
from gateway.config.inventory import HeldModel, Inventory, local_facts
from gateway.config.schema import ModelSpec, ProviderSpec, Safeguards, Timeouts
from gateway.config.scores import scores_of
from gateway.core.account_ids import split_id
from gateway.core.errors import ConfigError
from gateway.core.prices import PriceSchedule
from gateway.core.tasks import Task

Table = TypeVar("Table", bound=BaseModel)

_NO_FACTS = ModelFacts()

# For these outputs, any one of the rates is a whole price.
_ENOUGH = {
    "transcript": ("minute",),
    "speech": ("character",),
    "ranking": ("search", "input"),
    "moderation": ("input",),
}


class Provider(Struct, frozen=True, eq=False):
    """A provider, resolved from its preset, its settings and the environment."""

    name: str
    spec: ProviderSpec
    preset: Preset
    base_url: str
    keys: tuple[str, ...]
    dialect: DialectName
    owner: str | None = None  # for a user's own provider account, the user's account id
    address_variable: str | None = None  # the variable that `base_url` came from
    region: str | None = None
    project: str | None = None
    sign_in: str | None = None  # the `auth` with which it uses the host's credentials
    inventory: Inventory | None = None  # of a local server whose models are discovered

    @property
    def auth(self) -> str:
        """A name in `gateway.upstream.auth`."""
        return self.sign_in or self.preset.auth

    @property
    def id(self) -> str:
        return f"{self.owner}/{self.name}" if self.owner else self.name

    @property
    def label(self) -> str:
        """As reports show it: with its owner's name, not their id."""
        return f"{split_id(self.owner)[0]}/{self.name}" if self.owner else self.name

    @property
    def is_custom(self) -> bool:
        """Whether its preset is `custom`, so that requests are sent as the client wrote them."""
        return self.spec.preset == "custom"

    @property
    def is_azure_deployment(self) -> bool:
        """Whether its URL is of Azure's older form, below which there is no Responses API."""
        return self.spec.preset == "azure" and "/openai/deployments/" in self.base_url

    def __repr__(self) -> str:
        return f"Provider({self.id!r})"  # never the keys


class Model(Struct, frozen=True, eq=False, dict=True):
    """A model at one provider, resolved from the catalog and the operator's settings."""

    name: str
    provider: Provider
    upstream: str
    facts: ModelFacts
    rank: int  # of its tier, from 0 for light
    scores: dict[Task, float]  # its expected quality, from 0 to 1
    window: int | None  # the longest prompt: its context window, or a lower limit on input
    costly: frozenset[str]  # the fields that a plan must allow
    abilities: frozenset[str]  # its features and input modalities
    price_schedule: PriceSchedule
    dialect: DialectName
    quirks: Quirks
    timeouts: Timeouts
    safeguards: Safeguards
    fallbacks: tuple[str, ...]
    shipped: ShippedModel | None = None  # its entry in the catalog
    relative: str | None = None  # without one, the PRESET/MODEL that it inherits from
    has_catalog_price: bool = False
    further: "tuple[Model, ...]" = ()  # its other deployments, which have none themselves
    weight: float = 1
    held: HeldModel | None = None  # what its local server says of it
    is_window_assumed: bool = False
    has_chat_too: bool = False  # it is called on Responses only to reason while it uses tools

    @cached_property
    def on_chat(self) -> "Model":
        return structs.replace(self, dialect="chat", has_chat_too=False)

    @property
    def is_absent(self) -> bool:
        """Whether its server has listed its models, and this is not among them."""
        inventory = self.provider.inventory
        return bool(inventory and inventory.models is not None and not self.held)

    @property
    def is_available(self) -> bool:
        return not all(each.is_absent for each in self.deployments)

    @property
    def deployments(self) -> "tuple[Model, ...]":
        return (self, *self.further)

    @property
    def first_present(self) -> "Model":
        """The deployment by whose price routes compare the model."""
        if not self.further:
            return self
        return next((each for each in self.deployments if not each.is_absent), self)

    @property
    def place(self) -> str:
        """Names it among the model's deployments."""
        return f"{self.provider.id} {self.upstream}"

    def lacks_tool(self, kind: str) -> bool:
        """`kind` is a type of tool, as its dialect spells it."""
        if kind == "function":
            return False
        types = self.quirks.tool_types
        listed = types is None or any(fnmatchcase(kind, pattern) for pattern in types)
        return not listed or (kind == "custom" and self.dialect == "messages")

    def is_same(self, other: "Model | None") -> bool:
        """Whether both are deployments of one model. A user's own may share another's name."""
        if other is None or self.name != other.name:
            return False
        return self.provider.owner == other.provider.owner

    def within(self, providers: Container[Provider]) -> "Model":
        """Without its further deployments at any other provider."""
        kept = tuple(each for each in self.further if each.provider in providers)
        return self if kept == self.further else structs.replace(self, further=kept)


def overlay(base: Table, *others: BaseModel) -> Table:
    """`base`, with each key that the others set themselves."""
    keys = type(base).model_fields.keys()
    update = {key: getattr(other, key) for other in others for key in other.model_fields_set & keys}
    return base.model_copy(update=update) if update else base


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
