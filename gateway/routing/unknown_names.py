"""The refusal of a name that stands for nothing, with the configuration that would serve it."""

import json
import re

import catalog
from catalog.ids import presets_listing, unprefixed
from gateway.config.entries import check_name
from gateway.config.problems import suggest
from gateway.config.snapshot import Snapshot
from gateway.config.values import MAX_NAME
from gateway.core.errors import ConfigError, RequestError, quoted
from gateway.routing.requirements import Access


def model_not_found(name: str, snapshot: Snapshot, access: Access) -> RequestError:
    message = f"There is no model or route {quoted(name)}"
    if len(name) > MAX_NAME or not name.isprintable() or not name.strip():
        message += "."
    elif name != name.strip():
        message += ". It has a space around it."
    elif lacking := snapshot.models.get(name):
        message += f". To serve it, install it on `{lacking.provider.name}`."
    elif remedy := _from_catalog(name, snapshot):
        message += f". To serve it, {remedy}."
    else:
        install = "install it on a local server, " if snapshot.local_servers else ""
        remedy = f"{install}{_by_hand(name, snapshot)}"
        message += f"{_near_miss(name, snapshot, access) or '.'} To serve it, {remedy}."
    for server in snapshot.local_servers:
        if server.inventory and server.inventory.error:
            message += f" The server `{server.name}` may hold it, but is not listing its models."
    return RequestError(404, "model_not_found", message, param="model")


def _from_catalog(name: str, snapshot: Snapshot) -> str | None:
    prefix, _, rest = name.partition("/")
    qualified, bare = presets_listing(rest), presets_listing(unprefixed(name))
    for provider in snapshot.providers.values():
        presets = bare + qualified if provider.name == prefix else bare
        if provider.spec.preset in presets and provider.spec.expose == "listed":
            return f'set `expose = "catalog"` in `[providers.{_key(provider.name)}]`'
    for preset in [prefix] if prefix in qualified else bare:
        if any(server.spec.preset == preset for server in snapshot.local_servers):
            return f"install it on the `{preset}` server"
        if preset not in snapshot.providers:
            table = f'`[providers.{preset}]` with `preset = "{preset}"` and `expose = "catalog"`'
            variables = catalog.preset(preset).key_env
            start = f", or with no config file set {variables[0]}" if variables else ""
            return f"add {table}{start}"
    return None


def _by_hand(name: str, snapshot: Snapshot) -> str:
    alias = f"add `aliases = [{_text(name)}]` to a model or route"
    try:
        check_name("models", name)
    except ConfigError:
        return alias
    prefix, _, rest = name.partition("/")
    keys = "its `provider` and `price`"
    if rest and prefix in snapshot.providers:  # which would otherwise be sent its own name too
        keys = f"`provider = {_text(prefix)}`, `upstream = {_text(rest)}` and its `price`"
    return f"{alias}, or add `[models.{_key(name)}]` with {keys}"


def _near_miss(name: str, snapshot: Snapshot, access: Access) -> str:
    """A name with other digits is another version, not a misspelling."""
    digits = re.findall(r"\d", name)
    models = (*snapshot.models.values(), *snapshot.names.exposed, *access.own_models.values())
    offered = filter(snapshot.is_offered, models)
    allowed = (model.name for model in offered if not access.why_forbidden(model, None))
    return suggest(name, (known for known in allowed if re.findall(r"\d", known) == digits))


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _text(name)


def _text(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)
