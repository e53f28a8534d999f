"""What a search reads of each user, key and pack. Gathering it costs more than searching it."""

from msgspec import Struct

from gateway.config.entries import Entry, Kind

INDEXED: tuple[Kind, ...] = ("users", "keys", "packs")


class Searchable(Struct, frozen=True, gc=False):
    """One entry, as a search sees it."""

    name: str
    text: str  # case-folded, with a null between its parts
    plan: str | None = None
    parent: str | None = None
    owner: str | None = None


Index = dict[Kind, dict[str, Searchable]]  # by kind and name


def searchable(entry: Entry) -> Searchable:
    name, spec = entry.name, entry.spec
    if entry.kind == "users":
        text = "\0".join((name, *spec.metadata, *spec.metadata.values()))
        return Searchable(name, text.casefold(), spec.plan, spec.parent, spec.owner)
    if entry.kind == "keys":
        return Searchable(name, f"{name}\0{spec.user}\0{spec.label or ''}".casefold())
    if entry.kind == "packs":
        return Searchable(name, f"{spec.id}\0{spec.note or ''}".casefold())
    return Searchable(name, name.casefold())


def index_after(before: Index, changes: list[Entry]) -> Index:
    changed = {kind: before[kind].copy() for kind in before.keys() & {e.kind for e in changes}}
    for change in changes:
        if change.kind in changed and change.spec:
            changed[change.kind][change.name] = searchable(change)
        elif change.kind in changed:
            changed[change.kind].pop(change.name, None)
    return before | changed
