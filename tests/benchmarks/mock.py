"""An instant provider, written to cost next to nothing: `python -m tests.benchmarks.mock PORT`.

A streamed request says what it wants at the end of its first user message: `stream CHUNKS PACE_MS`.
One that ends in `slowly` gets its whole answer after a tenth of a second.
"""

import asyncio
import json
import re
import sys
from functools import lru_cache

import httptools
import uvloop

TEXT = "The answer is forty-two."
WORD = "word "
SLOWLY, SLOW_SECONDS = b'slowly"', 0.1
USAGE = {"prompt_tokens": 12, "completion_tokens": 7, "total_tokens": 19}

_ENVELOPE = {"id": "chatcmpl-1", "created": 1_700_000_000, "model": "mock"}
_ORDER = re.compile(rb"stream (\d+) (\d+)")


def response(content):
    body = json.dumps(content)
    head = f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {len(body)}"
    return f"{head}\r\n\r\n{body}".encode()


def _whole(usage):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": TEXT},
        "finish_reason": "stop",
    }
    return response(_ENVELOPE | {"object": "chat.completion", "choices": [choice], "usage": usage})


def piece(data, name_line=""):
    event = f"{name_line}data: {data}\n\n"
    return f"{len(event):x}\r\n{event}\r\n".encode()


def _chunk(choices, **more):
    return piece(
        json.dumps(_ENVELOPE | {"object": "chat.completion.chunk", "choices": choices} | more)
    )


def delta(content, finish_reason=None):
    return _chunk([{"index": 0, "delta": content, "finish_reason": finish_reason}])


STREAM_HEAD = (
    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
)
STREAM_END = b"0\r\n\r\n"
WHOLE = _whole(USAGE)
_OPEN = STREAM_HEAD + delta({"role": "assistant"})
_WORD = delta({"content": WORD})


def _usage(size):
    """A likely count, or a gateway would rightly say that we cut the prompt."""
    counts = {"prompt_tokens": size // 4, "total_tokens": size // 4 + 7}
    return USAGE | counts if size > 2_000 else USAGE


@lru_cache
def ending(size, finish_reason="stop"):
    usage = _chunk([], usage=_usage(size))
    return delta({}, finish_reason) + usage + piece("[DONE]") + STREAM_END


class Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport = transport
        self.parser = httptools.HttpRequestParser(self)
        self.size, self.head = 0, b""

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_body(self, body):
        self.head = self.head or body[:2_000]
        self.size += len(body)

    def on_message_complete(self):
        order, size, slowly = _ORDER.search(self.head), self.size, SLOWLY in self.head
        self.size, self.head = 0, b""
        if order:
            self.transport.write(_OPEN)
            self.send(int(order[1]), int(order[2]) / 1000, ending(size))
        elif slowly:
            asyncio.get_running_loop().call_later(SLOW_SECONDS, self.transport.write, WHOLE)
        elif size > 2_000:
            self.transport.write(_whole(_usage(size)))
        else:
            self.transport.write(WHOLE)

    def send(self, left, pace, close):
        if not self.transport.is_closing():
            self.transport.write(_WORD if left else close)
            if left:
                asyncio.get_running_loop().call_later(pace, self.send, left - 1, pace, close)


async def serve(protocol, port, tls=None):
    loop = asyncio.get_running_loop()
    server = await loop.create_server(protocol, "127.0.0.1", port, backlog=16_384, ssl=tls)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(Connection, int(sys.argv[1])))
