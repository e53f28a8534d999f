import jsonschema_rs
import pytest

from gateway.config.fits import FEATURES_VERSION
from tests.harness.gateway import chat_body, eventually
from tests.harness.provider import answer, call, status

PREFIX = "/admin/v1"


@pytest.fixture
def document(gate):
    return gate.http.get(f"{PREFIX}/openapi.json").json()


def response_schemas(document, code="200"):
    return {
        (method.upper(), path.removeprefix(PREFIX)): content["application/json"]["schema"]
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
        for content in [operation["responses"][code]["content"]]
    }


def check(document, schema, value):
    """Strictly: a key that the schema lacks is an error, unless it allows others outright."""
    schemas = document["components"]["schemas"]
    closed = {name: {"additionalProperties": False} | each for name, each in schemas.items()}
    jsonschema_rs.validate(schema | {"components": {"schemas": closed}}, value)


def test_every_operation_names_a_response_model_with_fields(document):
    def model_of(schema):
        return document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]

    for operation, schema in response_schemas(document).items():
        model = model_of(schema)
        assert model["properties"] and model["required"], operation
        if "next" in model["properties"] and "data" in model["properties"]:
            assert model_of(model["properties"]["data"]["items"])["properties"], operation


def test_a_put_takes_the_schema_that_the_console_builds_its_form_from(document):
    put, patch = (
        document["paths"][f"{PREFIX}/users/{{name}}"][method]["requestBody"]["content"]
        for method in ("put", "patch")
    )
    spec = document["components"]["schemas"]["UserSpec"]

    assert put["application/json"]["schema"]["$ref"].endswith("/UserSpec")
    assert patch["application/json"]["schema"]["properties"] == spec["properties"]
    assert "required" not in patch["application/json"]["schema"]


def test_a_real_response_of_every_operation_matches_its_schema(start, provider):
    gateway, url = start(None), f"{provider.url}/v1"
    document = gateway.http.get(f"{PREFIX}/openapi.json").json()
    schemas, called = response_schemas(document), set()

    def ask(method, path, name="", body=None, start="", **query):
        response = gateway.admin(
            method, path.format(name=name, route=name, id=name, start=start), body, **query
        )
        assert response.status_code == 200, response.text
        check(document, schemas[method, path], response.json())
        called.add((method, path))
        return response.json()

    limits = [{"window": "day", "usd": "0.000025", "then": "downgrade"}]
    entries = {
        "providers": {"base_url": url, "api_key": "k", "timeouts": {"connect": 3}},
        "models": {"provider": "providers", "tier": "light", "price": {"input": 1, "output": 2.5}},
        "routes": {"models": ["models"], "rules": [{"keywords": ["ping"], "reply": "pong"}]},
        "plans": {"limits": limits, "capture": True},
        "users": {"plan": "plans"},
        "webhooks": {"url": f"{provider.url}/hook", "secret": "s"},
    }
    for kind, body in entries.items():
        ask("PUT", f"/{kind}/{{name}}", kind, body)
        ask("PATCH", f"/{kind}/{{name}}", kind, {})
        ask("GET", f"/{kind}/{{name}}", kind)
        assert ask("GET", f"/{kind}")["data"]

    provider.next(status(200, {"data": [{"id": "models"}]}))
    ask("POST", "/providers/{name}/test", "providers")
    provider.always(status(200, {}))  # for the webhook
    provider.always(answer(calls=[call("look", "{}")]), model="models")
    ask("POST", "/route", body=chat_body("ping", "routes"))
    for path in ("/route", "/count_tokens", "/compact"):
        ask("POST", path, body=chat_body("Hello!", "routes"))
    ask("POST", "/chat/completions", body=chat_body("Hello!", "routes"))
    ask("POST", "/models/{name}/trial", "models", chat_body("Hello!", "models"))
    user = gateway.key("users")
    served = user.chat(model="routes", max_tokens=5, headers={"x-tallygate-trace": "job"})
    request_id = served.headers["x-request-id"]

    eventually(lambda: ask("GET", "/deliveries")["data"])
    assert ask("GET", "/requests/{name}", request_id)["capture"]["calls"]
    assert ask("GET", "/overview")["near_limits"]
    ask("GET", "/traces/{name}", "job")
    assert ask("GET", "/accounts")["next"] is None
    assert ask("GET", "/spending")["data"][0]["models"]
    assert ask("GET", "/health/deployments")["data"]
    ask("GET", "/clock")
    ask("GET", "/users/{name}/quota", "users")
    [period] = ask("GET", "/users/{name}/statements", "users")["data"]
    ask("GET", "/users/{name}/statements/{start}", "users", start=period["start"])
    ask("POST", "/users/{name}/credits", "users", {"id": "pay_1", "usd": 1})
    assert ask("GET", "/users/{name}/credits", "users")["data"]
    ask("POST", "/users/{name}/packs", "users", {"id": "users", "usd": 1})
    assert ask("GET", "/users/{name}/packs", "users")["data"]
    assert ask("GET", "/packs")["data"]
    assert ask("GET", "/users/{name}/quota", "users")["packs"]
    ask("DELETE", "/users/{name}/packs/{id}", "users")
    key = ask("POST", "/users/{name}/keys", "users", {"expires_at": "2999-01-01"})
    ask("PATCH", "/keys/{name}", key["id"], {"limits": [{"window": "day", "usd": 1}]})
    ask("DELETE", "/keys/{name}", key["id"])
    for path in ("/keys", "/usage", "/usage/summary", "/traces", "/requests", "/audit"):
        assert ask("GET", path)["data"]
    assert list(ask("GET", "/usage/summary", by="plan,day")["data"][0])[:2] == ["plan", "day"]
    shipped = next(iter(ask("GET", "/catalog")["models"].items()))
    ask("PATCH", "/catalog", body={"models": dict([shipped])})
    ask("GET", "/catalog/notices")
    ask("GET", "/warnings")
    assert ask("GET", "/names", model="routes")["target"]
    assert ask("POST", "/models/{name}/doctor", "models")["models"]
    gateway.change("PUT", "/models/other", entries["models"])
    measured = {"quality": 0.5, "output_tokens": 9}
    fit = {"features_version": FEATURES_VERSION, "created_at": "2026-01-01T00:00:00Z"}
    fit |= {"prompts": 20, "familiar": 1, "dials": [0.5] * 21, "weights": ""}
    fit["models"] = {name: measured | {"upstream": name} for name in ("models", "other")}
    assert ask("POST", "/fits/{route}/baseline", "auto", {"texts": ["Hello!"]})["choices"]
    assert ask("GET", "/fits/{route}/curve", "auto")["steps"]
    ask("PUT", "/fits/{route}", "auto", fit)
    assert ask("GET", "/fits")["data"] == [ask("GET", "/fits/{route}", "auto")]
    ask("DELETE", "/fits/{route}", "auto")
    gateway.change("DELETE", "/models/other")
    ask("PUT", "/exchange-rates/{name}", "CNY", {"rate": 7.1})
    assert ask("GET", "/exchange-rates")["data"]
    ask("DELETE", "/exchange-rates/{name}", "CNY")
    ask("GET", "/session")
    ask("DELETE", "/sessions")
    admin_key = ask("POST", "/admin-keys", body={"name": "Ann", "role": "viewer"})
    assert ask("GET", "/admin-keys")["data"]
    ask("DELETE", "/admin-keys/{name}", admin_key["id"])
    ask("POST", "/master-key/rotate")
    ask("POST", "/master-key/retire")
    ask("DELETE", "/users/{name}/captures", "users")
    for kind in reversed(entries):
        ask("DELETE", f"/{kind}/{{name}}", kind)

    assert called == schemas.keys()


def test_an_error_matches_the_schema_of_errors(gate, document):
    schema = response_schemas(document, "default")["GET", "/usage"]

    check(document, schema, gate.admin("GET", "/usage", limit=0).json())
    check(document, schema, gate.http.get(f"{PREFIX}/usage").json())


@pytest.mark.parametrize("path", ["/docs", "/redoc", "/openapi.json", f"{PREFIX}/docs"])
def test_fastapis_own_pages_are_not_served(gate, path):
    assert gate.http.get(path).status_code == 404
