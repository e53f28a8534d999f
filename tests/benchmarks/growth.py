"""How a start, a limit check and a summary fare with a large ledger.

python -m tests.benchmarks.growth [--rows 5000000] [--users 200] [--postgres] [--keep FOLDER]

The rows span the last 30 days, and every user calls each of four models every day. CPU time is the
gateway's, and then that of Postgres and of Redis.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil

from gateway.app.storage import exclusive
from gateway.config.snapshot import Snapshot
from gateway.store import tallies
from gateway.store.rollup import roll_up
from tests.harness.gateway import Gateway
from tests.harness.provider import Provider
from tests.harness.servers import Postgres, Redis
from tests.harness.stores import environment_of

CONFIG = """
providers.mock = { base_url = "$URL" }
models.m0 = { provider = "mock", tier = "light", price = { input = 1, output = 2 } }
plans.paid.limits = [{ window = "month", usd = 1_000_000, then = "block" }]
"""
FILL = """
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < :rows)
INSERT INTO ledger (
    created_at, day, user, model, provider, plan, request_id, key_id, requested_model, task,
    purpose, status, own_key, estimated, step, started_at, duration_ms, input_tokens,
    cached_tokens, cache_write_tokens, output_tokens, reasoning_tokens, cost, provider_cost,
    counted_tokens, counted_requests)
SELECT :began + i * :gap, date((:began + i * :gap) / 1000000, 'unixepoch'), 'u' || (i % :users),
    'm' || (i / :users % 4), 'mock', 'paid', printf('req_%024x', i), 'key_0123456789abcdef', 'auto',
    'chat', 'answer', 'ok', 0, 0, 1, :began + i * :gap, 900, 1000,
    0, 0, 200, 0, 1400000, 1400000, 1200, 1
FROM n
"""


def fill(data_dir, rows, users):
    span = 30 * 86_400 * 10**6
    values = {"rows": rows, "users": users, "began": time.time_ns() // 1000 - span}
    with exclusive(data_dir) as database:
        with database.transaction(write=True) as connection:
            connection.exec_driver_sql("PRAGMA cache_size = -500000")
            connection.exec_driver_sql(FILL, values | {"gap": span // rows})
        asyncio.run(roll_up(database, Snapshot({})))
        asyncio.run(database.write(tallies.sweep))  # or the gateway would, while it is measured


def cpu_seconds(pid):
    """Of a process and its children. Unlike the clock, it says little of the machine's load."""
    family = [parent := psutil.Process(pid), *parent.children()]
    return sum(sum(process.cpu_times()[:4]) for process in family if process.is_running())


def show(name, walls, cpus):
    wall, worst = statistics.median(walls) * 1000, max(walls) * 1000
    cpu = " + ".join(f"{seconds * 1000:.1f}" for seconds in cpus)
    print(f"  {name:<42} {wall:7.1f} ms, worst {worst:7.1f}, CPU {cpu}", flush=True)


def measure(folder, provider, config, servers=(), **environment):
    def timed(name, work, times=5, together=1):
        def once(turn):
            began = time.perf_counter()
            work(turn)
            return time.perf_counter() - began

        pids = [each.process.pid for each in (gateway, *servers)]
        before = {pid: cpu_seconds(pid) for pid in pids}
        with ThreadPoolExecutor(together) as threads:
            walls = list(threads.map(once, range(times)))
        show(name, walls, [(cpu_seconds(pid) - before[pid]) / times for pid in pids])

    gateway = Gateway(folder, provider, config, **environment)
    walls, cpus = [], []
    for _ in range(5):
        gateway.stop()
        began = time.perf_counter()
        gateway.start()
        walls.append(time.perf_counter() - began)
        cpus.append(cpu_seconds(gateway.process.pid))
    show(
        f"start, at a load average of {psutil.getloadavg()[0]:.1f}",
        walls,
        [statistics.median(cpus)],
    )

    month = datetime.now(UTC) - timedelta(30)
    for name, query in {
        "by model": {"by": "model"},
        "by user": {"by": "user"},
        "by user, model and day": {"by": "user,model,day"},
        "of one user, by day": {"by": "day", "user": "u1"},
        "by model, from midday": {"by": "model", "since": f"{month + timedelta(1):%F}T12:00"},
    }.items():
        query = {"since": f"{month:%F}"} | query
        timed(f"month's summary {name}", lambda _, q=query: gateway.get("/usage/summary", **q))

    users = [gateway.key(f"u{at}") for at in range(5)]
    timed("a user's first request", lambda at: users[at].chat().raise_for_status())
    timed("a later request", lambda _: users[0].chat().raise_for_status(), 200)
    timed("20 requests at a time", lambda at: users[at % 5].chat().raise_for_status(), 1_000, 20)
    print(f"  memory {psutil.Process(gateway.process.pid).memory_info().rss / 2**20:.0f} MiB")
    gateway.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--users", type=int, default=200)
    parser.add_argument("--postgres", action="store_true", help="also migrate, and measure there")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the rows between runs")
    options = parser.parse_args()
    config = CONFIG + "".join(f'users.u{at}.plan = "paid"\n' for at in range(options.users))
    with ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        provider, data = stack.enter_context(closing(Provider())), folder / "data"
        if not data.exists():
            fill(data, options.rows, options.users)
        size = (data / "tallygate.db").stat().st_size
        print(f"SQLite, {options.rows} rows of {size / options.rows:.0f} bytes")
        measure(folder, provider, config)
        if options.postgres:
            servers = [stack.enter_context(closing(kind())) for kind in (Postgres, Redis)]
            shared = environment_of(*servers)
            shared["TALLYGATE_MASTER_KEY"] = (data / "master.key").read_text()
            began, url = time.perf_counter(), shared["TALLYGATE_DATABASE_URL"]
            size = migrate(data, url)
            print(f"Postgres, rows of {size / options.rows:.0f} bytes", end=", ")
            print(f"migrated in {time.perf_counter() - began:.0f} s")
            measure(folder, provider, config, servers, **shared)


def migrate(data, url):
    """Gives the size of the ledger there."""
    from gateway.store.shared.postgres import PostgresDatabase, postgres_address
    from gateway.store.shared.transfer import transfer

    with exclusive(data) as source, closing(PostgresDatabase(postgres_address(url))) as target:
        transfer(source, target, lambda *_: None)
        with target.transaction(write=False) as connection:
            return connection.exec_driver_sql("SELECT pg_total_relation_size('ledger')").scalar()


if __name__ == "__main__":
    main()
