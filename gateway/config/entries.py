"""Configuration is a set of named entries. Each has a kind, and an origin that owns it."""

import re
from collections.abc import Container
from datetime import date
from typing import Any, Literal

from msgspec import Struct
from pydantic import BaseModel

from catalog.schema import ShippedModel
from gateway.config import account_specs, schema
from gateway.config.admin_keys import AdminKeySpec
from gateway.config.currencies import ExchangeRateSpec
from gateway.config.fits import FitSpec
from gateway.config.packs import PackSpec
from gateway.config.problems import validated
from gateway.config.provider_variables import check_written_keys
from gateway.core.account_ids import account_id
from gateway.core.errors import ConfigError

Kind = Literal[
    "settings",
    "providers",
    "models",
    "routes",
    "plans",
    "users",
    "webhooks",
    "keys",
    "credits",
    "packs",
    "own_providers",
    "catalog",
    "fits",
    "admin_keys",
    "exchange_rates",
]
SHAPES: dict[Kind, type[BaseModel]] = {
    "settings": schema.Settings,
    "providers": schema.ProviderSpec,
    "models": schema.ModelSpec,
    "routes": schema.RouteSpec,
    "plans": account_specs.PlanSpec,
    "users": account_specs.UserSpec,
    "webhooks": schema.WebhookSpec,
    "keys": account_specs.KeySpec,
    "credits": account_specs.CreditSpec,  # named USER/ID
    "packs": PackSpec,  # likewise
    "own_providers": schema.OwnProviderSpec,  # named USER/NAME
    "catalog": ShippedModel,  # a synced price, named PRESET/MODEL
    "fits": FitSpec,  # named as its route
    "admin_keys": AdminKeySpec,
    "exchange_rates": ExchangeRateSpec,  # named as its currency; the file's are in its settings
}
TABLES: tuple[Kind, ...] = ("providers", "models", "routes", "plans", "users", "webhooks")
SECRET_KINDS: tuple[Kind, ...] = ("providers", "own_providers", "webhooks")
SECRET_FIELDS = {"api_key", "api_keys", "headers", "secret"}

SETTINGS_NAME = "gateway"
API = "api"
ENVIRONMENT = "environment"
DISCOVERED = "discovered"  # a model that a local server holds; such an entry is never stored
# With an account id after it, the origin of the removal of an end user whose owner left the file.
REMOVED_WITH = "removed with "


class Entry(Struct, frozen=True):
    """One named item of configuration, with its origin."""

    kind: Kind
    name: str
    spec: Any  # an instance of the kind's shape; None removes the entry
    origin: str = API  # API, ENVIRONMENT, or the path of the config file
    generation: int = 0  # of a user; the config store sets it
    created_on: date | None = None  # likewise; in the time zone of that day

    @property
    def account_id(self) -> str:
        return account_id(self.name, self.generation)

    @property
    def from_file(self) -> bool:
        others = (API, ENVIRONMENT, DISCOVERED)
        return self.origin not in others and not self.origin.startswith(REMOVED_WITH)

    def owner_name(self, key_holders: Container[str]) -> str | None:
        """Whose end user a user is, if a user of that name exists.

        The operator may write `app:carol` before `app` names her. With a key of her own she is a
        separate account, unless `owner` says otherwise.
        """
        written: str | None = self.spec.owner
        if written or self.name in key_holders:
            return written
        return self.name.rpartition(":")[0] or None

    def written(self) -> dict[str, Any]:
        """What its author wrote, secrets included, and no defaults."""
        fields: dict[str, Any] = self.spec.model_dump(mode="json", exclude_unset=True)
        return fields


def new_entry(kind: Kind, name: str, data: Any, origin: str = API) -> Entry:
    check_name(kind, name)
    spec = validated(SHAPES[kind], data, f"{kind}.{name}")
    if isinstance(spec, schema.ProviderSpec):
        check_written_keys(f"{kind}.{name}.api_key", spec.api_key)
        check_written_keys(f"{kind}.{name}.api_keys", *spec.api_keys or ())
    return Entry(kind, name, spec, origin)


def check_name(kind: Kind, name: str) -> None:
    marks = "._-:@/" if kind == "models" else "._-:@"
    if not re.fullmatch(rf"[\w{re.escape(marks)}]{{1,128}}", name) or not name.strip("."):
        cause = f"a name is 1 to 128 letters, digits and {' '.join(marks)}"
        raise ConfigError(f"{kind}.{name[:128]!a}", cause)
