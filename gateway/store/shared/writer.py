"""The ledger's writer for Postgres.

Rows are numbered and dated under a lock that lasts until their commit. So across all nodes ids have
no gaps, rise with `created_at`, and become visible in order.
"""

import msgspec
from msgspec import structs

from gateway.core import codec
from gateway.core.periods import Calendar
from gateway.core.records import LedgerRow
from gateway.store.batch import MINUTE, Batch, Outdated, stamp
from gateway.store.shared.postgres import LEDGER_LOCK, LoopConnection

MAX_QUOTED_BYTES = 256 * 1024  # quoting a larger blob into a script would pause the event loop

_PUT_CHECKPOINTS = """
INSERT INTO holds (call_id, node, "row")
SELECT key, %(node)s, value FROM json_each_text(%(checkpoints)s)
ON CONFLICT (call_id) DO UPDATE SET "row" = excluded."row"
"""
_DELETE_CHECKPOINTS = "DELETE FROM holds WHERE call_id = ANY(%(finished)s)"
_REPLACING = """
ON CONFLICT (key) DO UPDATE
SET value = excluded.value, expires_at = excluded.expires_at, size = excluded.size
"""
_PUT_BLOBS = f"""
INSERT INTO notes (key, space, "user", value, expires_at, size)
SELECT key, space, "user", decode(value, 'base64'), expires_at, length(decode(value, 'base64'))
FROM json_to_recordset(%(blobs)s)
    AS given (key text, space text, "user" text, value text, expires_at bigint)
{_REPLACING}"""
_PUT_LARGE_BLOB = f"""
INSERT INTO notes (key, space, "user", value, expires_at, size)
VALUES (%(key)s, %(space)s, %(user)s, %(value)b, %(expires_at)s, length(%(value)b))
{_REPLACING}"""
_GIVEN = ", ".join(f'"{name}"' for name in LedgerRow.__struct_fields__[:-4])
_LOCK = f"SELECT pg_advisory_xact_lock({LEDGER_LOCK})"
_ROWS = "json_populate_recordset(NULL::ledger, %(rows)s) WITH ORDINALITY"
_IS_NEW = (
    "(SELECT id FROM ledger WHERE (request_id, step) = (given.request_id, given.step)) IS NULL"
)
_INSERT = f"""
INSERT INTO ledger ({_GIVEN}, clock_at, created_at, day, id)
SELECT {_GIVEN},
    CASE WHEN newest.created_at / {MINUTE} > given.created_at / {MINUTE} THEN given.created_at END,
    greatest(given.created_at, newest.created_at),
    CASE WHEN newest.created_at > given.created_at THEN newest.day ELSE given.day END,
    coalesce(newest.id, 0) + row_number() OVER (ORDER BY given.ordinality)
FROM {{given}} AS given
LEFT JOIN (SELECT id, created_at, day FROM ledger ORDER BY id DESC LIMIT 1) AS newest ON true
WHERE {{condition}}
RETURNING request_id || '.' || step, clock_at, created_at, day, id
"""
_INSERT_ROWS = f"{_LOCK}; {_INSERT.format(given=_ROWS, condition=_IS_NEW)}"

# As `LedgerRow.payers`. An owner is among the ancestors, if the row lists those.
_PAYERS = """
string_to_array(later.ancestors, E'\\n')
|| concat(nullif(later.generation, 0) || '#', later."user")
|| concat(nullif(later.owner_generation, 0) || '#', later.owner)
"""
# Retention deletes the oldest rows first, and what those spent can no longer be summed here.
_NONE_PRUNED = """(
    json_array_length(%(margins)s) = 0
    OR %(after)s >= (SELECT coalesce(max(id), 0) FROM ledger)
    OR EXISTS (SELECT FROM ledger WHERE id = %(after)s + 1)
)"""
_PREMISE_HOLDS = f"""
(SELECT bool_and({_IS_NEW}) FROM given) AND {_NONE_PRUNED} AND NOT EXISTS (
    SELECT FROM (
        SELECT unnest(ARRAY(SELECT DISTINCT unnest({_PAYERS}))) AS account,
            step, cost, counted_tokens
        FROM ledger AS later WHERE id BETWEEN %(after)s + 1 AND (SELECT max(id) FROM ledger)
    ) AS spent
    JOIN json_to_recordset(%(margins)s) AS margin (account text, usd bigint, tokens bigint)
        USING (account)
    GROUP BY account, usd, tokens
    HAVING min(step) < 0 OR sum(cost) > usd OR sum(counted_tokens) > tokens
)"""
# Checkpoints are locked before the ledger, as in any other batch, or two nodes could deadlock.
_LOCK_CHECKPOINTS = "SELECT FROM holds WHERE call_id = ANY(%(finished)s) FOR UPDATE"
_INSERT_ON_PREMISE = f"""{_LOCK};
WITH given AS (SELECT * FROM {_ROWS}),
inserted AS ({_INSERT.format(given="given", condition=_PREMISE_HOLDS)}),
deleted AS ({_DELETE_CHECKPOINTS} AND EXISTS (SELECT FROM inserted))
SELECT * FROM inserted
"""
_ROWS_OF = "SELECT row_to_json(ledger)::text FROM ledger WHERE request_id = ANY(%(requests)s)"


class PostgresWriter:
    """Commits each batch to Postgres in one round trip, and one more for each large blob."""

    def __init__(self, connection: LoopConnection, node: str) -> None:
        self._connection = connection
        self._node = node

    async def commit(self, batch: Batch, calendar: Calendar) -> None:
        blobs = []
        for blob in {blob.key: blob for blob in batch.blobs}.values():
            if len(blob.value) > MAX_QUOTED_BYTES:
                await self._connection.run(_PUT_LARGE_BLOB, structs.asdict(blob), bound=True)
            else:
                blobs.append(blob)
        stamp(batch.rows, calendar, 0)
        rows = {row.call_id: row for row in batch.rows}
        premise = batch.premise
        # The ledger's lock comes last, so that it is held for the least time.
        steps = [
            (_PUT_CHECKPOINTS, batch.checkpoints),
            (_LOCK_CHECKPOINTS if premise else _DELETE_CHECKPOINTS, batch.finished),
            (_PUT_BLOBS, blobs),
            (_INSERT_ON_PREMISE if premise else _INSERT_ROWS, rows),
        ]
        if not (script := ";".join(statement for statement, work in steps if work)):
            return
        values: dict[str, object] = {
            "node": self._node,
            "checkpoints": codec.encode_text({row.call_id: row for row in batch.checkpoints}),
            "finished": batch.finished,
            "blobs": codec.encode_text(blobs),
            "rows": codec.encode_text(list(rows.values())),
        }
        if premise:
            values |= {"after": premise.after, "margins": codec.encode_text(premise.margins)}
        inserted = await self._connection.run(script, values)
        if premise and not inserted:
            raise Outdated
        batch.rows = []
        for call_id, *stamped in inserted:
            batch.rows.append(row := rows.pop(call_id))
            row.clock_at, row.created_at, row.day, row.id = stamped

    async def rows_of(self, request_ids: list[str]) -> list[LedgerRow]:
        found = await self._connection.run(_ROWS_OF, {"requests": request_ids})
        return [msgspec.json.decode(row, type=LedgerRow) for (row,) in found]

    async def checkpoints_of(self, node: str, most: int) -> list[LedgerRow]:
        query = 'SELECT "row" FROM holds WHERE node = %(node)s ORDER BY call_id LIMIT %(most)s'
        found = await self._connection.run(query, {"node": node, "most": most})
        return [msgspec.json.decode(row, type=LedgerRow) for (row,) in found]

    def close(self) -> None:
        self._connection.close()
