"""The CPU of a request under four levels and a pack: `python -m tests.benchmarks.packs`.

Each case is a gateway of its own, so that its background work counts too. They take turns, which
spreads a busy machine's noise over all of them.
"""

import argparse
import itertools
import statistics
import time
from contextlib import ExitStack, closing
from decimal import Decimal

import uvloop

from tests.benchmarks import load, peers
from tests.harness.servers import Postgres, Redis
from tests.harness.stores import environment_of

PACK_USD = 1_000_000
CASES = {"plain": (1, False), "four levels": (4, False), "four levels and a pack": (4, True)}


def make_accounts(gateway, levels, has_pack):
    """Every level has a limit. With a pack, the top one's is used up, so the pack pays."""
    with gateway.admin() as admin:
        for level in range(1, levels):
            limit = {"window": "period", "usd": 0 if has_pack and level == 1 else 1_000_000}
            parent = {"parent": f"level{level - 1}"} if level > 1 else {}
            admin.put(f"/plans/level{level}", json={"limits": [limit]}).raise_for_status()
            user = {"plan": f"level{level}"} | parent
            admin.put(f"/users/level{level}", json=user).raise_for_status()
        parent = {"parent": f"level{levels - 1}"} if levels > 1 else {}
        admin.put("/users/member", json={"plan": "paid"} | parent).raise_for_status()
        if has_pack:
            admin.post("/users/level1/packs", json={"id": "p", "usd": PACK_USD}).raise_for_status()
        gateway.keys = [admin.post("/users/member/keys").json()["key"]]


def check_that_the_pack_paid(gateway):
    with gateway.admin() as admin:
        [pack] = admin.get("/users/level1/packs").json()["data"]
        spent = admin.get("/users/member/quota").json()["spend_usd"]["total"]
    assert Decimal(pack["used"]) == Decimal(spent) > 0, (pack, spent)


async def measure(gateways, connections, seconds, requests):
    each, costs = requests // connections, {name: [] for name in gateways}
    orders = itertools.cycle(itertools.permutations(gateways))
    before = {name: gateway.cpu_seconds() for name, gateway in gateways.items()}
    end, rounds = time.monotonic() + seconds, 0
    while rounds < 2 or time.monotonic() < end:
        rounds += 1
        for name in next(orders):
            await load.send_checked(gateways[name], load.plain(), connections, each=each)
        for name, gateway in gateways.items():
            now = gateway.cpu_seconds()
            costs[name].append((now - before[name]) / (each * connections) * 1e6)
            before[name] = now
    print(f"{connections} connections, {rounds} rounds of {each * connections} requests")
    for name, micros in costs.items():
        ratios = [mine / plain for mine, plain in zip(micros, costs["plain"], strict=True)]
        error = statistics.stdev(ratios) / rounds**0.5
        more = sum(micros) / sum(costs["plain"]) - 1
        print(f"  {name}: {statistics.mean(micros):.0f} µs, {more:+.1%} ± {error:.1%}")


async def main(arguments):
    with ExitStack() as stack:
        provider, gateways = stack.enter_context(peers.Direct().installed()), {}
        await provider.start()
        kinds = (Postgres, Redis) if arguments.shared else ()
        servers = [stack.enter_context(closing(kind())) for kind in kinds]
        for name, case in CASES.items():
            gateway = gateways[name] = peers.Tallygate(provider)
            gateway.environment = environment_of(*servers) if servers else {}
            await stack.enter_context(gateway.installed()).start()
            make_accounts(gateway, *case)
            await load.send_checked(gateway, load.plain(), 8, each=40)
        for connections in arguments.connections:
            await measure(gateways, connections, arguments.seconds, arguments.requests)
        check_that_the_pack_paid(gateway)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", action="store_true", help="on Postgres and Redis")
    parser.add_argument("--connections", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--seconds", type=int, default=90, help="for each count of connections")
    parser.add_argument("--requests", type=int, default=480, help="in each round, for each case")
    uvloop.run(main(parser.parse_args()))
