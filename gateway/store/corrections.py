"""Correcting the ledger when a call's final row arrives after another row was written for it.

The first row stays as it is. A correction holds the difference, so sums over both are right. Its
step is the call's step negated, so the ledger's unique index admits one correction for each call.
"""

import logging
from collections.abc import Iterable
from operator import attrgetter

from msgspec import structs

from gateway.core.draws import draws_of, given_back, merged, packs_text
from gateway.core.periods import Calendar
from gateway.core.records import LedgerRow
from gateway.store.batch import Batch, LedgerWriter
from gateway.store.tables import AMOUNTS

_OUTCOME = attrgetter("status", "duration_ms", *AMOUNTS)

log = logging.getLogger(__name__)


async def commit_final(writer: LedgerWriter, batch: Batch, calendar: Calendar) -> list[LedgerRow]:
    """Commit rows that come from the process which ran their calls. It is safe to repeat.

    Gives the rows that this process is to report: those that it wrote now, and those of an earlier
    try whose acknowledgement was lost.
    """
    given = batch.rows
    await writer.commit(batch, calendar)
    # The calls that ended and got no new row, each with its final row if it used any tokens.
    ended: dict[str, LedgerRow | None] = dict.fromkeys(batch.finished)
    for row in given:
        ended[row.call_id] = row
        if row.id:
            del ended[row.call_id]
    if not ended:
        return batch.rows
    found = await writer.rows_of(list({call.rpartition(".")[0] for call in ended}))
    earlier = {(row.request_id, -row.step): row for row in found if row.is_correction}
    written, corrections = list(batch.rows), Batch()
    for first in (row for row in found if row.call_id in ended):
        final = ended[first.call_id] or structs.replace(
            first, status="error", estimated=False, **dict.fromkeys(AMOUNTS, 0)
        )
        is_checkpoint = first.status == "interrupted" and _OUTCOME(first) != _OUTCOME(final)
        if not is_checkpoint:
            written.append(first)
        if correction := earlier.get((first.request_id, first.step)):
            written.append(correction)
        elif is_checkpoint or first.status != final.status:  # the second: an answer was withheld
            difference = {name: getattr(final, name) - getattr(first, name) for name in AMOUNTS}
            less = -difference["cost"], -difference["counted_tokens"]
            packs = packs_text(given_back(draws_of(first.packs), *less))
            corrections.rows.append(
                structs.replace(final, step=-final.step, packs=packs, **difference)
            )
    if corrections.rows:
        await writer.commit(corrections, calendar)
        log.warning("Corrected the ledger for %d calls.", len(corrections.rows))
    return written + corrections.rows


def merge_corrections(rows: Iterable[LedgerRow]) -> list[LedgerRow]:
    """One row for each call. `rows` are in the order of their ids, and a call keeps its first."""
    calls: dict[tuple[str, int], LedgerRow] = {}
    for row in rows:
        key = row.request_id, abs(row.step)
        if first := calls.get(key):
            sums = {name: getattr(first, name) + getattr(row, name) for name in AMOUNTS}
            packs = packs_text(merged(draws_of(first.packs) + draws_of(row.packs)))
            row = structs.replace(row, step=first.step, id=first.id, packs=packs, **sums)
        calls[key] = row
    return list(calls.values())
