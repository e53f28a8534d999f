"""Which model or route a requested name stands for.

Nothing is stored for a name that a client sends. It can only lead to a model that the
configuration or the catalog already has, so invented names add no state and no metric label.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

from msgspec import Struct

from catalog.hosted import id_at_maker
from catalog.ids import spellings, undated, unprefixed
from catalog.schema import ShippedModel
from gateway.config.entries import Entry
from gateway.config.exposure import exposed_models
from gateway.config.models import Model, Provider
from gateway.config.routes import Route
from gateway.config.values import MAX_NAME
from gateway.core.errors import ConfigError

Target = Model | Route


class Match(Struct, frozen=True):
    """What a name stands for."""

    target: Target
    other_snapshot: bool = False  # the name has a date, and the target may be of another
    by_wildcard: bool = False


class Names:
    """Resolves names for one snapshot. The catalog is read only for a name that needs it."""

    def __init__(
        self,
        providers: Mapping[str, Provider],
        models: Mapping[str, Model],
        routes: Mapping[str, Route],
        entries: Iterable[Entry],
        synced: Mapping[str, ShippedModel],
        held: Mapping[str, Model],
    ) -> None:
        """`entries` are those of the models and routes, for their aliases.

        `held` has the names of local servers' models, none of which `is_taken`.
        """
        self._held = held
        self._providers, self._models, self._synced = providers, models, synced
        self._configured: dict[str, Target] = {**routes, **models}
        aliases = {alias: self._configured[name] for alias, name in _aliases(entries).items()}
        exact = {alias: target for alias, target in aliases.items() if "*" not in alias}
        self._exact = {name: Match(target) for name, target in (exact | self._configured).items()}
        self.aliases = [alias for alias in exact if alias not in self._configured]
        self._wildcards = [
            (pattern.split("*"), Match(aliases[pattern], by_wildcard=True))
            for pattern in sorted(aliases.keys() - exact.keys(), key=_longest_first)
        ]

    def resolve(self, name: str, own: Mapping[str, Model] | None = None) -> Match | None:
        """A user's `own` model hides the operator's model or route of the same name."""
        if not own:
            return self._exact.get(name) or self._inexact(name)
        if name in own:
            return Match(own[name])
        found = self._exact.get(name) or _by_catalog(name, own.get) or self._inexact(name)
        if found and found.target.name in own:
            return Match(own[found.target.name], found.other_snapshot)
        return found

    def route(self, name: str, own: Mapping[str, Model]) -> Route | None:
        found = self.resolve(name, own)
        return found.target if found and isinstance(found.target, Route) else None

    def model(self, name: str, own: Mapping[str, Model]) -> Model | None:
        found = self.resolve(name, own)
        return found.target if found and isinstance(found.target, Model) else None

    def is_taken(self, name: str, server: Provider) -> bool:
        """Whether the name cannot be given to a model that this server holds.

        Among a server's own models, its list overrules the catalog: `qwen3:8b` may be installed
        where `qwen3` is not.
        """
        found = self._configured_as(name)
        places = found.target.deployments if found and isinstance(found.target, Model) else ()
        is_own = any(each.provider is server for each in places)
        return name in self._exact or bool(found and not is_own)

    @cached_property
    def exposed(self) -> list[Model]:
        """The models that only the catalog brings, each once."""
        names = dict.fromkeys(model.name for model in self._exposed_ids.values())
        return [self._exposed_ids[name] for name in names if name not in self._configured]

    def _inexact(self, name: str) -> Match | None:
        # The ledger keeps the name as it was sent, so it must be one that a database can hold.
        if len(name) > MAX_NAME or not name.isprintable():
            return None
        if model := self._held.get(name):
            return Match(model)
        if found := self._configured_as(name):
            return found
        if model := self._exposed_ids.get(name) or self._exposed_ids.get(unprefixed(name)):
            return _match(name, model) if model.name in self._configured else Match(model)
        return next((found for parts, found in self._wildcards if _fits(name, parts)), None)

    def _configured_as(self, name: str) -> Match | None:
        return _by_catalog(name, self._by_id.get) or _by_catalog(name, self._by_other_id.get)

    @cached_property
    def _last_first(self) -> list[Model]:
        """Of several with one id, the first by name gets it, so every node chooses the same."""
        return sorted(self._models.values(), key=lambda model: model.name, reverse=True)

    @cached_property
    def _by_id(self) -> dict[str, Target]:
        return {**{model.upstream: model for model in self._last_first}, **self._configured}

    @cached_property
    def _by_other_id(self) -> dict[str, Model]:
        """By a further deployment's id, or by what its maker calls a model in a cloud."""
        places = [(each, model) for model in self._last_first for each in model.deployments]
        makers = {id_at_maker(each.provider.preset, each.upstream): m for each, m in places}
        return makers | {each.upstream: model for each, model in places}

    @cached_property
    def _exposed_ids(self) -> dict[str, Model]:
        def is_taken(name: str) -> bool:
            is_named = name in self._exact or name in self._held
            return is_named or bool(self._configured_as(name))

        return exposed_models(self._providers, self._models, self._synced, is_taken)


def _aliases(entries: Iterable[Entry]) -> dict[str, str]:
    owners: dict[str, Entry] = {}
    for entry in entries:
        for alias in entry.spec.aliases:
            if (other := owners.setdefault(alias, entry)) is not entry:
                cause = f"{other.kind}.{other.name} has the alias {alias!r} too"
                raise ConfigError(f"{entry.kind}.{entry.name}.aliases", cause)
    return {alias: entry.name for alias, entry in owners.items()}


def _by_catalog(name: str, find: Callable[[str], Target | None]) -> Match | None:
    """A date is dropped only from an id that the catalog does not list as a model of its own."""
    ids = spellings(unprefixed(name))
    if not ids and len(name) <= MAX_NAME and (base := undated(name)):
        ids = spellings(base) or [base]
    target = next(filter(None, map(find, ids)), None)
    return _match(name, target) if target else None


def _match(name: str, target: Target) -> Match:
    """A model that has only one dated id is that snapshot, under any of its ids."""
    if isinstance(target, Model):
        places = target.deployments
        if name.startswith(tuple(f"{each.provider.name}/" for each in places)):
            name = name.partition("/")[2]
        if name == target.upstream:
            return Match(target)
    dates = {id_.replace("-", "")[-8:] for id_ in spellings(name) if undated(id_)}
    return Match(target, other_snapshot=bool(undated(name)) and len(dates) != 1)


def _longest_first(pattern: str) -> tuple[int, int, str]:
    return -len(pattern), pattern.count("*"), pattern


def _fits(name: str, parts: list[str]) -> bool:
    """`parts` is a pattern split at each `*`. There is no backtracking."""
    first, *middle, last = parts
    if not name.startswith(first):
        return False
    rest = name[len(first) :]
    for part in filter(None, middle):
        _, found, rest = rest.partition(part)
        if not found:
            return False
    return rest.endswith(last)
