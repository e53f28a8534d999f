from contextlib import suppress
from types import SimpleNamespace

import pytest

from gateway.config.providers import resolve_provider
from gateway.config.resolving import resolve_model
from gateway.config.schema import ModelSpec, ProviderSpec
from gateway.core.money import NANO
from gateway.core.shares import Consumer
from gateway.upstream import deployment as module
from gateway.upstream import failures, unpaid
from gateway.upstream.breaker import OPEN_SECONDS, TRIP_AFTER
from gateway.upstream.failures import Failure
from gateway.upstream.health import Health

PROVIDER = resolve_provider("p", ProviderSpec(preset="deepseek", api_keys=["a", "b"]), {})
FLASH, PRO, FLASH_AGAIN = (
    resolve_model(name, ModelSpec(provider="p", upstream=upstream), PROVIDER, {})
    for name, upstream in {
        "a": "deepseek-flash",
        "b": "deepseek-v4-pro",
        "c": "deepseek-flash",
    }.items()
)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1_000.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.fixture
def health(clock):
    return Health()


@pytest.fixture
def flash(health):
    return health.deployment(FLASH)


@pytest.fixture
def pro(health):
    return health.deployment(PRO)


def user(name):
    return Consumer(name, name)


def fail(deployment, *tenants, kind="broken"):
    for tenant in tenants:
        deployment.failed(user(tenant), deployment.begin(user(tenant)), Failure(kind, ""))


def test_two_names_for_one_id_are_one_deployment(health, flash, pro):
    assert health.deployment(FLASH_AGAIN) is flash is not pro
    assert flash.provider is pro.provider


def test_an_open_breaker_lets_one_probe_through_and_closes_on_its_success(flash, clock):
    fail(flash, *["ann"] * TRIP_AFTER)
    assert flash.is_open and not flash.may_retry(user("ann"))

    clock.now += OPEN_SECONDS
    probe = flash.begin(user("ann"))
    with pytest.raises(Failure, match="keeps failing"):
        flash.begin(user("ann"))

    flash.succeeded(user("ann"), probe, 1)
    assert {flash.begin(user("ann")), flash.begin(user("ann"))} == {0, 1}


def test_two_tenants_can_neither_open_the_shared_breaker_nor_keep_it_open(flash, pro, clock):
    fail(flash, *["ann", "bob"] * 4)
    assert flash.is_healthy(user("dan"))
    fail(flash, "cat")
    assert not flash.is_healthy(user("dan")) and pro.is_healthy(user("dan"))

    clock.now += OPEN_SECONDS
    fail(flash, "bob", "cat")
    assert flash.is_healthy(user("dan"))


def test_the_shared_breaker_needs_five_failures_too(flash):
    fail(flash, "ann", "bob", "cat", "dan")
    assert flash.is_healthy(user("eve"))
    fail(flash, "eve")
    assert not flash.is_healthy(user("fay"))


def test_a_tenant_that_abandons_its_probes_keeps_no_breaker_open(flash, clock):
    fail(flash, "ann", "ann", "bob", "bob", "cat")
    clock.now += OPEN_SECONDS
    fail(flash, *["cat"] * TRIP_AFTER, kind="unreachable")
    for _ in range(2):
        clock.now += 2 * OPEN_SECONDS
        flash.begin(user("eve"))

    assert flash.is_healthy(user("dan"))


def test_no_connection_counts_for_every_tenant_and_model(flash, pro):
    fail(flash, *["ann"] * TRIP_AFTER, kind="unreachable")
    assert not pro.is_healthy(user("bob"))


def test_retries_run_out_for_one_tenant_and_calls_earn_them_back(flash):
    assert sum(flash.may_retry(user("ann")) for _ in range(99)) == module.RETRY_BUDGET
    assert flash.may_retry(user("bob"))
    for _ in range(11):
        flash.begin(user("ann"))
    assert sum(flash.may_retry(user("ann")) for _ in range(99)) == 2


def test_a_throttle_cools_a_key_for_one_model_and_an_empty_account_for_all(flash, pro, clock):
    flash.failed(user("ann"), 0, Failure("throttled", "", 20))
    flash.failed(user("ann"), 1, failures.from_response(PROVIDER, 402, {}, b"", b""))
    assert (flash.available_keys("ann"), pro.available_keys("bob")) == ([], [0])

    clock.now += 20
    assert flash.available_keys("ann") == [0]
    clock.now += module.REFUSED_COOLDOWN
    assert flash.available_keys("ann") == [0, 1]


def test_a_throttle_is_shared_once_two_tenants_draw_it_and_for_the_shorter_wait(flash, clock):
    flash.failed(user("ann"), 0, Failure("throttled", "", 2))
    assert flash.available_keys("cat") == [0, 1]
    flash.failed(user("bob"), 0, Failure("throttled", "", 300))
    assert flash.available_keys("cat") == [1]

    clock.now += 2
    assert (flash.available_keys("cat"), flash.available_keys("bob")) == ([0, 1], [1])


def test_a_slow_model_ranks_behind_until_its_timing_is_stale(flash, pro, clock):
    flash.succeeded(user("ann"), 0, 9)
    clock.now += module.TIMING_SECONDS - 1
    pro.succeeded(user("ann"), 0, 2)
    assert pro.latency("ann") < flash.latency("ann")

    clock.now += 1
    assert flash.latency("ann") < pro.latency("ann")


def test_a_new_tenant_gets_the_median_latency_which_one_tenant_cannot_move(flash):
    for _ in range(20):
        flash.succeeded(user("eve"), 0, 500)
    assert flash.latency("dan") == 0

    flash.succeeded(user("ann"), 0, 1)
    flash.succeeded(user("bob"), 0, 2)
    assert flash.latency("dan") == 2


def test_unpaid_calls_dwindle_to_one_in_two_minutes_despite_cheap_successes(flash, clock):
    by_day = [0, 0]
    for second in range(0, 2 * 86_400, 20):
        clock.now = 1_000 + second
        with suppress(Failure):
            flash.succeeded(user("eve"), flash.begin(user("eve")), 1)
            flash.settled(user("eve"), 1_000, paid=True)
            fail(flash, "eve", kind="timeout")
            flash.settled(user("eve"), NANO // 10, paid=False)
            by_day[second // 86_400] += 1

    assert by_day[0] < 750 and by_day[1] == 720


def test_paid_calls_and_a_shared_outage_leave_room_for_unpaid_ones(flash, clock):
    flash.settled(user("ann"), 100 * NANO, paid=True)
    flash.settled(user("ann"), 20 * NANO, paid=False)
    assert flash.is_healthy(user("ann"))

    fail(flash, "ann", "ann", "bob", "bob", "cat", kind="timeout")
    for _ in range(9):
        flash.settled(user("ann"), 100 * NANO, paid=False)
    clock.now += OPEN_SECONDS
    flash.settled(user("ann"), NANO // 2, paid=False)
    assert flash.is_healthy(user("ann"))


def test_grace_calls_come_back_after_a_quiet_time(flash, clock):
    for _ in range(2):
        for _ in range(unpaid.GRACE_CALLS + 1):
            assert flash.is_healthy(user("ann"))
            flash.settled(user("ann"), 50 * NANO, paid=False)
        assert not flash.is_healthy(user("ann"))
        clock.now += unpaid.QUIET_SECONDS + 1


def test_two_end_users_cannot_pause_their_service(flash):
    for name in ["eve", "mal"] * 20:
        flash.settled(Consumer("app", name), 50 * NANO, paid=False)
    assert flash.is_healthy(Consumer("app", "bob"))


def test_a_service_with_endless_names_is_bounded_and_evicts_no_tenant(flash, clock):
    for _ in range(unpaid.GRACE_CALLS + 1):
        flash.settled(user("ann"), NANO, paid=False)
    for number in range(module.MAX_END_USERS + module.MAX_TENANTS):
        flash.begin(Consumer("app", str(number)))
    assert not flash.is_healthy(user("ann"))

    calls = 0
    for second in range(3_600):
        clock.now += 1
        if flash.is_healthy(fresh := Consumer("app", f"new{second}")):
            flash.settled(fresh, NANO, paid=False)
            calls += 1
    assert 30 < calls < 50
