from datetime import date, timedelta

import pytest

from catalog import preset
from gateway.config.notices import notices
from gateway.config.snapshot import Snapshot
from gateway.config.sources import from_document
from tests.harness.gateway import run

GPT_4O = preset("openai").models["gpt-4o"]
OWN_PRICE = {"price": {"input": 1, "cached_input": 0.1, "cache_write": 1.25, "output": 2}}
CONFIG = """
providers.openai = { preset = "openai", base_url = "http://127.0.0.1:1/v1", api_key = "a-key" }
models.old = { provider = "openai", upstream = "o3", price = { input = 1, output = 2 } }
"""


def codes(today, upstream, name="openai", **settings):
    document = {
        "providers": {"p": {"preset": name, "api_key": "a-key"}},
        "models": {"m": {"provider": "p", "upstream": upstream, **settings}},
    }
    snapshot = Snapshot({}).apply(from_document(document, "file"))
    return [notice.code for notice in notices(snapshot, today)]


@pytest.mark.parametrize(
    ("days_left", "expected"), [(61, []), (60, ["retiring"]), (1, ["retiring"]), (0, ["retired"])]
)
def test_a_retirement_is_announced_60_days_ahead(days_left, expected):
    today = GPT_4O.retires - timedelta(days_left)
    assert codes(today, "gpt-4o-2024-08-06", **OWN_PRICE) == expected


@pytest.mark.parametrize(
    ("age", "settings", "expected"),
    [
        (90, {}, []),
        (91, {}, ["old_price"]),
        (91, {"price": {"input": 1}}, ["old_price"]),
        (91, OWN_PRICE, []),
    ],
)
def test_a_catalog_price_is_old_after_90_days(age, settings, expected):
    today = preset("openai").models["gpt-6-luna"].as_of + timedelta(age)
    assert codes(today, "gpt-6-luna", **settings) == expected


def test_two_deployments_of_a_retired_model_give_one_notice():
    model = {"provider": "p", "deployments": [{"provider": "q"}], **OWN_PRICE}
    document = {
        "providers": {name: {"preset": "openai", "api_key": "a-key"} for name in "pq"},
        "models": {"gpt-4o-2024-08-06": model},
    }
    snapshot = Snapshot({}).apply(from_document(document, "file"))

    assert len(snapshot.deployments()) == 2
    assert [notice.code for notice in notices(snapshot, GPT_4O.retires)] == ["retired"]


def test_a_local_model_has_no_price_to_grow_old():
    assert codes(date(2099, 1, 1), next(iter(preset("ollama").models)), "ollama") == []


def test_inheriting_is_said():
    assert codes(date(2027, 1, 1), "gpt-19-luna", **OWN_PRICE) == ["inherited"]


@pytest.mark.parametrize(
    ("upstream", "price", "warned"),
    [
        ("claude-opus-9", {"input": 4, "output": 20}, True),
        ("claude-opus-5-6", {"input": 4, "output": 20}, True),
        ("claude-opus-5-6", {"input": 4, "cached_input": 0.2, "output": 20}, True),
        ("claude-opus-5-6", OWN_PRICE["price"], False),
        ("claude-opus-5-6", {"input": 4}, False),  # the catalog's other rates stay
        ("claude-opus-5-6", {"input": 0, "output": 0}, False),
    ],
)
def test_a_price_without_the_caches_rates_is_said(upstream, price, warned):
    found = codes(date(2027, 1, 1), upstream, "anthropic", price=price)
    assert ("no_cache_price" in found) == warned


def test_check_warns_on_standard_error_and_still_passes(tmp_path):
    (tmp_path / "c.toml").write_text(CONFIG)

    done = run("check", "--config", "c.toml", cwd=tmp_path)

    assert done.returncode == 0 and "Warning" not in done.stdout
    assert "Warning: old: its provider retired o3 on 2026-12-11." in done.stderr
