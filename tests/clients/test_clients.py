"""Real clients, changed in nothing but base URL, key and model. `tests/clients/run` runs these."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.harness.provider import status
from tests.harness.speakers import DIALECTS, SIGNATURE, Said, model_of

HERE = Path(__file__).parent
PYTHON = HERE.parents[1] / ".venv-clients/bin/python"
THOUGHT = "Only the tool can know this."
PROGRAMS = {
    "pydantic-ai": [PYTHON, "with_pydantic_ai.py"],
    "openai-agents": [PYTHON, "with_openai_agents.py"],
    "openai-agents-on-chat": [PYTHON, "with_openai_agents.py", "chat"],
    "langchain": [PYTHON, "with_langchain.py"],
    "node-sdk": ["node", "with_node_sdk.js"],
    "vercel": ["node", "with_vercel.js"],
    "vercel-streamed": ["node", "with_vercel.js", "stream"],
}
CODEX_CONFIG = """
model = "agent"
model_provider = "tallygate"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = {{ plugins = false, apps = false }}

[model_providers.tallygate]
name = "Tallygate"
base_url = "{url}/v1"
env_key = "OPENAI_API_KEY"
"""

pytestmark = [
    pytest.mark.skipif(os.environ.get("TALLYGATE_CLIENTS") != "1", reason="run tests/clients/run"),
    pytest.mark.parametrize("dialect", DIALECTS),
]


@pytest.fixture
def user(gate, dialect):
    gate.configure(model_of(dialect, "agent"))
    return gate.user()


@pytest.fixture
def launch(user, provider, tmp_path):
    """Runs a client. Its proxy is the scripted provider, so that it cannot call anyone else."""
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "MODEL": "agent",
        "OPENAI_BASE_URL": f"{user.gateway.url}/v1",
        "OPENAI_API_KEY": user.key,
        "HTTPS_PROXY": provider.url,
        "NO_PROXY": "127.0.0.1",
        "DO_NOT_TRACK": "1",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "LANGSMITH_TRACING": "false",
    }

    def launch(*command):
        done = subprocess.run(
            command,
            cwd=tmp_path,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip().splitlines()[-1]

    return launch


def demanding(dialect, call, result):
    """A model that calls a tool, then answers 400 unless its own reasoning comes back too."""
    original = THOUGHT if dialect == "chat" else SIGNATURE

    async def reply(request, body):
        history = str(body.get("messages") or body["input"])
        if "call_77" not in history:
            return await Said("", THOUGHT, [("call_77", *call)])(request, body)
        turns = body.get("messages", ())
        returned = (
            [turn.get("reasoning_content") for turn in turns] if dialect == "chat" else history
        )
        if original not in returned or result not in history:
            return await status(400)(request, body)
        return await Said("Take a coat.")(request, body)

    return reply


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_framework_finishes_a_tool_loop(user, provider, launch, dialect, name):
    provider.always(demanding(dialect, ("weather", {"city": "Oslo"}), "cold in Oslo"))
    runner, program, *arguments = PROGRAMS[name]

    assert launch(runner, HERE / "programs" / program, *arguments) == "Take a coat."
    assert [row["status"] for row in user.rows()] == ["ok", "ok"]


def test_codex_finishes_a_tool_loop(user, provider, launch, dialect, tmp_path):
    (tmp_path / ".codex").mkdir()
    (tmp_path / ".codex/config.toml").write_text(CODEX_CONFIG.format(url=user.gateway.url))
    (tmp_path / "forecast.txt").write_text("cold in Oslo")
    provider.always(
        demanding(dialect, ("exec_command", {"cmd": "cat forecast.txt"}), "cold in Oslo")
    )

    codex = HERE / "node_modules/.bin/codex"
    assert launch(codex, "exec", "--skip-git-repo-check", "Read the forecast.") == "Take a coat."
    assert [row["status"] for row in user.rows()] == ["ok", "ok"]
