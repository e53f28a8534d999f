"""The ledger's money and tokens as tallies, with what routed requests would else have cost."""

from collections import Counter
from functools import partial
from typing import Any

from sqlalchemy import Connection, Row, literal_column, select

from gateway.config.snapshot import Snapshot
from gateway.core.tariff import charge
from gateway.store import tallies
from gateway.store.database import Database, get_fact, set_fact
from gateway.store.ledger import ROLL_UP_ROWS, last_id, sum_of
from gateway.store.tables import SUMMED, ledger

BASELINE = (
    "the same tokens on the cheapest model in the top tier that the route has and the plan allows"
)

_TALLIED = ("input_tokens", "output_tokens", "cost", "provider_cost")
_KINDS = ("model", "plan", "requested_model", "own_key", "task", "purpose", "status")
_NOT_TEXT = ("embedding", "image_generation")
_DONE = "tallied_up_to"


async def tally(database: Database, snapshot: Snapshot) -> None:
    """Catch up with the ledger as it is now."""
    while True:
        ids, counts = await database.read(partial(_untallied, snapshot=snapshot))
        if ids:
            await database.write(partial(_add, ids=ids, counts=counts, snapshot=snapshot))
        if len(ids) < ROLL_UP_ROWS:
            return


def _next_id(connection: Connection) -> int:
    return int(get_fact(connection, _DONE) or 0) + 1


def _untallied(connection: Connection, snapshot: Snapshot) -> tuple[range, tallies.Counts]:
    ids = range(_next_id(connection), last_id(connection) + 1)[:ROLL_UP_ROWS]
    minute = (ledger.c.created_at // literal_column("60000000", ledger.c.id.type)).label("minute")
    groups = [minute, *(ledger.c[name] for name in _KINDS)]
    summed = select(*groups, *(sum_of(ledger, name).label(name) for name in SUMMED))
    summed = summed.where(ledger.c.id >= ids.start, ledger.c.id < ids.stop).group_by(*groups)
    counts: tallies.Counts = Counter()
    for row in connection.execute(summed) if ids else ():
        values = {name: getattr(row, name) for name in _TALLIED}
        if (baseline := _baseline(row, snapshot)) is not None:
            values |= {"baseline": baseline, "routed": row.provider_cost}
        model = tallies.OWN if row.own_key else row.model
        counts.update({(row.minute * 60, name, model, row.plan): n for name, n in values.items()})
    return ids, counts


def _add(connection: Connection, ids: range, counts: tallies.Counts, snapshot: Snapshot) -> None:
    if _next_id(connection) == ids.start:  # else another worker has done it
        tallies.add(connection, counts, snapshot.calendar.zone)
        set_fact(connection, _DONE, ids[-1])


def _baseline(row: Row[*tuple[Any, ...]], snapshot: Snapshot) -> int | None:
    """None for calls that no route chose a text model for."""
    route, used = snapshot.routes.get(row.requested_model), snapshot.models.get(row.model)
    if route is None or used is None or row.own_key or row.task in _NOT_TEXT:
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
    cards = (model.tariff.card(row.minute * 60) for model in allowed if model.rank == top)
    return min(
        charge(
            (row.input_tokens - row.cached_tokens) * each.input
            + row.cached_tokens * each.cached_input
            + row.output_tokens * each.output
        )
        for each in (card.prices(0) for card in cards)
    )
