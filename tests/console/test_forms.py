from tests.console.tab import MARKUP
from tests.harness.gateway import MODELS, PROVIDER_KEY


def add(tab, noun, values):
    tab.go(f"{noun.capitalize()}s")
    tab.open(f"Add {noun}")
    tab.enter(values)


def test_an_empty_gateway_is_set_up_through_forms_to_a_working_key(tab, gate, provider):
    gate.clear()
    add(tab, "provider", {"Name": "lab", "Base URL": f"{provider.url}/v1", "API key": PROVIDER_KEY})
    tab.save()
    add(tab, "model", {"Name": "lab/7b", "Provider": "lab", "Input": "0.000000123", "Output": "2"})
    tab.enter({"Tier": "light"})
    tab.save()
    tab.sees("$0.000000123")
    add(tab, "route", {"Name": "private"})
    tab.press("Add model")
    tab.save()
    add(tab, "plan", {"Name": "a-trial"})
    tab.press("Add limit")
    tab.enter({"Amount": "0.10", "Then": "downgrade to light"})
    tab.press("Add limit")
    tab.enter({"Amount": "30", "Unit": "requests", "Window": "minute"})
    tab.save()
    assert tab.writes[-1]["limits"] == [
        {"window": "month", "usd": "0.10", "then": "downgrade", "to": "light"},
        {"window": "minute", "requests": 30, "then": "block"},
    ]
    add(tab, "user", {"Name": "a@lab", "Plan": "a-trial"})
    tab.save()
    tab.press("a@lab", "link")
    tab.open("Make a key")
    tab.enter({"Label": MARKUP})
    tab.save()
    key = tab.page.get_by_label("The new key").input_value()
    tab.press("Done")

    def ask():
        body = {"model": "private", "messages": [{"role": "user", "content": "Hello!"}]}
        return gate.http.post("/v1/chat/completions", json=body, headers={"x-api-key": key})

    assert ask().json()["model"] == "lab/7b"
    tab.sees(MARKUP)
    assert key not in tab.page.content()
    assert PROVIDER_KEY not in tab.page.content()
    tab.open("Revoke")
    tab.press("Revoke key")
    tab.sees("revoked")
    assert ask().status_code == 401


def test_an_edit_by_keyboard_sends_only_what_changed(tab, gate):
    tab.go("Models")
    for key in (*["Tab"] * 7, "Enter"):  # past "Add model", the views and the search, to the list
        tab.page.keyboard.press(key)
    tab.sees("Model flagship")

    tab.enter({"Cached input": "", "Output": "99.50"})
    tab.page.keyboard.press("Enter")

    tab.sees("$99.50")
    assert tab.writes == [{"price": {"output": "99.50", "cached_input": None}}]


def test_a_mistake_is_shown_at_its_field(tab, gate):
    add(tab, "plan", {"Name": "two words"})
    tab.press("Save")
    label, message = tab.error()
    assert (label, message[:9]) == ("Name", "A name is")

    gate.change("PUT", "/plans/taken", {})
    tab.enter({"Name": "taken"})
    tab.press("Save")
    assert tab.error() == ("Name", "That name is taken.")

    tab.enter({"Name": "new.plan"})
    for amount in ("5", "-1"):
        tab.press("Add limit")
        tab.enter({"Amount": amount})
    tab.press("Save")
    assert tab.error() == ("Amount", "Must be greater than or equal to 0")
    assert tab.page.locator(":focus").input_value() == "-1"


def test_an_entry_of_the_file_is_read_only(blank_tab, start):
    tab = blank_tab.visit(start(MODELS)).sign_in()
    tab.go("Models")

    tab.open("light")

    tab.sees("config.toml")
    assert tab.field("Tier").is_disabled()
    assert tab.front.get_by_role("button").all_inner_texts() == [""]  # the one that closes it


def test_credit_raises_a_users_limit(tab, gate):
    user = gate.user({"window": "month", "usd": 5})
    tab.page.goto(f"{gate.url}/console/#/users/{user.name}")

    tab.open("Add credit")
    tab.enter({"Amount": "2.50", "Note": MARKUP})
    tab.save()

    tab.sees("of $7.50", within="Limits")
    tab.sees(MARKUP, within="Credit")


def test_a_retired_model_is_warned_of_on_the_models_page_and_the_overview(tab, gate):
    gate.configure("""
providers.real = { preset = "openai", base_url = "$URL", api_key = "a-key" }
models.old = { provider = "real", upstream = "o3" }
""")
    for page in ("Models", "Overview"):
        tab.go(page)
        tab.sees("old: its provider retired o3 on 2026-12-11.")


def test_a_form_that_loads_after_its_page_was_left_stays_closed(tab):
    held = []
    tab.show("models")
    tab.open("light")  # so that the schemas are loaded
    tab.page.keyboard.press("Escape")
    tab.page.route("**/admin/v1/models/light", lambda route: held.append(route), times=1)
    tab.press("light")
    tab.show("plans")

    with tab.page.expect_response("**/admin/v1/models/light"):
        held[0].continue_()
    tab.page.wait_for_timeout(1000)  # it would open after some more requests

    assert tab.page.locator("dialog[open]").count() == 0
    assert tab.page.url.endswith("#/plans")
