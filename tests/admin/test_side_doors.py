"""What a role below `admin` could try, to reach secrets or content through routes that it has."""

import re

import pytest

from tests.harness.gateway import User, error_of, eventually, warnings_of
from tests.harness.provider import answer, status

PREFIX = "/admin/v1"
SECRET = "canary"  # every secret and every private text here has this in it


class Staff:
    def __init__(self, gateway, role):
        self.gateway = gateway
        self.key = gateway.change("POST", "/admin-keys", {"name": role, "role": role})["key"]

    def ask(self, method, path, body=None, **params):
        headers = {"x-api-key": self.key}
        return self.gateway.http.request(
            method, PREFIX + path, json=body, params=params, headers=headers
        )

    def key_for(self, name, **options):
        made = self.ask("POST", f"/users/{name}/keys", options).raise_for_status().json()
        return User(self.gateway, name, made), made["confined_to"]


@pytest.fixture
def billing(gate):
    return Staff(gate, "billing")


def store(user, text=f"{SECRET} prompt", headers=None, **more):
    return user.request("POST", "/v1/responses", {"model": "light", "input": text} | more, headers)


@pytest.mark.parametrize("role", ["viewer", "billing"])
def test_nothing_that_a_role_may_read_holds_a_secret_or_captured_text(gate, provider, role):
    url = f"{provider.url}/v1?key={SECRET}"
    hook = {"url": f"{provider.url}/{SECRET}?token={SECRET}", "secret": SECRET}
    gate.change("PUT", "/webhooks/mine", hook)
    gate.change("PUT", "/providers/mine", {"base_url": url, "headers": {"x-token": SECRET}})
    user = gate.user(capture=True, own_base_urls=True)
    own = {"base_url": url, "api_key": SECRET, "models": {"own": {}}}
    user.request("PUT", "/v1/me/providers/mine", own).raise_for_status()
    provider.next(status(500, {"error": {"message": f"no template for {SECRET} prompt"}}))
    provider.always(answer(f"{SECRET} answer"))
    served = user.chat(f"{SECRET} prompt", "light", headers={"x-tallygate-trace": "mine"})
    request_id = served.raise_for_status().headers["x-request-id"]
    whole = eventually(
        lambda: (
            (found := gate.admin("GET", f"/requests/{request_id}").json()).get("capture") and found
        )
    )
    assert SECRET in str(whole["capture"]) and SECRET in whole["attempts"][0]["error"]

    staff, read = Staff(gate, role), {}
    names = {"requests": request_id, "users": user.name, "plans": user.name, "models": "light"}
    for path, operations in gate.http.get(f"{PREFIX}/openapi.json").json()["paths"].items():
        path = path.removeprefix(PREFIX)
        if "get" in operations:
            filled = re.sub(r"{\w+}", names.get(path.split("/")[1], "mine"), path)
            read[path] = staff.ask("GET", filled)
            read[f"{path} as CSV"] = staff.ask("GET", filled, format="csv")

    assert [path for path, response in read.items() if SECRET in response.text] == []
    for path in ("/requests/{name}", "/webhooks/{name}", "/providers/{name}", "/usage as CSV"):
        assert read[path].status_code == 200, path
    assert read["/requests/{name}"].json()["captured"]
    assert staff.ask("GET", "/requests", q=SECRET).json()["data"] == []


def test_a_local_servers_own_words_are_not_in_its_notice(gate, provider, billing):
    provider.always(status(500, {"error": {"message": f"no such key.\n{SECRET}"}}))
    lab = {"preset": "vllm", "expose": "discovered", "base_url": provider.url}
    gate.change("PUT", "/providers/lab", lab)
    eventually(lambda: SECRET in gate.admin("GET", "/catalog/notices").text)

    [notice] = billing.ask("GET", "/catalog/notices").json()["data"]

    assert notice["message"] == f"lab: {provider.url} gave no list of models: [hidden]."


def test_a_further_key_from_billing_cannot_reach_stored_responses(user, billing):
    stored = store(user).json()
    path, item = f"/v1/responses/{stored['id']}", stored["output"][0]["id"]
    other, confined_to = billing.key_for(user.name)

    assert confined_to == other.key_id
    for method, end in (("GET", ""), ("GET", "/input_items"), ("DELETE", "")):
        assert error_of(other.request(method, path + end)) == (404, "response_not_found")
    assert store(other, previous_response_id=stored["id"]).status_code == 400
    assert store(other, [{"type": "item_reference", "id": item}]).status_code == 404
    assert user.gateway.key(user.name).request("GET", path).status_code == 200

    own = store(other).json()["id"]
    assert store(other, previous_response_id=own).status_code == 200
    assert other.request("DELETE", f"/v1/responses/{own}").status_code == 200
    assert other.request("GET", f"/v1/responses/{own}").status_code == 404


def test_nor_can_a_key_that_is_made_with_it(gate, billing):
    user = gate.user(self_service=True)
    path = f"/v1/responses/{store(user).json()['id']}"
    other, _ = billing.key_for(user.name)

    made = other.request("POST", "/v1/me/keys", {}).raise_for_status().json()

    assert User(gate, user.name, made).request("GET", path).status_code == 404
    assert billing.ask("PATCH", f"/keys/{made['id']}", {"confined_to": None}).status_code == 400
    assert billing.ask("PATCH", f"/keys/{made['id']}", {"label": "a"}).json()["confined_to"]


def test_nor_cached_answers(gate, billing):
    user = gate.user(cache_seconds=60)
    other, _ = billing.key_for(user.name)

    hits = ["cache_hit" in warnings_of(each.chat()) for each in (user, other, user, other)]

    assert hits == [False, False, True, True]


def test_nor_own_providers(user, billing):
    own = {"preset": "deepseek", "api_key": "sk-own", "models": {"own": {"upstream": "any"}}}
    user.request("PUT", "/v1/me/providers/mine", own).raise_for_status()
    other, _ = billing.key_for(user.name)

    for method, end in (("GET", ""), ("PUT", "/mine"), ("PUT", "/new"), ("DELETE", "/mine")):
        refused = other.request(method, f"/v1/me/providers{end}", own)
        assert error_of(refused) == (403, "field_not_allowed")
    listed = [each.request("GET", "/v1/models/own").status_code for each in (user, other)]
    assert listed == [200, 404]


def test_a_new_customers_first_key_is_an_ordinary_one(user, billing):
    name = f"{user.name}-new"
    billing.ask("PUT", f"/users/{name}", {"plan": user.name}).raise_for_status()

    first, confined_to = billing.key_for(name, service=True)

    assert confined_to is None
    assert first.request("GET", "/v1/me/providers").status_code == 200
    assert first.chat().status_code == 200


def test_revoking_the_others_or_importing_again_does_not_free_a_key(user, billing):
    billing.ask("DELETE", f"/keys/{user.key_id}").raise_for_status()
    held = {"key": f"held-by-billing-{user.name}"}

    made = [billing.key_for(user.name, **held, label=label) for label in "ab"]

    assert made[0][0].key_id == made[0][1] == made[1][1]
    assert user.gateway.change("POST", f"/users/{user.name}/keys", held)["confined_to"]


def test_an_end_user_is_not_reached_by_a_key_of_theirs_or_of_their_service(gate, billing):
    service, carol = gate.user(key={"service": True}), {"x-tallygate-user": "carol"}
    path = f"/v1/responses/{store(service, headers=carol).json()['id']}"

    direct, _ = billing.key_for(f"{service.name}:carol")
    above, _ = billing.key_for(service.name, service=True)

    assert service.request("GET", path, headers=carol).status_code == 200
    assert direct.request("GET", path).status_code == 404
    assert above.request("GET", path, headers=carol).status_code == 404


def test_a_user_cannot_be_put_under_a_service_of_billings_own(gate, user, billing):
    team, plan = f"{user.name}-team", {"plan": user.name}
    billing.ask("PUT", f"/users/{team}", plan).raise_for_status()
    held = {"key": f"held-by-billing-{team}"}
    assert billing.key_for(team, **held)[1] is None
    gate.change("PUT", f"/users/{team}:carol", plan)
    gate.key(f"{team}:carol")

    for method in ("PATCH", "PUT"):
        refused = billing.ask(method, f"/users/{team}:carol", plan | {"owner": team})
        assert error_of(refused) == (403, "role_not_allowed")
    assert billing.key_for(team, **held, service=True)[1]


def test_a_role_cannot_make_a_key_that_opens_the_admin_api(user, billing):
    made, _ = billing.key_for(user.name)

    assert made.request("GET", f"{PREFIX}/usage").status_code == 401
    assert billing.ask("POST", f"/users/{user.name}/keys", {"key": billing.key}).status_code == 400
    for field in ("role", "confined_to"):
        assert billing.ask("POST", f"/users/{user.name}/keys", {field: "admin"}).status_code == 400


@pytest.mark.parametrize("name", ["..%2Fplans%2Fnew", "x%2F..%2F..%2Fadmin-keys", "(admin)"])
def test_a_users_name_leads_to_no_other_kind_of_entry(user, billing, name):
    before = len(user.gateway.audit())

    assert billing.ask("PUT", f"/users/{name}", {"plan": user.name}).status_code == 400
    assert len(user.gateway.audit()) == before


def test_a_key_that_is_revoked_while_its_body_is_on_the_way_changes_nothing(gate):
    made = gate.change("POST", "/admin-keys", {"name": "Leaving", "role": "admin"})

    def slowly():
        yield b'{"name": "Back", '
        gate.change("DELETE", f"/admin-keys/{made['id']}")
        yield b'"role": "admin"}'

    headers = {"x-api-key": made["key"]}
    response = gate.http.post(f"{PREFIX}/admin-keys", content=slowly(), headers=headers)

    assert response.status_code == 401
