"""A cloud provider's address, sign-in and prices. Nothing here is called."""

import sys
from decimal import Decimal

import pytest

from catalog import preset
from catalog.ids import spellings
from gateway.config.clouds import region_notes
from gateway.config.deployments import with_deployments
from gateway.config.problems import validated
from gateway.config.providers import resolve_provider
from gateway.config.resolving import resolve_model
from gateway.config.schema import ModelSpec, ProviderSpec
from gateway.config.sources import from_environment
from gateway.core.errors import ConfigError

AWS, GCP = {"preset": "bedrock", "region": "us-east-1"}, {"preset": "vertex", "project": "p"}
AZURE = {"preset": "azure", "base_url": "https://a.openai.azure.com/openai/v1"}
RUNTIME, MANTLE = "bedrock-runtime.eu-west-1.amazonaws.com", "bedrock-mantle.eu-west-1.api.aws"
KEY = {"AWS_BEARER_TOKEN_BEDROCK": "a-key"}


def provider_of(settings, environment=None, owner=None):
    return resolve_provider("p", validated(ProviderSpec, settings), environment or {}, owner)


def model_of(settings, upstream, **more):
    spec = ModelSpec(provider="p", upstream=upstream, **more)
    return resolve_model("m", spec, provider_of(settings), {})


@pytest.mark.parametrize(
    ("settings", "environment", "base_url", "region"),
    [
        ({"preset": "bedrock"}, {"AWS_DEFAULT_REGION": "eu-west-1\n"}, RUNTIME, "eu-west-1"),
        (
            {"preset": "bedrock", "base_url": f"https://{MANTLE}/anthropic"},
            {"AWS_REGION": "us-east-1"},
            MANTLE,
            "eu-west-1",
        ),
        (AWS, {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "https://v.example/"}, "v.example", "us-east-1"),
        (
            AZURE | {"base_url": "https://a.openai.azure.com/"},
            {},
            "a.openai.azure.com/openai/v1",
            None,
        ),
        (AZURE | {"base_url": "https://proxy.example"}, {}, "proxy.example", None),
        (GCP, {}, "aiplatform.googleapis.com/v1", "global"),
        (GCP | {"region": "eu"}, {}, "aiplatform.eu.rep.googleapis.com/v1", "eu"),
        (
            {"preset": "vertex"},
            {"GOOGLE_CLOUD_PROJECT": "p", "GOOGLE_CLOUD_LOCATION": "us-east5"},
            "us-east5-aiplatform.googleapis.com/v1",
            "us-east5",
        ),
        (
            {
                "preset": "vertex",
                "base_url": "https://g.example/v1/projects/p/locations/us-east5/endpoints/openapi/",
            },
            {},
            "g.example/v1",
            "us-east5",
        ),
    ],
)
def test_the_address_and_the_region_follow_from_each_other(settings, environment, base_url, region):
    provider = provider_of(settings, environment)
    assert (provider.base_url, provider.region) == (f"https://{base_url}", region)


@pytest.mark.parametrize(
    ("settings", "environment", "sign_in", "keys"),
    [
        (AWS, {}, "sigv4", ()),
        (AWS, KEY, None, ("a-key",)),
        (AWS | {"auth": "sigv4"}, KEY, "sigv4", ()),
        (AWS | {"profile": "team"}, KEY, "sigv4", ()),
        (AWS | {"base_url": "https://proxy.example"}, KEY, "sigv4", ()),
        (AWS, {"AWS_BEARER_TOKEN_BEDROCK": "tg-for-a-client"}, "sigv4", ()),
        (GCP, {}, "google", ()),
        (AZURE, {"AZURE_CLIENT_ID": "an-id"}, None, ()),
        (AZURE | {"auth": "entra"}, {}, "entra", ()),
    ],
)
def test_the_hosts_credentials_are_used_only_without_a_key(settings, environment, sign_in, keys):
    provider = provider_of(settings, environment)
    assert (provider.sign_in, provider.keys) == (sign_in, keys)


@pytest.mark.parametrize(
    ("settings", "environment", "words"),
    [
        ({"preset": "bedrock"}, {}, "region: is required, unless the gateway has AWS_REGION"),
        ({"preset": "bedrock"}, {"AWS_REGION": '"us-east-1"'}, "from AWS_REGION: must be a region"),
        (AWS | {"region": "global"}, {}, "must be a region of AWS"),
        (AWS | {"region": "us-east-1.example.com/"}, {}, "must be a region"),
        (AWS | {"base_url": f"https://{RUNTIME}"}, {}, "is not the one that base_url names"),
        (AWS | {"project": "p"}, {}, "only for the preset `vertex`"),
        (AWS | {"auth": "entra"}, {}, "only for the preset `azure`"),
        (AWS | {"profile": "team", "api_key": "k"}, {}, "profile: takes the place of a key"),
        (AWS, {"AWS_BEARER_TOKEN_BEDROCK": '"a-key"'}, "has quotes around its value"),
        (AWS, {"AWS_SECRET_ACCESS_KEY": '"a-key"'}, "AWS_SECRET_ACCESS_KEY has quotes"),
        (GCP, {"GOOGLE_APPLICATION_CREDENTIALS": "'a.json'"}, "CREDENTIALS has quotes"),
        (AZURE | {"auth": "entra"}, {"AZURE_CLIENT_SECRET": '"s"'}, "SECRET has quotes"),
        ({"preset": "vertex"}, {}, "project: is required"),
        (GCP | {"project": "p/../q"}, {}, "must be the id or the number of a project"),
        (AZURE | {"region": "eastus"}, {}, "only for the preset `bedrock` or `vertex`"),
    ],
)
def test_a_mistake_is_named(settings, environment, words):
    with pytest.raises(ConfigError, match=words):
        provider_of(settings, environment)


@pytest.mark.parametrize("settings", [AWS, GCP, AZURE | {"auth": "entra"}])
def test_a_provider_with_an_owner_never_signs_in(settings):
    with pytest.raises(ConfigError, match="api_key: is required"):
        provider_of(settings, owner="alice")


@pytest.mark.parametrize("settings", [AWS, GCP, AZURE | {"auth": "entra"}])
def test_a_missing_extra_is_named_and_a_key_needs_none(settings, monkeypatch):
    for module in ("botocore", "google.auth", "azure", "azure.identity"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ConfigError, match=rf"pip install 'tallygate\[{settings['preset']}\]'"):
        provider_of(settings)
    assert provider_of(settings | {"auth": None, "api_key": "k"}).keys == ("k",)


def test_a_region_raises_every_token_rate_but_not_a_written_one():
    regional = GCP | {"region": "us-east5"}
    haiku = model_of(regional, "claude-haiku-5-5").price_schedule.price
    assert (haiku.cache_write_1h, haiku.long[0].output) == (Decimal("0.22"), Decimal("2.75"))
    assert haiku.search == Decimal("0.01")
    flash = model_of(regional, "gemini-3.8-flash").price_schedule.price
    assert flash.changes[0].input == Decimal("1.65")
    written = model_of(regional, "claude-haiku-5-5", price={"input": 1, "output": 2})
    assert written.price_schedule.price.input == 1


@pytest.mark.parametrize(
    ("settings", "upstream", "dialect", "has_tools"),
    [
        (AWS, "us.anthropic.claude-opus-19", None, True),
        (AWS, "arn:aws:bedrock:us-east-1:1:application-inference-profile/a", "messages", False),
        (GCP, "claude-opus-19@20300101", None, True),
    ],
)
def test_an_unlisted_claude_is_fitted_as_claude(settings, upstream, dialect, has_tools):
    model = model_of(settings, upstream, dialect=dialect, price={"input": 1, "output": 2})
    assert (model.dialect, model.quirks.schema_subset) == ("messages", "anthropic")
    assert set(preset("anthropic").quirks.costly) <= model.costly
    assert ("tools" in model.abilities) == has_tools


def test_an_azure_deployment_has_the_facts_of_the_model_that_it_is_named_after():
    model = model_of(AZURE, "gpt-4o", price={"input": 1, "output": 2})
    assert {"tools", "image"} <= model.abilities
    assert model.window == 128_000


@pytest.mark.parametrize(
    ("preset_name", "upstream", "dialect"),
    [("anthropic", "claude-sonnet-5-5", "messages"), ("groq", "openai/gpt-oss-120b", "chat")],
)
def test_a_deployment_at_an_arn_speaks_the_dialect_of_its_model(preset_name, upstream, dialect):
    arn = "arn:aws:bedrock:us-east-1:1:application-inference-profile/a"
    spec = ModelSpec(
        provider="p", upstream=upstream, deployments=[{"provider": "aws", "upstream": arn}]
    )
    model = resolve_model("m", spec, provider_of({"preset": preset_name, "api_key": "k"}), {})
    [further] = with_deployments(model, spec, {"aws": provider_of(AWS)}, {}, {}).further
    assert (further.dialect, further.abilities) == (dialect, model.abilities)


def test_vertex_does_not_make_openrouters_ids_names_of_googles_models():
    assert "google/gemini-3.8-flash" not in spellings("gemini-3.8-flash")


def test_neither_a_key_without_a_region_nor_the_hosts_credentials_add_a_provider():
    assert from_environment(KEY) == []
    assert list(region_notes(KEY)) == [
        "AWS_BEARER_TOKEN_BEDROCK adds no provider without AWS_REGION."
    ]
    host = {"AWS_REGION": "us-east-1", "AWS_ACCESS_KEY_ID": "a", "GOOGLE_CLOUD_PROJECT": "p"}
    assert from_environment(host) == []


def test_a_deployments_own_url_at_azure_is_called_on_chat():
    url = "https://a.openai.azure.com/openai/deployments/prod?api-version=2024-10-21"
    price = {"input": 1, "output": 1}
    assert model_of(AZURE, "gpt-5.5", price=price).dialect == "responses"
    assert model_of(AZURE | {"base_url": url}, "gpt-5.5", price=price).dialect == "chat"


PRICE = {"input": 1, "output": 1}


@pytest.mark.parametrize(
    ("settings", "upstream", "output"),
    [
        (AWS, "amazon.titan-embed-text-v2:0", ["embedding"]),
        (AWS, "cohere.rerank-v3-5:0", ["ranking"]),
        (AWS, "amazon.nova-canvas-v1:0", ["image"]),
        (GCP, "gemini-embedding-001", ["embedding"]),
        (GCP, "google/text-embedding-005", ["embedding"]),
        (GCP, "gemini-3.8-flash", ["text", "transcript"]),
        (GCP, "acme/voice-1", ["speech"]),
    ],
)
def test_a_model_that_needs_a_clouds_native_api_is_refused(settings, upstream, output):
    with pytest.raises(ConfigError, match=f"`{output[-1]}` needs the native API") as refused:
        model_of(settings, upstream, output=output, price=PRICE)
    assert refused.value.key == "models.m.output"


@pytest.mark.parametrize(
    ("settings", "upstream"), [(AZURE, "vectors"), (GCP, "intfloat/multilingual-e5-small-maas")]
)
def test_embeddings_at_an_openai_compatible_endpoint_are_taken(settings, upstream):
    model = model_of(settings, upstream, output=["embedding"], price=PRICE)
    assert model.facts.output == ["embedding"]


def test_an_embedding_model_has_no_further_deployment_at_bedrock():
    further = [{"provider": "aws", "upstream": "amazon.titan-embed-text-v2:0"}]
    spec = ModelSpec(provider="p", output=["embedding"], price=PRICE, deployments=further)
    model = resolve_model("m", spec, provider_of(AZURE), {})

    with pytest.raises(ConfigError, match="needs the native API") as refused:
        with_deployments(model, spec, {"aws": provider_of(AWS)}, {}, {})
    assert refused.value.key == "models.m.deployments[0].output"
