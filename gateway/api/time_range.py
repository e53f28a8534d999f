"""Parsing the `since` and `until` parameters."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

from gateway.core.errors import invalid


def parse_range(
    since: str | None, until: str | None, zone: ZoneInfo
) -> tuple[float | None, float | None]:
    """Both as Unix seconds. A date or a time with no offset is in `zone`."""
    return _parse("since", since, zone), _parse("until", until, zone)


def _parse(name: str, text: str | None, zone: ZoneInfo) -> float | None:
    if text is None:
        return None
    if re.fullmatch(r"(0|[0-9]{9,10})(\.[0-9]+)?", text):
        return float(text)
    try:
        # An unescaped `+` in a URL arrives as a space.
        moment = datetime.fromisoformat(re.sub(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)", r"\1+", text))
    except ValueError:
        raise invalid(name, "must be an ISO 8601 date or time, or Unix seconds") from None
    moment = moment.replace(year=min(max(moment.year, 1972), 9996))
    return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
