"""Everything that an operator can write, in the config file or to the admin API."""

import base64
import re
from datetime import UTC, datetime
from decimal import Decimal
from ipaddress import IPv4Network, IPv6Network
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from catalog import PRESET_NAMES
from catalog.schema import (
    Count,
    DialectName,
    Feature,
    ModelFacts,
    Price,
    Quirks,
    Strict,
)
from gateway.config.currencies import ExchangeRates
from gateway.config.headers import EndUserHeaders, Headers
from gateway.config.problems import suggest
from gateway.core.tasks import Task

MAX_NAME = 200  # characters of a name that a client sends

Seconds = Annotated[float, Field(gt=0, le=86_400)]
CacheSeconds = Annotated[int, Field(ge=0, le=86_400)]
Share = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0, le=1e6)]
Usd = Annotated[Decimal, Field(ge=0, le=1_000_000_000)]
Amount = Annotated[int, Field(ge=0, le=10**18, strict=True)]
UpstreamId = Annotated[str, Field(min_length=1, max_length=300)]
Names = Annotated[list[Annotated[str, Field(max_length=200)]], Field(max_length=1_000)]


def _secret(text: str) -> str:
    text = text.strip()
    if not re.fullmatch(r"[!-~]{1,8192}", text):
        raise ValueError("a key must be printable ASCII with no spaces inside, and not empty")
    return text


def _url(text: str) -> str:
    text = text.strip()
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be an http:// or https:// URL")
    if not text.isprintable() or " " in text or parts.fragment:
        raise ValueError("must hold no spaces, control characters or fragment")
    if parts.username or parts.password:
        raise ValueError("must hold no user name or password, which would be shown and logged")
    return text


def _preset(name: str) -> str:
    if name not in PRESET_NAMES:
        raise ValueError(f"unknown preset{suggest(name, PRESET_NAMES)}")
    return name


def _region(name: str) -> str:
    """It becomes part of a host name."""
    if not re.fullmatch(r"[a-z]{2,20}(-[a-z]{1,20}){0,3}-?\d{0,2}(?<!-)", name, re.ASCII):
        raise ValueError("must be a region, such as us-east-1 or europe-west4")
    return name


def _project(name: str) -> str:
    """It becomes part of a path. An old project has its domain before it."""
    if not re.fullmatch(r"([a-z0-9.-]{1,100}:)?[a-z0-9][a-z0-9-]{0,62}", name):
        raise ValueError("must be the id or the number of a project, and not its name")
    return name


def _alias(name: str) -> str:
    if not name or name != name.strip() or not name.isprintable():
        raise ValueError("an alias must be printable and not empty, with no space around it")
    return name


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("unknown time zone; write a name such as Europe/Paris") from None
    return name


def _variable(name: str) -> str:
    # The value is not repeated: people paste the key itself here.
    if not re.fullmatch(r"[A-Za-z_]\w{0,127}", name, re.ASCII):
        raise ValueError("must be the name of an environment variable, not its value")
    if re.fullmatch(r"TALLYGATE_(ADMIN_KEY|MASTER_KEY.*|METRICS_KEY|OIDC_.*|\w+_URL)", name):
        raise ValueError("must not be one of the gateway's own secrets")
    return name


def signing_key(secret: str) -> bytes:
    """A webhook's secret is base64 if it has the prefix that Standard Webhooks gives it."""
    text = secret.removeprefix("whsec_")
    try:
        return secret.encode() if text == secret else base64.b64decode(text, validate=True)
    except ValueError:
        raise ValueError("begins with whsec_, so the rest must be base64") from None


def _no_bare_year(given: Any) -> Any:
    """Pydantic would read 2027 or 20270630 as seconds, which is a moment in 1970."""
    if isinstance(given, str) and re.fullmatch(r"\s*\d{1,8}\s*", given):
        raise ValueError("must be a date such as 2027-06-30, a time, or Unix seconds")
    return given


def _aware(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


Secret = Annotated[str, AfterValidator(_secret), Field(json_schema_extra={"writeOnly": True})]
Url = Annotated[str, Field(max_length=2_000), AfterValidator(_url)]
PresetName = Annotated[
    str, AfterValidator(_preset), Field(json_schema_extra={"enum": list(PRESET_NAMES)})
]
Aliases = Annotated[
    list[Annotated[str, Field(max_length=MAX_NAME), AfterValidator(_alias)]], Field(max_length=100)
]
Region = Annotated[str, AfterValidator(_region)]
Project = Annotated[str, AfterValidator(_project)]
Variable = Annotated[str, AfterValidator(_variable)]
Moment = Annotated[datetime, BeforeValidator(_no_bare_year), AfterValidator(_aware)]


class Settings(Strict):
    """The top-level keys of the config file."""

    timezone: Annotated[str, AfterValidator(_zone)] = "UTC"
    exchange_rates: ExchangeRates = {}
    max_body_bytes: Count = 32 * 2**20
    body_memory_bytes: Count = 512 * 2**20
    cors_origins: Names = []
    end_user_headers: EndUserHeaders = []
    retries: Annotated[int, Field(ge=0, le=10)] = 2
    drain_seconds: Annotated[float, Field(ge=0, le=86_400)] = 30
    metrics_users: Annotated[int, Field(ge=0, le=10_000)] = 0
    retention_days: Annotated[int, Field(ge=2)] | None = None
    history_requests: Annotated[int, Field(ge=0, le=1_000_000)] = 100_000
    history_days: Annotated[float, Field(gt=0, le=400)] = 7
    own_key_networks: list[IPv4Network | IPv6Network] = []
    classifier: str | None = None


class Timeouts(Strict):
    """The time limits of a call to a provider, in seconds."""

    connect: Seconds = 5
    first_output: Seconds = 120
    idle: Seconds = 120
    total: Seconds = 900
    unstreamed: Seconds = 86_400  # as `total`, for a call that is not streamed


class Safeguards(Strict):
    """The switch for each safeguard."""

    restore_reasoning: bool = True
    move_think_tags: bool = True
    recover_calls: bool = True
    check_arguments: bool = True
    mend_json: bool = True
    mend_streamed_json: bool = False
    check_context: bool = True
    add_breakpoints: bool = True
    loops: Literal["off", "warn", "nudge", "escalate", "stop"] = "warn"


class ProviderSpec(Strict):
    """A provider's address, keys and limits."""

    preset: PresetName = "custom"
    base_url: Url | None = None
    region: Region | None = None
    project: Project | None = None
    auth: Literal["sigv4", "google", "entra"] | None = None  # the host's credentials, not a key
    profile: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    base_url_env: Variable | None = None  # if it is set, it takes the place of base_url
    api_key_env: Variable | None = None
    api_key: Secret | None = None
    api_keys: Annotated[list[Secret], Field(min_length=1, max_length=100)] | None = None
    expose: Literal["listed", "catalog", "discovered"] = "listed"
    discovery_seconds: Annotated[float, Field(ge=0.5, le=86_400)] = 10
    headers: Headers | None = None
    dialect: DialectName | None = None
    timeouts: Timeouts = Timeouts()
    max_concurrency: Count | None = None
    max_queue: Annotated[int, Field(ge=0, le=100_000)] = 1_000
    quirks: Quirks = Quirks()

    @model_validator(mode="after")
    def _one_source_of_keys(self) -> Self:
        if sum(map(bool, (self.api_key_env, self.api_key, self.api_keys))) > 1:
            raise ValueError("give only one of api_key_env, api_key and api_keys")
        return self


class DeploymentSpec(Strict):
    """A further place that serves a model. The model's own place has a weight of 1."""

    provider: str
    upstream: UpstreamId | None = None
    weight: Weight = 1
    input: list[Literal["text", "image", "audio", "file"]] | None = None
    features: list[Feature] | None = None
    context_window: Count | None = None
    max_output: Count | None = None
    price: Price = Price()
    dialect: DialectName | None = None
    quirks: Quirks = Quirks()


class ModelSpec(ModelFacts):
    """A model of a provider. The catalog fills in what is left out."""

    provider: str
    upstream: UpstreamId | None = None
    aliases: Aliases = []
    deployments: Annotated[list[DeploymentSpec], Field(max_length=100)] = []
    fallbacks: Names = []
    timeouts: Timeouts = Timeouts()
    safeguards: Safeguards = Safeguards()


class Rule(Strict):
    """A routing rule. The first one whose conditions are all met is applied."""

    keywords: Names = []
    pattern: Annotated[str, Field(max_length=1_000)] | None = None
    min_tokens: Count | None = None
    max_tokens: Count | None = None
    plans: Names = []
    task: Task | None = None
    route: str | None = None
    reply: str | None = None

    @model_validator(mode="after")
    def _one_action(self) -> Self:
        if sum(action is not None for action in (self.task, self.route, self.reply)) != 1:
            raise ValueError("give exactly one of task, route and reply")
        return self


class RouteSpec(Strict):
    """A name that clients can ask for, with its models and the way to choose among them."""

    models: Annotated[Names, Field(min_length=1)] | None = None
    aliases: Aliases = []
    strategy: Literal["ordered", "weighted", "cheapest", "fastest", "task"] | None = None
    weights: dict[str, Weight] = {}
    quality: Share | None = None
    explore: Annotated[float, Field(ge=0, le=0.2)] = 0
    tasks: dict[Task, str] = {}
    rules: Annotated[list[Rule], Field(max_length=200)] = []
    judge: str | None = None
    system: str | None = None
    defaults: dict[str, Any] = {}
    timeouts: Timeouts = Timeouts()
    safeguards: Safeguards = Safeguards()
    compact: bool = False
    ocr: bool = False
    cache_seconds: CacheSeconds = 0
    capture: bool = False


class OwnModelSpec(ModelFacts):
    """A model of a user's own provider account."""

    upstream: UpstreamId | None = None


class OwnProviderSpec(Strict):
    """A user's own account with a provider. With no `models`, the preset's current ones."""

    preset: PresetName = "custom"
    api_key: Secret | None = None
    base_url: Url | None = None
    region: Region | None = None
    project: Project | None = None
    dialect: DialectName | None = None
    models: Annotated[dict[str, OwnModelSpec], Field(max_length=100)] = {}


class WebhookSpec(Strict):
    """A URL that receives events, and the secret that signs them."""

    url: Url
    secret: Secret | None = None
    secret_env: Variable | None = None

    @model_validator(mode="after")
    def _signed(self) -> Self:
        if bool(self.secret) == bool(self.secret_env):
            raise ValueError("give exactly one of secret and secret_env")
        if self.secret and not signing_key(self.secret):
            raise ValueError("the secret has nothing after its prefix")
        return self
