"""The portal, where a customer signs in with their own key."""

from datetime import datetime

import pytest

from tests.console.tab import MARKUP
from tests.console.team import add_team, card, rows
from tests.harness.gateway import ADMIN_KEY, Gateway
from tests.harness.packs import add_models, buy, call, filling, void

pytestmark = pytest.mark.slow


def enter(tab, user, width=1280):
    tab.visit(user.gateway, width, "/portal").sign_in(user.key, "API key").sees("This period")
    return tab


def test_a_member_sees_their_own_figures_and_nothing_of_others_or_of_costs(blank_tab, gate):
    team, ann, bo = add_team(gate, markup="1.25")
    buy(ann, "pay_ann", usd=3, note="the operator's note")
    void(ann, "pay_ann")
    asked, seen = [], []
    blank_tab.page.on("request", note := lambda request: asked.append(request.url))

    tab = enter(blank_tab, ann, width=360)

    own, shared = card(tab, "Limits").locator(".quota").all_inner_texts()
    assert "Your account" in own and "$4.95 left" in own
    assert f"Shared with {team.name}" in shared and "$0.00 left, and $0.979 in packs" in shared
    assert [(row[0], row[-1]) for row in rows(tab, "Packs")] == [("pay_ann", "$0.00")]
    start = ann.me()["period"]["start"][:10]
    for address, table, name in (
        ("usage", "Usage by model", "best"),
        ("usage?by=tag", "Usage by tag", MARKUP),
        ("usage?by=user", "Usage by member", ann.name),
        (f"statements/{start}", "By model", "best"),
    ):
        tab.show(address)
        [row] = rows(tab, table)
        assert row[0] == name and "$0.05" in row
    for address in ("overview", "usage?by=key", "statements", f"statements/{start}", "keys"):
        tab.show(address)
        seen.append(tab.page.content())
        assert tab.page.evaluate("document.documentElement.scrollWidth") == 360, address
    tab.page.remove_listener("request", note)

    tab.sees("Your plan does not let you manage keys")
    assert tab.page.get_by_role("link", name="Keys").count() == 0
    for hidden in (bo.name, bo.key_id, "pay_team", "operator's note", "$0.04", "1.25"):
        assert hidden not in "".join(seen)
    assert all(url.removeprefix(gate.url).startswith(("/portal", "/v1/me")) for url in asked)


def test_a_team_sees_what_each_member_spent(blank_tab, gate):
    team, ann, bo = add_team(gate)
    tab = enter(blank_tab, team)
    assert rows(tab, "Packs")[0][-1] == "$0.989"

    tab.go("Usage")
    tab.front.get_by_text("Member", exact=True).click()

    spent = [row[:2] for row in rows(tab, "Usage by member")]
    assert spent == [[ann.name, "$0.04"], [bo.name, "$0.001"]]
    tab.page.wait_for_url("**/usage?by=user")


def test_a_used_up_limit_says_when_it_resets_in_the_gateways_zone(blank_tab, tmp_path, provider):
    gateway = Gateway(tmp_path, provider, 'timezone = "America/Los_Angeles"')
    try:
        gateway.reset()
        user = gateway.user({"window": "month", "requests": 1})
        user.chat().raise_for_status()
        reset = datetime.fromisoformat(user.me()["limits"][0]["resets_at"])

        enter(blank_tab, user).sees(f"Requests are refused until {reset:%b} 1, 00:00.")
    finally:
        gateway.stop()


def test_keys_are_made_no_wider_than_the_maker_and_revoked(blank_tab, gate):
    add_models(gate)
    gate.provider.always(filling())
    user = gate.user(self_service=True, key={"models": ["even", "small"]})
    tab = enter(blank_tab, user)
    tab.go("Keys")
    tab.open("Make a key")
    tab.enter({"Label": MARKUP, "Only for": "best"})
    tab.press("Save")
    assert tab.error()[0] == "Only for"
    tab.enter({"Only for": "even", "Spending limit": "one"})
    tab.press("Save")
    tab.page.locator("[aria-invalid]:focus").wait_for()
    assert tab.error()[0] == "Spending limit"
    tab.enter({"Spending limit": "0.001"})
    tab.save()
    headers = {"authorization": f"Bearer {tab.field('The new key').input_value()}"}
    tab.press("Done")
    tab.sees("$0.001 per month, then block")
    assert [call(user, headers=headers).status_code for _ in range(2)] == [200, 429]

    tab.page.get_by_role("row").filter(has_text=MARKUP).get_by_role("button").click()
    tab.press("Revoke key")

    tab.sees("revoked")
    assert call(user, headers=headers).status_code == 401
    tab.open("Revoke")
    tab.sees("You signed in with it")
    tab.press("Revoke key")
    tab.sees("You revoked the key that you signed in with.")


def test_only_a_working_key_signs_in_and_only_this_tab_holds_it(blank_tab, gate, user):
    tab = blank_tab.visit(gate, path="/portal")
    for wrong in (ADMIN_KEY, "clé 🔑"):
        assert tab.sign_in(wrong, "API key").error() == ("API key", "This API key is not valid.")
    tab.sign_in(user.key, "API key").go("Statements")
    assert user.key not in str(tab.page.context.storage_state()) + tab.page.url

    gate.change("PATCH", f"/users/{user.name}", {"disabled": True})
    tab.page.reload()

    tab.sees("Sign in to your account")
    tab.sees(f"The account '{user.name}' is disabled.")
    assert tab.page.evaluate("sessionStorage.length") == 0
