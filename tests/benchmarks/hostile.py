"""Hostile inputs beside ordinary traffic: `python -m tests.benchmarks.hostile [INPUT...]`.

One gateway process takes each input in turn, with RLIMIT_DATA at 1 GiB. This process sends the
input. Another holds a stream open and sends a request every 50 ms, as a second user.

`histories` comes first even if it is not named, so that the others meet a full prefix cache. A
whole run ends with the inputs that take most memory, on top of what all the others left.

`clock` has a gateway of its own, whose clock can be set. `proxy` sends the proxy's header itself,
and a restricted Redis user is left out, because nginx and Postgres cannot drop root in the user
namespace. `tests/deploy` and `tests/cluster` cover those two with the real servers.
"""

import argparse
import asyncio
import multiprocessing
import resource
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
import psutil
import uvloop

from tests.benchmarks import load, peers
from tests.benchmarks.hostile_inputs import INPUTS
from tests.benchmarks.hostile_scene import CONFIG, Scene
from tests.harness.clock import Clock
from tests.harness.gateway import Gateway
from tests.harness.provider import Provider

MEMORY_CAP = 2**30
MAX_PAUSE_MS, MAX_MEGABYTES = 100, 400
FIRST, LARGEST = "histories", ["images", "small_images"]
PACE_MS = 5
REQUEST_GAP_SECONDS, REQUEST_TIMEOUT_SECONDS = 0.05, 30
MARGIN_SECONDS = 0.3  # of measuring after an input, for work that it leaves behind

ORDINARY = """
[providers.instant]
base_url = "http://127.0.0.1:{port}/v1"
api_key = "provider-key"

[models.ordinary]
provider = "instant"
price = {{ input = 1, output = 4 }}

[routes.usual]
models = ["ordinary"]
strategy = "task"
"""


@dataclass
class Target:
    """Where the ordinary user sends, as `load.send` takes it."""

    port: int
    keys: list
    pid: int
    path = "/v1/chat/completions"
    model = "usual"
    tls = None


def megabytes(pid):
    """The process's high-water mark, and what its children hold now."""
    with suppress(OSError, psutil.Error, IndexError):  # it may have died
        peak = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
        children = psutil.Process(pid).children(recursive=True)
        return (peak + sum(child.memory_info().rss for child in children)) / 1e6
    return 0


async def measure(target, pipe):
    """From the stream's first chunk until the pipe has a message."""
    loop, watched = asyncio.get_running_loop(), load.Outcome()
    body = msgspec.json.encode(load.streamed(10**6, PACE_MS) | {"model": target.model})
    head = f"POST {target.path} HTTP/1.1\r\nx-api-key: {target.keys[0]}\r\n"
    head += f"content-length: {len(body)}\r\n\r\n"
    transport, client = await loop.create_connection(
        lambda: load.Client(watched), "127.0.0.1", target.port
    )
    stream = asyncio.create_task(client.ask([head.encode(), body]))
    while not (await asyncio.wait([stream], timeout=0.01))[0] and not client.pieces:
        pass
    pipe.send("streaming")

    requests, peak = [], 0
    while not pipe.poll():
        sending = load.send(target, load.plain(), 1, each=1)
        requests.append(asyncio.create_task(asyncio.wait_for(sending, REQUEST_TIMEOUT_SECONDS)))
        await asyncio.sleep(REQUEST_GAP_SECONDS)
        peak = max(peak, megabytes(target.pid))
    pipe.recv()
    pause, was_cut = max(watched.longest_gap, time.perf_counter() - client.heard), stream.done()
    stream.cancel()
    transport.close()
    _, *ended = await asyncio.gather(stream, *requests, return_exceptions=True)
    failures = ["the stream ended"] if was_cut else []
    for each in ended:
        failures += [each] if isinstance(each, Exception) else each.failures
    return pause * 1e3, peak, list(map(repr, failures)), len(ended) + 1


def observe(pipe):
    while target := pipe.recv():
        pipe.send(uvloop.run(measure(target, pipe)))


def prepare(gateway):
    """Caps a process that has just started, and loads its admin API."""
    resource.prlimit(gateway.process.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    user = gateway.user({"window": "month", "usd": 1_000_000})
    return Target(gateway.port, [user.key], gateway.process.pid)


def run(send_input, gateway, target, clock, pipe):
    """Prints the input's row of the table, and returns whether it met the targets."""
    gateway.provider.reset()
    logged = len(gateway.log)
    Path(f"/proc/{target.pid}/clear_refs").write_text("5")  # resets the high-water mark
    pipe.send(target)
    pipe.recv()
    with ExitStack() as cleanup:
        scene, broke = Scene(gateway, gateway.provider, cleanup, clock), False
        try:
            got = send_input(scene)
        except Exception as error:
            got, broke = f"**The sender failed: {error!r:.200}**", True
        time.sleep(MARGIN_SECONDS)
    pipe.send("stop")
    pause, peak, failures, sent = pipe.recv()
    failed, sent = len(failures) + scene.failed, sent + scene.sent
    if failures:
        got += f" **First failure: {failures[0]}**"
        lines = gateway.log[logged:].splitlines()
        print(*(line for line in lines if '"request_id"' not in line), sep="\n", file=sys.stderr)
    if died := gateway.process.poll() is not None:
        got = f"**The process died.** {got}"
    cells = [send_input.__doc__, got, f"{pause:.0f}", f"{peak:.0f}", f"{failed} of {sent}"]
    print(f"| `{send_input.__name__}` | {' | '.join(cells)} |", flush=True)
    return pause < MAX_PAUSE_MS and peak < MAX_MEGABYTES and not (failed or died or broke)


def main(names):
    pipe, theirs = multiprocessing.Pipe()
    observer = multiprocessing.Process(target=observe, args=[theirs], daemon=True)
    observer.start()
    with ExitStack() as stack:
        instant = stack.enter_context(peers.Direct().installed())
        uvloop.run(instant.start())
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="tallygate-bench-"))
        provider = stack.enter_context(closing(Provider()))
        config, clock = CONFIG + ORDINARY.format(port=instant.port), Clock(Path(folder, "time"))

        print("| Name | Input | What it got | Longest pause, ms | Peak MB | Ordinary failed |")
        print("|---|---|---|---|---|---|")
        started, missed = {}, []
        for name in names:
            kind, environment = ("clock", clock.environment) if name == "clock" else ("usual", {})
            if kind not in started or started[kind][0].process.poll() is not None:
                gateway = Gateway(Path(folder, kind), provider, config, **environment)
                stack.callback(gateway.stop)
                started[kind] = gateway, prepare(gateway)
            if not run(INPUTS[name], *started[kind], clock, pipe):
                missed.append(name)
    targets = f"a pause under {MAX_PAUSE_MS} ms, under {MAX_MEGABYTES} MB, and no failure"
    print(f"\nTargets: {targets}. Missed by: {', '.join(missed) or 'none'}.")
    return bool(missed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="*", help=f"any of {', '.join(INPUTS)}")
    chosen = parser.parse_args().inputs or sorted(INPUTS, key=LARGEST.__contains__)
    if unknown := set(chosen) - INPUTS.keys():
        parser.error(f"there is no input {min(unknown)}")
    peers.isolate()
    sys.exit(main([FIRST, *(name for name in chosen if name != FIRST)]))
