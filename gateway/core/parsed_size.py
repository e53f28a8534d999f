"""The memory that parsed JSON takes."""

import gc
import sys

VALUE_BYTES = 64  # for each JSON value's key, and its part of the neutral form
SIZED_AT_ONCE = 10_000  # values in one C call, which holds the GIL


def size_of(value: object) -> int:
    """About how many bytes it takes."""
    size, pending = 0, [value]
    while pending:
        batch = pending[-SIZED_AT_ONCE:]
        del pending[-SIZED_AT_ONCE:]
        size += sum(map(sys.getsizeof, batch)) + len(batch) * VALUE_BYTES
        pending += gc.get_referents(*batch)  # the values inside these, gathered in C
    return size
