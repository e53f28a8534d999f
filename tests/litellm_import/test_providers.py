"""The addresses and keys of imported providers. No secret is printed."""

import pytest

from tests.litellm_import.examples import one


@pytest.mark.parametrize(
    ("model", "given", "preset", "url"),
    [
        ("anthropic/claude-haiku-4-5", "https://p.example", "anthropic", "https://p.example/v1"),
        ("hosted_vllm/m", "http://gpu:8000", "vllm", "http://gpu:8000/v1"),
        ("openai/m", "http://10.0.0.7/v1/chat/completions", "custom", "http://10.0.0.7/v1"),
        ("openai/m", "http://gpu:11434/v1", "ollama", "http://gpu:11434/v1"),
        ("lm_studio/m", "http://mac:1234", "lmstudio", "http://mac:1234/v1"),
        ("ollama/m", "http://gpu:11434/api/chat", "ollama", "http://gpu:11434/v1"),
        (
            "azure/gpt-4o",
            "https://a.example/openai/deployments/gpt-4o/chat/completions?api-version=1",
            "azure",
            "https://a.example/openai/v1",
        ),
    ],
)
@pytest.mark.parametrize("is_in_variable", [False, True])
def test_an_address_becomes_the_url_that_is_called(
    imported, model, given, preset, url, is_in_variable
):
    params = {"model": model, "api_base": "os.environ/WHERE" if is_in_variable else given}
    [provider] = imported(one(params), WHERE=given).checked["providers"].values()
    assert (provider["preset"], provider["base_url"]) == (preset, url)


@pytest.mark.parametrize("environment", [{}, {"AZURE_API_BASE": "https://named.example/"}])
@pytest.mark.parametrize("written", [{}, {"api_base": "os.environ/AZURE_API_BASE"}])
def test_an_address_stays_in_its_variable(imported, environment, written):
    params = {"model": "azure/east", "base_model": "azure/gpt-4o"} | written
    got = imported(one(params), **environment)
    assert "named.example" not in got.text
    assert got.checked["providers"]["azure"]["base_url"] == "https://named.example/openai/v1"
    assert "guessed: east costs OpenAI's list price for azure/gpt-4o" in got.notes


def test_no_secret_of_the_environment_is_printed(imported):
    source = """
        model_list:
          - model_name: a
            litellm_params:
              model: gpt-4o
              api_key: os.environ/A_KEY
              extra_headers: {x-token: os.environ/HEADER}
              extra_body: {token: os.environ/HEADER}
          - {model_name: b, litellm_params: {model: hosted_vllm/m, api_base: os.environ/WHERE}}
          - {model_name: c, litellm_params: {model: os.environ/A_KEY}}
          - {model_name: d, litellm_params: {model: ollama/m, api_base: os.environ/A_KEY}}
          - {model_name: "*", litellm_params: {model: "*"}}
        general_settings: {master_key: os.environ/A_KEY, database_url: os.environ/WHERE}
    """
    secrets = dict.fromkeys(("A_KEY", "HEADER", "GROQ_API_KEY"), "canary")
    got = imported(source, WHERE="https://me:canary@gpu/v1", **secrets)
    assert "canary" not in got.text + got.notes
    assert list(got.checked["models"]) == ["a"]
    assert got.toml["providers"]["groq"]["api_key_env"] == "GROQ_API_KEY"


def test_a_key_in_the_file_is_in_the_config_and_in_no_note(imported):
    got = imported(
        one({"model": "gpt-4o", "api_key": "os.environ/HELD"})
        + "environment_variables: {HELD: sk-canary, OTHER: canary}\n"
        + "general_settings: {master_key: sk-canary-2}"
    )
    assert got.toml["providers"]["openai"]["api_key"] == "sk-canary"
    assert got.text.count("canary") == 1
    assert "canary" not in got.notes


def test_clouds_keep_their_regions_and_sign_in(imported):
    got = imported("""
        model_list:
          - model_name: aws
            litellm_params:
              model: bedrock/converse/us.anthropic.claude-sonnet-4-5-20250929-v1:0
              aws_region_name: os.environ/AWS_REGION_NAME
          - model_name: gcp
            litellm_params:
              {model: vertex_ai/gemini-3.8-flash, vertex_project: p-1, vertex_location: eu}
          - model_name: entra
            litellm_params: {model: azure/gpt-4o, api_base: "https://a.example", tenant_id: t}
    """)
    providers = got.toml["providers"]
    assert list(got.variables) == ["AWS_REGION"]
    assert got.toml["models"]["aws"]["upstream"] == "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
    assert providers["vertex_ai"] == {
        "preset": "vertex",
        "project": "p-1",
        "region": "eu",
    }
    assert providers["azure"]["auth"] == "entra"


def test_cohere_ranks_at_another_address_than_it_chats(imported):
    got = imported(one({"model": "cohere/rerank-v3.5", "input_cost_per_query": 0.002}))
    assert got.toml["providers"]["cohere"]["base_url"] == "https://api.cohere.com/v2"


@pytest.mark.parametrize("written", [{}, {"api_base": "os.environ/OPENAI_API_BASE"}])
@pytest.mark.parametrize("path", ["/canary0f3a/v1/chat/completions", "/v1/messages#canary"])
def test_a_secret_in_the_path_of_a_variables_address_is_not_printed(imported, written, path):
    got = imported(one({"model": "gpt-4o"} | written), OPENAI_API_BASE=f"https://p.example{path}")
    assert "canary" not in got.text + got.notes
    assert "may hold a secret" in got.notes


@pytest.mark.parametrize("variable", ["OPENAI_BASE_URL", "OPENAI_API_BASE"])
@pytest.mark.parametrize("url", ["http://127.0.0.1:4000/v1", "http://localhost:4000"])
def test_a_variable_that_points_clients_at_the_gateway_is_no_providers(imported, variable, url):
    got = imported(one({"model": "openai/gpt-4o"}), **{variable: url})
    assert ":4000" not in got.text and list(got.toml["providers"]) == ["openai"]
    assert f"{variable} is this gateway's own address" in got.notes
