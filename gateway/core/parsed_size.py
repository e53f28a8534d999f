"""The memory that parsed JSON takes."""

import gc
import sys
from itertools import chain

VALUE_BYTES = 64  # for each JSON value's key, and its part of the neutral form
KEY_CHARACTER_BYTES = 4  # at most
SIZED_AT_ONCE = 10_000  # values in one C call, which holds the GIL


def size_of(value: object) -> int:
    """About how many bytes it takes."""
    size, pending = 0, [value]
    while pending:
        batch = pending[-SIZED_AT_ONCE:]
        del pending[-SIZED_AT_ONCE:]
        size += sum(map(sys.getsizeof, batch)) + len(batch) * VALUE_BYTES
        keys = chain.from_iterable([each for each in batch if type(each) is dict])
        size += KEY_CHARACTER_BYTES * sum(map(len, keys))
        pending += gc.get_referents(*batch)  # the values inside these, gathered in C
    return size
