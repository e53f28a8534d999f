"""Seeded histories of accounts, packs and statements, against a plain reference.

TALLYGATE_MODEL_SEEDS=10-40 runs other seeds. A failure prints the steps that led to it.
"""

import os
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from tests.harness.clock import Clock
from tests.model.reference import Books
from tests.model.walk import MODELS, Walk

FIRST, LAST = map(int, os.environ.get("TALLYGATE_MODEL_SEEDS", "1-2").split("-"))
ZONES = ["UTC", "America/Santiago", "Europe/Paris", "Asia/Kolkata"]


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
@pytest.mark.parametrize("shared", [False, True], ids=["sqlite", "postgres"])
def test_the_gateway_agrees_with_the_reference(request, start, tmp_path, shared, seed):
    zone, clock = ZONES[seed % len(ZONES)], Clock(tmp_path / "clock")
    books = Books(ZoneInfo(zone), int(datetime(2031, 1, 31, 12, tzinfo=UTC).timestamp()))
    clock.set(books.now)
    environment = clock.environment | (request.getfixturevalue("environment") if shared else {})
    config = f'timezone = "{zone}"\n{MODELS}'
    nodes = [start(config, folder=f"node{at}", **environment) for at in range(1 + shared)]
    walk = Walk(seed, books, clock, nodes, request.getfixturevalue("redis") if shared else None)

    walk.take(200, ["kill", "kill_in_a_call"] + ["lose_redis", "restart_redis"] * shared)

    print(walk.happened)
    assert all(walk.happened[each] for each in ("answered", "refused", "paid_by_a_pack"))
    assert any(walk.closed.values())
    assert all("Traceback" not in node.log for node in nodes)
