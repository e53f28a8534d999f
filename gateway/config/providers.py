"""A provider's preset, address and keys, from its entry and the environment."""

import re
from collections.abc import Mapping
from functools import cache
from urllib.parse import urlsplit

import catalog
from catalog.schema import (
    ErrorSigns,
    Preset,
)
from gateway.config import clouds
from gateway.config.models import Provider
from gateway.config.problems import validated
from gateway.config.provider_variables import (
    address_variable,
    check_key,
    key_variable,
    read_address,
    with_named_address,
)
from gateway.config.schema import ProviderSpec
from gateway.core.errors import ConfigError

_ENDPOINT = re.compile(r"/(chat/completions|completions|responses|messages|embeddings|models)$")


def read_key(variable: str, environment: Mapping[str, str], key: str) -> str:
    value = environment.get(variable, "").strip()
    if not value:
        raise ConfigError(key, f"the environment variable {variable} is not set")
    try:
        return validated(ProviderSpec, {"api_key": value}).api_key or ""
    except ConfigError as error:
        raise ConfigError(key, f"{variable}: {error.cause}") from None


def resolve_provider(
    name: str, spec: ProviderSpec, environment: Mapping[str, str], owner: str | None = None
) -> Provider:
    key = f"providers.{name}"
    preset = _custom_preset() if spec.preset == "custom" else catalog.preset(spec.preset)
    spec, named_by = with_named_address(key, spec, environment)
    location = clouds.locate(key, spec, environment)
    base_url = location.base_url or preset.base_url
    if not base_url:
        raise ConfigError(f"{key}.base_url", f"is required with the preset `{spec.preset}`")

    keys = spec.api_keys or ([spec.api_key] if spec.api_key else [])
    variable = spec.api_key_env or (None if keys else _usual_variable(spec, preset, environment))
    if variable:
        check_key(variable, environment, f"{key}.api_key_env", has_address=bool(spec.base_url))
        keys = [read_key(variable, environment, f"{key}.api_key_env")]
    # The credentials that a cloud's library finds go where its usual key would.
    source = variable if keys else next(iter(preset.key_env), None)
    moved_by = None if spec.base_url else address_variable(preset, source, environment)
    if moved_by:
        base_url = read_address(preset, moved_by, environment)

    sign_in = clouds.choose_sign_in(key, spec, bool(keys), owner)
    clouds.check_credentials(key, spec, sign_in, environment)
    if keys and spec.headers:
        usual = "x-api-key" if (spec.dialect or preset.dialect) == "messages" else "authorization"
        if (taken := preset.key_header or usual) in map(str.lower, spec.headers):
            raise ConfigError(f"{key}.headers", f"`{taken}` carries the key; give only one of them")

    parts = urlsplit(base_url)
    base_url = parts._replace(path=parts.path.rstrip("/")).geturl()
    return Provider(
        name=name,
        spec=spec,
        preset=preset,
        base_url=base_url,
        keys=tuple(keys),
        dialect=spec.dialect or preset.dialect,
        owner=owner,
        address_variable=named_by or moved_by,
        region=location.region,
        project=location.project,
        sign_in=sign_in,
    )


def likelier_url(provider: Provider) -> str | None:
    """For a base URL that answers 404. Only the path changes, so no key goes to another host."""
    if provider.preset.cloud:  # the gateway chooses its paths
        return None
    parts = urlsplit(provider.base_url)
    path = re.sub("(/v1)+", "/v1", _ENDPOINT.sub("", parts.path))
    if path == parts.path:
        usual = urlsplit(provider.preset.base_url or "").path
        path = usual or (path if path.endswith("/v1") else f"{path}/v1")
    return parts._replace(path=path).geturl() if path != parts.path else None


def _usual_variable(
    spec: ProviderSpec, preset: Preset, environment: Mapping[str, str]
) -> str | None:
    """A preset's own variable goes only to the preset's own address. A cloud can do without."""
    if preset.cloud:
        return key_variable(preset, environment) if clouds.takes_usual_key(spec) else None
    if preset.needs_key and preset.key_env and not spec.base_url:
        return key_variable(preset, environment) or preset.key_env[0]
    return None


@cache
def _custom_preset() -> Preset:
    """`custom` could be any provider, so it gets all presets' signs, costly fields and tiers."""
    presets = [catalog.preset_without_models(name) for name in catalog.PRESET_NAMES]
    signs = {
        kind: sorted({sign for preset in presets for sign in getattr(preset.errors, kind)})
        for kind in ErrorSigns.model_fields
    }
    # The same text can mean a rate limit at one provider and no credit at another.
    signs["throttled"] = sorted(set(signs["throttled"]) - set(signs["no_credit"]))
    costly = sorted({field for preset in presets for field in preset.quirks.costly})
    custom = catalog.preset("custom")
    quirks = custom.quirks.model_copy(update={"costly": costly})
    # Sorted, so that the highest factor of each tier wins.
    tiers = dict(sorted(tier for preset in presets for tier in preset.service_tiers.items()))
    pooled = {"errors": ErrorSigns(**signs), "quirks": quirks, "service_tiers": tiers}
    return custom.model_copy(update=pooled)
