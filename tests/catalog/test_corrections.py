"""What the catalog says of real models, as a client of the gateway meets it.

Prices are those of genai-prices 0.4.1 and LiteLLM 1.115.1, for models with no dated change.
"""

from decimal import Decimal

import pytest

from catalog import preset
from catalog.sync import shipped
from tests.harness.gateway import error_of, warnings_of
from tests.harness.provider import answer, status, usage
from tests.harness.strict import FAMILIES, Turn, serve

PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}}
READ = {"name": "read", "parameters": {"type": "object", "properties": {}}}
TOOLS = [{"type": "function", "function": READ}]


def add(gate, key, settings=""):
    name, upstream = key.split("/", 1)
    gate.configure(f"""
providers.real = {{ preset = "{name}", base_url = "$URL", api_key = "a-key" }}
[models.m]
provider = "real"
upstream = "{upstream}"
{settings}
""")


def response_with(counts, **more):
    text = {"type": "output_text", "text": "Hi.", "annotations": []}
    output = [{"type": "message", "id": "msg_1", "role": "assistant", "content": [text]}]
    whole = {"id": "resp_1", "object": "response", "status": "completed", "output": output}
    return status(200, whole | {"usage": counts} | more)


@pytest.mark.parametrize(
    ("key", "prompt", "cost"),
    [
        ("qwen/qwen3-coder-plus", 300_000, "2.40"),
        ("qwen/qwen3.7-plus", 100_000, "0.056"),
        ("qwen/qwen4-max", 100_000, "0.195"),
        ("qwen/qwen3.8-max", 100_000, "0.26"),
        ("qwen/qwen3.8-flash", 100_000, "0.0197"),
        ("openai/gpt-4o-2024-11-20", 100_000, "0.35"),
        ("openai/gpt-4o-2024-05-13", 100_000, "0.65"),  # the one snapshot with its own price
    ],
)
def test_a_call_costs_what_its_provider_charges(gate, user, provider, key, prompt, cost):
    add(gate, key)
    provider.always(answer(counts=usage(prompt, 10_000)))

    user.chat(model="m").raise_for_status()

    assert user.spent() == Decimal(cost)


@pytest.mark.parametrize(
    ("upstream", "settings"),
    [
        ("claude-opus-5-6", ""),
        ("claude-sonnet-5-6", ""),
        ("claude-opus-9-1", "price = { input = 4, output = 20 }"),
    ],
)
def test_a_new_claude_gets_no_field_that_it_refuses(gate, user, provider, upstream, settings):
    add(gate, f"anthropic/{upstream}", settings)
    claude = serve(provider, FAMILIES["anthropic"])
    provider.always(claude, upstream)

    response = user.chat(model="m", temperature=0.2, reasoning_effort="high", tools=TOOLS)

    assert (response.status_code, claude.refusals) == (200, [])
    assert provider.last["thinking"]["type"] == "adaptive" and "temperature" not in provider.last


def test_deepseek_flash_is_sent_an_image(gate, user, provider):
    add(gate, "deepseek/deepseek-flash")

    user.chat([{"role": "user", "content": [PICTURE]}], model="m").raise_for_status()

    assert provider.last["messages"][0]["content"] == [PICTURE]


def test_mistral_large_4_is_asked_to_reason(gate, user, provider):
    add(gate, "mistral/mistral-large-4")

    user.chat(model="m", reasoning_effort="high").raise_for_status()

    assert provider.last["reasoning_effort"] == "high"


def test_grok_may_write_more_than_30_000_tokens(gate, user, provider):
    add(gate, "xai/grok-4.7")

    response = user.chat(model="m", max_completion_tokens=100_000)

    assert provider.last["max_completion_tokens"] == 100_000
    assert "output_capped" not in warnings_of(response)


def test_a_prompt_must_fit_the_input_limit_and_its_answer_the_window(gate, user, provider):
    assert shipped()["openai/gpt-6-luna"].max_input == 922_000
    # On Messages, which needs a cap, the longest answer can be seen.
    add(gate, "anthropic/claude-opus-5-5", "max_input = 2_000\nmax_output = 16_000")
    serve(provider, FAMILIES["anthropic"])

    assert error_of(user.chat("word " * 5_000, model="m")) == (400, "context_length_exceeded")
    assert not provider.seen

    user.chat(model="m").raise_for_status()
    assert provider.last["max_tokens"] == 16_000


@pytest.mark.parametrize("upstream", ["gpt-6-luna", "gpt-5.5"])
def test_gpt_keeps_its_reasoning_with_tools(gate, user, provider, upstream):
    add(gate, f"openai/{upstream}")
    gpt = serve(provider, FAMILIES["openai-responses"], [Turn(calls=[("read", {})])])
    provider.always(gpt, upstream)

    response = user.chat(model="m", tools=TOOLS, reasoning_effort="high")

    assert (response.status_code, gpt.refusals) == (200, [])
    assert provider.last["reasoning"]["effort"] == "high"
    assert "thinking_disabled" not in warnings_of(response)


@pytest.mark.parametrize("fields", [{"n": 2}, {"functions": [READ]}])
@pytest.mark.parametrize("model", ["m", "pair"])
def test_gpt_is_called_on_chat_for_what_responses_lacks(gate, user, provider, model, fields):
    add(gate, "openai/gpt-6-luna", '[routes.pair]\nmodels = ["m"]')
    provider.always(answer(), "gpt-6-luna")

    response = user.chat(model=model, **fields)

    assert response.status_code == 200, response.text
    assert provider.seen[-1].path.endswith("/chat/completions")
    assert fields.items() <= provider.last.items()


@pytest.mark.parametrize(
    ("upstream", "settings"), [("gpt-6-luna", 'dialect = "responses"'), ("gpt-5.5-pro", "")]
)
def test_a_model_with_only_responses_refuses_n(gate, user, provider, upstream, settings):
    add(gate, f"openai/{upstream}", settings)

    assert error_of(user.chat(model="m", n=2)) == (400, "no_capable_model")
    assert not provider.seen


def test_no_openai_model_is_called_where_tools_stop_its_reasoning():
    models = preset("openai").models.values()
    assert {m.dialect for m in models if not m.quirks.thinking_with_tools} == {"responses"}


@pytest.mark.parametrize(
    ("upstream", "tier", "cost", "listed"),
    [
        ("gpt-6-astra", "default", "0.01", True),
        ("gpt-6-astra", "ultrafast", "0.06", True),
        ("gpt-6-sol", "ultrafast", "0.012", False),  # as on OpenAI's other models
        ("gpt-6-sol", "a-new-tier", "0.012", False),  # as the dearest
    ],
)
def test_a_service_tier_is_billed_at_its_factor(gate, provider, upstream, tier, cost, listed):
    add(gate, f"openai/{upstream}")
    user = gate.user(allow_fields=["service_tier"])
    provider.always(response_with({"input_tokens": 500, "output_tokens": 100}, service_tier=tier))

    response = user.chat(model="m", service_tier=tier).raise_for_status()

    assert (provider.last["service_tier"], user.spent()) == (tier, Decimal(cost))
    assert warnings_of(response) == (set() if listed else {"price_estimated"})


def test_a_service_tier_reaches_responses_only_if_the_plan_allows_it(gate, user, provider):
    add(gate, "openai/gpt-6-astra")
    provider.always(response_with({"input_tokens": 500, "output_tokens": 100}))

    response = user.chat(model="m", service_tier="ultrafast").raise_for_status()

    assert "service_tier" not in provider.last and warnings_of(response) == {"parameter_dropped"}
    assert user.spent() == Decimal("0.01")


def test_a_12_hour_cache_write_costs_twice_another(gate, user, provider):
    add(gate, "openai/gpt-6-astra")
    written = {"cache_write_tokens": 3_000, "cache_write_tokens_details": {"ttl_12h_tokens": 2_000}}
    counts = {"input_tokens": 3_000, "output_tokens": 100, "input_tokens_details": written}
    provider.always(response_with(counts))

    user.chat(model="m").raise_for_status()

    assert user.spent() == (1_000 * Decimal("12.5") + 2_000 * 25 + 100 * 50) / 10**6


def test_a_key_alone_brings_in_no_model_that_was_retired_when_it_was_listed():
    retired = {key for key, model in shipped().items() if model.is_retired(model.as_of)}
    assert {"openai/o3", "anthropic/claude-sonnet-4-5", "qwen/qwen3-max"} <= retired
    assert [key for key in retired if shipped()[key].current] == []


@pytest.mark.parametrize(
    ("name", "ids", "abilities"),
    [
        ("openai", "gpt-4o gpt-4o-2024-08-06 gpt-4o-mini gpt-4o-mini-2024-07-18", "tools image"),
        ("openai", "gpt-4.1 gpt-4.1-2025-04-14 gpt-4.1-mini gpt-4.1-nano", "tools json image"),
        ("openai", "gpt-4 gpt-4-turbo gpt-3.5-turbo gpt-3.5-turbo-0125", "tools"),
        ("openai", "o1 o3 o3-2025-04-16 o3-mini o4-mini gpt-5 gpt-5-mini", "tools reasoning"),
        ("openai", "text-embedding-3-small text-embedding-ada-002", "embedding"),
        ("anthropic", "claude-haiku-4-5-20251001 claude-sonnet-4-5-20250929", "tools reasoning"),
        ("anthropic", "claude-sonnet-4-20250514 claude-opus-4-1-20250805", "tools reasoning"),
        ("anthropic", "claude-3-7-sonnet-20250219 claude-3-5-haiku-20241022", "tools image"),
        ("gemini", "gemini-2.5-flash gemini-2.5-pro", "tools image reasoning"),
        ("gemini", "gemini-embedding-001 gemini-embedding-2", "embedding"),
        ("mistral", "mistral-large-latest mistral-small-latest", "tools image"),
    ],
)
def test_the_ids_that_applications_send_are_priced(name, ids, abilities):
    for id_ in ids.split():
        model = preset(name).find(id_)
        assert model and model.price.input, id_
        assert set(abilities.split()) <= {*model.features, *model.input, *model.output}, id_
