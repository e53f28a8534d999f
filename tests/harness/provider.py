"""A scripted provider on a loopback socket.

A reply is an async function of the request and its JSON or form. `answer`, `events` and `status`
make the usual ones.
"""

import asyncio
import email.policy
import json
import threading
from collections import defaultdict, deque
from dataclasses import dataclass

from aiohttp import web

DONE = b"data: [DONE]\n\n"
CUT = object()  # in `events`: drop the connection


@dataclass
class Seen:
    path: str
    headers: dict
    raw: bytes
    body: dict
    cancelled: bool = False

    @property
    def model(self):
        return self.body.get("model")


class Provider:
    def __init__(self):
        self.reset()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()

    def reset(self):
        self.seen = []
        self.running = self.most_running = 0
        self._queued = defaultdict(deque)
        self._usual = {None: answer()}

    def next(self, *replies, model=None):
        """Give these replies once each, in order."""
        self._queued[model].extend(replies)

    def always(self, reply, model=None):
        self._usual[model] = reply

    @property
    def last(self):
        return self.seen[-1].body

    @property
    def models(self):
        return [seen.model for seen in self.seen]

    def close(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _start(self):
        app = web.Application(client_max_size=2**27)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _handle(self, request):
        raw = await request.read()
        headers = {name.lower(): value for name, value in request.headers.items()}
        if request.content_type == "multipart/form-data":
            body = form_of(raw, headers["content-type"])
        else:
            body = json.loads(raw) if raw else {}
        seen = Seen(request.path_qs, headers, raw, body)
        self.seen.append(seen)
        queue = self._queued[seen.model] or self._queued[None]
        reply = queue.popleft() if queue else self._usual.get(seen.model, self._usual[None])
        self.running += 1
        self.most_running = max(self.most_running, self.running)
        try:
            return await reply(request, seen.body)
        except (asyncio.CancelledError, ConnectionError):
            seen.cancelled = True
            raise asyncio.CancelledError from None
        finally:
            self.running = max(self.running - 1, 0)


def form_of(raw, media_type):
    """By another parser than the gateway's. A file is its name, bytes and type."""
    head = f"content-type: {media_type}\r\n\r\n".encode()
    fields = {}
    for part in email.message_from_bytes(head + raw, policy=email.policy.HTTP).iter_parts():
        name, data = (
            part.get_param("name", header="content-disposition"),
            part.get_payload(decode=True),
        )
        value = (
            (file, data, part.get_content_type())
            if (file := part.get_filename())
            else data.decode()
        )
        assert name.endswith("[]") or name not in fields, name
        fields[name] = [*fields.get(name, ()), value] if name.endswith("[]") else value
    return fields


def usage(prompt=10, completion=5, **more):
    counts = {"prompt_tokens": prompt, "completion_tokens": completion}
    return counts | {"total_tokens": prompt + completion} | more


def call(name, arguments, id="call_1", **more):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"id": id, "type": "function", "function": {"name": name, "arguments": text}} | more


def chunk(content=None, finish=None, usage=None, **delta):
    """A chat chunk. With usage alone, it has no choices."""
    delta = delta if content is None else delta | {"content": content}
    choices = [{"index": 0, "delta": delta, "finish_reason": finish}] if delta or finish else []
    envelope = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "raw"}
    return envelope | {"choices": choices} | ({"usage": usage} if usage else {})


_waiting = set()


async def _wait(pause):
    if isinstance(pause, threading.Event):
        _waiting.add(task := asyncio.current_task())
        try:
            while not pause.is_set():
                # Hundreds of replies that each looked every 5 ms would take a whole core.
                await asyncio.sleep(max(0.005, len(_waiting) / 2_000))
        finally:
            _waiting.remove(task)
    elif pause:
        await asyncio.sleep(pause)


def events(*parts, media_type="text/event-stream"):
    """A stream of objects (one event each) and raw bytes. A number or an Event is a pause.

    A function is called when its turn comes.
    """

    async def reply(request, body):
        response = web.StreamResponse(headers={"content-type": media_type})
        await response.prepare(request)
        for part in parts:
            if part is CUT:
                request.transport.close()
                break
            if isinstance(part, dict):
                await response.write(b"data: %b\n\n" % json.dumps(part).encode())
            elif isinstance(part, bytes):
                await response.write(part)
            elif callable(part):
                part()
            else:
                await _wait(part)
        return response

    return reply


def status(code, content=None, headers=None, wait=0):
    """A whole reply: JSON, or raw bytes."""

    async def reply(request, body):
        await _wait(wait)
        given = {"error": {"message": f"scripted {code}"}} if content is None else content
        data = given if isinstance(given, bytes) else json.dumps(given).encode()
        return web.Response(
            status=code, body=data, headers=headers, content_type="application/json"
        )

    return reply


def answer(text="Hello there.", *, counts=None, calls=(), reasoning=None, finish=None, wait=0):
    """A chat answer, streamed if that was asked for. A list of texts gives the stream's pieces."""
    counts = usage() if counts is None else counts
    finish = finish or ("tool_calls" if calls else "stop")
    pieces = text if isinstance(text, list) else [text[:4], text[4:]] if text else []

    async def reply(request, body):
        await _wait(wait)
        if not body.get("stream"):
            message = {"role": "assistant", "content": "".join(pieces) or None}
            message |= {"reasoning_content": reasoning} if reasoning else {}
            message |= {"tool_calls": list(calls)} if calls else {}
            choice = {"index": 0, "message": message, "finish_reason": finish}
            whole = chunk(usage=counts) | {"object": "chat.completion", "choices": [choice]}
            return web.json_response(whole)
        parts = [chunk("", role="assistant")]
        parts += [chunk(reasoning_content=reasoning)] if reasoning else []
        parts += [chunk(piece) for piece in pieces]
        for index, made in enumerate(calls):
            name, arguments = made["function"]["name"], made["function"]["arguments"]
            opening = made | {"index": index, "function": {"name": name, "arguments": ""}}
            rest = {"index": index, "function": {"arguments": arguments}}
            parts += [chunk(tool_calls=[opening]), chunk(tool_calls=[rest])]
        parts += [chunk(finish=finish), *([chunk(usage=counts)] if counts else []), DONE]
        return await events(*parts)(request, body)

    return reply
