"""The shapes of the catalog's data. Operators' overrides take the same shapes."""

import re
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

DialectName = Literal["chat", "responses", "messages"]
BreakpointStyle = Literal["anthropic", "openai", "qwen", "none"]
Tier = Literal["light", "standard", "flagship"]
Speed = Literal["fast", "medium", "slow"]
Modality = Literal["text", "image", "audio", "file"]
Output = Literal[
    "text", "image", "audio", "embedding", "transcript", "speech", "ranking", "moderation"
]
Feature = Literal["tools", "json", "reasoning"]
SchemaSubset = Literal[
    "plain", "openai", "anthropic", "gemini", "groq", "moonshot", "grammar", "inlined"
]
Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]

TIERS: tuple[Tier, ...] = get_args(Tier)
WEEKDAYS: tuple[Weekday, ...] = get_args(Weekday)

Rate = Annotated[Decimal, Field(ge=0, le=1_000_000)]
Factor = Annotated[Decimal, Field(ge=0, le=1_000)]
Count = Annotated[int, Field(gt=0, le=1_000_000_000, strict=True)]
Score = Annotated[float, Field(ge=0, le=1)]
Hours = Annotated[str, Field(pattern=r"^([01]\d|2[0-3]):[0-5]\d-(([01]\d|2[0-3]):[0-5]\d|24:00)$")]


def _currency_code(code: str) -> str:
    if not re.fullmatch(r"[A-Z]{3}", code):
        raise ValueError("must be a currency's code of three capitals, such as CNY or EUR")
    return code


CurrencyCode = Annotated[str, AfterValidator(_currency_code)]


class Strict(BaseModel):
    """An immutable model that refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Rates(Strict):
    """USD per million tokens or characters; `image`, `search` and `minute` are USD for each one."""

    input: Rate | None = None
    cached_input: Rate | None = None
    cache_write: Rate | None = None
    cache_write_1h: Rate | None = None
    cache_write_12h: Rate | None = None
    output: Rate | None = None
    reasoning: Rate | None = None
    audio_input: Rate | None = None
    audio_output: Rate | None = None
    image: Rate | None = None
    search: Rate | None = None
    image_input: Rate | None = None  # the tokens of an image that is to be edited
    minute: Rate | None = None  # of audio that is transcribed
    character: Rate | None = None  # of text that is spoken


class LongRates(Rates):
    """What every token of a call costs once its prompt is longer than `above` tokens."""

    above: Count


class OffPeak(Strict):
    """Outside the peak hours (UTC) of the peak days, token rates are multiplied by `factor`."""

    factor: Factor
    peak_hours: list[Hours]
    peak_days: list[Weekday] = list(WEEKDAYS)
    holidays: list[date] = []


class Schedule(Rates):
    """Rates, with their variations by prompt length, time of day and service tier."""

    long: list[LongRates] = []
    off_peak: OffPeak | None = None
    service_tiers: dict[str, Factor] = {}  # what a `service_tier` multiplies token rates by


class PriceChange(Schedule):
    """From midnight UTC of `starts`, what this names replaces what came before."""

    starts: date


class Price(Schedule):
    """A model's rates, and the dated changes to them."""

    changes: list[PriceChange] = []
    currency: CurrencyCode | None = None  # of all its rates, in place of USD


class ManyImages(Strict):
    """With more images than `above`, none may have a side of more than `max_side` pixels."""

    above: Count
    max_side: Count


class Quirks(Strict):
    """How a request must be fitted to a provider, or to one of its models.

    A model's quirks replace its preset's, key by key.
    """

    cap_field: Literal["max_tokens", "max_completion_tokens"] | None = None  # None: the client's
    developer_role: bool = False  # False: `developer` becomes `system`
    stream_options: bool = True  # False: it refuses the field, and sends usage unasked
    refused: list[str] = []  # fields that it refuses or silently ignores
    accepted: list[str] | None = None  # if it refuses every unknown field: those that it knows
    renamed: dict[str, str] = {}
    strict_messages: bool = False  # it refuses unknown fields inside messages too
    many_choices: bool = True  # `n` above 1
    costly: list[str] = []  # fields that cost money, escape the cap or reach the operator's account

    late_system: bool = False  # it takes a system turn after the first turn
    turn_order: Literal["any", "user_first", "alternating"] = "any"
    user_after_result: bool = True  # False: only the assistant may follow a tool result
    # Whether it continues a last turn of the assistant, or the field that must mark one.
    prefill: Literal["yes", "no", "prefix", "partial"] = "yes"
    speaker_names: bool = True  # False: only a tool's turn may have a `name`
    parallel_calls: bool = True  # False: a turn in history may hold only one call
    any_arguments: bool = False  # False: an old call's arguments must be a JSON object
    short_call_ids: bool = False  # ids in history must be nine letters or digits
    plain_call_ids: bool = False  # or only letters, digits, `_` and `-`, as Messages always asks
    max_call_id: Annotated[int, Field(ge=9, le=1_000)] | None = None
    unknown_items: list[str] = []  # types that only its dialect has; a dialect's name is all
    image_types: list[str] = ["image/png", "image/jpeg", "image/gif", "image/webp"]
    image_links: bool = True
    max_images: Count | None = None
    max_image_bytes: Count | None = None  # of one image's file, not of its base64
    max_image_side: Count | None = None  # in pixels
    many_images: ManyImages | None = None
    file_links: bool = False  # in chat, which has no standard form for one

    forced_tools: Literal["yes", "no", "without_thinking", "unnamed"] = "yes"
    tool_types: list[str] | None = None  # those that it has beside functions; None: any
    max_tools: Count | None = None
    max_tool_description: Count | None = None
    max_tool_name: Annotated[int, Field(ge=32, le=1_000)] | None = None  # None: any name
    tool_name_letter_first: bool = False
    plain_parameters: bool = False  # their names are at most 64 letters, digits and `_.-`
    schema_subset: SchemaSubset | None = None  # None: any JSON Schema
    json_schema: bool = True  # False: it has `json_object` alone, so the schema goes in the prompt
    json_object: bool = (
        True  # False: it has `json_schema` alone, so plain JSON is asked in the prompt
    )
    json_with_tools: bool = True  # False: beside tools, JSON is asked for in the prompt
    json_needs_word: bool = False  # it refuses `json_object` unless the prompt says "JSON"

    ranges: dict[str, Annotated[list[float], Field(min_length=2, max_length=2)]] = {}
    temperature_with_top_p: bool = True
    top_p_when_greedy: bool = True  # False: it must be 1 at a temperature of 0
    max_stops: Count | None = None
    max_stop_bytes: Count | None = None

    # Where reasoning goes in history. `content` is a thinking part; `none` strips it.
    reasoning_field: Literal["reasoning_content", "reasoning", "content", "none"] = "none"
    reasoning_placeholder: str | None = None  # set if history without reasoning is refused
    seal_fields: list[str] = []  # fields of a message or call that carry signed reasoning
    seal_placeholder: str | None = None  # the thought signature for a call that has none
    binds_thinking: bool = False  # it can be told to drop thinking whose prefix has changed
    leaks_think: bool = False  # it writes `<think>` text into its content

    thinking_on: dict[str, Any] = {}  # merged into the body when a client asks for an effort
    thinking_off: dict[str, Any] | None = None  # None: it cannot be switched off
    thinking_with_tools: bool = True  # False: tools work only with thinking off
    efforts: list[str] | None = None  # the `reasoning_effort` values that it takes; None: any

    # The prompt cache. The patterns are of upstream ids, and the longest that matches holds.
    breakpoints: dict[str, BreakpointStyle] = {}  # otherwise Anthropic's on Messages, else none
    needs_breakpoints: list[str] = ["*claude*"]  # these cache nothing without them
    cache_key: Literal["unknown", "taken", "needed"] = "unknown"  # `prompt_cache_key`
    reads_attribution: bool = False  # it takes Claude Code's first block off the prompt

    completions_only: bool = False  # it has the legacy route, and takes no conversation
    # A transcript's timestamps: in `verbose_json`; none; or in Mistral's `segments`.
    transcripts: Literal["verbose", "plain", "segments"] = "verbose"
    min_billed_seconds: Count | None = None  # a shorter recording costs as much

    betas: list[str] | None = None  # the values of `anthropic-beta` that it takes; None: any

    truncates_prompts: bool = False  # it silently cuts a long prompt
    tokenizer: Literal["o200k_base"] | None = None
    token_ids: bool = False  # it embeds the ids that clients send; otherwise they are decoded


class ErrorSigns(Strict):
    """Lower-case fragments of an error body that say what went wrong, whatever the status."""

    overflow: list[str] = []
    bad_request: list[str] = []  # the client's fault, even if the status says otherwise
    too_large: list[str] = []  # one request is over the account's rate limit or credit
    forbidden: list[str] = []  # the key is valid, but not for this request
    throttled: list[str] = []  # checked before `no_credit`
    no_credit: list[str] = []
    bad_key: list[str] = []
    wrong_model: list[str] = []  # of a 400: the model is not served there, whatever the request


class ModelFacts(Strict):
    """A model's capabilities, limits and price."""

    tier: Tier = "standard"
    """How strong it is."""
    scores: dict[str, Score] = {}
    """Its [expected quality](routing.md#scores) from 0 to 1, by task or as `default`. Default: from
    the tier."""
    input: list[Literal["text", "image", "audio", "file"]] = ["text"]
    """The kinds of input that it accepts."""
    output: list[Output] = ["text"]
    """What it produces, which decides the [endpoints](endpoints.md) that it serves."""
    features: list[Feature] = []
    """What it can do. A request that needs a feature never reaches a model without it."""
    context_window: Count | None = None
    """Its context window, in tokens. Default: unknown."""
    max_input: Count | None = None
    """The longest prompt, where that is less than the window. Routing and `context_used` go by it.
    Default: `context_window`."""
    max_output: Count | None = None
    """Its longest answer, in tokens. Default: unknown."""
    speed: Speed = "medium"
    """How quickly it answers."""
    price: Price = Price()
    """Its [rates](billing.md#prices). Default: required."""
    dialect: DialectName | None = None
    """The API on which it is called. Default: the provider's."""
    quirks: Quirks = Quirks()
    """[How requests are fitted](providers.md#quirks) to it. Default: the provider's."""


class ShippedModel(ModelFacts):
    """A model in the catalog, with the source and date of its figures."""

    source: str
    as_of: date
    aliases: list[str] = []
    current: bool = True  # False: known, but not added by a key in the environment
    retires: date | None = None  # the day that its provider stops serving it
    regional_factor: Factor | None = None  # multiplies token rates outside a cloud's global region

    def is_retired(self, today: date) -> bool:
        return self.retires is not None and self.retires <= today


class Makers(Strict):
    """The presets whose models a provider also serves."""

    prefixes: dict[str, str] = {}  # each preset, by what the provider puts before its ids
    # Behind an API of its own, only these quirks of a model hold. None: all, and the dialect.
    quirks: list[str] | None = None


class HostedModel(Strict):
    """What a cloud has of its own for one of a maker's models."""

    aliases: list[str] = []
    retires: date | None = None
    regional_factor: Factor | None = None


class Hosted(Strict):
    """One maker's models at a cloud, which speaks that maker's API for them."""

    ids: str  # a pattern of the cloud's ids, whose group `name` is the maker's id
    source: str
    regional_factor: Factor
    profiles: list[str] = []  # Bedrock's prefixes to an id
    aliases: list[str] = []  # of every model, with `{id}`
    quirks: Quirks = Quirks()  # on top of the maker's
    models: dict[str, HostedModel]


class Preset(Strict):
    """A known provider: its address, quirks, error signs and models."""

    base_url: str | None = None
    key_env: list[str] = []  # with no config file, the first of these that is set adds the provider
    url_env: str | None = None  # the same, for a server that is found by its address
    # Variables that say where the key of `key_env` goes, each with the path that it leaves out.
    base_url_env: dict[str, str] = {}
    needs_key: bool = True
    key_check: str | None = None  # a path that needs a key, where the list of models does not
    auth: str = "api_key"  # a name in `gateway.upstream.auth`
    key_header: str | None = None  # None: whatever its dialect usually takes
    dialect: DialectName = "chat"
    quirks: Quirks = Quirks()
    errors: ErrorSigns = ErrorSigns()
    families: list[str] = []  # patterns of ids, with `{version}`; see `catalog.families`
    makers: Makers = Makers()
    cloud: Literal["bedrock", "vertex"] | None = None  # it has a region, and paths of its own
    hosts: dict[str, Hosted] = {}  # by the maker's preset; their models are added to `models`
    service_tiers: dict[str, Factor] = {}  # the estimate for a tier that a price does not list
    models: dict[str, ShippedModel] = {}

    def find(self, upstream: str) -> ShippedModel | None:
        aliased = (model for model in self.models.values() if upstream in model.aliases)
        return self.models.get(upstream) or next(aliased, None)
