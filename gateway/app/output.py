"""The writing side of one client's connection, which `api.client` knows as its `Output`."""

import asyncio
from collections.abc import Callable

from uvicorn.protocols.http.flow_control import FlowControl


class ConnectionOutput:
    """The transport as a response sees it. Writes after a disconnect are ignored."""

    def __init__(self, transport: asyncio.Transport, flow: FlowControl) -> None:
        self._transport, self._flow, self.is_closing = transport, flow, transport.is_closing
        self._held: list[bytes] | None = None
        self._lost = False
        self._when_lost: Callable[[], None] | None = None

    def keeps_up(self) -> bool:
        return not self._flow.write_paused

    def hold_head(self) -> None:
        self._held = [] if self.keeps_up() else None

    def when_lost(self, callback: Callable[[], None] | None) -> None:
        self._when_lost = callback
        if self._lost:
            self.lose()
        elif callback and self._flow.read_paused:  # a large body paused it
            self._flow.resume_reading()

    def lose(self) -> None:
        self._lost, callback, self._when_lost = True, self._when_lost, None
        if callback:
            callback()

    def write(self, data: bytes) -> None:
        if self.is_closing():
            return
        if self._held is None:
            self._transport.write(data)
        elif self._held:
            held, self._held = self._held, None
            self._transport.writelines([*held, data] if data else held)
        else:
            self._held.append(data)

    def close(self) -> None:
        """`HttpProtocol.on_response_complete` follows, and decides how to close."""
