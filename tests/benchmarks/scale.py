"""Tallygate alone, under more of everything: `python -m tests.benchmarks.scale [PART...]`."""

import argparse
import asyncio
import statistics
from contextlib import asynccontextmanager

import uvloop

from tests.benchmarks import load, peers
from tests.benchmarks.tables import print_header, print_row


@asynccontextmanager
async def tallygate(provider, **size):
    with peers.Tallygate(provider, **size).installed() as gateway:
        await gateway.start()
        await load.send_checked(gateway, load.plain(), 8, each=max(50, len(gateway.keys) // 4))
        yield gateway


async def tenfold(provider, arguments):
    async def cost(body, connections, **size):
        async with tallygate(provider, **size) as gateway:
            turns = [await gateway.cpu_each(body, connections, seconds=2) for _ in range(3)]
        return statistics.median(turns)

    cases = {
        "body, 400 KB to 4 MB": lambda n: cost(load.agent_conversation(400_000 * n), 2),
        "stream, 100 to 1,000 chunks": lambda n: cost(load.streamed(100 * n, 2), 8),
        "catalog, 30 to 300 models": lambda n: cost(load.plain(), 32, models=30 * n),
        "users, 200 to 2,000": lambda n: cost(load.plain(), 32, users=200 * n),
    }
    for name, case in cases.items():
        usual, more = await case(1), await case(10)
        print_row([f"Ten times the {name}", f"{more / usual:.1f} times the CPU"])


async def streams(provider, arguments):
    """Each lasts 20 s and all are begun within 10, so all are open at once."""
    for count in arguments.streams:
        async with tallygate(provider) as gateway:
            body, peak = load.streamed(20, 1_000), 0
            sending = asyncio.create_task(load.send(gateway, body, count, each=1, ramp=10))
            while not (await asyncio.wait([sending], timeout=0.5))[0]:
                peak = max(peak, gateway.megabytes())
            result = f"{len(sending.result().failures)} failed; {peak:.0f} MB at most"
            print_row([f"{count:,} streams at once, 20 s each", result])


async def stall(provider, arguments):
    picture = {
        "type": "image_url",
        "image_url": {"url": "data:image/png;base64," + "A" * 27_000_000},
    }
    bodies = {
        "a short request": load.plain(),
        "a 20 MB image": {"messages": [{"role": "user", "content": [picture]}]},
        "a 12 MB conversation of 8,000 messages": load.agent_conversation(12_000_000),
    }
    async with tallygate(provider) as gateway:
        for name, body in bodies.items():
            # `send` encodes its body before it waits, so that the sender's own work is not timed.
            large = load.send_checked(gateway, body, 1, each=1, delay=1)
            stream = load.send_checked(gateway, load.streamed(600, 5), 1, each=1)
            _, watched = await asyncio.gather(large, stream)
            pause = f"{watched.longest_gap * 1e3:.0f} ms"
            print_row([f"A stream's longest pause beside {name}", pause])


async def soak(provider, arguments):
    mix = [(load.plain(), 8), (load.streamed(100, 5), 16), (load.agent_conversation(400_000), 1)]
    answers, megabytes = 0, []
    async with tallygate(provider, users=100) as gateway:
        for _ in range(arguments.minutes):
            sending = (load.send_checked(gateway, body, count, seconds=60) for body, count in mix)
            answers += sum(len(outcome.seconds) for outcome in await asyncio.gather(*sending))
            megabytes.append(f"{gateway.megabytes():.0f}")
    test = f"{arguments.minutes} minutes of mixed traffic, {answers:,} answers"
    print_row([test, f"After each minute: {', '.join(megabytes)} MB"])


PARTS = {part.__name__: part for part in (tenfold, streams, stall, soak)}


async def main(arguments):
    with peers.Direct().installed() as provider:
        await provider.start()
        print_header(["Test", "Result"])
        for name in arguments.parts or PARTS:
            await PARTS[name](provider, arguments)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--streams", type=int, nargs="+", default=[2_000, 9_000])
    parser.add_argument("--minutes", type=int, default=4)
    given = parser.parse_args()
    peers.isolate()
    uvloop.run(main(given))
