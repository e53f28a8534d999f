"""Who is above and below whom, after any series of changes that the snapshot accepts."""

import random
from contextlib import suppress

import pytest

from gateway.accounts.principal import consumer_of, on_behalf_of
from gateway.config.entries import Entry, new_entry
from gateway.config.snapshot import Snapshot
from gateway.core.errors import ConfigError

NAMES = ["a", "b", "c", "d", "e", "a:x", "a:y", "b:x", "a:x:z"]


def empty():
    return Snapshot({}).apply([new_entry("plans", "p", {})])


def user(name, **fields):
    return new_entry("users", name, {"plan": "p"} | fields)


def levels(users, name, depth=1):
    """Of the longest way up; 99 for a cycle."""
    above = {users[name].spec.parent, users[name].spec.owner} & users.keys()
    if depth > len(NAMES):
        return 99
    return max((levels(users, each, depth + 1) for each in above), default=depth)


@pytest.mark.parametrize("seed", range(10))
def test_accepted_changes_leave_a_tree_whose_two_directions_agree(seed):
    chance, snapshot, deepest = random.Random(seed), empty(), 0
    for _ in range(200):
        name = chance.choice(NAMES)
        owner = chance.choice([None, name.rpartition(":")[0] or None])
        change = user(name, parent=chance.choice([None, *NAMES]), owner=owner)
        with suppress(ConfigError):
            snapshot = snapshot.apply(
                [Entry("users", name, None) if chance.random() < 0.1 else change]
            )

        users, tree = snapshot.entries["users"], snapshot.tree
        for each in users.values():
            if each.spec.parent:
                assert each.spec.parent in users
                deepest = max(deepest, levels(users, each.name))
            below = {other.name for other in users.values() if each in tree.ancestors(other)}
            assert {other.name for other in tree.descendants(each)} == below
    assert deepest == 4


def test_all_of_a_tree_have_the_share_of_its_root():
    snapshot = empty().apply(
        [
            user("org"),
            user("team", parent="org"),
            user("app", parent="org"),
            user("li", parent="team"),
            user("app:carol", parent="team", owner="app"),
        ]
    )
    for name in snapshot.entries["users"]:
        assert on_behalf_of(snapshot, name).consumer == consumer_of(snapshot, name) == ("org", name)
