"""`/v1/me/usage` and `/v1/me/statements`. An answer of `light` costs the operator $0.00002."""

import asyncio
import re

import pytest

from gateway.core.errors import RequestError
from gateway.core.shares import Consumer
from gateway.handler import reports
from tests.harness.gateway import error_of


def usage(user, query="", headers=None):
    return user.request("GET", f"/v1/me/usage?{query}", headers=headers).raise_for_status().json()


def statement(user, headers=None):
    [first] = user.request("GET", "/v1/me/statements", headers=headers).json()["data"]
    return user.request("GET", f"/v1/me/statements/{first['start']}", headers=headers).json()


def costs(lines, name):
    return {line[name]: line["cost_usd"] for line in lines}


def test_usage_is_of_this_period_and_adds_up_once(gate, user):
    second = gate.key(user.name)
    user.chat(model="light", headers={"x-tallygate-tags": "a,b"})
    second.chat(model="standard")

    found = usage(user)
    assert found["since"] == user.me()["period"]["start"]
    assert costs(found["data"], "model") == {"light": "0.00002", "standard": "0.00008"}
    by_key = costs(usage(user, "by=key")["data"], "key")
    assert by_key == {user.key_id: "0.00002", second.key_id: "0.00008"}
    tagged = usage(user, "by=tag")
    assert costs(tagged["data"], "tag") == {None: "0.00008", "a": "0.00002", "b": "0.00002"}
    assert tagged["total"] == found["total"] == usage(user, "by=")["total"]
    assert (found["total"]["requests"], found["total"]["cost_usd"]) == (2, "0.0001")
    assert usage(user, "until=2020-01-01")["total"]["requests"] == 0
    pages = usage(user, "limit=1"), usage(user, "limit=1&after=1")
    assert [(page["data"], page["next"]) for page in pages] == [
        (found["data"][:1], 1),
        (found["data"][1:], None),
    ]


def test_a_team_sees_its_members_and_a_member_only_themselves(gate):
    team = gate.user(markup=3)
    bo, cy = (gate.user(markup=3, account={"parent": team.name}) for _ in range(2))
    for caller in (bo, cy, cy):
        caller.chat(model="light")

    both = {bo.name: "0.00006", cy.name: "0.00012"}
    assert usage(team)["data"] == []
    assert costs(usage(team, "members=true&by=user")["data"], "user") == both
    assert costs(statement(team)["by_member"], "user") == both
    for shown in (usage(bo, "members=true&by=user,plan,key"), statement(bo)):
        assert set(re.findall(r"user\d+", str(shown))) == {bo.name}
        assert set(re.findall(r"'(0\.\d+)'", str(shown))) == {"0.00006"}


def test_a_service_key_gets_the_end_user_that_it_names(gate):
    service = gate.user(key={"service": True})
    carol, nobody = ({"x-tallygate-user": name} for name in ("carol", "nobody"))
    service.chat(model="light", headers=carol)
    service.chat(model="standard")

    assert usage(service, "", carol)["total"]["cost_usd"] == "0.00002"
    assert statement(service, carol)["cost_usd"] == "0.00002"
    assert usage(service, "members=true", nobody)["data"] == []
    assert service.request("GET", "/v1/me/statements", headers=nobody).json()["data"] == []
    assert gate.admin("GET", f"/users/{service.name}:nobody").status_code == 404


def test_a_new_user_of_a_name_sees_nothing_of_the_old(gate, user):
    user.chat()
    gate.change("DELETE", f"/users/{user.name}")
    gate.change("PUT", f"/users/{user.name}", {"plan": user.name})
    again = gate.key(user.name)

    assert usage(again, "since=0&members=true")["data"] == []
    assert statement(again)["requests"] == 0


def test_a_bad_query_names_its_parameter(gate, user):
    for path, param in [
        ("usage?by=provider", "by"),
        ("usage?user=another", "user"),
        ("usage?since=yesterday", "since"),
        ("usage?members=perhaps", "members"),
        ("usage?after=99999999999999999999999", "after"),
        ("statements?limit=0", "limit"),
        ("statements/2027-01-01?after=%00", "after"),
    ]:
        refused = user.request("GET", f"/v1/me/{path}")
        assert (refused.status_code, refused.json()["error"]["param"]) == (400, param)
    assert error_of(user.request("GET", "/v1/me/statements/1999-01-01")) == (404, "not_found")
    assert error_of(gate.http.get("/v1/me/usage")) == (401, "invalid_api_key")
    assert (
        usage(user, "until=0")["data"]
        == usage(user, "until=9999-12-31&since=9999-01-01")["data"]
        == []
    )


def test_one_users_reports_are_bounded_and_hold_another_up_by_one():
    queue, order = reports.ReportQueue(), []

    async def report(name):
        async with queue.turn(Consumer(name, name)):
            await asyncio.sleep(0)
            order.append(name)

    async def crowd():
        names = ["ann"] * reports.MAX_WAITING + ["bo"]
        waiting = [asyncio.create_task(report(name)) for name in names]
        await asyncio.sleep(0)
        with pytest.raises(RequestError, match="being made already"):
            await report("ann")
        await asyncio.gather(*waiting)
        await report("ann")

    asyncio.run(crowd())
    assert order.index("bo") == 1


def test_a_short_report_does_not_wait_for_a_long_one():
    async def both():
        queue = reports.ReportQueue()
        async with (
            queue.turn(Consumer("org", "org"), is_long=True),
            queue.turn(Consumer("bo", "bo")),
        ):
            return True

    assert asyncio.run(both())
