"""The schema. A change here needs a migration in `migrations/versions`.

Money is in nano-dollars. Times count from the epoch: `created_at` and `started_at` in microseconds,
and the others in seconds unless they say otherwise.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

metadata = MetaData()

# SQLite counts up only a column whose type is exactly INTEGER.
Serial = BigInteger().with_variant(Integer, "sqlite")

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
)
MEASURES = ("calls", "downgrades", *SUMMED)
SPEND = ("cost", "counted_tokens", "counted_requests")  # what limits count
GROUPED = ("day", "user", "model", "provider", "plan")

facts = Table(
    "facts",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

data_keys = Table(
    "data_keys",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("master_id", Text, primary_key=True),
    Column("wrapped", LargeBinary, nullable=False),
)

entries = Table(
    "entries",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("body", LargeBinary),  # JSON, encrypted where it can hold a secret; null once removed
    Column("origin", Text, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Index("entries_revision", "revision"),
)

audit = Table(
    "audit",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("created_at", BigInteger, nullable=False),
    *(Column(name, Text, nullable=False) for name in ("actor", "action", "kind", "name", "change")),
)

# Its newest row is never deleted, so no id is used twice even without AUTOINCREMENT, which would
# write one more page in every commit.
ledger = Table(
    "ledger",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("created_at", BigInteger, nullable=False),
    *(Column(name, Text, nullable=False) for name in GROUPED),
    *(
        Column(name, Text, nullable=False)
        for name in ("request_id", "key_id", "requested_model", "task", "purpose", "status")
    ),
    *(Column(name, Text) for name in ("trace_id", "owner", "downgraded_from")),
    *(Column(name, Boolean, nullable=False) for name in ("own_key", "estimated")),
    *(
        Column(name, BigInteger, nullable=False)
        for name in ("step", "started_at", "duration_ms", *SUMMED)
    ),
    Index("ledger_call", "request_id", "step", unique=True),
    Index("ledger_age", "created_at"),
    Index("ledger_user", "user", "id"),
    *(
        # Partial on Postgres too: see `shared/postgres.py`.
        Index(f"ledger_{name}", name, "id", sqlite_where=text(f"{name} IS NOT NULL"))
        for name in ("owner", "trace_id")
    ),
)

# A call under way, as the ledger row that it becomes if its process dies.
holds = Table(
    "holds",
    metadata,
    Column("call_id", Text, primary_key=True),
    Column("node", Text, nullable=False),
    Column("row", Text, nullable=False),
)

# The processes that share a Postgres.
nodes = Table(
    "nodes",
    metadata,
    Column("id", Text, primary_key=True),
    Column("seen_at", BigInteger, nullable=False),  # milliseconds
    Column("revision", BigInteger, nullable=False),  # of the configuration in force there
    Column("counting", Boolean, nullable=False),  # it may have holds in Redis
)

# The ledger summed by day, up to the row that the fact `rolled_up_to` names.
totals = Table(
    "totals",
    metadata,
    *(Column(name, Text, primary_key=True) for name in GROUPED),
    Column("owner", Text, primary_key=True),  # empty for a user who is nobody's end user
    *(Column(name, BigInteger, nullable=False) for name in MEASURES),
    Index("totals_user", "user"),
    Index("totals_owner", "owner"),
    sqlite_with_rowid=False,
)

# What agent tasks spent in rows that retention has deleted, since their limits never reset.
pruned_traces = Table(
    "pruned_traces",
    metadata,
    *(Column(name, Text, primary_key=True) for name in ("trace_id", "user", "owner")),
    *(Column(name, BigInteger, nullable=False) for name in SPEND),
    sqlite_with_rowid=False,
)

notes = Table(
    "notes",
    metadata,
    Column("key", Text, primary_key=True),
    Column("space", Text, nullable=False),
    Column("user", Text, nullable=False),
    Column("expires_at", BigInteger, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("value", LargeBinary, nullable=False),
    Index("notes_user", "user"),
    Index("notes_age", "space", "expires_at", "size"),
)

# A page of requests' reports.
history = Table(
    "history",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("keyless", Boolean, nullable=False),
    Column("total", BigInteger, nullable=False),  # of reports, in it and earlier pages of its kind
    *(Column(name, BigInteger, nullable=False) for name in ("earliest", "latest")),  # starts
    Column("reports", Text, nullable=False),
    Index("history_age", "keyless", "total"),
    sqlite_autoincrement=True,
)

# The overview's counts, in buckets of `step` seconds.
tallies = Table(
    "tallies",
    metadata,
    *(Column(name, BigInteger, primary_key=True) for name in ("step", "start")),
    *(Column(name, Text, primary_key=True) for name in ("name", "model", "plan")),
    Column("value", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# Webhook messages.
deliveries = Table(
    "deliveries",
    metadata,
    Column("id", Serial, primary_key=True),
    *(
        Column(name, Text, nullable=False)
        for name in ("message_id", "webhook", "user", "body", "status")
    ),
    *(Column(name, BigInteger, nullable=False) for name in ("attempts", "due_at")),
    Column("error", Text),
    Column("period_end", BigInteger),
    Index("deliveries_message", "message_id", unique=True),
    Index("deliveries_due", "status", "due_at"),
    Index("deliveries_age", "period_end"),
    sqlite_autoincrement=True,
)
