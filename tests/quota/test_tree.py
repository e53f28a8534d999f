"""Accounts in a tree, as operators and clients meet them."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.gateway import error_of, eventually
from tests.harness.provider import answer, usage


def requests(count, window="month", **more):
    return {"window": window, "requests": count} | more


def under(parent, *limits, **account):
    return parent.gateway.user(account={"parent": parent.name, "limits": list(limits)} | account)


def statuses(caller, count, **more):
    return [caller.chat(model="light", **more).status_code for _ in range(count)]


def spent(user):
    return [(limit["account"], limit["spent"]) for limit in user.me()["limits"]]


def message_of(response):
    return response.json()["error"]["message"]


def test_a_request_must_fit_its_key_its_user_and_each_ancestor(gate):
    org = gate.user(requests(4))
    team = under(org, requests(3))
    li = under(team, requests(2))
    laptop = gate.key(li.name, limits=[requests(1)])

    for caller, whose in [
        (laptop, f"1 request per month of the key `{laptop.key_id}` of `{li.name}`"),
        (li, f"2 requests per month of `{li.name}`"),
        (under(team), f"3 requests per month of `{team.name}`"),
        (under(org), f"4 requests per month of `{org.name}`"),
    ]:
        assert statuses(caller, 1) == [200]
        assert error_of(refused := caller.chat()) == (429, "insufficient_quota")
        assert whose in message_of(refused)

    assert spent(laptop) == [(li.name, 1), (li.name, 2), (team.name, 3), (org.name, 4)]
    assert [limit["key_id"] for limit in laptop.me()["limits"]] == [laptop.key_id, None, None, None]


def test_spend_stays_with_the_ancestors_of_its_time(gate):
    old, new = gate.user(requests(9)), gate.user(requests(9))
    team = under(old)
    li = under(team, requests(9))
    statuses(li, 2)
    gate.change("PATCH", f"/users/{team.name}", {"parent": new.name})
    statuses(li, 1)
    assert spent(li) == [(li.name, 3), (new.name, 1)]

    gate.change("DELETE", f"/users/{li.name}")
    assert spent(old) + spent(new) == [(old.name, 2), (new.name, 1)]


def test_a_limit_that_is_added_later_counts_the_earlier_spend(gate):
    team = gate.user()
    li = under(team)
    statuses(li, 2)
    li.chat(model="flagship")

    limits = [
        requests(3, "period"),
        requests(5, "hour", tier="light"),
        requests(5, models=["flagship"]),
    ]
    gate.change("PATCH", f"/users/{team.name}", {"limits": limits})

    assert [count for _, count in spent(li)] == [3, 2, 1]
    assert statuses(li, 1) == [429]


def test_an_end_user_pays_along_a_parent_an_owner_and_the_owners_owner(gate):
    reseller, team = gate.user(requests(9)), gate.user(requests(9))
    app = f"{reseller.name}:app"
    gate.change("PUT", f"/users/{app}", {"plan": reseller.name})
    service = gate.key(app, service=True, limits=[requests(2)])
    gate.change("PATCH", f"/users/{app}", {"owner": reseller.name})
    carol = {"x-tallygate-user": "carol"}
    assert statuses(service, 1, headers=carol) == [200]
    gate.change("PATCH", f"/users/{app}:carol", {"parent": team.name})

    assert statuses(service, 2, headers=carol) == [200, 429]
    shown = service.request("GET", "/v1/me", headers=carol).json()["limits"]
    assert [(limit["account"], limit["spent"]) for limit in shown] == [
        (app, 2),
        (f"{app}:carol", 2),
        (team.name, 1),
        (app, 2),
        (reseller.name, 2),
    ]
    gate.change("DELETE", f"/users/{app}:carol")


def test_disabling_stops_all_below_and_deletes_nothing(gate):
    org = gate.user(requests(9))
    li = under(under(org))
    service = gate.key(li.name, service=True)
    statuses(li, 1)

    gate.change("PATCH", f"/users/{org.name}", {"disabled": True})
    refused = [org.chat(), li.chat(), service.chat(user="carol"), li.request("GET", "/v1/models")]
    assert {error_of(each) for each in refused} == {(403, "user_disabled")}
    assert all(repr(org.name) in message_of(each) for each in refused)
    assert gate.get(f"/users/{li.name}/quota")["limits"][0]["spent"] == 1

    gate.change("PATCH", f"/users/{org.name}", {"disabled": False})
    assert statuses(li, 1) == statuses(service, 1, user="carol") == [200]
    gate.change("PATCH", f"/users/{li.name}:carol", {"disabled": True})
    assert (statuses(service, 1, user="carol"), statuses(service, 1, user="bo")) == ([403], [200])


def test_a_change_that_would_break_the_tree_is_refused(gate):
    chain = [gate.user()]
    for _ in range(3):
        chain.append(under(chain[-1]))
    top, second, _, last = (user.name for user in chain)
    other = gate.user().name

    for name, parent, cause in [
        (other, last, "more than 4 levels"),
        (top, other, "more than 4 levels"),
        (top, second, "a cycle"),
        (other, other, "a cycle"),
        (other, "nobody", "there is no user named 'nobody'"),
        (other, "", "at least 1"),
    ]:
        response = gate.admin("PATCH", f"/users/{name}", {"parent": parent})
        assert (response.status_code, cause in message_of(response)) == (400, True), response.text
    refused = gate.admin("DELETE", f"/users/{top}")
    assert (refused.status_code, second in message_of(refused)) == (409, True)


def test_a_refusal_gives_the_true_amount_and_the_latest_reset(gate, provider):
    gate.change("PATCH", "/models/flagship", {"price": {"input": 0, "cached_input": 0}})
    provider.always(answer(counts=usage(10, 1_000)))
    user = gate.user({"window": "day", "usd": 0}, {"window": "total", "usd": 0.1})
    gate.change("POST", f"/users/{user.name}/credits", {"id": "a", "usd": 0.05, "window": "day"})
    assert user.chat(model="flagship").status_code == 200
    assert message_of(user.chat(model="flagship")).endswith("$0.1 used. It does not reset.")

    gate.change("POST", f"/users/{user.name}/credits", {"id": "b", "usd": 1})
    resets_at = user.me()["limits"][0]["resets_at"][:19] + "Z"
    assert message_of(user.chat(model="flagship")) == (
        f"The limit of $0.05 per day of `{user.name}` leaves no room for this, with $0.1 used. "
        f"It resets at {resets_at}."
    )


def test_a_downgrade_names_the_account_and_a_refusal_says_why_there_was_none(gate):
    team = gate.user(requests(0, then="downgrade"))
    li = under(team)
    resets_at = li.me()["limits"][0]["resets_at"][:19] + "Z"

    assert li.chat(model="flagship").headers["x-tallygate-reason"] == (
        f"downgraded at the limit of 0 requests per month of `{team.name}`, until {resets_at}"
    )
    never = li.chat(model="flagship", headers={"x-tallygate-downgrade": "never"})
    assert "`x-tallygate-downgrade: never` rules out" in message_of(never)
    narrow = gate.key(li.name, models=["flagship"])
    assert "no model to downgrade to" in message_of(narrow.chat(model="flagship"))


def test_an_ancestors_rate_limit_is_in_the_headers(gate):
    li = under(gate.user(account={"limits": [requests(50, "minute")]}))
    assert li.chat().headers["x-ratelimit-limit-requests"] == "50"


def test_alerts_name_the_ancestor_or_the_key(gate, provider):
    gate.change("PUT", "/webhooks/of-teams", {"url": f"{provider.url}/hook", "secret": "s" * 32})
    team = gate.user(account={"limits": [requests(1, "period", tier="light")]})
    laptop = gate.key(under(team).name, limits=[requests(1)])
    statuses(laptop, 1)

    def alerts():
        data = [each["data"] for each in gate.get("/deliveries")["data"]]
        return {(d["user"], d["key_id"], d["tier"]) for d in data if d["user"] in names}

    names = team.name, laptop.name
    eventually(lambda: alerts() == {(team.name, None, "light"), (laptop.name, laptop.key_id, None)})


@pytest.mark.parametrize("shared", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_many_members_at_once_do_not_pass_the_teams_limits(request, provider, shared):
    nodes = request.getfixturevalue("cluster") if shared else [request.getfixturevalue("gate")]
    provider.always(answer(wait=0.2))
    team = nodes[0].user(
        requests(30, "period"), requests(7, "day", tier="flagship", then="downgrade")
    )
    members = [under(team) for _ in range(6)]
    for at, member in enumerate(members):
        member.gateway = nodes[at % len(nodes)]

    with ThreadPoolExecutor(60) as pool:
        answers = list(pool.map(lambda at: members[at % 6].chat(model="flagship"), range(60)))

    served = Counter(each.json().get("model") for each in answers)
    assert served == {"flagship": 7, "standard": 23, None: 30}
    assert spent(team) == [(team.name, 30), (team.name, 7)]
    if shared:
        request.getfixturevalue("redis").send("FLUSHALL")
        eventually(lambda: team.me().get("limits"))
        assert spent(team) == [(team.name, 30), (team.name, 7)]
