"""The models that a key names, in its list and in its limits."""

from gateway.config.account_specs import LimitSpec
from gateway.config.names import Match
from gateway.config.references import References
from gateway.config.routes import Route, check_reference
from gateway.config.snapshot import Snapshot
from gateway.core.errors import ConfigError


def check_limits(snapshot: Snapshot, limits: list[LimitSpec]) -> None:
    References(snapshot.names, snapshot.models, snapshot.routes).check_limits("limits", limits)


def resolve_models(snapshot: Snapshot, user: str, names: list[str]) -> list[str]:
    """A key lists what each name stands for now, so that a later alias cannot widen it."""
    own = snapshot.own_models.get(user, {})
    known = dict.fromkeys([*snapshot.models, *snapshot.routes, *own])
    resolved = []
    for name in names:
        if name in known:  # even if a local server does not hold it yet
            resolved.append(name)
        elif found := snapshot.names.resolve(name, own):
            _refuse_widening(name, found)
            resolved.append(found.target.name)
        else:
            check_reference("models", "model or route", name, known)
    return list(dict.fromkeys(resolved))


def _refuse_widening(name: str, found: Match) -> None:
    """With `aliases = ["*"]` on `auto`, a typo would allow every model."""
    route = found.target
    if found.by_wildcard and isinstance(route, Route) and route.spec.models is None:
        cause = (
            f"only a wildcard of `{route.name}` matches {name!r}, and that route has every "
            f"model; list `{route.name}` itself to allow it"
        )
        raise ConfigError("models", cause)
