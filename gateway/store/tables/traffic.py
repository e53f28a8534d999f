"""What requests leave beside the ledger: blobs, history, webhook messages and feedback."""

from sqlalchemy import Index

from gateway.store.tables.base import Record
from gateway.store.tables.columns import (
    Float,
    Int,
    IntKey,
    OptionalInt,
    OptionalStr,
    Serial,
    Str,
    StrKey,
)


class BlobRecord(Record, table=True):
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


class HistoryPage(Record, table=True):
    """A page of request reports."""

    __tablename__ = "history"
    __table_args__ = (Index("history_age", "keyless", "total"), {"sqlite_autoincrement": True})

    id: Serial = None
    keyless: bool  # its requests had no valid key
    total: Int  # reports in this page and in earlier ones with the same `keyless`
    earliest: Int  # the first and the last start of its requests
    latest: Int
    reports: Str  # JSON


class Tally(Record, table=True):
    """One of the overview's counts, in a bucket of `step` seconds."""

    __tablename__ = "tallies"
    __table_args__ = {"sqlite_with_rowid": False}

    step: IntKey
    start: IntKey
    name: StrKey
    model: StrKey
    plan: StrKey
    value: Int


class Delivery(Record, table=True):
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


class FeedbackRecord(Record, table=True):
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
