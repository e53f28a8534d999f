"""What selling plans needs. No ledger row is rewritten: a new column has a constant default."""

import json
from collections import defaultdict
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _currencies()
    _tree()
    _packs()
    _statements()


def _statements() -> None:
    """They are filled in the background, from the daily totals."""

    def columns(kind: type[sa.Text | sa.BigInteger], *names: str) -> list[sa.Column[Any]]:
        return [sa.Column(name, kind(), nullable=False) for name in names]

    keys = ("account", "day", "user", "model", "provider", "plan")
    sums = (
        *("calls", "downgrades", "input_tokens", "cached_tokens", "cache_write_tokens"),
        *("output_tokens", "reasoning_tokens", "cost", "provider_cost", "counted_tokens"),
        *("counted_requests", "cache_discount", "cache_surcharge"),
    )
    op.create_table(
        "member_totals",
        *columns(sa.Text, *keys),
        *columns(sa.BigInteger, *sums),
        sa.PrimaryKeyConstraint(*keys, name="member_totals_pkey"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "statements",
        *columns(sa.Text, "account"),
        *columns(sa.BigInteger, "number"),
        *columns(sa.Text, "start_day", "end_day"),
        *columns(sa.BigInteger, "closing"),
        *columns(sa.Text, "body"),
        sa.PrimaryKeyConstraint("account", "number"),
    )
    op.create_index("statements_closing", "statements", ["closing", "end_day"])
    by_bytes = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    op.create_table(
        "statement_members",
        sa.Column("key", by_bytes, primary_key=True),
        *columns(sa.Text, "line"),
        sqlite_with_rowid=False,
    )
    for name in ("tags", "provider_request_id"):
        op.add_column("ledger", sa.Column(name, sa.Text()))


def _currencies() -> None:
    keys = ("account", "day", "currency", "model", "tier")
    sums = ("cost", "units", "billionths")
    op.create_table(
        "currency_totals",
        *(sa.Column(name, sa.Text(), primary_key=True) for name in keys),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in sums),
        sqlite_with_rowid=False,
    )
    op.add_column("ledger", sa.Column("currency", sa.Text()))
    op.add_column("ledger", _number("exchange_rate"))
    op.add_column("ledger", _number("currency_cost"))
    op.add_column("ledger", sa.Column("provider_currency", sa.Text()))
    op.add_column("ledger", _number("provider_exchange_rate"))


def _number(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger(), nullable=False, server_default=sa.text("0"))


def _tree() -> None:
    """Rows' ancestors and tiers, their sums, and the day on which each user was made."""
    keys = ("account", "step", "key_id", "span", "model", "tier")
    sums = ("cost", "counted_tokens", "counted_requests")
    op.create_table(
        "account_spend",
        *(sa.Column(name, sa.Text(), nullable=False) for name in keys),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in sums),
        sa.PrimaryKeyConstraint(*keys, name="account_spend_pkey"),
        sqlite_with_rowid=False,
    )
    minutes = sa.text("step = 'minute'")
    op.create_index(
        "account_spend_age",
        "account_spend",
        ["span"],
        sqlite_where=minutes,
        postgresql_where=minutes,
    )
    for name in ("spend_rolled_up_to", "spend_backlog"):  # the gateway adds the older rows later
        newest = f"SELECT '{name}', CAST(id AS TEXT) FROM ledger ORDER BY id DESC LIMIT 1"
        op.execute(f"INSERT INTO facts (name, value) {newest}")
    op.add_column("entries", sa.Column("created_on", sa.Text()))
    _date_users(op.get_bind())
    for name in ("ancestors", "tier"):
        op.add_column("ledger", sa.Column(name, sa.Text()))


def _date_users(connection: sa.Connection) -> None:
    """The audit log knows when each was made."""
    settings = connection.scalar(sa.text("SELECT body FROM entries WHERE kind = 'settings'"))
    zone = ZoneInfo(json.loads(bytes(settings or b"{}")).get("timezone", "UTC"))
    made = connection.execute(
        sa.text(
            "SELECT name, max(created_at) FROM audit "
            "WHERE kind = 'users' AND action = 'create' GROUP BY name"
        )
    )
    by_day = defaultdict(list)
    for name, moment in made.all():
        by_day[datetime.fromtimestamp(moment // 10**6, zone).date().isoformat()].append(name)
    # Many to a statement, since running nodes wait for the commit.
    dated = sa.text(
        "UPDATE entries SET created_on = :day WHERE kind = 'users' AND name IN :names"
    ).bindparams(sa.bindparam("names", expanding=True))
    for day, names in by_day.items():
        for at in range(0, len(names), 500):
            connection.execute(dated, {"day": day, "names": names[at : at + 500]})


def _packs() -> None:
    keys = ("account", "pack", "unit", "day", "model", "tier")
    op.create_table(
        "pack_totals",
        *(sa.Column(name, sa.Text(), primary_key=True) for name in keys),
        sa.Column("amount", sa.BigInteger(), nullable=False),
        sqlite_with_rowid=False,
    )
    for name in ("packs_known", "packs"):
        op.add_column("ledger", sa.Column(name, sa.Text()))
