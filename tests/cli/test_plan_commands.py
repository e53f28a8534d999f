"""The commands for teams, keys' limits, packs, statements and search."""

import json
from functools import partial

import pytest

from tests.harness.gateway import User


@pytest.fixture
def cli(gate, tallygate):
    def cli(*arguments):
        done = tallygate(*arguments, TALLYGATE_URL=gate.url)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return cli


def column(table, at=0):
    return [line.split()[at] for line in table.splitlines()[1:]]


def test_a_member_is_placed_found_and_disabled(gate, cli, user):
    cli("users", "set", "1001", f"plan={user.name}", "anchor=2020-01-31")
    values = ("parent=1001", "metadata.crm.id=40417", "metadata.vip=true", "disabled=true")
    shown = json.loads(cli("users", "set", user.name, *values, "--json"))

    assert shown["metadata"] == {"crm.id": "40417", "vip": "true"}
    for options in (
        ("--search", "4041"),
        ("list", "--parent", "1001"),
        ("--search", "CRM.", "list"),
    ):
        assert column(cli("users", *options)) == [user.name]
    assert user.chat().status_code == 403


def test_a_keys_limit_is_set_and_changed(gate, cli, user):
    options = ("--limit", '{window = "day", requests = 1}', "--label", "Nightly-77", "--json")
    key = User(gate, user.name, json.loads(cli("keys", "create", user.name, *options)))
    assert [key.chat().status_code for _ in range(2)] == [200, 429]

    cli("keys", "set", key.key_id, 'limits=[{window = "day", requests = 2}]', "label=77077")
    assert [key.chat().status_code for _ in range(2)] == [200, 429]
    assert "window=day requests=2" in cli("keys", "--search", "77077", "--user", user.name)
    cli("keys", "set", key.key_id, "limits=null")
    assert key.chat().status_code == 200


def test_a_change_of_a_key_is_checked(gate, user):
    patch = partial(gate.admin, "PATCH", f"/keys/{user.key_id}")
    mistyped = {"window": "day", "usd": 1, "models": ["lihgt"]}
    for body in ({"models": ["lihgt"]}, {"limits": [mistyped]}, {"service": True}):
        assert patch(body).status_code == 400
    gate.change("DELETE", f"/keys/{user.key_id}")
    assert patch({"label": "back"}).status_code == 409


def test_a_teams_usage_and_statement_are_shown(gate, cli):
    team = gate.user()
    member = gate.user(account={"parent": team.name})
    member.chat(model="light", headers={"x-tallygate-tags": "web"})

    assert cli("usage", "--user", team.name) == "None.\n"
    assert column(cli("usage", "--user", team.name, "--members", "--by", "tag")) == ["web"]
    [start] = column(cli("statements", team.name))
    head, *tables = cli("statements", team.name, start).split("\n\n")
    assert "0.00002 USD" in head and head.endswith("Still open.")
    assert [column(table) for table in tables] == [[member.name], ["light"], ["web"]]
    assert f",member,{member.name},1," in cli("statements", team.name, start, "--csv")


def test_a_pack_of_tokens_pays_and_is_counted(gate, cli):
    user = gate.user({"window": "total", "tokens": 0})
    assert user.chat().status_code == 429
    cli("packs", "add", user.name, "--id", "p#1", "--tokens", "9000", "--expires-at", "2999-01-01")
    assert user.chat(model="light").status_code == 200

    assert "8985" in cli("packs", "list", user.name).split()
    assert "8985" in cli("users", "quota", user.name).split()
    assert json.loads(cli("packs", "void", user.name, "p#1", "--json"))["forfeited"] == "8985"
    assert gate.metric("tallygate_pack_tokens_total", plan=user.name) == 15
    assert gate.metric("tallygate_refusals_total", plan=user.name, code="insufficient_quota") == 1


def test_a_pack_that_can_pay_for_nothing_gets_a_warning(gate, tallygate, user):
    done = tallygate("packs", "add", user.name, "--id", "p", "--usd", "5", TALLYGATE_URL=gate.url)
    assert (done.returncode, "has no dollar limit" in done.stderr) == (0, True)
