"""Bringing a database to the current format. Alembic is large, so only an upgrade imports it."""

from pathlib import Path

from sqlalchemy import (
    Column,
    Connection,
    MetaData,
    PrimaryKeyConstraint,
    String,
    Table,
    insert,
    inspect,
    select,
)

from gateway.core.errors import SetupError
from gateway.store.tables import metadata

_FOLDER = Path(__file__).parent
_VERSION = Table(  # as Alembic makes it
    "alembic_version",
    MetaData(),
    Column("version_num", String(32)),
    PrimaryKeyConstraint("version_num", name="alembic_version_pkc"),
)


def migrate(connection: Connection) -> None:
    head = max(path.name[:4] for path in (_FOLDER / "versions").glob("[0-9]*.py"))
    if not inspect(connection).has_table(_VERSION.name):
        metadata.create_all(connection, checkfirst=False)
        _VERSION.create(connection)
        connection.execute(insert(_VERSION), {"version_num": head})
    version = connection.execute(select(_VERSION)).scalar_one()
    if version > head:
        raise SetupError("The database was written by a newer Tallygate. Upgrade this one.")
    if version < head:
        upgrade(connection)


def upgrade(connection: Connection) -> None:
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    command.upgrade(settings, "head")
