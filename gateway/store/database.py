"""The SQL database. Every query runs in a transaction, off the event loop."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import (
    URL,
    Connection,
    Engine,
    Select,
    Table,
    create_engine,
    event,
    inspect,
    select,
    text,
)
from sqlalchemy.exc import SQLAlchemyError

from gateway.core.errors import SetupError, StoreDown
from gateway.store.tables import facts

Result = TypeVar("Result")

DATABASE_FILE = "tallygate.db"
LOCK_WAIT_SECONDS = 2
THREADS = 4

_MIGRATIONS = Path(__file__).parent / "migrations"


class Database:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._threads = ThreadPoolExecutor(THREADS, "database")

    @classmethod
    def sqlite(cls, path: Path) -> "Database":
        path.touch(0o600)
        engine = create_engine(
            URL.create("sqlite", database=str(path)),
            connect_args={"timeout": LOCK_WAIT_SECONDS, "isolation_level": None},
        )
        event.listen(engine, "connect", lambda connection, _: prepare_sqlite(connection))
        return cls(engine)

    async def read(self, query: Callable[[Connection], Result]) -> Result:
        return await self._run(query, write=False)

    async def write(self, change: Callable[[Connection], Result]) -> Result:
        return await self._run(change, write=True)

    @contextmanager
    def transaction(self, write: bool) -> Iterator[Connection]:
        """A read sees one moment throughout. Writers take turns."""
        try:
            with self.engine.connect() as connection:
                self._begin(connection, write)
                yield connection
                connection.commit()
        except SQLAlchemyError as error:
            # The driver's own message has no parameters in it, so no secrets.
            raise self.down(
                getattr(error, "orig", None) or Exception(type(error).__name__)
            ) from None

    def down(self, error: BaseException) -> StoreDown:
        return StoreDown(str(error))

    def migrate(self) -> None:
        head = max(path.name[:4] for path in (_MIGRATIONS / "versions").glob("[0-9]*.py"))
        with self.transaction(write=True) as connection:
            version = "0000"
            if inspect(connection).has_table("alembic_version"):
                version = connection.scalar(text("SELECT version_num FROM alembic_version"))
            if version > head:
                raise SetupError("The database was written by a newer Tallygate. Upgrade this one.")
            if version < head:
                # Imported here, since it adds much to a start that has nothing to migrate.
                from alembic import command, config

                settings = config.Config(attributes={"connection": connection})
                settings.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
                command.upgrade(settings, "head")

    def close(self) -> None:
        self._threads.shutdown()
        self.engine.dispose()

    def _begin(self, connection: Connection, write: bool) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")

    def _transact(self, work: Callable[[Connection], Result], write: bool) -> Result:
        with self.transaction(write) as connection:
            return work(connection)

    async def _run(self, work: Callable[[Connection], Result], write: bool) -> Result:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, self._transact, work, write)


def prepare_sqlite(connection: Any) -> None:
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = NORMAL")
    connection.execute("PRAGMA secure_delete = FAST")


def insert_into(connection: Connection, table: Table) -> Any:
    """An INSERT that has `on_conflict_do_update`, which each database spells for itself."""
    if connection.dialect.name == "sqlite":
        from sqlalchemy.dialects.sqlite import insert

        return insert(table)
    from sqlalchemy.dialects.postgresql import insert as postgres_insert

    return postgres_insert(table)


def upsert(connection: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    statement = insert_into(connection, table)
    changed = {c.name: statement.excluded[c.name] for c in table.columns if not c.primary_key}
    statement = statement.on_conflict_do_update(index_elements=table.primary_key, set_=changed)
    if rows:
        connection.execute(statement, rows)


def add_into(connection: Connection, table: Table, sums: Select[*tuple[Any, ...]]) -> None:
    """Add rows, which have the table's columns in its order, to those with the same keys."""
    statement = insert_into(connection, table).from_select(table.columns.keys(), sums)
    added = {c.name: c + statement.excluded[c.name] for c in table.columns if not c.primary_key}
    connection.execute(
        statement.on_conflict_do_update(index_elements=table.primary_key, set_=added)
    )


def get_fact(connection: Connection, name: str) -> str | None:
    value: str | None = connection.scalar(select(facts.c.value).where(facts.c.name == name))
    return value


def set_fact(connection: Connection, name: str, value: object) -> None:
    upsert(connection, facts, [{"name": name, "value": str(value)}])
