"""Where entries come from besides the admin API: the config file, or keys in the environment."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import catalog
from gateway.config.clouds import lacks_region
from gateway.config.entries import (
    ENVIRONMENT,
    SETTINGS_NAME,
    SHAPES,
    TABLES,
    Entry,
    Kind,
    new_entry,
)
from gateway.config.files import stray_character
from gateway.config.inventory import LOCAL_PRESETS
from gateway.config.problems import suggest, validated
from gateway.config.provider_variables import key_variable
from gateway.config.schema import Settings
from gateway.core.errors import ConfigError

# Hints for common mistakes, by the text of tomllib's error.
_HINTS = {
    "Invalid value": "text needs quotes, and a number takes no unit or currency sign",
    "Expected ']'": 'a name that holds / : or @ needs quotes, as in [models."org/name"]',
    "Invalid initial character": "a { table } must be on one line, with no comma at its end",
    "Unescaped '\\'": "put a Windows path in 'single quotes'",
    "Invalid hex value": "put a Windows path in 'single quotes'",
}


def from_file(path: Path, text: str) -> list[Entry]:
    try:
        return from_document(tomllib.loads(text), str(path.absolute()))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(
            "", f"is not valid TOML: {error}{_hint(error, text)}", str(path)
        ) from None
    except ConfigError as error:
        raise error.within(str(path)) from None


def _hint(error: tomllib.TOMLDecodeError, text: str) -> str:
    """The line itself is never shown, since it may contain a key."""
    if place := re.search(r"line (\d+), column (\d+)", str(error)):
        rest = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :]
        if stray := stray_character(rest[:1]):
            return f"; retype the {stray} there"
        if rest.startswith("```"):
            return "; remove the Markdown fence"
    return next((f"; {hint}" for words, hint in _HINTS.items() if words in str(error)), "")


def from_document(document: dict[str, Any], origin: str) -> list[Entry]:
    known = [*TABLES, *Settings.model_fields]
    for key in document:
        if key not in known:
            raise ConfigError(key, f"unknown key{suggest(key, known)}")
    settings = validated(Settings, {k: v for k, v in document.items() if k not in TABLES})
    for key in ("classifier", "encoder"):
        if isinstance(path := getattr(settings, key), str) and path:
            settings = settings.model_copy(update={key: str(Path(origin).parent / path)})
    entries = [Entry("settings", SETTINGS_NAME, settings, origin)]
    for kind in TABLES:
        table = document.get(kind, {})
        if not isinstance(table, dict):
            raise ConfigError(kind, f"must be tables such as [{kind}.NAME]")
        for name, data in table.items():
            _refuse_misplaced_keys(kind, name, data)
            entries.append(new_entry(kind, name, data, origin))
    return entries


def _refuse_misplaced_keys(kind: Kind, name: str, data: Any) -> None:
    """Where TOML's rules put a key in another table than its author meant."""
    if not isinstance(data, dict):
        return
    unknown = {key: value for key, value in data.items() if key not in SHAPES[kind].model_fields}
    for key, value in unknown.items():
        if key in Settings.model_fields:
            raise ConfigError(f"{kind}.{name}.{key}", "unknown key; it goes above the first table")
        # [models.gpt-4.1] is a table `1` inside `gpt-4`.
        if isinstance(value, dict) and (key[:1].isdigit() or unknown == data):
            cause = f'a name with a dot needs quotes: [{kind}."{name}.{key}"]'
            raise ConfigError(f"{kind}.{name}.{key}", cause)


def from_environment(environment: Mapping[str, str]) -> list[Entry]:
    entries: dict[tuple[str, str], Entry] = {}
    for name in catalog.PRESET_NAMES:
        preset = catalog.preset_without_models(name)
        provider: dict[str, Any] = {"preset": name}
        if variable := key_variable(preset, environment):
            provider["api_key_env"] = variable
        if preset.url_env and (address := environment.get(preset.url_env, "").strip()):
            provider["base_url"] = _base_url(address, preset.base_url or "", preset.url_env)
        if len(provider) == 1 or lacks_region(name, environment):
            continue
        provider["expose"] = "discovered" if name in LOCAL_PRESETS else "catalog"
        entries["providers", name] = new_entry("providers", name, provider, ENVIRONMENT)
        for upstream, model in catalog.preset(name).models.items():
            if model.current:
                alias = f"{name}:{upstream}" if ("models", upstream) in entries else upstream
                spec = {"provider": name, "upstream": upstream}
                entries["models", alias] = new_entry("models", alias, spec, ENVIRONMENT)
    return list(entries.values())


def _base_url(address: str, usual: str, variable: str) -> str:
    """OLLAMA_HOST and its like are often a bare host, or the address that a server binds."""
    default = urlsplit(usual)
    try:
        parts = urlsplit(address if "://" in address else f"http://{address}")
        host = parts.netloc.replace("0.0.0.0", "127.0.0.1")
        host = f"127.0.0.1{host}" if host.startswith(":") else host
        if "://" not in address and parts.port is None and default.port:
            host += f":{default.port}"
    except ValueError:
        raise ConfigError(variable, "is not a host or a URL") from None
    return parts._replace(netloc=host, path=parts.path.rstrip("/") or default.path).geturl()
