"""Mixed traffic against flaky providers, while the process or its database is in trouble."""

import asyncio
import random
import signal
import sqlite3
import threading
from collections import Counter
from contextlib import closing, contextmanager
from dataclasses import dataclass
from decimal import Decimal

import aiohttp
import psutil
import pytest

from tests.harness.gateway import MODELS, chat_body, error_of, eventually
from tests.harness.provider import CUT, DONE, answer, chunk, events, status, usage

pytestmark = pytest.mark.slow

CLIENTS = 12
CONFIG = f"""
retries = 0
{MODELS}
[providers.second]
base_url = "$URL"
max_concurrency = 4

[models.twin]
provider = "second"
price = {{ input = 1, output = 2 }}

[routes.mixed]
models = ["light", "twin"]
strategy = "weighted"
"""


@dataclass
class Call:
    number: int
    request_id: str | None = None
    status: int | None = None
    received: bytes = b""
    whole: bool = False

    @property
    def counts(self):
        return 100 + self.number, 1 + self.number % 50


def flaky(chance):
    async def reply(request, body):
        counts = usage(*Call(int(body["messages"][0]["content"])).counts)
        words = [part for _ in range(chance.randint(1, 6)) for part in (chunk("word "), 0.01)]
        good = answer("word ", counts=counts, wait=chance.choice([0, 0, 0.07]))
        if body.get("stream") and chance.random() < 0.7:
            good = events(*words, chunk(finish="stop"), chunk(usage=counts), DONE)
        bad = [status(500), status(404), events(*words, CUT), events({"error": "busy"})]
        return await (good if chance.random() < 0.85 else chance.choice(bad))(request, body)

    return reply


class Traffic:
    def __init__(self, gateway, provider):
        self.calls = []
        self.user = gateway.user({"window": "total", "usd": 1_000}, max_concurrency=4 * CLIENTS)
        self._gateway = gateway
        self._chance = random.Random(7)
        provider.always(flaky(random.Random(8)))

    @contextmanager
    def running(self):
        stop = threading.Event()
        thread = threading.Thread(target=asyncio.run, args=[self._crowd(stop)])
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def wait_for(self, count, happened=lambda call: call.whole):
        since = len(self.calls)
        eventually(lambda: sum(map(happened, self.calls[since:])) >= count, 90)

    def check_the_ledger(self):
        eventually(lambda: not holds(self._gateway))
        rows = self.user.rows()
        charged = {row["request_id"]: row for row in rows if row["cost_usd"] != "0"}
        assert len(charged) == sum(row["cost_usd"] != "0" for row in rows)
        for call in self.calls:
            row = charged.get(call.request_id)
            if call.whole:
                assert (row["status"], row["estimated"]) == ("ok", False)
                assert (row["input_tokens"], row["output_tokens"]) == call.counts
                assert Decimal(row["cost_usd"]) * 10**6 == call.counts[0] + 2 * call.counts[1]
            elif b"word" in call.received:
                assert row, call
            elif call.status != 200:
                assert not row, call
        assert Decimal(self.user.me()["limits"][0]["spent"]) == self.user.spent()

        # With room for one call, a hold that was left in memory would shut the user out.
        self._gateway.change("PATCH", f"/plans/{self.user.name}", {"max_concurrency": 1})
        assert self.user.chat("1", "mixed").status_code != 429
        return Counter(row["status"] for row in rows)

    async def _crowd(self, stop):
        async def client(session):
            while not stop.is_set():
                self.calls.append(call := Call(len(self.calls)))
                try:
                    async with asyncio.timeout(self._chance.choice([0.03, 60, 60, 60, 60])):
                        await self._ask(session, call)
                except (aiohttp.ClientError, TimeoutError):
                    pass
                await asyncio.sleep(0 if call.whole else 0.05)

        async with aiohttp.ClientSession(self._gateway.url, headers=self.user.headers) as session:
            await asyncio.gather(*(client(session) for _ in range(CLIENTS)))

    async def _ask(self, session, call):
        stream, leaves = self._chance.random() < 0.6, self._chance.random() < 0.15
        body = chat_body(str(call.number), "mixed", stream=stream)
        async with session.post("/v1/chat/completions", json=body) as response:
            call.request_id, call.status = response.headers["x-request-id"], response.status
            async for data in response.content.iter_any():
                call.received += data
                if leaves:
                    return
            call.whole = response.ok and (not stream or call.received.endswith(DONE))


def database(gateway):
    return closing(
        sqlite3.connect(gateway.data_dir / "tallygate.db", timeout=30, isolation_level=None)
    )


def holds(gateway):
    with database(gateway) as connection:
        return connection.execute("SELECT count(*) FROM holds").fetchone()[0]


def test_repeated_kills_lose_no_answer_and_leave_no_hold(start, provider):
    gateway = start(CONFIG)
    traffic = Traffic(gateway, provider)

    with traffic.running():
        for _ in range(3):
            traffic.wait_for(60)
            gateway.restart(signal.SIGKILL)
        traffic.wait_for(60)

    assert traffic.check_the_ledger().keys() == {"ok", "error", "cancelled", "interrupted"}
    assert "Traceback" not in gateway.log


@contextmanager
def locked(gateway):
    with database(gateway) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def full(gateway):
    """No file of the process can be written past its first byte."""
    process = psutil.Process(gateway.process.pid)
    if not hasattr(process, "rlimit"):
        pytest.skip("this system cannot limit the size of another process's files")
    before = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (1, before[1]))
    try:
        yield
    finally:
        process.rlimit(psutil.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("trouble", [locked, full])
def test_a_database_in_trouble_refuses_work_loses_nothing_and_recovers(start, provider, trouble):
    gateway = start(CONFIG)
    traffic, newcomer = Traffic(gateway, provider), gateway.user()

    with traffic.running():
        traffic.wait_for(60)
        with trouble(gateway):
            eventually(lambda: gateway.http.get("/readyz").status_code == 503)
            assert error_of(newcomer.chat("0", "mixed")) == (503, "gateway_unavailable")
            traffic.wait_for(CLIENTS, lambda call: b"gateway_unavailable" in call.received)
        traffic.wait_for(60)

    traffic.check_the_ledger()
    assert newcomer.rows() == []


def test_an_answer_that_cannot_be_recorded_is_withheld_and_not_charged(gate, user, provider):
    # The stream is all there at once, and its connection lingers.
    said = b'data: {"choices":[{"delta":{"content":"Hi"}}]}\n\n'
    said += b'data: {"choices":[{"delta":{},"finish_reason":"stop"}]}\n\n'
    provider.next(events(said + DONE, 600))

    with locked(gate):
        assert error_of(user.chat(stream=True)) == (503, "gateway_unavailable")

    [row] = eventually(user.rows)
    assert (row["status"], row["cost_usd"]) == ("error", "0")
    eventually(lambda: gate.http.get("/readyz").is_success)


def test_sockets_and_memory_return_to_their_baseline(start, provider):
    gateway = start(CONFIG)
    traffic, process = Traffic(gateway, provider), psutil.Process(gateway.process.pid)

    async def drop_streams():
        async def drop(session):
            body = chat_body("word " * 10_000, "standard", stream=True)
            async with session.post("/v1/chat/completions", json=body) as response:
                assert b"word" in await response.content.readany()

        async with aiohttp.ClientSession(gateway.url, headers=gateway.user().headers) as session:
            for _ in range(10):
                await asyncio.gather(*(drop(session) for _ in range(30)))

    def storm():
        with traffic.running():
            traffic.wait_for(100)
        asyncio.run(drop_streams())  # last, since it uses up the connections kept for reuse
        eventually(lambda: provider.running == 0 and len(process.net_connections()) <= sockets)
        return process.memory_info().rss

    provider.always(events(chunk("word " * 10_000), 600), model="standard")
    sockets = len(process.net_connections())
    warm = storm()

    assert storm() - warm < 10 * 2**20  # each storm carries 30 MB of text
    traffic.check_the_ledger()
