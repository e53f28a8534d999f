"""The end users of a service key, who are created by their first call. A read creates none."""

from functools import partial

from msgspec.structs import replace

from gateway.accounts.principal import Principal, principal_for
from gateway.config.account_specs import UserSpec
from gateway.config.entries import Entry
from gateway.config.snapshot import Entries
from gateway.core.account_ids import UNSTORED
from gateway.core.errors import RequestError, invalid, quoted
from gateway.store.config_store import ConfigStore

MAX_END_USER = 256

_SUBROUTES = ("/keys", "/quota", "/credits", "/packs", "/statements", "/captures")
_LISTS = ("/packs/", "/statements/")


async def as_end_user(
    config_store: ConfigStore, service: Principal, end_user: str, create: bool
) -> Principal:
    """The principal of a service key that names one of its own users.

    Without `create`, an unknown one is treated as new, and is not stored.
    """
    if len(end_user) > MAX_END_USER or not end_user.isprintable():
        raise invalid("user", f"must be at most {MAX_END_USER} printable characters")
    name = f"{service.user}:{end_user}"
    if not config_store.snapshot.user(name):
        _refuse_admin_paths(end_user)
        if create:
            await config_store.change(partial(_enrol, config_store, service, name), service.key_id)
        elif config_store.shared:  # another node may just have created them
            await config_store.refresh()
    snapshot = config_store.snapshot
    owner = service.entry_in(snapshot.entries)
    user = snapshot.entries["users"].get(name) or replace(_new(owner, name), generation=UNSTORED)
    if snapshot.tree.owner(user) != owner.name or (create and user.generation == UNSTORED):
        message = f"The user {quoted(name)} exists, and is not an end user of this key's."
        raise RequestError(403, "user_not_allowed", message, param="user")
    return principal_for(snapshot, service.key_id, service.key, user).enabled()


def _refuse_admin_paths(end_user: str) -> None:
    """An admin request about a user with such a name would hit another user."""
    if end_user.endswith(_SUBROUTES):
        raise invalid("user", f"must not end in {', '.join(_SUBROUTES)}")
    if any(part in end_user for part in _LISTS):
        raise invalid("user", f"must not contain {' or '.join(_LISTS)}")


def _enrol(
    config_store: ConfigStore, service: Principal, name: str, entries: Entries
) -> list[Entry]:
    users, owner = entries["users"], service.entry_in(entries)
    if name in users:
        return []
    most, snapshot = owner.spec.max_end_users, config_store.snapshot
    is_current = users is snapshot.entries["users"]  # unless another node has just changed them
    among = snapshot.tree.children(owner) if is_current else users.values()
    if len(among) >= most and sum(user.spec.owner == owner.name for user in among) >= most:
        message = f"`{owner.name}` has reached its limit of {most} end users."
        raise RequestError(403, "too_many_end_users", message, param="user")
    return [_new(owner, name)]


def _new(owner: Entry, name: str) -> Entry:
    plan = owner.spec.end_user_plan or owner.spec.plan
    return Entry("users", name, UserSpec(plan=plan, owner=owner.name))
