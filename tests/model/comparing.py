"""What the gateway shows, against what the reference says."""

from collections import Counter
from datetime import datetime
from fractions import Fraction
from itertools import pairwise
from math import inf

from tests.harness.statements import statements_of


def nano(dollars):
    return Fraction(dollars) * 10**9


def number(unit, shown):
    return nano(shown) if unit == "usd" else int(shown)


def seconds(text):
    return datetime.fromisoformat(text).timestamp() if text else inf


def check_limits(books, account, me):
    shown = [
        (
            each["account"],
            each["window"],
            each["unit"],
            seconds(each["resets_at"]),
            *(number(each["unit"], each[name] or 0) for name in ("limit", "spent", "in_packs")),
        )
        for each in me["limits"]
    ]
    expected = [
        (
            payer.name,
            limit.window,
            limit.unit,
            books.window(limit.window, payer)[1],
            *(f(payer, limit, of_key) for f in (books.ceiling, books.spent, books.in_packs)),
        )
        for payer, limit, of_key in books.bounds(account.chain)
    ]
    assert Counter(shown) == Counter(expected), account.name
    period = seconds(me["period"]["start"]), seconds(me["period"]["end"])
    assert period == books.window("period", account), account.name
    everything = sum(call.amounts["usd"] for call in books.calls if account in call.chain)
    assert nano(me["spend_usd"]["total"]) == everything, account.name


def check_packs(books, account, gateway):
    shown = gateway.get(f"/users/{account.name}/packs", limit=1000)["data"]
    assert [each["id"] for each in shown] == [pack.id for pack in account.packs]
    for each, pack in zip(shown, account.packs, strict=True):
        left, is_live = pack.amount - pack.used, books.status(pack) == "live"
        figures = [number(pack.unit, each[name]) for name in ("used", "remaining", "forfeited")]
        assert figures == [pack.used, left * is_live, left * (not is_live)], each
        assert (each["status"] == "live") == is_live, each


def check_rows(calls, rows):
    assert len(rows) == len(calls)
    for row, call in zip(rows, calls, strict=True):
        assert (row["user"], row["model"]) == (call.chain[0].name, call.model), row
        assert nano(row["cost_usd"]) == call.amounts["usd"], row
        draws = {d["id"]: nano(d["usd"] or 0) + (d["tokens"] or 0) for d in row["packs"]}
        assert draws == {pack.id: share for pack, share in call.paid.items()}, row


def check_statements(books, account, gateway, plans, seen):
    """`plans` has the account's plans by the time of each change. `seen` keeps closed ones."""
    found = statements_of(gateway, account.name)
    *closed, current = found
    assert [each["closed"] for each in found] == [True] * len(closed) + [False], found
    assert closed[: len(seen)] == seen
    seen[:] = closed
    assert all(one["ends_at"] == other["starts_at"] for one, other in pairwise(found)), found
    assert seconds(current["ends_at"]) == books.window("period", account)[1], found
    ends = {seconds(each["ends_at"]) for each in closed}
    assert account.period_ends <= ends <= account.period_ends | account.anchor_changes, found

    calls = [call for call in books.calls if account in call.chain]
    assert sum(each["requests"] for each in found) == len(calls), found
    for each in found:
        start, end = seconds(each["starts_at"]), seconds(each["ends_at"])
        assert each["plan"] == plans[max(at for at in plans if at < end)], each
        within = [call for call in calls if start <= call.at < end]
        for section, name, of_call in (
            ("by_member", "user", lambda call: call.chain[0].name),
            ("by_model", "model", lambda call: call.model),
            ("by_tag", "tags", lambda call: call.tags),
        ):
            shown, expected = Counter(), Counter()
            for line in each[section]:
                shown[str(line[name]), "cost"] += nano(line["cost_usd"])
                shown[str(line[name]), "usd"] += nano(line["pack_usd"])
                shown[str(line[name]), "tokens"] += line["pack_tokens"]
            for call in within:
                expected[str(of_call(call)), "cost"] += call.amounts["usd"]
                for unit in ("usd", "tokens"):
                    expected[str(of_call(call)), unit] += call.from_packs(unit)
            assert shown == expected, each
