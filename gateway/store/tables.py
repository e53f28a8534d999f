"""The tables, as sqlmodel classes. A change here needs a migration in `migrations/versions`.

Money is in nano-dollars. Times count from the epoch: `created_at` and `started_at` in microseconds,
and the others in seconds unless they say otherwise.

In a table without a rowid, the key's columns come first: otherwise SQLite 3.40's integrity check,
which `backup` runs, reports nulls that are not there.
"""

from typing import Annotated

from sqlalchemy import BigInteger, Double, Index, Integer, PrimaryKeyConstraint, Table, Text, text
from sqlmodel import Field, SQLModel

from gateway.config.entries import Kind

metadata = SQLModel.metadata

# Left to itself, sqlmodel would use VARCHAR and a 32-bit INTEGER.
Str = Annotated[str, Field(sa_type=Text)]
Int = Annotated[int, Field(sa_type=BigInteger)]
OptionalStr = Annotated[str | None, Field(sa_type=Text)]
OptionalInt = Annotated[int | None, Field(sa_type=BigInteger)]
StrKey = Annotated[str, Field(sa_type=Text, primary_key=True)]
IntKey = Annotated[int, Field(sa_type=BigInteger, primary_key=True)]
Float = Annotated[float, Field(sa_type=Double)]
# It is 0 in rows from before the column was added.
AddedInt = Annotated[int, Field(sa_type=BigInteger, sa_column_kwargs={"server_default": text("0")})]
# With a name, it makes an account id: see `core/account_ids.py`.
Generation = AddedInt
GenerationKey = Annotated[
    int, Field(sa_type=BigInteger, primary_key=True, sa_column_kwargs={"server_default": text("0")})
]
# SQLite numbers rows only in a column whose type is exactly INTEGER.
Serial = Annotated[
    int | None, Field(sa_type=BigInteger().with_variant(Integer, "sqlite"), primary_key=True)
]

SUMMED = (
    "input_tokens",
    "cached_tokens",
    "cache_write_tokens",
    "output_tokens",
    "reasoning_tokens",
    "cost",
    "provider_cost",
    "counted_tokens",
    "counted_requests",
    "cache_discount",
    "cache_surcharge",
)
# Daily totals leave out the units that are not tokens.
AMOUNTS = (*SUMMED, "audio_seconds", "characters", "searches", "images", "currency_cost")
MEASURES = ("calls", "downgrades", *SUMMED)
SPEND = ("cost", "counted_tokens", "counted_requests")  # what limits count
GROUPED = ("day", "user", "model", "provider", "plan")
GENERATIONS = ("generation", "owner_generation")

_CLOCK_WAS_BEHIND = text("clock_at IS NOT NULL")
_OF_MINUTES = text("step = 'minute'")


class Property(SQLModel, table=True):
    """A single value that the database keeps about itself."""

    __tablename__ = "facts"

    name: StrKey
    value: Str


class DataKey(SQLModel, table=True):
    """A data key, encrypted with one master key."""

    __tablename__ = "data_keys"

    id: int = Field(primary_key=True)
    master_id: StrKey
    wrapped: bytes


class EntryRecord(SQLModel, table=True):
    """A stored entry of the configuration."""

    __tablename__ = "entries"
    __table_args__ = (Index("entries_revision", "revision"),)

    kind: Kind = Field(sa_type=Text, primary_key=True)
    name: StrKey
    body: bytes | None  # JSON, encrypted if it can contain a secret; null once removed
    origin: Str
    revision: Int
    generation: Generation  # of a user; it outlasts their removal
    created_on: OptionalStr = None  # the day on which a user was made


class AuditRecord(SQLModel, table=True):
    """One change in the audit log."""

    __tablename__ = "audit"

    id: Serial = None
    created_at: Int
    actor: Str
    action: Str
    kind: Str
    name: Str
    change: Str  # JSON


class LedgerRecord(SQLModel, table=True):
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


class Checkpoint(SQLModel, table=True):
    """The ledger row that a running call becomes if its process dies."""

    __tablename__ = "holds"

    call_id: StrKey
    node: Str
    row: Str  # a LedgerRow as JSON


class NodeRecord(SQLModel, table=True):
    """One of the processes that share a Postgres."""

    __tablename__ = "nodes"

    id: StrKey
    seen_at: Int  # milliseconds
    revision: Int  # of the configuration in force there
    counting: bool  # it may have reservations in Redis


class DailyTotal(SQLModel, table=True):
    """The ledger summed by day, up to the row that the property `rolled_up_to` names."""

    __tablename__ = "totals"
    __table_args__ = (
        PrimaryKeyConstraint(name="totals_pkey"),
        Index("totals_user", "user"),
        Index("totals_owner", "owner"),
        {"sqlite_with_rowid": False},
    )

    day: StrKey
    user: StrKey
    model: StrKey
    provider: StrKey
    plan: StrKey
    owner: StrKey  # empty unless the user is an end user
    generation: GenerationKey
    owner_generation: GenerationKey
    calls: Int
    downgrades: Int
    input_tokens: Int
    cached_tokens: Int
    cache_write_tokens: Int
    output_tokens: Int
    reasoning_tokens: Int
    cost: Int
    provider_cost: Int
    counted_tokens: Int
    counted_requests: Int
    cache_discount: AddedInt
    cache_surcharge: AddedInt


class PackTotal(SQLModel, table=True):
    """What each pack paid, summed by day up to the same row."""

    __tablename__ = "pack_totals"
    __table_args__ = {"sqlite_with_rowid": False}

    account: StrKey
    pack: StrKey
    unit: StrKey
    day: StrKey
    model: StrKey
    tier: StrKey
    amount: Int  # nano-dollars or tokens


class CurrencyTotal(SQLModel, table=True):
    """What each account's plan covered of the rows in a currency, likewise."""

    __tablename__ = "currency_totals"
    __table_args__ = {"sqlite_with_rowid": False}

    account: StrKey
    day: StrKey
    currency: StrKey
    model: StrKey
    tier: StrKey
    cost: Int
    units: Int  # of the currency; apart, since a day's billionths of a small one could overflow
    billionths: Int


class MemberTotal(SQLModel, table=True):
    """As DailyTotal, once for each account that was above the user and was not their owner."""

    __tablename__ = "member_totals"
    __table_args__ = (PrimaryKeyConstraint(name="member_totals_pkey"), {"sqlite_with_rowid": False})

    account: StrKey  # an id
    day: StrKey
    user: StrKey
    model: StrKey
    provider: StrKey
    plan: StrKey
    calls: Int
    downgrades: Int
    input_tokens: Int
    cached_tokens: Int
    cache_write_tokens: Int
    output_tokens: Int
    reasoning_tokens: Int
    cost: Int
    provider_cost: Int
    counted_tokens: Int
    counted_requests: Int
    cache_discount: Int
    cache_surcharge: Int


class StatementRecord(SQLModel, table=True):
    """One billing period of one account: see the package `statements`."""

    __tablename__ = "statements"
    __table_args__ = (Index("statements_closing", "closing", "end_day"),)

    account: StrKey  # an id
    number: IntKey
    start_day: Str
    end_day: Str
    closing: Int  # 0 while it is open
    body: Str  # a Sheet as JSON


class StatementMember(SQLModel, table=True):
    """One member's line in a statement."""

    __tablename__ = "statement_members"
    __table_args__ = {"sqlite_with_rowid": False}

    # Sorted by bytes, so that a statement's lines are one range.
    key: str = Field(
        sa_type=Text().with_variant(Text(collation="C"), "postgresql"), primary_key=True
    )
    line: Str  # JSON


class PrunedTrace(SQLModel, table=True):
    """What a trace spent in rows that retention has deleted, since its limits never reset."""

    __tablename__ = "pruned_traces"
    __table_args__ = (PrimaryKeyConstraint(name="pruned_traces_pkey"), {"sqlite_with_rowid": False})

    trace_id: StrKey
    user: StrKey
    owner: StrKey
    generation: GenerationKey
    owner_generation: GenerationKey
    cost: Int
    counted_tokens: Int
    counted_requests: Int


class AccountSpend(SQLModel, table=True):
    """What limits count, for each account that a row counts against: see `account_spend.py`."""

    __tablename__ = "account_spend"
    __table_args__ = (
        PrimaryKeyConstraint(name="account_spend_pkey"),
        Index("account_spend_age", "span", sqlite_where=_OF_MINUTES),
        {"sqlite_with_rowid": False},
    )

    account: StrKey  # an id
    step: StrKey  # day, minute or trace
    key_id: StrKey  # empty unless the account is the row's user or owner
    span: StrKey  # the day, the minute since the epoch, or the trace's id
    model: StrKey  # empty for a user's own, as is the tier
    tier: StrKey
    cost: Int
    counted_tokens: Int
    counted_requests: Int


class BlobRecord(SQLModel, table=True):
    """An item of the blob store. It is written as a `Blob`, which has all but the size."""

    __tablename__ = "notes"
    __table_args__ = (
        Index("notes_user", "user"),
        Index("notes_age", "space", "expires_at", "size"),
        Index("notes_share", "space", "user", "expires_at", "size"),
    )

    key: StrKey
    space: Str
    user: Str  # an account id
    expires_at: Int
    size: Int
    value: bytes


class HistoryPage(SQLModel, table=True):
    """A page of request reports."""

    __tablename__ = "history"
    __table_args__ = (Index("history_age", "keyless", "total"), {"sqlite_autoincrement": True})

    id: Serial = None
    keyless: bool  # its requests had no valid key
    total: Int  # reports in this page and in earlier ones with the same `keyless`
    earliest: Int  # the first and the last start of its requests
    latest: Int
    reports: Str  # JSON


class Tally(SQLModel, table=True):
    """One of the overview's counts, in a bucket of `step` seconds."""

    __tablename__ = "tallies"
    __table_args__ = {"sqlite_with_rowid": False}

    step: IntKey
    start: IntKey
    name: StrKey
    model: StrKey
    plan: StrKey
    value: Int


class Delivery(SQLModel, table=True):
    """A webhook message, and the state of its delivery."""

    __tablename__ = "deliveries"
    __table_args__ = (
        Index("deliveries_message", "message_id", unique=True),
        Index("deliveries_due", "status", "due_at"),
        Index("deliveries_age", "period_end"),
        {"sqlite_autoincrement": True},
    )

    id: Serial = None
    message_id: Str
    webhook: Str
    user: Str
    body: Str
    status: Str = "pending"
    attempts: Int = 0
    due_at: Int
    error: OptionalStr = None
    period_end: OptionalInt


class FeedbackRecord(SQLModel, table=True):
    """A client's score for an answer, and what the route's fit had predicted."""

    __tablename__ = "feedback"
    __table_args__ = (Index("feedback_tenant", "tenant", "request_id"),)

    request_id: StrKey
    created_at: Int  # in seconds
    user: Str  # an account id, as is the tenant
    tenant: Str
    fit: Str
    model: Str
    kind: Str  # of request: see `routing/fit/feedback.py`
    opening: Int
    predicted: Float
    score: Float


def table_of(model: type[SQLModel]) -> Table:
    return metadata.tables[str(model.__tablename__)]


# For sums and bulk statements, which work on columns and make no objects.
ledger = table_of(LedgerRecord)
totals = table_of(DailyTotal)
pack_totals = table_of(PackTotal)
currency_totals = table_of(CurrencyTotal)
member_totals = table_of(MemberTotal)
statements = table_of(StatementRecord)
statement_members = table_of(StatementMember)
pruned_traces = table_of(PrunedTrace)
account_spend = table_of(AccountSpend)
blobs = table_of(BlobRecord)
history = table_of(HistoryPage)
tallies = table_of(Tally)
feedback = table_of(FeedbackRecord)

IS_CALL = ledger.c.step > 0  # not a correction
