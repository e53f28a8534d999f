"""Everything that an operator can write, in the config file or to the admin API.

The tables in `docs/configuration.md` are made from the keys' docstrings.
"""

from ipaddress import IPv4Network, IPv6Network
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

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
from gateway.config.values import (
    Aliases,
    Amount,
    CacheSeconds,
    Names,
    PresetName,
    Project,
    Region,
    Seconds,
    Secret,
    Share,
    SwitchOrFolder,
    TimeZone,
    UpstreamId,
    Url,
    Variable,
    Weight,
    signing_key,
)
from gateway.core.tasks import Task


class Settings(Strict):
    """The top-level keys of the config file."""

    timezone: TimeZone = "UTC"
    """The time zone for limits and daily totals. Changing it leaves past days as they were."""
    exchange_rates: ExchangeRates = {}
    """How much of each [currency](currencies.md) a dollar buys, as in `{ CNY = 7.1 }`."""
    max_body_bytes: Count = 32 * 2**20
    """The [largest request](api.md#input-limits)."""
    body_memory_bytes: Count = 512 * 2**20
    """Each process's [memory for bodies in flight](api.md#bodies-in-flight). It is raised to 16
    times `max_body_bytes` if it is less."""
    prefix_cache_bytes: Amount = 96 * 2**20
    """Each process's [memory for recent conversations](api.md#long-conversations), which saves
    reading a long history again. 0 keeps none."""
    cors_origins: Names = []
    """Origins whose web pages may call `/v1`; `["*"]` allows any."""
    end_user_headers: EndUserHeaders = []
    """Up to 32 headers that name a [service key's](billing.md#service-keys) end user, read in order
    after `x-tallygate-user`."""
    retries: Annotated[int, Field(ge=0, le=10)] = 2
    """[Retries](reliability.md#fallback-and-retries) once every candidate has failed."""
    drain_seconds: Annotated[float, Field(ge=0, le=86_400)] = 30
    """How long running requests get after [SIGTERM](operations.md#probes-and-signals)."""
    metrics_users: Annotated[int, Field(ge=0, le=10_000)] = 0
    """How many users get their own cost series in `/metrics`."""
    retention_days: Annotated[int, Field(ge=2)] | None = None
    """How long [ledger rows](billing.md#retention) are kept; at least 2. Default: for ever."""
    history_requests: Annotated[int, Field(ge=0, le=1_000_000)] = 100_000
    """How many [recent requests](monitoring.md#request-history) are kept, up to 1,000,000. With 0,
    nothing is captured either."""
    history_days: Annotated[float, Field(gt=0, le=400)] = 7
    """How many days of request history are kept."""
    own_key_networks: list[IPv4Network | IPv6Network] = []
    """Private networks that [users' own base URLs](security.md#private-addresses) may reach."""
    classifier: str | None = None
    """Weights from [`tallygate train`](classifier.md#training-on-your-prompts), relative to the
    file. Default: the shipped ones."""
    encoder: SwitchOrFolder = False
    """Adds [a pretrained encoder](classifier.md#adding-an-encoder) to the classifier: `true` to
    download it, or its folder, relative to the file."""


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
    """Puts back [reasoning](safeguards.md#reasoning) that the client dropped."""
    move_think_tags: bool = True
    """Moves text in [think tags](safeguards.md#think-tags) to the answer's reasoning."""
    recover_calls: bool = True
    """Turns [tool calls written as text](safeguards.md#tool-calls-written-as-text) into real
    ones."""
    check_arguments: bool = True
    """Checks each call's [arguments](safeguards.md#arguments), and asks again if they are wrong."""
    mend_json: bool = True
    """Checks and repairs a [JSON answer](safeguards.md#json) that is not streamed."""
    mend_streamed_json: bool = False
    """Does so for a stream too, by holding its text until the end."""
    check_context: bool = True
    """Refuses a prompt that is too long for the [context window](safeguards.md#context)."""
    add_breakpoints: bool = True
    """Adds [cache breakpoints](prompt-cache.md#the-gateways) for models that need them."""
    loops: Literal["off", "warn", "nudge", "escalate", "stop"] = "warn"
    """What to do about a [loop](safeguards.md#loops)."""


class ProviderSpec(Strict):
    """A provider's address, keys and limits."""

    preset: PresetName = "custom"
    """One of the [presets](providers.md)."""
    base_url: Url | None = None
    """The address, with any `/v1`. Default: the preset's."""
    region: Region | None = None
    """Where [Bedrock or Vertex](clouds.md) is called. Default: from the cloud's variables."""
    project: Project | None = None
    """The Google Cloud project, for Vertex. Default: from the cloud's variables."""
    auth: Literal["sigv4", "google", "entra"] | None = None
    """Signs in with [the machine's credentials](clouds.md) in place of a key. Bedrock and Vertex do
    so whenever they have no key."""
    profile: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """The AWS profile, for Bedrock. Default: botocore's."""
    base_url_env: Variable | None = None
    """A variable that holds the address, and overrides `base_url`. If it is unset, `base_url` is
    required. A bare host gets the preset's path."""
    api_key_env: Variable | None = None
    """The variable that holds the key. Default: the preset's, at its own URL only."""
    api_key: Secret | None = None
    """The key itself, in place of a variable. Keys can never be read back."""
    api_keys: Annotated[list[Secret], Field(min_length=1, max_length=100)] | None = None
    """A pool of up to 100 keys, in place of one."""
    expose: Literal["listed", "catalog", "discovered"] = "listed"
    """Whether to serve only the models that you list, or also
    [the catalog's](model-names.md#any-id-that-the-catalog-prices) or
    [a local server's](local-servers.md)."""
    discovery_seconds: Annotated[float, Field(ge=0.5, le=86_400)] = 10
    """How often a local server is asked for its models."""
    headers: Headers | None = None
    """Up to 32 headers for each call, such as `{ "OpenAI-Project" = "proj_1" }`. They are [secret,
    like a key](providers.md#headers)."""
    dialect: DialectName | None = None
    """The API that it speaks. Default: the preset's."""
    timeouts: Timeouts = Timeouts()
    """The [time limits](reliability.md#timeouts) of its calls."""
    max_concurrency: Count | None = None
    """The most calls that each worker sends it at once."""
    max_queue: Annotated[int, Field(ge=0, le=100_000)] = 1_000
    """How many further calls may [wait](reliability.md#queues-and-fairness)."""
    quirks: Quirks = Quirks()
    """[How requests are fitted](providers.md#quirks) to it. Default: the preset's."""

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
    """The provider that serves it."""
    upstream: UpstreamId | None = None
    """The provider's id for it. Default: the name."""
    aliases: Aliases = []
    """Up to 100 [other names](model-names.md#aliases-and-wildcards) for it. `*` matches any run of
    characters."""
    deployments: Annotated[list[DeploymentSpec], Field(max_length=100)] = []
    """Up to 100 [other places](deployments.md) that serve the same model."""
    fallbacks: Names = []
    """Models to try when a client names this one and it fails."""
    timeouts: Timeouts = Timeouts()
    """The [time limits](reliability.md#timeouts) of its calls. Default: the provider's."""
    safeguards: Safeguards = Safeguards()
    """Which [safeguards](safeguards.md#switches) are on."""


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
    """The models that it chooses among. Default: every model, given a `strategy`."""
    aliases: Aliases = []
    """[Other names](model-names.md#aliases-and-wildcards) for it."""
    strategy: Literal["ordered", "weighted", "cheapest", "fastest", "task"] | None = None
    """The order in which its models are tried. Default: [by its other keys](routing.md#routes)."""
    weights: dict[str, Weight] = {}
    """Each model's weight in a random draw."""
    quality: Share | None = None
    """[The dial](routing.md#the-dial), from 0 (cheapest) to 1 (best). Default: the plan's, else
    0.5."""
    explore: Annotated[float, Field(ge=0, le=0.2)] = 0
    """The share of first turns that [try another model](calibration.md#exploration)."""
    tasks: dict[Task, str] = {}
    """A [table](routing.md#tables) that gives tasks a tier or a model."""
    rules: Annotated[list[Rule], Field(max_length=200)] = []
    """Up to 200 [rules](routing.md#rules), of which the first match applies."""
    judge: str | None = None
    """A model that is [asked for the task](routing.md#the-judge)."""
    system: str | None = None
    """Instructions that are put before the client's messages."""
    defaults: dict[str, Any] = {}
    """Values for the fields that a client leaves out."""
    timeouts: Timeouts = Timeouts()
    """The [time limits](reliability.md#timeouts) of its calls. Default: the model's."""
    safeguards: Safeguards = Safeguards()
    """Which [safeguards](safeguards.md#switches) are on. Default: the model's."""
    compact: bool = False
    """[Shortens](safeguards.md#compaction) a conversation that would not fit."""
    ocr: bool = False
    """[Reads images as text](routing.md#ocr) when none of its allowed models can see."""
    cache_seconds: CacheSeconds = 0
    """How long the [response cache](routing.md#the-response-cache) keeps its answers."""
    capture: bool = False
    """[Keeps its requests and answers](monitoring.md#capture)."""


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
    """Where its messages are sent."""
    secret: Secret | None = None
    """The secret that signs them."""
    secret_env: Variable | None = None
    """A variable that holds the secret. Give either this or `secret`."""

    @model_validator(mode="after")
    def _signed(self) -> Self:
        if bool(self.secret) == bool(self.secret_env):
            raise ValueError("give exactly one of secret and secret_env")
        if self.secret and not signing_key(self.secret):
            raise ValueError("the secret has nothing after its prefix")
        return self
