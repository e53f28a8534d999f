"""Exchange rates, which the operator sets. Books and limits are kept in dollars."""

from collections.abc import Mapping
from decimal import Decimal
from types import MappingProxyType
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, Field

from catalog.schema import CurrencyCode, Strict
from gateway.core.conversation import Json
from gateway.core.errors import ConfigError
from gateway.core.money import Currency, to_nano

if TYPE_CHECKING:
    from gateway.config.entries import Entry

DOLLAR = "USD"
MAX_CURRENCIES = 200

Currencies = Mapping[str, Currency]  # by code
NO_CURRENCIES: Currencies = MappingProxyType({})


def _foreign(code: str) -> str:
    if code == DOLLAR:
        raise ValueError("rates are for one dollar, so USD has none")
    return code


ForeignCode = Annotated[CurrencyCode, AfterValidator(_foreign)]
ExchangeRate = Annotated[Decimal, Field(ge=Decimal("0.001"), le=100_000, decimal_places=9)]
ExchangeRates = Annotated[dict[ForeignCode, ExchangeRate], Field(max_length=MAX_CURRENCIES)]


class ExchangeRateSpec(Strict):
    """How much of a currency one dollar buys."""

    rate: ExchangeRate


def currencies_of(in_file: Mapping[str, Decimal], stored: Mapping[str, "Entry"]) -> Currencies:
    """The file's rate wins over one that the admin API stored."""
    rates = {code: entry.spec.rate for code, entry in stored.items()} | dict(in_file)
    return {code: Currency(code, to_nano(rate)) for code, rate in sorted(rates.items())}


def find_currency(key: str, code: str | None, currencies: Currencies) -> Currency | None:
    """None for the dollar."""
    if code is None or code == DOLLAR:
        return None
    if code not in currencies:
        cause = (
            f"{code} has no exchange rate; write `exchange_rates = {{ {code} = RATE }}` at the "
            f"top of the file, or run `tallygate exchange-rates set {code} RATE`"
        )
        raise ConfigError(key, cause)
    return currencies[code]


def currencies_shown(model: Json) -> Currencies:
    """The currency of a model's price, from the admin API's view of the model."""
    code, rate = model["price"].get("currency"), model.get("exchange_rate")
    return {code: Currency(code, to_nano(Decimal(rate)))} if rate else NO_CURRENCIES
