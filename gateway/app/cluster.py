"""The storage that many nodes share: Postgres and Redis."""

import os
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path

from sqlalchemy import Connection

from gateway.app.storage import CACHE_BYTES, PREDICTION_BYTES, SESSION_BYTES, Storage, unlock
from gateway.config.environment import Environment
from gateway.store.config_store import ConfigStore
from gateway.store.ledger import Ledger
from gateway.store.properties import get_property, set_property
from gateway.store.purses import Purses
from gateway.store.shared.counters import RedisCounters
from gateway.store.shared.members import Members
from gateway.store.shared.node import Node
from gateway.store.shared.postgres import LoopConnection, PostgresDatabase, postgres_address
from gateway.store.shared.script import redis_address
from gateway.store.shared.ttl_cache import RedisTtlCache
from gateway.store.shared.writer import PostgresWriter


@asynccontextmanager
async def shared(data_dir: Path) -> AsyncIterator[Storage]:
    environment = Environment()
    postgres = postgres_address(environment.database_url or "")
    redis, lease = redis_address(environment.redis_url or ""), environment.lease()
    name = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(3)}"
    async with AsyncExitStack() as stack:
        database = stack.enter_context(closing(PostgresDatabase(postgres)))
        database.migrate()
        keyring = await unlock(database, data_dir)
        prefix = f"tallygate:{await database.write(_installation)}"
        config_store = ConfigStore(database, keyring, os.environ, shared=True)
        writer = stack.enter_context(closing(PostgresWriter(LoopConnection(postgres), name)))
        members = Members(stack.enter_context(closing(LoopConnection(postgres))), name)
        totals = Ledger(database).totals
        counters = RedisCounters(redis, f"{prefix}:counters", name, totals, members.rows_after)
        sessions = RedisTtlCache("sessions", SESSION_BYTES, redis, prefix, keyring)
        answers = RedisTtlCache("answers", CACHE_BYTES, redis, prefix, keyring)
        predictions = RedisTtlCache("predictions", PREDICTION_BYTES, redis, prefix, keyring)
        purses = Purses(database, members.rows_after)
        node = Node(members, counters, writer, purses, config_store, lease)
        for close in (counters.close, sessions.close, answers.close, predictions.close, node.leave):
            stack.push_async_callback(close)
        yield Storage(
            database=database,
            keyring=keyring,
            config_store=config_store,
            writer=writer,
            counters=counters,
            purses=purses,
            sessions=sessions,
            answers=answers,
            predictions=predictions,
            node=node,
        )


def _installation(connection: Connection) -> str:
    """The prefix of this database's Redis keys, so that another's counters are never read."""
    if not (name := get_property(connection, "installation")):
        set_property(connection, "installation", name := secrets.token_hex(4))
    return name
