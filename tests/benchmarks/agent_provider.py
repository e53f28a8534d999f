"""A reasoning model behind TLS: `python -m tests.benchmarks.agent_provider PORT PEM_FILE`.

It speaks Chat Completions and Messages, and answers a request that has tools with a stream of
reasoning, text and a tool call. The text says how many of the history's turns came with their own
reasoning. A conversation's first turns are answered at once, so that a long history grows quickly.
"""

import asyncio
import json
import secrets
import ssl
import sys
from typing import NamedTuple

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


class Part(msgspec.Struct):
    """A tool call, or a block of Messages."""

    id: str | None = None
    thinking: str | None = None
    signature: str | None = None


class Message(msgspec.Struct):
    role: str
    content: list[Part] | str | None = None
    tool_calls: list[Part] | None = None
    reasoning_content: str | None = None


class Request(msgspec.Struct):
    messages: list[Message]
    tools: list[msgspec.Raw] = []


class Answer(NamedTuple):
    call_id: str
    tool: str
    thought: list[str]  # each of these has a piece for each chunk
    text: list[str]
    arguments: list[str]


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


class Chat:
    whole = mock.WHOLE

    def has_reasoning(self, turn):
        return turn.reasoning_content == _thought(turn.tool_calls[0].id)

    def writes(self, answer, size):
        calls = [{"index": 0, "function": {"arguments": piece}} for piece in answer.arguments]
        calls[0] |= {"id": answer.call_id, "type": "function"}
        calls[0]["function"]["name"] = answer.tool
        deltas = [
            {"role": "assistant"},
            *({"reasoning_content": piece} for piece in answer.thought),
            *({"content": piece} for piece in answer.text),
            *({"tool_calls": [call]} for call in calls),
        ]
        return [*map(mock.delta, deltas), mock.ending(size, "tool_calls")]


class Messages:
    envelope = {"id": "msg_1", "type": "message", "role": "assistant", "model": "mock"}
    whole = mock.response(
        envelope
        | {"content": [{"type": "text", "text": mock.TEXT}], "stop_reason": "end_turn"}
        | {"usage": {"input_tokens": 12, "output_tokens": 7}}
    )

    def has_reasoning(self, turn):
        first, call_id = turn.content[0], turn.content[-1].id
        return (first.thinking, first.signature) == (_thought(call_id), self._signature(call_id))

    def writes(self, answer, size):
        usage = {"input_tokens": size // 4, "output_tokens": 1}
        thought = [{"type": "thinking_delta", "thinking": piece} for piece in answer.thought]
        thought += [{"type": "signature_delta", "signature": self._signature(answer.call_id)}]
        text = [{"type": "text_delta", "text": piece} for piece in answer.text]
        arguments = [{"type": "input_json_delta", "partial_json": p} for p in answer.arguments]
        call = {"type": "tool_use", "id": answer.call_id, "name": answer.tool, "input": {}}
        stop = {"stop_reason": "tool_use", "stop_sequence": None}
        ending = self._event("message_delta", delta=stop, usage={"output_tokens": 100})
        return [
            self._event("message_start", message=self.envelope | {"content": [], "usage": usage}),
            *self._block(0, {"type": "thinking", "thinking": "", "signature": ""}, thought),
            *self._block(1, {"type": "text", "text": ""}, text),
            *self._block(2, call, arguments),
            ending + self._event("message_stop") + mock.STREAM_END,
        ]

    def _signature(self, call_id):
        return call_id[-24:] * 12

    def _block(self, index, block, deltas):
        writes = [self._event("content_block_delta", index=index, delta=one) for one in deltas]
        writes[0] = self._event("content_block_start", index=index, content_block=block) + writes[0]
        writes[-1] += self._event("content_block_stop", index=index)
        return writes

    def _event(self, name, **fields):
        return mock.piece(json.dumps({"type": name} | fields), f"event: {name}\n")


_DIALECTS = {b"/v1/chat/completions": Chat(), b"/v1/messages": Messages()}


def _answer(turns, reasoned, tools):
    call_id, (tool, arguments) = f"call_{secrets.token_hex(12)}", action(turns)
    texts = _thought(call_id), report(turns, reasoned, tools), json.dumps(arguments)
    counts = (1, 1, 1) if turns < QUICK_TURNS else (REASONING_CHUNKS, TEXT_CHUNKS, CALL_CHUNKS)
    return Answer(call_id, tool, *map(_cut, texts, counts))


class Connection(mock.Connection):
    def on_url(self, url):
        self.dialect, self.body = _DIALECTS[url.partition(b"?")[0]], bytearray()

    def on_body(self, body):
        self.body += body

    def on_message_complete(self):
        request = msgspec.json.decode(self.body, type=Request)
        if request.tools:
            self.stream(request)
        elif mock.SLOWLY in self.body:
            loop = asyncio.get_running_loop()
            loop.call_later(mock.SLOW_SECONDS, self.transport.write, self.dialect.whole)
        else:
            self.transport.write(self.dialect.whole)

    def stream(self, request):
        turns = [message for message in request.messages if message.role == "assistant"]
        answer = _answer(
            len(turns), sum(map(self.dialect.has_reasoning, turns)), len(request.tools)
        )
        writes = self.dialect.writes(answer, len(self.body))
        writes[0] = mock.STREAM_HEAD + writes[0]
        if len(turns) < QUICK_TURNS:
            self.transport.writelines(writes)
        else:
            asyncio.get_running_loop().call_later(WAIT_SECONDS, self.pace, iter(writes))

    def pace(self, writes):
        if not self.transport.is_closing() and (data := next(writes, None)):
            self.transport.write(data)
            asyncio.get_running_loop().call_later(PACE_SECONDS, self.pace, writes)


if __name__ == "__main__":
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(sys.argv[2])
    uvloop.run(mock.serve(Connection, int(sys.argv[1]), tls))
