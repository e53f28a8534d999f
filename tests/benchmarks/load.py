"""Requests to send, and a lean client that sends them and checks every answer."""

import asyncio
import itertools
import json
import random
import time
from dataclasses import dataclass, field

import httptools

from tests.benchmarks.mock import TEXT, WORD

# `send` puts a new number here each time, so that no cache of whole requests can help a gateway.
SERIAL = "#00000000"
QUESTION = f"What is the tallest mountain in Europe, and when was it first climbed? ({SERIAL})"

_serials = itertools.count(1)


def plain():
    return {"messages": [{"role": "user", "content": QUESTION}]}


def slow():
    return {"messages": [{"role": "user", "content": f"{QUESTION} Answer slowly"}]}


def streamed(chunks, pace_ms):
    said = f"{QUESTION} stream {chunks} {pace_ms}"
    return {"messages": [{"role": "user", "content": said}], "stream": True}


def agent_conversation(size, more_tools=0):
    """A coding agent's history: calls, with source files for results."""
    chance = random.Random(0)
    names = ["ledger", "request", "total", "window", "plan", "count", "items", "result", "price"]
    schema = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
    others = [f"tool_{number}" for number in range(more_tools)]
    tools = [
        {"type": "function", "function": {"name": name, "description": name, "parameters": schema}}
        for name in ("read_file", "list_folder", "run_tests", "search", *others)
    ]
    messages = [
        {"role": "system", "content": "You are a coding agent. Use the tools."},
        {"role": "user", "content": "Find the bug that makes the Python tests fail, and fix it."},
    ]
    for step in range(size // 2_900):
        function = {"name": "read_file", "arguments": json.dumps({"path": f"src/part_{step}.py"})}
        call = {"id": f"call_{step}", "type": "function", "function": function}
        lines = (
            '    {} = {}.get("{}") < {}\n'.format(*chance.choices(names, k=4)) for _ in range(61)
        )
        messages += [
            {"role": "assistant", "content": "I will read the next file.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": "".join(lines)},
        ]
    messages[-1]["content"] += SERIAL
    return {"messages": messages, "tools": tools}


def agent_turn(size, chunks, pace_ms):
    """That history with 30 tools, answered by a stream."""
    body = agent_conversation(size, more_tools=26)
    body["messages"][1]["content"] += f" stream {chunks} {pace_ms}"
    return body | {"stream": True}


@dataclass
class Outcome:
    seconds: list = field(default_factory=list)  # of each right answer
    failures: list = field(default_factory=list)
    longest_gap: float = 0  # between two reads of one answer


class Client(asyncio.Protocol):
    def __init__(self, outcome):
        self.outcome = outcome

    def connection_made(self, transport):
        self.transport = transport
        self.parser = httptools.HttpResponseParser(self)
        self.answered = None

    def connection_lost(self, error):
        if self.answered and not self.answered.done():
            self.answered.set_exception(ConnectionError("closed early"))

    def data_received(self, data):
        now = time.perf_counter()
        if self.pieces:
            self.outcome.longest_gap = max(self.outcome.longest_gap, now - self.heard)
        self.heard = now
        self.parser.feed_data(data)

    def on_body(self, body):
        self.pieces.append(body)

    def on_message_complete(self):
        self.answered.set_result(self.parser.get_status_code())

    async def ask(self, request):
        self.pieces, self.answered = [], asyncio.get_running_loop().create_future()
        self.transport.writelines(request)
        return await self.answered, b"".join(self.pieces)


def _is_right(body, answer):
    if not body.get("stream"):
        return json.loads(answer)["choices"][0]["message"]["content"] == TEXT
    chunks = int(next(m for m in body["messages"] if m["role"] == "user")["content"].split()[-2])
    return answer.count(f'"{WORD}"'.encode()) == chunks and answer.rstrip().endswith(b"[DONE]")


def head(path, key, length):
    return (
        f"POST {path} HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\n"
        f"authorization: Bearer {key}\r\ncontent-length: {length}\r\n\r\n"
    ).encode()


async def connect(peer, client):
    loop = asyncio.get_running_loop()
    return await loop.create_connection(lambda: client, "127.0.0.1", peer.port, ssl=peer.tls)


async def send(peer, body, connections, *, seconds=None, each=None, ramp=0, delay=0):
    """Keep some connections busy for a time, or for a number of requests each."""
    data, outcome = json.dumps(body | {"model": peer.model}).encode(), Outcome()
    heads = [head(peer.path, key, len(data)) for key in peer.keys]
    before, varies, after = data.partition(SERIAL.encode())
    end = time.perf_counter() + (seconds or 0)

    async def one(number):
        await asyncio.sleep(delay + ramp * number / connections)
        transport, client = await connect(peer, Client(outcome))
        try:
            sent = 0
            while sent < each if each else time.perf_counter() < end:
                began = time.perf_counter()
                opening = heads[(number + sent * connections) % len(heads)]
                serial = varies and b"#%08d" % next(_serials)
                status, answer = await client.ask([opening, before, serial, after])
                took, sent = time.perf_counter() - began, sent + 1
                if status == 200 and _is_right(body, answer):
                    outcome.seconds.append(took)
                else:
                    outcome.failures.append((status, answer[-300:]))
        finally:
            transport.close()

    ended = await asyncio.gather(*map(one, range(connections)), return_exceptions=True)
    outcome.failures += filter(None, ended)
    return outcome


async def send_checked(peer, body, connections, **how):
    outcome = await send(peer, body, connections, **how)
    assert not outcome.failures, f"{peer.name}: {len(outcome.failures)} of {outcome.failures[0]}"
    return outcome
