"""`q=` on users, keys and packs."""

import asyncio
import random

from gateway.admin.search import SearchQuery, search
from gateway.config.account_specs import UserSpec
from gateway.config.entries import Entry
from gateway.config.search_index import searchable
from tests.harness.packs import buy


def names(gate, path, field, **query):
    return [item[field] for item in gate.get(path, **query)["data"]]


def test_users_are_found_by_any_part_of_a_name_or_metadata_in_any_case(gate, user):
    for name, more in {
        "Straße-Éloïse": {},
        "sought-team": {"metadata": {"sought_id": "cus_QX71", "note": "50% [of] .*"}},
        "sought-member": {"parent": "sought-team"},
    }.items():
        gate.change("PUT", f"/users/{name}", {"plan": user.name} | more)

    for query, found in [
        ({"q": "ASSE-éLO"}, ["Straße-Éloïse"]),
        ({"q": " _qx7 "}, ["sought-team"]),
        ({"q": "sought_id"}, ["sought-team"]),
        ({"q": "% [of] .*"}, ["sought-team"]),
        ({"q": "sought.*"}, []),
        ({"q": "sought", "limit": 1, "after": "sought-member"}, ["sought-team"]),
        ({"parent": "sought-team"}, ["sought-member"]),
        ({"plan": user.name, "q": "ught-"}, ["sought-member", "sought-team"]),
    ]:
        assert names(gate, "/users", "name", **query) == found
    assert gate.admin("GET", "/users", q="x" * 501).status_code == 400

    gate.change("PUT", "/users/sought-team", {"plan": user.name, "metadata": {"id": "cus_new"}})
    gate.admin("DELETE", "/users/sought-member").raise_for_status()
    for q, found in (("_qx7", []), ("cus_new", ["sought-team"]), ("sought", ["sought-team"])):
        assert names(gate, "/users", "name", q=q) == found


def test_keys_are_found_by_id_user_or_label_and_never_by_secret(gate, user):
    key = gate.key(user.name, label="Zoë's 笔记本")
    for q in ("ZOË'S 笔", key.key_id[6:].upper()):
        assert names(gate, "/keys", "id", q=q) == [key.key_id]
    assert {user.key_id, key.key_id} <= {*names(gate, "/keys", "id", q=user.name, limit=1000)}
    assert names(gate, "/keys", "id", q="笔记", user="another") == []
    assert names(gate, "/keys", "id", q=key.key) == []


async def every_page(entries, q, limit):
    found, after = [], ""
    while after is not None:
        page, after = await search(entries, SearchQuery(q=q, limit=limit, after=after))
        found += page
    return found


def test_pages_give_each_match_once_and_in_order():
    rng, spec = random.Random(3), UserSpec(plan="p")
    every = {"".join(rng.choices("abAB", k=7)): None for _ in range(1_500)}
    entries = [searchable(Entry("users", name, spec)) for name in every]
    for q, limit in (("", 400), ("aab", 97), ("bbbbbb", 1), ("c", 5)):
        expected = sorted(name for name in every if q in name.lower())
        assert asyncio.run(every_page(entries, q, limit)) == expected


def test_a_pack_is_found_by_its_id_or_note_among_all_users(gate):
    ann, bo = gate.user(), gate.user()
    buy(ann, "sought_3Qy8", usd=1)
    buy(bo, "sought_9Zk2", tokens=5, note="Invoice 2027-114")

    assert gate.get("/packs", q="3qY")["data"] == [
        {"id": "sought_3Qy8", "user": ann.name, "note": None}
    ]
    assert names(gate, "/packs", "user", q="invoice 2027") == [bo.name]
    first = gate.get("/packs", q="sought_", limit=1)
    rest = names(gate, "/packs", "id", q="sought_", after=first["next"])
    assert {first["data"][0]["id"], *rest} == {"sought_3Qy8", "sought_9Zk2"}
