"""The entries that refer to another by name, and so keep it from being removed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gateway.config.entries import Entry, Kind
from gateway.config.snapshot import Entries

# By the kind that is referred to: the kinds that may do so, and their keys. `*` is each of a list.
_REFERENCES: dict[Kind, dict[Kind, tuple[str, ...]]] = {
    "providers": {"models": ("provider", "deployments.*.provider")},
    "models": {
        "models": ("fallbacks",),
        "routes": ("models", "weights", "tasks.*", "judge"),
        "plans": ("models", "limits.*.models"),
        "users": ("limits.*.models",),
    },
    "routes": {"routes": ("rules.*.route",), "plans": ("models",)},
    "plans": {"routes": ("rules.*.plans",), "users": ("plan", "end_user_plan")},
    "users": {"users": ("parent",)},
}


@dataclass(frozen=True)
class Dependant:
    """An entry, and the first of its keys that names the other."""

    kind: str
    name: str
    key: str


def dependants(entries: Entries, target: Entry) -> Iterator[Dependant]:
    for kind, paths in _REFERENCES.get(target.kind, {}).items():
        steps = [path.split(".") for path in paths]
        for name, entry in entries[kind].items():
            key = next((path[0] for path in steps if _names(entry.spec, path, target.name)), None)
            if key and entry is not target:
                yield Dependant(kind, name, f"{kind}.{name}.{key}")


def _names(value: Any, path: list[str], name: str) -> bool:
    if not path:
        return name in value if isinstance(value, list | dict) else bool(value == name)
    if path[0] != "*":
        return _names(getattr(value, path[0]), path[1:], name)
    members = value.values() if isinstance(value, dict) else value
    return any(_names(member, path[1:], name) for member in members)
