"""What the console's pages of accounts ask of the admin API."""

from tests.harness.packs import packs_of


def test_the_tree_is_listed_one_level_at_a_time(gate):
    team, alone = gate.user(max_concurrency=3), gate.user()
    names = [f"{team.name}-a", f"{team.name}-b", f"{team.name}:end"]
    for name in names[:2]:
        gate.change("PUT", f"/users/{name}", {"plan": alone.name, "parent": team.name})
    gate.change("PUT", f"/users/{names[2]}", {"plan": alone.name})
    gate.change("PUT", f"/users/{names[0]}-x", {"plan": alone.name, "parent": names[0]})

    tops = {each["name"]: each["members"] for each in gate.get("/accounts", limit=1000)["data"]}
    first = gate.get("/accounts", under=team.name, limit=2)
    [last] = gate.get("/accounts", under=team.name, after=first["next"])["data"]
    line = gate.get("/accounts", under=f"{names[0]}-x")["line"]

    assert tops[team.name] == 3 and tops.keys().isdisjoint([alone.name, *names])
    assert [(u["name"], u["members"]) for u in first["data"]] == [(names[0], 1), (names[1], 0)]
    assert (last["name"], last["owner"]) == (names[2], team.name)
    assert [each["name"] for each in line] == [f"{names[0]}-x", names[0], team.name]
    assert line[-1]["max_concurrency"] == 3
    assert gate.admin("GET", "/accounts", under="nobody").status_code == 404


def test_a_quota_takes_in_the_limits_of_one_of_the_users_keys(gate):
    user, other = gate.user(key={"limits": [{"window": "total", "requests": 5}]}), gate.user()
    user.chat().raise_for_status()
    path = f"/users/{user.name}/quota"

    assert gate.get(path)["limits"] == []
    assert gate.get(path, key_id=user.key_id)["limits"] == user.me()["limits"] != []
    assert gate.admin("GET", path, key_id=other.key_id).json()["error"]["param"] == "key_id"


def test_a_dry_run_gives_no_pack_and_changes_no_key(gate, user):
    pack = gate.admin("POST", f"/users/{user.name}/packs", {"id": "a", "usd": 1}, dry_run=True)
    key = gate.admin("PATCH", f"/keys/{user.key_id}", {"expires_at": "2020-01-01"}, dry_run=True)

    assert pack.json()["warnings"] and packs_of(user) == {}
    assert key.json()["warnings"] and user.chat().is_success


def test_spending_with_members_needs_a_user(gate):
    assert gate.admin("GET", "/spending", members=True).json()["error"]["param"] == "members"
