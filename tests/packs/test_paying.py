import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.harness.gateway import error_of, eventually
from tests.harness.packs import buy, call, filling, packs_of, spent_of, void
from tests.harness.provider import status

NO_QUOTA = (429, "insufficient_quota")
NOTHING = {"window": "total", "usd": 0}


def served(user, *arguments, **more):
    response = call(user, *arguments, **more)
    assert response.status_code == 200, response.text
    return response


@contextmanager
def running(user, provider):
    """A call of $0.001 that ends after the block."""
    go_on = threading.Event()
    provider.next(filling(go_on))
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(served, user)
        try:
            eventually(lambda: provider.running or answer.done())
            yield
        finally:
            go_on.set()
        answer.result()


def test_old_spend_does_not_eat_a_new_pack(shop):
    user = shop.user({"window": "month", "usd": 1})
    served(user, 700)
    shop.change("PUT", f"/plans/{user.name}", {"limits": [NOTHING]})
    assert error_of(call(user)) == NO_QUOTA

    assert buy(user, "top-up", usd=0.005)["remaining"] == "0.005"

    assert served(user, 200).headers["x-tallygate-quota-remaining-usd"] == "0.003"
    assert [(pack["id"], pack["remaining"]) for pack in user.me()["packs"]] == [("top-up", "0.003")]
    served(user, 300)
    assert error_of(refused := call(user)) == NO_QUOTA
    assert "with $0.007 used" in refused.text and "packs have $0 left" in refused.text
    assert packs_of(user, "status") == {"top-up": "used_up"}


def test_the_plan_and_several_packs_share_a_call_and_the_soonest_to_expire_pays_first(shop):
    user = shop.user({"window": "period", "usd": "0.000400001"})
    buy(user, "lasting", usd=1)
    buy(user, "late", usd="0.0002", expires_at="2999-01-01")
    buy(user, "soon", usd="0.000100002", expires_at="2998-01-01")

    served(user)

    assert packs_of(user) == {"lasting": "0.999700003", "late": "0", "soon": "0"}
    assert spent_of(user) == ["0.000400001"]


def test_a_dollar_past_several_limits_is_paid_once_and_uses_up_none_of_them(shop):
    limits = [("day", 0.001), ("week", 0.0015), ("month", 0.005), ("hour", 1)]
    user = shop.user(*({"window": window, "usd": usd} for window, usd in limits))
    buy(user, "p", usd=0.01)

    for _ in range(3):
        served(user, 200)

    assert packs_of(user) == {"p": "0.005"}
    assert spent_of(user) == ["0.001", "0.001", "0.001", "0.006"]
    void(user, "p")
    shop.change("PUT", f"/plans/{user.name}", {"limits": [{"window": "month", "usd": 0.005}]})
    served(user, 400)
    assert error_of(call(user)) == NO_QUOTA


def test_no_pack_pays_past_a_short_limit_a_count_of_requests_or_a_keys_limit(shop):
    for user in (
        shop.user({"window": "hour", "usd": 0}),
        shop.user({"window": "trace", "usd": 0}),
        shop.user({"window": "day", "requests": 0}),
        shop.user(NOTHING, key={"limits": [{"window": "day", "usd": 0}]}),
    ):
        buy(user, "p", usd=1)
        assert error_of(call(user)) == NO_QUOTA


def test_each_unit_has_its_own_packs(shop):
    user = shop.user({"window": "day", "tokens": 0}, account={"limits": [NOTHING]})
    buy(user, "dollars", usd=1)
    assert error_of(call(user)) == NO_QUOTA
    buy(user, "tokens", tokens=500)

    served(user)

    assert packs_of(user) == {"dollars": "0.999", "tokens": "390"}


def test_a_pack_pays_before_a_downgrade_but_not_for_what_the_plan_gives_anyway(shop):
    user = shop.user({"window": "month", "usd": 0.01, "then": "downgrade"})
    buy(user, "p", usd=0.02)

    models = [served(user, model=name).json()["model"] for name in ("best", "best", "small")]
    assert (models, packs_of(user)) == (["best", "best", "small"], {"p": "0.01"})

    assert served(user, model="best").json()["model"] == "best"
    assert served(user, model="best").headers["x-tallygate-downgraded-from"] == "best"
    assert packs_of(user) == {"p": "0"}


def test_limits_on_different_models_share_a_pack_and_do_not_both_count_on_it(shop, provider):
    user = shop.user(
        {"window": "day", "usd": 0, "models": ["even"]},
        {"window": "day", "usd": 0, "tier": "light"},
    )
    buy(user, "p", usd=0.002)
    served(user, model="best")
    served(user, model="small")
    assert packs_of(user) == {"p": "0.001"}

    with running(user, provider):
        assert error_of(call(user, model="small")) == (429, "rate_limit_exceeded")

    assert (packs_of(user), spent_of(user)) == ({"p": "0"}, ["0", "0"])


def test_calls_on_other_models_hold_none_of_a_limits_own_room(shop, provider):
    user = shop.user({"window": "day", "usd": 0.001, "tier": "light"})
    buy(user, "crumb", usd=0.000001)
    with running(user, provider):
        served(user, model="small")
    assert packs_of(user) == {"crumb": "0.000001"}


def test_a_teams_pack_pays_for_its_members_within_their_own_limits(shop):
    team = shop.user({"window": "period", "usd": 0.001})
    member = shop.user({"window": "period", "usd": 0.003}, account={"parent": team.name})
    buy(team, "shared", usd=0.01)

    served(member, 300)

    assert member.name in call(member).json()["error"]["message"]
    assert (packs_of(team), spent_of(member)) == ({"shared": "0.008"}, ["0.003", "0.001"])
    assert [(pack["user"], pack["remaining"]) for pack in member.me()["packs"]] == [
        (team.name, "0.008")
    ]


def test_a_members_pack_lifts_no_limit_above_and_two_levels_do_not_pay_twice(shop):
    team = shop.user({"window": "total", "usd": 0.001})
    member = shop.user(NOTHING, account={"parent": team.name})
    buy(member, "own", usd=0.01)
    served(member)
    assert team.name in call(member).json()["error"]["message"]

    buy(team, "shared", usd=0.002)
    served(member)

    assert (packs_of(member), packs_of(team)) == ({"own": "0.008"}, {"shared": "0.002"})
    served(team, 200)
    assert packs_of(team) == {"shared": "0"}


def test_a_running_call_is_paid_by_the_packs_that_were_live_when_it_began(shop, provider):
    user = shop.user(NOTHING)
    buy(user, "old", usd=0.005)

    with running(user, provider):
        assert void(user, "old")["forfeited"] == "0.005"
        assert error_of(call(user)) == NO_QUOTA
        buy(user, "new", usd=0.001, expires_at="2999-01-01")

    assert packs_of(user, "used") == {"old": "0.001", "new": "0"}
    served(user)
    assert packs_of(user, "forfeited") == {"old": "0.004", "new": "0"}
    assert (packs_of(user), spent_of(user)) == ({"old": "0", "new": "0"}, ["0"])


def test_an_answer_is_capped_at_what_the_plan_and_the_packs_can_pay(shop, provider):
    user = shop.user({"window": "total", "usd": 0.0002})
    buy(user, "p", usd=0.0005)
    assert "output_capped" in served(user).headers["x-tallygate-warning"]
    assert (provider.last["max_tokens"], packs_of(user)) == (70, {"p": "0"})


def test_a_user_who_is_made_again_has_no_packs_and_may_use_their_ids(shop, provider):
    user = shop.user(NOTHING)
    buy(user, "p", usd=0.005)
    served(user)

    with running(user, provider):
        shop.change("DELETE", f"/users/{user.name}")
        shop.change("PUT", f"/users/{user.name}", {"plan": user.name})
        again = shop.key(user.name)
        assert packs_of(again) == {}
        assert buy(again, "p", usd=0.002)["new"]

    assert packs_of(again) == {"p": "0.002"}
    served(again, 200)
    assert error_of(call(again)) == NO_QUOTA


def test_a_large_request_is_admitted_on_a_pack(shop):
    user = shop.user(NOTHING)
    buy(user, "p", usd=1)
    assert user.chat("word " * 100_000, "even", max_tokens=100).status_code == 200


def test_alerts_count_the_plans_part_and_each_new_pack_can_run_out(shop, provider):
    shop.change("PUT", "/webhooks/hook", {"url": f"{provider.url}/hook", "secret": "s"})
    provider.always(status(200))
    provider.always(filling(), model="even")
    user = shop.user({"window": "day", "usd": 0.001}, {"window": "month", "usd": 0.004})
    for id in "ab":
        buy(user, id, usd=0.002)
        served(user, 300)
        assert error_of(call(user)) == NO_QUOTA

    sent = shop.get("/deliveries", user=user.name)["data"]
    shop.change("DELETE", "/webhooks/hook")
    assert sorted(
        (each["type"], each["data"]["window"], each["data"]["spent"]) for each in sent
    ) == [
        ("limit.blocked", "day", "0.001"),
        ("limit.blocked", "day", "0.001"),
        ("limit.near", "day", "0.001"),
    ]
