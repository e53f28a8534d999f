"""Reading a provider's response within bounds.

Decompression is done here because aiohttp's rejects a 1xx head that names an encoding it lacks,
passes unknown encodings through, and never yields to the event loop.
"""

import asyncio
import zlib
from collections.abc import Callable
from typing import Any, cast

import aiohttp

from gateway.upstream.connector import ProviderProtocol
from gateway.upstream.failures import Failure

BUFFER_BYTES = 128 * 1024  # aiohttp pauses the socket when twice this is unread
OFFER_BYTES = 4_096  # too few for aiohttp to have paused, however they were cut into chunks
MAX_STREAM_BYTES = 512 * 2**20  # each token has some 300 bytes of framing
MAX_ANSWER_BYTES = 128 * 2**20
MAX_ERROR_BYTES = 2**20

_BREAKS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError)


class Response:
    """An `UpstreamResponse` over an aiohttp response."""

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self.status = response.status
        self.headers = response.headers
        self._response = response
        self._content = response.content
        self._received = 0
        self._decompressor: zlib._Decompress | None = None
        self._pending = False  # the decompressor has more output
        # We ask for no compression, but some CDNs compress regardless.
        encoding = self.headers.get("content-encoding", "").lower()
        if encoding in ("gzip", "x-gzip", "deflate"):
            self._decompressor = zlib.decompressobj(32 + zlib.MAX_WBITS)  # a gzip or a zlib header
        elif encoding not in ("", "identity"):
            self.close()
            failure = self._broken("compressed in a way we cannot read")
            failure.affects_all_models = failure.would_recur
            raise failure

    @property
    def ended(self) -> bool:
        return self._content.at_eof() and not self._pending

    async def read(self, max_bytes: int = MAX_STREAM_BYTES) -> bytes:
        while True:
            try:
                data = b"" if self._pending else await self._content.readany()
            except (*_BREAKS, RuntimeError):
                # aiohttp raises before it returns what arrived ahead of the break.
                if not (data := self._content._read_nowait(-1)):
                    cause, answered = "its connection broke during the answer", self.status == 200
                    raise Failure("broken", cause, may_have_charged=answered) from None
            self._received += len(data)
            if self._decompressor:
                data = self._decompress(self._decompressor, data)
                await asyncio.sleep(0)  # decompressing one packet can take seconds, so yield
            if self._received > max_bytes:
                raise self._broken(f"with a body over {max_bytes} bytes")
            if data or self.ended:
                return data

    async def offer(self, take: Callable[[bytes], bool]) -> bool:
        content = self._content
        protocol = cast(ProviderProtocol, content._protocol)
        is_open = protocol.connected and not (content.is_eof() or content.exception())
        if not is_open or self._decompressor or content._size:
            return False
        # aiohttp completes this at the end of the body, and when the connection breaks.
        content._eof_waiter = asyncio.get_running_loop().create_future()

        def on_data() -> None:
            stopped: asyncio.Future[Any] | None = content._eof_waiter
            if not (stopped and (size := content._size)) or stopped.done():
                return
            if size > OFFER_BYTES or self._received > MAX_STREAM_BYTES:
                stopped.set_result(False)
                return
            self._received += size
            try:
                if not take(_take_all(content)):
                    stopped.set_result(True)
            except Exception as error:
                stopped.set_exception(error)
                del stopped  # it would form a cycle with the traceback

        protocol.on_data = on_data
        try:
            return bool(await cast("asyncio.Future[bool | None]", content._eof_waiter))
        except _BREAKS:
            return False  # `read` gives what arrived ahead of the break, and then reports it
        finally:
            content._eof_waiter = None
            if protocol.on_data is on_data:  # else the connection already serves another call
                protocol.on_data = None

    async def read_all(self) -> bytes:
        chunks, max_bytes = [], MAX_ANSWER_BYTES if self.status == 200 else MAX_ERROR_BYTES
        try:
            while not self.ended:
                chunks.append(await self.read(max_bytes))
        except Failure as failure:
            failure.would_recur = self.status == 200  # a whole answer is sent after the work
            raise
        return b"".join(chunks)

    def close(self) -> None:
        self._response.close()  # a complete response has already returned its connection

    def _decompress(self, decompressor: "zlib._Decompress", compressed: bytes) -> bytes:
        """Decompress a bounded amount, since a small input can expand to gigabytes."""
        try:
            data = decompressor.decompress(decompressor.unconsumed_tail + compressed, BUFFER_BYTES)
        except zlib.error:
            raise self._broken("badly compressed") from None
        if decompressor.unused_data:
            raise self._broken("with more after its compressed body")
        self._pending = len(data) == BUFFER_BYTES and not decompressor.eof
        self._received += len(data)
        return data

    def _broken(self, cause: str) -> Failure:
        cause, answered = f"HTTP {self.status}, {cause}", self.status == 200
        return Failure("broken", cause, may_have_charged=answered, would_recur=answered)


def _take_all(content: aiohttp.StreamReader) -> bytes:
    """`read_nowait` for a reader that has not paused, at a quarter of its cost."""
    data = b"".join(content._buffer)
    content._buffer.clear()
    content._size, content._cursor = 0, content.total_bytes
    if content._http_chunk_splits:
        content._http_chunk_splits.clear()
    return data
