"""The docs' examples run, and the docs name what the product has."""

import codecs
import json
import re
import shlex
import subprocess
import sys
import tomllib
from datetime import date
from functools import partial

import pytest

from gateway.accounts.keys import digest
from gateway.core.tasks import HEAVY_TASKS, TASKS
from tests.docs.pages import DOCUMENTED_URL, PAGES, ROOT, example, read, run_script
from tests.harness import outcomes
from tests.harness.gateway import MODELS, clean_environment, eventually
from tests.harness.provider import status
from tests.harness.strict import endpoints

pytestmark = pytest.mark.slow


@pytest.fixture
def shell(gate, tmp_path):
    """Runs a page's commands in an empty folder, against the gateway."""

    yield partial(run_script, gate.url, tmp_path)
    gate.admin("DELETE", "/users/alice")
    gate.admin("DELETE", "/plans/free")


@pytest.fixture
def alice(gate, shell):
    """The names of the example configuration, over the scripted provider."""
    gate.clear()
    gate.configure(MODELS.replace(".light]", ".flash]").replace(".flagship]", ".pro]"))
    gate.change("PUT", "/routes/private", {"models": ["standard"]})
    plan = tomllib.loads(example("docs/configuration.md", "config"))["plans"]["free"]
    gate.change("PUT", "/plans/free", plan | {"capture": True})
    gate.change("PUT", "/users/alice", {"plan": "free"})
    return gate.key("alice")


def run_python(code, gate, user, cwd=None):
    code = code.replace(DOCUMENTED_URL, gate.url).replace("tg-...", user.key)
    return subprocess.check_output(
        [sys.executable, "-c", code], text=True, env=clean_environment(), cwd=cwd
    )


def limits_of_alice(gate):
    limits = gate.get("/users/alice/quota")["limits"]
    return [limit["limit"] for limit in limits if limit["window"] == "month"]


@pytest.mark.parametrize("page", ["README.md", "docs/getting-started.md"])
def test_the_client_example_prints_its_model_cost_and_answer(gate, user, page):
    assert run_python(example(page, "client"), gate, user) == "light 2e-05 Hello there.\n"


def test_anthropics_sdk_is_answered(gate, user):
    run_python(example("docs/clients.md", "anthropic"), gate, user)
    assert [row["status"] for row in user.rows()] == ["ok"]


def test_a_recording_is_transcribed_and_spoken(gate, provider, user, tmp_path):
    spec = 'preset = "openai"\nbase_url = "$URL"\napi_key = "k"\nexpose = "catalog"'
    gate.configure(f"[providers.openai]\n{spec}")
    provider.always(endpoints.OpenAIEndpoints())
    (tmp_path / "morning.wav").write_bytes(endpoints.recording(30))

    printed = run_python(example("docs/endpoints.md", "audio"), gate, user, tmp_path)

    assert printed == f"30.0 0.003 {endpoints.SAID}\n"
    assert (tmp_path / "morning.mp3").read_bytes() == endpoints.AUDIO


def test_documents_are_ranked(gate, provider, user, shell):
    ranker = tomllib.loads(example("docs/endpoints.md", "config"))["models"]["ranker"]
    gate.change("PUT", "/models/ranker", ranker | {"provider": "mock"})
    provider.always(endpoints.CohereEndpoints())

    answer = json.loads(shell(example("docs/endpoints.md", "rerank"), KEY=user.key))

    assert (answer["results"][0]["index"], answer["usage"]["cost"]) == (1, 0.002)


def test_a_first_call_is_answered_and_an_error_has_the_shape_shown(user, shell):
    assert "x-tallygate-model: light" in shell(example("docs/api.md", "first-call"), KEY=user.key)

    refused = user.request("POST", "/v1/chat/completions", {"model": "auto"})
    assert refused.json() == json.loads(example("docs/api.md", "error"))


def test_a_user_is_made_and_found_through_the_admin_api(gate, shell):
    gate.change("PUT", "/plans/free", {})
    printed = shell(example("docs/api.md", "admin-call"))
    found = json.loads(printed[printed.index('{"data"') :])
    assert [each["name"] for each in found["data"]] == ["alice"]


def test_a_chat_provider_answers_in_anthropics_dialect(alice, shell):
    answer = json.loads(shell(example("docs/dialects.md", "translated"), KEY=alice.key))
    assert answer["content"] == [{"type": "text", "text": "Hello there."}]


def test_the_running_usage_ends_on_the_bill(gate, user):
    printed = run_python(example("docs/api.md", "running-usage"), gate, user).splitlines()
    assert len(printed) > 1 and printed[-1] == "15 2e-05"


def test_two_variables_are_enough_for_openais_sdk(user, shell):
    call = re.search(r"`(OpenAI\(\)\..*?)`", read("docs/clients.md"))[1]
    exports = example("docs/clients.md", "environment").replace("tg-...", user.key)
    code = f"from openai import OpenAI; print({call}.output_text)"
    assert shell(exports + shlex.join([sys.executable, "-c", code])) == "Hello there.\n"


def test_the_first_plan_is_set_up_as_written(gate, shell):
    assert "flagship (flagship): task sql" in shell(example("docs/getting-started.md", "plan"))
    assert limits_of_alice(gate) == ["5", "6"]


def test_a_key_is_made_and_revoked(gate, alice, shell):
    shell(example("docs/billing.md", "keys").replace("key_...", alice.key_id))

    assert "laptop" in [key["label"] for key in gate.get("/keys", user="alice")["data"]]
    assert alice.chat().status_code == 401


def test_keys_that_clients_hold_are_imported(gate, alice, shell):
    first, second = "sk-the-first-old-key", "sk-the-second-old-key"
    shell(example("docs/billing.md", "import-key"), OLD_KEY=first, OLD_DIGEST=digest(second))

    for key in (first, second):
        assert gate.http.get("/v1/me", headers={"api-key": key}).json()["user"] == "alice"


def test_a_member_of_the_example_team_has_the_limits_shown(gate):
    for kind, entries in tomllib.loads(example("docs/accounts.md", "team")).items():
        for name, entry in entries.items():
            gate.change("PUT", f"/{kind}/{name}", json.loads(json.dumps(entry, default=str)))

    limits = gate.key("li").me()["limits"]

    assert [(each["account"], each["limit"]) for each in limits] == [
        ("li", 50),
        ("li", "5"),
        ("acme", "20"),
    ]
    for path in ("users/li", "users/acme", "plans/member", "plans/team"):
        gate.change("DELETE", f"/{path}")


def test_a_credit_raises_both_limits(gate, alice, shell):
    shell(example("docs/billing.md", "credit"))
    assert limits_of_alice(gate) == ["15", "16"]


def test_a_month_is_exported(shell, tmp_path):
    shell(example("docs/billing.md", "export"))
    assert (tmp_path / "december.csv").read_bytes().startswith(codecs.BOM_UTF8 + b"user,")


def test_the_prompt_caches_savings_are_listed(alice, shell):
    alice.chat()
    header, row, *_ = shell(example("docs/prompt-cache.md", "cache-savings")).splitlines()
    assert header.split()[-2:] == ["cache_hit_rate", "cache_savings_usd"]
    assert len(row.split()) == len(header.split())


def test_a_decision_has_the_fields_shown(alice, shell):
    decision = json.loads(shell(example("docs/routing.md", "route")))
    shown = json.loads(example("docs/routing.md", "decision"))

    assert decision.keys() == shown.keys()
    for field in ("model", "task", "tier"):
        assert decision[field] == shown[field]
    assert decision["reason"].split(":")[1] == shown["reason"].split(":")[1]
    assert decision["candidates"][0].keys() == shown["candidates"][0].keys()


def test_the_upgrade_notes_table_keeps_each_task_in_its_tier(gate, user):
    gate.configure(example("docs/upgrading.md", "old-table"))
    assert gate.admin("GET", "/routes/auto").json()["tasks"] == {
        task: "flagship" if task in HEAVY_TASKS else "light" for task in TASKS
    }
    for prompt, model in (("Write hello world in Python", "flagship"), ("Hello!", "light")):
        assert user.chat(prompt).headers["x-tallygate-model"] == model


def test_the_history_and_top_show_a_request(alice, shell):
    request_id = alice.chat().headers["x-request-id"]
    eventually(lambda: alice.gateway.admin("GET", f"/requests/{request_id}").is_success)

    history = shell(example("docs/monitoring.md", "requests").replace("req_...", request_id))

    assert request_id in history
    assert "flash" in shell(example("docs/monitoring.md", "top"))


def test_a_file_and_captures_are_replayed(gate, alice, provider, shell, tmp_path):
    (tmp_path / "cases.jsonl").write_text(example("docs/replay.md", "cases"))
    request_id = alice.chat(headers={"x-tallygate-trace": "fix-bug-17"}).headers["x-request-id"]
    eventually(lambda: gate.admin("GET", f"/requests/{request_id}").json().get("capture"))

    shell(example("docs/replay.md", "replay"))

    assert len(provider.models) == 1 + 4 * 2 + 1  # hers, each row on two models, and the trace


def test_a_route_is_fitted_and_an_answer_scored(gate, user, shell, tmp_path):
    gate.change("PUT", "/routes/support", outcomes.ROUTE)
    shown = json.loads(example("docs/calibration.md", "outcomes"))
    outcomes.write(tmp_path / "scores.jsonl", [shown, *outcomes.rows()])

    shell(example("docs/calibration.md", "fit"))
    request_id = user.chat(model="support").headers["x-request-id"]
    script = example("docs/calibration.md", "feedback").replace("req_...", request_id)

    assert (tmp_path / "support.svg").exists()
    assert json.loads(shell(script, KEY=user.key))["applied"]


def test_a_user_stores_a_key_of_their_own(user, shell):
    stored = json.loads(shell(example("docs/security.md", "own-key"), KEY=user.key))
    assert stored["models"] == ["my-flash"]
    user.request("DELETE", "/v1/me/providers/mine").raise_for_status()


def test_a_named_admin_key_is_made_and_used(user, shell):
    assert "Ann in finance" in shell(example("docs/roles.md", "admin-key"))


def test_providers_still_answer_after_the_master_key_is_rotated(user, shell):
    shell(example("docs/security.md", "rotate"))
    assert user.chat().status_code == 200


def test_keys_are_checked_and_prices_compared(provider, shell):
    provider.always(status(200, {"data": [{"id": "light"}]}))
    assert "mock" in shell(example("docs/providers.md", "providers"))
    shell(example("docs/providers.md", "catalog"))


def test_a_running_gateway_is_backed_up(gate, shell, tmp_path):
    (tmp_path / "tallygate-data").symlink_to(gate.data_dir)
    shell(example("docs/operations.md", "backup").replace("/backups/", ""))
    assert (tmp_path / "monday.db").exists()


def test_the_classifier_is_measured_and_trained(shell, tmp_path):
    for name in ("prompts.csv", "other-prompts.csv"):
        (tmp_path / name).write_text(example("docs/classifier.md", "prompts"))

    assert "sql" in shell(example("docs/classifier.md", "eval"))
    assert "Trained on 2 prompts" in shell(example("docs/classifier.md", "train"))


def test_every_toml_example_is_valid_on_top_of_the_example_configuration(shell, tmp_path):
    others = ("coding-agent.md", "production.md", "architecture.md")  # whole files, and a preset
    texts = [read(page) for page in PAGES if page.name not in others]
    config = {"models": {"big": {"provider": "basement"}}}
    for block in re.findall(r"```toml\n(.*?)```", "".join(texts), re.DOTALL):
        merge(config, tomllib.loads(block))
    lines = (f"{key} = {as_toml(value)}\n" for key, value in config.items())
    (tmp_path / "tallygate.toml").write_text("".join(lines), encoding="utf-8")

    script = example("docs/configuration.md", "check")
    shown = json.loads(shell(script, DEEPSEEK_API_KEY="a-key", BILLING_WEBHOOK_SECRET="a-secret"))

    assert shown["models"]["flash"]["tier"] == "light"
    assert shown["models"]["big"]["price"]["long"][0]["input"] == 4
    assert {"support", "agent", "auto"} <= shown["routes"].keys()


def merge(table, more):
    for key, value in more.items():
        if isinstance(value, dict):
            merge(table.setdefault(key, {}), value)
        else:
            table[key] = value


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}" = {as_toml(item)}' for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(as_toml, value))}]"
    return str(value) if isinstance(value, date) else json.dumps(value)


def test_every_marked_example_is_run():
    marks = {mark for page in PAGES for mark in re.findall(r"<!-- test: (\S+) -->", read(page))}
    tests = "".join(map(read, (ROOT / "tests").rglob("test_*.py")))
    assert marks == set(re.findall(r'example\([^,()]+, "([\w-]+)"\)', tests))


def test_no_page_has_the_marks_of_a_merge():
    assert [page.name for page in PAGES if re.search(r"(?m)^[<>]{7} ", read(page))] == []


def test_the_contents_list_every_page():
    listed = {ROOT / "docs" / link for link in re.findall(r"\]\((.*?)\)", read("docs/README.md"))}
    assert set(PAGES) - listed == {ROOT / "README.md", ROOT / "docs/README.md"}
    assert "(docs/README.md)" in read("README.md")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_to_a_page_and_heading(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            slugs = {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}
            assert anchor in slugs, f"{path}#{anchor}"
