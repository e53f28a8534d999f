import json
import shlex

import pytest

from gateway.accounts.keys import digest
from tests.docs.pages import example, run_script
from tests.harness.command import tallygate  # noqa: F401

GUIDE = "docs/guides/move-an-application.md"


@pytest.mark.slow
def test_an_application_keeps_its_code_and_is_metered(gate, tmp_path):
    spec = 'preset = "openai"\nbase_url = "$URL"\napi_key = "k"\nexpose = "catalog"'
    gate.configure(f"[providers.openai]\n{spec}")
    (tmp_path / "app.py").write_text(example(GUIDE, "application"))

    printed = run_script(gate.url, tmp_path, example(GUIDE, "switch"))

    [row] = gate.rows(user="helpdesk")
    assert (row["model"], row["plan"]) == ("gpt-5.2", "apps")
    assert row["cost_usd"] in printed.partition("Hello there.\n")[2]


def test_the_config_is_imported_with_the_notes_shown(tallygate, tmp_path):  # noqa: F811
    (tmp_path / "config.yaml").write_text(example(GUIDE, "litellm"))
    importing, checking = example(GUIDE, "import").splitlines()
    command, target = importing.split(" > ")

    done = tallygate(*shlex.split(command)[1:])
    (tmp_path / target).write_text(done.stdout)

    assert done.stderr == example(GUIDE, "import-notes")
    checked = tallygate(*shlex.split(checking)[1:], OPENAI_API_KEY="a-key")
    assert list(json.loads(checked.stdout)["models"]) == ["chat"]


def test_keys_are_shown_and_then_imported(gate, tallygate, tmp_path):  # noqa: F811
    key = {"token": digest("sk-of-the-manual"), "key_alias": "manual", "max_budget": 10}
    (tmp_path / "export.json").write_text(json.dumps({"keys": [key | {"budget_duration": "30d"}]}))
    lines = example(GUIDE, "import-keys").splitlines()

    shown, _ = (
        tallygate(*shlex.split(line, comments=True)[1:], TALLYGATE_URL=gate.url) for line in lines
    )

    assert shown.stdout.split()[-4:] == ["key-manual", "-", "litellm-10usd-month", "manual"]
    me = gate.http.get("/v1/me", headers={"api-key": "sk-of-the-manual"}).json()
    assert me["plan"] == "litellm-10usd-month"
