"""A request's bytes as a JSON object, within bounds.

What a provider is sent is encoded from what we parsed, so a duplicate key cannot make it read
another value than we did.
"""

import gc
import json
import re
import time
from typing import Any

import msgspec

from gateway.core import json_size
from gateway.core.conversation import Json
from gateway.core.errors import RequestError
from gateway.core.gil import let_loop_run
from gateway.core.warnings import WarningCode, Warnings

MAX_DEPTH = 128

_SLICE_BYTES = 256 * 1024  # searched in one call, which holds the GIL
_SLICE_VALUES = 10_000
_PAIR_BYTES = 12
# A whole surrogate pair, or else half of one, as escapes; and a half as raw bytes.
_ESCAPED = re.compile(rb"\\u[dD](?:[89abAB]\w\w\\u[dD][c-fC-F]\w\w|([89a-fA-F][\da-fA-F]{2}))")
_RAW = re.compile(rb"\xed([\xa0-\xbf][\x80-\xbf])")


def parse_body(data: bytes, warnings: Warnings) -> Json:
    try:
        if (encoding := json.detect_encoding(data)) != "utf-8":
            data = data.decode(encoding, "surrogatepass").encode("utf-8", "surrogatepass")
        if len(data) > json_size.SMALL_BYTES and (
            over := json_size.excess([data], json_size.REQUEST)
        ):
            raise _bad(f"holds {over}")
        began = time.monotonic()
        try:
            body = _decode(data)
        except ValueError:
            body = _decode(_without_halves(data))
            warnings.add(WarningCode.TEXT_REPAIRED, "half of a surrogate pair became U+FFFD")
        let_loop_run(began)
    except RecursionError:
        raise _bad(f"is nested more than {MAX_DEPTH} levels deep") from None
    except ValueError as error:
        raise _bad(f"is not valid JSON: {str(error)[:200]}") from None
    if type(body) is not dict:
        raise _bad("must be a JSON object")
    if len(data) > 2 * MAX_DEPTH and _too_deep(body):
        raise _bad(f"is nested more than {MAX_DEPTH} levels deep")
    return body


def _decode(data: bytes | bytearray) -> Any:
    """Python 3.11 would collect garbage many times inside this one call, which holds the GIL."""
    if was_collecting := gc.isenabled():
        gc.disable()
    try:
        return msgspec.json.decode(data)
    finally:
        if was_collecting:
            gc.enable()


def _without_halves(data: bytes) -> bytearray:
    """Clients that cut text by UTF-16 units send half an emoji, which providers refuse."""
    repaired = bytearray(data)
    masked = data.replace(b"\\\\", b"__")  # an escaped backslash begins no escape
    for pattern, replacement in ((_ESCAPED, rb"\ufffd"), (_RAW, "\ufffd".encode())):
        position = 0
        while position < len(data):
            stop = position + _SLICE_BYTES
            found = pattern.search(masked, position, stop + _PAIR_BYTES)
            if found and found.start() < stop:
                stop = found.end()
                if found[1]:
                    repaired[found.start() : stop] = replacement
            position = stop
    return repaired


def _too_deep(body: Json) -> bool:
    level: list[Any] = [body]
    for _ in range(MAX_DEPTH):
        inside: list[Any] = []
        for at in range(0, len(level), _SLICE_VALUES):
            # The values inside these, gathered in C. Strings and numbers have none.
            inside += gc.get_referents(*level[at : at + _SLICE_VALUES])
        if not (level := inside):
            break
    return any(type(value) in (dict, list) for value in level)


def _bad(cause: str) -> RequestError:
    return RequestError(400, "invalid_request", f"The request body {cause}.")
