"""What the ledger's rows add up to. These outlast the rows."""

from sqlalchemy import Index, PrimaryKeyConstraint, Text, text
from sqlmodel import Field

from gateway.store.tables.base import Record
from gateway.store.tables.columns import (
    AddedInt,
    GenerationKey,
    Int,
    IntKey,
    Str,
    StrKey,
)

_OF_MINUTES = text("step = 'minute'")


class _Measures(Record):
    """What both tables of daily totals add up.

    Each names it before its key, because the columns of the last base class come first.
    """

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


class _DailyKey(Record):
    day: StrKey
    user: StrKey
    model: StrKey
    provider: StrKey
    plan: StrKey
    owner: StrKey  # empty unless the user is an end user
    generation: GenerationKey
    owner_generation: GenerationKey


class DailyTotal(_Measures, _DailyKey, table=True):
    """The ledger summed by day, up to the row that the property `rolled_up_to` names."""

    __tablename__ = "totals"
    __table_args__ = (
        PrimaryKeyConstraint(name="totals_pkey"),
        Index("totals_user", "user"),
        Index("totals_owner", "owner"),
        {"sqlite_with_rowid": False},
    )

    cache_discount: AddedInt
    cache_surcharge: AddedInt


class PackTotal(Record, table=True):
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


class CurrencyTotal(Record, table=True):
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


class _MemberKey(Record):
    account: StrKey  # an id
    day: StrKey
    user: StrKey
    model: StrKey
    provider: StrKey
    plan: StrKey


class MemberTotal(_Measures, _MemberKey, table=True):
    """As DailyTotal, once for each account that was above the user and was not their owner."""

    __tablename__ = "member_totals"
    __table_args__ = (PrimaryKeyConstraint(name="member_totals_pkey"), {"sqlite_with_rowid": False})

    cache_discount: Int
    cache_surcharge: Int


class StatementRecord(Record, table=True):
    """One billing period of one account: see the package `statements`."""

    __tablename__ = "statements"
    __table_args__ = (Index("statements_closing", "closing", "end_day"),)

    account: StrKey  # an id
    number: IntKey
    start_day: Str
    end_day: Str
    closing: Int  # 0 while it is open
    body: Str  # a Sheet as JSON


class StatementMember(Record, table=True):
    """One member's line in a statement."""

    __tablename__ = "statement_members"
    __table_args__ = {"sqlite_with_rowid": False}

    # Sorted by bytes, so that a statement's lines are one range.
    key: str = Field(
        sa_type=Text().with_variant(Text(collation="C"), "postgresql"), primary_key=True
    )
    line: Str  # JSON


class PrunedTrace(Record, table=True):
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


class AccountSpend(Record, table=True):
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
