"""Teams, a user's page, packs, statements, a key's limits and exchange rates."""

import csv
from datetime import datetime

import pytest

from tests.console.tab import MARKUP
from tests.console.team import add_team, card, rows
from tests.harness.gateway import eventually
from tests.harness.packs import add_models, buy, call, filling, packs_of

pytestmark = pytest.mark.slow


def test_a_team_is_followed_from_the_tree_to_its_statement(tab, gate):
    team, ann, bo = add_team(gate)
    gate.change("PUT", f"/users/{bo.name}-intern", {"plan": bo.name, "parent": bo.name})
    tab.show("users?view=tree")
    top = tab.page.get_by_role("listitem").filter(has_text=team.name)
    top.get_by_role("button", name="2 members").click()
    top.get_by_role("button", name="1 member").press("Enter")
    tab.press(f"{bo.name}-intern", "link")
    tab.sees(f"Of {team.name}", within="Limits")
    tab.page.go_back()
    tab.page.get_by_role("list", name=f"Under {bo.name}").wait_for()

    tab.press(team.name, "link")

    spenders = card(tab, "Who spent most").locator(".line")
    spenders.first.wait_for()
    assert spenders.all_text_contents() == [f"{ann.name}$0.04", f"{bo.name}$0.001"]
    assert card(tab, "Dearest models").locator(".line").first.text_content() == "best$0.04"
    tab.sees("$0.00 left, and $0.989 in packs", within="Limits")
    assert "is used up" not in tab.front.inner_text()
    card(tab, "Statements").get_by_role("link").click()
    assert rows(tab, "By member") == [
        [ann.name, "1", "410", "$0.03", "$0.01", "$0.04"],
        [bo.name, "1", "110", "$0.00", "$0.001", "$0.001"],
    ]
    assert rows(tab, "By tag")[0][0] == MARKUP
    assert rows(tab, "By pack") == [["pay_team", "$0.011", "0"]]
    with tab.page.expect_download() as saved:
        tab.press("Export CSV")
    total, *_ = csv.DictReader(saved.value.path().read_text("utf-8-sig").splitlines())
    assert (total["user"], total["cost_usd"]) == (team.name, "0.041")


@pytest.mark.parametrize("holder", ["team", "key"])
def test_a_refused_users_page_names_the_limit_though_it_is_not_their_own(tab, gate, holder):
    once = {"window": "total", "requests": 1}
    team = gate.user(*[once] * (holder == "team"))
    key = {"limits": [once] * (holder == "key")}
    user = gate.user({"window": "month", "usd": 5}, account={"parent": team.name}, key=key)
    assert [user.chat().status_code for _ in range(2)] == [200, 429]
    eventually(lambda: gate.get("/requests", user=user.name, status="refused")["data"])

    tab.show(f"users/{user.name}")

    whose = team.name if holder == "team" else f"the key {user.key_id}"
    tab.sees(f"The limit of 1 request in total of {whose} is used up.")
    [red] = card(tab, "Limits").locator(".quota:has(.meter.bad)").all_inner_texts()
    assert f"Of {whose}" in red and "never resets" in red


def test_a_limit_with_too_little_room_is_red_until_it_is_raised(tab, gate):
    user = gate.user({"window": "month", "tokens": 500}, {"window": "month", "usd": 5})
    assert user.chat("word " * 2_000).status_code == 429
    eventually(lambda: gate.get("/requests", user=user.name, status="refused")["data"])
    reset = datetime.fromisoformat(user.me()["limits"][0]["resets_at"])
    red = card(tab, "Limits").locator(".quota:has(.meter.bad)")

    tab.show(f"users/{user.name}")

    [text] = red.all_inner_texts()
    assert "0 of 500 tokens" in text and "It refused a request" in text
    assert f"resets {reset:%b} 1, 00:00" in text
    gate.change("PATCH", f"/plans/{user.name}", {"limits": [{"window": "month", "tokens": 9_000}]})
    tab.show(f"users/{user.name}")
    assert red.count() == 0


def test_a_member_is_added_with_every_setting_and_stopped_with_the_team(tab, gate, user):
    name = f"{user.name}-li"
    tab.show(f"users/{user.name}")
    tab.open("Add member")
    tab.press("Add limit")
    tab.press("Add field")
    tab.enter({"Name": name, "Plan": user.name, "Billing anchor": "2020-01-31", "Amount": "5"})
    tab.enter({"Window": "period", "Field": "stripe", "Value": MARKUP})
    tab.save()

    made = gate.get(f"/users/{name}")
    assert (made["parent"], made["anchor"]) == (user.name, "2020-01-31")
    assert made["metadata"] == {"stripe": MARKUP}
    assert [(each["window"], each["usd"]) for each in made["limits"]] == [("period", 5)]
    tab.sees(name, within="Members")
    tab.open("Edit")
    tab.enter({"Parent": name})
    tab.press("Save")
    label, said = tab.error()
    assert label == "Parent" and "cycle" in said
    tab.enter({"Parent": ""})
    tab.field("Disabled").check()
    tab.save()
    assert tab.writes[-1] == {"disabled": True}
    tab.show(f"users/{name}")
    tab.sees(f"{user.name}, above this user, is disabled")
    tab.sees(MARKUP, within="Account")


def test_a_pack_is_flagged_added_and_voided(tab, gate):
    add_models(gate)
    gate.provider.always(filling())
    user = gate.user({"window": "total", "usd": 0})
    buy(user, "old", usd=1, expires_at="2020-01-01")
    tab.show(f"users/{user.name}")
    tab.sees("refused until a pack is added")
    tab.open("Add pack")
    tab.enter({"Or tokens": "1000", "Payment id": "pay_1", "Note": MARKUP})
    tab.press("Save")
    tab.sees("has no token limit")
    assert list(packs_of(user)) == ["old"]
    tab.enter({"Or tokens": "", "Dollars": "2.50"})
    tab.save()
    call(user).raise_for_status()

    tab.show(f"users/{user.name}")

    live, old = rows(tab, "Packs")
    assert live[:2] + live[4:] == ["pay_1", MARKUP, "live", "$2.50", "$0.001", "$2.499", "Void"]
    assert old[4].startswith("expired") and old[-2:] == ["$0.00", ""]
    tab.open("Void")
    tab.sees("now $2.499")
    tab.press("Void pack")
    tab.sees("$2.499 unused", within="Packs")
    assert call(user).status_code == 429


def test_a_keys_limit_is_set_without_erasing_anothers_change(tab, gate, user):
    tab.show(f"users/{user.name}")
    tab.open("Change")
    tab.press("Add limit")
    tab.enter({"Amount": "1", "Unit": "requests", "Window": "total"})
    gate.change("PATCH", f"/keys/{user.key_id}", {"label": "theirs"})
    tab.press("Save")
    tab.sees("someone else changed this")

    tab.save()

    tab.sees(f"Of the key {user.key_id}", within="Limits")
    tab.sees("theirs", within="Keys")
    assert [user.chat().status_code for _ in range(2)] == [200, 429]


def test_an_exchange_rate_is_added_shown_in_limits_and_kept_while_in_use(tab, gate):
    tab.show("plans")
    tab.open("Add rate")
    tab.enter({"Currency": "sek", "A dollar buys": "0"})
    tab.press("Save")
    assert tab.error()[0] == "A dollar buys"
    tab.enter({"A dollar buys": "10"})
    tab.save()
    user = gate.user({"window": "period", "amount": 100}, currency="SEK")
    rate = tab.page.get_by_role("row").filter(has_text="SEK").last
    rate.get_by_role("button", name="Edit").click()
    tab.enter({"A dollar buys": "12.5"})
    tab.save()
    assert user.me()["limits"][0]["limit"] == "8"

    rate.get_by_role("button", name="Delete").click()
    tab.press("Delete rate")

    tab.sees(f"still used by plans.{user.name}")
    tab.show(f"users/{user.name}")
    tab.sees("0.00 SEK of 100.00 SEK", within="Limits")
    gate.change("PATCH", f"/plans/{user.name}", {"currency": None, "limits": []})
    gate.change("DELETE", "/exchange-rates/SEK")


def test_a_viewer_sees_a_team_and_is_offered_no_change(blank_tab, gate):
    team, *_ = add_team(gate)
    key = gate.change("POST", "/admin-keys", {"name": "Vi", "role": "viewer"})["key"]
    tab = blank_tab.visit(gate, width=360).sign_in(key)
    tab.sees("Sign out")

    tab.show(f"users/{team.name}")

    tab.sees("pay_team", within="Packs")
    offered = tab.page.locator("main button:visible").all_inner_texts()
    assert offered == ["View settings", "Export CSV"]
    assert tab.page.evaluate("document.documentElement.scrollWidth") == 360
