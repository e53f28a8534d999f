"""Packs across time, crashes and nodes."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal

import httpx
import pytest

from tests.harness.clock import Clock
from tests.harness.gateway import User, error_of, eventually
from tests.harness.packs import add_models, buy, call, filling, packs_of, spent_of
from tests.harness.provider import chunk, events

pytestmark = pytest.mark.slow

DAY = 86_400


def test_packs_last_through_midnight_an_expiry_during_a_call_and_a_kill(start, provider, tmp_path):
    clock, now = Clock(tmp_path / "clock"), time.time() // DAY * DAY + DAY / 2
    clock.set(now)
    gateway = start(**clock.environment)
    add_models(gateway)
    provider.always(filling())
    user = gateway.user({"window": "day", "usd": 0.001})
    buy(user, "brief", usd=0.01, expires_at=datetime.fromtimestamp(now + 60, UTC).isoformat())
    buy(user, "lasting", usd=0.01)

    provider.next(filling(go_on := threading.Event()))
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(call, user, 300)
        eventually(lambda: provider.running)
        clock.set(now + 60)
        go_on.set()
        assert answer.result().status_code == 200
    call(user)
    assert packs_of(user, "used") == {"brief": "0.002", "lasting": "0.001"}
    assert packs_of(user) == {"brief": "0", "lasting": "0.009"}

    clock.set(now + DAY)
    call(user, 200)
    assert (packs_of(user)["lasting"], spent_of(user)) == ("0.008", ["0.001"])

    provider.next(events(chunk("word " * 20), never := threading.Event()))
    with user.stream(model="even", max_tokens=100):
        gateway.stop(signal.SIGKILL)
    never.set()
    gateway.start()
    last = user.rows()[-1]
    assert last["status"] == "interrupted" and Decimal(last["cost_usd"]) > 0
    assert Decimal(packs_of(user)["lasting"]) == Decimal("0.008") - Decimal(last["cost_usd"])
    assert spent_of(user) == ["0.001"]


def test_two_hundred_parallel_calls_pass_neither_a_teams_limit_nor_its_packs(
    cluster, provider, redis
):
    first = cluster[0]
    add_models(first)
    team = first.user({"window": "period", "usd": "0.0305"})
    members = [first.user(account={"parent": team.name}) for _ in range(10)]
    buy(team, "first", usd="0.0203", expires_at="2999-01-01")
    buy(team, "second", usd="0.0292")
    provider.always(filling(go_on := threading.Event()))
    limits = httpx.Limits(max_connections=200, max_keepalive_connections=10)
    for node in cluster:
        node.http = httpx.Client(base_url=node.url, timeout=90, trust_env=False, limits=limits)

    def ask(turn):
        member = members[turn // 2 % len(members)]
        caller = User(cluster[turn % 2], member.name, {"key": member.key, "id": member.key_id})
        return call(caller, stream=turn % 3 == 0)

    with ThreadPoolExecutor(200) as threads:
        try:
            calls = [threads.submit(ask, turn) for turn in range(200)]
            eventually(lambda: provider.running + sum(each.done() for each in calls) == 200, 90)
            redis.send("FLUSHALL")
        finally:
            go_on.set()
        statuses = [each.result().status_code for each in calls]

    assert (statuses.count(200), statuses.count(429)) == (80, 120)
    assert packs_of(team, "used") == {"first": "0.0203", "second": "0.0292"}
    assert spent_of(team) == ["0.0305"]
    assert sum(member.spent() for member in members) == Decimal("0.08")
    for turn in range(2):
        eventually(lambda t=turn: error_of(ask(t)) == (429, "insufficient_quota"))
