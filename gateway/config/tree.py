"""The tree of accounts: who is above and below a user, and the day on which their periods begin.

A user has a `parent`, an `owner`, or both, and what they spend counts against both and all above.
"""

from collections.abc import Container, Iterable
from datetime import date
from itertools import chain

from gateway.config.entries import Entry
from gateway.config.routes import check_reference
from gateway.core.errors import ConfigError

MAX_LEVELS = 4
# For a user whose first day was not recorded: their periods are calendar months.
UNKNOWN_ANCHOR = date(1970, 1, 1)


class Tree:
    """The users of one snapshot. Each method takes a user's entry."""

    def __init__(self) -> None:
        self._users: dict[str, Entry] = {}
        self._key_holders: Container[str] = ()
        self._below: dict[str, dict[str, Entry]] = {}  # by each of their `_heads`, and then by name
        self._absent_owners: set[str] = set()  # to make one may add levels above a member

    def following(
        self, users: dict[str, Entry], key_holders: Container[str], changed: list[str]
    ) -> "Tree":
        """The tree after some users have changed. Raises if that breaks it."""
        new = Tree()
        new._users, new._key_holders = users, key_holders
        before = [self._users[name] for name in changed if name in self._users]
        after = [users[name] for name in changed if name in users]
        heads = {head for user in (*before, *after) for head in _heads(user)}
        below = {head: dict(self._below.get(head, {})) for head in heads}
        for user in before:
            for head in _heads(user):
                below[head].pop(user.name, None)
        for user in after:
            for head in _heads(user):
                below[head][user.name] = user
        new._below = self._below | below
        for head in heads:
            if not below[head]:
                del new._below[head]
        new._check(changed, self)
        return new

    def owner(self, user: Entry) -> str | None:
        """The name of the service whose end user this is."""
        name = user.owner_name(self._key_holders)
        return name if name and (user.spec.owner or name in self._users) else None

    def ancestors(self, user: Entry) -> list[Entry]:
        """The parent and all above it, then any owner and all above that. A root comes last."""
        found = {user.name: user}
        pending = [self.owner(user), user.spec.parent]
        while pending:
            above = self._users.get(pending.pop() or "")
            if above and above.name not in found:
                found[above.name] = above
                pending += above.spec.owner, above.spec.parent
        line = list(found.values())[1:]
        roots = [each for each in line if found.keys().isdisjoint(_links(each))]
        if roots and roots[-1] is not line[-1]:  # the owner's line has joined the parent's
            line.remove(roots[-1])
            line.append(roots[-1])
        return line

    def children(self, user: Entry) -> list[Entry]:
        """Members and end users."""
        below = self._below.get(user.name, {}).values()
        return [each for each in below if self._is_under(each, user.name)]

    def tops(self) -> list[Entry]:
        """Those who have someone below them, and no one above."""
        heads = (self._users[name] for name in self._below if name in self._users)
        return [user for user in heads if not self.ancestors(user) and self.children(user)]

    def descendants(self, user: Entry) -> list[Entry]:
        """Those whose calls would count against this user now."""
        found, pending, linked = {user.name: user}, [user], {user.name}
        while pending:
            above = pending.pop()
            for child in self.children(above):
                found[child.name] = child
                # An end user who is one by name alone passes no members on.
                is_new_head = child.name in self._below and child.name not in linked
                if is_new_head and above.name in _links(child):
                    linked.add(child.name)
                    pending.append(child)
        return list(found.values())[1:]

    def anchor(self, user: Entry) -> date:
        """The user's own, else the parent's, else the day on which the user was made."""
        while not user.spec.anchor and user.spec.parent:
            user = self._users[user.spec.parent]
        return user.spec.anchor or user.created_on or UNKNOWN_ANCHOR

    def _is_under(self, user: Entry, name: str) -> bool:
        return user.spec.parent == name or self.owner(user) == name

    def _check(self, changed: Iterable[str], before: "Tree") -> None:
        """Raises if these users' changes leave a parent missing, a cycle, or too many levels."""
        users, moved, self._absent_owners = [], False, set(before._absent_owners)
        for name in changed:
            old, new = before._users.get(name), self._users.get(name)
            users += [new] if new else []
            moved |= old is not None and (new is None or _links(old) != _links(new))
            moved |= name in self._absent_owners
        checked = set()  # siblings have the same above them, and a team may have thousands
        for user in chain(users, self._users.values() if moved else ()):
            if user.spec.parent and _links(user) not in checked:
                checked.add(_links(user))
                self._check_above(user, [user.name])

    def _check_above(self, user: Entry, path: list[str]) -> None:
        if user.spec.parent:
            check_reference(f"users.{user.name}.parent", "user", user.spec.parent, self._users)
        for name in _links(user):
            if above := self._users.get(name or ""):
                longer = [*path, above.name]
                if name in path or len(longer) > MAX_LEVELS:
                    cause = "a cycle" if name in path else f"more than {MAX_LEVELS} levels"
                    key = f"users.{path[0]}.parent"
                    raise ConfigError(key, f"would make {cause}: {' under '.join(longer)}")
                self._check_above(above, longer)
            elif name:
                self._absent_owners.add(name)


def _heads(user: Entry) -> list[str]:
    """Whom a user may be directly under. Whether a name makes an end user depends on keys too."""
    return [name for name in (user.spec.parent, user.owner_name(())) if name]


def _links(user: Entry) -> tuple[str | None, str | None]:
    return user.spec.parent, user.spec.owner
