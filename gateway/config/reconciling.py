"""The changes that make the stored entries agree with the file or the environment."""

from gateway.config.entries import API, ENVIRONMENT, REMOVED_WITH, TABLES, Entry, Kind
from gateway.config.snapshot import Entries, merge


def reconcile(stored: Entries, wanted: list[Entry], has_file: bool) -> list[Entry]:
    """The file replaces any entry that it names. The environment replaces only its own entries.

    A start without the file keeps the file's entries.
    """

    def replaceable(entry: Entry) -> bool:
        return entry.origin != API if has_file else entry.origin == ENVIRONMENT

    written = []
    for entry in wanted:
        old = stored[entry.kind].get(entry.name)
        same = old and old.origin == entry.origin and old.written() == entry.written()
        if not same and (has_file or old is None or replaceable(old)):
            written.append(entry)
    kept = {(entry.kind, entry.name) for entry in wanted} | _still_referenced(
        merge(stored, written)
    )
    changes = [
        Entry(entry.kind, entry.name, None, entry.origin)
        for kind in ("settings", *TABLES)
        for entry in stored[kind].values()
        if replaceable(entry) and (entry.kind, entry.name) not in kept
    ]
    changes += written
    return changes + _end_user_changes(stored, merge(stored, changes))


def models_named_by(entry: Entry) -> set[str]:
    spec = entry.spec
    if entry.kind == "routes":
        return {*(spec.models or ()), *spec.weights, *spec.tasks.values(), spec.judge} - {None}
    if entry.kind in ("plans", "users"):
        listed = spec.models if entry.kind == "plans" else None
        return {*(listed or ()), *(name for limit in spec.limits for name in limit.models or ())}
    return set(spec.fallbacks) if entry.kind == "models" else set()


def _still_referenced(entries: Entries) -> set[tuple[str, str]]:
    """The environment's entries that the API's refer to.

    A first config file, or a release with a newer catalog, would otherwise remove them. The start
    would then fail, leaving no API through which to fix the reference.
    """
    models = [entry for entry in entries["models"].values() if entry.origin == API]
    kinds: tuple[Kind, ...] = ("routes", "plans", "users")
    others = [entry for kind in kinds for entry in entries[kind].values() if entry.origin == API]
    names = {name for entry in (*models, *others) for name in models_named_by(entry)}
    models += [entry for name, entry in entries["models"].items() if name in names]
    places = [place for model in models for place in (model.spec, *model.spec.deployments)]
    providers = [entries["providers"].get(place.provider) for place in places]
    used = filter(None, (*models, *providers))
    return {(entry.kind, entry.name) for entry in used if entry.origin == ENVIRONMENT}


def _end_user_changes(before: Entries, after: Entries) -> list[Entry]:
    """Changes for end users whose automatically assigned plan is being removed.

    They move to their owner's new plan for end users, or are removed with their owner. There may
    be thousands, and the operator created none of them.
    """
    changes = []
    for name, entry in after["users"].items():
        if entry.origin != API or entry.spec.plan in after["plans"]:
            continue
        old, new = (entries["users"].get(entry.spec.owner) for entries in (before, after))
        if old and entry.spec.plan != (old.spec.end_user_plan or old.spec.plan):
            continue  # the operator chose this plan, and must choose the next
        if new:
            plan = new.spec.end_user_plan or new.spec.plan
            changes.append(Entry("users", name, entry.spec.model_copy(update={"plan": plan})))
        elif entry.spec.owner:
            origin = REMOVED_WITH + old.account_id if old else API
            changes.append(Entry("users", name, None, origin))
    return changes
