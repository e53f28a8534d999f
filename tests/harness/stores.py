"""Fixtures and helpers for tests that use Postgres and Redis.

Only the top conftest imports the fixtures: each further import would start servers of its own.
"""

import base64
import importlib.util
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.harness.gateway import MODELS, Gateway
from tests.harness.servers import Postgres, Redis, lacking

MASTER_KEY = base64.b64encode(bytes(range(32))).decode()

__all__ = ["cluster", "environment", "postgres", "redis"]


def environment_of(postgres, redis):
    return {
        "TALLYGATE_DATABASE_URL": postgres.new_database(),
        "TALLYGATE_REDIS_URL": redis.url,
        "TALLYGATE_MASTER_KEY": MASTER_KEY,
        "TALLYGATE_LEASE_SECONDS": "3",
    }


def _need_the_extra():
    if not all(map(importlib.util.find_spec, ("psycopg", "redis"))):
        lacking("The extra `postgres`")


@pytest.fixture(scope="session")
def postgres():
    _need_the_extra()
    with closing(Postgres("fsync=off")) as server:
        yield server


@pytest.fixture(scope="session")
def redis():
    _need_the_extra()
    with closing(Redis()) as server:
        yield server


@pytest.fixture
def environment(postgres, redis):
    """The variables of a new installation."""
    return environment_of(postgres, redis)


def start_together(folder, provider, *environments):
    def start(at):
        return Gateway(folder / f"node{at}", provider, MODELS, **environments[at])

    with ThreadPoolExecutor() as threads:
        return list(threads.map(start, range(len(environments))))


def is_ready(node):
    return node.http.get("/readyz").status_code == 200


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, shared_provider, postgres, redis):
    """Two nodes that started at once on an empty database. Only the first has ONLY_HERE."""
    common = environment_of(postgres, redis)
    folder, first = tmp_path_factory.mktemp("cluster"), common | {"ONLY_HERE": "a-key"}
    nodes = start_together(folder, shared_provider, first, common)
    yield nodes
    for node in nodes:
        node.stop()
        assert "Traceback" not in node.log
