"""LiteLLM's listings, brought into a running gateway. The rows have the fields of its tables."""

import hashlib
import itertools
import json

import pytest

from tests.harness.gateway import User, error_of

_serial = itertools.count()


class Move:
    """One test's export. Its names are its own, since the gateway is shared."""

    def __init__(self, gate, tallygate, folder):
        self.gate, self.tallygate, self.folder, self.tag = gate, tallygate, folder, next(_serial)

    def name(self, name):
        return f"{name}{self.tag}"

    def key(self, alias, user=None, team=None, **more):
        token = hashlib.sha256(f"sk-{self.name(alias)}".encode()).hexdigest()
        row = {"token": token, "key_name": "sk-...abcd", "key_alias": self.name(alias)}
        row |= {"user_id": user and self.name(user), "team_id": team and self.name(team)}
        row |= {"spend": 0.0, "max_budget": None, "expires": None, "models": [], "blocked": None}
        return row | {"aliases": {}, "metadata": {}, "model_max_budget": {}} | more

    def user(self, name, **more):
        return {"user_id": self.name(name), "user_email": None, "user_role": "internal_user"} | more

    def team(self, name, **more):
        return {"team_id": self.name(name), "team_alias": self.name(name), "keys": []} | more

    def run(self, *answers, options=(), code=0):
        (self.folder / "e.json").write_text("".join(map(json.dumps, answers)))
        done = self.tallygate(
            "import", "litellm-keys", "e.json", *options, TALLYGATE_URL=self.gate.url
        )
        assert done.returncode == code, done.stderr
        return done

    def client(self, alias):
        return User(self.gate, None, {"key": f"sk-{self.name(alias)}", "id": None})

    def limits(self, user):
        limits = self.gate.get(f"/users/{user}/quota")["limits"]
        return [(limit["window"], limit["unit"], limit["limit"]) for limit in limits]


@pytest.fixture
def move(gate, tallygate, tmp_path):
    return Move(gate, tallygate, tmp_path)


def test_a_key_works_as_its_user_within_their_budget(move):
    email = f"{move.name('ann')}@example.com"
    ann = move.user("ann", user_email=email, max_budget=10.5, budget_duration="30d", rpm_limit=60)
    key = move.key("laptop", "ann", expires="2099-01-02T03:04:05.678000Z")

    done = move.run({"keys": [key], "total_count": 1}, {"users": [ann], "total": 1})

    assert (done.stdout, done.stderr) == ("Imported 1 of 1 key, and 1 user.\n", "")
    assert move.client("laptop").chat().status_code == 200
    assert [row["user"] for row in move.gate.rows(user=email)] == [email]
    assert move.limits(email) == [("month", "usd", "10.5"), ("minute", "requests", 60)]
    [stored] = move.gate.get("/keys", user=email)["data"]
    assert (stored["label"], stored["expires_at"][:19]) == (key["key_alias"], "2099-01-02T03:04:05")


def test_a_keys_own_budget_and_its_teams_both_hold(move):
    spent = move.key("spent", team="red", max_budget=5, spend=5.0001)
    keys = [
        spent,
        move.key("part", team="red", max_budget=5, spend=1.25),
        move.key("a", team="red"),
    ]
    move.run({"keys": keys}, [move.team("red", max_budget=100, budget_duration="7d")])
    team = f"team-{move.name('red')}"

    assert error_of(move.client("spent").chat()) == (429, "insufficient_quota")
    assert move.client("part").chat().status_code == move.client("a").chat().status_code == 200
    me = move.client("part").me()
    assert (me["user"], {limit["limit"] for limit in me["limits"]}) == (team, {"3.75", "100"})
    [limit] = move.gate.get(f"/users/{team}/quota")["limits"]
    assert (limit["window"], limit["limit"], limit["spent"]) == ("week", "100", "0.00004")


def test_a_members_budget_is_shared_by_their_keys_in_the_team(move):
    member = {"user_id": move.name("bo"), "team_id": move.name("red"), "budget_id": "b", "spend": 0}
    budget = {"budget_id": "b", "max_budget": 2, "budget_duration": "1d", "tpm_limit": 9000}
    keys = [move.key("one", "bo", "red"), move.key("two", "bo", "red")]

    move.run({"keys": keys}, [move.team("red", team_memberships=[member])], [budget])

    name = f"team-{move.name('red')}.{move.name('bo')}"
    assert move.client("one").me()["user"] == move.client("two").me()["user"] == name
    assert move.limits(name) == [("day", "usd", "2"), ("minute", "tokens", 9000)]


def test_an_organization_a_team_a_member_and_a_key_all_limit_one_request(move):
    org = {"organization_id": "o", "organization_alias": move.name("inc"), "budget_id": "b"}
    org |= {"spend": 0.0, "members": [], "litellm_budget_table": {"max_budget": 400}}
    member = {"user_id": move.name("bo"), "litellm_budget_table": {"max_budget": 20}}
    team = move.team("red", organization_id="o", max_budget=300, team_memberships=[member])
    key = move.key("k", "bo", "red", org_id="o", max_budget=1, max_parallel_requests=2)

    assert move.run([key], [team], [org]).stderr == ""

    assert move.client("k").chat().status_code == 200
    me = move.client("k").me()
    spent = {limit["limit"]: limit["spent"] for limit in me["limits"]}
    assert spent == dict.fromkeys(("1", "20", "300", "400"), "0.00002")
    assert move.gate.get(f"/plans/{me['plan']}")["max_concurrency"] == 2


def test_limits_on_one_model_leave_the_others_open(move):
    budgets = {"flag*": {"budget_limit": 0, "time_period": "1d"}, "gone": {"max_budget": 1}}
    budgets["light"] = {"max_budget": "much"}
    key = move.key("k", "ann", model_max_budget=budgets)
    ann = move.user("ann", metadata={"model_rpm_limit": {"standard": 0}})

    notes = move.run([key], [ann]).stderr

    assert "the limits on gone" in notes and "the limits on light" in notes
    answers = [move.client("k").chat(model=name) for name in ("flagship", "standard", "light")]
    # Or the shared gateway could not delete the model that it names.
    move.gate.change("PATCH", f"/users/{move.name('ann')}", {"limits": None})
    assert [answer.status_code for answer in answers] == [429, 429, 200]


def test_an_odd_period_keeps_its_rate_and_says_so(move):
    key = move.key("k", max_budget=30, budget_duration="3mo", spend=2)
    key["budget_limits"] = json.dumps([{"max_budget": 1, "budget_duration": "24h"}])
    done = move.run([key])
    assert move.limits(f"key-{move.name('k')}") == [("month", "usd", "10"), ("day", "usd", "1")]
    assert "guessed: $30 for each 3mo is $10 for each month" in done.stderr
    assert "the present period starts again from $0" in done.stderr


@pytest.mark.parametrize(
    ("own", "teams", "allowed"),
    [
        ([], [], None),
        (["all-proxy-models"], [], None),
        (["all-team-models"], ["light"], ["light"]),
        ([], ["light", "gone"], ["light"]),
        (["light", "flagship"], ["flagship", "standard"], ["flagship"]),
        (["*a*d"], ["all-proxy-models"], ["standard"]),
        (["big"], ["*"], ["standard", "flagship"]),
        (["light-2026-01-01"], [], ["light"]),
    ],
)
def test_a_key_gets_the_models_that_it_and_its_team_allow(move, tmp_path, own, teams, allowed):
    entries = [
        {"model_name": name, "model_info": {"access_groups": ["big"]}}
        for name in ("standard", "flagship")
    ]
    (tmp_path / "c.yaml").write_text(json.dumps({"model_list": entries}))
    answers = [move.key("k", team="red", models=own)], [move.team("red", models=teams)]

    move.run(*answers, options=("--groups", "c.yaml"))

    [stored] = move.gate.get("/keys", user=f"team-{move.name('red')}")["data"]
    assert stored["models"] == allowed


@pytest.mark.parametrize(
    ("key", "user", "cause"),
    [
        ({"blocked": True}, {}, "blocked"),
        ({}, {"metadata": {"scim_active": False}}, "blocked"),
        ({"expires": "2020-01-01T00:00:00"}, {}, "expired"),
        ({"team_id": "litellm-dashboard"}, {}, "sign-in"),
        ({"allowed_routes": ["info_routes"]}, {}, "call no model"),
        ({"models": ["gone", "a-group"]}, {}, "none of its models"),
        ({"models": ["light"]}, {"models": ["no-default-models"]}, "none of its models"),
    ],
)
def test_a_key_that_could_call_no_model_here_is_left_out(move, key, user, cause):
    done = move.run([move.key("k", "ann", **key)], [move.user("ann", **user)])
    assert cause in done.stderr
    assert f"(key {move.name('k')})" in done.stderr
    assert move.client("k").chat().status_code == 401


def test_customers_become_the_end_users_of_a_service_key(move):
    customers = [
        {"user_id": "cy", "blocked": False, "litellm_budget_table": {"max_budget": 4}, "spend": 1},
        {"user_id": "di", "blocked": True},
    ]
    answers = [move.key("web")], customers
    assert "name their key with --service (customer cy, customer di)" in (
        move.run(*answers, options=["--dry-run"]).stderr
    )
    assert move.client("web").chat().status_code == 401

    move.run(*answers, options=("--service", move.name("web")))

    web, service = move.client("web"), f"key-{move.name('web')}"
    assert [web.chat(user=name).status_code for name in ("cy", "di", "new")] == [200, 429, 200]
    assert move.limits(f"{service}:cy") == [("total", "usd", "3")]
    assert move.gate.get(f"/users/{service}:new")["plan"] == "litellm-end-user"


def test_a_customer_does_not_change_the_limits_of_a_member_of_that_name(move):
    keys = [move.key("web", team="red"), move.key("own", "bo", "red")]
    customer = {"user_id": move.name("bo"), "blocked": True}
    move.run(keys, [move.team("red")], [customer], options=("--service", move.name("web")))
    assert move.client("web").chat(user=move.name("bo")).status_code == 429
    assert move.client("own").chat().status_code == 200


def test_a_second_run_updates_limits_and_keeps_what_the_operator_did(move):
    keys = [move.key("a", "ann"), move.key("b", "bo"), move.key("c", "bo")]
    move.run(keys, [move.user("ann", max_budget=5), move.user("bo")])
    move.gate.change("PUT", "/plans/chosen", {})
    move.gate.change("PATCH", f"/users/{move.name('bo')}", {"plan": "chosen"})
    stored = {key["label"]: key for key in move.gate.get("/keys", user=move.name("bo"))["data"]}
    move.gate.change("DELETE", f"/keys/{stored[move.name('c')]['id']}")

    done = move.run(keys, [move.user("ann", max_budget=5, spend=2), move.user("bo")], code=1)

    assert done.stdout == "Imported 2 of 3 keys, and 2 users.\n"
    assert f"refused: key {move.name('c')}" in done.stderr
    assert move.limits(move.name("ann")) == [("total", "usd", "3")]
    assert move.gate.get(f"/users/{move.name('bo')}")["plan"] == "chosen"
    assert move.client("c").chat().status_code == 401


def test_people_whose_names_look_alike_stay_apart(move):
    emails = [f"{move.name(name)}@example.com" for name in ("a+b", "a-b", "a:b", "a-b")]
    users = [move.user(f"u{at}-", user_email=email) for at, email in enumerate(emails)]
    move.run(users, [move.key(f"k{at}-", f"u{at}-") for at in range(4)])
    assert len({move.client(f"k{at}-").me()["user"] for at in range(4)}) == 4


def test_missing_pages_teams_and_fields_are_named(move):
    key = move.key("k", team="red", allowed_ips=["10.0.0.1"], metadata={"guardrails": ["pii"]})
    notes = move.run({"keys": [key], "total_count": 120}).stderr
    for note in ("1 of LiteLLM's 120 keys", "add /team/list", "allowed_ips", "guardrails"):
        assert note in notes


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ('{"keys": ["88dc28d0"]}', "return_full_object=true"),
        ('{"error": {"message": "Authentication Error"}}', "holds an error of LiteLLM's"),
        ('{"keys": [{"token": "a", "max_budget": "ten"}]}', "keys[0].max_budget"),
        ('{"keys": [{"token": "a", "max_budget": NaN}]}', "keys[0].max_budget"),
        ('{"keys": []}\n<html>', "line 2, column 1: is not JSON"),
        ('[{"model_name": "a"}]', "[0] is not from /key/list"),
    ],
)
def test_a_file_that_is_no_listing_gets_its_cause(tallygate, tmp_path, text, cause):
    (tmp_path / "e.json").write_text(text)
    done = tallygate("import", "litellm-keys", "e.json")
    assert done.returncode == 2
    assert cause in done.stderr
