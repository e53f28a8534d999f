"""The whole configuration at one moment. A request reads one snapshot from start to end.

A snapshot never changes: `apply` makes the next one, or raises and leaves this one in force.
"""

from collections.abc import Collection, Iterable, Mapping
from copy import copy
from typing import Any

from msgspec import structs

from catalog.schema import Rates, ShippedModel
from gateway.config.account_specs import UserSpec
from gateway.config.currencies import Currencies, currencies_of
from gateway.config.deployments import is_available, with_deployments
from gateway.config.discovered import Discovered, discovered_models
from gateway.config.entries import ENVIRONMENT, SETTINGS_NAME, SHAPES, Entry, Kind
from gateway.config.fits import Fit, in_force
from gateway.config.inventory import Inventory, discovers
from gateway.config.models import Model, Provider
from gateway.config.names import Names
from gateway.config.packs import Packs, PackSpec, with_changes
from gateway.config.plans import Credits, Plan, credits_by_user, resolve_plan
from gateway.config.providers import read_key, resolve_provider
from gateway.config.references import References
from gateway.config.resolving import resolve_model
from gateway.config.routes import AUTO, Route, check_reference, resolve_route
from gateway.config.schema import ModelSpec, OwnModelSpec, ProviderSpec, RouteSpec, Settings
from gateway.config.search_index import INDEXED, Index, index_after
from gateway.config.tree import Tree
from gateway.core.account_ids import split_id
from gateway.core.errors import ConfigError, UnknownName
from gateway.core.periods import Calendar

Entries = dict[Kind, dict[str, Entry]]

# Changes to these are frequent, and leave models, routes and plans as they were.
_PER_USER: set[Kind] = {"users", "keys", "credits", "packs", "own_providers"}


def merge(entries: Entries, changes: Iterable[Entry]) -> Entries:
    merged = dict(entries)
    for change in changes:
        if merged[change.kind] is entries[change.kind]:
            merged[change.kind] = entries[change.kind].copy()
        if change.spec is None:
            merged[change.kind].pop(change.name, None)
        else:
            merged[change.kind][change.name] = change
    return merged


def account_entry(entries: Entries, account_id: str) -> Entry | None:
    name, generation = split_id(account_id)
    entry = entries["users"].get(name)
    return entry if entry and entry.generation == generation else None


_DISCOVERED_HINT = "(to name a discovered model here, give it a [models] table with its provider)"


class Snapshot:
    """The resolved configuration at one moment. It is never changed in place."""

    settings: Settings
    calendar: Calendar
    currencies: Currencies
    providers: dict[str, Provider]
    models: dict[str, Model]  # configured and discovered
    available: list[Model]  # those that the gateway may choose, since no server lacks them
    discovered: Discovered
    routes: dict[str, Route]
    fits: dict[str, Fit]  # by route: those of `stored_fits` that are in force
    names: Names
    plans: dict[str, Plan]
    webhooks: dict[str, tuple[str, str]]  # URL and secret

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self.entries: Entries = {kind: {} for kind in SHAPES}
        self.inventories: Mapping[str, Inventory] = {}  # by provider
        self.keys_by_digest: dict[str, Entry] = {}
        self.key_holders: dict[str, list[Entry]] = {}  # each user's keys
        self.tree = Tree()
        self.search_index: Index = {kind: {} for kind in INDEXED}
        self.own_models: dict[str, dict[str, Model]] = {}
        self.credits: dict[str, Credits] = {}
        self.packs: dict[str, Packs] = {}  # by account id
        self.stored_fits: dict[str, Fit] = {}
        self.principals: dict[str, Any] = {}  # by key id: cached at first use
        self._resolve_shared()

    def user(self, name: str) -> UserSpec | None:
        entry = self.entries["users"].get(name)
        return entry.spec if entry else None

    def account(self, account_id: str) -> UserSpec | None:
        """None if that user is gone, even if another now has the name."""
        entry = account_entry(self.entries, account_id)
        return entry.spec if entry else None

    def model_entry(self, name: str) -> Entry:
        return self.entries["models"].get(name) or self.discovered.entries[name]

    def is_offered(self, model: Model) -> bool:
        """Whether to list it for clients."""
        if self._is_guess(model):
            return model.held is not None
        return is_available(model)

    def is_withdrawn(self, model: Model) -> bool:
        """Whether only the catalog brought its name, and its server turns out to lack it."""
        return model.is_absent and self._is_guess(model)

    def deployments(self) -> list[Model]:
        return [each for model in self.models.values() for each in model.deployments]

    def apply(self, changes: list[Entry]) -> "Snapshot":
        new = copy(self)
        new.entries, new.principals = merge(self.entries, changes), {}
        kinds = {change.kind for change in changes}
        if "fits" in kinds:
            new._load_fits()
        if kinds - _PER_USER:
            new._resolve_shared()
        users = new.entries["users"]
        changed = users.keys() & {change.name for change in changes if change.kind == "users"}
        for name in users if "plans" in kinds else changed:
            new._check_user(users[name])
        # A discovered model may be absent at the next start, so only stored ones can be named.
        references = References(new.names, new._configured, new.routes)
        limited = [users[name] for name in changed if users[name].spec.limits]
        if kinds - _PER_USER:
            limited = [
                *new.entries["plans"].values(),
                *(u for u in users.values() if u.spec.limits),
            ]
        for entry in limited:
            references.check_entry(entry)
        if "keys" in kinds:
            ids = dict.fromkeys(change.name for change in changes if change.kind == "keys")
            new._index_keys(ids, self.entries["keys"])
        if kinds & {"users", "keys"}:
            written = [change.name for change in changes if change.kind == "users"]
            new.tree = self.tree.following(users, new.key_holders, written)
        new.search_index = index_after(self.search_index, changes)
        if "credits" in kinds:
            new.credits = credits_by_user(entry.spec for entry in new.entries["credits"].values())
        if "packs" in kinds:
            names = {change.name for change in changes if change.kind == "packs"}
            new.packs = with_changes(self.packs, self._packs_named(names), new._packs_named(names))
        owners = {_owner(change) for change in changes if change.kind == "own_providers"}
        # Own providers carry their user's id, which is unknown while the user is out of the file.
        if owners := owners | (changed & self.own_models.keys()):
            new._resolve_own(owners)
        return new

    def with_inventories(self, inventories: Mapping[str, Inventory]) -> "Snapshot":
        new = copy(self)
        new.inventories, new.principals = inventories, {}
        new._resolve_shared()
        return new

    def with_model(self, model: Model) -> "Snapshot":
        """With this in place of the model of its name. Its entry stays as it was."""
        new = copy(self)
        new._configured = self._configured | {model.name: model}
        new._resolve_names()
        return new

    def _packs_named(self, names: set[str]) -> list[PackSpec]:
        return [entry.spec for name in names if (entry := self.entries["packs"].get(name))]

    def _is_guess(self, model: Model) -> bool:
        entry = self.entries["models"].get(model.name)
        return bool(model.provider.inventory) and (entry is None or entry.origin == ENVIRONMENT)

    def unfitted(self, route: Route) -> "Snapshot":
        """With this in place of the route of its name, and no fits."""
        new = copy(self)
        new.routes, new.fits = self.routes | {route.name: route}, {}
        new._index_names()
        return new

    def _index_keys(self, changed: Collection[str], before: dict[str, Entry]) -> None:
        """Only the changed keys are read, since any user may make one while the ledger waits."""
        old = [before[name] for name in changed if name in before]
        new = [key for name in changed if (key := self.entries["keys"].get(name))]
        by_digest, holders = self.keys_by_digest.copy(), self.key_holders.copy()
        for user in {key.spec.user for key in (*old, *new)}:
            if kept := [key for key in holders.pop(user, ()) if key.name not in changed]:
                holders[user] = kept
        for key in old:
            by_digest.pop(key.spec.digest, None)
        for key in new:
            by_digest[key.spec.digest] = key
            holders.setdefault(key.spec.user, []).append(key)
        self.keys_by_digest, self.key_holders = by_digest, holders

    def _load_fits(self) -> None:
        loaded, self.stored_fits = self.stored_fits, {}
        for name, entry in self.entries["fits"].items():
            fit = loaded.get(name)
            self.stored_fits[name] = (
                fit if fit and fit.spec is entry.spec else Fit(entry.spec, name)
            )

    def _resolve_shared(self) -> None:
        entries = self.entries
        stored = entries["settings"].get(SETTINGS_NAME)
        self.settings = stored.spec if stored else Settings()
        self.calendar = Calendar(self.settings.timezone)
        self.currencies = currencies_of(self.settings.exchange_rates, entries["exchange_rates"])
        self.plans = {
            name: resolve_plan(name, e.spec, self.currencies)
            for name, e in entries["plans"].items()
        }
        self.providers = {name: self._provider(e) for name, e in entries["providers"].items()}
        self.local_servers = [each for each in self.providers.values() if each.inventory]
        self.inventories = {p.name: p.inventory for p in self.local_servers if p.inventory}
        self.webhooks = {
            name: (entry.spec.url, entry.spec.secret or self._webhook_secret(entry))
            for name, entry in entries["webhooks"].items()
        }
        self._synced = {name: entry.spec for name, entry in entries["catalog"].items()}
        try:
            self._resolve_models(self._synced)
            self._resolve_names()
        except UnknownName as error:
            if self.local_servers and error.what == "model":
                raise ConfigError(error.key, f"{error.cause} {_DISCOVERED_HINT}") from None
            raise

    def _provider(self, entry: Entry) -> Provider:
        provider = resolve_provider(entry.name, entry.spec, self._environment)
        if not discovers(entry.spec, provider.base_url):
            return provider
        known = self.inventories.get(entry.name)
        is_current = known is not None and known.address == provider.base_url
        return structs.replace(provider, inventory=known if is_current else Inventory())

    def _resolve_names(self) -> None:
        self._resolve_with(Discovered({}, {}, {}, []))
        if servers := self.local_servers:  # their models get the names that are left
            names = self.names

            def is_taken(name: str, server: Provider) -> bool:
                return name in self._configured or names.is_taken(name, server)

            self._resolve_with(discovered_models(servers, self._configured, self._synced, is_taken))

    def _resolve_with(self, discovered: Discovered) -> None:
        self.discovered, self.models = discovered, self._configured | discovered.models
        self.available = [model for model in self.models.values() if is_available(model)]
        self._resolve_routes()
        self.fits = in_force(self.stored_fits, self.routes)
        self._index_names()

    def _index_names(self) -> None:
        aliased = (*self.entries["models"].values(), *self.entries["routes"].values())
        models = {name: m for name, m in self._configured.items() if not self.is_withdrawn(m)}
        self.names = Names(
            self.providers, models, self.routes, aliased, self._synced, self.discovered.by_id
        )

    def _webhook_secret(self, entry: Entry) -> str:
        key = f"webhooks.{entry.name}.secret_env"
        return read_key(entry.spec.secret_env, self._environment, key)

    def _resolve_models(self, synced: Mapping[str, ShippedModel]) -> None:
        models = self._configured = dict[str, Model]()
        for name, entry in self.entries["models"].items():
            spec: ModelSpec = entry.spec
            check_reference(f"models.{name}.provider", "provider", spec.provider, self.providers)
            for fallback in spec.fallbacks:
                check_reference(
                    f"models.{name}.fallbacks", "model", fallback, self.entries["models"]
                )
            model = resolve_model(
                name, spec, self.providers[spec.provider], synced, None, self.currencies
            )
            models[name] = with_deployments(model, spec, self.providers, synced, self.currencies)
        self.has_further_deployments = any(model.further for model in models.values())

    def _resolve_routes(self) -> None:
        specs = {AUTO: RouteSpec()} | {n: e.spec for n, e in self.entries["routes"].items()}
        self.routes = {
            name: resolve_route(name, spec, self._configured, self.available)
            for name, spec in specs.items()
        }
        for name, spec in specs.items():
            for at, rule in enumerate(spec.rules):
                key = f"routes.{name}.rules[{at}]"
                if rule.route is not None:
                    check_reference(f"{key}.route", "route", rule.route, self.routes)
                for plan in rule.plans:
                    check_reference(f"{key}.plans", "plan", plan, self.plans)

    def _check_user(self, entry: Entry) -> None:
        user: UserSpec = entry.spec
        key = f"users.{entry.name}"
        check_reference(f"{key}.plan", "plan", user.plan, self.plans)
        if user.end_user_plan is not None:
            check_reference(f"{key}.end_user_plan", "plan", user.end_user_plan, self.plans)
        if user.owner is not None and not entry.name.startswith(f"{user.owner}:"):
            raise ConfigError(f"{key}.owner", "an end user is named OWNER:NAME")

    def _resolve_own(self, owners: set[str]) -> None:
        self.own_models = self.own_models | {owner: {} for owner in owners}
        for entry in self.entries["own_providers"].values():
            if (owner := _owner(entry)) in owners:
                user = self.entries["users"].get(owner)
                self.own_models[owner] |= _own_models(entry, user.account_id if user else owner)


def _owner(entry: Entry) -> str:
    return entry.name.rpartition("/")[0]


def _own_models(entry: Entry, owner_id: str) -> dict[str, Model]:
    written = entry.spec.model_dump(exclude={"models"}, exclude_unset=True)
    # A user's own account never sees the operator's environment.
    provider = resolve_provider(
        entry.name.rpartition("/")[2], ProviderSpec(**written), {}, owner_id
    )
    shipped = provider.preset.models.items()
    specs = entry.spec.models or {name: OwnModelSpec() for name, model in shipped if model.current}
    if not specs:
        raise ConfigError("models", f"is required with the preset `{entry.spec.preset}`")
    free = {"provider": provider.name, "price": dict.fromkeys(Rates.model_fields, 0)}
    models = {}
    for name, spec in specs.items():
        model = ModelSpec.model_validate(spec.model_dump(exclude_unset=True) | free)
        models[name] = resolve_model(name, model, provider, {})
    return models
