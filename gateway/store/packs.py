"""What packs have paid: totals by day, which outlast retention, and the ledger's rows since."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, select

from gateway.core.draws import draws_of
from gateway.core.periods import Calendar
from gateway.store.selection import ids_not_rolled_up
from gateway.store.sql import add_rows, sum_of
from gateway.store.tables import ledger, pack_totals


class Paid(NamedTuple):
    """A key of the totals."""

    account: str
    pack: str
    unit: str
    day: str
    model: str
    tier: str  # empty for a user's own model


_ROWS = select(*ledger.c["packs", "day", "clock_at", "model", "tier"]).where(
    ledger.c.id.between(bindparam("first"), bindparam("last")), ledger.c.packs.is_not(None)
)
_AMOUNT = sum_of(pack_totals, "amount")
_OF_ACCOUNT = pack_totals.c.account == bindparam("account")
_BY_PACK = select(pack_totals.c.pack, _AMOUNT).where(_OF_ACCOUNT).group_by(pack_totals.c.pack)
_SINCE = select(pack_totals).where(_OF_ACCOUNT, pack_totals.c.day >= bindparam("day"))
_KINDS = pack_totals.c["pack", "unit", "model", "tier"]
_BEFORE = (
    select(*_KINDS, _AMOUNT)
    .where(_OF_ACCOUNT, pack_totals.c.day < bindparam("day"))
    .group_by(*_KINDS)
)


def sums_of(connection: Connection, ids: range, calendar: Calendar) -> Counter[Paid]:
    """What packs paid in some rows of the ledger, each in its own unit."""
    sums: Counter[Paid] = Counter()
    found = connection.execute(_ROWS, {"first": ids.start, "last": ids.stop - 1}).all()
    for packs, day, clock_at, model, tier in found:
        counted_on = calendar.day(clock_at / 1e6).isoformat() if clock_at else day
        for draw in draws_of(packs):
            unit = "usd" if draw.usd else "tokens"
            sums[Paid(draw.account, draw.pack, unit, counted_on, model, tier or "")] += draw.amount
    return sums


def add_to_totals(connection: Connection, sums: Counter[Paid]) -> None:
    rows: list[dict[str, Any]] = [key._asdict() | {"amount": n} for key, n in sums.items()]
    add_rows(connection, pack_totals, rows)


def used_by_pack(connection: Connection, account: str, calendar: Calendar) -> Counter[str]:
    """By the pack's id, in nano-dollars or tokens."""
    used: Counter[str] = Counter()
    for pack, amount in connection.execute(_BY_PACK, {"account": account}).all():
        used[pack] = amount
    for paid, amount in _recent(connection, account, calendar):
        used[paid.pack] += amount
    return used


def payments(
    connection: Connection, account: str, day: str, calendar: Calendar
) -> list[tuple[Paid, int]]:
    """All that an account's packs have paid. Those before `day` may have no day."""
    values = {"account": account, "day": day}
    old = connection.execute(_BEFORE, values).all()
    return [
        *((Paid(account, r.pack, r.unit, "", r.model, r.tier), r.amount) for r in old),
        *((Paid(*key), amount) for *key, amount in connection.execute(_SINCE, values).all()),
        *_recent(connection, account, calendar),
    ]


def _recent(connection: Connection, account: str, calendar: Calendar) -> Iterator[tuple[Paid, int]]:
    sums = sums_of(connection, ids_not_rolled_up(connection), calendar)
    return ((paid, amount) for paid, amount in sums.items() if paid.account == account)
