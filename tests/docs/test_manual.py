"""The docs' examples run, and the docs name what the product has."""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from catalog.schema import Preset
from gateway.config.entries import SHAPES, TABLES
from tests.harness.gateway import TALLYGATE, clean_environment, run

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def example(page, name):
    text = (ROOT / page).read_text()
    return re.search(rf"<!-- test: {name} -->\n```\w+\n(.*?)```", text, re.DOTALL)[1]


@pytest.mark.parametrize("page", ["README.md", "docs/getting-started.md"])
def test_the_client_example_prints_its_model_cost_and_answer(gate, user, page):
    code = example(page, "client").replace("http://127.0.0.1:4000", gate.url)
    command = [sys.executable, "-c", code.replace("tg-...", user.key)]
    printed = subprocess.check_output(command, text=True, env=clean_environment())
    assert printed == "light 2e-05 Hello there.\n"


def test_the_first_plan_is_set_up_as_written(gate):
    environment = clean_environment(TALLYGATE_URL=gate.url, PATH=f"{Path(TALLYGATE).parent}:/bin")
    script = example("docs/getting-started.md", "plan")

    printed = subprocess.check_output(["sh", "-ec", script], text=True, env=environment)

    assert "flagship (flagship): task sql" in printed
    assert [limit["limit"] for limit in gate.get("/users/alice/quota")["limits"]] == ["5", "6"]


def test_the_example_configuration_and_price_are_valid(tmp_path):
    model = '[models.big]\nprovider = "basement"\n' + example("docs/billing.md", "price")
    (tmp_path / "tallygate.toml").write_text(example("docs/configuration.md", "config") + model)

    models = json.loads(run("check", cwd=tmp_path, DEEPSEEK_API_KEY="a-key").stdout)["models"]

    assert (models["flash"]["tier"], models["big"]["price"]["long"][0]["input"]) == ("light", 4)


def test_the_example_preset_is_valid():
    preset = Preset.model_validate(tomllib.loads(example("docs/architecture.md", "preset")))
    assert preset.models["example-small"].tier == "light"


def test_every_config_key_is_on_the_configuration_or_billing_page():
    text = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("configuration", "billing"))
    keys = {key for kind in ("settings", *TABLES) for key in SHAPES[kind].model_fields}
    assert {key for key in keys if not re.search(rf"`{key}`|\b{key} = ", text)} == set()


def test_every_warning_code_is_on_the_api_page():
    source = "".join(path.read_text() for path in (ROOT / "gateway").rglob("*.py"))
    codes = set(re.findall(r'(?:warnings\.add\(\s*|fired\[)"(\w+)"', source))
    page = (ROOT / "docs/api.md").read_text()
    assert "output_capped" in codes
    assert {code for code in codes if f"`{code}`" not in page} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_page_and_heading(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            slugs = {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}
            assert anchor in slugs, f"{path}#{anchor}"
