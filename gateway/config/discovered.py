"""The models that local servers hold beyond `[models]`, and their names."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from catalog.schema import ShippedModel
from gateway.config.entries import DISCOVERED, Entry
from gateway.config.inventory import HeldModel
from gateway.config.models import Model, Provider
from gateway.config.resolving import resolve_model
from gateway.config.schema import ModelSpec


class Discovered(NamedTuple):
    """The discovered models. None of them is stored."""

    entries: dict[str, Entry]  # as an operator would write them
    models: dict[str, Model]
    by_id: dict[str, Model]  # by every name that leads to a held model, configured or not
    listed_ids: list[str]  # the servers' own ids for configured models


def discovered_models(
    providers: Iterable[Provider],
    configured: Mapping[str, Model],
    synced: Mapping[str, ShippedModel],
    is_taken: Callable[[str, Provider], bool],
) -> Discovered:
    """An id that is under `[models]` leads there, so that no spelling escapes its price or tier."""
    found = Discovered({}, {}, {}, [])
    ordered = sorted(providers, key=lambda each: (each.name != each.spec.preset, each.name))
    held = [(p, m) for p in ordered if p.inventory for m in p.inventory.models or ()]
    qualified = {f"{provider.name}/{id_}" for provider, model in held for id_ in _ids(model)}
    by_name = sorted(configured.values(), key=lambda model: model.name, reverse=True)
    mains = {(model.provider, model.held): model for model in by_name}
    further = {(each.provider, each.held) for model in by_name for each in model.further}

    for provider, each in held:
        bare = [id_ for id_ in _ids(each) if id_ not in qualified]
        names = [*bare, *(f"{provider.name}/{id_}" for id_ in _ids(each))]
        names = [name for name in names if name not in found.by_id and not is_taken(name, provider)]
        if model := mains.get((provider, each)):
            found.listed_ids.extend({each.id}.intersection(names))
        elif (provider, each) not in further and (name := next(filter(_is_name, names), None)):
            spec = ModelSpec(provider=provider.name, upstream=each.id)
            found.entries[name] = Entry("models", name, spec, DISCOVERED)
            model = found.models[name] = resolve_model(name, spec, provider, synced)
        else:
            continue
        found.by_id.update(dict.fromkeys(names, model))
    return found


def _ids(model: HeldModel) -> list[str]:
    """llama.cpp's id may be the path of a file, with characters that no name may have."""
    return list(dict.fromkeys([model.id, _as_name(model.id), *model.aliases]))


def _as_name(id_: str) -> str:
    return re.sub(r"[^\w.:@/-]", "-", id_)[-128:]


def _is_name(text: str) -> bool:
    return text == _as_name(text) and bool(text.strip("."))
