"""The ledger, and the checkpoints of calls that are running."""

from sqlalchemy import Index, text

from gateway.store.tables.base import Record
from gateway.store.tables.columns import (
    AddedInt,
    Generation,
    Int,
    OptionalInt,
    OptionalStr,
    Serial,
    Str,
    StrKey,
)

_CLOCK_WAS_BEHIND = text("clock_at IS NOT NULL")


class LedgerRecord(Record, table=True):
    """One call to a provider. It is written and read as a `LedgerRow`, which has these fields."""

    __tablename__ = "ledger"
    __table_args__ = (
        Index("ledger_call", "request_id", "step", unique=True),
        Index("ledger_age", "created_at"),
        Index("ledger_user", "user", "id"),
        # These are partial on Postgres too: see `shared/postgres.py`.
        Index("ledger_owner", "owner", "id", sqlite_where=text("owner IS NOT NULL")),
        Index("ledger_trace_id", "trace_id", "id", sqlite_where=text("trace_id IS NOT NULL")),
        Index("ledger_user_clock", "user", "created_at", sqlite_where=_CLOCK_WAS_BEHIND),
        Index("ledger_owner_clock", "owner", "created_at", sqlite_where=_CLOCK_WAS_BEHIND),
    )

    # The newest row is never deleted, so no id is used twice even without AUTOINCREMENT, which
    # would write one more page in every commit.
    id: Serial = None
    created_at: Int
    day: Str
    user: Str
    model: Str
    provider: Str
    plan: Str
    request_id: Str
    key_id: Str
    requested_model: Str
    task: Str
    purpose: Str
    status: Str
    trace_id: OptionalStr
    owner: OptionalStr
    downgraded_from: OptionalStr
    own_key: bool
    estimated: bool
    step: Int
    started_at: Int
    duration_ms: Int
    input_tokens: Int
    cached_tokens: Int
    cache_write_tokens: Int
    output_tokens: Int
    reasoning_tokens: Int
    cost: Int
    provider_cost: Int
    counted_tokens: Int
    counted_requests: Int
    generation: Generation
    owner_generation: Generation
    clock_at: OptionalInt
    cache_discount: AddedInt
    cache_surcharge: AddedInt
    audio_seconds: AddedInt
    characters: AddedInt
    searches: AddedInt
    images: AddedInt
    currency: OptionalStr
    exchange_rate: AddedInt
    currency_cost: AddedInt
    provider_currency: OptionalStr
    provider_exchange_rate: AddedInt
    ancestors: OptionalStr
    tier: OptionalStr
    packs_known: OptionalStr
    packs: OptionalStr
    tags: OptionalStr
    provider_request_id: OptionalStr


class Checkpoint(Record, table=True):
    """The ledger row that a running call becomes if its process dies."""

    __tablename__ = "holds"

    call_id: StrKey
    node: Str
    row: Str  # a LedgerRow as JSON
