from tests.harness.packs import buy, void


def test_a_user_pages_through_their_own_packs_without_the_notes(gate):
    team = gate.user()
    user = gate.user(account={"parent": team.name})
    assert user.request("GET", "/v1/me/packs").json() == {"data": [], "next": None}
    buy(team, "theirs", usd=1)
    for id in "abc":
        buy(user, id, usd=1, note="private")
    void(user, "a")

    first = user.request("GET", "/v1/me/packs?limit=2").json()
    second = user.request("GET", f"/v1/me/packs?limit=2&after={first['next']}").json()

    found = [(pack["id"], pack["status"]) for pack in first["data"] + second["data"]]
    assert found == [("c", "live"), ("b", "live"), ("a", "voided")]
    assert second["next"] is None and "private" not in str([first, second])
    assert user.request("GET", "/v1/me/packs?limit=0").status_code == 400
