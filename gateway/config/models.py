"""Providers and models as requests see them: the catalog, with the operator's values on top."""

from functools import cached_property
from typing import TypeVar

from msgspec import Struct, structs
from pydantic import BaseModel

from catalog.schema import (
    DialectName,
    ModelFacts,
    Preset,
    Quirks,
    ShippedModel,
)
from gateway.config.inventory import HeldModel, Inventory
from gateway.config.schema import ProviderSpec, Safeguards, Timeouts
from gateway.core.account_ids import split_id
from gateway.core.prices import PriceSchedule
from gateway.core.tasks import Task

Table = TypeVar("Table", bound=BaseModel)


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
    is_absent: bool = False  # that server has listed its models, and this is not among them
    is_window_assumed: bool = False
    has_chat_too: bool = False  # it is called on Responses only to reason while it uses tools

    @cached_property
    def on_chat(self) -> "Model":
        return structs.replace(self, dialect="chat", has_chat_too=False)

    @property
    def deployments(self) -> "tuple[Model, ...]":
        return (self, *self.further)

    def is_same(self, other: "Model | None") -> bool:
        """Whether both are deployments of one model. A user's own may share another's name."""
        if other is None or self.name != other.name:
            return False
        return self.provider.owner == other.provider.owner


def overlay(base: Table, *others: BaseModel) -> Table:
    """`base`, with each key that the others set themselves."""
    keys = type(base).model_fields.keys()
    update = {key: getattr(other, key) for other in others for key in other.model_fields_set & keys}
    return base.model_copy(update=update) if update else base
