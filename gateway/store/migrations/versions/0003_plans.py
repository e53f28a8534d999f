"""What selling plans needs. No ledger row is rewritten: a new column has a constant default."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _currencies()


def _currencies() -> None:
    op.add_column("ledger", sa.Column("currency", sa.Text()))
    op.add_column("ledger", _number("exchange_rate"))
    op.add_column("ledger", _number("currency_cost"))
    op.add_column("ledger", sa.Column("provider_currency", sa.Text()))
    op.add_column("ledger", _number("provider_exchange_rate"))


def _number(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger(), nullable=False, server_default=sa.text("0"))
