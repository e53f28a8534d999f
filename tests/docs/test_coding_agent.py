"""The guide's settings, read as each agent reads them, over a DeepSeek that refuses as it does."""

import tomllib

import anthropic
import openai
import pytest

import catalog
from tests.docs.pages import DOCUMENTED_URL, example, run_script
from tests.harness.strict import FAMILIES, Turn, strict

GUIDE = "docs/guides/coding-agent.md"
TOOL = {"name": "read", "input_schema": {"type": "object"}}
READING = Turn(reasoning="I need the file.", calls=[("read", {"path": "a.py"})])


@pytest.fixture
def deepseek(gate, provider):
    config = example(GUIDE, "agent-config")
    gate.configure(
        config.replace('api_key_env = "DEEPSEEK_API_KEY"', 'base_url = "$URL"\napi_key = "k"')
    )
    server = strict(FAMILIES["deepseek"], [READING] * 3 + [Turn("Done.", reasoning="Enough.")])
    provider.always(server)
    yield server
    assert server.refusals == []
    gate.change("DELETE", "/users/dev")


def test_both_agents_reach_the_cheap_model_and_a_loop_the_strong_one(gate, deepseek, tmp_path):
    script = example(GUIDE, "agent-key") + example(GUIDE, "claude-code") + "env"
    lines = run_script(gate.url, tmp_path, script).splitlines()
    variables = dict(line.split("=", 1) for line in lines)
    claude = anthropic.Anthropic(
        base_url=variables["ANTHROPIC_BASE_URL"],
        auth_token=variables["ANTHROPIC_AUTH_TOKEN"],
        http_client=anthropic.DefaultHttpxClient(trust_env=False),
    )

    def ask(model, messages):
        return claude.messages.create(model=model, max_tokens=4096, messages=messages, tools=[TOOL])

    messages = [{"role": "user", "content": "Mend the failing test. " * 200}]
    while (reply := ask(variables["ANTHROPIC_MODEL"], messages)).stop_reason == "tool_use":
        call = reply.content[-1]  # without the reasoning before it
        result = {"type": "tool_result", "tool_use_id": call.id, "content": "No such file."}
        messages += [
            {"role": "assistant", "content": [call]},
            {"role": "user", "content": [result]},
        ]
    ask("claude-haiku-4-5", [{"role": "user", "content": "Name this session."}])

    settings = tomllib.loads(example(GUIDE, "codex").replace(DOCUMENTED_URL, gate.url))
    place = settings["model_providers"][settings["model_provider"]]
    codex = openai.OpenAI(
        base_url=place["base_url"],
        api_key=variables[place["env_key"]],
        http_client=openai.DefaultHttpxClient(trust_env=False),
    )
    assert codex.responses.create(model=settings["model"], input="Go on.").output_text == "Done."

    rows, cheap, strong = gate.rows(user="dev"), "deepseek-flash", "deepseek-v4-pro"
    assert [row["model"] for row in rows] == [cheap, cheap, cheap, strong, cheap, cheap]
    windows = {catalog.preset("deepseek").models[name].context_window for name in (cheap, strong)}
    assert windows == {int(variables["CLAUDE_CODE_MAX_CONTEXT_TOKENS"])}
    assert rows[2]["cached_tokens"] > 0.9 * rows[1]["input_tokens"]
    printed = run_script(gate.url, tmp_path, example(GUIDE, "agent-usage"))
    assert all(word in printed for word in (cheap, strong, "cache_hit_rate", "remaining"))
