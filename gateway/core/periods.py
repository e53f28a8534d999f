"""Calendar windows and billing periods, in the operator's time zone."""

from calendar import monthrange
from datetime import date, datetime, time, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from msgspec import Struct

Window = Literal["minute", "hour", "day", "week", "month", "period", "total", "trace"]


class Period(Struct, frozen=True):
    """One occurrence of a window, such as this month."""

    start: int  # seconds since the epoch
    end: int | None
    first_day: str = ""

    @property
    def day_after(self) -> str:
        """Of one that is whole days. It is rounded, since a day may have 23 or 25 hours."""
        if self.end is None:
            return "9999"
        days = round((self.end - self.start) / 86_400)
        return (date.fromisoformat(self.first_day) + timedelta(days)).isoformat()


class Calendar:
    """Computes each window's current period in one time zone."""

    def __init__(self, timezone: str) -> None:
        self.zone = ZoneInfo(timezone)
        self._latest: tuple[float, dict[Window, Period]] = (-1, {})

    def periods(self, now: float) -> dict[Window, Period]:
        """Each calendar window's current period: the same object until the minute changes."""
        minute = now // 60
        if self._latest[0] != minute:
            self._latest = minute, self._periods(int(minute) * 60)
        return self._latest[1]

    def billing_period(self, anchor: date, moment: float) -> Period:
        """The month that holds a moment, from the anchor's day or a shorter month's last."""
        today = self.day(moment)
        month = today.year * 12 + today.month - 1
        if today < _renewal(anchor, month):
            month -= 1
        return self._days(_renewal(anchor, month), _renewal(anchor, month + 1))

    def period(self, window: Window, anchor: date, moment: float) -> Period:
        if window == "period":
            return self.billing_period(anchor, moment)
        return self.periods(moment)[window]

    def day(self, now: float) -> date:
        return datetime.fromtimestamp(now, self.zone).date()

    def midnight(self, day: date) -> int:
        return int(datetime.combine(day, time(), self.zone).timestamp())

    def _periods(self, minute: int) -> dict[Window, Period]:
        local = datetime.fromtimestamp(minute, self.zone)
        hour = minute - local.minute * 60
        today = local.date()
        monday = today - timedelta(today.weekday())
        first = today.replace(day=1)
        return {
            "minute": Period(minute, minute + 60),
            "hour": Period(hour, hour + 3600),
            "day": self._days(today, today + timedelta(1)),
            "week": self._days(monday, monday + timedelta(7)),
            "month": self._days(first, (first + timedelta(31)).replace(day=1)),
            "total": Period(0, None),
            "trace": Period(0, None),
        }

    def _days(self, first: date, after: date) -> Period:
        return Period(self.midnight(first), self.midnight(after), first.isoformat())


def _renewal(anchor: date, months: int) -> date:
    """`months` counts from January of the year 0."""
    year, month = months // 12, months % 12 + 1
    return date(year, month, min(anchor.day, monthrange(year, month)[1]))
