"""What each kind of local server holds is served, with its own figures."""

import pytest

from gateway.config.inventory import parameters_in
from tests.harness.gateway import error_of, eventually, warnings_of
from tests.harness.local_servers import Held, LlamaCpp, LmStudio, Ollama, Vllm
from tests.upstream.discovery.listings import facts, listed, notices

pytestmark = pytest.mark.slow

TOOLS = [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}]
LONG = "word " * 6_000


def test_ollama_host_serves_what_is_installed(start, provider):
    installed = {
        "llama3.2:latest": Held(can=("tools",), window=16_384),
        "qwen3:8b": Held(can=("tools", "thinking"), window=64_000, trained=40_960),
        "mistral:latest": Held(),
    }
    provider.always(server := Ollama(installed))
    gateway = start(None, OLLAMA_HOST=provider.url, OLLAMA_CONTEXT_LENGTH="8192")
    user = gateway.user()

    assert facts(user) == {
        "llama3.2": (16_384, "json", "tools"),
        "llama3.2:latest": (16_384, "json", "tools"),
        "qwen3:8b": (40_960, "json", "reasoning", "tools"),
        "mistral:latest": (8_192, "json"),
    }
    assert "ollama (3 models)" in gateway.banner
    assert server.generated == []
    answered_by = {
        "llama3.2": "llama3.2",
        "llama3.2:3b": "llama3.2",
        "ollama/llama3.2:latest": "llama3.2",
        "qwen3:8b": "qwen3:8b",
        "mistral": "mistral:latest",
        "ollama/mistral": "mistral:latest",
    }
    assert {name: user.chat(LONG, name).json()["model"] for name in answered_by} == answered_by
    assert (len(user.rows()), user.spent()) == (6, 0)
    for name in ("gemma3", "qwen3", "gpt-oss"):
        refused = user.chat(model=name)
        assert (error_of(refused), "install it" in refused.text) == ((404, "model_not_found"), True)
    names = {model["name"] for model in gateway.get("/models")["data"]}
    assert names == {"llama3.2", "qwen3:8b", "mistral:latest"}

    # The released names can be used in keys and routes before they are installed.
    limited = gateway.user(key={"models": ["gemma3"]})
    gateway.change("PUT", "/routes/seeing", {"models": ["gemma3"]})
    server.models["gemma3:latest"] = Held(can=("vision",))
    assert [limited.chat(model=m).status_code for m in ("gemma3", "mistral")] == [200, 403]
    assert user.chat(model="seeing").json()["model"] == "gemma3"


def test_ollamas_abilities_decide_what_auto_chooses(gate, add, user):
    installed = {
        "a-embed:latest": Held(2_048, ("embedding",)),
        "b-plain:1b": Held(),
        "c-tools:7b": Held(can=("tools", "vision")),
        "d-large:latest": Held(can=("tools",), billions=32.8),
        "big:cloud": Held(cloud=True),
        "flux:latest": Held(can=("image",)),
    }
    add(Ollama(installed), "ollama")

    assert facts(user)["a-embed:latest"] == (2_048, "embedding")
    assert facts(user)["c-tools:7b"] == (4_096, "image", "json", "tools")
    assert user.chat().json()["model"] == "b-plain:1b"
    assert user.chat(tools=TOOLS).json()["model"] == "c-tools:7b"
    hard = "Prove that this lock-free queue is linearizable, and find its ABA race condition."
    assert user.chat(hard).json()["model"] == "d-large:latest"
    assert error_of(user.chat(model="b-plain:1b", tools=TOOLS)) == (400, "no_capable_model")
    assert "parameter_dropped" in warnings_of(user.chat(model="b-plain:1b", reasoning_effort="low"))
    assert user.openai.embeddings.create(model="a-embed", input="x").model == "a-embed:latest"
    assert gate.user(max_tier="light").chat(model="d-large").status_code == 403
    assert [user.chat(model=name).status_code for name in ("big:cloud", "flux")] == [404, 404]
    assert "'big:cloud', which runs in a cloud" in notices(gate)
    assert "'flux:latest', which only draws" in notices(gate)


def test_ollamas_window_is_learned_from_a_loaded_model(gate, add, provider, user):
    installed = {"a:1b": Held(), "b:1b": Held(), "own:1b": Held(window=2_048)}
    server = add(Ollama(installed, default_window=32_768), "ollama")
    refused = user.chat(LONG, "a:1b")
    assert error_of(refused) == (400, "context_length_exceeded")
    assert "assumed" in refused.text
    assert "a:1b, b:1b: the window is assumed" in notices(gate)

    installed["own:1b"].loaded = 100_000  # by another program, which a call of ours would undo
    user.chat(model="a:1b")

    eventually(lambda: facts(user)["a:1b"][0] == 32_768)
    assert [window for window, *_ in facts(user).values()] == [32_768, 32_768, 2_048]
    assert user.chat(LONG, "a:1b").status_code == 200
    installed["a:1b"].loaded = None
    server.models["new:1b"] = Held(trained=8_192)
    assert eventually(lambda: facts(user).get("new:1b"))[0] == 8_192
    assert notices(gate).startswith("b:1b, new:1b: the window is assumed")
    assert [seen.path for seen in provider.seen].count("/api/show") == 4


@pytest.mark.parametrize("preset", ["llamacpp", "custom"])
def test_llamacpp_gives_a_slots_window_and_its_templates_abilities(add, provider, user, preset):
    model = Held(can=("tools", "vision", "thinking"), loaded=8_192)
    server = add(LlamaCpp({r"C:\my models\a.gguf": model}, key="k-1"), preset, api_key="k-1")

    assert facts(user) == {"C:-my-models-a.gguf": (8_192, "image", "json", "reasoning", "tools")}
    assert user.chat(model=r"C:\my models\a.gguf").is_success

    server.models = {"e.gguf": Held(can=("embedding",), loaded=512)}
    eventually(lambda: facts(user) == {"e.gguf": (512, "embedding")})
    server.models = {"r.gguf": Held(can=("ranking",), loaded=512)}
    eventually(lambda: facts(user) == {"r.gguf": (512, "ranking")})
    assert len(server.generated) == 1


def test_llamacpps_one_model_answers_to_any_id_and_unpriced_audio_is_left_out(gate, add, user):
    add(LlamaCpp({"a.gguf": Held(can=("audio",), loaded=2_048)}), "llamacpp")
    assert facts(user) == {"a.gguf": (2_048, "audio", "json")}

    gate.change("PUT", "/models/mine", {"provider": "box", "price": {"input": 1, "output": 1}})

    assert facts(user)["mine"] == (2_048, "json")


def test_llamacpps_router_is_not_made_to_load_a_model(gate, add, user):
    models = {"a": Held(window=16_384, can=("vision",)), "e": Held(can=("embedding",))}
    add(LlamaCpp(models, is_router=True), "llamacpp")
    assert facts(user) == {"a": (16_384, "image", "json", "tools"), "e": (None, "embedding")}
    assert "a: the server has not said what the model can do" in notices(gate)
    assert [model.loaded for model in models.values()] == [None, None]

    user.chat(model="a")

    eventually(lambda: facts(user)["a"] == (8_192, "image", "json"))
    models["a"].loaded, models["new"] = None, Held()
    eventually(lambda: "new" in listed(user))
    assert facts(user)["a"] == (8_192, "image", "json")


@pytest.mark.parametrize(
    ("can", "can_render", "abilities"),
    [
        ((), True, ["json"]),
        (("tools", "vision", "thinking"), True, ["image", "json", "reasoning", "tools"]),
        (("embedding",), True, ["embedding"]),
        (("ranking",), True, ["ranking"]),
        ((), False, ["json", "tools"]),
    ],
)
def test_vllms_abilities_are_those_of_its_flags(gate, add, user, can, can_render, abilities):
    models = {"served": Held(can=can, loaded=24_000), "adapter": Held()}
    server = add(Vllm(models, root="Qwen/Qwen3-32B", can_render=can_render), "vllm")

    assert facts(user) == dict.fromkeys(models, (24_000, *abilities))
    assert listed(user)["served"]["tier"] == "standard"
    assert ("`features` are assumed" in notices(gate)) is not can_render
    assert server.generated == []


@pytest.mark.parametrize(("preset", "version"), [("lmstudio", 1), ("lmstudio", 0), ("custom", 1)])
def test_lm_studio_gives_the_window_that_a_model_was_loaded_with(gate, add, user, preset, version):
    models = {
        "qwen/a": Held(can=("tools", "vision"), loaded=20_000),
        "b": Held(),
        "e": Held(2_048, ("embedding",)),
    }
    server = add(LmStudio(models, version=version), preset)

    loaded = {"qwen/a": (20_000, "image", "json", "tools")}
    assert facts(user) == loaded | {"b": (4_096, "json"), "e": (2_048, "embedding")}
    assert ('set `preset = "lmstudio"`' in notices(gate)) == (preset == "custom")

    server.loads_on_demand = False
    eventually(lambda: facts(user) == loaded)


def test_lm_studio_is_sent_no_json_mode_or_named_tool(add, user):
    add(LmStudio({"a": Held(can=("tools",), loaded=8_000)}), "lmstudio")

    in_json = user.chat(response_format={"type": "json_object"})
    forced = user.chat(tools=TOOLS, tool_choice={"type": "function", "function": {"name": "f"}})

    assert (in_json.status_code, forced.status_code) == (200, 200)
    assert "schema_in_prompt" in warnings_of(in_json)


def test_ollama_behind_a_proxy_for_v1_alone_is_still_listed(gate, add, user):
    add(Ollama({"a:latest": Held()}, has_own_api=False), "ollama")

    assert facts(user) == {"a:latest": (4_096, "json", "tools")}
    assert user.chat(model="a").json()["model"] == "a:latest"
    assert "`features` are assumed" in notices(gate)


@pytest.mark.parametrize(
    ("name", "billions"),
    [("Llama-3.1-8B-Instruct", 8), ("mixtral:8x7b", 56), ("Qwen3-30B-A3B", 30), ("phi-4bit", 0)],
)
def test_a_size_is_read_from_a_name(name, billions):
    assert (parameters_in(name) or 0) == billions * 1e9
