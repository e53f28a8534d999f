"""Makes glibc return the memory of large bodies to the system.

By default, once a large block has been freed, it serves blocks of up to 32 MiB from heaps that
rarely shrink, one for each thread. The process then stays far larger than the body budget.
"""

import ctypes
import math
import platform
import time

MMAP_BYTES = 2 * 2**20  # a larger block gets a mapping of its own
TRIM_BYTES = 16 * 2**20  # of free heap that is kept, so that ordinary requests need no system call
TRIM_SECONDS = 1  # at least, between two trims, since each takes some milliseconds

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from malloc.h

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def use_one_heap() -> None:
    """Call it before any thread starts. Otherwise each keeps free memory that no trim returns."""
    if _glibc:
        _glibc.mallopt(_M_ARENA_MAX, 1)


def return_large_blocks() -> None:
    if _glibc:
        _glibc.mallopt(_M_MMAP_THRESHOLD, MMAP_BYTES)
        _glibc.mallopt(_M_TRIM_THRESHOLD, TRIM_BYTES)
        _glibc.malloc_trim(0)  # what the start has freed


class Heap:
    """By itself, glibc returns only the heap's end, and not the free pages between live blocks."""

    def __init__(self) -> None:
        self._trimmed_at = -math.inf

    def trim(self) -> None:
        if _glibc and (now := time.monotonic()) > self._trimmed_at + TRIM_SECONDS:
            self._trimmed_at = now
            _glibc.malloc_trim(0)
