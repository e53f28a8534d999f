"""What plans covered in other currencies: totals by day, and the ledger's rows since.

A limit that is written in a currency counts these amounts, so each row keeps the rate of its time.
"""

from collections import defaultdict
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from gateway.core.account_ids import payers_of
from gateway.core.draws import draws_of
from gateway.core.money import NANO
from gateway.core.periods import Calendar
from gateway.quota.purse import Covered, covered_part
from gateway.store.selection import ids_not_rolled_up
from gateway.store.sql import add_rows
from gateway.store.tables import currency_totals, ledger


class Charged(NamedTuple):
    """A key of the totals."""

    account: str
    day: str
    currency: str
    model: str
    tier: str  # empty for a user's own model


Sums = dict[Charged, Covered]

_ROWS = select(
    *ledger.c["user", "generation", "owner", "owner_generation", "ancestors"],
    *ledger.c["day", "clock_at", "currency", "model", "tier", "packs", "cost", "currency_cost"],
).where(ledger.c.id.between(bindparam("first"), bindparam("last")), ledger.c.currency.is_not(None))
_SINCE = select(currency_totals).where(
    currency_totals.c.account == bindparam("account"), currency_totals.c.day >= bindparam("day")
)


def sums_of(connection: Connection, ids: range, calendar: Calendar) -> Sums:
    """Of some rows of the ledger, for each account that they count against."""
    sums: Sums = defaultdict(Covered)
    found = connection.execute(_ROWS, {"first": ids.start, "last": ids.stop - 1}).all()
    for *who, day, clock_at, currency, model, tier, packs, cost, amount in found:
        counted_on = calendar.day(clock_at / 1e6).isoformat() if clock_at else day
        draws = draws_of(packs)
        for account in payers_of(*who):
            paid = sum(draw.usd for draw in draws if draw.account == account)
            key = Charged(account, counted_on, currency, model, tier or "")
            sums[key] = sums[key].plus(covered_part(cost, amount, paid))
    return sums


def add_to_totals(connection: Connection, sums: Sums) -> None:
    names = currency_totals.columns.keys()
    rows = [
        dict(zip(names, (*key, cost, *divmod(amount, NANO)), strict=True))
        for key, (cost, amount) in sums.items()
    ]
    add_rows(connection, currency_totals, rows)


def charges(
    connection: Connection, account: str, day: str, calendar: Calendar
) -> list[tuple[Charged, Covered]]:
    """At least those from a day on."""
    kept = connection.execute(_SINCE, {"account": account, "day": day}).all()
    recent = sums_of(connection, ids_not_rolled_up(connection), calendar)
    return [
        *((Charged(*key), Covered(cost, units * NANO + rest)) for *key, cost, units, rest in kept),
        *((key, covered) for key, covered in recent.items() if key.account == account),
    ]
