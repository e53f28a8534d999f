"""Bedrock, Vertex and Azure, with their makers' libraries against `harness.clouds`."""

import json
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from tests.harness.callers import final_message, message
from tests.harness.clouds import BEDROCK_KEY, PROJECT, REGION, Clouds
from tests.harness.gateway import Gateway, error_of, eventually, run, streamed_text, warnings_of

pytestmark = pytest.mark.slow

AWS = f'preset = "bedrock", base_url = "$CLOUD", region = "{REGION}"'
GCP = f'preset = "vertex", base_url = "$CLOUD/v1", project = "{PROJECT}"'
AZURE = 'preset = "azure", base_url = "$CLOUD/azure/openai/v1", auth = "entra"'
SONNET = "anthropic.claude-sonnet-5-5"
CONFIG = f"""
[providers]
aws = {{ {AWS} }}
aws-key = {{ {AWS}, api_key = "{BEDROCK_KEY}" }}
aws-team = {{ {AWS}, profile = "team" }}
aws-tagged = {{ {AWS}, headers = {{ X-Amzn-Team = "search" }} }}
gcp = {{ {GCP} }}
gcp-eu = {{ {GCP}, region = "europe-west4" }}
azure = {{ {AZURE} }}

[models]
aws-claude = {{ provider = "aws", upstream = "eu.{SONNET}" }}
aws-gpt = {{ provider = "aws", upstream = "global.openai.gpt-6-luna" }}
aws-oss = {{ provider = "aws-team", upstream = "openai.gpt-oss-120b-1:0" }}
key-claude = {{ provider = "aws-key", upstream = "global.{SONNET}" }}
key-oss = {{ provider = "aws-key", upstream = "openai.gpt-oss-120b-1:0" }}
gcp-claude = {{ provider = "gcp", upstream = "claude-haiku-4-5@20251001" }}
gcp-gemini = {{ provider = "gcp", upstream = "gemini-4-hydrogen" }}
eu-claude = {{ provider = "gcp-eu", upstream = "claude-sonnet-5-5" }}
eu-gemini = {{ provider = "gcp-eu", upstream = "google/gemini-4-hydrogen" }}
azure-gpt = {{ provider = "azure", upstream = "gpt-4o", price = {{ input = 1, output = 2 }} }}

[models.everywhere]
provider = "aws-tagged"
upstream = "global.{SONNET}"
deployments = [{{ provider = "gcp-eu", upstream = "claude-sonnet-5-5", weight = 0 }}]
"""
FRESH = {
    "aws": (AWS, f"eu.{SONNET}"),
    "google": (GCP, "claude-sonnet-5-5"),
    "azure": (AZURE, "gpt-4o"),
}
NOTHING = {"type": "object", "properties": {}}
WEATHER = {"type": "function", "function": {"name": "weather", "parameters": NOTHING}}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    clouds, folder = Clouds(), tmp_path_factory.mktemp("clouds")
    config = CONFIG.replace("$CLOUD", clouds.url)
    gateway = Gateway(folder, clouds, config, **clouds.environment(folder))
    yield gateway
    gateway.stop()
    clouds.close()


@pytest.fixture
def gate(running):
    running.provider.reset()
    yield running
    assert running.provider.strays == []
    assert "Traceback" not in running.log
    assert "canary" not in running.log


@pytest.fixture
def clouds(gate):
    return gate.provider


@pytest.fixture(params=FRESH)
def fresh(request, gate, user):
    """The name of a cloud, and of a model whose provider has not signed in yet."""
    settings, upstream = FRESH[request.param]
    gate.configure(
        f"providers.{user.name} = {{ {settings.replace('$CLOUD', gate.provider.url)} }}\n"
        f'models.{user.name} = {{ provider = "{user.name}", upstream = "{upstream}", '
        "price = { input = 1, output = 1 } }"
    )
    return request.param, user.name


@pytest.mark.parametrize(
    ("model", "path", "rates"),
    [
        ("aws-claude", "/anthropic/v1/messages", ("2.2", "11")),
        ("aws-gpt", "/openai/v1/responses", ("0.1", "0.5")),
        ("aws-oss", "/openai/v1/chat/completions", ("0.15", "0.6")),
        ("key-claude", "/anthropic/v1/messages", ("2", "10")),
        ("key-oss", "/openai/v1/chat/completions", ("0.15", "0.6")),
        ("gcp-claude", "/global/publishers/anthropic/models/claude-haiku-4-5@2025", ("1", "5")),
        ("gcp-gemini", "/global/endpoints/openapi/chat/completions", ("1.5", "7.5")),
        ("eu-claude", "/europe-west4/publishers/anthropic/models/", ("2.2", "11")),
        ("eu-gemini", "/europe-west4/endpoints/openapi/chat/completions", ("1.65", "8.25")),
        ("azure-gpt", "/azure/openai/v1/chat/completions", ("1", "2")),
    ],
)
def test_a_model_answers_whole_and_streamed_and_is_billed(clouds, user, model, path, rates):
    asked = {"tools": [WEATHER], "temperature": 0.5, "max_tokens": 2000}
    whole = user.chat("Héllo", model, **asked)
    assert whole.status_code == 200, whole.text
    assert whole.json()["choices"][0]["message"]["content"] == "Hello there."
    assert streamed_text(user.chat("Héllo", model, stream=True, **asked)) == "Hello there."

    assert [path in seen.path for seen in clouds.seen] == [True, True]
    rows = user.rows()
    assert len(rows) == 2
    for row in rows:
        cost = row["input_tokens"] * Decimal(rates[0]) + row["output_tokens"] * Decimal(rates[1])
        assert Decimal(row["cost_usd"]) == cost / 10**6 > 0
        assert not row["estimated"]


def test_a_profile_signs_with_its_own_key_and_a_large_body_is_signed_too(clouds, user):
    assert user.chat(model="aws-oss").status_code == 200
    assert user.chat("word " * 60_000, "aws-claude").status_code == 200
    assert [signer[:4] for signer in clouds.signers] == ["AKIA", "ASIA"]


@pytest.mark.parametrize("model", ["aws-claude", "gcp-claude"])
def test_a_beta_that_the_cloud_refuses_is_dropped_with_a_warning(clouds, user, model):
    betas = {"anthropic-beta": "mcp-servers-2025-12-04, context-1m-2025-08-07"}
    reply = message(user, model=model, headers=betas, stream=True)

    assert final_message(reply)["content"][0]["text"] == "Hello there."
    assert clouds.seen[0].headers["anthropic-beta"] == "context-1m-2025-08-07"
    assert "parameter_dropped" in warnings_of(reply)


def test_waiting_calls_share_one_sign_in_and_others_are_served_meanwhile(gate, clouds, user, fresh):
    cloud, model = fresh
    clouds.open.clear()
    with ThreadPoolExecutor(6) as pool:
        calls = [pool.submit(user.chat, model=model) for _ in range(6)]
        eventually(lambda: clouds.sign_ins[cloud])
        assert user.chat(model="key-claude").status_code == 200
        assert not any(call.done() for call in calls)
        clouds.open.set()
        assert [call.result().status_code for call in calls] == [200] * 6
    assert user.chat(model=model).status_code == 200
    assert clouds.sign_ins == {cloud: 1}


def test_a_failed_sign_in_falls_back_for_free_and_tells_only_the_log(gate, clouds, user, fresh):
    _, model = fresh
    clouds.refusing = True

    reply = user.chat(model=model)

    assert error_of(reply) == (503, "upstream_unavailable")
    assert "account-4471" not in reply.text
    assert f"Provider {model} could not sign in: " in gate.log
    assert (clouds.seen, user.spent()) == ([], 0)
    [checked] = gate.change("POST", f"/providers/{model}/test")["keys"]
    assert checked["error"].startswith("could not sign in: ")

    gate.change("PATCH", f"/models/{model}", {"fallbacks": ["key-claude"]})
    assert user.chat(model=model).headers["x-tallygate-model"] == "key-claude"


def test_the_test_of_a_provider_checks_its_credentials(gate, clouds):
    gate.configure(f'providers.wrong = {{ {AWS}, api_key = "bad" }}'.replace("$CLOUD", clouds.url))
    names = ("aws", "aws-key", "gcp", "azure", "wrong")
    results = [gate.change("POST", f"/providers/{name}/test")["ok"] for name in names]
    assert results == [True, True, True, True, False]


@pytest.mark.parametrize(
    "body",
    [
        {"preset": "bedrock", "region": REGION},
        {"preset": "bedrock", "region": REGION, "api_key": ""},
        {"preset": "bedrock", "region": REGION, "api_key": "theirs", "profile": "team"},
        {"preset": "vertex", "project": PROJECT},
        {"preset": "azure", "auth": "entra", "models": {"mine": {}}},
    ],
)
def test_a_user_cannot_set_up_a_provider_with_the_hosts_credentials(gate, clouds, body):
    user = gate.user(own_keys=True, own_base_urls=True)
    reply = user.request("PUT", "/v1/me/providers/mine", body | {"base_url": clouds.url})
    assert reply.status_code in (400, 422)
    assert not clouds.sign_ins


def test_a_users_own_provider_sends_only_their_key(start, clouds, tmp_path):
    environment = clouds.environment(tmp_path) | {"AWS_BEARER_TOKEN_BEDROCK": BEDROCK_KEY}
    user = start('own_key_networks = ["127.0.0.1/32"]', **environment).user(
        own_keys=True, own_base_urls=True
    )
    for preset, place, upstream in [
        ("bedrock", {"region": REGION}, f"eu.{SONNET}"),
        ("vertex", {"project": PROJECT}, "claude-sonnet-5-5"),
    ]:
        body = {"preset": preset, "base_url": clouds.url, "api_key": "theirs"} | place
        body |= {"models": {preset: {"upstream": upstream}}}
        user.request("PUT", f"/v1/me/providers/{preset}", body).raise_for_status()
        assert user.chat(model=preset).status_code == 502

    sent = [(s.headers.get("x-api-key"), s.headers.get("authorization")) for s in clouds.seen]
    assert sent == [("theirs", None), (None, "Bearer theirs")]
    assert not clouds.sign_ins


def test_revoked_credentials_are_replaced_and_never_logged(gate, clouds, user, fresh):
    cloud, model = fresh
    assert user.chat(model=model).status_code == 200
    with clouds.revoked(cloud):
        refused = user.chat(model=model)
        assert refused.status_code == 502
        assert "canary" not in refused.text + str(gate.logged(refused))
        assert user.chat(model=model).status_code == 200
    assert clouds.sign_ins == {cloud: 2}


def test_headers_are_signed_and_a_deployment_in_another_cloud_bills_its_own_price(clouds, user):
    assert user.chat(model="everywhere").status_code == 200
    assert "x-amzn-team" in clouds.seen[0].headers["authorization"]
    with clouds.revoked("aws"):
        assert user.chat(model="everywhere").status_code == 200

    costs = {
        row["provider"]: Decimal(row["cost_usd"]) for row in user.rows() if row["output_tokens"]
    }
    assert costs["gcp-eu"] == costs["aws-tagged"] * Decimal("1.1") > 0


def test_tools_are_routed_to_an_azure_deployment_that_is_named_after_its_model(gate, clouds, user):
    gate.change("PUT", "/routes/first", {"models": ["azure-gpt", "key-oss"], "strategy": "ordered"})
    reply = user.chat(model="first", tools=[WEATHER])
    assert reply.headers["x-tallygate-model"] == "azure-gpt"
    assert clouds.seen[0].body["tools"] == [WEATHER]


def test_a_key_and_a_region_in_variables_serve_bedrock_with_no_config(start, clouds, tmp_path):
    variables = {"AWS_BEARER_TOKEN_BEDROCK": BEDROCK_KEY, "AWS_REGION": REGION}
    user = start(None, **clouds.environment(tmp_path), **variables).user()
    for model in ("auto", f"eu.{SONNET}", f"bedrock/global.{SONNET}"):
        assert user.chat(model=model).status_code == 200
    assert [seen.body["model"] for seen in clouds.seen[1:]] == [f"eu.{SONNET}", f"global.{SONNET}"]
    assert not clouds.sign_ins


def test_the_doctor_gives_the_reason_for_a_failed_sign_in(gate, clouds, fresh):
    clouds.refusing = True
    done = run("doctor", fresh[1], "--yes", "--json", TALLYGATE_URL=gate.url)
    assert json.loads(done.stdout)["failed"] == 1
    assert "The gateway could not sign in: " in done.stdout
