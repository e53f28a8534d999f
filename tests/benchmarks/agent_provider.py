"""A reasoning model behind TLS: `python -m tests.benchmarks.agent_provider PORT PEM_FILE`.

It answers a request that has tools with a stream of reasoning, text and a tool call. The text says
how many of the history's turns came with their own reasoning. The first turns of a conversation
are answered at once, so that a benchmark can grow a long history quickly.
"""

import asyncio
import json
import secrets
import ssl
import sys

import msgspec
import uvloop

from tests.benchmarks import mock

QUICK_TURNS = 84
WAIT_SECONDS, PACE_SECONDS = 0.3, 0.005
REASONING_CHUNKS, TEXT_CHUNKS, CALL_CHUNKS = 60, 20, 20

_THOUGHT = (
    "The failing test expects a total that includes the last row, but the loop stops one short. "
    "That could be the range, or the filter before it, which drops rows that have no price. "
    "I should not guess: the caller may rely on either. If I look at where the window is made, "
    "I can tell whether its end is meant to be inclusive. Then I can change the one place that "
    "is wrong, run the tests of that module alone, and only afterwards run all the others."
)


class Call(msgspec.Struct):
    id: str


class Message(msgspec.Struct):
    tool_calls: list[Call] | None = None
    reasoning_content: str | None = None


class Request(msgspec.Struct):
    messages: list[Message]
    tools: list[msgspec.Raw] = []


def report(turns, reasoned, tools):
    return (
        f"I have made {turns} calls with {tools} tools, and have my reasoning for {reasoned}. "
        "Next I will look at how the window is made."
    )


def _thought(call_id):
    return f"This leads to {call_id}. {_THOUGHT}"


def action(turn):
    path = f"/home/ann/shop/src/orders/part_{turn}.py"
    return [
        ("read_file", {"path": path, "offset": turn, "limit": 200}),
        ("search", {"pattern": rf"def total_{turn}\(", "show": "lines", "context": 5}),
        ("edit_file", {"path": path, "old": "range(len(rows) - 1)", "new": "range(len(rows))"}),
        ("run_command", {"command": f"python -m pytest -q tests/test_part_{turn}.py"}),
    ][turn % 4]


def _cut(text, count):
    return [text[len(text) * n // count : len(text) * (n + 1) // count] for n in range(count)]


def _deltas(request, turns, counts):
    reasoned = sum(turn.reasoning_content == _thought(turn.tool_calls[0].id) for turn in turns)
    call_id, (name, arguments) = f"call_{secrets.token_hex(12)}", action(len(turns))
    texts = _thought(call_id), report(len(turns), reasoned, len(request.tools))
    thought, said, written = map(_cut, (*texts, json.dumps(arguments)), counts)
    calls = [{"index": 0, "function": {"arguments": piece}} for piece in written]
    calls[0] |= {"id": call_id, "type": "function"}
    calls[0]["function"]["name"] = name
    return [
        {"role": "assistant"},
        *({"reasoning_content": piece} for piece in thought),
        *({"content": piece} for piece in said),
        *({"tool_calls": [call]} for call in calls),
    ]


class Connection(mock.Connection):
    body = b""

    def on_body(self, body):
        super().on_body(body)
        self.body += body

    def on_message_complete(self):
        request, self.body = msgspec.json.decode(self.body, type=Request), bytearray()
        if not request.tools:
            return super().on_message_complete()
        size, self.size, self.head = self.size, 0, b""
        turns = [message for message in request.messages if message.tool_calls]
        quick = len(turns) < QUICK_TURNS
        counts = (1, 1, 1) if quick else (REASONING_CHUNKS, TEXT_CHUNKS, CALL_CHUNKS)
        first, *rest = map(mock.delta, _deltas(request, turns, counts))
        writes = [mock.STREAM_HEAD + first, *rest, mock.ending(size, "tool_calls")]
        if quick:
            return self.transport.writelines(writes)
        return asyncio.get_running_loop().call_later(WAIT_SECONDS, self.pace, iter(writes))

    def pace(self, writes):
        if not self.transport.is_closing() and (data := next(writes, None)):
            self.transport.write(data)
            asyncio.get_running_loop().call_later(PACE_SECONDS, self.pace, writes)


if __name__ == "__main__":
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(sys.argv[2])
    uvloop.run(mock.serve(Connection, int(sys.argv[1]), tls))
