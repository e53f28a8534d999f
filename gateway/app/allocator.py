"""Makes glibc return the memory of large bodies to the system.

By default, once a large block has been freed, it serves blocks of up to 32 MiB from heaps that
rarely shrink, one for each thread. The process then stays far larger than the body budget.
"""

import ctypes
import platform

MMAP_BYTES = 2 * 2**20  # a larger block gets a mapping of its own
TRIM_BYTES = 16 * 2**20  # of free heap that is kept, so that ordinary requests need no system call

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def return_large_blocks() -> None:
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, MMAP_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, TRIM_BYTES)
        libc.malloc_trim(0)  # what the start has freed
