"""How statements and searches fare with many users and a large ledger.

python -m tests.benchmarks.accounts [--users 100000] [--rows 5000000] [--postgres] [--keep FOLDER]

A fifth of the users are members of one organisation, in 100 teams. Each user has a key, and a run
of calls in each of two periods, of which the first is closed. The gateway's own code adds up the
rows. A member makes a call before each request that is timed, so a statement is never up to date.
A line has the CPU of the gateway, of its event loop alone, and of any servers. It ends with the
longest that `/healthz` took during one more such request.
The command fails if a median is over 200 ms, unless its line is in brackets.
"""

import argparse
import asyncio
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from functools import partial
from pathlib import Path

import psutil

from gateway.app.storage import embedded
from gateway.config.account_specs import KeySpec
from gateway.config.entries import Entry, new_entry
from gateway.store import tallies
from gateway.store.rollup import roll_up
from gateway.store.statements.service import Statements
from tests.benchmarks.growth import cpu_seconds, migrate
from tests.harness.gateway import MODELS, Gateway
from tests.harness.provider import Provider
from tests.harness.servers import Postgres, Redis
from tests.harness.statements import total
from tests.harness.stores import environment_of

TARGET_SECONDS = 0.2
TIMES = 9
FILL = """
WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < :rows),
    calls(i, u, at) AS (SELECT i, i * :users / :rows, :began + i * :gap FROM n)
INSERT INTO ledger (
    created_at, day, user, ancestors, model, tags, provider, plan, request_id, key_id,
    requested_model, task, purpose, status, own_key, estimated, step, started_at, duration_ms,
    input_tokens, cached_tokens, cache_write_tokens, output_tokens, reasoning_tokens, cost,
    provider_cost, counted_tokens, counted_requests)
SELECT at, date(at / 1000000, 'unixepoch'), printf('u%06d', u),
    CASE WHEN u % 5 = 0 THEN 'team' || (u / 5 % 100) || char(10) || 'org' END,
    'm' || ((u + i % 2) % 12), 'project' || (u / 5 % 300) || ',web', 'mock', 'paid',
    printf('req_%024x', at), printf('key_%016x', u), 'auto', 'chat', 'answer', 'ok', 0, 0, 1, at,
    900, 1000, 0, 0, 200, 0, 1400000, 1400000, 1200, 1
FROM calls
"""


def entries(users, anchor):
    paid, now = {"plan": "paid", "anchor": anchor.isoformat()}, datetime.now(UTC)
    yield new_entry("plans", "paid", {"limits": [{"window": "month", "usd": 10**6}]})
    yield new_entry("users", "org", paid)
    for team in range(100):
        yield new_entry("users", f"team{team}", {"plan": "paid", "parent": "org"})
    for at in range(users):
        name = f"u{at:06}"
        body = paid if at % 5 else {"plan": "paid", "parent": f"team{at // 5 % 100}"}
        yield new_entry("users", name, body | {"metadata": {"stripe": f"cus_{at * 7919:x}"}})
        key = KeySpec(user=name, digest=f"{at:064x}", label=f"Laptop {at}", created_at=now)
        yield Entry("keys", f"key_{at:016x}", key)


async def fill(data_dir, users, rows):
    anchor = datetime.now(UTC).replace(hour=0, minute=0, second=0) - timedelta(20)
    async with embedded(data_dir) as storage:
        database, config = storage.database, storage.config_store
        await (statements := Statements(database, config)).begin()
        await config.change(lambda _: list(entries(users, anchor.date())), "the benchmark")
        with database.transaction(write=True) as connection:
            connection.exec_driver_sql("PRAGMA cache_size = -500000")
            for first in (anchor - timedelta(21), anchor + timedelta(1)):
                values = {
                    "users": users,
                    "rows": rows // 2,
                    "began": int(first.timestamp()) * 10**6,
                }
                connection.exec_driver_sql(FILL, values | {"gap": 2 * 86_400 * 10**6 * 2 // rows})
        await asyncio.gather(roll_up(database, config.snapshot), statements.update())
        await database.write(tallies.sweep)  # or the gateway would, while it is measured


def loop_seconds(pid):
    [main] = (thread for thread in psutil.Process(pid).threads() if thread.id == pid)
    return main.user_time + main.system_time


def longest_wait(gateway, request):
    """Of another client, while a request is served."""
    waits = []
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(request)
        while not (waits and running.done()):
            waits.append(gateway.http.get("/healthz").elapsed.total_seconds())
            time.sleep(0.005)
    running.result().raise_for_status()
    return max(waits)


def measure(folder, provider, servers=(), **environment):
    """Gives the names of what was too slow."""
    gateway, slow = Gateway(folder, provider, MODELS, **environment), []
    pid = gateway.process.pid
    clocks = [partial(cpu_seconds, pid), partial(loop_seconds, pid)]
    print(f"  started with {clocks[0]():.1f} s of CPU")
    clocks += [partial(cpu_seconds, each.process.pid) for each in servers]

    def repeated(name, request, times=TIMES):
        walls, cpus = [], [0] * len(clocks)
        for _ in range(times):
            member.chat(model="light").raise_for_status()
            before, began = [clock() for clock in clocks], time.perf_counter()
            response = request().raise_for_status()
            walls.append(time.perf_counter() - began)
            cpus = [cpu + clock() - b for cpu, clock, b in zip(cpus, clocks, before, strict=True)]
        median, cpu = statistics.median(walls), ", ".join(f"{c / times * 1000:.0f}" for c in cpus)
        print(f"  {name:<38} {median * 1000:5.0f} ms, worst {max(walls) * 1000:5.0f}", end="; ")
        print(f"CPU {cpu}; /healthz {longest_wait(gateway, request) * 1000:.0f}", flush=True)
        if median > TARGET_SECONDS and not name.startswith("("):
            slow.append(name)
        return response

    def timed(name, path, times=TIMES, **query):
        return repeated(name, partial(gateway.admin, "GET", path, **query), times)

    def changed(name, method, path_and_body):
        repeated(name, lambda: gateway.admin(method, *path_and_body(f"new{time.time_ns()}")))

    def own(name, path, times=TIMES, **query):
        headers = {"authorization": f"Bearer {head.key}"}
        repeated(name, partial(gateway.http.get, path, params=query, headers=headers), times)

    try:
        member, head = gateway.key("u000000"), gateway.key("org")
        print(f"  at a load average of {psutil.getloadavg()[0]:.1f}")
        listed = timed("the organisation's list", "/users/org/statements").json()["data"]
        current, closed = (each["start"] for each in listed[:2])
        for whose, name in (
            ("a user", "u000001"),
            ("a team", "team0"),
            ("the organisation", "org"),
        ):
            timed(f"{whose}'s open statement", f"/users/{name}/statements/{current}")
        timed("its closed statement", path := f"/users/org/statements/{closed}")
        timed("(the same as CSV, with every member)", path, format="csv")
        usage = {"members": True, "by": "model"}
        timed("(a team's usage by model)", "/usage/summary", user="team0", **usage)
        summed = timed("(the organisation's)", "/usage/summary", user="org", **usage).json()["data"]
        timed("(a team's usage by tag)", "/usage/summary", user="team0", members=True, by="tag")
        stated = total(gateway.get("/users/org/statements")["data"])
        assert stated == total(summed) + TIMES * Fraction("0.00002")  # with the calls since
        for kind, text in (("users", "CUS_1EEF"), ("users", "u0"), ("keys", "top 99")):
            assert timed(f"{kind}?q={text}", f"/{kind}", q=text).json()["data"]
        assert not timed("users?q=nobody", "/users", q="nobody").json()["data"]
        timed("users?plan=none", "/users", plan="none")
        timed("the organisation's teams", "/accounts", under="org")
        in_team = {"plan": "paid", "parent": "team1"}
        changed("(a new user)", "PUT", lambda new: (f"/users/{new}", in_team))
        changed("(a new key)", "POST", lambda new: ("/users/u000002/keys", {"label": new}))
        changed("(a new pack)", "POST", lambda new: ("/users/u000002/packs", {"id": new, "usd": 1}))
        timed("(everyone's spending)", "/spending", 1)
        timed("(the same as CSV)", "/spending", 1, format="csv")
        timed("(the organisation's spending)", "/spending", 1, user="org", members=True)
        own("its own statement", f"/v1/me/statements/{current}")
        usage = {"members": True, "since": closed}
        own(
            "(its own usage by user, last page)",
            "/v1/me/usage",
            1,
            by="user",
            after=19_000,
            **usage,
        )
        own("(its own usage by tag)", "/v1/me/usage", 1, by="tag", **usage)
        print(f"  memory {psutil.Process(pid).memory_info().rss / 2**20:.0f} MiB")
    finally:
        gateway.stop()
    return slow


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=100_000)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--postgres", action="store_true", help="also migrate, and measure there")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the rows between runs")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        provider, data = stack.enter_context(closing(Provider())), folder / "data"
        if not data.exists():
            began, cpu = time.perf_counter(), time.process_time()
            asyncio.run(fill(data, options.users, options.rows))
            print(f"Set up in {time.perf_counter() - began:.0f} s", end=", ")
            print(f"CPU {time.process_time() - cpu:.0f} s")
        print(f"SQLite, {options.users} users and {options.rows} rows")
        slow = measure(folder, provider)
        if options.postgres:
            servers = [stack.enter_context(closing(kind())) for kind in (Postgres, Redis)]
            shared = environment_of(*servers)
            shared["TALLYGATE_MASTER_KEY"] = (data / "master.key").read_text()
            migrate(data, shared["TALLYGATE_DATABASE_URL"])
            print("Postgres")
            slow += measure(folder, provider, servers, **shared)
    if slow:
        sys.exit(f"Over {TARGET_SECONDS * 1000:.0f} ms: {', '.join(slow)}")


if __name__ == "__main__":
    main()
