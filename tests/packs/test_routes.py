import json
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from tests.docs.pages import example
from tests.harness.gateway import error_of
from tests.harness.packs import buy, packs_of, void

LIMIT = {"window": "month", "usd": 1}


def post(user, body):
    return user.gateway.admin("POST", f"/users/{user.name}/packs", body)


def test_a_purchase_that_is_delivered_many_times_gives_one_pack(gate):
    user, body = gate.user(LIMIT), {"id": "pi_1", "usd": 5, "expires_at": "2999-01-01"}
    with ThreadPoolExecutor() as threads:
        answers = list(threads.map(lambda _: post(user, body).json(), range(6)))
    respelled = buy(user, "pi_1", usd="5.00", expires_at="2999-01-01T08:00:00+08:00")

    assert sorted(each["new"] for each in [*answers, respelled]) == [False] * 6 + [True]
    assert (respelled["remaining"], respelled["warnings"]) == ("5", [])
    assert packs_of(user) == {"pi_1": "5"}


def test_the_same_id_with_another_body_is_a_conflict(gate):
    user = gate.user(LIMIT)
    buy(user, "p", usd=5)
    for other in ({"usd": 6}, {"tokens": 5}, {"usd": 5, "expires_at": "2999-01-01"}):
        refused = post(user, {"id": "p"} | other)
        assert error_of(refused) == (409, "conflict") and list(other)[-1] in refused.text
    assert buy(gate.user(LIMIT), "p", usd=6)["new"]


@pytest.mark.parametrize("id", ["pi_1", "keys", "captures", "a?b#c%2F"])
def test_a_void_is_final_and_safe_to_repeat(gate, id):
    user = gate.user(LIMIT)
    buy(user, id, usd=5)

    voided = void(user, quote(id, safe=""))

    assert (voided["status"], voided["remaining"], voided["forfeited"]) == ("voided", "0", "5")
    assert void(user, quote(id, safe="")) == voided
    assert buy(user, id, usd=5) == voided | {"new": False, "warnings": []}
    changes = [e["action"] for e in gate.audit() if e["name"] == f"{user.name}/{id}"]
    assert changes == ["create", "update"]


def test_bad_purchases_are_refused_with_the_cause(gate):
    user = gate.user(LIMIT)
    for body, cause in [
        ({"usd": 1, "id": None}, "id"),
        ({"usd": 1, "id": "a/b"}, "slash"),
        ({"usd": 1, "id": ".."}, "URL"),
        ({}, "exactly one"),
        ({"usd": 1, "tokens": 1}, "exactly one"),
        ({"usd": 0}, "usd"),
        ({"usd": "NaN"}, "usd"),
        ({"usd": "0.0000000001"}, "usd"),
        ({"tokens": 1.5}, "tokens"),
        ({"tokens": 10**19}, "tokens"),
        ({"usd": 1, "expires_at": "soon"}, "expires_at"),
        ({"usd": 1, "expires_at": "9999-12-31T23:00:00-05:00"}, "expires_at"),
    ]:
        refused = post(user, {"id": "p"} | body)
        assert refused.status_code == 400 and cause in refused.text, body
    assert packs_of(user) == {}
    assert gate.admin("DELETE", f"/users/{user.name}/packs/p").status_code == 404
    assert gate.admin("POST", "/users/nobody/packs", {"id": "p", "usd": 1}).status_code == 404


def test_a_pack_that_could_pay_for_nothing_is_given_with_a_warning(gate):
    user = gate.user(LIMIT)
    [warning] = buy(user, "tokens", tokens=5, expires_at="9999-12-31T23:59:59")["warnings"]
    assert "no token limit" in warning
    late = buy(user, "late", usd=1, expires_at="2020-01-01")
    assert (late["status"], late["remaining"], len(late["warnings"])) == ("expired", "0", 1)


def test_packs_are_listed_in_the_order_of_their_purchase_and_users_see_no_note(gate):
    user = gate.user(LIMIT)
    for id in "cab":
        buy(user, id, usd=1, note="a difficult customer")
    first = gate.get(f"/users/{user.name}/packs", limit=2)
    rest = gate.get(f"/users/{user.name}/packs", after=first["next"])

    assert [pack["id"] for pack in first["data"] + rest["data"]] == list("cab")
    assert rest["next"] is None and rest["data"][0]["note"] == "a difficult customer"
    assert "difficult" not in str(user.me()) and len(user.me()["packs"]) == 3


def test_no_end_user_can_be_named_as_another_users_pack(gate):
    service = gate.user(key={"service": True})
    for name in ("carol/packs", "carol/packs/p"):
        assert service.chat(user=name).status_code == 400


def test_the_manuals_purchase_gets_the_answer_that_it_shows(gate):
    user, shown = gate.user(LIMIT), json.loads(example("docs/packs.md", "bought"))
    body = json.loads(re.search(r"-d '(.*)'", example("docs/packs.md", "buy"))[1])
    answer = post(user, body).json()
    assert answer == shown | {"user": user.name, "created_at": answer["created_at"]}
