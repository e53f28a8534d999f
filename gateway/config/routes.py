"""Routes as requests see them."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Protocol

import re2
from msgspec import Struct, structs

from catalog.schema import TIERS
from gateway.config.models import Model
from gateway.config.problems import suggest
from gateway.config.schema import RouteSpec, Rule, Safeguards, Timeouts
from gateway.core.errors import ConfigError, UnknownName

AUTO = "auto"

# The gateway owns these, and a default for one would bypass routing or the quota.
_NO_DEFAULT = {"model", "messages", "stream", "stream_options", "user", "safety_identifier"}


class Search(Protocol):
    """A compiled RE2 pattern."""

    programsize: int

    def search(self, text: bytes, pos: int = ..., endpos: int = ..., /) -> object: ...


class Route(Struct, frozen=True):
    """A route, with its models resolved and its rules compiled."""

    name: str
    spec: RouteSpec
    strategy: str
    models: tuple[Model, ...]
    by_rank: tuple[tuple[Model, ...], ...]
    rules: tuple[tuple[Rule, tuple[Search, ...]], ...] = ()
    safeguards: Safeguards | None = None  # these two only where it sets any
    timeouts: Timeouts | None = None


def resolve_route(
    name: str, spec: RouteSpec, models: Mapping[str, Model], available: Iterable[Model]
) -> Route:
    """It may name only the configured `models`. If it names none, it spans the `available`."""
    key = f"routes.{name}"
    if name in models:
        raise ConfigError(key, "a model has this name too")
    if spec.models is None and name != AUTO and spec.strategy is None:
        raise ConfigError(f"{key}.models", "is required, unless a `strategy` spans every model")
    names = list(dict.fromkeys(spec.models or models))
    for model in names:
        check_reference(f"{key}.models", "model", model, models)
    for model in spec.weights:
        check_reference(f"{key}.weights", "model of this route", model, names)
    for task, target in spec.tasks.items():
        check_reference(
            f"{key}.tasks.{task}", "tier or model of this route", target, [*TIERS, *names]
        )
    if spec.judge:
        check_reference(f"{key}.judge", "model", spec.judge, models)
    if reserved := _NO_DEFAULT & spec.defaults.keys():
        raise ConfigError(f"{key}.defaults.{min(reserved)}", "cannot have a default")

    rules = tuple(
        (rule, _searches(rule, f"{key}.rules[{at}]")) for at, rule in enumerate(spec.rules)
    )
    members = tuple(map(models.__getitem__, names) if spec.models else available)
    return Route(
        name,
        spec,
        _strategy(name, spec),
        members,
        _by_rank(members),
        rules,
        spec.safeguards if spec.safeguards.model_fields_set else None,
        spec.timeouts if spec.timeouts.model_fields_set else None,
    )


def pool_of(models: Iterable[Model], within: Route | None, strategy: str = "task") -> Route:
    """A route of just these models, which keeps the settings of the one that they came from."""
    members = tuple(models)
    route = within or Route("", RouteSpec(), strategy, (), ())
    return structs.replace(
        route, strategy=strategy, models=members, by_rank=_by_rank(members), rules=()
    )


def check_reference(key: str, what: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise UnknownName(key, what, name, suggest(name, known))


def _by_rank(models: tuple[Model, ...]) -> tuple[tuple[Model, ...], ...]:
    return tuple(tuple(m for m in models if m.rank == rank) for rank in range(len(TIERS)))


def _strategy(name: str, spec: RouteSpec) -> str:
    """The one that is named or implied. A setting that it would ignore is an error."""
    given = {
        "weights": bool(spec.weights),
        "tasks": bool(spec.tasks),
        "judge": spec.judge is not None,
        "quality": spec.quality is not None,
        "explore": bool(spec.explore),
    }
    needed = {key: "weighted" if key == "weights" else "task" for key in given if given[key]}
    implied = [*needed.values(), "task" if name == AUTO else "ordered"]
    strategy = spec.strategy or implied[0]
    for key, required in needed.items():
        if required != strategy:
            raise ConfigError(
                f"routes.{name}.{key}", f"needs the strategy `{required}`, not {strategy}"
            )
    return strategy


def _searches(rule: Rule, key: str) -> tuple[Search, ...]:
    """RE2 runs in linear time, whatever the pattern."""
    options = re2.Options()
    options.log_errors = False
    patterns = [rule.pattern] if rule.pattern else []
    if words := [word.strip() for word in rule.keywords if word.strip()]:
        patterns.append("(?i)" + "|".join(map(_whole_word, words)))
    elif rule.keywords:
        raise ConfigError(f"{key}.keywords", "holds only blanks")
    try:
        return tuple(re2.compile(pattern, options) for pattern in patterns)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if error.args else ""
        raise ConfigError(f"{key}.pattern", f"is not an RE2 pattern: {cause}") from None


def _whole_word(word: str) -> str:
    """Chinese has no spaces, so only an edge that is a Latin letter or digit needs a boundary."""
    start, end = (r"\b" if re.match(r"\w", edge, re.ASCII) else "" for edge in (word[0], word[-1]))
    return f"{start}{re2.escape(word)}{end}"
