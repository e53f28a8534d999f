"""No edit is lost or hidden, and none that can do nothing is saved without a word."""

import pytest

from tests.console.tab import MARKUP

pytestmark = pytest.mark.slow


def limit(size, window="month", **more):
    return {"window": window, "usd": size} | more


def edit(tab, page, name):
    tab.go(page)
    tab.open(name)


def dialogs(tab):
    return tab.page.locator("dialog[open]").count()


def test_a_stale_form_is_refused_with_what_changed_and_keeps_both_edits(tab, gate):
    gate.change("PATCH", "/models/light", {"aliases": ["a"], "context_window": 1_000})
    edit(tab, "Models", "light")
    tab.enter({"Aliases": "a, mine", "Longest output": "500"})
    gate.change("PATCH", "/models/light", {"aliases": ["a", MARKUP], "context_window": 2_000})

    tab.press("Save")

    tab.sees("Context window changed from “1000” to “2000”.")
    tab.sees(f"They set this to: a, {MARKUP}")
    assert gate.get("/models/light")["max_output"] == 4_000
    assert tab.field("Context window").input_value() == "2000"
    tab.press("Use theirs")
    tab.save()
    saved = gate.get("/models/light")
    assert [saved[key] for key in ("aliases", "context_window", "max_output")] == [
        ["a", MARKUP],
        2_000,
        500,
    ]


def test_editing_one_row_of_a_list_leaves_the_others_as_they_were(tab, gate):
    rules = [
        {"keywords": ["well, then"], "reply": "  Indented.\n"},
        {"pattern": " x ", "task": "code"},
    ]
    before = gate.change("PUT", "/routes/r", {"models": ["light"], "rules": rules})["rules"]
    edit(tab, "Routes", "r")
    tab.page.locator("summary", has_text="Rules").click()

    tab.enter({"Has tokens from": "5"})
    tab.save()

    assert gate.get("/routes/r")["rules"] == [before[0], before[1] | {"min_tokens": 5}]


def test_a_filled_form_outlasts_escape_and_back(tab, gate):
    tab.go("Plans")
    tab.open("Add plan")
    tab.page.keyboard.press("Escape")
    assert dialogs(tab) == 0  # nothing was typed

    tab.open("Add plan")
    tab.enter({"Name": "half-done"})
    for expected in (2, 1, 2, 1):  # it asks, and Escape answers "keep editing"
        tab.page.keyboard.press("Escape")
        assert dialogs(tab) == expected
    tab.page.go_back()
    tab.page.locator("h1", has_text="Overview").wait_for()
    assert tab.field("Name").input_value() == "half-done"

    tab.open("Cancel")
    tab.press("Discard")
    tab.page.locator("dialog form").wait_for(state="detached")


def test_the_route_auto_is_edited_like_any_other(tab, gate):
    for quality in ("0.2", "0.9"):  # before and after it is stored
        edit(tab, "Routes", "auto")
        tab.page.locator("summary", has_text="Requests").click()
        tab.enter({"Quality": quality})
        tab.save()
        tab.sees("Saved auto.")
        assert gate.get("/routes/auto")["quality"] == float(quality)


def test_deleting_a_user_names_their_end_users_first(tab, gate):
    service = gate.user(key={"service": True})
    for name in ("ann", "bo"):
        service.chat(headers={"x-tallygate-user": name})
    tab.page.goto(f"{gate.url}/console/#/users/{service.name}")
    tab.open("Edit")

    tab.open("Delete")

    assert f"2 end users: {service.name}:ann, {service.name}:bo" in tab.front.inner_text()
    assert f"1 key: {service.key_id}" in tab.front.inner_text()
    tab.press("Delete user")
    tab.sees(f"Deleted {service.name}.")
    assert gate.admin("GET", f"/users/{service.name}:ann").status_code == 404


def test_a_refused_delete_names_each_dependant_in_its_own_dialog(tab, gate):
    edit(tab, "Providers", "mock")

    tab.open("Delete")

    assert tab.front.get_by_role("link").all_inner_texts() == ["light", "standard", "flagship"]
    tab.press("standard", "link")
    tab.page.get_by_role("dialog", name="Model standard").wait_for()


def test_a_key_that_has_expired_already_is_flagged_before_it_is_made(tab, gate, user):
    tab.page.goto(f"{gate.url}/console/#/users/{user.name}")
    tab.open("Make a key")
    tab.enter({"Expires": "2020-01-01T09:00"})

    tab.press("Save")

    tab.sees("This time has passed")
    assert len(gate.get("/keys", user=user.name)["data"]) == 1
    tab.enter({"Expires": "2999-01-01T09:00"})
    tab.save()
    tab.page.keyboard.press("Escape")
    tab.sees("Close without the key?")
    tab.press("Close anyway")


def test_deleting_the_only_model_of_a_key_is_flagged_before_and_after(tab, gate):
    gate.change("PUT", "/models/rare", {"provider": "mock", "price": {"input": 0, "output": 0}})
    user = gate.user(key={"models": ["rare"]})
    edit(tab, "Models", "rare")

    tab.open("Delete")

    assert f"{user.key_id}: The key can use no model" in tab.front.inner_text()
    tab.press("Delete model")
    tab.sees("Deleted rare.")
    tab.page.goto(f"{gate.url}/console/#/keys?q={user.key_id}")
    tab.sees("unusable")


def test_a_downgrade_that_cannot_happen_is_flagged_at_its_row(tab, gate):
    gate.change("DELETE", "/models/light")
    tab.go("Plans")
    tab.open("Add plan")
    tab.enter({"Name": "dead"})
    for size, then in (("5", "block"), ("9", "downgrade to standard"), ("1", "downgrade to light")):
        tab.press("Add limit")
        tab.enter({"Amount": size, "Then": then})

    tab.press("Save")

    tab.sees("Not saved yet")
    rows = tab.front.locator(".list li").all_inner_texts()
    assert ["never reached" in row for row in rows] == [False, True, False]
    assert ["like a block" in row for row in rows] == [False, False, True]
    assert gate.admin("GET", "/plans/dead").status_code == 404
    tab.press("Save anyway")
    tab.sees("Added dead.")


def test_limits_can_be_saved_over_anothers_and_keep_what_they_count(tab, gate):
    scoped = {"window": "day", "requests": 50, "tier": "flagship", "then": "downgrade"}
    user = gate.user(scoped, limit(5))
    before = gate.get(f"/plans/{user.name}")["limits"]
    tab.page.goto(f"{gate.url}/console/#/plans/{user.name}")
    tab.page.get_by_role("dialog").wait_for()

    tab.enter({"Amount": "7"})
    gate.change("PATCH", f"/plans/{user.name}", {"limits": [limit(6)]})
    tab.press("Save")
    tab.sees("They set this to: $6.00 per month, then block")
    tab.save()

    assert gate.get(f"/plans/{user.name}")["limits"] == [before[0], before[1] | {"usd": 7}]
    assert tab.page.url.endswith("#/plans")


def test_users_and_keys_are_searched_for(tab, gate):
    user = gate.user(account={"metadata": {"stripe": "cus_Quokka"}}, key={"label": "A Wombat's"})

    for page, words, found in (("Users", "quokka", user.name), ("Keys", "wombat", user.key_id)):
        tab.go(page)
        tab.page.get_by_role("searchbox", name=f"Search {page.lower()}").fill(words)
        tab.page.wait_for_function("() => document.querySelectorAll('tbody tr').length === 1")
        tab.page.wait_for_url(f"**?q={words}")
        tab.page.reload()
        tab.sees(found)
        assert tab.page.locator("tbody tr").count() == 1
