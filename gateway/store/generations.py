"""Giving each stored user a generation, and so an id that no other user ever has.

A removed user's record stays, without its body. The next user of that name takes the next
generation, unless it is the same user coming back. Keys, credits, own providers and end users refer
to a user by name, so the change that passes a name on also removes those that were left under it.
"""

import time
from collections.abc import Iterable
from datetime import date

from msgspec.structs import replace
from sqlalchemy import Connection
from sqlmodel import col, select

from gateway.config.belongings import belongings
from gateway.config.entries import API, REMOVED_WITH, SETTINGS_NAME, Entry
from gateway.config.snapshot import Entries, merge
from gateway.core.account_ids import account_id
from gateway.core.periods import Calendar
from gateway.store.sql import fetch
from gateway.store.tables import EntryRecord

_PER_QUERY = 500


def assign_generations(
    connection: Connection, stored: Entries, changes: list[Entry]
) -> list[Entry]:
    """The changes with their users' generations and first days, after those that they require."""
    users = stored["users"]
    added = (each.name for each in changes if each.kind == "users" and each.name not in users)
    removed = _records(connection, added)
    passed_on: dict[str, int] = {}  # by name, the revision at which its last user left
    assigned, today = [], _today(stored, changes)
    for change in changes:
        if change.kind == "users" and (last := users.get(change.name)):
            change = replace(change, generation=last.generation, created_on=last.created_on)
        elif change.kind == "users" and (record := removed.get(change.name)):
            is_new = not _is_returning(change, record, users)
            day = (
                today if is_new or not record.created_on else date.fromisoformat(record.created_on)
            )
            change = replace(change, generation=record.generation + is_new, created_on=day)
            if is_new:
                passed_on[change.name] = record.revision
        elif change.kind == "users":
            change = replace(change, created_on=today)
        assigned.append(change)
    if passed_on:
        return _without_inheritance(connection, stored, assigned, passed_on, today)
    return assigned


def last_account_id(connection: Connection, name: str) -> str | None:
    """None if no user has had the name."""
    record = _records(connection, [name]).get(name)
    return account_id(name, record.generation) if record else None


def account_ids(connection: Connection, name: str) -> list[str]:
    """Of every user who has had a name."""
    record = _records(connection, [name]).get(name)
    return [account_id(name, each) for each in range(record.generation + 1 if record else 1)]


def _today(stored: Entries, changes: list[Entry]) -> date:
    """In the time zone that the changes leave in force."""
    after = merge(stored, (change for change in changes if change.kind == "settings"))
    settings = after["settings"].get(SETTINGS_NAME)
    return Calendar(settings.spec.timezone if settings else "UTC").day(time.time())


def _is_returning(user: Entry, record: EntryRecord, users: dict[str, Entry]) -> bool:
    """A user can return to the file, and an end user to the owner that they were removed with."""
    if record.origin.startswith(REMOVED_WITH):
        owner = users.get(user.spec.owner)
        return owner is not None and record.origin == REMOVED_WITH + owner.account_id
    return user.from_file and record.origin != API


def _without_inheritance(
    connection: Connection,
    stored: Entries,
    changes: list[Entry],
    passed_on: dict[str, int],
    today: date,
) -> list[Entry]:
    """An end user whom the operator wrote keeps their settings, as a new user. The others go."""
    end_users = {user.name: user for user in _former_end_users(connection, stored, passed_on)}
    left = belongings(stored, passed_on.keys() | end_users.keys())
    removals = [Entry(entry.kind, entry.name, None) for entry in left]
    rest = []
    for change in changes:
        if change.kind == "users" and change.name in end_users:
            del end_users[change.name]
            rest.append(_renewed(change, today) if change.spec else replace(change, origin=API))
        else:
            rest.append(change)
    for user in end_users.values():
        is_enrolled = user.spec.owner and not user.from_file
        rest.append(replace(user, spec=None) if is_enrolled else _renewed(user, today))
    return removals + rest


def _renewed(user: Entry, today: date) -> Entry:
    return replace(user, generation=user.generation + 1, created_on=today)


def _former_end_users(
    connection: Connection, stored: Entries, left_at: dict[str, int]
) -> list[Entry]:
    """Not those written after their owner left, who are meant for the next of that name."""
    key_holders = {key.spec.user for key in stored["keys"].values()}
    owners = {
        name: owner
        for name, user in stored["users"].items()
        if (owner := user.owner_name(key_holders)) in left_at
    }
    written = _records(connection, owners)
    return [
        stored["users"][name]
        for name, owner in owners.items()
        if written[name].revision <= left_at[owner]
    ]


def _records(connection: Connection, users: Iterable[str]) -> dict[str, EntryRecord]:
    names, found = list(users), []
    for at in range(0, len(names), _PER_QUERY):
        some = col(EntryRecord.name).in_(names[at : at + _PER_QUERY])
        found += fetch(connection, select(EntryRecord).where(EntryRecord.kind == "users", some))
    return {record.name: record for record in found}
