import json

from tests.harness.gateway import User, run


def test_a_user_is_set_up_served_and_billed_from_the_command_line(gate):
    limits = 'limits=[{ window = "day", usd = 2 }]'
    assert gate.cli("plans", "set", "cli", "markup=2", limits).returncode == 0
    assert gate.cli("users", "set", "ann@cli", "plan=cli").returncode == 0
    ann = User(gate, "ann@cli", json.loads(gate.cli("keys", "create", "ann@cli", "--json").stdout))

    ann.chat(model="light")

    table = gate.cli("usage", "--user", ann.name).stdout
    assert table.splitlines()[1].split() == [ann.name, "light", "1", "10", "5", "0.00004"]
    assert "1.99996" in gate.cli("users", "quota", ann.name).stdout
    gate.cli("keys", "revoke", ann.key_id)
    assert ann.chat().status_code == 401


def test_a_secret_can_come_from_standard_input(gate, user, provider):
    changed = gate.cli("providers", "set", "mock", "api_key=-", input="piped-key\n")
    user.chat()
    assert provider.seen[0].headers["authorization"] == "Bearer piped-key"
    assert "piped-key" not in changed.stdout


def test_a_group_alone_lists_as_a_table_or_json(gate):
    assert "flagship" in gate.cli("models").stdout
    assert len(json.loads(gate.cli("models", "--json", "list").stdout)["data"]) == 3


def test_a_terminal_is_not_sent_a_users_escape_codes(gate, user):
    gate.key(user.name, label="\x1b[2J[bold]x")
    assert "\\x1b[2J[bold]x" in gate.cli("keys", "--user", user.name).stdout


def test_failures_are_one_line_that_names_the_cause(gate, tmp_path):
    assert "did you mean `light`" in gate.cli("models", "get", "lihgt").stderr
    assert "TALLYGATE_ADMIN_KEY" in run("users", cwd=tmp_path, TALLYGATE_ADMIN_KEY=None).stderr
    astray = run("users", "--url", f"{gate.provider.url}", cwd=tmp_path)
    assert (astray.returncode, astray.stderr.count("\n")) == (1, 1)
