"""A model's configuration, and changes to it as a merge patch, as TOML and as a command."""

import json
import re
import shlex
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from gateway.config.currencies import currencies_shown
from gateway.config.entries import API, DISCOVERED, ENVIRONMENT
from gateway.config.models import Model
from gateway.config.providers import resolve_provider
from gateway.config.resolving import resolve_model
from gateway.config.schema import ModelSpec, ProviderSpec
from gateway.core.conversation import Json

Change = dict[str, Any]  # new values by their keys, such as `features` or `quirks.cap_field`


@dataclass(frozen=True)
class Setup:
    """A model and its provider as the admin API shows them, and the change that is being tried."""

    entry: Json
    provider: Json
    change: Change = field(default_factory=dict)
    deployment: int = 0  # from 1, one of the model's further ones, whose values are in `entry`

    def with_change(self, change: Change) -> Self:
        return replace(self, change=self.change | change)

    @cached_property
    def model(self) -> Model:
        """With the quirks that it inherits, which the admin API does not show."""
        keys = ("preset", "base_url", "region", "project", "dialect", "quirks")
        # With no key, a cloud would need its extra on this machine too. Nothing is sent from here.
        address = ProviderSpec(**{key: self.provider[key] for key in keys}, api_key="unused")
        provider = resolve_provider(self.provider["name"], address, {})
        entry = self.entry | _whole_values(self.entry, self.change)
        spec = ModelSpec(**{key: entry[key] for key in ModelSpec.model_fields.keys() & entry})
        return resolve_model(entry["name"], spec, provider, {}, None, currencies_shown(entry))


def setups_of(entry: Json, providers: dict[str, Json]) -> list[Setup]:
    """One for each deployment."""
    views = [entry, *(entry | further for further in entry["resolved_deployments"])]
    return [Setup(view, providers[view["provider"]], {}, at) for at, view in enumerate(views)]


def in_deployments(written: list[Json], number: int, change: Change) -> list[Json]:
    """A model's `deployments`, with a change to one of them."""
    changed = written[number - 1] | _whole_values(written[number - 1], change)
    return [*written[: number - 1], changed, *written[number:]]


def as_patch(change: Change) -> Json:
    return _whole_values({}, change)


def as_pairs(change: Change) -> str:
    return ", ".join(f"{key} = {_toml(value)}" for key, value in change.items())


def as_toml(kind: str, entry: Json, change: Change) -> str:
    """Each line replaces its key's. TOML cannot add to an inline table, so that is given whole."""
    lines = (f"{key} = {_toml(value)}" for key, value in _whole_values(entry, change).items())
    needed = ("provider", "upstream") if entry["origin"] == DISCOVERED else ()
    place = (f"{key} = {_toml(entry[key])}" for key in needed)
    return "\n".join([f"[{kind}.{_key(entry['name'])}]", *place, *lines])


def as_command(kind: str, entry: Json, change: Change) -> str | None:
    """None for an entry of the config file, which no command may change."""
    if entry["origin"] not in (API, ENVIRONMENT, DISCOVERED):
        return None
    values = (f"{key}={json.dumps(value)}" for key, value in change.items())
    return shlex.join(["tallygate", kind, "set", entry["name"], *values])


def _whole_values(entry: Json, change: Change) -> Json:
    values: Json = {}
    for path, value in change.items():
        key, _, inner = path.partition(".")
        values[key] = {**(entry | values).get(key, {}), inner: value} if inner else value
    return values


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        pairs = [f"{_key(key)} = {_toml(item)}" for key, item in value.items() if item is not None]
        return f"{{ {', '.join(pairs)} }}" if pairs else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _toml(name)
