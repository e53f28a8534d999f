"""A statement as the API and the webhook show it. It holds none of the operator's own costs."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from decimal import Context, Decimal

from sqlalchemy import Connection

from gateway.config.snapshot import Snapshot
from gateway.core.account_ids import split_id
from gateway.core.conversation import Json
from gateway.core.money import NANO, Currency, format_usd
from gateway.core.tags import split_tags
from gateway.store.statements import storage
from gateway.store.statements.book import currency_of
from gateway.store.statements.sheet import OTHER, Line, Lines, Sheet, Sums

MEMBERS = 1_000  # in a webhook's message, and in a page unless it asks for fewer

_EPOCH = datetime.fromtimestamp(0, UTC)
_EXACT = Context(prec=60)


class View:
    """A closed statement is shown from what was stored, and from nothing else."""

    def __init__(self, sheet: Sheet, snapshot: Snapshot) -> None:
        self._sheet = sheet
        if sheet.ends_at is None:
            self._currency = currency_of(sheet, snapshot)
            self._ends_at = snapshot.calendar.midnight(date.fromisoformat(sheet.end)) * 10**6
        else:
            self._currency = Currency(sheet.currency, sheet.rate) if sheet.currency else None
            self._ends_at = sheet.ends_at

    def summary(self) -> Json:
        sheet, currency = self._sheet, self._currency
        converted = 0
        if currency:
            others = (sums for code, sums in sheet.total.items() if code != currency.code)
            converted = sum(Sums._make(sums).cost for sums in others)
        return {
            "user": split_id(sheet.account)[0],
            "number": sheet.number,
            "start": sheet.start,
            "end": sheet.end,
            "starts_at": _timestamp(sheet.starts_at),
            "ends_at": _timestamp(self._ends_at),
            "closed": sheet.is_closed,
            "plan": sheet.plan,
            "currency": currency.code if currency else "USD",
            **self._figures(sheet.total),
            "converted_usd": format_usd(converted),
            "converted_at_rate": format_usd(currency.rate) if currency and converted else None,
        }

    def whole(self, connection: Connection, after: str = "", most: int | None = MEMBERS) -> Json:
        """With the members from after an id. The account's own calls lead the first page."""
        sheet = self._sheet
        lines = storage.member_lines(connection, sheet, after, most and most + 1)
        members, following = lines[:most], lines[most - 1][0] if most and lines[most:] else None
        if sheet.own and not after:
            members.insert(0, (sheet.account, sheet.own))
        return self.summary() | {
            "by_member": [
                {"user": split_id(member)[0], **self._figures(line)} for member, line in members
            ],
            "next": following,
            "by_model": [{"model": name, **figures} for name, figures in self._lines(sheet.models)],
            "by_tag": [
                {"tags": None if name is None else split_tags(name), **figures}
                for name, figures in self._lines(sheet.tags)
            ],
            "packs": [
                {"id": _shown(name), "pack_usd": format_usd(usd), "pack_tokens": tokens}
                for name, (usd, tokens) in sorted(sheet.packs.items(), key=_other_last)
            ],
        }

    def _lines(self, lines: Lines | None) -> Iterator[tuple[str | None, Json]]:
        for name, line in sorted(lines.named.items() if lines else (), key=_other_last):
            yield _shown(name), self._figures(line)

    def _figures(self, line: Line) -> Json:
        parts = list(line.values())  # one for each currency
        sums = Sums(*(parts[0] if len(parts) == 1 else map(sum, zip(*parts, strict=True))))
        shown = in_dollars = _split(sums.cost, sums.pack_cost)
        if currency := self._currency:
            own = Sums(*line.get(currency.code, ()))
            # The rest has no rate of its own. It is not rounded, so that the lines add up.
            amount = own.amount * NANO + (sums.cost - own.cost) * currency.rate
            paid = own.pack_amount * NANO + (sums.pack_cost - own.pack_cost) * currency.rate
            shown = _exact(amount), _exact(amount - paid), _exact(paid)
        return {
            "requests": sums.requests,
            "input_tokens": sums.input_tokens,
            "output_tokens": sums.output_tokens,
            "cost_usd": in_dollars[0],
            "plan_usd": in_dollars[1],
            "pack_usd": in_dollars[2],
            "plan_tokens": sums.counted_tokens - sums.pack_tokens,
            "pack_tokens": sums.pack_tokens,
            "amount": shown[0],
            "plan_amount": shown[1],
            "pack_amount": shown[2],
        }


def _split(cost: int, paid: int) -> tuple[str, str, str]:
    whole = format_usd(cost)
    return (whole, format_usd(cost - paid), format_usd(paid)) if paid else (whole, whole, "0")


def _exact(atto: int) -> str:
    return f"{Decimal(atto).scaleb(-18, _EXACT).normalize(_EXACT):f}"


def _shown(name: str) -> str | None:
    return None if name == OTHER else name


def _other_last(item: tuple[str, object]) -> tuple[bool, str]:
    return item[0] == OTHER, item[0]


def _timestamp(microseconds: int) -> str:
    return f"{_EPOCH + timedelta(microseconds=microseconds):%Y-%m-%dT%H:%M:%S.%f}Z"
