"""Reading fields of a client's request, so that a bad one gets a 400 that names it."""

from typing import Any, TypeVar

from gateway.core.conversation import Json
from gateway.core.errors import invalid

MAX_MESSAGES = 10_000
MAX_TOOLS = 2_000
MAX_CHOICES = 128
MAX_CAP = 100_000_000

Value = TypeVar("Value")

_KINDS = {str: "a string", bool: "true or false", list: "an array", dict: "an object"}


def optional(source: Json, name: str, kind: type[Value], path: str = "") -> Value | None:
    value = source.get(name)
    if value is None or type(value) is kind:
        return value
    raise invalid(f"{path}.{name}" if path else name, f"must be {_KINDS[kind]}")


def required(source: Json, name: str, kind: type[Value], path: str = "") -> Value:
    value = source.get(name)
    if type(value) is kind:
        return value
    cause = "is required" if value is None else f"must be {_KINDS[kind]}"
    raise invalid(f"{path}.{name}" if path else name, cause)


def an_object(value: Any, path: str) -> Json:
    if type(value) is not dict:
        raise invalid(path, "must be an object")
    return value


def bounded(items: list[Any], field: str, most: int, least: int = 0) -> list[Any]:
    if not least <= len(items) <= most:
        raise invalid(field, f"must hold {least} to {most} items, not {len(items)}")
    return items


def whole_number(source: Json, name: str, most: int = MAX_CAP) -> int | None:
    value = source.get(name)
    if value is None:
        return None
    if type(value) not in (int, float) or not 1 <= value <= most or value != int(value):
        raise invalid(name, f"must be a whole number from 1 to {most}")
    return int(value)


def sampling(body: Json, stop_field: str = "stop") -> Json:
    found: Json = {}
    for name in ("temperature", "top_p"):
        if (value := body.get(name)) is not None:
            if type(value) not in (int, float):
                raise invalid(name, "must be a number")
            found[name] = value
    if (stop := body.get(stop_field)) is not None:
        found["stop"] = stops = [stop] if type(stop) is str else stop
        if type(stops) is not list or any(type(text) is not str for text in stops):
            raise invalid(stop_field, "must be a string or an array of strings")
    return found
