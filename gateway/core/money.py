"""Money is an integer of nano-dollars. No float ever holds a balance."""

from decimal import ROUND_HALF_UP, Decimal

NANO = 10**9


def to_nano(usd: Decimal) -> int:
    return int((usd * NANO).to_integral_value(ROUND_HALF_UP))


def format_usd(nano: int) -> str:
    """An exact decimal string, with no exponent and no trailing zeros."""
    if nano < 0:
        return f"-{format_usd(-nano)}"
    return f"{nano // NANO}.{nano % NANO:09}".rstrip("0").rstrip(".")
