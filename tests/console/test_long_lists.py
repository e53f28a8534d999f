"""Menus, suggestions and the search, with more of a kind than one page of the API holds."""

import pytest

from tests.harness.gateway import MODELS
from tests.harness.packs import buy

pytestmark = pytest.mark.slow

MANY = range(1_001)


def test_the_last_of_many_plans_and_users_can_be_found_and_chosen(blank_tab, start):
    plans = "\n".join(f"[plans.p{n:04}]\n[users.u{n:04}]\nplan = 'p0000'" for n in MANY)
    tab = blank_tab.visit(start(f"{MODELS}\n{plans}")).sign_in()
    tab.sees("Sign out")

    tab.show("search?q=p1000")
    assert tab.page.locator("main li a").all_inner_texts() == ["p1000"]
    for address, label in (("requests", "User"), ("playground", "Send as")):
        tab.show(address)
        tab.field(label).fill("u100")
        tab.page.locator("datalist option[value=u1000]").wait_for(state="attached")
    tab.show("users?q=u1000")
    tab.open("Add user")
    assert "p1000" in tab.field("Plan").locator("option").all_inner_texts()


def test_a_payments_id_leads_to_the_user_who_has_its_pack(tab, user):
    buy(user, "pi_3Qx7", usd=1)
    tab.show("search?q=3qx")

    tab.press("pi_3Qx7", "link")

    tab.page.get_by_role("heading", name=user.name, level=1).wait_for()
    tab.page.get_by_role("table", name="Packs").get_by_text("pi_3Qx7").wait_for()
