"""The models that a provider serves beyond `[models]`, because of its `expose`."""

from collections.abc import Callable, Mapping

from catalog.schema import ShippedModel
from gateway.config.models import Model, Provider
from gateway.config.resolving import resolve_model
from gateway.config.schema import ModelSpec
from gateway.core.errors import ConfigError

# Copied for each of hundreds of ids, since a new spec would copy all its defaults deeply.
_BLANK = ModelSpec(provider="")


def exposed_models(
    providers: Mapping[str, Provider],
    configured: Mapping[str, Model],
    synced: Mapping[str, ShippedModel],
    is_taken: Callable[[str], bool],
) -> dict[str, Model]:
    """By PROVIDER/ID and by bare id. `is_taken` says whether a name already means something else.

    An id that the provider has under `[models]`, as any deployment, leads to that model, so that
    no spelling escapes the operator's price or tier. Any other is sent as the client spelled it.
    """
    exposing = list(filter(_exposes_catalog, providers.values()))
    exposing.sort(key=lambda provider: (provider.name != provider.spec.preset, provider.name))
    by_name = sorted(configured.values(), key=lambda model: model.name, reverse=True)
    places = [(each, m) for m in by_name for each in m.further] + [(m, m) for m in by_name]
    theirs = {p: {each.upstream: m for each, m in places if each.provider is p} for p in exposing}
    found = {f"{p.name}/{id_}": model for p in exposing for id_, model in theirs[p].items()}
    qualified = {f"{p.name}/{id_}" for p in exposing for ids in _ids(p) for id_ in ids}

    for provider in exposing:
        for ids in _ids(provider):
            if model := next(filter(None, map(theirs[provider].get, ids)), None):
                models = {id_: theirs[provider].get(id_, model) for id_ in ids}
            else:
                bare = () if ids[0] in found or ids[0] in qualified else (ids[0],)
                names = (*bare, f"{provider.name}/{ids[0]}")
                name = next((name for name in names if not is_taken(name)), None)
                models = _priced(name, ids, provider, synced) if name else {}
            for id_, model in models.items():
                found[f"{provider.name}/{id_}"] = model
                if id_ not in qualified:
                    found.setdefault(id_, model)
    return found


def _exposes_catalog(provider: Provider) -> bool:
    """A local server's own list takes the catalog's place."""
    has_listed = provider.inventory is not None and provider.inventory.models is not None
    return provider.spec.expose != "listed" and not has_listed


def _ids(provider: Provider) -> list[tuple[str, ...]]:
    return [(id_, *model.aliases) for id_, model in provider.preset.models.items()]


def _priced(
    name: str, ids: tuple[str, ...], provider: Provider, synced: Mapping[str, ShippedModel]
) -> dict[str, Model]:
    """One model for each id, all with one name. Empty if the catalog lacks one of its prices."""
    specs = {id_: _BLANK.model_copy(update={"upstream": id_}) for id_ in ids}
    try:
        return {id_: resolve_model(name, spec, provider, synced) for id_, spec in specs.items()}
    except ConfigError:
        return {}
