"""The single values that a database keeps about itself."""

from typing import Literal

from sqlalchemy import Connection, bindparam
from sqlmodel import select

from gateway.store.sql import upsert
from gateway.store.tables import Property

Name = Literal[
    "admin_digest",  # of the admin key that the first start made
    "feedback_revision",  # rises with each change to the feedback
    "installation",  # the prefix of its keys in Redis
    "newest_master",  # the id of a master key
    "pruned_before",  # ledger rows from before this second may have been deleted
    "revision",  # of the configuration
    "rolled_up_to",  # the last ledger row that is in the totals and the tallies
    "spend_backlog",  # the last of the older rows that are not in `account_spend` yet
    "spend_rolled_up_to",  # the last ledger row that is in it
    "started",  # set by the first start
    "statements",  # how far they have come, as JSON
]

_VALUE = select(Property.value).where(Property.name == bindparam("name"))


def get_property(connection: Connection, name: Name) -> str | None:
    value: str | None = connection.scalar(_VALUE, {"name": name})
    return value


def get_number(connection: Connection, name: Name) -> int:
    return int(get_property(connection, name) or 0)


def set_property(connection: Connection, name: Name, value: object) -> None:
    upsert(connection, [Property(name=name, value=str(value))])
