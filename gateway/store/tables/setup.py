"""The configuration with its audit log, and what the database knows of itself and its nodes."""

from sqlalchemy import Index, Text
from sqlmodel import Field

from gateway.config.entries import Kind
from gateway.store.tables.base import Record
from gateway.store.tables.columns import (
    Generation,
    Int,
    OptionalStr,
    Serial,
    Str,
    StrKey,
)


class Property(Record, table=True):
    """A single value that the database keeps about itself."""

    __tablename__ = "facts"

    name: StrKey
    value: Str


class DataKey(Record, table=True):
    """A data key, encrypted with one master key."""

    __tablename__ = "data_keys"

    id: int = Field(primary_key=True)
    master_id: StrKey
    wrapped: bytes


class EntryRecord(Record, table=True):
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


class AuditRecord(Record, table=True):
    """One change in the audit log."""

    __tablename__ = "audit"

    id: Serial = None
    created_at: Int
    actor: Str
    action: Str
    kind: Str
    name: Str
    change: Str  # JSON


class NodeRecord(Record, table=True):
    """One of the processes that share a Postgres."""

    __tablename__ = "nodes"

    id: StrKey
    seen_at: Int  # milliseconds
    revision: Int  # of the configuration in force there
    counting: bool  # it may have reservations in Redis
