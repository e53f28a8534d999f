"""A provider's key and address, from the variables that its SDK reads.

The same variables point clients at this gateway, so a value that is meant for a client is ignored.
"""

import re
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import suppress
from urllib.parse import SplitResult, urlsplit

import catalog
from catalog.schema import Preset
from gateway.config.problems import validated
from gateway.config.schema import ProviderSpec
from gateway.core.errors import ConfigError

_OWN_KEY_PREFIX = "tg-"
_LOOPBACK = ("localhost", "127.0.0.1", "0.0.0.0", "::1")
_ENDPOINT = re.compile(r"/(chat/completions|messages)$")
_AZURE_PATH = "/openai/v1"
_QUOTES = "\"'“”‘’"


def key_variable(preset: Preset, environment: Mapping[str, str]) -> str | None:
    """The first of a preset's variables that holds a key for that provider."""
    values = {name: environment.get(name, "").strip() for name in preset.key_env}
    return next((name for name, key in values.items() if key and not _is_own_key(key)), None)


def check_key(variable: str, environment: Mapping[str, str], key: str, has_address: bool) -> None:
    """A provider with an address of its own may be another Tallygate, which takes such a key."""
    value = environment.get(variable, "").strip()
    if _is_own_key(value) and not has_address:
        raise ConfigError(key, f"{variable} holds a Tallygate key, which is not for a provider")
    refuse_quotes(variable, value, key)


def check_written_keys(key: str, *secrets: str | None) -> None:
    """Only as they are written, since one that is already stored must not stop a start."""
    if any(secret and is_quoted(secret) for secret in secrets):
        raise ConfigError(key, "has quotes around the key, which are no part of it; remove them")


def address_variable(
    preset: Preset, key_variable: str | None, environment: Mapping[str, str]
) -> str | None:
    """The variable that says where a key goes. It speaks only for the preset's usual key."""
    names = preset.base_url_env if key_variable in preset.key_env else ()
    return next((name for name in names if environment.get(name, "").strip()), None)


def read_address(preset: Preset, variable: str, environment: Mapping[str, str]) -> str:
    parts, path = _read_url(variable, environment), preset.base_url_env[variable]
    given = _ENDPOINT.sub("", parts.path.rstrip("/"))
    return parts._replace(path=given.removesuffix(path) + path).geturl()


def with_named_address(
    key: str, spec: ProviderSpec, environment: Mapping[str, str]
) -> tuple[ProviderSpec, str | None]:
    """With the address that `base_url_env` holds, and with that variable if it is set."""
    variable = spec.base_url_env
    if variable and environment.get(variable, "").strip():
        url = with_usual_path(spec.preset, _read_url(variable, environment).geturl())
        return spec.model_copy(update={"base_url": url}), variable
    if variable and not spec.base_url:
        raise ConfigError(f"{key}.base_url_env", f"the environment variable {variable} is not set")
    return spec, None


def with_usual_path(preset: str, url: str) -> str:
    """Azure's portal and Ollama give an address as a bare host."""
    parts = urlsplit(url)
    usual = (
        _AZURE_PATH if preset == "azure" else urlsplit(catalog.preset(preset).base_url or "").path
    )
    return parts._replace(path=parts.path.rstrip("/") or usual).geturl()


def drop_own_address(environment: MutableMapping[str, str], host: str, port: int) -> list[str]:
    """Unsets the variables that would make the gateway call itself, and returns a note on each."""
    names = (name for preset in _presets() for name in preset.base_url_env)
    dropped = [name for name in names if _leads_to(environment.get(name, ""), host, port)]
    for name in dropped:
        del environment[name]
    return [f"{name} is this gateway's own address, so it is ignored." for name in dropped]


def own_key_notes(environment: Mapping[str, str]) -> Iterator[str]:
    for name in (name for preset in _presets() for name in preset.key_env):
        if _is_own_key(environment.get(name, "")):
            yield (
                f"{name} holds a Tallygate key, so it adds no provider. "
                "If the provider's key is in .env, unset the variable before you start the gateway."
            )


def is_quoted(value: str) -> bool:
    return value.strip().strip(_QUOTES) != value.strip()


def _read_url(variable: str, environment: Mapping[str, str]) -> SplitResult:
    value = environment[variable].strip()
    refuse_quotes(variable, value, "")
    try:
        validated(ProviderSpec, {"base_url": value})
    except ConfigError as error:
        raise ConfigError(variable, error.cause) from None
    return urlsplit(value)


def _presets() -> Iterator[Preset]:
    return map(catalog.preset_without_models, catalog.PRESET_NAMES)


def _is_own_key(value: str) -> bool:
    return value.strip().lstrip(_QUOTES).startswith(_OWN_KEY_PREFIX)


def _leads_to(url: str, host: str, port: int) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        usual = 443 if parts.scheme == "https" else 80
        return parts.hostname in (host, *_LOOPBACK) and (parts.port or usual) == port
    return False


def refuse_quotes(variable: str, value: str, key: str) -> None:
    if is_quoted(value):
        cause = "has quotes around its value, as `docker run --env-file` leaves them; remove them"
        raise ConfigError(key, f"{variable} {cause}")
