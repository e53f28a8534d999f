"""Numbers for people to read at a glance. JSON output keeps them exact."""

from decimal import Decimal


def dollars(amount: str | Decimal) -> str:
    """Cents, or three significant digits where cents would hide the amount."""
    value = Decimal(amount)
    places = max(2, 2 - value.adjusted()) if value else 2
    whole, _, fraction = f"{abs(value):,.{places}f}".partition(".")
    return f"{'-' if value < 0 else ''}${whole}.{fraction.rstrip('0'):0<2}"


def duration(ms: float | None) -> str:
    if ms is None:
        return "-"
    return f"{ms / 1000:.1f} s" if ms >= 1000 else f"{ms:.{1 if ms < 10 else 0}f} ms"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
