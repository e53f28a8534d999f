"""Reading and parsing a request's body, within its deadline and the body budget."""

import asyncio
import io
from collections.abc import Awaitable, Callable
from typing import TypeVar

from starlette.types import Receive

from gateway.api.incoming import Headers
from gateway.core.errors import Disconnected, RequestError
from gateway.handler.body_budget import Allocation

SILENCE_SECONDS = 60
# An upload gets the first, one more second for each so many bytes, and never more than the last.
UPLOAD_SECONDS, UPLOAD_BYTES_PER_SECOND, MAX_UPLOAD_SECONDS = 60, 8 * 1024, 600
COPIES = 3  # a body is held as it was sent, as it was parsed, and as it is rendered
# A body of unknown length takes room in these steps, and then for the largest that is allowed.
STEPS = (64 * 1024, 2**20, 4 * 2**20)
MEASURED_BYTES = 1024  # a smaller body cannot grow much beyond what any request takes

T = TypeVar("T")


def declared_size(headers: Headers, most: int) -> int:
    """Zero if the length is not declared. Raises RequestError for a body that cannot be taken."""
    if headers.get("content-encoding", "identity") != "identity":
        raise RequestError(415, "invalid_request", "A compressed request body is not supported.")
    declared = int(headers.get("content-length", "").lstrip("0") or 0)
    if declared > most:
        raise _too_large(most)
    return declared


async def read_body(receive: Receive, memory: Allocation, declared: int, most: int) -> bytes:
    """Room is taken before the first read, so that half-read bodies do not wait for each other."""
    room = declared
    await memory.wait_for(COPIES * room)
    # A buffer that grew would leave its earlier sizes behind, as holes in the heap.
    buffer, clock = io.BytesIO(bytes(declared)), asyncio.get_running_loop().time
    began = clock()
    while True:
        allowed = UPLOAD_SECONDS + buffer.tell() / UPLOAD_BYTES_PER_SECOND
        left = began + min(allowed, MAX_UPLOAD_SECONDS) - clock()
        try:
            async with asyncio.timeout(min(left, SILENCE_SECONDS)):
                message = await receive()
        except TimeoutError:
            raise _too_slow(silent=left >= SILENCE_SECONDS) from None
        if message["type"] == "http.disconnect":
            raise Disconnected
        buffer.write(message.get("body", b""))
        if (size := buffer.tell()) > most:
            raise _too_large(most)
        more = message.get("more_body")
        if size > room:
            room = _next_room(memory, size, most) if more else size
            paused = clock()
            await memory.wait_for(COPIES * room, meanwhile=size)
            began += clock() - paused
        if not more:
            buffer.truncate()
            return buffer.getvalue()  # shares the buffer, and does not copy it


def _next_room(memory: Allocation, size: int, most: int) -> int:
    # Bodies that wait after the last step could hold so much that none has room to end.
    steps = STEPS[:-1] if memory.others_wait_to_grow else STEPS
    return min(next((step for step in steps if step >= size), most), most)


async def parse_within_budget(
    memory: Allocation,
    length: int,
    parse: Callable[[], T],
    size_of: Callable[[T], int],
    scan: Callable[[Callable[[], tuple[T, int]]], Awaitable[tuple[T, int]]],
    held: int = 0,
) -> T:
    """Leaves `memory` with room for the result, for its `length` bytes, and for a rendered copy.

    `scan` runs the parsing, on a thread if need be. `held` is what else stays in memory in a wait.
    """
    if length <= MEASURED_BYTES:
        memory.take(COPIES * length)
        return parse()

    def measured() -> tuple[T, int]:
        parsed = parse()
        return parsed, size_of(parsed) + 2 * length

    while True:
        parsed, size = await scan(measured)
        if memory.take(size):
            return parsed
        del parsed  # it is not counted, so it is made again when there is room
        await memory.wait_for(size, meanwhile=held + length)


def _too_large(most: int) -> RequestError:
    return RequestError(413, "request_too_large", f"The request body is larger than {most} bytes.")


def _too_slow(silent: bool) -> RequestError:
    message = (
        "The request body stopped."
        if silent
        else f"The request body came too slowly. An upload gets {UPLOAD_SECONDS} s, one more for "
        f"each {UPLOAD_BYTES_PER_SECOND} bytes, and {MAX_UPLOAD_SECONDS} s at most."
    )
    return RequestError(408, "request_timeout", message, headers={"connection": "close"})
