"""What an operator can write about accounts: limits, plans, users, keys and credits."""

import re
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from catalog.schema import TIERS, Count, CurrencyCode, Factor, Strict, Tier
from gateway.config.values import Amount, CacheSeconds, Moment, Names, Share, Usd
from gateway.core.periods import Window

Unit = Literal["usd", "tokens", "requests"]
# Shortest first.
CreditWindow = Literal["minute", "hour", "day", "week", "month", "period", "total"]
UNITS: tuple[Unit, ...] = ("usd", "tokens", "requests")


def _only_a_date(given: Any) -> Any:
    """Pydantic would read a number as seconds, and which day a moment is in depends on a zone."""
    if type(given) is date or (type(given) is str and re.fullmatch(r"\d{4}-\d\d-\d\d", given)):
        return given
    raise ValueError("must be a date such as 2027-01-31, with no time of day")


Day = Annotated[date, BeforeValidator(_only_a_date)]
Metadata = Annotated[
    dict[Annotated[str, Field(min_length=1, max_length=40)], Annotated[str, Field(max_length=500)]],
    Field(max_length=50),
]


def _below(tier: Tier) -> tuple[Tier, ...]:
    return TIERS[: TIERS.index(tier)]


class LimitSpec(Strict):
    """A limit on money, tokens or requests in one window."""

    window: Window
    usd: Usd | None = None
    amount: Usd | None = None  # of money, in its plan's currency
    tokens: Amount | None = None
    requests: Amount | None = None
    then: Literal["block", "downgrade"] = "block"
    to: Tier | None = None
    tier: Tier | None = None
    models: Annotated[Names, Field(min_length=1, max_length=100)] | None = None

    @property
    def unit(self) -> Unit:
        """Money is counted in dollars, whatever it is written in."""
        return next((unit for unit in UNITS if getattr(self, unit) is not None), "usd")

    @model_validator(mode="before")
    @classmethod
    def _next_best_by_default(cls, given: Any) -> Any:
        """Other models are left at a limit on some, so it need not end in an error."""
        if isinstance(given, dict) and (given.get("models") or given.get("tier") in TIERS[1:]):
            return given | {"then": given.get("then", "downgrade")}
        return given

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if sum(getattr(self, unit) is not None for unit in (*UNITS, "amount")) != 1:
            raise ValueError(
                "give exactly one of usd, tokens and requests; or amount, in a currency"
            )
        if self.then == "block" and self.to:
            raise ValueError('`to` needs then = "downgrade"')
        if self.tier and self.models:
            raise ValueError("give only one of tier and models")
        if self.tier and self.then == "downgrade" and (self.to or "light") not in _below(self.tier):
            raise ValueError("a downgrade must go `to` a tier below `tier`")
        return self


def _in_no_currency(limits: list[LimitSpec]) -> list[LimitSpec]:
    """A change of plan would change what such an amount means."""
    if any(limit.amount is not None for limit in limits):
        raise ValueError("only a plan's limit takes `amount`; give `usd`")
    return limits


PlanLimits = Annotated[list[LimitSpec], Field(max_length=32)]
Limits = Annotated[PlanLimits, AfterValidator(_in_no_currency)]


class PlanSpec(Strict):
    """The limits, markup and permissions of a group of users."""

    max_tier: Tier = "flagship"
    """The highest tier that its users may call."""
    markup: Factor = Decimal(1)
    """Users are charged the provider's price times this."""
    models: Names | None = None
    """The models and routes that its users may call, [as on a key](billing.md#keys). Default:
    all."""
    currency: CurrencyCode | None = None
    """The [currency](currencies.md) of its limits' `amount`, and of its users' statements. Default:
    `"USD"`."""
    limits: PlanLimits = []
    """Up to 32 [limits](billing.md#limits)."""
    self_service: bool = False
    """Its users may [make and revoke their own keys](self-service.md#keys)."""
    max_concurrency: Count | None = None
    """How many requests each user may have running at once."""
    quality: Share | None = None
    """[The dial](routing.md#the-dial), for routes that set none."""
    allow_fields: Names = []
    """The [fields that cost money](billing.md#fields-that-cost-money) which its users may send."""
    own_keys: bool = True
    """Its users may store and use [their own keys](security.md#users-own-keys)."""
    own_base_urls: bool = False
    """Users' own providers may have a `base_url`, or a local preset such as `ollama`."""
    own_key_fallback: bool = False
    """If a user's own model fails, yours with the same name or upstream id answers, at the usual
    price."""
    own_keys_first: bool = False
    """`auto` chooses among the user's [own models](security.md#users-own-keys), if any of them can
    take the request."""
    cache_seconds: CacheSeconds = 0
    """How long the [response cache](routing.md#the-response-cache) keeps answers. A route's own
    value wins."""
    capture: bool = False
    """[Keeps its users' requests and answers](monitoring.md#capture)."""


class UserSpec(Strict):
    """A user, their plan, and their place in the tree of accounts."""

    plan: str
    """The user's plan."""
    end_user_plan: str | None = None
    """The plan of [end users](billing.md#service-keys) when they are first seen. Default:
    `plan`."""
    max_end_users: Annotated[int, Field(ge=0, le=1_000_000)] = 10_000
    """How many end users it may have."""
    owner: str | None = None
    """The service whose end user this is. Default: `app` for `app:carol`, unless she has had a key
    of her own."""
    parent: Annotated[str, Field(min_length=1)] | None = None
    """[The user above this one](accounts.md), whose limits apply too. A tree has at most four
    levels."""
    anchor: Day | None = None
    """A date whose day of the month begins each [billing period](accounts.md#billing-periods).
    Default: the parent's, else the day the user was made."""
    limits: Limits = []
    """Up to 32 [limits](billing.md#limits), beside the plan's."""
    disabled: bool = False
    """Requests of this user and their members get 403 `user_disabled`. Nothing is deleted."""
    metadata: Metadata = {}
    """Up to 50 strings of 500 characters for your own use, with keys of up to 40."""


class KeyRequest(Strict):
    """The options of a new API key."""

    service: bool = False
    expires_at: Moment | None = None
    models: Names | None = None
    limits: Limits = []
    label: Annotated[str, Field(max_length=200)] | None = None


class KeySpec(KeyRequest):
    """A stored API key, with a digest in place of its secret."""

    user: str
    digest: str
    created_at: Moment
    revoked_at: Moment | None = None
    confined_to: str | None = None  # a key's id; it sees only what keys with that value stored
    made_by: str | None = None  # the id of the user's key that made it


class CreditRequest(Strict):
    """An amount to add to a user's dollar limits."""

    usd: Annotated[Decimal, Field(gt=0, le=1_000_000_000, decimal_places=9)]
    window: CreditWindow | None = None
    note: Annotated[str, Field(max_length=200)] | None = None


class CreditSpec(CreditRequest):
    """A stored credit, with its user and time."""

    user: str
    created_at: Moment
