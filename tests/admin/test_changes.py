"""Dry runs, conditional writes and warnings."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.harness.gateway import ADMIN_KEY, error_of
from tests.harness.provider import status

DEEPSEEK = """
providers.real = { preset = "deepseek", base_url = "$URL", api_key = "a-key" }
models.pro = { provider = "real", upstream = "deepseek-v4-pro" }
"""


def conditional(gate, method, path, body, header, value):
    headers = {"authorization": f"Bearer {ADMIN_KEY}", header: value}
    return gate.http.request(method, f"/admin/v1{path}", json=body, headers=headers)


def tried(gate, method, path, body=None):
    return gate.admin(method, path, body, dry_run=True).raise_for_status().json()


def warned(gate, method, path, body=None):
    found = tried(gate, method, path, body).get("warnings", [])
    return {(each["name"], each["key"]): each["message"] for each in found}


def limit(size, window="month", **more):
    return {"window": window, "usd": size} | more


@pytest.mark.parametrize("method", ["PUT", "PATCH", "DELETE"])
def test_a_stale_write_is_refused_and_a_fresh_one_is_not(gate, method):
    stale = gate.admin("PUT", "/plans/shared", {"markup": 2}).headers["etag"]
    fresh = gate.admin("PATCH", "/plans/shared", {"markup": 3}).headers["etag"]

    refused = conditional(gate, method, "/plans/shared", {"markup": 4}, "if-match", stale)

    assert error_of(refused) == (412, "precondition_failed")
    assert gate.get("/plans/shared")["markup"] == 3
    assert conditional(gate, method, "/plans/shared", {}, "if-match", f"W/{fresh}").is_success


def test_a_version_tells_nothing_of_a_secret(gate):
    writes = [gate.admin("PATCH", "/providers/mock", {"api_key": key}) for key in ("one", "two")]

    assert writes[0].headers["etag"] == writes[1].headers["etag"]


def test_a_user_who_was_deleted_and_made_again_is_another_version(gate, user):
    path = f"/users/{user.name}"
    old = gate.admin("GET", path).headers["etag"]
    gate.change("DELETE", path)
    assert "deleted" in conditional(gate, "PUT", path, {"plan": user.name}, "if-match", old).text
    gate.change("PUT", path, {"plan": user.name})

    assert conditional(gate, "PATCH", path, {}, "if-match", old).status_code == 412


def test_a_put_can_be_told_only_to_create(gate):
    def create(path, body):
        return conditional(gate, "PUT", path, body, "if-none-match", "*").status_code

    assert [create("/routes/auto", {"quality": 0.2}) for _ in range(2)] == [200, 412]


def test_a_dry_run_changes_nothing(gate, user):
    events, keys = len(gate.audit()), gate.get("/keys", user=user.name)

    assert tried(gate, "PATCH", "/models/light", {"tier": "flagship"})["tier"] == "flagship"
    assert tried(gate, "POST", f"/users/{user.name}/keys", {})["key"] is None
    assert tried(gate, "DELETE", f"/users/{user.name}")["deleted"] is False
    assert gate.admin("PUT", "/users/new", {"plan": "none"}, dry_run=True).status_code == 400

    assert gate.get("/models/light")["tier"] == "light"
    assert (len(gate.audit()), gate.get("/keys", user=user.name)) == (events, keys)


def test_a_deletion_says_what_goes_with_it(gate):
    service = gate.user(key={"service": True})
    for name in ("ann", "bo"):
        service.chat(headers={"x-tallygate-user": name})

    also = tried(gate, "DELETE", f"/users/{service.name}")["also"]
    done = gate.cli("users", "delete", service.name)

    end_users = [f"{service.name}:ann", f"{service.name}:bo"]
    assert {each["kind"]: each["names"] for each in also} == {
        "users": end_users,
        "keys": [service.key_id],
    }
    assert f"Also deleted the users {', '.join(end_users)}." in done.stderr


def test_a_refused_deletion_names_every_dependant(gate):
    gate.configure("""
routes.a = { models = ["light", "standard"] }
routes.b = { strategy = "task", tasks = { code = "standard" }, judge = "light" }
models.spare = { provider = "mock", price = { input = 0, output = 0 }, fallbacks = ["light"] }
""")

    error = gate.admin("DELETE", "/models/light").json()["error"]

    assert error["message"].startswith(
        "It is still used by the model spare and by the routes a, b."
    )
    keys = ["models.spare.fallbacks", "routes.a.models", "routes.b.judge"]
    assert [each["key"] for each in error["used_by"]] == keys


@pytest.mark.parametrize(
    ("plan", "key", "words"),
    [
        ({"limits": [limit(5), limit(5, then="downgrade")]}, "limits[1]", "never reached"),
        ({"limits": [limit(9, "day", then="downgrade"), limit(5)]}, "limits[0]", "never reached"),
        ({"limits": [limit(5), limit(6)]}, "limits[1]", "block at $5 per month"),
        ({"limits": [limit(5)], "markup": 0}, "limits[0]", "markup of 0"),
        ({"limits": [limit(5, then="downgrade")], "max_tier": "light"}, "limits[0]", "above"),
        ({"limits": [limit(5, tier="flagship")], "max_tier": "light"}, "limits[0]", "not allow"),
        ({"limits": [limit(5, then="downgrade")], "models": ["standard"]}, "limits[0]", "a block"),
        ({"own_keys": False, "own_keys_first": True}, "own_keys_first", "does nothing"),
    ],
)
def test_a_dead_setting_of_a_plan_is_warned_of(gate, plan, key, words):
    found = warned(gate, "PUT", "/plans/tried", plan)

    assert list(found) == [("tried", key)] and words in found["tried", key]


@pytest.mark.parametrize(
    "limits",
    [
        [limit(4, then="downgrade"), limit(5)],
        [limit(9, then="downgrade"), limit(5, "day")],
        [limit(9, "week", then="downgrade"), limit(5)],  # a week may lie in two months
        [limit(9, "day", then="downgrade"), limit(0, "total")],  # prepaid, by credit
        [limit(9, then="downgrade"), limit(5, tier="flagship")],
        [limit(9, then="downgrade", models=["flagship"])],
        [limit(9, then="downgrade"), {"window": "month", "requests": 1}],
    ],
)
def test_limits_that_can_be_reached_are_not_warned_of(gate, limits):
    assert warned(gate, "PUT", "/plans/tried", {"limits": limits}) == {}


def test_a_limit_of_a_user_or_a_key_is_compared_with_the_plans(gate):
    user = gate.user(limit(5))

    for method, path in (("PATCH", ""), ("POST", "/keys")):
        found = warned(gate, method, f"/users/{user.name}{path}", {"limits": [limit(6)]})
        assert [key for _, key in found] == ["limits[0]"]
        assert not warned(gate, method, f"/users/{user.name}{path}", {"limits": [limit(4)]})


def test_dead_rules_aliases_and_rates_are_warned_of(gate):
    rules = [{"min_tokens": 9, "max_tokens": 3, "task": "code"}, {"reply": "a"}, {"reply": "b"}]
    route = {"models": ["light"], "aliases": ["standard"], "rules": rules}
    price = {"changes": [{"starts": "2020-01-01", "input": 7}]}

    keys = [key for _, key in warned(gate, "PUT", "/routes/r", route)]

    assert keys == ["aliases", "rules[0].min_tokens", "rules[2]"]
    assert list(warned(gate, "PATCH", "/models/light", {"price": price})) == [
        ("light", "price.input")
    ]


def test_what_a_deletion_leaves_dead_is_said_before_and_after(gate):
    user = gate.user(limit(5, then="downgrade"), key={"models": ["light"]})

    found = warned(gate, "DELETE", "/models/light")
    gate.change("DELETE", "/models/light")

    assert "like a block" in found[user.name, "limits[0]"]
    assert "`light` does not exist" in found[user.key_id, "models"]
    assert gate.get("/keys", user=user.name)["data"][0]["warnings"][0]["key"] == "models"
    assert user.chat(model="standard").status_code != 200
    assert gate.get("/warnings")["count"] >= 2


def test_a_change_of_plan_warns_of_the_keys_that_it_leaves_without_a_model(gate):
    user, light = gate.user(key={"models": ["flagship"]}), gate.user(max_tier="light")

    found = warned(gate, "PATCH", f"/users/{user.name}", {"plan": light.name})

    assert list(found) == [(user.key_id, "models")]


def test_the_commands_print_warnings(gate, user):
    key = gate.cli("keys", "create", user.name, "--expires-at", "2020-01-01")
    plan = gate.cli("plans", "set", "unsaved", "own_keys=false", "own_base_urls=true", "--dry-run")

    assert "expires_at: This time has passed" in key.stderr
    assert "Warning: plans.unsaved.own_base_urls" in plan.stderr
    assert gate.admin("GET", "/plans/unsaved").status_code == 404


def test_the_price_in_force_is_the_one_that_is_charged(gate, user):
    today = datetime.now(UTC).date()
    past, future = (str(today + timedelta(days)) for days in (-2, 2))
    changes = [{"starts": future, "input": 9}, {"starts": past, "input": 4, "output": 8}]
    price = {"changes": changes, "off_peak": {"factor": 0.5, "peak_hours": []}}

    pricing = gate.change("PATCH", "/models/light", {"price": price})["pricing"]
    user.chat(model="light")

    [row] = user.rows()
    cost = row["input_tokens"] * 2 + row["output_tokens"] * 4
    assert float(row["cost_usd"]) == cost / 10**6
    assert pricing["now"] == {"input": 2, "cached_input": 0.05, "output": 4}
    assert pricing["in_force"]["input"] == 4 and pricing["in_force"]["changes"] == changes[:1]


def test_a_price_that_drops_the_catalogs_rates_is_warned_of_once(gate):
    gate.configure(DEEPSEEK)

    pinned = warned(gate, "PATCH", "/models/pro", {"price": {"input": 1}})
    whole = gate.change("PATCH", "/models/pro", {"price": {"input": 1, "output": 2}})

    assert "vary by hour" in pinned["pro", "price"]
    assert "`cached_input`, `off_peak`" in whole["warnings"][0]["message"]
    assert warned(gate, "PATCH", "/models/pro", {"price": {"input": 2}}) == {}


def test_a_failed_check_names_the_address_and_a_likelier_one(gate, provider):
    gate.change("PATCH", "/providers/mock", {"base_url": f"{provider.url}/v1/chat/completions"})
    provider.always(status(404, b"404: Not Found"))

    found = gate.change("POST", "/providers/mock/test")

    assert found["likelier_base_url"] == f"{provider.url}/v1"
    assert found["keys"][0]["advice"].startswith(f"{provider.url}/v1/chat/completions answers")
