"""Copying a SQLite database into an empty Postgres, in one transaction: all of it, or nothing."""

from collections.abc import Callable
from typing import Any

import psycopg
from sqlalchemy import Connection, Table, func, select

from gateway.core.errors import SetupError
from gateway.store.database import Database
from gateway.store.shared.postgres import PostgresDatabase
from gateway.store.statements.storage import read_progress
from gateway.store.tables import SUMMED, metadata

CHUNK = 5_000

Figures = dict[str, int]  # a table's `rows`, and the sum of each column of tokens or money


def transfer(
    source: Database, target: PostgresDatabase, progress: Callable[[int, int], None]
) -> dict[str, Figures]:
    """`progress` is told how many rows are done, and of how many."""
    tables = metadata.sorted_tables
    target.migrate()
    with source.transaction(write=False) as old, target.transaction(write=True) as new:
        new.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        if used := [table.name for table in tables if new.execute(table.select().limit(1)).first()]:
            raise SetupError(f"Postgres already has rows in {', '.join(used)}. Nothing was copied.")
        # Its place in the daily totals would be another there, as Postgres sorts names otherwise.
        if (statements := read_progress(old)) and statements.backlog:
            raise SetupError(
                "Statements are still being made from earlier usage. Run the gateway until it "
                "gives one, and then try again. Nothing was copied."
            )
        expected = {table.name: _figures(old, table) for table in tables}
        done, total = 0, sum(figures["rows"] for figures in expected.values())

        def advance(rows: int) -> None:
            nonlocal done
            progress(done := done + rows, total)

        for table in tables:
            try:
                _copy(old, new, table, advance)
            except psycopg.Error as error:
                raise target.down(error) from None
            if (found := _figures(new, table)) != expected[table.name]:
                raise SetupError(
                    f"The copy of {table.name} has {found}, not {expected[table.name]}. "
                    "Postgres is left empty."
                )
    return expected


def _copy(old: Connection, new: Connection, table: Table, advance: Callable[[int], None]) -> None:
    driver: Any = new.connection.driver_connection
    columns = ", ".join(f'"{column.name}"' for column in table.columns)
    with driver.cursor().copy(f'COPY "{table.name}" ({columns}) FROM STDIN') as copy:
        for rows in old.execute(table.select()).partitions(CHUNK):
            for row in rows:
                copy.write_row(row)
            advance(len(rows))
    if (serial := table.autoincrement_column) is not None:
        sequence = func.pg_get_serial_sequence(f'"{table.name}"', serial.name)
        new.execute(select(func.setval(sequence, func.max(serial))))
    new.exec_driver_sql(f'ANALYZE "{table.name}"')


def _figures(connection: Connection, table: Table) -> Figures:
    sums = [func.sum(table.c[name]).label(name) for name in SUMMED if name in table.c]
    found = connection.execute(select(func.count().label("rows"), *sums).select_from(table))
    return {name: int(value or 0) for name, value in found.mappings().one().items()}
