"""Tallygate on one, two and four workers: `python -m tests.benchmarks.workers`."""

import argparse
import time
from collections import defaultdict
from contextlib import ExitStack, closing, suppress
from itertools import product

import psutil
import uvloop

from tests.benchmarks import agents, load, peers
from tests.benchmarks.tables import figure, print_header, print_row
from tests.harness.servers import Postgres, Redis
from tests.harness.stores import environment_of

CONNECTIONS = 64  # enough to reach every worker


class Node(peers.Tallygate):
    def __init__(self, provider, users, workers=1, stores=()):
        super().__init__(provider, users=users)
        self.workers, self.stores, self.name = workers, stores, "SQLite"
        if stores:
            self.name = f"{workers} worker{'s' * (workers > 1)}"
            # The tests' short lease would be renewed more often than a real one.
            shared = environment_of(*stores) | {"TALLYGATE_LEASE_SECONDS": None}
            self.environment = self.environment | shared

    def command(self):
        return [*super().command(), "--workers", self.workers]

    def megabytes(self):
        """Workers are forked, so a page that they share is counted once."""
        return sum(process.memory_full_info().pss for process in peers.tree(self.process)) / 1e6

    def store_seconds(self):
        """With the time of children that have ended, since Postgres starts and ends its own."""
        total = 0
        for process in (one for store in self.stores for one in peers.tree(store.process)):
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
        return total


async def request(team, seconds):
    node = team.peer
    await node.reconnect(CONNECTIONS)
    began, own, stores = time.perf_counter(), node.cpu_seconds(), node.store_seconds()
    count = len((await load.send_checked(node, load.plain(), CONNECTIONS, seconds=seconds)).seconds)
    figures = {
        "Requests a second": count / (time.perf_counter() - began),
        "CPU for a request, µs": (node.cpu_seconds() - own) / count * 1e6,
    }
    if node.stores:
        figures["Postgres and Redis for the same, µs"] = (
            (node.store_seconds() - stores) / count * 1e6
        )
    return figures


async def growing_turn(team, seconds):
    return {"CPU for a growing turn, ms": await team.cpu_each("chat") * 1e3}


async def main(arguments):
    figures = defaultdict(lambda: defaultdict(list))
    with ExitStack() as stack:
        provider = stack.enter_context(peers.ReasoningModel().installed())
        await provider.start()
        nodes = [Node(provider, arguments.users)]
        for workers in arguments.workers:
            stores = [stack.enter_context(closing(kind())) for kind in (Postgres, Redis)]
            nodes.append(Node(provider, arguments.users, workers, stores))
        teams, idle = [agents.Team(node, arguments.users) for node in nodes], {}
        for node, team in zip(nodes, teams, strict=True):
            await stack.enter_context(node.installed()).start()
            await load.send_checked(node, load.plain(), CONNECTIONS, each=2)
            idle[node] = [node.megabytes()]
            await team.prepare(provider, ["chat"])
        for _, measure, team in product(range(arguments.rounds), (request, growing_turn), teams):
            for what, value in (await measure(team, arguments.seconds)).items():
                figures[what][team.peer].append(value)
        figures["Memory after the first requests, MB"] = idle
        figures["Memory afterwards, MB"] = {node: [node.megabytes()] for node in nodes}
    print_header(["", *(node.name for node in nodes)])
    for what, values in figures.items():
        print_row([what, *(figure(values[node]) if node in values else "" for node in nodes)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2, 4])
    parser.add_argument("--users", type=int, default=agents.USERS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2)
    uvloop.run(main(parser.parse_args()))
