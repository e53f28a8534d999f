"""Money is an integer of nano-dollars. No float ever holds a balance."""

from decimal import ROUND_HALF_UP, Decimal

NANO = 10**9


def to_nano(usd: Decimal) -> int:
    return int((usd * NANO).to_integral_value(ROUND_HALF_UP))


def format_usd(nano: int) -> str:
    """An exact decimal string, with no exponent and no trailing zeros."""
    dollars, fraction = divmod(abs(nano), NANO)
    return f"{'-' if nano < 0 else ''}{dollars}.{fraction:09d}".rstrip("0").rstrip(".")
