"""Counters in Redis, shared by every node.

Redis follows the ledger. It counts rows in the order of their ids, and releases a row's
reservation in the same step. So a row counts once whichever node sends it, and any node can send
the rows of one that died after its commit. An `interrupted` row may yet be corrected, so its
reservation stays until its node releases it or is removed.

Reservations are not in the ledger, so each node remembers its own. After a connection failure it
joins again, which replaces its reservations in Redis and cancels its commands still in transit.
A Redis that has lost its state grants nothing until every member has joined.
"""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

from msgspec import msgpack

from gateway.core.errors import StoreUnavailable
from gateway.core.periods import Period
from gateway.core.records import LedgerRow
from gateway.quota.counters import Account, Check, CheckResult, Load, Periods, Reservation
from gateway.store.shared import wire
from gateway.store.shared.address import Address
from gateway.store.shared.run_id import run_id
from gateway.store.shared.script import Script

TIMEOUT_SECONDS = 3
REBUILD_SECONDS = 3  # how long a request waits for the nodes to join
REBUILDING = "its counters are being rebuilt"

_PAUSE_SECONDS = 0.05

RowsAfter = Callable[[int], Awaitable[list[LedgerRow]]]

log = logging.getLogger(__name__)


class RedisCounters:
    """One node's client of the shared counters."""

    def __init__(self, address: Address, key: str, node: str, load: Load, rows: RowsAfter) -> None:
        self.cursor: int | None = None  # as the last sync found it; None while nothing is granted
        self._script = Script(address, "counters.lua", key, TIMEOUT_SECONDS, run_id)
        self._node = node
        self._load = load
        self._rows_after = rows
        self._reservations: dict[str, Reservation] = {}  # all that Redis has or may have of ours
        self._ended: set[str] = set()  # those whose calls are over
        self._loading: dict[tuple[Account, Period | None], asyncio.Task[None]] = {}
        self._token = 0
        # The connection's count of failures at the last join, and at the last answered join.
        self._joined_after = self._verified_after = -1

    @property
    def has_reservations(self) -> bool:
        return len(self._reservations) > len(self._ended)

    @property
    def connected(self) -> bool:
        return bool(self._script.server)

    @property
    def ended(self) -> frozenset[str]:
        return frozenset(self._ended)

    async def reserve(
        self, reservation: Reservation, checks: Sequence[Check], periods: Periods
    ) -> CheckResult:
        return await self._check(reservation, checks, periods)

    async def peek(self, checks: Sequence[Check], periods: Periods) -> CheckResult:
        return await self._check(None, checks, periods)

    async def settle(
        self, settled: Sequence[tuple[Reservation, LedgerRow | None]], periods: Periods
    ) -> None:
        rows = [row for _, row in settled if row and row.id]
        released = [reservation.id for reservation, row in settled if row is None or row.id]
        # What is not confirmed below, such as a row that the ledger had before, waits for `sync`.
        self._ended.update(each.id for each, _ in settled if each.id in self._reservations)
        token, after = self._token, rows[0].id - 1 if rows else 0
        try:
            while self._joined:
                reply = await self._count(after, rows, released, periods)
                if not reply["gap"]:
                    return self._discard(released, token)
                await self._catch_up(reply["cursor"], after, periods)
        except StoreUnavailable as error:
            log.warning("Settled calls will be counted later. %s", error)

    async def connect(self) -> None:
        await self._call("ping")

    async def renew(self) -> None:
        await self._call("renew")

    async def sync(
        self, members: dict[str, bool], last_id: int, lease: float, periods: Periods
    ) -> list[str] | None:
        """Count the ledger up to `last_id`, and give the nodes that Redis has heard from lately.

        `members` says which nodes may have reservations. None means that this node has only now
        joined, and that both must be read again.
        """
        afresh = last_id < (self.cursor or 0)
        if afresh:
            log.warning("The ledger is shorter than it was, so the counters are rebuilt.")
        cluster = {"members": members, "last_id": last_id, "lease": lease}
        reply = None
        if self._joined and not afresh:
            reply = await self._call("sync", generation=secrets.token_hex(6), **cluster)
        if not reply:
            await self._join(afresh)
            return None
        self.cursor = reply.get("cursor")
        await self._catch_up(self.cursor, last_id, periods)
        alive: list[str] = reply["alive"]
        return alive

    async def release(self, ended: frozenset[str], periods: Periods) -> None:
        """Release reservations that ended before the last sync's `last_id` was read."""
        if ids := list(ended & self._ended):
            token = self._token
            await self._count(0, [], ids, periods)
            self._discard(self._ended.intersection(ids), token)

    async def close(self) -> None:
        await self._script.close()

    @property
    def _joined(self) -> bool:
        return self._joined_after == self._script.failures

    async def _call(self, operation: str, **fields: object) -> Any:
        message = msgpack.encode({"node": self._node, "token": self._token, **fields})
        return msgpack.decode(await self._script.call(operation, message))

    async def _join(self, afresh: bool) -> None:
        while not self.connected:
            await self.connect()
        self.cursor, self._token = None, self._token + 1
        self._joined_after = failures = self._script.failures
        reservations = [wire.reservation(each, self._node) for each in self._reservations.values()]
        # Once for each connection. Nodes with different Redis users name the same run differently,
        # and would otherwise reset each other's counters for ever.
        verify = self._verified_after != failures
        server = self._script.server
        await self._call("join", server=server, verify=verify, afresh=afresh, holds=reservations)
        self._verified_after = failures

    async def _check(
        self, reservation: Reservation | None, checks: Sequence[Check], periods: Periods
    ) -> CheckResult:
        fields = {"checks": [wire.check(c) for c in checks], "periods": wire.periods(periods)}
        for _ in range(round(REBUILD_SECONDS / _PAUSE_SECONDS)):
            reply = await self._check_once(reservation, fields) if self._joined else {}
            if "used" in reply:
                used = [(wire.amount(spent), wire.amount(other)) for spent, other in reply["used"]]
                return CheckResult(reply["granted"], used)
            if "absent" in reply:
                absent = (checks[at - 1] for at in reply["absent"])
                for account, period in {(check.account, check.period) for check in absent}:
                    await self._install(account, period, periods)
            elif self.connected:
                await asyncio.sleep(_PAUSE_SECONDS)
            else:
                raise StoreUnavailable("Redis does not answer")
        raise StoreUnavailable(REBUILDING)

    async def _check_once(self, reservation: Reservation | None, fields: wire.Message) -> Any:
        if reservation is None:
            return await self._call("reserve", **fields)
        token = self._token
        self._reservations[reservation.id] = reservation
        self._ended.discard(reservation.id)
        try:
            reply = await self._call(
                "reserve", hold=wire.reservation(reservation, self._node), **fields
            )
        except BaseException:  # cancelled or cut off, and perhaps granted
            self._ended.add(reservation.id)
            raise
        if not (reply and reply.get("granted")):
            self._ended.add(reservation.id)
            self._discard([reservation.id], token)
        return reply

    def _discard(self, ids: Iterable[str], token: int) -> None:
        if token == self._token:  # else joining has put them back meanwhile
            for call_id in ids:
                self._reservations.pop(call_id, None)
                self._ended.discard(call_id)

    async def _install(self, account: Account, period: Period | None, periods: Periods) -> None:
        meter = account, period
        if period:
            periods = periods | {"period": period}

        async def load() -> None:
            try:
                token = self._token  # a load from before a rebuild may lack newer rows
                totals = await self._load(account, periods)
                await self._call("install", token=token, **wire.totals(account, totals, periods))
            finally:
                del self._loading[meter]

        if meter not in self._loading:
            self._loading[meter] = asyncio.create_task(load())
        await asyncio.shield(self._loading[meter])

    async def _count(
        self, after: int, rows: list[LedgerRow], released: list[str], periods: Periods
    ) -> Any:
        work = {"rows": [wire.row(row) for row in rows], "released": released}
        return await self._call("count", after=after, periods=wire.periods(periods), **work)

    async def _catch_up(self, cursor: int | None, last_id: int, periods: Periods) -> None:
        while cursor is not None and cursor < last_id:
            if not (rows := await self._rows_after(cursor)):
                raise StoreUnavailable(f"the ledger has lost its rows after {cursor}")
            if rows[0].id > cursor + 1:
                log.warning("Retention has deleted uncounted rows, so the counters are rebuilt.")
                return await self._join(afresh=True)
            cursor = (await self._count(cursor, rows, [], periods)).get("cursor")
