"""Arguments that are written as in the config file."""

import json
import sys
import tomllib
from contextlib import suppress
from typing import Annotated, Any

import typer

from gateway.core.errors import SetupError

# These take text, even where it looks like a number: plan=2024, api_key=12345.
_TEXT_KEYS = {
    *("plan", "end_user_plan", "owner", "provider", "upstream", "judge", "system"),
    *("parent", "label", "api_key", "secret"),
}

Values = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="KEY=VALUE...",
        help='What to set, such as \'models=["a", "b"]\' or, on a model, price.input=0.3. '
        "KEY=- reads the value from standard input, and KEY=null removes the key.",
    ),
]


def document_of(pairs: list[str]) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for pair in pairs:
        path, equals, text = pair.partition("=")
        if not equals:
            raise SetupError("Write each value as KEY=VALUE, with no space around the `=`.")
        # A model's name, or a key of metadata, may hold dots.
        *outer, key = path.split(".", 1 if path.startswith(("weights.", "metadata.")) else -1)
        table = document
        for name in outer:
            table = table.setdefault(name, {})
            if not isinstance(table, dict):
                raise SetupError(f"{path}: `{name}` was given a value, so it cannot hold keys.")
        value = sys.stdin.read().strip() if text == "-" else value_of(text)
        is_text = path in _TEXT_KEYS or path.startswith("metadata.")
        table[key] = text if is_text and not isinstance(value, str | None) else value
    return document


def value_of(text: str) -> Any:
    """JSON, or else TOML, or else plain text."""
    for parse in (json.loads, lambda text: tomllib.loads(f"value = {text}")["value"]):
        with suppress(ValueError):  # the round trip makes dates text, and refuses NaN
            return json.loads(json.dumps(parse(text), default=str, allow_nan=False))
    return text
