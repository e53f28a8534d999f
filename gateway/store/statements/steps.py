"""One bounded step of bringing statements up to date. It is worked out before it is written."""

import heapq
from operator import attrgetter
from typing import NamedTuple

from sqlalchemy import Connection, select

from gateway.config.snapshot import Snapshot
from gateway.core.account_ids import OPERATOR
from gateway.store.properties import get_number
from gateway.store.selection import first_id_from, last_id
from gateway.store.sql import put_rows
from gateway.store.statements import sources, storage
from gateway.store.statements.book import Book, Rows
from gateway.store.statements.sheet import Usage
from gateway.store.statements.sources import MAX_GROUPS, Change
from gateway.store.statements.storage import Moving, Progress
from gateway.store.tables import EntryRecord, statement_members, statements, table_of

MAX_TURNS = 50  # between rows and changes, in one step

_entries = table_of(EntryRecord)
_WEBHOOKS = select(_entries.c.name).where(
    _entries.c.kind == "webhooks", _entries.c.body.is_not(None)
)


class Target(NamedTuple):
    """All that had happened at one moment."""

    now: float
    row: int
    change: int
    revision: int

    @classmethod
    def read(cls, connection: Connection, now: float) -> "Target":
        revision = get_number(connection, "revision")
        return cls(now, last_id(connection), sources.last_change(connection), revision)


class Step(NamedTuple):
    """What to write."""

    progress: Progress
    sheets: Rows
    members: Rows
    is_last: bool

    def save(self, connection: Connection) -> bool:
        if saved := storage.save_progress(connection, self.progress):
            put_rows(connection, statements, self.sheets)
            put_rows(connection, statement_members, self.members)
        return saved


def begin(connection: Connection, now: float) -> None:
    """The daily totals give what is in them already, since its rows may have been deleted."""
    if storage.read_progress(connection) is None:
        row, change = get_number(connection, "rolled_up_to"), sources.last_change(connection)
        had_rows = last_id(connection) > 0
        progress = Progress(int(now * 10**6), change, had_rows, row, [] if row else None)
        storage.save_progress(connection, progress)


def next_step(
    connection: Connection,
    snapshot: Snapshot,
    target: Target,
    account: str | None,
    ended_by: float,
) -> Step | None:
    """None if there is nothing to write. It closes the periods of one account, or of all."""
    progress = storage.current_progress(connection)
    before = progress.row, progress.change, progress.backlog, progress.moving, progress.announced
    # A new webhook hears of what closes from now on.
    names = connection.scalars(_WEBHOOKS).all()
    progress.announced = {name: progress.announced.get(name, progress.closed) for name in names}
    book, is_last = Book(connection, snapshot, progress, target.now), False
    if progress.backlog is not None:
        found, progress.backlog = sources.earlier_usage(connection, progress.backlog, progress.row)
        _add(book, found)
    elif progress.moving:
        progress.moving = _move_descendants(book, snapshot, progress.moving)
    elif _follow_logs(connection, book, snapshot, progress, target):
        day = snapshot.calendar.day(ended_by).isoformat()
        due = [account] if account else storage.due_accounts(connection, day, MAX_GROUPS // 2)
        book.load(due)
        for each in due:
            book.advance(each, day)
        is_last = len(due) < MAX_GROUPS // 2
    after = progress.row, progress.change, progress.backlog, progress.moving, progress.announced
    return Step(progress, *book.rows(), is_last) if book.size or after != before else None


def _follow_logs(
    connection: Connection, book: Book, snapshot: Snapshot, progress: Progress, target: Target
) -> bool:
    """Take rows and changes in the order of time. Gives whether the target has been reached."""
    changes = sources.changes(connection, progress.change + 1, target.change)
    has_all, users = len(changes) < MAX_GROUPS, snapshot.entries["users"]
    book.load(users[change.user].account_id for change in changes if change.user in users)
    changes.reverse()
    rows = 0
    for _ in range(MAX_TURNS):
        row = sources.next_row(connection, progress.row + 1, target.row)
        while changes and (row is None or _moment(changes[-1], progress) <= row[1]):
            _apply(changes.pop(), book, snapshot, progress)
            if progress.moving:
                return False
        if not changes:
            if not has_all:
                return False
            progress.change = max(progress.change, target.change)
        if row is None:
            return True
        if rows >= sources.MAX_ROWS or book.size >= MAX_GROUPS:
            return False
        last = target.row
        if changes:
            later = first_id_from(connection, _moment(changes[-1], progress) / 1e6)
            last = min(last, max(later - 1, row[0]))
        found, progress.row = sources.ledger_usage(connection, row[0], last)
        rows += progress.row - row[0] + 1
        _add(book, found)
    return False


def _moment(change: Change, progress: Progress) -> int:
    """The changes from before there were statements all count as made when those began."""
    return progress.began if change.id <= progress.old_changes else change.moment


def _apply(change: Change, book: Book, snapshot: Snapshot, progress: Progress) -> None:
    progress.change, moment = change.id, _moment(change, progress)
    if user := snapshot.entries["users"].get(change.user):
        is_old = change.id <= progress.old_changes
        plan = user.spec.plan if is_old else change.plan
        if book.review(user, moment, plan, change.may_move) and snapshot.tree.children(user):
            progress.moving = Moving(user.name, moment)


def _move_descendants(book: Book, snapshot: Snapshot, moving: Moving) -> Moving | None:
    user = snapshot.entries["users"].get(moving.user)
    below = snapshot.tree.descendants(user) if user else []
    left = (each for each in below if each.name > moving.after)
    some = heapq.nsmallest(MAX_GROUPS, left, key=attrgetter("name"))
    book.load(each.account_id for each in some)
    for each in some:
        book.review(each, moving.moment, None)
    return Moving(moving.user, moving.moment, some[-1].name) if len(some) == MAX_GROUPS else None


def _add(book: Book, found: list[Usage]) -> None:
    found = [usage for usage in found if usage.payers != [OPERATOR]]  # nobody is billed for those
    book.load(account for usage in found for account in usage.payers)
    for usage in found:
        book.add(usage)
