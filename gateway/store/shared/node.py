"""One process as a member of the cluster.

Five times a second it renews its lease, applies changes to the configuration, brings Redis and the
purses up to date with the ledger, and settles the calls of members that have died.
It relies on no notification.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from gateway.core.errors import StoreUnavailable
from gateway.core.records import LedgerRow
from gateway.store.batch import PAGE, Batch
from gateway.store.config_store import ConfigStore
from gateway.store.paying_writer import PayingWriter
from gateway.store.purses import Purses
from gateway.store.shared.counters import REBUILD_SECONDS, REBUILDING, RedisCounters
from gateway.store.shared.members import ClusterState, Members
from gateway.store.shared.writer import PostgresWriter

POLL_SECONDS = 0.2
STALL_LEASES = 10  # for how long a silent node that is still connected keeps its reservations
TRUST_SECONDS = 5  # for how long keys are accepted without an answer from Postgres

_NO_POSTGRES = "Postgres does not answer"
_NO_REDIS = "Redis does not answer"

log = logging.getLogger(__name__)


class Node:
    """The polling loop that keeps one process in step with the cluster."""

    def __init__(
        self,
        members: Members,
        counters: RedisCounters,
        writer: PostgresWriter,
        purses: Purses,
        config_store: ConfigStore,
        lease: float,
    ) -> None:
        self._members = members
        self._counters = counters
        self._writer = writer
        self._purses = purses
        self._paying = PayingWriter(writer, purses, lambda: config_store.snapshot)
        self._config_store = config_store
        self._lease = lease
        self._unavailable: str | None = None
        self._distrust: asyncio.TimerHandle | None = None
        self._refresh: asyncio.Task[None] | None = None
        self._settling: asyncio.Task[None] | None = None
        self._last_poll = self._steady_since = self._last_open = self._heard = float("-inf")

    def unavailable_reason(self) -> str | None:
        return self._unavailable or (None if self._config_store.trusted else _NO_POSTGRES)

    async def join(self, notify_observers: Callable[[list[LedgerRow]], None]) -> None:
        """`notify_observers` is told of the rows that this node settles for dead ones."""
        self._notify_observers = notify_observers
        await self._counters.connect()
        while await self._poll():
            pass
        self._config_store.wait_for_nodes = self._wait_for_nodes

    async def run(self) -> None:
        while True:
            try:
                if await self._poll():
                    continue
            except StoreUnavailable as error:
                self._report(_NO_REDIS if str(error).startswith("Redis") else _NO_POSTGRES, error)
                if self._counters.connected:  # so that running calls keep their reservations
                    with suppress(StoreUnavailable):
                        await self._counters.renew()
            except Exception:
                log.exception("Keeping up with the cluster failed, and will be tried again.")
            await asyncio.sleep(POLL_SECONDS)

    async def leave(self) -> None:
        """With calls unsettled it stays a member, so that the others settle them."""
        if self._distrust:
            self._distrust.cancel()
        for task in filter(None, (self._refresh, self._settling)):
            task.cancel()
        if self._counters.has_reservations or self.unavailable_reason() == _NO_POSTGRES:
            return
        try:
            await self._members.remove(self._members.node, 0, 0)
        except StoreUnavailable as error:
            log.warning("This node stays a member until its lease ends. %s", error)

    async def _poll(self) -> bool:
        """True if the next poll should follow at once."""
        counters, config_store = self._counters, self._config_store
        began, ended = time.monotonic(), counters.ended
        # A node that is cut off from Redis with no reservations must not delay the others.
        counting = counters.connected or counters.has_reservations
        cluster = await self._members.heartbeat(config_store.revision, counting)
        changed = await self._apply_changes(cluster.revision, began)
        if not counting:
            await counters.connect()
            return True
        periods = config_store.snapshot.calendar.periods(time.time())
        alive = await counters.sync(cluster.counting, cluster.last_id, self._lease, periods)
        if alive is None:
            return True
        await counters.release(ended, periods)
        if counters.cursor is not None:
            self._last_open = began
        self._report(REBUILDING if began - self._last_open > REBUILD_SECONDS else None)
        await self._purses.follow(cluster.last_id)
        await self._settle_dead_nodes(cluster, alive)
        return changed  # the next heartbeat tells the other nodes that the change is in force

    async def _apply_changes(self, revision: int, began: float) -> bool:
        """Apply changes. That can queue behind slow reports, and the lease must not wait."""

        async def refresh() -> None:
            await self._config_store.refresh()
            self._trust_from(began)

        if not (behind := revision > self._config_store.revision):
            self._trust_from(began)
        elif self._refresh is None:
            self._refresh = asyncio.create_task(refresh())
        if self._refresh:
            for task in (await asyncio.wait([self._refresh], timeout=POLL_SECONDS))[0]:
                self._refresh = None
                task.result()
        return behind

    def _trust_from(self, moment: float) -> None:
        if self._distrust:
            self._distrust.cancel()
        self._heard = max(self._heard, moment)
        left = self._heard + TRUST_SECONDS - time.monotonic()
        self._config_store.trust(left > 0)
        self._distrust = asyncio.get_running_loop().call_later(
            left, self._config_store.trust, False
        )

    def _report(self, cause: str | None, detail: object = "") -> None:
        if cause and cause != self._unavailable:
            log.error("New calls are refused: %s. %s", cause, detail)
        elif self._unavailable and not cause:
            log.warning("New calls are taken again.")
        self._unavailable = cause

    async def _settle_dead_nodes(self, cluster: ClusterState, alive: list[str]) -> None:
        # After an outage every heartbeat is old, so silence counts only since polling resumed.
        now = time.monotonic()
        if now - self._last_poll > self._lease / 2:
            self._steady_since = now
        self._last_poll = now
        dead = {
            node: cluster.counting[node]
            for node, silent in cluster.silent.items()
            if min(silent, now - self._steady_since) > self._lease and node not in alive
        }
        # Their rows may need many purses loaded, and the lease must not wait for that.
        if dead and self._settling is None:
            self._settling = asyncio.create_task(self._settle(dead))
        if self._settling:
            for task in (await asyncio.wait([self._settling], timeout=POLL_SECONDS))[0]:
                self._settling = None
                task.result()

    async def _settle(self, dead: dict[str, bool]) -> None:
        for node, counting in dead.items():
            batch = Batch.settling(await self._writer.checkpoints_of(node, PAGE))
            await self._paying.commit(batch, self._config_store.snapshot.calendar)
            self._notify_observers(batch.rows)
            if batch.rows or counting:
                log.warning("Node %s is gone. Settled %d of its calls.", node, len(batch.rows))
            # A node that has only stalled will correct its estimates, and needs the room.
            await self._members.remove(node, self._lease, self._lease * STALL_LEASES)

    async def _wait_for_nodes(self, revision: int) -> None:
        """Wait until every other node has a revision in force, or has stopped accepting keys."""
        give_up = time.monotonic() + TRUST_SECONDS
        while time.monotonic() < give_up:
            with suppress(StoreUnavailable):
                if not await self._members.any_behind(revision, TRUST_SECONDS):
                    return
            await asyncio.sleep(POLL_SECONDS / 10)
