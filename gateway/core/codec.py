"""JSON in and out, fast, and tolerant of the broken text that real peers send."""

import json
from typing import Any

import msgspec

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


def decode(data: bytes | str) -> Any:
    """Parse JSON, or raise ValueError. Of two equal keys the last wins."""
    try:
        try:
            return _decode(data)
        except (msgspec.DecodeError, UnicodeError):
            # msgspec refuses a byte order mark, and half of a surrogate pair.
            return json.loads(data, parse_constant=_refuse_constant)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def encode(value: Any) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode()


def encode_text(value: Any) -> str:
    return encode(value).decode()


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")
