import asyncio
import random
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from catalog.schema import Price
from gateway.config.plans import Limit
from gateway.core.periods import Calendar
from gateway.core.prices import PriceSchedule, charge
from gateway.core.usage import Usage
from gateway.quota.allowance import AccountLimit, Allowance
from gateway.quota.counters import Account, Spend, Totals
from gateway.quota.memory import MemoryCounters
from gateway.quota.reservation import Grant, ReservationRequest, reserve
from tests.harness import rows


async def nothing_spent(account, periods):
    return Totals(dict.fromkeys(periods, Spend()), 0)


@pytest.mark.parametrize("seed", range(40))
def test_no_order_of_calls_passes_a_block_limit(seed):
    chance = random.Random(seed)
    rates = {name: Decimal(chance.randrange(1, 10**6)) / 10**4 for name in ("input", "output")}
    rate_card, markup = (
        PriceSchedule(Price(**rates)).rate_card(0),
        chance.randrange(10**9, 3 * 10**9),
    )
    ceiling, account, periods = (
        chance.randrange(10**9, 10**10),
        Account("alice"),
        Calendar("UTC").periods(0),
    )
    bound = AccountLimit(account, Limit("total", "usd", ceiling, None), ceiling, periods["total"])
    allowance = Allowance((account,), [bound], [], periods)

    async def spend_all():
        counters, running, spent = MemoryCounters(nothing_spent), [], 0
        for number in range(400):
            request = ReservationRequest(
                call_id=str(number),
                rank=0,
                rate_card=rate_card,
                markup=markup,
                input_tokens=chance.randrange(1, 3_000),
                cap=chance.choice([None, 1, 700, 50_000]),
                longest=chance.choice([4_000, 100_000]),
                n=chance.choice([1, 1, 3]),
            )
            if isinstance(grant := await reserve(counters, allowance, request, least=16), Grant):
                running.append((request, grant))
            while running and (chance.random() < 0.5 or number == 399):
                request, grant = running.pop(chance.randrange(len(running)))
                most = Usage(
                    input=request.input_tokens, output=request.n * (grant.cap or request.longest)
                )
                cost = charge(rate_card.cost(most), markup)
                row = rows.row(cost=cost)
                await counters.settle([(grant.reservation, row)], periods)
                spent += cost
        return spent, (await counters.peek([bound.check()], periods)).used

    spent, used = asyncio.run(spend_all())
    assert ceiling * 0.9 < spent <= ceiling
    assert used == [(spent, 0)]


@pytest.mark.parametrize(
    ("zone", "window", "start", "hours"),
    [
        ("Europe/Paris", "day", "2026-03-28T23:00", 23),  # the clocks go forward
        ("Europe/Paris", "week", "2026-03-22T23:00", 167),
        ("Asia/Kolkata", "hour", "2026-03-29T11:30", 1),
        ("Pacific/Kiritimati", "month", "2026-02-28T10:00", 31 * 24),
    ],
)
def test_windows_follow_the_operators_calendar(zone, window, start, hours):
    period = Calendar(zone).periods(datetime(2026, 3, 29, 12, tzinfo=UTC).timestamp())[window]
    assert period.start == datetime.fromisoformat(f"{start}Z").timestamp()
    assert period.end - period.start == hours * 3_600
