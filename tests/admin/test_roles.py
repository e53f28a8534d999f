"""Every route, with every kind of caller. What each role may do is stated here a second time."""

import re

import pytest

from gateway.admin import routes as admin
from gateway.admin.oidc import routes as oidc
from gateway.admin.redaction import REDACTIONS
from gateway.admin.roles import RULES, least_role, operation
from gateway.api import app as api
from gateway.api.endpoints import ENDPOINTS
from gateway.console import routes as console
from tests.harness.gateway import ADMIN_KEY, error_of

PREFIX = "/admin/v1"
ROLES = ("viewer", "billing", "admin")


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def may(role, method, path):
    if role == "admin":
        return True
    if path.startswith(("/admin-keys", "/audit")) or path.endswith("/captures"):
        return False
    return method in ("GET", "HEAD") or (role == "billing" and path.startswith(("/users", "/keys")))


@pytest.fixture(scope="module")
def keys(shared_gateway):
    make = shared_gateway.change
    return {role: make("POST", "/admin-keys", {"name": role, "role": role}) for role in ROLES}


@pytest.fixture(scope="module")
def routes(shared_gateway):
    paths = shared_gateway.http.get(f"{PREFIX}/openapi.json").json()["paths"]
    return [(m.upper(), path.removeprefix(PREFIX)) for path, each in paths.items() for m in each]


def test_every_route_has_a_stated_rule(routes):
    assert {operation(*route) for route in routes} - RULES.keys() == set()
    assert RULES.keys() - {operation(*route) for route in routes} == set()


def test_every_redaction_is_of_a_route(routes):
    assert REDACTIONS.keys() - {operation(*route) for route in routes} == set()


def test_a_route_without_a_rule_is_for_admins_alone():
    assert least_role("GET /something-new") == "admin"


def test_every_route_with_each_role_a_users_key_and_no_key(gate, user, keys, routes):
    """An unknown query key stops an allowed call with a 400, before it changes anything."""
    revoked = gate.change("POST", "/admin-keys", {"name": "Left", "role": "admin"})
    gate.change("DELETE", f"/admin-keys/{revoked['id']}")
    heads = [("HEAD", path) for method, path in routes if method == "GET"]
    callers = {role: bearer(made["key"]) for role, made in keys.items()}
    strangers = {"no key": {}, "user": user.headers, "revoked": bearer(revoked["key"])}
    wrong = []

    for method, path in routes + heads:
        url = PREFIX + re.sub(r"{\w+}", "x", path) + "?unknown=1"
        expected = {role: 400 if may(role, method, path) else 403 for role in ROLES}
        expected |= dict.fromkeys(strangers, 401) | {"first": 400}
        for who, headers in (callers | strangers | {"first": bearer(ADMIN_KEY)}).items():
            if (got := gate.http.request(method, url, headers=headers).status_code) != expected[
                who
            ]:
                wrong.append((who, method, path, got))

    assert wrong == []


def test_every_route_outside_the_description_has_a_stated_rule_too(gate, user, keys):
    """The clients' routes take no admin key of any role, and `/metrics` no user's."""
    public = {"/healthz", "/readyz", "/console", "/portal", "/admin/oidc"}
    public |= {f"/admin/oidc/{step}" for step in ("start", "callback", "sign-out")}
    routes = [*api.ROUTES, *admin.ROUTES, *oidc.ROUTES, *console.ROUTES]
    others = {route.path for route in routes if not route.path.startswith(("/v1/", PREFIX))}
    assert others == public | {"/metrics"}

    clients = [("POST", path) for path in ENDPOINTS]
    clients += [(m, r.path) for r in api.ROUTES if r.path not in public for m in r.methods]
    for headers in ({}, bearer(ADMIN_KEY), *(bearer(made["key"]) for made in keys.values())):
        for method, path in clients:
            response = gate.http.request(method, re.sub(r"{.*?}", "x", path), headers=headers)
            assert response.status_code == 401, (method, path)
    assert [gate.http.get("/metrics", headers=h).status_code for h in ({}, user.headers)] == [
        401
    ] * 2


def test_a_key_is_shown_once_and_works_until_it_is_revoked(gate):
    made = gate.change("POST", "/admin-keys", {"name": "Zoë in finance", "role": "viewer"})
    headers = bearer(made["key"])

    assert gate.http.get(f"{PREFIX}/session", headers=headers).json()["name"] == "Zoë in finance"
    assert gate.http.get("/metrics", headers=headers).status_code == 200
    assert gate.http.get("/v1/me", headers=headers).status_code == 401
    listed = gate.get("/admin-keys", limit=1000)["data"]
    assert {key: value for key, value in made.items() if key != "key"} in listed
    assert made["key"] not in str(gate.audit()) + gate.log

    assert gate.change("DELETE", f"/admin-keys/{made['id']}")["revoked_at"]

    for path in (f"{PREFIX}/usage", "/metrics"):
        assert error_of(gate.http.get(path, headers=headers)) == (401, "invalid_api_key")


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"name": "Ann"}, "role"),
        ({"name": "Ann", "role": "owner"}, "role"),
        ({"name": " ", "role": "viewer"}, "name"),
        ({"name": "Ann\nadmin", "role": "viewer"}, "name"),
        ({"name": "a" * 201, "role": "viewer"}, "name"),
        ({"name": "Ann", "role": "viewer", "digest": "0" * 64}, "digest"),
    ],
)
def test_a_bad_key_is_refused_with_its_field(shared_gateway, body, param):
    response = shared_gateway.admin("POST", "/admin-keys", body)

    assert (response.status_code, response.json()["error"]["param"]) == (400, param)


def test_the_audit_log_names_the_key(gate, user, keys):
    billing = keys["billing"]
    url, body = f"{PREFIX}/users/{user.name}", {"max_end_users": 7}
    gate.http.patch(url, json=body, headers=bearer(billing["key"])).raise_for_status()

    assert gate.audit()[-1]["actor"] == f"billing ({billing['id']}) at 127.0.0.1"


def test_the_audit_log_lists_one_keys_changes_newest_first(gate, user):
    made = gate.change("POST", "/admin-keys", {"name": "100% Bo", "role": "billing"})
    for most in (1, 2, 3):
        url, body = f"{PREFIX}/users/{user.name}", {"max_end_users": most}
        gate.http.patch(url, json=body, headers=bearer(made["key"])).raise_for_status()

    first = gate.get("/audit", actor=made["id"], order="desc", limit=2)
    rest = gate.get("/audit", actor="100% bo", order="desc", after=first["next"])

    events = first["data"] + rest["data"]
    assert [event["change"]["max_end_users"][1] for event in events] == [3, 2, 1]
    assert gate.get("/audit", actor="1%Bo")["data"] == []
