import json
import os
from decimal import Decimal
from pathlib import Path

import pytest

from catalog import PRESET_NAMES, preset, preset_without_models
from catalog.schema import ErrorSigns, Quirks, ShippedModel
from catalog.sync import shipped

MODELS = shipped()
BRING_YOUR_OWN = {"azure", "vllm", "llamacpp", "lmstudio", "custom"}


def quirks_of(key: str) -> Quirks:
    own = MODELS[key].quirks.model_dump(exclude_unset=True)
    return preset(key.split("/")[0]).quirks.model_copy(update=own)


def keys_where(broken) -> list[str]:
    return [key for key, model in MODELS.items() if broken(model)]


def signs_in(body: str, *names: str) -> set[str]:
    return {
        kind
        for name in names
        for kind in ErrorSigns.model_fields
        if any(sign in body.lower() for sign in getattr(preset(name).errors, kind))
    }


def test_every_documented_preset_is_shipped():
    page = (Path(__file__).parents[2] / "docs" / "providers.md").read_text(encoding="utf-8")
    table = page.split("## Presets")[1].split("\n## ")[0]
    documented = {line.split("`")[1] for line in table.splitlines() if line.startswith("| `")}
    assert documented == set(PRESET_NAMES)


@pytest.mark.parametrize("name", PRESET_NAMES)
def test_a_variable_brings_in_only_a_provider_that_can_answer(name):
    provider = preset(name)
    if name in BRING_YOUR_OWN:
        assert not (provider.models or provider.key_env or provider.url_env)
    elif name == "vertex":  # no variable holds a key for it
        assert not (provider.key_env or provider.url_env)
    else:
        assert provider.base_url or provider.cloud
        assert provider.key_env or provider.url_env
        assert any(model.current and "text" in model.output for model in provider.models.values())


def test_no_variable_brings_in_two_providers():
    variables = [variable for name in PRESET_NAMES for variable in preset(name).key_env]
    assert len(variables) == len(set(variables))


def test_no_two_providers_bring_in_the_same_model_name():
    ids = [id_ for key, model in MODELS.items() for id_ in (key.split("/", 1)[1], *model.aliases)]
    current = [key.split("/", 1)[1] for key, model in MODELS.items() if model.current]
    assert [id_ for id_ in current if ids.count(id_) > 1] == []


def test_only_local_models_and_moderation_are_free():
    assert not keys_where(lambda model: None in (model.price.input, model.price.output))
    for key, model in MODELS.items():
        price = model.price
        if key.startswith("ollama/") or model.output == ["moderation"]:
            continue
        if price.minute or price.character:
            assert not (price.input or price.output), key  # or it would be charged twice
        else:
            assert price.input, key
            assert price.output or model.output == ["embedding"], key


def test_audio_and_drawn_images_have_their_own_price():
    unpriced = keys_where(lambda m: m.price.audio_input is None and m.price.minute is None)
    assert [key for key in unpriced if "audio" in MODELS[key].input] == []
    assert not keys_where(lambda m: "audio" in m.output and m.price.audio_output is None)
    assert not keys_where(lambda m: "image" in m.output and m.price.image is None)


def test_a_text_model_has_a_window_and_an_output_limit_that_fits_it():
    for key in keys_where(lambda model: "text" in model.output):
        assert 0 < MODELS[key].max_output <= MODELS[key].context_window, key


def test_a_cached_token_never_costs_more_and_a_long_prompt_never_cheaper():
    def misordered(model: ShippedModel) -> bool:
        price = model.price
        return (price.cached_input or 0) > price.input or any(
            tier.input < price.input or tier.output < price.output for tier in price.long
        )

    assert not keys_where(misordered)


def test_a_model_that_must_stop_thinking_for_tools_can_stop():
    for key in keys_where(lambda model: "reasoning" in model.features):
        quirks = quirks_of(key)
        if not quirks.thinking_with_tools or quirks.forced_tools == "without_thinking":
            assert quirks.thinking_off, key


def test_a_model_is_switched_off_only_with_an_effort_that_it_takes():
    for key, model in MODELS.items():
        if effort := (model.quirks.thinking_off or {}).get("reasoning_effort"):
            assert effort in quirks_of(key).efforts, key


@pytest.mark.parametrize("name", [name for name in PRESET_NAMES if preset(name).quirks.accepted])
def test_a_strict_provider_accepts_the_fields_that_we_write(name):
    quirks = preset(name).quirks
    written = {"model", "messages", "stream", "tools", quirks.cap_field, *quirks.renamed.values()}
    assert written <= set(quirks.accepted)
    assert ("stream_options" in quirks.accepted) == quirks.stream_options


def test_deepseek_is_priced_at_peak_and_halved_outside_it():
    flash = preset("deepseek").find("deepseek-v4-flash")
    assert flash is preset("deepseek").models["deepseek-flash"]
    assert (flash.price.input, flash.price.output) == (Decimal("0.30"), Decimal("1.20"))
    assert flash.price.off_peak.factor == Decimal("0.5")
    assert "sat" not in flash.price.off_peak.peak_days


def test_error_signs_are_lower_case():
    for name in PRESET_NAMES:
        for signs in preset(name).errors.model_dump().values():
            assert signs == [sign.lower() for sign in signs], name


@pytest.mark.parametrize(
    ("name", "body", "kinds"),
    [
        ("openai", '{"error":{"code":"insufficient_quota"}}', {"no_credit"}),
        ("qwen", '{"error":{"code":"insufficient_quota"}}', set()),
        ("qwen", '{"code":"Arrearage"}', {"no_credit"}),
        ("glm", '{"error":{"code":"1113"}}', {"no_credit"}),
        ("glm", '{"error":{"message":"1113 tokens is over the limit"}}', set()),
        ("gemini", '[{"error":{"details":[{"reason":"API_KEY_INVALID"}]}}]', {"bad_key"}),
        ("openrouter", '{"limit_source":"openrouter_in_flight_budget"}', {"throttled"}),
        (
            "anthropic",
            '{"type":"rate_limit_error","details":{"error_code":"enforced_spend_limit_reached"}}',
            {"no_credit"},
        ),
    ],
)
def test_an_error_is_read_as_its_provider_means_it(name, body, kinds):
    assert signs_in(body, name) == kinds


def test_signs_still_agree_when_all_presets_are_pooled():
    for name in PRESET_NAMES:
        for kind, signs in preset(name).errors.model_dump().items():
            for sign in signs:
                assert signs_in(sign, *PRESET_NAMES) == {kind}, sign


def test_a_recorded_mistake_of_a_client_matches_no_sign():
    if not (folder := os.environ.get("TALLYGATE_TEST_DATA")):
        pytest.skip("TALLYGATE_TEST_DATA is not set")
    lines = [
        line
        for path in Path(folder, "recordings").glob("*.jsonl")
        for line in path.read_bytes().splitlines()
    ]
    mistakes = [row for row in map(json.loads, lines) if row["status"] in (400, 404)]
    assert mistakes
    assert [row["body"] for row in mistakes if signs_in(str(row["body"]), *PRESET_NAMES)] == []


@pytest.mark.parametrize("name", PRESET_NAMES)
def test_a_preset_has_all_else_before_its_models(name):
    expected = preset(name).model_copy(update={"models": {}, "hosts": {}})

    assert preset_without_models(name).model_dump() == expected.model_dump()
