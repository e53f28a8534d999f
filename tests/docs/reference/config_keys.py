"""A table of keys. A docstring may end in "Default: ..." where the field does not show that."""

import json
from typing import Literal, get_args, get_origin

from pydantic import BaseModel

from catalog.schema import Strict
from tests.docs.reference.docstrings import attribute_docstrings
from tests.docs.reference.markdown import names, table

MIB = 2**20


def make(spec):
    texts = {}
    for cls in spec.__mro__[: spec.__mro__.index(Strict)]:
        texts |= attribute_docstrings(cls)
    assert texts.keys() == spec.model_fields.keys(), f"each key of {spec} needs a docstring"
    rows = [_row(key, spec.model_fields[key], text) for key, text in texts.items()]
    return table(("Key", "Default", "Meaning"), rows)


def _row(key, field, text):
    meaning, _, default = text.partition(" Default: ")
    if choices := _choices(field.annotation):
        many = get_origin(field.annotation) is list
        meaning += f" It takes {'any' if many else 'one'} of {names(choices)}."
    return f"`{key}`", default.removesuffix(".") or _default(field), meaning


def _choices(annotation):
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    if get_origin(annotation) is dict:
        return ()
    return [choice for inner in get_args(annotation) for choice in _choices(inner)]


def _default(field):
    value = field.default
    if field.is_required():
        return "required"
    if isinstance(value, BaseModel):
        return ""
    if value in (None, [], {}):
        return "none"
    if isinstance(value, bool | str | list):
        return f"`{json.dumps(value)}`"
    return f"{value // MIB} MiB" if value and value % MIB == 0 else f"{value:,}"
