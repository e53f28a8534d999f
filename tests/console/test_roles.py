"""Admin keys in the console, and what each role is offered there."""

import pytest

from tests.console.tab import MARKUP
from tests.harness.gateway import eventually

pytestmark = pytest.mark.slow


def test_an_admin_key_is_made_used_found_in_the_audit_log_and_revoked(tab, gate, user):
    tab.go("Admin keys")
    box = tab.page.get_by_role("button", name="Sign out").bounding_box()
    assert box["y"] + box["height"] <= tab.page.viewport_size["height"]
    tab.open("Make an admin key")
    tab.enter({"Name": MARKUP})
    tab.press("Save")
    assert tab.error()[0] == "Role"
    tab.field("Role").select_option(index=2)
    tab.save()
    key = tab.field("The new key").input_value()
    tab.press("Done")
    url, headers = f"/admin/v1/users/{user.name}", {"x-api-key": key}
    gate.http.patch(url, json={"max_end_users": 7}, headers=headers).raise_for_status()

    tab.press(MARKUP, role="link")
    tab.sees("max_end_users: none → 7")
    assert tab.page.locator("tbody tr").count() == 1

    tab.go("Admin keys")
    tab.page.get_by_role("row").filter(has_text=MARKUP).get_by_role("button").click()
    tab.press("Revoke key")
    eventually(lambda: gate.http.get(url, headers=headers).status_code == 401)
    tab.press("Sign out")
    assert tab.sign_in(key).error() == ("Admin key", "This admin key was revoked.")


@pytest.mark.parametrize("role", ["viewer", "billing"])
def test_a_role_is_offered_nothing_that_it_would_be_refused(blank_tab, gate, role):
    user = gate.user(capture=True)
    request_id = user.chat("private words").headers["x-request-id"]
    eventually(lambda: gate.admin("GET", f"/requests/{request_id}").json().get("capture"))
    key = gate.change("POST", "/admin-keys", {"name": "Bo", "role": role})["key"]
    tab, refused, offered = blank_tab.visit(gate).sign_in(key), [], set()
    tab.go("Overview")
    tab.page.on("response", note := lambda got: got.status == 403 and refused.append(got.url))

    titles = tab.page.get_by_role("navigation").get_by_role("link").all_inner_texts()
    for title in titles:
        tab.go(title)
        offered.update(tab.page.locator("main").locator("button, a.button").all_inner_texts())
    for place in (f"users/{user.name}", "routes/auto", f"requests/{request_id}"):
        tab.show(place)
        offered.update(tab.page.locator("main").locator("button, a.button").all_inner_texts())
    tab.page.remove_listener("response", note)

    tab.sees("Only an admin can read")
    assert refused == []
    assert {"Playground", "Admin keys", "Audit log"}.isdisjoint(titles)
    verbs = ("Add", "Make", "Give", "Revoke", "Erase", "Edit", "Test", "Send", "Save", "Delete")
    writes = {label for label in offered if label.startswith(verbs)}
    assert bool(writes) == (role == "billing"), writes
    assert not [w for w in writes if any(x in w for x in ("provider", "model", "plan", "capture"))]
