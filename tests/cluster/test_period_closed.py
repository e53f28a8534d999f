"""`period.closed` from real processes, which were down when the period ended."""

import base64
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from standardwebhooks import Webhook

from tests.harness.clock import Clock
from tests.harness.gateway import eventually
from tests.harness.provider import Provider, status
from tests.harness.statements import statements_of

SECRET = "whsec_" + base64.b64encode(b"a signing key of the tests").decode()
DAY = 86_400


@pytest.mark.parametrize("shared", [False, True], ids=["sqlite", "two nodes"])
def test_each_period_that_ended_meanwhile_is_announced_once(request, shared, start, tmp_path):
    clock = Clock(tmp_path / "clock")
    clock.set(time.time() - 70 * DAY)
    environment = clock.environment | (request.getfixturevalue("environment") if shared else {})
    nodes = [start(folder=f"node{at}", **environment) for at in range(1 + shared)]
    with closing(Provider()) as receiver:
        receiver.always(status(200, {}))
        nodes[0].change("PUT", "/webhooks/billing", {"url": receiver.url, "secret": SECRET})
        user = nodes[0].user()
        user.chat(model="light").raise_for_status()
        for node in nodes:
            node.stop(signal.SIGKILL)

        clock.set(time.time())
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda node: node.start(), nodes))

        def delivered():
            return nodes[-1].get("/deliveries", user=user.name, status="delivered")["data"]

        eventually(lambda: len(delivered()) == 2)
        messages = [Webhook(SECRET).verify(seen.raw, dict(seen.headers)) for seen in receiver.seen]

    *closed, current = statements_of(nodes[-1], user.name)
    theirs = [each for each in messages if each["data"]["user"] == user.name]
    assert {each["type"] for each in theirs} == {"period.closed"}
    assert sorted((each["data"] for each in theirs), key=lambda data: data["number"]) == closed
    assert [each["cost_usd"] for each in (*closed, current)] == ["0.00002", "0", "0"]
