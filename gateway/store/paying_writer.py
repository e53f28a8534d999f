"""A ledger writer that decides what packs pay, once and in the ledger's order.

The decision is made outside the ledger's lock, and committed on the premise that no row which this
process has not seen would change it. That fails only as a limit or a pack runs out, or for a row
that is there already. It then reads what it missed, and decides again.
"""

import time
from collections.abc import Callable

from gateway.config.snapshot import Snapshot
from gateway.core.periods import Calendar
from gateway.core.records import LedgerRow
from gateway.quota.paying import Payer, decide, known_of
from gateway.store.batch import Batch, LedgerWriter, Margin, Outdated, Premise
from gateway.store.purses import Purses


class PayingWriter:
    """Every row passes through it, since each may use up a limit that a pack pays past."""

    def __init__(
        self, writer: LedgerWriter, purses: Purses, snapshot: Callable[[], Snapshot]
    ) -> None:
        self._writer = writer
        self._purses = purses
        self._snapshot = snapshot

    async def commit(self, batch: Batch, calendar: Calendar) -> None:
        while True:
            for row in batch.rows:
                if row.packs_known:
                    await self._decide(batch)
                    break
            try:
                await self._writer.commit(batch, calendar)
                return self._purses.count(batch.rows)
            except Outdated:
                batch.rows, batch.premise = await self._new_among(batch.rows), None
                await self._purses.catch_up()

    async def rows_of(self, request_ids: list[str]) -> list[LedgerRow]:
        return await self._writer.rows_of(request_ids)

    def close(self) -> None:
        self._writer.close()

    async def _decide(self, batch: Batch) -> None:
        snapshot = self._snapshot()
        accounts: set[str] = set()
        for row in batch.rows:
            if row.packs_known:
                accounts.update(known_of(row.packs_known))
        packs, payers, margins = snapshot.packs, {}, []  # a user who has been deleted has no packs
        purses = await self._purses.of(accounts & packs.keys(), snapshot, time.time())
        for account, purse in purses.items():
            payers[account] = Payer(purse, packs[account])
        decide(batch.rows, payers)
        for account, payer in payers.items():
            margins.append(Margin(account, payer.margins["usd"], payer.margins["tokens"]))
        batch.premise = Premise(self._purses.last_id, margins)

    async def _new_among(self, rows: list[LedgerRow]) -> list[LedgerRow]:
        found = await self._writer.rows_of(list({row.request_id for row in rows}))
        written = {row.call_id for row in found}
        return list({row.call_id: row for row in rows if row.call_id not in written}.values())
