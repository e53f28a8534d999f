import pytest
from openapi_spec_validator import validate

from tests.harness.gateway import PROVIDER_KEY, error_of


def test_every_described_route_needs_the_admin_key(gate, user):
    description = gate.http.get("/admin/v1/openapi.json").json()
    validate(description)

    routes = [(m, path) for path, methods in description["paths"].items() for m in methods]
    assert ("post", "/admin/v1/users/{name}/keys") in routes
    for method, path in [*routes, ("get", "/metrics")]:
        response = user.request(method.upper(), path.replace("{name}", "light"))
        assert error_of(response) == (401, "invalid_api_key"), path


def test_a_change_is_in_force_on_the_next_request(gate, user):
    gate.change("PATCH", "/models/light", {"price": {"output": 200}})
    assert user.chat(model="light").headers["x-tallygate-cost-usd"] == "0.00101"

    gate.change("DELETE", "/models/light")
    assert error_of(user.chat(model="light")) == (404, "model_not_found")
    assert [row["model"] for row in user.rows()] == ["light"]


def test_a_catalog_id_fills_in_a_model_and_the_operators_values_win(gate):
    gate.configure("""
        [providers.deepseek]
        preset = "deepseek"
        base_url = "$URL"
        [models."team/flash"]
        provider = "deepseek"
        upstream = "deepseek-flash"
        tier = "standard"
        price = { output = 9 }
    """)
    model = gate.get("/models/team/flash")
    assert (model["tier"], model["context_window"]) == ("standard", 1_000_000)
    assert (model["price"]["input"], model["price"]["output"]) == (0.3, 9)


@pytest.mark.parametrize("path", ["/providers/mock", "/models/flagship"])
def test_what_was_read_can_be_written_back(gate, user, provider, path):
    read = gate.get(path)
    assert gate.change("PUT", path, read) == read
    user.chat(model="flagship")
    assert provider.seen[0].headers["authorization"] == f"Bearer {PROVIDER_KEY}"


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("/plans/p", {"markupp": 2}, "plans.p.markupp: unknown key; did you mean `markup`?"),
        ("/plans/p", {"limits": [{"window": "day"}]}, "plans.p.limits[0]: give exactly one"),
        ("/plans/a b", {}, "a name is"),
        ("/users/u", {"plan": "nope"}, "users.u.plan: there is no plan named 'nope'"),
        ("/models/m", {"provider": "mock"}, "models.m.price.input: is required"),
        ("/routes/light", {"models": ["light"]}, "a model has this name too"),
        ("/providers/p", {"base_url": "ftp://x"}, "providers.p.base_url: must be an http"),
        ("/webhooks/w", {"url": "http://127.0.0.1:1", "secret": "whsec_"}, "nothing after"),
        ("/providers/p", {"preset": "openai"}, "OPENAI_API_KEY is not set"),
        ("/providers/p", {"api_key_env": "TALLYGATE_ADMIN_KEY"}, "the gateway's own secrets"),
    ],
)
def test_a_bad_entry_names_its_key_and_changes_nothing(gate, path, body, words):
    response = gate.admin("PUT", path, body)
    assert response.status_code == 400
    assert words in response.json()["error"]["message"]
    assert gate.admin("GET", path).status_code == 404


def test_an_entry_in_use_cannot_be_removed(gate):
    response = gate.admin("DELETE", "/providers/mock")
    assert error_of(response) == (409, "conflict")
    assert "models.light.provider" in response.text


def test_a_new_user_does_not_inherit_the_keys_of_a_removed_one(gate, user):
    gate.change("DELETE", f"/users/{user.name}")
    gate.change("PUT", f"/users/{user.name}", {"plan": user.name})
    assert error_of(user.chat()) == (401, "invalid_api_key")


def test_lists_come_in_pages(gate):
    first = gate.get("/models", limit=2)
    rest = gate.get("/models", limit=2, after=first["next"])

    names = [model["name"] for model in first["data"] + rest["data"]]
    assert (names, rest["next"]) == (["flagship", "light", "standard"], None)
    assert gate.admin("GET", "/models", limit=1_001).status_code == 400


def test_auto_can_be_read_and_changed_before_anyone_wrote_it(gate, user):
    assert gate.get("/routes/auto")["models"] is None
    gate.change("PATCH", "/routes/auto", {"tasks": {"chat": "standard"}})
    assert user.chat().json()["model"] == "standard"


def test_an_end_user_with_a_slash_in_their_name_has_statements(gate):
    app = gate.user(key={"service": True})
    app.chat(user="org/42")
    path = f"/users/{app.name}:org/42/statements"

    [listed] = gate.get(path)["data"]
    assert gate.get(f"{path}/{listed['start']}")["requests"] == 1
    for name in ("org/42/statements", f"org/42/statements/{listed['start']}"):
        assert error_of(app.chat(user=name)) == (400, "invalid_request")


def test_a_service_is_removed_with_its_end_users(gate):
    app = gate.user(key={"service": True})
    app.chat(user="bob")
    assert error_of(app.chat(user="bob/keys")) == (400, "invalid_request")

    gate.change("DELETE", f"/users/{app.name}")

    assert gate.admin("GET", f"/users/{app.name}:bob").status_code == 404
    assert len(gate.rows(user=f"{app.name}:bob")) == 1
