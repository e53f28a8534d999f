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
from tests.benchmarks.tables import figure, print_header, print_row

OTHERS = {
    kind.__name__.lower(): kind
    for kind in (peers.TensorZero, peers.LiteLLM, peers.LiteLLMRust, peers.Nginx)
}
STARTS = 3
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


GROWING = {f"growing_{dialect}": dialect for dialect in DIALECTS}


@asynccontextmanager
async def in_front_of(provider, arguments, users=1):
    """The gateways that can call this provider, installed and not yet started."""
    with provider.installed(), ExitStack() as stack:
        await provider.start()
        checkouts = (None, *(path.absolute() for path in arguments.checkouts))
        chosen = [peers.Tallygate(provider, users=users, checkout=path) for path in checkouts]
        for kind in map(OTHERS.get, arguments.peers):
            if provider.dialect not in kind.provider_dialects:
                continue
            if kind.program.exists():
                chosen.append(kind(provider))
            else:
                print(f"{kind.__name__} is not installed, and is left out.")
        yield [stack.enter_context(peer.installed()) for peer in chosen]


async def compare_instant(measures, arguments):
    direct, figures = peers.Direct(), defaultdict(lambda: defaultdict(list))
    async with in_front_of(direct, arguments) as running:
        for _, peer in product(range(STARTS), running):
            peer.stop()
            figures["Start to first answer, s"][peer].append(await peer.start())
            figures["Idle memory, MB"][peer].append(peer.megabytes())
        for peer in running:
            await load.send_checked(peer, load.plain(), 8, seconds=1)
        # A shared machine's speed drifts, so turns are short and the peers' turns are adjacent.
        for _, measure, peer in product(range(arguments.rounds), measures, running):
            for what, value in (await measure(peer, direct, arguments.seconds)).items():
                figures[what][peer].append(value)
    show(figures, running)


async def compare_growing(provider, dialects, arguments):
    """In new processes, since `auto` must find only this provider."""
    figures = defaultdict(lambda: defaultdict(list))
    rows = {dialect: f"CPU for a turn in {DIALECTS[dialect].name}, ms" for dialect in dialects}
    async with in_front_of(provider, arguments, arguments.users) as running:
        teams = [agents.Team(peer, arguments.users) for peer in running]
        for team in teams:
            await team.peer.start()
            await team.prepare(provider, dialects)
        for _, dialect, team in product(range(arguments.rounds), dialects, teams):
            if dialect in team.agents:
                figures[rows[dialect]][team.peer].append(await team.cpu_each(dialect) * 1e3)
        figures["Memory afterwards, MB"] = {peer: [peer.megabytes()] for peer in running}
    translated = {}
    for dialect in dialects:
        if "chat" in dialects and dialect != "chat":
            translated[f"Ratio of {DIALECTS[dialect].name} to Chat Completions"] = {
                peer: ratio(values, figures[rows["chat"]][peer])
                for peer, values in figures[rows[dialect]].items()
            }
    show(figures, running, translated)


def ratio(these, those):
    return f"{statistics.median(map(truediv, these, those)):.2f}"


def show(figures, running, more_rows=None):
    """Medians, then Tallygate's ratio to each gateway that is near it in speed."""
    ours, *others = running
    near = [peer for peer in others if type(peer) not in (peers.LiteLLM, peers.Nginx)]
    print_header(["", *(peer.name for peer in running), *(f"Ratio to {p.name}" for p in near)])
    for what, values in figures.items():
        medians = [figure(values[peer]) if peer in values else "" for peer in running]
        ratios = [ratio(values[ours], values[peer]) if peer in values else "" for peer in near]
        print_row([what, *medians, *ratios])
    for what, cells in (more_rows or {}).items():
        print_row([what, *(cells.get(peer, "") for peer in running), *[""] * len(near)])


async def main(arguments):
    if measures := [MEASURES[name] for name in arguments.measures if name in MEASURES]:
        await compare_instant(measures, arguments)
    dialects = [GROWING[name] for name in arguments.measures if name in GROWING]
    if from_chat := [dialect for dialect in dialects if dialect != "native"]:
        await compare_growing(peers.ReasoningModel("chat"), from_chat, arguments)
    if "native" in dialects:
        await compare_growing(peers.ReasoningModel("messages"), ["native"], arguments)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", choices=OTHERS, default=list(OTHERS))
    parser.add_argument(
        "--checkouts", nargs="*", type=Path, default=[], help="other versions, each with a .venv"
    )
    every = [*MEASURES, *GROWING]
    usual = [name for name in every if name != "growing_native"]
    parser.add_argument("--measures", nargs="+", choices=every, default=usual)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--users", type=int, default=agents.USERS, help="in the growing turns")
    given = parser.parse_args()
    peers.isolate()
    uvloop.run(main(given))
