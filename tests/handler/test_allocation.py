import asyncio

import pytest

from gateway.config.schema import Settings
from gateway.core.errors import RequestError
from gateway.handler import body_budget
from gateway.handler.body_budget import Allocation, BodyBudget

MIB = 2**20


@pytest.mark.parametrize(("user", "status"), [("ann", 429), ("cy", 503)])
def test_a_wait_ends_with_an_error_and_leaves_nothing_behind(monkeypatch, user, status):
    monkeypatch.setattr(body_budget, "WAIT_SECONDS", 0.01)
    budget = BodyBudget()
    ann, bob, late = (Allocation(budget, name, Settings()) for name in ("ann", "bob", user))
    assert ann.take(ann.share) and bob.take(bob.share)

    with pytest.raises(RequestError, match="body_memory_bytes") as raised:
        asyncio.run(late.wait_for(90 * MIB))

    assert raised.value.status == status
    for allocation in (ann, bob, late):
        allocation.close()
    assert (budget.held, budget.by_user, budget.waiting) == (0, {}, {})


def test_a_share_always_fits_the_largest_body():
    memory = Allocation(BodyBudget(), "ann", Settings(max_body_bytes=200 * MIB))

    assert memory.take(3 * 200 * MIB)


def test_members_have_one_share_and_none_of_them_fills_it():
    budget = BodyBudget()
    held = []

    def admitted(member):
        held.append(memory := Allocation(budget, "team", Settings(), member))
        return memory.take(memory.share // 4)

    assert [admitted("li") for _ in range(3)] == [True, True, False]
    assert "half of your team's share" in held[-1].refusal(held[-1].share // 4).message
    assert [admitted(member) for member in ("bo", "cy", "di")] == [True, True, False]
    for memory in held:
        memory.close()
    assert (budget.held, budget.by_user, budget.by_member) == (0, {}, {})

    alone = Allocation(budget, "team", Settings(), "li")
    assert alone.take(alone.share)


def test_the_budget_says_each_time_that_it_grows_past_half_a_share():
    said = []
    memory = Allocation(BodyBudget(lambda: said.append(size)), "ann", Settings())

    for size in (1, 85, 86, 150, 10, 500, 100):
        memory.take(size * MIB)

    assert said == [86, 100]
