"""The SQL of statements, and the record of how far they have come."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, bindparam, func, select

from gateway.core import codec
from gateway.store.properties import get_property, set_property
from gateway.store.statements.sheet import Line, Sheet
from gateway.store.tables import statement_members, statements

OPEN, UNANNOUNCED = 0, -1  # in `closing`; the others are numbered as they close

_PER_QUERY = 1_000
_decode_sheet = msgspec.json.Decoder(Sheet).decode
_decode_line = msgspec.json.Decoder(Line).decode

_EARLIER = statements.alias()
_LAST = select(func.max(_EARLIER.c.number)).where(_EARLIER.c.account == statements.c.account)
_BODIES = select(statements.c.body)
_LATEST = _BODIES.where(
    statements.c.account.in_(bindparam("some", expanding=True)),
    statements.c.number == _LAST.scalar_subquery(),
)
_DUE = (
    select(statements.c.account)
    .where(statements.c.closing == OPEN, statements.c.end_day <= bindparam("today"))
    .limit(bindparam("most"))
)
_LINES = select(statement_members).where(
    statement_members.c.key.in_(bindparam("some", expanding=True))
)


class Moving(Struct):
    """A change of anchor that has yet to reach all of a user's descendants."""

    user: str
    moment: int
    after: str = ""


class Progress(Struct):
    """Each step is stored with this, and only if no other process has made a step meanwhile."""

    began: int  # when this database first made statements, in microseconds
    old_changes: int  # the audit log's last id then
    had_rows: bool  # so that there are periods from before, of which no webhook is told
    row: int  # the last of the ledger that is in them, or that the daily totals are to give
    backlog: list[Any] | None  # while those totals are read, the key of the last
    change: int = 0  # the last of the audit log
    moving: Moving | None = None
    closed: int = 0  # the highest `closing`
    announced: dict[str, int] = {}  # by webhook, the highest that is in its queue
    step: int = 0


def read_progress(connection: Connection) -> Progress | None:
    stored = get_property(connection, "statements")
    return msgspec.json.decode(stored, type=Progress) if stored else None


def current_progress(connection: Connection) -> Progress:
    progress = read_progress(connection)
    assert progress, "`Statements.begin` comes first"
    return progress


def save_progress(connection: Connection, progress: Progress) -> bool:
    """False, with nothing saved, if it was read before another step."""
    stored = read_progress(connection)
    if stored and stored.step != progress.step:
        return False
    following = msgspec.structs.replace(progress, step=progress.step + 1)
    set_property(connection, "statements", codec.encode_text(following))
    return True


def latest_sheets(connection: Connection, accounts: Iterable[str]) -> Iterator[Sheet]:
    for some in _in_parts(accounts):
        yield from map(_decode_sheet, connection.scalars(_LATEST, {"some": some}).all())


def due_accounts(connection: Connection, today: str, most: int) -> list[str]:
    return list(connection.scalars(_DUE, {"today": today, "most": most}))


def sheets_before(connection: Connection, account: str, number: int, most: int) -> Iterator[Sheet]:
    """The newest first."""
    chosen = _BODIES.where(statements.c.account == account, statements.c.number < number)
    newest = chosen.order_by(statements.c.number.desc()).limit(most)
    return map(_decode_sheet, connection.scalars(newest))


def sheet_from(connection: Connection, account: str, start: str) -> Sheet | None:
    chosen = _BODIES.where(statements.c.account == account, statements.c.start_day == start)
    body = connection.scalar(chosen)
    return _decode_sheet(body) if body else None


def closed_after(connection: Connection, closing: int, most: int) -> list[tuple[int, Sheet]]:
    later = select(statements.c.closing, statements.c.body).where(statements.c.closing > closing)
    found = connection.execute(later.order_by(statements.c.closing).limit(most)).all()
    return [(closing, _decode_sheet(body)) for closing, body in found]


def sheet_row(sheet: Sheet, closing: int) -> dict[str, Any]:
    return {
        "account": sheet.account,
        "number": sheet.number,
        "start_day": sheet.start,
        "end_day": sheet.end,
        "closing": closing,
        "body": codec.encode_text(sheet),
    }


def member_key(sheet: Sheet, member: str) -> str:
    """One text, as SQLite would use no index for a list of triples. No id holds a space."""
    return f"{sheet.account} {sheet.number} {member}"


def stored_lines(connection: Connection, keys: Iterable[str]) -> Iterator[tuple[str, Line]]:
    for some in _in_parts(keys):
        for key, line in connection.execute(_LINES, {"some": some}).all():
            yield key, _decode_line(line)


def member_lines(
    connection: Connection, sheet: Sheet, after: str, most: int | None
) -> list[tuple[str, Line]]:
    """By the members' ids, in their order."""
    key, prefix = statement_members.c.key, member_key(sheet, "")
    chosen = select(statement_members).where(key > prefix + after, key < f"{prefix[:-1]}!")
    found = connection.execute(chosen.order_by(key).limit(most)).all()
    return [(key[len(prefix) :], _decode_line(line)) for key, line in found]


def _in_parts(values: Iterable[str]) -> Iterator[list[str]]:
    every = list(values)
    return (every[at : at + _PER_QUERY] for at in range(0, len(every), _PER_QUERY))
