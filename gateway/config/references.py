"""Checking the models that plans and limits name. A mistyped name would limit nothing."""

from collections.abc import Collection, Iterable

from gateway.config.account_specs import LimitSpec
from gateway.config.entries import Entry
from gateway.config.names import Names
from gateway.config.routes import Route, check_reference
from gateway.core.errors import ConfigError


class References:
    """The names that may be written: a model's or a route's own, and not an alias."""

    def __init__(self, names: Names, models: Collection[str], routes: Collection[str]) -> None:
        self._names, self._models, self._routes = names, models, routes

    def check_entry(self, entry: Entry) -> None:
        """Of a plan or a user."""
        key = f"{entry.kind}.{entry.name}"
        self.check_limits(f"{key}.limits", entry.spec.limits)
        if entry.kind == "plans":
            for name in entry.spec.models or ():
                self._check(f"{key}.models", name, "model or route", [*self._models, *self._routes])

    def check_limits(self, key: str, limits: Iterable[LimitSpec]) -> None:
        for at, limit in enumerate(limits):
            for name in limit.models or ():
                if name in self._routes and name not in self._models:
                    raise ConfigError(f"{key}[{at}].models", f"{name!r} is a route; list models")
                self._check(f"{key}[{at}].models", name, "model", self._models)

    def _check(self, key: str, name: str, what: str, known: Collection[str]) -> None:
        if name in known or any(model.name == name for model in self._names.exposed):
            return
        found = self._names.resolve(name)
        if found and not found.by_wildcard and found.target.name != name:
            kind = "route" if isinstance(found.target, Route) else "model"
            raise ConfigError(key, f"write {name!r} as the {kind}'s name, {found.target.name!r}")
        check_reference(key, what, name, known)
