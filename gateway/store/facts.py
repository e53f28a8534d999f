"""The single values that a database keeps about itself."""

from typing import Literal

from sqlalchemy import Connection, bindparam, select

from gateway.store.statements import upsert
from gateway.store.tables import facts

Fact = Literal[
    "admin_digest",  # of the admin key that the first start made
    "installation",  # names its keys in Redis
    "newest_master",  # the id of a master key
    "pruned_before",  # ledger rows from before this second may have been deleted
    "revision",  # of the configuration
    "rolled_up_to",  # the last ledger row that is in the totals and the tallies
    "started",  # set by the first start
]

_VALUE = select(facts.c.value).where(facts.c.name == bindparam("name"))


def get_fact(connection: Connection, name: Fact) -> str | None:
    value: str | None = connection.scalar(_VALUE, {"name": name})
    return value


def get_number(connection: Connection, name: Fact) -> int:
    return int(get_fact(connection, name) or 0)


def set_fact(connection: Connection, name: Fact, value: object) -> None:
    upsert(connection, facts, [{"name": name, "value": str(value)}])
