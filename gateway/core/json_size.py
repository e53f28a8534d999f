"""How much a JSON text holds, found without parsing it.

Parsing is one C call that holds the GIL, and its time and memory depend on the values, not on the
bytes. This reads a slice at a time, so on a thread it leaves room for the event loop.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from msgspec import Struct

SMALL_BYTES = 512 * 1024  # a text up to this size is too short to need the limits below
MANY_VALUES = 20_000  # Python code that visits each of so many would delay the event loop
LONG_NUMBER = 20  # digits; the time to convert an integer grows with the square of its length
MAX_LONG_DIGITS = 200_000

_SLICE_BYTES = 64 * 1024
_LONG = b"0" * LONG_NUMBER
_LONG_FRACTION = b"." + _LONG
_SHAPES = bytes.maketrans(b"123456789{:", b"000000000[[")


class JsonLimits(Struct, frozen=True):
    """The most that some JSON may hold."""

    values: int
    structures: int  # arrays, objects and keys, which cost several times what a number does


REQUEST = JsonLimits(values=2_000_000, structures=250_000)
ANSWER = JsonLimits(values=10_000_000, structures=4_000_000)  # embeddings, and `logprobs`


class Totals(NamedTuple):
    """What some JSON holds."""

    values: int
    structures: int
    long_digits: int


def is_large(texts: Sequence[bytes], other_marks: int = 0) -> bool:
    """Whether these texts have too many bytes or values to be worked on in the event loop."""
    if sum(map(len, texts)) > SMALL_BYTES:
        return True
    return count_marks(b"".join(texts)) + other_marks >= MANY_VALUES


def count_marks(text: bytes) -> int:
    """Commas and opening brackets, up to `MANY_VALUES` of each.

    Those in strings count too: that is quicker, and tool arguments are parsed later.
    """
    rest = text
    for mark in (b",", b"[", b"{"):
        rest = rest.replace(mark, b"", MANY_VALUES)  # unlike `count`, it stops there
    return len(text) - len(rest)


def excess(texts: Iterable[bytes], limits: JsonLimits, others: Iterable[Totals] = ()) -> str | None:
    """The limit that these texts pass together with `others`, in words, or None."""
    values = structures = long_digits = 0
    for totals in chain(others, chain.from_iterable(map(totals_of, texts))):
        if (values := values + totals.values) > limits.values:
            return f"more than {limits.values} values"
        if (structures := structures + totals.structures) > limits.structures:
            return f"more than {limits.structures} arrays, objects and keys"
        if (long_digits := long_digits + totals.long_digits) > MAX_LONG_DIGITS:
            return f"more than {MAX_LONG_DIGITS} digits in very long numbers"
    return None


def totals_of(text: bytes) -> Iterator[Totals]:
    """Of each slice."""
    for syntax in _outside_strings(text):
        shape = syntax.translate(_SHAPES)
        yield Totals(
            syntax.count(b",") + syntax.count(b"[") + syntax.count(b"{"),
            shape.count(b"["),
            # A fraction's digits are converted in linear time.
            LONG_NUMBER * (shape.count(_LONG) - shape.count(_LONG_FRACTION)),
        )


def _outside_strings(text: bytes) -> Iterator[bytes]:
    in_string = escaped = False
    for start in range(0, len(text), _SLICE_BYTES):
        piece = text[start + escaped : start + _SLICE_BYTES]
        if escaped := b"\\" in piece:
            piece = piece.replace(b"\\\\", b"__").replace(b'\\"', b"__")
            escaped = piece.endswith(b"\\")
        parts = piece.split(b'"')
        yield b"".join(parts[in_string::2])
        in_string ^= len(parts) % 2 == 0
