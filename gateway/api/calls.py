"""The routes that go through the lifecycle, as plain ASGI: no framework stands in their way."""

import asyncio
from collections.abc import Awaitable

from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.core.alarm import Alarm
from gateway.core.errors import RequestError
from gateway.dialects.base import Dialect
from gateway.dialects.chat import CHAT
from gateway.dialects.embeddings import EMBEDDINGS
from gateway.dialects.images import IMAGES
from gateway.dialects.messages import MESSAGES, MESSAGES_TO_COUNT
from gateway.dialects.responses import RESPONSES
from gateway.pipeline import conversations, inspection
from gateway.pipeline.caller import Caller
from gateway.pipeline.exchange import Exchange, Headers, HungUp
from gateway.pipeline.lifecycle import Work, answer, serve
from gateway.pipeline.services import Services

BODY_SILENCE_SECONDS = 60

CALLS: dict[str, tuple[Dialect, Work]] = {
    "/v1/chat/completions": (CHAT, answer),
    "/v1/responses": (RESPONSES, conversations.respond),
    "/v1/responses/input_tokens": (RESPONSES, conversations.count_input),
    "/v1/messages": (MESSAGES, answer),
    "/v1/messages/count_tokens": (MESSAGES_TO_COUNT, inspection.count_tokens),
    "/v1/embeddings": (EMBEDDINGS, answer),
    "/v1/images/generations": (IMAGES, answer),
    "/v1/route": (CHAT, inspection.explain),
    "/v1/count_tokens": (CHAT, inspection.count_tokens),
    "/v1/compact": (CHAT, inspection.compact),
}


class Calls:
    """Serves its own routes, and hands every other request on."""

    def __init__(self, services: Services, others: ASGIApp) -> None:
        self._services = services
        self._others = others

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        # Not async, like the other plain hand-overs: each chunk resumes every coroutine above it.
        if scope["path"] in CALLS and scope.get("method") == "POST":
            return call(self._services, scope["path"], Connection(scope, receive, send))
        return self._others(scope, receive, send)


def call(
    services: Services, path: str, connection: "Connection", caller: Caller | None = None
) -> Awaitable[None]:
    dialect, work = CALLS[path]
    exchange = Exchange(services, dialect, path, connection.headers, connection)
    return serve(exchange, connection.read_body, work, caller)


class Connection:
    __slots__ = ("_receive", "_send", "headers")

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.headers = headers_of(scope)
        self._receive = receive
        self._send = send

    def read_body(self, most: int) -> Awaitable[bytes]:
        return read_body(self.headers, self._receive, most)

    def start(self, status: int, headers: Headers) -> Awaitable[None]:
        return self._send({"type": "http.response.start", "status": status, "headers": headers})

    def write(self, data: bytes, last: bool) -> Awaitable[None]:
        return self._send({"type": "http.response.body", "body": data, "more_body": not last})

    async def closed(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass


def headers_of(scope: Scope) -> dict[str, str]:
    try:
        return {name.decode(): value.decode().strip() for name, value in scope["headers"]}
    except UnicodeError:  # some clients send Latin-1
        return {n.decode("latin-1"): v.decode("latin-1").strip() for n, v in scope["headers"]}


async def read_body(headers: dict[str, str], receive: Receive, most: int) -> bytes:
    if headers.get("content-encoding", "identity") != "identity":
        raise RequestError(415, "invalid_request", "A compressed request body is not supported.")
    chunks, size = [], 0
    too_large = int(headers.get("content-length") or 0) > most
    while not too_large:
        alarm = Alarm()
        timer = asyncio.get_running_loop().call_later(BODY_SILENCE_SECONDS, alarm.ring)
        try:
            with alarm:
                message = await receive()
        except TimeoutError:
            raise RequestError(408, "request_timeout", "The request body stopped coming.") from None
        finally:
            timer.cancel()
        if message["type"] == "http.disconnect":
            raise HungUp
        chunks.append(chunk := message["body"])
        too_large = (size := size + len(chunk)) > most
        if not too_large and not message.get("more_body"):
            return b"".join(chunks)
    raise RequestError(413, "request_too_large", f"The request body is larger than {most} bytes.")
