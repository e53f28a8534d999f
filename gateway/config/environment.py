"""The process's environment, with `.env` beneath it."""

import io
import os
from pathlib import Path

from dotenv.parser import parse_stream

from gateway.config.files import read_text
from gateway.core.errors import ConfigError


def load_dotenv(path: Path = Path(".env")) -> None:
    """Values are taken as written: a `$` in a key is no variable."""
    if not path.is_file():
        return
    values = {}
    for line in parse_stream(io.StringIO(read_text(path), newline=None)):
        if line.error or (line.key and (line.value is None or "\0" in line.key + line.value)):
            raise ConfigError(f"line {line.original.line}", "is not NAME=value", str(path))
        if line.key and line.value:
            values[line.key] = line.value
    for name, value in values.items():
        # As bytes, since the locale may be unable to encode the text.
        os.environ.setdefault(os.fsdecode(name.encode()), os.fsdecode(value.encode()))


def variable(name: str) -> str | None:
    """A `TALLYGATE_*` variable, without the newline that it may have been pasted with."""
    return os.environ.get(f"TALLYGATE_{name}", "").strip() or None
