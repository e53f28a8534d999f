"""The statements that one step works on: opening them, adding to them and closing them."""

from collections.abc import Iterable
from datetime import date, timedelta
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection

from gateway.config.entries import Entry
from gateway.config.plans import nearest_currency
from gateway.config.snapshot import Snapshot, account_entry
from gateway.core import codec
from gateway.core.money import Currency
from gateway.core.periods import Calendar
from gateway.store.statements import storage
from gateway.store.statements.sheet import Line, Sheet, Usage, add_sums, add_to
from gateway.store.statements.storage import OPEN, UNANNOUNCED, Progress

_DAYS = Calendar("UTC")  # a period has the same days in every time zone

Rows = list[dict[str, Any]]


class Book:
    """It reads as it goes, and writes nothing: `rows` gives what has changed."""

    def __init__(
        self, connection: Connection, snapshot: Snapshot, progress: Progress, now: float
    ) -> None:
        self._connection, self._snapshot, self._progress = connection, snapshot, progress
        self._now, today = int(now * 10**6), snapshot.calendar.day(now)
        self.today, self._tomorrow = today.isoformat(), (today + timedelta(1)).isoformat()
        self._latest: dict[str, Sheet | None] = {}  # by account
        self._changed: dict[tuple[str, int], tuple[Sheet, int]] = {}  # each with its `closing`
        self._members: dict[str, Line] = {}  # what is to be added, by key

    @property
    def size(self) -> int:
        return len(self._changed) + len(self._members)

    def load(self, accounts: Iterable[str]) -> None:
        """The other methods take only accounts that have been loaded."""
        missing = set(accounts) - self._latest.keys()
        self._latest |= dict.fromkeys(missing)
        for sheet in storage.latest_sheets(self._connection, missing):
            self._latest[sheet.account] = sheet

    def add(self, usage: Usage) -> None:
        """To the open statements, however old its day is."""
        if usage.day > self._tomorrow:  # a clock was wrong, and must not close the months to come
            usage.day = self.today
        may_add = True, True
        for level, account in enumerate(usage.payers):
            sheet = self._open_on(account, usage.day)
            self._keep(sheet)
            has_lines = sheet.add(usage, may_add)
            if level:
                key = storage.member_key(sheet, usage.payers[0])
                add_to(self._members.setdefault(key, {}), usage)
            else:
                may_add = has_lines

    def advance(self, account: str, day: str) -> None:
        """Close the periods that ended by a day. A user who is gone gets no further one."""
        if self._user(account):
            self._open_on(account, day)
        elif (sheet := self._latest[account]) and not sheet.is_closed and sheet.end <= day:
            self._close(sheet, self._midnight(sheet.end))

    def review(self, user: Entry, moment: int, plan: str | None, may_move: bool = True) -> bool:
        """Follow a change to a user, which may name a new plan. Gives whether the anchor moved."""
        moment = min(moment, self._now)
        day = self._snapshot.calendar.day(moment / 1e6).isoformat()
        sheet = self._open_on(user.account_id, day)
        anchor = self._snapshot.tree.anchor(user).day
        # The snapshot may be newer than this change, and have a later one's anchor.
        if moved := may_move and anchor != sheet.anchor:
            sheet = self._moved(sheet, anchor, max(day, sheet.start), moment)
        if moved or (plan and plan != sheet.plan):
            sheet.plan = plan or sheet.plan
            self._keep(sheet)
        return moved

    def rows(self) -> tuple[Rows, Rows]:
        """Of the statements, and of their members' lines."""
        for key, stored in storage.stored_lines(self._connection, self._members):
            for currency, sums in stored.items():
                add_sums(self._members[key], currency, sums)
        return (
            [storage.sheet_row(*each) for each in self._changed.values()],
            [{"key": key, "line": codec.encode_text(line)} for key, line in self._members.items()],
        )

    def _open_on(self, account: str, day: str) -> Sheet:
        sheet = self._latest[account]
        while sheet and not sheet.is_closed:
            if day < sheet.end:
                return sheet
            self._close(sheet, self._midnight(sheet.end))
            if self._user(account):
                sheet = self._follow(sheet, sheet.anchor)
        if sheet:  # of a user who was removed, and has a late row or has come back
            start, _ = period_on(day, sheet.anchor)
            return self._follow(sheet, sheet.anchor, start)
        user = self._user(account)
        anchor = self._snapshot.tree.anchor(user).day if user else 1
        start, end = period_on(day, anchor)
        plan = user.spec.plan if user else None
        return self._keep(Sheet(account, 1, start, end, self._midnight(start), anchor, plan))

    def _follow(self, last: Sheet, anchor: int, start: str = "") -> Sheet:
        """The statement after a closed one. It begins where that ended, unless `start` is later."""
        began = self._midnight(start) if start > last.end else last.ends_at or 0
        start = max(start, last.end)
        _, end = period_on(start, anchor)
        sheet = Sheet(last.account, last.number + 1, start, end, began, anchor, last.plan)
        return self._keep(sheet)

    def _moved(self, sheet: Sheet, anchor: int, day: str, moment: int) -> Sheet:
        """The open statement takes the new period if it fits in that, and else closes now."""
        start, end = period_on(day, anchor)
        if sheet.number == 1 and (sheet.first_used or day) >= start:
            sheet.start, sheet.starts_at = start, self._midnight(start)
        if sheet.start >= start:
            sheet.anchor, sheet.end = anchor, end
            return sheet
        sheet.end = day
        self._close(sheet, moment)
        return self._follow(sheet, anchor)

    def _close(self, sheet: Sheet, moment: int) -> None:
        progress, closing = self._progress, UNANNOUNCED
        sheet.ends_at = max(moment, sheet.starts_at)
        # What was spent before there were statements was spent in dollars.
        is_old = progress.had_rows and moment <= progress.began
        if not is_old and (currency := currency_of(sheet, self._snapshot)):
            sheet.currency, sheet.rate = currency.code, currency.rate
        if not is_old:
            closing = progress.closed = progress.closed + 1
        self._changed[sheet.account, sheet.number] = sheet, closing

    def _keep(self, sheet: Sheet) -> Sheet:
        self._latest[sheet.account] = sheet
        self._changed[sheet.account, sheet.number] = sheet, OPEN
        return sheet

    def _user(self, account: str) -> Entry | None:
        return account_entry(self._snapshot.entries, account)

    def _midnight(self, day: str) -> int:
        return self._snapshot.calendar.midnight(date.fromisoformat(day)) * 10**6


def currency_of(sheet: Sheet, snapshot: Snapshot) -> Currency | None:
    """That of its plan, or else of the nearest plan above, as for a ledger row."""
    user = account_entry(snapshot.entries, sheet.account)
    above = snapshot.tree.ancestors(user) if user else []
    names = [sheet.plan, *(each.spec.plan for each in above)]
    return nearest_currency(snapshot.plans[name] for name in names if name in snapshot.plans)


@lru_cache(1_024)
def period_on(day: str, anchor: int) -> tuple[str, str]:
    """The first day of the period that holds a day, and that of the next."""
    period = _DAYS.billing_period(date(2000, 1, anchor), _DAYS.midnight(date.fromisoformat(day)))
    return period.first_day, period.day_after
