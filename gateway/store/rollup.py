"""Adding new ledger rows to the totals of days and to the overview's tallies, once each."""

from collections import Counter
from functools import partial
from typing import Any

from sqlalchemy import Connection, Row, bindparam, func, literal_column, select

from gateway.config.routes import Route
from gateway.config.snapshot import Snapshot
from gateway.core.prices import charge
from gateway.store import account_spend, currency_totals, member_totals, packs, tallies
from gateway.store.database import Database
from gateway.store.properties import get_number, set_property
from gateway.store.selection import ids_not_rolled_up
from gateway.store.sql import add_sums, measures, sum_of
from gateway.store.tables import GENERATIONS, GROUPED, ledger, totals

MAX_ROWS = 2_000  # in one transaction, so that the ledger's writer never waits long
BASELINE = (
    "the same tokens on the cheapest model in the top tier that the route has and the plan allows"
    " (an answer from that tier counts at what it cost)"
)

_NOT_TEXT = (
    *("embedding", "image_generation", "image_edit", "rerank", "moderation"),
    *("transcription", "audio_translation", "speech"),
)
_TALLIED = ("input_tokens", "output_tokens", "cost", "provider_cost")

_NEW = ledger.c.id.between(bindparam("first"), bindparam("last"))
_DAILY = (
    select(*ledger.c[GROUPED], func.coalesce(ledger.c.owner, ""), *ledger.c[GENERATIONS])
    .add_columns(*measures(ledger))
    .where(_NEW)
    .group_by(*ledger.c[GROUPED], ledger.c.owner, *ledger.c[GENERATIONS])
)
_KINDS = (
    (ledger.c.created_at // literal_column("60000000", ledger.c.id.type)).label("minute"),
    *ledger.c["model", "plan", "requested_model", "own_key", "task", "purpose", "status"],
)
_BY_MINUTE = (
    select(*_KINDS, *(sum_of(ledger, name) for name in (*_TALLIED, "cached_tokens")))
    .where(_NEW)
    .group_by(*_KINDS)
)


async def roll_up(database: Database, snapshot: Snapshot) -> None:
    """Catch up with the ledger as it is now."""
    await account_spend.roll_up(database, snapshot.calendar)
    while ids := await database.read(_next_ids):
        # Outside the write, so that the database is not locked while Python works.
        tallied = await database.read(partial(_tallied, ids=ids, snapshot=snapshot))
        paid = await database.read(partial(packs.sums_of, ids=ids, calendar=snapshot.calendar))
        charged = await database.read(
            partial(currency_totals.sums_of, ids=ids, calendar=snapshot.calendar)
        )
        await database.write(partial(_add, ids=ids, tallied=tallied, paid=paid, charged=charged))
        if len(ids) < MAX_ROWS:
            return


def _next_ids(connection: Connection) -> range:
    return ids_not_rolled_up(connection)[:MAX_ROWS]


def _add(
    connection: Connection,
    ids: range,
    tallied: tallies.Rows,
    paid: Counter[packs.Paid],
    charged: currency_totals.Sums,
) -> None:
    if get_number(connection, "rolled_up_to") + 1 == ids[0]:  # else another worker has done it
        add_sums(connection, totals, _DAILY, {"first": ids[0], "last": ids[-1]})
        member_totals.add(connection, ids[0], ids[-1])
        tallies.add(connection, tallied)
        packs.add_to_totals(connection, paid)
        currency_totals.add_to_totals(connection, charged)
        set_property(connection, "rolled_up_to", ids[-1])


def _tallied(connection: Connection, ids: range, snapshot: Snapshot) -> tallies.Rows:
    counts: tallies.Counts = Counter()
    for row in connection.execute(_BY_MINUTE, {"first": ids[0], "last": ids[-1]}).all():
        values = {name: getattr(row, name) for name in _TALLIED}
        if (baseline := _baseline(row, snapshot)) is not None:
            values |= {"baseline": baseline, "routed": row.provider_cost}
        model = tallies.OWN if row.own_key else row.model
        counts.update({(row.minute * 60, name, model, row.plan): n for name, n in values.items()})
    return tallies.rows_of(counts, snapshot.calendar.zone)


def _baseline(row: Row[*tuple[Any, ...]], snapshot: Snapshot) -> int | None:
    """None for calls that no route chose a text model for."""
    named, used = snapshot.names.resolve(row.requested_model), snapshot.models.get(row.model)
    route = named and named.target
    if not isinstance(route, Route) or used is None or row.own_key or row.task in _NOT_TEXT:
        return None
    if row.purpose == "judge":
        return 0  # routing's own cost
    plan = snapshot.plans.get(row.plan)
    allowed = [
        model
        for model in route.models
        if "text" in model.facts.output and (plan is None or model.rank <= plan.max_rank)
    ]
    top = max((model.rank for model in allowed), default=0)
    if used.rank >= top or row.purpose != "answer" or row.status == "error":
        return int(row.provider_cost)
    cards = (
        model.price_schedule.rate_card(row.minute * 60) for model in allowed if model.rank == top
    )
    return min(
        charge(
            (row.input_tokens - row.cached_tokens) * each.input
            + row.cached_tokens * each.cached_input
            + row.output_tokens * each.output
        )
        for each in (rate_card.prices(0) for rate_card in cards)
    )
