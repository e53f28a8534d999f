"""Where a provider is in its cloud, and how it authenticates there."""

import re
from collections.abc import Collection, Iterator, Mapping
from importlib.util import find_spec
from typing import NamedTuple
from urllib.parse import urlsplit

import catalog
from catalog.hosted import GLOBAL
from gateway.config.problems import validated
from gateway.config.provider_variables import key_variable, refuse_quotes, with_usual_path
from gateway.config.schema import ProviderSpec
from gateway.core.errors import ConfigError


class Location(NamedTuple):
    """A provider's address. Only a cloud has a region or a project."""

    base_url: str | None
    region: str | None = None
    project: str | None = None


class _SignIn(NamedTuple):
    """A way to authenticate with the host's own credentials."""

    auth: str
    module: str  # of the library that the preset's extra installs
    is_default: bool  # for a provider with no key


AWS_REGIONS = ("AWS_REGION", "AWS_DEFAULT_REGION")

_SIGN_INS = {
    "bedrock": _SignIn("sigv4", "botocore", True),
    "vertex": _SignIn("google", "google.auth", True),
    "azure": _SignIn("entra", "azure.identity", False),  # a proxy may add the key
}
_CREDENTIAL_VARIABLES = {
    "sigv4": ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
    "google": ("GOOGLE_APPLICATION_CREDENTIALS",),
    "entra": ("AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET"),
}
_PRESETS_OF = {"region": ("bedrock", "vertex"), "project": ("vertex",), "profile": ("bedrock",)}

# The clouds' manuals give a base URL for each API, and the gateway adds these paths itself.
_BEDROCK_PATH = re.compile(r"/(anthropic|openai)(/v1)?/?$")
_BEDROCK_HOST = re.compile(r"bedrock-(?:runtime|mantle)(?:-fips)?\.([a-z0-9-]+)\.")
_AT_BEDROCK = re.compile(rf"https://{_BEDROCK_HOST.pattern}(amazonaws\.com|api\.aws)(/|$)")
_AZURE_HOST = re.compile(r".+\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)")
_VERTEX_PATH = re.compile(r"/projects/([^/]+)/locations/([^/]+)(/endpoints/openapi)?/?$")
_VERTEX_HOST = re.compile(r"(?:([a-z0-9-]+)-)?aiplatform\.(?:(us|eu)\.rep\.)?googleapis\.com")


def locate(key: str, spec: ProviderSpec, environment: Mapping[str, str]) -> Location:
    for name, presets in _PRESETS_OF.items():
        if getattr(spec, name) and spec.preset not in presets:
            raise ConfigError(f"{key}.{name}", f"is only for the preset `{'` or `'.join(presets)}`")
    if spec.preset == "bedrock":
        return _bedrock(key, spec, environment)
    if spec.preset == "vertex":
        return _vertex(key, spec, environment)
    url = spec.base_url or ""
    if spec.preset == "azure" and _AZURE_HOST.fullmatch(urlsplit(url).hostname or ""):
        return Location(with_usual_path("azure", url))  # a proxy may serve at its root
    return Location(spec.base_url)


def _bedrock(key: str, spec: ProviderSpec, environment: Mapping[str, str]) -> Location:
    url = urlsplit(spec.base_url or "")
    in_host = _BEDROCK_HOST.search(url.hostname or "")
    region = _setting(key, spec, "region", in_host and in_host[1]) or _required(
        key, "region", environment, *AWS_REGIONS
    )
    if not re.search(r"-\d+$", region):
        raise ConfigError(f"{key}.region", "must be a region of AWS, such as us-east-1")
    base_url = url._replace(path=_BEDROCK_PATH.sub("", url.path)).geturl()
    return Location(base_url or f"https://bedrock-runtime.{region}.amazonaws.com", region)


def _vertex(key: str, spec: ProviderSpec, environment: Mapping[str, str]) -> Location:
    url = urlsplit(spec.base_url or "")
    in_path, in_host = _VERTEX_PATH.search(url.path), _VERTEX_HOST.fullmatch(url.hostname or "")
    project = _setting(key, spec, "project", in_path and in_path[1]) or _required(
        key, "project", environment, "GOOGLE_CLOUD_PROJECT"
    )
    in_url = in_path[2] if in_path else in_host and (in_host[1] or in_host[2])
    region = (
        _setting(key, spec, "region", in_url)
        or _variable(key, "region", environment, "GOOGLE_CLOUD_LOCATION")
        or GLOBAL
    )
    if spec.base_url:
        path = _VERTEX_PATH.sub("", url.path).rstrip("/") or "/v1"
        return Location(url._replace(path=path).geturl(), region, project)
    shared = {GLOBAL: "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
    host = shared.get(region, f"{region}-aiplatform")
    return Location(f"https://{host}.googleapis.com/v1", region, project)


def _setting(key: str, spec: ProviderSpec, name: str, in_url: str | None) -> str | None:
    written: str | None = getattr(spec, name)
    if written and in_url and written != in_url:
        raise ConfigError(f"{key}.{name}", "is not the one that base_url names")
    return written or (in_url and _checked(key, name, in_url, "base_url"))


def _required(key: str, name: str, environment: Mapping[str, str], *variables: str) -> str:
    if value := _variable(key, name, environment, *variables):
        return value
    raise ConfigError(f"{key}.{name}", f"is required, unless the gateway has {variables[0]}")


def _variable(key: str, name: str, environment: Mapping[str, str], *variables: str) -> str | None:
    for variable in variables:
        if value := environment.get(variable, "").strip():
            return _checked(key, name, value, variable)
    return None


def _checked(key: str, name: str, value: str, source: str) -> str:
    try:
        validated(ProviderSpec, {name: value})
    except ConfigError as error:
        raise ConfigError(f"{key}.{name}", f"from {source}: {error.cause}") from None
    return value


def check_output(key: str, cloud: str | None, upstream: str, outputs: Collection[str]) -> None:
    """A cloud serves other kinds of model only by its native API, which is not spoken."""
    if not cloud:
        return
    served = {"text", "image", "audio"} if "text" in outputs else set()
    if cloud == "vertex" and "/" in upstream and not upstream.startswith("google/"):
        served.add("embedding")  # open models have it at the OpenAI-compatible endpoint
    if unserved := [output for output in outputs if output not in served]:
        cause = f"`{unserved[0]}` needs the native API of {cloud}, which is not spoken"
        raise ConfigError(key, f"{cause}; serve this model from another provider")


def takes_usual_key(spec: ProviderSpec) -> bool:
    """Whether the preset's variable may give the key. It goes only to the cloud's own addresses."""
    at_home = not spec.base_url or _AT_BEDROCK.match(spec.base_url)
    return bool(at_home and not (spec.auth or spec.profile))


def lacks_region(preset: str, environment: Mapping[str, str]) -> bool:
    """Whether the preset's key is not enough to add a provider."""
    return preset == "bedrock" and not any(environment.get(n, "").strip() for n in AWS_REGIONS)


def region_notes(environment: Mapping[str, str]) -> Iterator[str]:
    variable = key_variable(catalog.preset_without_models("bedrock"), environment)
    if variable and lacks_region("bedrock", environment):
        yield f"{variable} adds no provider without {AWS_REGIONS[0]}."


def choose_sign_in(key: str, spec: ProviderSpec, has_keys: bool, owner: str | None) -> str | None:
    """The `auth` that uses the host's credentials, or None for a provider that uses keys."""
    sign_in = _SIGN_INS.get(spec.preset)
    if spec.auth and not (sign_in and sign_in.auth == spec.auth):
        preset = next(name for name, each in _SIGN_INS.items() if each.auth == spec.auth)
        raise ConfigError(f"{key}.auth", f"`{spec.auth}` is only for the preset `{preset}`")
    if has_keys and (spec.auth or spec.profile):
        name = "auth" if spec.auth else "profile"
        raise ConfigError(f"{key}.{name}", "takes the place of a key, so give only one of them")
    if has_keys or not sign_in or not (spec.auth or sign_in.is_default):
        return None
    if owner:
        raise ConfigError("api_key", f"is required with the preset `{spec.preset}`")
    if "authorization" in map(str.lower, spec.headers or ()):
        raise ConfigError(f"{key}.headers", "`authorization` is set by signing in; use `api_key`")
    if not _is_installed(sign_in.module):
        cause = f"has no key, and signing in needs an extra: pip install 'tallygate[{spec.preset}]'"
        raise ConfigError(key, cause)
    return sign_in.auth


def check_credentials(
    key: str, spec: ProviderSpec, sign_in: str | None, environment: Mapping[str, str]
) -> None:
    """A cloud's library would use a value with its quotes. With a profile it reads none."""
    for variable in _CREDENTIAL_VARIABLES[sign_in] if sign_in and not spec.profile else ():
        refuse_quotes(variable, environment.get(variable, ""), key)


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # its parent package is missing too
        return False
