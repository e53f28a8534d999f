"""What statements are made from: the ledger, the audit log, and the totals of earlier days."""

import operator
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, bindparam, func, select, tuple_

from gateway.core import codec
from gateway.core.account_ids import payers_of
from gateway.core.draws import Draw, draws_of
from gateway.store.properties import get_number
from gateway.store.sql import sum_of
from gateway.store.statements.sheet import Sums, Usage
from gateway.store.tables import GENERATIONS, GROUPED, AuditRecord, ledger, table_of, totals

MAX_GROUPS = 1_000  # in one step, so that the ledger's writer never waits long
MAX_ROWS = 10_000  # if they are so alike that they make no more groups than that

_SUMMED = ("counted_requests", "input_tokens", "output_tokens", "counted_tokens", "cost")
_WHO = ("user", "generation", "owner", "owner_generation")
_ALIKE = ledger.c["day", *_WHO, "ancestors", "model", "tags", "currency", "packs"]
_BETWEEN = ledger.c.id.between(bindparam("first"), bindparam("last"))
_GROUPS = (
    select(*_ALIKE, func.count(), *(sum_of(ledger, name) for name in (*_SUMMED, "currency_cost")))
    .where(_BETWEEN)
    .group_by(*_ALIKE)
    .limit(MAX_GROUPS + 1)
)
_NEXT_ROW = select(ledger.c.id, ledger.c.created_at).where(_BETWEEN).order_by(ledger.c.id).limit(1)

_audit = table_of(AuditRecord)
_LAST_CHANGE = select(func.max(_audit.c.id))
_CHANGES = (
    select(*_audit.c["id", "created_at", "name", "action", "change"])
    .where(_audit.c.id.between(bindparam("first"), bindparam("last")), _audit.c.kind == "users")
    .order_by(_audit.c.id)
    .limit(MAX_GROUPS)
)

_KEY = (*GROUPED, "owner", *GENERATIONS)
_TOTALS = select(*totals.c[*_KEY, *_SUMMED]).order_by(*totals.c[_KEY])
_ROLLED_UP_SINCE = (
    select(*ledger.c[GROUPED], func.coalesce(ledger.c.owner, ""), *ledger.c[GENERATIONS])
    .add_columns(*(sum_of(ledger, name) for name in _SUMMED))
    .where(_BETWEEN, ledger.c.user.in_(bindparam("users", expanding=True)))
    .where(ledger.c.day.between(bindparam("first_day"), bindparam("last_day")))
    .group_by(*ledger.c[_KEY])
)


class Change(NamedTuple):
    """A user was added, changed or removed."""

    id: int
    moment: int
    user: str
    plan: str | None  # if this set one
    may_move: bool  # the anchor


def last_change(connection: Connection) -> int:
    return connection.scalar(_LAST_CHANGE) or 0


def changes(connection: Connection, first: int, last: int) -> list[Change]:
    """At most MAX_GROUPS."""
    found = connection.execute(_CHANGES, {"first": first, "last": last}).all()
    return [_change(*each) for each in found]


def _change(number: int, moment: int, user: str, action: str, text: str) -> Change:
    fields = codec.decode(text)
    may_move = action != "update" or "anchor" in fields or "parent" in fields
    return Change(number, moment, user, fields.get("plan", [None])[-1], may_move)


def next_row(connection: Connection, first: int, last: int) -> tuple[int, int] | None:
    """Its id and its time."""
    found = connection.execute(_NEXT_ROW, {"first": first, "last": last}).first()
    return (found.id, found.created_at) if found else None


def ledger_usage(connection: Connection, first: int, last: int) -> tuple[list[Usage], int]:
    """Of some rows from `first` on, in the order of their days, and the last one's id."""
    for most in (MAX_ROWS, MAX_GROUPS):
        span = {"first": first, "last": min(last, first + most - 1)}
        if len(groups := connection.execute(_GROUPS, span).all()) <= MAX_GROUPS:
            break
    return sorted(map(_usage, groups), key=operator.attrgetter("day")), span["last"]


def earlier_usage(
    connection: Connection, after: list[Any], last_row: int
) -> tuple[list[Usage], list[Any] | None]:
    """A page of the daily totals as they were at a row, and its last key unless it is the last."""
    page = _TOTALS.where(tuple_(*totals.c[_KEY]) > tuple_(*after)) if after else _TOTALS
    size = len(_KEY)
    sums = {row[:size]: row[size:] for row in connection.execute(page.limit(MAX_GROUPS)).all()}
    if not (keys := list(sums)):
        return [], None
    since = {"first": last_row + 1, "last": get_number(connection, "rolled_up_to")}
    among = {"users": list({key[1] for key in keys}), "first_day": keys[0][0]}
    for row in connection.execute(_ROLLED_UP_SINCE, since | among | {"last_day": keys[-1][0]}):
        if known := sums.get(row[:size]):
            sums[row[:size]] = tuple(map(operator.sub, known, row[size:]))
    found = [_earlier(key, amounts) for key, amounts in sums.items() if any(amounts)]
    return found, list(keys[-1]) if len(keys) == MAX_GROUPS else None


def _earlier(key: tuple[Any, ...], amounts: tuple[int, ...]) -> Usage:
    day, user, model, _, plan, owner, generation, owner_generation = key
    payers = payers_of(user, generation, owner, owner_generation, None)
    return Usage(day, payers, model, Sums(*amounts), plan=plan)


def _usage(group: Row[*tuple[Any, ...]]) -> Usage:
    day, *who, model, tags, currency, packs, count = group[: len(_ALIKE) + 1]
    *summed, cost, amount = group[len(_ALIKE) + 1 :]
    draws = [Draw(d.account, d.pack, d.usd * count, d.tokens * count) for d in draws_of(packs)]
    usd, tokens = sum(draw.usd for draw in draws), sum(draw.tokens for draw in draws)
    pack_amount = amount * usd // cost if cost else 0
    sums = Sums._make((*summed, cost, usd, tokens, amount, pack_amount))
    return Usage(day, payers_of(*who), model, sums, tags or "", currency or "", draws)
