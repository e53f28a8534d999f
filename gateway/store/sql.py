"""SQL that several tables need.

Building a statement takes far more Python than running it, so those that run often are built once.
"""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Select,
    Table,
    TableValuedAlias,
    Text,
    cast,
    func,
)
from sqlmodel import Session, SQLModel
from sqlmodel.sql.expression import SelectOfScalar

from gateway.store.tables import IS_CALL, MEASURES, SUMMED, ledger, table_of

Query = Select[*tuple[Any, ...]]
Record = TypeVar("Record", bound=SQLModel)


def fetch(connection: Connection, query: SelectOfScalar[Record]) -> list[Record]:
    """The records that a query selects. Changing one does not change its row."""
    with Session(connection) as session:
        return list(session.exec(query))


def sum_of(table: Table, name: str) -> ColumnElement[int]:
    return cast(func.coalesce(func.sum(table.c[name]), 0), BigInteger).label(name)


def measures(table: Table) -> list[ColumnElement[int]]:
    """MEASURES, of the ledger's own rows or of a table of their totals."""
    if table is not ledger:
        return [sum_of(table, name) for name in MEASURES]
    counts = [func.count(when).filter(IS_CALL) for when in (None, ledger.c.downgraded_from)]
    return [*counts, *(sum_of(table, name) for name in SUMMED)]


def parts_of(dialect: str, text: ColumnElement[str], separator: str) -> TableValuedAlias:
    """A table to join, with each part of a text as a `value`. Null has one part, which is empty.

    No part may hold the separator, nor a backslash if that is a line break.
    """
    text = func.coalesce(text, "")
    if dialect != "sqlite":
        return func.regexp_split_to_table(text, separator).table_valued("value").render_derived()
    quoted = func.replace(func.json_quote(text), json.dumps(separator)[1:-1], '","', type_=Text)
    return func.json_each("[" + quoted + "]").table_valued("value")


def by_bytes(connection: Connection, text: ColumnElement[str]) -> ColumnElement[str]:
    """To sort by, as Python would."""
    return text.collate("BINARY" if connection.dialect.name == "sqlite" else "C")


def unindexed(text: ColumnElement[str]) -> ColumnElement[str]:
    """Keeps SQLite, which has no statistics, from preferring this column's index to a better."""
    return text.concat("")


def insert_into(dialect: str, table: Table) -> Any:
    """An INSERT that has `on_conflict_do_update`, which each database spells for itself."""
    return import_module(f"sqlalchemy.dialects.{dialect}").insert(table)


def upsert(connection: Connection, records: Sequence[Record]) -> None:
    """Insert records of one table, replacing any that have the same primary key."""
    if records:
        table, rows = table_of(type(records[0])), [record.model_dump() for record in records]
        connection.execute(_merge(connection.dialect.name, table, adding=False), rows)


def add_rows(connection: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    """Add the values of rows to those with the same keys."""
    if rows:
        connection.execute(_at_once(connection.dialect.name, table, adding=True), rows).all()


def put_rows(connection: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    """Likewise, but replace those."""
    if rows:
        connection.execute(_at_once(connection.dialect.name, table, adding=False), rows).all()


def add_sums(connection: Connection, table: Table, sums: Query, values: Mapping[str, int]) -> None:
    """Add the rows of a constant query, which has the table's columns in its order."""
    connection.execute(_add_from(connection.dialect.name, table, sums), values)


@cache
def _merge(dialect: str, table: Table, adding: bool) -> Any:
    statement = insert_into(dialect, table)
    given = {c: statement.excluded[c.name] for c in table.columns if not c.primary_key}
    merged = {column: column + new for column, new in given.items()} if adding else given
    return statement.on_conflict_do_update(index_elements=table.primary_key, set_=merged)


@cache
def _at_once(dialect: str, table: Table, adding: bool) -> Any:
    # RETURNING makes one statement of all the rows. Otherwise each row would wait for the
    # GIL, with the database locked.
    return _merge(dialect, table, adding).returning(table.c[0])


@cache
def _add_from(dialect: str, table: Table, sums: Query) -> Any:
    return _merge(dialect, table, adding=True).from_select(table.columns.keys(), sums)
