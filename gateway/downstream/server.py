"""Accepts connections, runs each request as a task, keeps the time, and drains at the end."""

import asyncio
import logging
import math
import socket
import time
from collections.abc import Awaitable, Callable
from email.utils import formatdate

from gateway.core import codec
from gateway.core.errors import RequestError
from gateway.dialects.errors import openai_error
from gateway.downstream.connection import Connection
from gateway.downstream.request import HungUp, Request

BACKLOG = 8_192
TICK_SECONDS = 1
WARN_SECONDS = 60
LAST_SECONDS = 5  # for cancelled requests to settle, and for last bytes to leave

Handler = Callable[[Request], Awaitable[None]]

log = logging.getLogger(__name__)


class Server:
    def __init__(self, handler: Handler, most_files: float = math.inf) -> None:
        self.connections: set[Connection] = set()
        self.now, self.date = time.monotonic(), formatdate(usegmt=True)
        self._handler = handler
        self._loop = asyncio.get_running_loop()
        self._running: set[Request] = set()
        self._hurried = False
        self._most_files, self._warned_at = most_files, -math.inf

    async def listen(self, listener: socket.socket) -> None:
        # Connections inherit it. Plain asyncio would not set it on those of such a socket.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._accepting = await self._loop.create_server(
            lambda: Connection(self), sock=listener, backlog=BACKLOG
        )
        self._tick()

    async def drain(self, seconds: float) -> None:
        """Take nothing new. Requests that are still running after some time are cancelled."""
        self._accepting.close()
        await self._wind_down(seconds, may_hurry=True)
        for request in self._running:
            request.task.cancel()
        await self._wind_down(LAST_SECONDS, may_hurry=False)
        self._ticker.cancel()
        for connection in list(self.connections):
            connection.transport.abort()

    def cut_short(self) -> None:
        """Have the drain go on as if its time were up."""
        self._hurried = True

    def begin(self, request: Request) -> None:
        self._running.add(request)
        request.task = self._loop.create_task(self._serve(request))

    async def _serve(self, request: Request) -> None:
        try:
            if request.fault:
                raise request.fault
            await self._handler(request)
        except RequestError as error:
            _refuse(request, error)
        except HungUp:
            pass
        except Exception:
            log.exception("%s %r met a fault in the gateway.", request.method, request.path[:200])
            _refuse(request, RequestError(500, "internal_error", "The gateway failed."))
        finally:
            self._running.remove(request)
            if not request.ended:
                request.abort()  # so that half a response never looks whole

    def _tick(self) -> None:
        self.now, self.date = time.monotonic(), formatdate(usegmt=True)
        self._ticker = self._loop.call_later(TICK_SECONDS, self._tick)
        for connection in list(self.connections):
            connection.check_time(self.now)
        sockets = len(self.connections) + len(self._running)  # a call has one to its provider too
        if sockets > 0.9 * self._most_files and self.now - self._warned_at > WARN_SECONDS:
            self._warned_at = self.now
            message = "About %d of %d open files are in use. Past that, connections fail."
            log.warning(message, sockets, self._most_files)

    async def _wind_down(self, seconds: float, may_hurry: bool) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not (may_hurry and self._hurried):
            if not self.connections and all(request.task.done() for request in self._running):
                return
            for connection in list(self.connections):
                connection.wind_down()
            await asyncio.sleep(0.02)


def _refuse(request: Request, error: RequestError) -> None:
    if not request.started:
        headers = {"content-type": "application/json"}
        request.respond(error.status, headers, codec.encode(openai_error(error)))
