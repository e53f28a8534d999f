"""Billing periods from each user's anchor."""

import random
import signal
from datetime import UTC, date, datetime, timedelta

import pytest

from gateway.core.periods import Calendar
from tests.harness.clock import Clock
from tests.harness.gateway import MODELS


def moment(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


@pytest.mark.parametrize("zone", ["UTC", "America/Santiago", "Pacific/Kiritimati", "Europe/Paris"])
def test_periods_follow_one_another_and_return_to_the_anchors_day(zone):
    calendar, chance = Calendar(zone), random.Random(1)
    for day in range(1, 32):
        anchor, start = date(2028, 1, day), calendar.midnight(date(2027, 1, day))
        for _ in range(26):
            period = calendar.billing_period(anchor, start)
            first = date.fromisoformat(period.first_day)
            assert period.start == start
            assert first.day == day or (first.day < day and (first + timedelta(1)).day == 1)
            assert 27.9 <= (period.end - start) / 86_400 <= 31.1
            for within in (chance.randrange(start, period.end), period.end - 1):
                assert calendar.billing_period(anchor, within) == period
            start = period.end


@pytest.mark.parametrize("shared", [False, True])
def test_a_subscription_through_a_short_month_an_upgrade_and_a_crash(
    request, start, tmp_path, shared
):
    clock = Clock(tmp_path / "clock")
    clock.set(moment("2031-01-31T23:30"))
    stores = request.getfixturevalue("environment") if shared else {}
    gateway = start(MODELS, **clock.environment, **stores)
    acme = gateway.user({"window": "period", "requests": 2})

    def call(when, user):
        """The status, and then the period's count and the day on which it resets."""
        clock.set(moment(when))
        status = user.chat(model="light").status_code
        [limit] = user.me()["limits"]
        return status, limit["spent"], limit["resets_at"][:10]

    assert call("2031-01-31T23:59", acme) == (200, 1, "2031-02-28")
    clock.set(moment("2031-02-10T12:00"))
    li = gateway.user(account={"parent": acme.name})
    assert li.me()["period"] == {
        "start": "2031-01-31T00:00:00.000000Z",
        "end": "2031-02-28T00:00:00.000000Z",
    }
    assert call("2031-02-10T12:00", li) == (200, 2, "2031-02-28")
    assert call("2031-02-27T23:59", li) == (429, 2, "2031-02-28")
    assert call("2031-02-28T00:00", li) == (200, 1, "2031-03-31")

    gateway.change("PUT", "/plans/pro", {"limits": [{"window": "period", "requests": 3}]})
    gateway.change("PUT", f"/users/{acme.name}", {"plan": "pro"})
    assert call("2031-03-05T10:00", li) == (200, 2, "2031-03-31")
    gateway.restart(signal.SIGKILL)
    assert call("2031-03-20T10:00", li) == (200, 3, "2031-03-31")

    gateway.change("PATCH", f"/users/{acme.name}", {"anchor": "2031-03-03"})
    gateway.change("PUT", f"/users/{acme.name}", {"plan": "pro"})
    assert call("2031-03-20T10:00", li) == (200, 3, "2031-04-03")
    assert call("2031-03-21T10:00", li) == (429, 3, "2031-04-03")


def test_a_new_time_zone_moves_midnight_and_keeps_the_anchor_and_the_spend(start, tmp_path):
    clock = Clock(tmp_path / "clock")
    clock.set(moment("2031-05-09T20:00"))
    gateway = start(f'timezone = "Asia/Tokyo"\n{MODELS}', **clock.environment)
    user = gateway.user({"window": "period", "requests": 5})
    user.chat()
    assert user.me()["period"]["start"] == "2031-05-09T15:00:00.000000Z"

    clock.set(moment("2031-05-12T20:00"))
    gateway.write_config(f'timezone = "America/Los_Angeles"\n{MODELS}')
    gateway.restart()

    [limit] = user.me()["limits"]
    assert (limit["spent"], limit["resets_at"]) == (1, "2031-06-10T07:00:00.000000Z")


def test_a_credit_lasts_until_the_period_ends(gate):
    user = gate.user(account={"anchor": "2020-01-17", "limits": [{"window": "period", "usd": 1}]})
    credit = gate.change("POST", f"/users/{user.name}/credits", {"id": "a", "usd": 2})

    [limit] = user.me()["limits"]
    assert (credit["window"], limit["limit"]) == ("period", "3")
    assert credit["expires_at"] == limit["resets_at"]
    assert limit["resets_at"].endswith("-17T00:00:00.000000Z")


@pytest.mark.parametrize(
    "anchor", [31, "31", "2027-02-30", "2027-01-31T09:00:00Z", 1801353600, True]
)
def test_an_anchor_must_be_a_date(gate, user, anchor):
    refused = gate.admin("PATCH", f"/users/{user.name}", {"anchor": anchor})
    assert (refused.status_code, "anchor" in refused.text) == (400, True)
