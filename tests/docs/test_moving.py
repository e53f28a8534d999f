import json
import shlex

from gateway.accounts.keys import digest
from tests.docs.pages import example
from tests.harness.command import tallygate  # noqa: F401


def test_the_config_is_imported_with_the_notes_shown(tallygate, tmp_path):  # noqa: F811
    (tmp_path / "config.yaml").write_text(example("docs/moving.md", "litellm"))
    importing, checking = example("docs/moving.md", "import").splitlines()
    command, target = importing.split(" > ")

    done = tallygate(*shlex.split(command)[1:])
    (tmp_path / target).write_text(done.stdout)

    assert done.stderr == example("docs/moving.md", "import-notes")
    checked = tallygate(*shlex.split(checking)[1:], OPENAI_API_KEY="a-key")
    assert list(json.loads(checked.stdout)["models"]) == ["chat"]


def test_keys_are_shown_and_then_imported(gate, tallygate, tmp_path):  # noqa: F811
    key = {"token": digest("sk-of-the-manual"), "key_alias": "manual", "max_budget": 10}
    (tmp_path / "export.json").write_text(json.dumps({"keys": [key | {"budget_duration": "30d"}]}))
    lines = example("docs/moving.md", "import-keys").splitlines()

    shown, _ = (
        tallygate(*shlex.split(line, comments=True)[1:], TALLYGATE_URL=gate.url) for line in lines
    )

    assert shown.stdout.split()[-4:] == ["key-manual", "-", "litellm-10usd-month", "manual"]
    me = gate.http.get("/v1/me", headers={"api-key": "sk-of-the-manual"}).json()
    assert me["plan"] == "litellm-10usd-month"
