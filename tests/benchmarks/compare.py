"""`make bench`: Tallygate beside its peers, in turns, in one run. See docs/performance.md."""

import argparse
import statistics
from collections import defaultdict
from contextlib import ExitStack, asynccontextmanager
from itertools import product
from operator import truediv
from pathlib import Path

import uvloop

from tests.benchmarks import agents, load, peers
from tests.benchmarks.agent_dialects import DIALECTS
from tests.benchmarks.tables import figure, print_table

OTHERS = {peer.__name__.lower(): peer for peer in (peers.TensorZero, peers.LiteLLM, peers.Nginx)}
CHUNKS = 100
EVENTS = CHUNKS + 3  # with the opening, the finish and the usage
LONG = load.agent_conversation(400_000)
TURN = load.agent_turn(400_000, CHUNKS, 5)


async def latency(peer, seconds):
    outcome = await load.send_checked(peer, load.plain(), 1, seconds=seconds)
    cuts = statistics.quantiles(outcome.seconds, n=100)
    return cuts[49], cuts[98]


async def request(peer, direct, seconds):
    return {"CPU for a request, µs": await peer.cpu_each(load.plain(), 32, seconds=seconds) * 1e6}


async def slow_request(peer, direct, seconds):
    cpu = await peer.cpu_each(load.slow(), 64, seconds=seconds, ramp=0.1)
    return {"CPU for a request that waits 100 ms, µs": cpu * 1e6}


async def chunk(peer, direct, seconds):
    stream = await peer.cpu_each(load.streamed(CHUNKS, 5), 32, seconds=seconds, ramp=0.1)
    return {"CPU for a streamed chunk, µs": stream / EVENTS * 1e6}


async def conversation(peer, direct, seconds):
    cpu = await peer.cpu_each(LONG, 4, seconds=seconds)
    return {"CPU for a 400 KB conversation, ms": cpu * 1e3}


async def agent_turn(peer, direct, seconds):
    cpu = await peer.cpu_each(TURN, 16, seconds=seconds, ramp=0.5)
    return {"CPU for an agent turn, ms": cpu * 1e3}


async def added_latency(peer, direct, seconds):
    ours, floor = await latency(peer, seconds), await latency(direct, 0.2)
    return {
        "Added latency p50, ms": (ours[0] - floor[0]) * 1e3,
        "Added latency p99, ms": (ours[1] - floor[1]) * 1e3,
        "Memory after load, MB": peer.megabytes(),
    }


MEASURES = {
    measure.__name__: measure
    for measure in (request, slow_request, chunk, conversation, agent_turn, added_latency)
}


AGENT_MEASURES = {f"growing_{dialect}": dialect for dialect in DIALECTS}


def growing_row(dialect):
    return f"CPU for a growing turn in {DIALECTS[dialect].name}, ms"


@asynccontextmanager
async def in_front_of(provider, arguments, users=1):
    """The gateways, installed and not yet started."""
    with provider.installed(), ExitStack() as stack:
        await provider.start()
        checkouts = (None, *(path.absolute() for path in arguments.checkouts))
        ours = [peers.Tallygate(provider, users=users, checkout=path) for path in checkouts]
        others = [OTHERS[name](provider) for name in arguments.peers]
        yield [stack.enter_context(peer.installed()) for peer in (*ours, *others)]


async def measure_instant(figures, measures, arguments):
    direct = peers.Direct()
    async with in_front_of(direct, arguments) as running:
        for peer in running:
            figures["Start to first answer, s"][peer.name].append(await peer.start())
            figures["Idle memory, MB"][peer.name].append(peer.megabytes())
            await load.send_checked(peer, load.plain(), 8, seconds=1)
        # A shared machine's speed drifts, so turns are short and the peers' turns are adjacent.
        for _, measure, peer in product(range(arguments.rounds), measures, running):
            for what, value in (await measure(peer, direct, arguments.seconds)).items():
                figures[what][peer.name].append(value)


async def measure_agents(figures, dialects, arguments):
    """In new processes, since `auto` must find only the provider that has TLS."""
    provider = peers.ReasoningModel()
    async with in_front_of(provider, arguments, arguments.users) as running:
        teams = [agents.Team(peer, arguments.users) for peer in running]
        for team in teams:
            await team.peer.start()
            await team.prepare(provider, dialects)
        for _, dialect, team in product(range(arguments.rounds), dialects, teams):
            if dialect in team.agents:
                cpu = await team.cpu_each(dialect)
                figures[growing_row(dialect)][team.peer.name].append(cpu * 1e3)
        for peer in running:
            figures["Memory after the growing turns, MB"][peer.name].append(peer.megabytes())
    for dialect in dialects:
        if dialect != "chat" and "chat" in dialects:
            untranslated = figures[growing_row("chat")]
            figures[f"{DIALECTS[dialect].name} ÷ Chat Completions"] = {
                name: list(map(truediv, values, untranslated[name]))
                for name, values in figures[growing_row(dialect)].items()
            }


async def main(arguments):
    for name in [name for name in arguments.peers if not OTHERS[name].program.exists()]:
        print(f"{name} is not installed, and is left out.")
        arguments.peers.remove(name)
    figures = defaultdict(lambda: defaultdict(list))
    if measures := [MEASURES[name] for name in arguments.measures if name in MEASURES]:
        await measure_instant(figures, measures, arguments)
    if dialects := [AGENT_MEASURES[name] for name in arguments.measures if name in AGENT_MEASURES]:
        await measure_agents(figures, dialects, arguments)
    show(figures)


def show(figures):
    """Medians, then Tallygate's ratio to TensorZero and to each other version of itself."""
    ours, *others = next(iter(figures.values()))
    rivals = [name for name in others if name.lower() not in OTHERS.keys() - {"tensorzero"}]
    rows = []
    for what, values in figures.items():
        medians = [figure(values[name]) if name in values else "" for name in (ours, *others)]
        ratios = [
            f"{statistics.median(map(truediv, values[ours], values[name])):.2f}"
            if name in values and "÷" not in what
            else ""
            for name in rivals
        ]
        rows.append([what, *medians, *ratios])
    print_table(["", ours, *others, *(f"Ratio to {name}" for name in rivals)], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", choices=OTHERS, default=list(OTHERS))
    parser.add_argument(
        "--checkouts", nargs="*", type=Path, default=[], help="other versions, each with a .venv"
    )
    every = [*MEASURES, *AGENT_MEASURES]
    parser.add_argument("--measures", nargs="+", choices=every, default=every)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--users", type=int, default=agents.USERS, help="in the growing turns")
    given = parser.parse_args()
    peers.isolate()
    uvloop.run(main(given))
