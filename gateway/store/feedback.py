"""Clients' scores for answers on fitted routes, and what this process has learnt from them."""

import time
from collections import defaultdict
from collections.abc import Collection, Mapping

from sqlalchemy import ColumnElement, Connection, delete, func, select, update

from gateway.core.shares import Consumer
from gateway.core.turns import Turns
from gateway.routing.fit.feedback import Rated, Shifts, learn
from gateway.store.database import Database
from gateway.store.properties import get_number, set_property
from gateway.store.sql import upsert
from gateway.store.tables import FeedbackRecord, feedback

REFRESH_SECONDS = 1
KEPT_SECONDS = 30 * 86_400
MAX_FOR_TENANT, MAX_IN_ALL = 2_000, 20_000

_REST = 20  # learning waits this many times as long as it computed, so it costs requests little


class FeedbackStore:
    """Keeps a bounded number of scores. Every process learns from all of them."""

    def __init__(self, database: Database) -> None:
        self.shifts: Mapping[str, Shifts] = {}  # by the id of a fit
        self._database = database
        self._writes = Turns()
        self._revision = 0
        self._rest_until = 0.0

    async def put(self, record: FeedbackRecord, consumer: Consumer) -> None:
        def write(connection: Connection) -> None:
            upsert(connection, [record])
            _keep_newest(connection, record.tenant, MAX_FOR_TENANT)
            _mark_changed(connection)

        async with self._writes.take(consumer):
            await self._database.write(write)

    async def rescore(self, request_id: str, account: str, score: float, by: Consumer) -> bool:
        """False if this account has no score for the request."""
        theirs = (feedback.c.request_id == request_id) & _of_account(account)

        def write(connection: Connection) -> bool:
            changed = connection.execute(update(feedback).where(theirs).values(score=score))
            if changed.rowcount:
                _mark_changed(connection)
            return bool(changed.rowcount)

        async with self._writes.take(by):
            return await self._database.write(write)

    async def erase(self, account: str) -> None:
        await self._database.write(lambda connection: _delete(connection, _of_account(account)))

    async def count(self, fit: str) -> int:
        query = select(func.count()).where(feedback.c.fit == fit)
        return await self._database.read(lambda connection: connection.execute(query).scalar_one())

    async def refresh(self, fits: Collection[str]) -> None:
        """`fits` are those in force. While there are none, the database is not read."""

        def query(connection: Connection) -> tuple[int, Mapping[str, Shifts], float]:
            revision, began = get_number(connection, "feedback_revision"), time.thread_time()
            shifts = self.shifts if revision == self._revision else _learnt(connection)
            return revision, shifts, time.thread_time() - began

        if fits and time.monotonic() >= self._rest_until:
            self._revision, self.shifts, took = await self._database.read(query)
            self._rest_until = time.monotonic() + _REST * took

    async def sweep(self) -> None:
        """Past the bound on all, those who have the most scores lose their oldest."""
        expired = feedback.c.created_at < time.time() - KEPT_SECONDS
        held = select(feedback.c.tenant, func.count()).group_by(feedback.c.tenant)

        def is_due(connection: Connection) -> bool:
            count, oldest = connection.execute(
                select(func.count(), func.min(feedback.c.created_at))
            ).one()
            return bool(count and (count > MAX_IN_ALL or oldest < time.time() - KEPT_SECONDS))

        def write(connection: Connection) -> None:
            _delete(connection, expired)
            counts: dict[str, int] = dict(connection.execute(held).all())
            most = _level(counts.values())
            for tenant in (tenant for tenant, count in counts.items() if count > most):
                _keep_newest(connection, tenant, most)
            # There may be more tenants than room, and then the oldest of their single scores go.
            newest = select(feedback.c.request_id).order_by(feedback.c.request_id.desc())
            _delete(connection, feedback.c.request_id.in_(newest.offset(MAX_IN_ALL)))
            _mark_changed(connection)

        if await self._database.read(is_due):
            await self._database.write(write)


def _level(counts: Collection[int]) -> int:
    """The most that a tenant may keep, for all to fit."""
    room, left = MAX_IN_ALL, len(counts)
    for count in sorted(counts):
        if count * left > room:
            return max(room // left, 1)
        room, left = room - count, left - 1
    return MAX_FOR_TENANT


def _learnt(connection: Connection) -> dict[str, Shifts]:
    kinds = feedback.c["fit", "kind", "opening", "model", "tenant"]
    sums = select(*kinds, func.count(), func.sum(feedback.c.score - feedback.c.predicted))
    by_fit = defaultdict(list)
    for fit, *rated in connection.execute(sums.group_by(*kinds)):
        by_fit[fit].append(Rated(*rated))
    return {fit: learn(rated) for fit, rated in by_fit.items()}


def _of_account(account: str) -> ColumnElement[bool]:
    return (feedback.c.user == account) | (feedback.c.tenant == account)


def _keep_newest(connection: Connection, tenant: str, most: int) -> None:
    ids = feedback.c.request_id  # they begin with the time
    older = select(ids).where(feedback.c.tenant == tenant).order_by(ids.desc()).offset(most)
    connection.execute(delete(feedback).where(ids.in_(older)))


def _delete(connection: Connection, chosen: ColumnElement[bool]) -> None:
    if connection.execute(delete(feedback).where(chosen)).rowcount:
        _mark_changed(connection)


def _mark_changed(connection: Connection) -> None:
    set_property(connection, "feedback_revision", get_number(connection, "feedback_revision") + 1)
