import asyncio
import random

import pytest

from gateway.upstream.failures import Failure
from gateway.upstream.gate import Gate


async def queue_up(users, max_queue):
    """The order in which users are served, when all come while the one place is taken."""
    gate, served = Gate(), []
    gate.resize(1)

    async def visit(user):
        await gate.enter(user, max_queue, 60)
        served.append(user)
        gate.leave()

    await gate.enter("first", max_queue, 60)
    visits = [asyncio.create_task(visit(user)) for user in users]
    await asyncio.sleep(0)
    gate.leave()
    await asyncio.gather(*visits, return_exceptions=True)
    return "".join(served)


def test_users_are_served_in_turn():
    assert asyncio.run(queue_up("aaaabbc", 99)) == "abcabaa"


def test_whoever_fills_the_queue_gives_up_a_place():
    assert asyncio.run(queue_up("aaaaaabc", 4)) == "abca"


def test_a_wait_has_an_end():
    gate = Gate()
    gate.resize(1)
    asyncio.run(gate.enter("a", 1, 60))

    with pytest.raises(Failure, match="no turn"):
        asyncio.run(gate.enter("a", 1, 0.001))
    assert (gate.running, gate.waiting) == (1, 0)


def test_no_place_is_lost_or_made_up_whenever_callers_leave():
    chance, gate, inside = random.Random(5), Gate(), []

    async def visit():
        await gate.enter(chance.choice("abc"), 5, 60)
        inside.append(gate.running)
        try:
            for _ in range(chance.randrange(20)):
                await asyncio.sleep(0)
        finally:
            gate.leave()

    async def crowd():
        visits = []
        for _ in range(2_000):
            visits.append(asyncio.create_task(visit()))
            await asyncio.sleep(0)
            if chance.random() < 0.4:
                chance.choice(visits[-9:]).cancel()
        return await asyncio.gather(*visits, return_exceptions=True)

    gate.resize(2)
    outcomes = {type(outcome) for outcome in asyncio.run(crowd())}

    assert outcomes == {type(None), Failure, asyncio.CancelledError}
    assert (max(inside), gate.running, gate.waiting) == (2, 0, 0)
