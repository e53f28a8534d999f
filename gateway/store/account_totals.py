"""Reading what `account_spend.py` keeps, with the ledger's rows that are not in it yet."""

from collections.abc import Iterable
from datetime import UTC, datetime
from operator import add

from sqlalchemy import (
    BigInteger,
    Connection,
    Text,
    bindparam,
    case,
    func,
    literal,
    or_,
    select,
    union_all,
)

from gateway.core.account_ids import split_id
from gateway.core.periods import Window
from gateway.quota.counters import Account, Periods, Spend, Totals
from gateway.store.account_spend import (
    BACKLOG,
    IDS,
    IS_LATE,
    MINUTE,
    MODEL,
    ROLLED_UP,
    AnyRow,
    grouped,
)
from gateway.store.properties import get_number
from gateway.store.selection import first_id_from
from gateway.store.sql import Query, sum_of, unindexed
from gateway.store.tables import SPEND, account_spend, ledger

_SHORT: tuple[Window, ...] = ("minute", "hour")
_DAY_SECONDS = 86_400

_ID, _NAME, _KEY = (bindparam(name, type_=Text) for name in ("id", "name", "key"))
_GENERATION = bindparam("generation", type_=BigInteger)
_OF_KEY = or_(_KEY == "", ledger.c.key_id == _KEY)
_LINES = literal("\n") + ledger.c.ancestors + "\n"
_IS_ABOVE = (
    ledger.c.ancestors.is_not(None)
    & (func.replace(_LINES, literal("\n") + _ID + "\n", "") != _LINES)
    & or_(
        ledger.c.owner.is_(None), ledger.c.owner != _NAME, ledger.c.owner_generation != _GENERATION
    )
)
_DIRECT = ("user", "generation"), ("owner", "owner_generation")
# Before this hour the day is enough, which spares a group for each minute of a long backlog.
_RECENT_MINUTE = case((IS_LATE | (bindparam("hour", type_=BigInteger) <= MINUTE), MINUTE), else_=0)
_TIMED = grouped(
    *MODEL, ledger.c.day, _RECENT_MINUTE.label("counted_minute"), IS_LATE.label("is_late")
).where(IDS)
_ROWS_ABOVE = _TIMED.where(_IS_ABOVE)
_ROWS_DIRECT = union_all(
    *(
        _TIMED.where(ledger.c[name] == _NAME, ledger.c[generation] == _GENERATION, _OF_KEY)
        for name, generation in _DIRECT
    )
)
_IN_TRACE = grouped(*MODEL).where(ledger.c.trace_id == bindparam("trace"))
_TRACE_ABOVE = _IN_TRACE.where(_IS_ABOVE)
_TRACE_DIRECT = _IN_TRACE.where(
    or_(*((unindexed(ledger.c[a]) == _NAME) & (ledger.c[b] == _GENERATION) for a, b in _DIRECT)),
    _OF_KEY,
)


def _kept(*steps: str) -> Query:
    columns = account_spend.c["step", "span", "model", "tier"]
    return (
        select(*(sum_of(account_spend, name) for name in SPEND), *columns)
        .where(account_spend.c.account == _ID, account_spend.c.step.in_(steps))
        .group_by(*columns)
    )


_KEPT = _kept("day", "minute")
_KEPT_TRACE = _kept("trace").where(account_spend.c.span == bindparam("trace"))
# By whether it is a trace's, and whether one value of `key_id` is wanted.
_KEPT_BY_KIND = {
    (is_trace, is_keyed): query.where(account_spend.c.key_id == _KEY) if is_keyed else query
    for is_trace, query in ((False, _KEPT), (True, _KEPT_TRACE))
    for is_keyed in (False, True)
}


def add_spend(connection: Connection, account: Account, periods: Periods, totals: Totals) -> None:
    """Add the rows of those below an account. For a key or a scope, add its direct rows too."""
    name, generation = split_id(account.id)
    whose = {"id": account.id, "name": name, "generation": generation, "trace": account.trace}
    whose |= {"key": account.key or "", "hour": periods["hour"].start // 60}
    direct, is_trace = bool(account.key or account.scope), account.trace is not None
    adding = _Adding(account, periods, totals)

    kept = _KEPT_BY_KIND[is_trace, bool(account.key) or not direct]
    for row in connection.execute(kept, whose).all():
        adding.kept(row)
    if is_trace:
        for query in [_TRACE_DIRECT] * direct + [_TRACE_ABOVE] * (not account.key):
            for row in connection.execute(query, whose).all():
                adding.add(row, ["trace"], row.own_key)
        return

    rolled_up = get_number(connection, ROLLED_UP)
    newer = {"first": rolled_up + 1, "last": totals.last_id}
    if not account.key:
        adding.rows(connection.execute(_ROWS_ABOVE, whose | newer), periods)
    if direct:
        adding.rows(connection.execute(_ROWS_DIRECT, whose | newer), periods)
        if backlog := get_number(connection, BACKLOG):
            older = {"first": 0, "last": backlog}
            adding.rows(connection.execute(_ROWS_DIRECT, whose | older), periods)
        first = max(first_id_from(connection, periods["hour"].start), backlog + 1)
        this_hour = {"first": first, "last": rolled_up}
        adding.rows(connection.execute(_ROWS_DIRECT, whose | this_hour), _SHORT)


class _Adding:
    """Puts sums into the windows that they count in."""

    def __init__(self, account: Account, periods: Periods, totals: Totals) -> None:
        self._scope, self._periods, self._totals = account.scope, periods, totals
        self._days = {
            window: (period.first_day, period.day_after)
            for window, period in periods.items()
            if window not in (*_SHORT, "trace")
        }

    def add(self, row: AnyRow, windows: Iterable[Window], is_own: bool = False) -> None:
        if self._scope is None or (not is_own and self._scope.has(row.model, row.tier)):
            by_window = self._totals.by_window
            for window in windows:
                by_window[window] = Spend(*map(add, by_window[window], row[: len(SPEND)]))

    def kept(self, row: AnyRow) -> None:
        if row.step == "trace":
            self.add(row, ["trace"])
        elif row.step == "day":
            self.add(row, self._of_day(row.span))
        else:
            self.add(row, self._of_second(int(row.span) * 60, _SHORT))

    def rows(self, rows: Iterable[AnyRow], wanted: Iterable[Window]) -> None:
        for row in rows:
            windows = self._of_second(row.counted_minute * 60, _SHORT)
            if row.is_late:
                windows += self._of_second(row.counted_minute * 60, self._days)
            else:
                windows += self._of_day(row.day)
            self.add(row, (window for window in windows if window in wanted), row.own_key)

    def _of_day(self, day: str) -> list[Window]:
        if day > self._periods["day"].first_day:  # the clock has been set back
            midnight = datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp()
            self._reach(int(midnight) + 2 * _DAY_SECONDS)
        return [window for window, (first, after) in self._days.items() if first <= day < after]

    def _of_second(self, second: int, windows: Iterable[Window]) -> list[Window]:
        self._reach(second)
        periods = self._periods
        return [w for w in windows if periods[w].start <= second < (periods[w].end or 2**63)]

    def _reach(self, second: int) -> None:
        self._totals.horizon = max(self._totals.horizon, second)
