"""Stored records: a ledger row for each call to a provider, and a report for each request."""

from typing import Literal

from msgspec import Struct

from gateway.core.account_ids import payers_of

Status = Literal["ok", "error", "cancelled", "interrupted"]
Purpose = Literal["answer", "repair", "reformat", "summary", "judge", "brief"]


class LedgerRow(Struct, kw_only=True):
    """The usage and cost of one call to a provider."""

    request_id: str
    step: int  # of the calls that its request made, from 1; negated in a correction
    trace_id: str | None
    user: str
    owner: str | None  # the service whose end user this is
    key_id: str
    plan: str
    requested_model: str
    downgraded_from: str | None
    model: str
    provider: str
    own_key: bool
    task: str
    purpose: Purpose
    status: Status
    input_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    output_tokens: int
    reasoning_tokens: int
    cost: int  # nano-dollars, as is the next
    provider_cost: int
    estimated: bool
    counted_tokens: int  # what it takes from token and request limits
    counted_requests: int
    started_at: int  # microseconds since the epoch, as is `created_at`
    duration_ms: int
    generation: int = 0  # of `user`: see `account_ids.py`
    owner_generation: int = 0
    # What the provider's prompt cache took off `provider_cost`, and what writing to it added.
    cache_discount: int = 0
    cache_surcharge: int = 0
    # What it used beside tokens.
    audio_seconds: int = 0
    characters: int = 0
    searches: int = 0
    images: int = 0
    # The currency of the payer's plan, its billionths for a dollar then, and `cost` in it.
    currency: str | None = None
    exchange_rate: int = 0
    currency_cost: int = 0
    # Likewise for the model's price.
    provider_currency: str | None = None
    provider_exchange_rate: int = 0
    # The ids of the accounts above the user, one to a line; None if that is only the owner.
    ancestors: str | None = None
    tier: str | None = None  # the model's, unless it is the user's own
    # For each payer with packs, how many of their purchases and voidings the call knew of.
    packs_known: str | None = None
    packs: str | None = None  # what each paid, decided as the row is committed: see `draws.py`
    tags: str | None = None  # see `tags.py`
    provider_request_id: str | None = None
    # What the clock showed, if the ledger had a later minute already and so `created_at` is later.
    clock_at: int | None = None
    # The ledger fills these in as it commits, so that all three rise together.
    created_at: int = 0
    day: str = ""
    id: int = 0

    @property
    def call_id(self) -> str:
        return f"{self.request_id}.{self.step}"

    @property
    def counted_at(self) -> int:
        """The second whose windows it counts in."""
        return (self.clock_at or self.created_at) // 10**6

    @property
    def is_correction(self) -> bool:
        """Its amounts are differences from an earlier row: see `store/corrections.py`."""
        return self.step < 0

    @property
    def payers(self) -> list[str]:
        """The ids of the accounts that it counts against: the user's, then each ancestor's."""
        return payers_of(
            self.user, self.generation, self.owner, self.owner_generation, self.ancestors
        )


class Blob(Struct):
    """An encrypted blob that is stored for a user until it expires."""

    key: str
    space: str
    user: str  # an account id
    value: bytes
    expires_at: int


class AttemptReport(Struct, omit_defaults=True):
    """The outcome and timing of one call to a provider, within a request's report."""

    model: str
    provider: str
    purpose: Purpose
    outcome: str  # a status, or the kind of failure
    start_ms: float  # after the request began
    duration_ms: float
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: str = "0"
    error: str | None = None


class CandidateReport(Struct, gc=False):
    """What routing predicted of one model's answer."""

    model: str
    quality: float
    cost_usd: str


class LimitReport(Struct, gc=False):
    """The limit that had no room for a request."""

    account: str  # the name of the user whose limit it is, who may be an ancestor
    key_id: str | None  # if it is a key's
    text: str
    used: str  # of it, before this request
    window: str
    then: Literal["block", "downgrade"]  # what became of the request
    held: bool  # by running requests, and not spent
    resets_at: str | None


class RequestReport(Struct, kw_only=True, gc=False):
    """One request, for logs and metrics. It holds no text of a prompt or an answer."""

    request_id: str
    trace_id: str | None
    started_at: float
    path: str
    status: Status | Literal["refused"] = "refused"
    http_status: int = 0
    error: str | None = None
    refusal: str | None = None  # the message, unless it may quote the prompt
    limit: LimitReport | None = None
    user: str | None = None
    account_id: str | None = None
    key_id: str | None = None
    plan: str | None = None
    requested_model: str | None = None
    model: str | None = None
    own_key: bool = False
    downgraded_from: str | None = None
    task: str | None = None
    reason: str | None = None
    candidates: list[CandidateReport] = []
    stream: bool = False
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: str = "0"
    duration_ms: float = 0
    first_output_ms: float | None = None
    overhead_ms: float = 0
    warnings: dict[str, str] = {}
    attempts: list[AttemptReport] = []
    captured: bool = False


def milliseconds(seconds: float) -> float:
    """To two places, at a fraction of the cost of `round`."""
    return int(seconds * 100_000) / 100
