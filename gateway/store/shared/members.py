"""The list of nodes in Postgres, and the other values that each node polls for."""

import msgspec
from msgspec import Struct

from gateway.core.records import LedgerRow
from gateway.store.batch import PAGE
from gateway.store.shared.postgres import LoopConnection

# The server's clock, so that the nodes' own need not agree.
_NOW = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint"
# The server's clock can be set back, which must not make a dead node look alive.
_SILENCE = f"abs({_NOW} - seen_at)"
# A node holds this lock until its connection closes, which tells a stalled node from a dead one.
_CONNECTED = "hashtextextended(%(node)s, 0)"
_HEARTBEAT = f"""
SELECT pg_try_advisory_lock({_CONNECTED});
INSERT INTO nodes (id, seen_at, revision, counting)
VALUES (%(node)s, {_NOW}, %(revision)s, %(counting)s)
ON CONFLICT (id) DO UPDATE
SET seen_at = excluded.seen_at, revision = excluded.revision, counting = excluded.counting;
SELECT id, counting, {_SILENCE},
    (SELECT value FROM facts WHERE name = 'revision'), (SELECT max(id) FROM ledger)
FROM nodes
"""
_BEHIND = f"""
SELECT id FROM nodes WHERE id != %(node)s AND revision < %(revision)s AND {_SILENCE} < %(ms)s
"""
_REMOVE = f"""
UPDATE nodes SET counting = false WHERE id = %(node)s AND counting AND {_SILENCE} >= %(ms)s;
DELETE FROM nodes WHERE id = %(node)s AND {_SILENCE} >= %(ms)s
AND ({_SILENCE} >= %(connected_ms)s OR pg_try_advisory_xact_lock({_CONNECTED}))
AND NOT EXISTS (SELECT FROM holds WHERE node = %(node)s)
"""
_ROWS_AFTER = f"""
SELECT row_to_json(ledger)::text FROM ledger WHERE id > %(after)s ORDER BY id LIMIT {PAGE}
"""
_decode_row = msgspec.json.Decoder(LedgerRow).decode


class ClusterState(Struct):
    """The cluster at one moment."""

    counting: dict[str, bool]  # for each node, whether it may have reservations
    silent: dict[str, float]  # for each node, the seconds since its last heartbeat
    revision: int
    last_id: int


class Members:
    """One node's queries of the cluster's membership."""

    def __init__(self, connection: LoopConnection, node: str) -> None:
        self.node = node
        self._connection = connection

    async def heartbeat(self, revision: int, counting: bool) -> ClusterState:
        mine = {"node": self.node, "revision": revision, "counting": counting}
        rows = await self._connection.run(_HEARTBEAT, mine)
        *_, newest, last_id = rows[0]
        silent = {row[0]: row[2] / 1000 for row in rows}
        return ClusterState(
            {row[0]: row[1] for row in rows}, silent, int(newest or 0), last_id or 0
        )

    async def any_behind(self, revision: int, heard_within: float) -> bool:
        values = {"node": self.node, "revision": revision, "ms": heard_within * 1000}
        return bool(await self._connection.run(_BEHIND, values))

    async def remove(self, node: str, silent_for: float, if_connected: float) -> None:
        """Remove a node that has no call to settle, and has been silent for so many seconds.

        One that stays keeps its reservations, but a rebuild of Redis no longer waits for it.
        """
        values = {"node": node, "ms": silent_for * 1000, "connected_ms": if_connected * 1000}
        await self._connection.run(_REMOVE, values)

    async def rows_after(self, after: int) -> list[LedgerRow]:
        found = await self._connection.run(_ROWS_AFTER, {"after": after})
        return [_decode_row(row) for (row,) in found]
