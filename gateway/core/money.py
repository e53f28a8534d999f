"""Money is an integer of nano-dollars. A balance is never a float."""

from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache

from msgspec import Struct

NANO = 10**9


def to_nano(usd: Decimal) -> int:
    return int((usd * NANO).to_integral_value(ROUND_HALF_UP))


@lru_cache(64)  # a request shows its cost several times
def format_usd(nano: int) -> str:
    """An exact decimal string, with no exponent and no trailing zeros."""
    return f"{Decimal(nano).scaleb(-9).normalize():f}"


class Currency(Struct, frozen=True):
    """A currency other than the dollar, at one exchange rate."""

    code: str
    rate: int  # billionths of it for a dollar

    def to_dollars(self, amount: Decimal) -> Decimal:
        return amount * NANO / self.rate

    def in_dollars(self, billionths: int) -> int:
        """In nano-dollars, rounded half up."""
        return (billionths * NANO + self.rate // 2) // self.rate

    def from_dollars(self, nano: int) -> int:
        """In billionths, rounded half up."""
        return (nano * self.rate + NANO // 2) // NANO

    def show(self, nano: int) -> str:
        """Dollars in this currency, without the digits that their own rounding has spoiled."""
        return format_usd(round(self.from_dollars(nano), -len(str(self.rate // NANO + 1))))
