"""Validation errors in an operator's terms: the key, the cause, and never the value."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from gateway.core.errors import ConfigError

Spec = TypeVar("Spec", bound=BaseModel)

# By pydantic's type of error, where its own message is unclear.
_CAUSES = {
    "missing": "is required",
    "model_type": "must be a table of keys and values",
    "int_type": "must be a whole number, without quotes",
    "list_type": "must be a list, in [square brackets]",
    "decimal_parsing": "must be a plain number, such as 0.30",
}


def validated(shape: type[Spec], data: Any, key: str = "") -> Spec:
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        # A misspelt key also leaves the right one missing; the misspelling is the cause.
        first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        where = first["loc"]
        if first["type"] == "extra_forbidden":
            cause = f"unknown key{suggest(str(where[-1]), _keys_at(shape, where[:-1]))}"
        else:
            message = first["msg"].removeprefix("Value error, ").replace("Input should", "must")
            cause = _CAUSES.get(first["type"], message)
        where = tuple(step for step in where if step != "[key]")  # pydantic's mark of a bad key
        steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in where)
        raise ConfigError(f"{key}{steps}".lstrip("."), cause) from None


def suggest(word: str, known: Iterable[str]) -> str:
    nearest = get_close_matches(word[:200], list(known), n=1, cutoff=0.5)
    return f"; did you mean `{nearest[0]}`?" if nearest else ""


def _keys_at(shape: type[BaseModel], path: Sequence[int | str]) -> list[str]:
    for step in path:
        if step in shape.model_fields:
            shape = _table_in(shape.model_fields[str(step)].annotation) or shape
    return list(shape.model_fields)


def _table_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_table_in, get_args(annotation))), None)
