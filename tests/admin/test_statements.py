import csv
import io
from datetime import UTC, datetime

import pytest

from gateway.admin.statements import Statement
from tests.harness.gateway import error_of
from tests.harness.statements import statements_of, total


@pytest.fixture
def tree(gate):
    """An organisation, its team and two members, who have spent $0.00066 together."""
    org = gate.user()
    team = gate.user(account={"parent": org.name})
    ann, bob = (gate.user(account={"parent": team.name}) for _ in range(2))
    org.chat(model="light")
    ann.chat(
        model="flagship", headers={"x-tallygate-tags": "=web,beta", "x-tallygate-task": "code"}
    )
    bob.chat(model="light", headers={"x-tallygate-tags": "beta"})
    bob.chat(model="light")
    return org, team, ann, bob


def sheet(response):
    assert response.content.startswith(b"\xef\xbb\xbf")
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))


def test_a_statement_has_its_members_spend_once_in_each_list(gate, tree):
    org, team, ann, bob = tree

    [statement] = statements_of(gate, org.name)

    def costs(section, name):
        return [(line[name], line["cost_usd"]) for line in statement[section]]

    assert Statement.model_validate(statement).model_dump() == statement
    assert statement["start"] == datetime.now(UTC).date().isoformat()
    assert (statement["closed"], statement["plan"]) == (False, org.name)
    assert (statement["cost_usd"], statement["currency"]) == ("0.00066", "USD")
    members = {org.name: "0.00002", ann.name: "0.0006", bob.name: "0.00004"}
    assert dict(costs("by_member", "user")) == members
    assert costs("by_model", "model") == [("flagship", "0.0006"), ("light", "0.00006")]
    tags = [([], "0.00004"), (["=web", "beta"], "0.0006"), (["beta"], "0.00002")]
    assert costs("by_tag", "tags") == tags
    assert statements_of(gate, team.name)[0]["cost_usd"] == "0.00064"


def test_members_come_in_pages_and_a_csv_has_them_all(gate, tree):
    path = f"/users/{tree[0].name}/statements"
    [listed] = sheet(gate.admin("GET", path, format="csv"))
    path += f"/{listed['start']}"

    first = gate.get(path, limit=1)
    second = gate.get(path, limit=1, after=first["next"])
    lines = sheet(gate.admin("GET", path, format="csv", limit=1))

    assert first["by_member"] + second["by_member"] == gate.get(path)["by_member"]
    assert second["next"] is None
    for section in ("total", "member", "model", "tag"):
        assert total(line for line in lines if line["section"] == section) == total([listed]) > 0
    assert [line["name"] for line in lines if line["section"] == "tag"] == [
        "",
        "'=web,beta",
        "beta",
    ]


def test_spend_stays_where_it_was_made_when_a_member_moves_or_goes(gate, tree):
    org, _, ann, bob = tree
    other = gate.user()

    gate.change("PATCH", f"/users/{ann.name}", {"parent": other.name})
    ann.chat(model="light")
    gate.change("DELETE", f"/users/{bob.name}")

    for user, cost in ((org, "0.00066"), (other, "0.00002")):
        [summary] = gate.get("/usage/summary", user=user.name, members=True)["data"]
        assert summary["cost_usd"] == statements_of(gate, user.name)[0]["cost_usd"] == cost
        assert total(gate.rows(user=user.name, members=True)) == total([summary])
    assert statements_of(gate, bob.name)[0]["cost_usd"] == "0.00004"
    gate.change("PUT", f"/users/{bob.name}", {"plan": org.name})
    assert statements_of(gate, bob.name)[0]["cost_usd"] == "0"


def test_usage_is_grouped_by_key_month_and_task(gate, tree):
    _, team, ann, bob = tree

    def groups(by, **query):
        found = gate.get("/usage/summary", user=team.name, by=by, **query)["data"]
        return {group[by]: group["requests"] for group in found}

    assert groups("user") == {}
    assert groups("key", members=True) == {ann.key_id: 1, bob.key_id: 2}
    assert groups("month", members=True) == {f"{datetime.now(UTC):%Y-%m}": 3}
    assert groups("task", members=True)["code"] == 1
    assert gate.admin("GET", "/usage", members=True).json()["error"]["param"] == "members"


def test_what_does_not_exist_is_not_found(gate, user):
    assert error_of(gate.admin("GET", "/users/nobody/statements")) == (404, "not_found")
    for start in ("2020-01-01", "soon"):
        response = gate.admin("GET", f"/users/{user.name}/statements/{start}")
        assert error_of(response) == (404, "not_found")


def test_the_plan_and_a_pack_share_a_members_call(gate):
    org = gate.user({"window": "period", "usd": 0.0004, "then": "block"})
    member = gate.user(account={"parent": org.name})
    gate.change("POST", f"/users/{org.name}/packs", {"id": "pay_1", "usd": 5})

    member.chat(model="flagship").raise_for_status()

    [statement], [row] = statements_of(gate, org.name), member.rows()
    assert (statement["plan_usd"], statement["pack_usd"]) == ("0.0004", "0.0002")
    assert statement["packs"] == [{"id": "pay_1", "pack_usd": "0.0002", "pack_tokens": 0}]
    assert row["packs"] == [{"user": org.name, "id": "pay_1", "usd": "0.0002", "tokens": 0}]
