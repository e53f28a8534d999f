"""`/v1/me/keys`: users make keys for themselves, and never a wider one."""

from datetime import UTC, datetime, timedelta

import pytest

from gateway.accounts import own_keys
from gateway.accounts.keys import new_key
from gateway.config.account_specs import KeyRequest
from gateway.config.entries import Entry
from gateway.core.errors import RequestError
from tests.harness.gateway import User, error_of

KEYS = "/v1/me/keys"
DAILY = {"window": "day", "requests": 1}


def made(maker, **options):
    response = maker.request("POST", KEYS, options)
    assert response.status_code == 200, response.text
    return User(maker.gateway, maker.name, response.json())


def listed(user):
    return {key["id"]: key for key in user.request("GET", KEYS).json()["data"]}


def test_a_user_replaces_their_key(gate):
    old = gate.user(self_service=True)
    new = made(old, label="laptop")

    assert new.request("DELETE", f"{KEYS}/{old.key_id}").json()["revoked_at"]

    assert (old.chat().status_code, new.chat().status_code) == (401, 200)
    assert [row["key_id"] for row in new.rows()] == [new.key_id]
    shown = listed(new)[new.key_id]
    assert (shown["label"], shown["made_by"], shown["is_current"]) == ("laptop", old.key_id, True)
    assert not shown.keys() & {"key", "digest"}
    assert [event["actor"] for event in gate.audit()[-2:]] == [old.key_id, new.key_id]


def test_a_plan_without_self_service_opens_none_of_it(user):
    for method, path in (("GET", KEYS), ("POST", KEYS), ("DELETE", f"{KEYS}/{user.key_id}")):
        assert error_of(user.request(method, path)) == (403, "field_not_allowed")


def test_a_new_key_keeps_its_makers_models_and_expiry(gate):
    options = {"models": ["light", "standard"], "expires_at": "2999-01-01", "service": True}
    child = made(gate.user(self_service=True, key=options))
    grandchild = made(child, models=["light-2026-01-01"], expires_at="2998-01-01")

    shown = listed(child)
    assert [(key["models"], key["expires_at"][:4], key["service"]) for key in shown.values()] == [
        (["light", "standard"], "2999", False),
        (["light"], "2998", False),
    ]
    assert error_of(child.chat(model="flagship")) == (403, "model_not_allowed")
    assert error_of(grandchild.chat(model="standard")) == (403, "model_not_allowed")


def test_more_than_the_maker_has_is_refused(gate):
    maker = gate.user(self_service=True, key={"models": ["light"], "expires_at": "2999-01-01"})
    for status, param, value in [
        (403, "models", ["light", "flagship"]),
        (403, "models", ["auto"]),
        (403, "expires_at", "2999-01-02"),
        (403, "service", True),
        (400, "models", []),
        (400, "models", ["flagshop"]),
        (400, "expires_at", "2020-01-01"),
        (400, "user", "another"),
        (400, "sha256", "0" * 64),
        (400, "limits", [DAILY | {"models": ["light"] * 100}] * 32),
    ]:
        refused = maker.request("POST", KEYS, {param: value})
        assert (refused.status_code, refused.json()["error"]["param"]) == (status, param)
    mistyped = maker.request("POST", KEYS, {"limits": [DAILY | {"models": ["flagshop"]}]})
    assert (mistyped.status_code, "flagship" in mistyped.text) == (400, False)
    assert list(listed(maker)) == [maker.key_id]


def test_a_key_with_a_limit_cannot_multiply_it(gate):
    limited = made(gate.user(self_service=True), limits=[DAILY])

    assert [limited.chat().status_code for _ in range(2)] == [200, 429]
    assert error_of(limited.request("POST", KEYS, {"limits": [DAILY]}))[0] == 403


def test_a_key_neither_sees_nor_revokes_a_wider_one_or_another_users(gate):
    main, stranger = gate.user(self_service=True), gate.user(self_service=True)
    service, narrow = gate.key(main.name, service=True), made(main, models=["light"])
    member = gate.user(self_service=True, account={"parent": main.name})

    assert list(listed(main)) == [main.key_id, narrow.key_id]
    assert list(listed(narrow)) == [narrow.key_id]
    for caller, other in ((narrow, main), (main, service), (main, stranger), (member, main)):
        assert error_of(caller.request("DELETE", f"{KEYS}/{other.key_id}")) == (404, "not_found")
        assert other.chat().status_code == 200


def test_an_end_user_gets_no_key_through_their_service(gate):
    service = gate.user(self_service=True, key={"service": True})
    for method in ("GET", "POST"):
        refused = service.request(method, KEYS, headers={"x-tallygate-user": "carol"})
        assert error_of(refused) == (403, "user_not_allowed")


def test_a_user_has_only_so_many_keys(gate):
    maker = gate.user(self_service=True)
    *_, last = (made(maker) for _ in range(own_keys.MAX_LIVE - 1))

    assert error_of(maker.request("POST", KEYS)) == (409, "conflict")
    maker.request("DELETE", f"{KEYS}/{last.key_id}")
    assert made(maker).chat().status_code == 200


def revoked_keys(ages):
    now, spec = datetime.now(UTC), new_key("ann", KeyRequest())[0].spec
    changes = ({"created_at": now - age, "revoked_at": now, "made_by": "key_1"} for age in ages)
    return [Entry("keys", str(n), spec.model_copy(update=new)) for n, new in enumerate(changes)]


def test_making_and_revoking_keys_fills_nothing():
    recent = revoked_keys([timedelta(hours=23)] * own_keys.MAX_IN_A_DAY)
    with pytest.raises(RequestError) as refused:
        own_keys.make_room(recent)
    assert refused.value.status == 429
    assert int(refused.value.headers["retry-after"]) == pytest.approx(3_600, abs=300)
    assert own_keys.make_room(recent[1:]) == []

    old = revoked_keys(timedelta(days=2 + n) for n in range(own_keys.MAX_REMEMBERED + 2))
    assert own_keys.make_room(old) == [Entry("keys", key.name, None) for key in old[:-3:-1]]
