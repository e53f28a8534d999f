"""Provider presets and their models, as data: one TOML file each in `providers/`.

It reads only those files, and imports nothing from `gateway`.
"""

import re
import tomllib
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cache
from pathlib import Path

from catalog.hosted import hosted_models
from catalog.schema import Preset

_FOLDER = Path(__file__).parent / "providers"
_MODEL_TABLE = re.compile(r"^\[(?:models|hosts)\b", re.MULTILINE)

PRESET_NAMES = tuple(sorted(path.stem for path in _FOLDER.glob("*.toml")))


@cache
def preset(name: str) -> Preset:
    loaded = _parse(_read(name))
    for maker, hosted in loaded.hosts.items():
        loaded.models.update(hosted_models(hosted, preset(maker)))
    return loaded


@cache
def preset_without_models(name: str) -> Preset:
    """A start looks at every preset. Their models come last in a file, and are most of it."""
    return _parse(_MODEL_TABLE.split(_read(name), maxsplit=1)[0])


def _read(name: str) -> str:
    return (_FOLDER / f"{name}.toml").read_text(encoding="utf-8")


def _parse(text: str) -> Preset:
    return Preset.model_validate(tomllib.loads(text, parse_float=Decimal))


def utc_today() -> date:
    return datetime.now(UTC).date()
