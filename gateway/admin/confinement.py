"""Keeps `billing` from reading what users have stored, although it can make keys in their name.

Whoever makes a key has seen it. So a key that could open what other keys have left is confined: it
has stored responses and cached answers of its own, and none of the user's own providers.
"""

from msgspec.structs import replace

from gateway.admin.auth import forbidden
from gateway.config.entries import Entry
from gateway.config.snapshot import Entries


def confine(entries: Entries, change: Entry) -> Entry:
    """A change as a role below `admin` may make it. Raises if it may not."""
    old = entries[change.kind].get(change.name)
    if change.spec is None:
        return change
    if change.kind == "users" and old and change.spec.owner != old.spec.owner:
        message = (
            "Changing `owner` needs the role `admin`: an owner's keys read what a user stored."
        )
        raise forbidden(message, "owner")
    if (
        change.kind == "keys"
        and not change.spec.confined_to
        and _reaches_more(entries, change, old)
    ):
        return replace(change, spec=change.spec.model_copy(update={"confined_to": change.name}))
    return change


def _reaches_more(entries: Entries, key: Entry, old: Entry | None) -> bool:
    user = key.spec.user
    gains_end_users = key.spec.service and not (old and old.spec.service)
    if gains_end_users and any(name.startswith(f"{user}:") for name in entries["users"]):
        return True
    # A name such as `app:carol` may have been reached through a key of `app`.
    return not old and (":" in user or any(k.spec.user == user for k in entries["keys"].values()))
