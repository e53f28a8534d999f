"""`make bench`: Tallygate beside its peers, in turns, in one run. See docs/performance.md."""

import argparse
import asyncio
import statistics
from collections import defaultdict
from contextlib import ExitStack

import uvloop
from rich.console import Console
from rich.table import Table

from tests.benchmarks import load, peers

OTHERS = {peer.__name__.lower(): peer for peer in (peers.TensorZero, peers.LiteLLM, peers.Nginx)}
CHUNKS = 100
EVENTS = CHUNKS + 3  # with the opening, the finish and the usage


async def latency(peer, seconds):
    outcome = await load.send_checked(peer, load.plain(), 1, seconds=seconds)
    cuts = statistics.quantiles(outcome.seconds, n=100)
    return cuts[49], cuts[98]


async def one_turn(peer, direct, seconds):
    request = await peer.cpu_each(load.plain(), 32, seconds=seconds)
    stream = await peer.cpu_each(load.streamed(CHUNKS, 5), 16, seconds=seconds, ramp=0.1)
    long = await peer.cpu_each(load.agent_conversation(400_000), 4, seconds=seconds)
    ours, floor = await latency(peer, seconds), await latency(direct, 0.5)
    return {
        "CPU for a request, µs": request * 1e6,
        "CPU for a streamed chunk, µs": stream / EVENTS * 1e6,
        "CPU for a 400 KB conversation, ms": long * 1e3,
        "Added latency p50, ms": (ours[0] - floor[0]) * 1e3,
        "Added latency p99, ms": (ours[1] - floor[1]) * 1e3,
        "Memory after load, MB": peer.megabytes(),
    }


async def main(names, rounds, seconds):
    figures = defaultdict(lambda: defaultdict(list))
    with ExitStack() as stack:
        direct = stack.enter_context(peers.Direct().installed())
        await direct.start()
        kinds = [OTHERS[name] for name in names if OTHERS[name].program.exists()]
        for name in names:
            if OTHERS[name] not in kinds:
                print(f"{name} is not installed, and is left out.")
        running = [
            stack.enter_context(k(direct.port).installed()) for k in (peers.Tallygate, *kinds)
        ]
        for peer in running:
            figures["Start to first answer, s"][peer.name].append(await peer.start())
            figures["Idle memory, MB"][peer.name].append(peer.megabytes())
            await load.send_checked(peer, load.plain(), 8, seconds=1)
        for _ in range(rounds):
            for peer in running:
                for what, value in (await one_turn(peer, direct, seconds)).items():
                    figures[what][peer.name].append(value)
                await asyncio.sleep(0.5)
    show(figures, [peer.name for peer in running])


def show(figures, names):
    table = Table("Medians", *names, *(f"÷ {name}" for name in names[1:]), box=None)
    for what, values in figures.items():
        ours, *theirs = medians = [statistics.median(values[name]) for name in names]
        shown = (f"{value:,.0f}" if value >= 100 else f"{value:.3g}" for value in medians)
        table.add_row(what, *shown, *(f"{ours / other:.2f}" for other in theirs))
    Console(width=160).print(table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", choices=OTHERS, default=list(OTHERS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3)
    arguments = parser.parse_args()
    peers.isolate()
    uvloop.run(main(arguments.peers, arguments.rounds, arguments.seconds))
