"""What goes with an entry that is deleted, and what keeps one from going."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict

from pydantic import BaseModel, Field

from gateway.config.dependants import dependants
from gateway.config.entries import Entry
from gateway.config.snapshot import Entries
from gateway.core.errors import ConfigError, RequestError

MAX_NAMES = 20  # of each kind, in an answer
_IN_A_MESSAGE = 5


class Group(BaseModel):
    """Some things of one kind."""

    kind: str
    count: int
    names: list[str] = Field(description=f"The first {MAX_NAMES}")


def grouped(things: Iterable[tuple[str, str]]) -> list[Group]:
    """`things` are kinds and names."""
    by_kind = defaultdict(list)
    for kind, name in things:
        by_kind[kind].append(name)
    return [
        Group(kind=kind, count=len(names), names=sorted(names)[:MAX_NAMES])
        for kind, names in by_kind.items()
    ]


def still_used(entries: Entries, target: Entry, error: ConfigError) -> RequestError:
    """`error` is why the configuration is invalid without `target`, and names only one cause."""
    found = list(dependants(entries, target))
    groups = grouped((each.kind, each.name) for each in found)
    message = f"It is still used by {' and by '.join(map(_in_words, groups)) or error.key}."
    advice = f"Change or delete {'those' if found[1:] else 'that'} first."
    named = {(group.kind, name) for group in groups for name in group.names}
    used_by = [asdict(each) for each in found if (each.kind, each.name) in named]
    details = {"used_by": used_by, "used_by_count": len(found)}
    return RequestError(409, "conflict", f"{message} {advice}", details=details)


def _in_words(group: Group) -> str:
    noun = group.kind if group.count > 1 else group.kind.removesuffix("s")
    rest = group.count - _IN_A_MESSAGE
    more = f" and {rest:,} more" if rest > 0 else ""
    return f"the {noun} {', '.join(group.names[:_IN_A_MESSAGE])}{more}"
