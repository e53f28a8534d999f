"""Prices as integers. A call's cost is summed exactly and rounded once, to the nano-dollar."""

from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal

from msgspec import Struct

from catalog.schema import WEEKDAYS, OffPeak, Price, Rates, Schedule
from gateway.core.money import NANO, Currency
from gateway.core.usage import Usage

_ATTO = 10**18
_FINEST_RATE = Decimal("1e-12")  # for a million tokens: an atto-dollar for each
_PER_ITEM = ("image", "search", "minute")
_NOT_TOKENS = (*_PER_ITEM, "character")
# Providers' names for the tier whose rates are the listed ones.
_STANDARD_TIERS = frozenset({"auto", "default", "on_demand", "standard", "standard_only"})
# The rate to use for each bucket that has none of its own.
_DEFAULTS = {
    "cached_input": "input",
    "cache_write": "input",
    "cache_write_1h": "cache_write",
    "cache_write_12h": "cache_write_1h",
    "audio_input": "input",
    "image_input": "input",
    "reasoning": "output",
    "audio_output": "output",
}


class UnitPrices(Struct, frozen=True):
    """The price of one token, image, search, minute or character, in atto-dollars."""

    input: int
    cached_input: int
    cache_write: int
    cache_write_1h: int
    audio_input: int
    output: int
    reasoning: int
    audio_output: int
    image: int = 0
    search: int = 0
    cache_write_12h: int = 0
    image_input: int = 0
    minute: int = 0
    character: int = 0

    def of_units(self, seconds: int, characters: int, searches: int) -> int:
        return seconds * self.minute // 60 + characters * self.character + searches * self.search


class RateCard(Struct, frozen=True):
    """The prices in force at one moment. A call is charged by the one that it reserved with."""

    by_length: tuple[tuple[int, UnitPrices], ...]  # longest prompts first
    service_tiers: dict[str, Decimal]
    usual_tiers: Mapping[str, Decimal] = {}  # the provider's, for a tier that is not listed
    currency: Currency | None = None  # that the prices were converted from

    def prices(self, prompt_tokens: int) -> UnitPrices:
        for above, prices in self.by_length:
            if prompt_tokens > above:
                return prices
        return self.by_length[-1][1]

    def cost(self, usage: Usage) -> int:
        """In atto-dollars; `charge` turns that into money."""
        each = self.prices(usage.all_input)
        tokens = (
            usage.input * each.input
            + usage.cached_input * each.cached_input
            + usage.cache_write * each.cache_write
            + usage.cache_write_1h * each.cache_write_1h
            + usage.cache_write_12h * each.cache_write_12h
            + usage.audio_input * each.audio_input
            + usage.image_input * each.image_input
            + usage.output * each.output
            + usage.reasoning * each.reasoning
            + usage.audio_output * each.audio_output
        )
        extras = usage.images * each.image
        extras += each.of_units(usage.seconds, usage.characters, usage.searches)
        return self.at_service_tier(tokens, usage.service_tier) + extras

    def at_service_tier(self, atto: int, tier: str | None) -> int:
        return atto * int(self.tier_factor(tier) * NANO) // NANO if tier else atto

    def lists_tier(self, tier: str) -> bool:
        return tier in self.service_tiers or tier in _STANDARD_TIERS

    def tier_factor(self, tier: str) -> Decimal:
        """An unlisted tier costs what it usually does, and an unknown one as much as any."""
        if self.lists_tier(tier):
            return self.service_tiers.get(tier, Decimal(1))
        dearest = max([Decimal(1), *self.service_tiers.values(), *self.usual_tiers.values()])
        return self.usual_tiers.get(tier, dearest)


def charge(atto: int, markup: int = NANO) -> int:
    """Nano-dollars, rounded half up. The markup is in billionths."""
    return (atto * markup + _ATTO // 2) // _ATTO


def charge_in(currency: Currency, atto: int, markup: int) -> int:
    """In billionths. It is not made from the rounded dollars, so that ¥2 stays ¥2."""
    return (atto * markup * currency.rate + _ATTO * NANO // 2) // (_ATTO * NANO)


class PriceSchedule:
    """A model's price through time. `pinned` rates are an operator's, and apply at all times."""

    def __init__(
        self,
        price: Price,
        pinned: Rates | None = None,
        usual_tiers: Mapping[str, Decimal] | None = None,
        currency: Currency | None = None,
    ) -> None:
        self.price = price
        self.currency = currency  # of `price`; the rates that come out are in dollars
        self._usual_tiers = usual_tiers or {}
        self._pinned = _given(pinned) if pinned else {}
        self._latest: tuple[float, RateCard] | None = None

    def rate_card(self, now: float) -> RateCard:
        minute = now // 60  # prices change on whole minutes only
        if self._latest is None or self._latest[0] != minute:
            self._latest = minute, self._rate_card(datetime.fromtimestamp(now, UTC))
        return self._latest[1]

    def rates(self, now: float) -> dict[str, Decimal]:
        """The rates for a short prompt, as people write them."""
        moment = datetime.fromtimestamp(now, UTC)
        return self._rates(self._schedule(moment), None, moment)

    def _rate_card(self, moment: datetime) -> RateCard:
        schedule = self._schedule(moment)
        longer = sorted(schedule.long, key=lambda rates: -rates.above)
        steps = [(rates.above, self._rates(schedule, rates, moment)) for rates in longer]
        steps.append((0, self._rates(schedule, None, moment)))
        by_length = tuple((above, _unit_prices(rates)) for above, rates in steps)
        return RateCard(by_length, schedule.service_tiers, self._usual_tiers, self.currency)

    def _schedule(self, moment: datetime) -> Schedule:
        schedule: Schedule = self.price
        for change in sorted(self.price.changes, key=lambda change: change.starts):
            if change.starts <= moment.date():
                named = {key: getattr(change, key) for key in change.model_fields_set - {"starts"}}
                schedule = schedule.model_copy(update=named)
        return schedule

    def _rates(
        self, schedule: Schedule, long: Rates | None, moment: datetime
    ) -> dict[str, Decimal]:
        rates = _given(schedule) | (_given(long) if long else {})
        if schedule.off_peak and not _is_peak(schedule.off_peak, moment):
            factor = schedule.off_peak.factor
            rates = {
                name: rate * (1 if name in _NOT_TOKENS else factor) for name, rate in rates.items()
            }
        rates |= self._pinned
        if currency := self.currency:
            return {name: _in_dollars(rate, currency) for name, rate in rates.items()}
        return rates


def _in_dollars(rate: Decimal, currency: Currency) -> Decimal:
    return currency.to_dollars(rate).quantize(_FINEST_RATE).normalize()


def _given(rates: Rates) -> dict[str, Decimal]:
    return {name: rate for name in Rates.model_fields if (rate := getattr(rates, name)) is not None}


def _unit_prices(rates: dict[str, Decimal]) -> UnitPrices:
    units = {
        name: int(rate * (_ATTO if name in _PER_ITEM else _ATTO // 10**6))
        for name, rate in rates.items()
    }
    for name, fallback in _DEFAULTS.items():
        units.setdefault(name, units[fallback])
    return UnitPrices(**units)


def _is_peak(off_peak: OffPeak, moment: datetime) -> bool:
    if WEEKDAYS[moment.weekday()] not in off_peak.peak_days or moment.date() in off_peak.holidays:
        return False
    clock = f"{moment:%H:%M}"
    spans = (hours.split("-") for hours in off_peak.peak_hours)
    return any(
        start <= clock < end if start < end else not end <= clock < start for start, end in spans
    )
