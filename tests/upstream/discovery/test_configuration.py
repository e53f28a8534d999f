"""Discovered models beside what the operator has configured."""

import pytest

from tests.harness.gateway import error_of, eventually, run
from tests.harness.local_servers import Held, Ollama, Vllm
from tests.harness.provider import status
from tests.upstream.discovery.listings import facts, listed, notices


def test_the_operators_values_win_under_every_spelling(gate, add, user):
    add(Ollama({"a:latest": Held(can=("tools",), window=8_000)}), "ollama")
    price = {"input": 1, "output": 2}
    mine = {"provider": "box", "upstream": "a", "price": price, "context_window": 9_000}
    gate.change("PUT", "/models/mine", mine)
    gate.change("PUT", "/models/a-gone", {"provider": "box", "fallbacks": ["mine"]})

    assert facts(user) == dict.fromkeys(("mine", "a:latest"), (9_000, "json", "tools"))
    for name in ("a", "a:latest", "box/a", "auto", "a-gone"):
        assert user.chat(model=name).json()["model"] == "mine"
    assert str(user.spent().normalize()) == "0.0001"
    assert "is 9000, but box gives it 8000 tokens" in notices(gate)
    assert "box does not hold a-gone" in notices(gate)


def test_a_server_cannot_take_a_name_that_means_something(gate, add, other, user):
    add(Ollama({"a:1b": Held(), "auto:latest": Held()}), "ollama")
    second = add(Vllm({"a:1b": Held(loaded=999), "auto": Held()}), "vllm", "gpu", other)

    assert set(listed(user)) == {"a:1b", "auto:latest", "gpu/a:1b", "gpu/auto"}
    assert user.chat(model="a:1b").is_success
    assert second.generated == []
    assert user.chat(model="gpu/a:1b").json()["model"] == "gpu/a:1b"
    assert [body["model"] for body in second.generated] == ["a:1b"]


def test_the_admin_api_stores_a_discovered_model_that_is_changed_or_named(gate, add, user):
    server = add(Ollama({"a:1b": Held(), "b:1b": Held(), "c:1b": Held()}), "ollama")
    hello = {"model": "c:1b", "messages": [{"role": "user", "content": "Hello!"}]}

    gate.change("PATCH", "/models/a:1b", {"tier": "flagship"})
    gate.change("PUT", "/routes/local", {"models": ["b:1b", "a:1b"]})

    origins = {model["name"]: model["origin"] for model in gate.get("/models")["data"]}
    assert origins == {"a:1b": "api", "b:1b": "api", "c:1b": "discovered"}
    assert gate.change("POST", "/models/c:1b/trial", hello)["model"] == "c:1b"
    assert error_of(gate.admin("DELETE", "/models/c:1b")) == (409, "conflict")
    server.models = {"a:1b": Held(window=7_000)}
    eventually(lambda: facts(user).get("a:1b") == (7_000, "json"))
    assert (listed(user)["a:1b"]["tier"], user.chat(model="local").json()["model"]) == (
        "flagship",
        "a:1b",
    )


def test_the_doctor_examines_a_discovered_model(gate, add):
    server = add(Ollama({"a:1b": Held()}), "ollama")

    examined = gate.cli("doctor", "--yes")

    assert "a:1b" in examined.stdout, examined.stderr
    assert {body["model"] for body in server.generated} == {"a:1b"}


def test_a_file_that_names_a_discovered_model_is_told_what_to_add(tmp_path):
    config = '[providers.o]\npreset = "ollama"\nexpose = "discovered"\n[routes.r]\nmodels = ["x"]\n'
    (tmp_path / "tallygate.toml").write_text(config)
    assert "give it a [models] table" in run("check", cwd=tmp_path).stderr

    (tmp_path / "tallygate.toml").write_text(config + '[models.x]\nprovider = "o"\n')
    assert run("check", cwd=tmp_path).returncode == 0


def test_a_provider_that_may_charge_serves_nothing_without_a_price(gate, add, provider, user):
    add(status(200, {"data": [{"id": "unpriced"}]}), "openai", api_key="k-1")

    assert "gpt-4o-mini" in listed(user)
    assert error_of(user.chat(model="unpriced")) == (404, "model_not_found")
    assert provider.seen == []
    assert "it serves only what has a price" in notices(gate)


@pytest.mark.parametrize(
    ("host", "is_local"),
    [
        ("10.0.0.7", True),
        ("[::1]", True),
        ("gpu", True),
        ("a.internal", True),
        ("a.example", False),
    ],
)
@pytest.mark.slow
def test_a_custom_provider_is_local_by_its_address(tmp_path, host, is_local):
    config = f'[providers.p]\nbase_url = "http://{host}/v1"\nexpose = "discovered"\n'
    (tmp_path / "tallygate.toml").write_text(config)
    said = run("check", cwd=tmp_path).stderr  # it calls no provider
    assert ("is asked for its models" in said, "has a price" in said) == (is_local, not is_local)
