"""The official SDKs call each endpoint, with one provider's variables and no config."""

import base64
import json
import os
import subprocess
from decimal import Decimal
from unittest import mock

import anthropic
import openai
import pytest

from tests.clients.clients import PROGRAMS
from tests.harness.callers import PIXEL
from tests.harness.gateway import Gateway, clean_environment
from tests.harness.strict import FAMILIES, Strict, Turn
from tests.harness.strict.endpoints import AUDIO, PNG, SAID, OpenAIEndpoints, recording

pytestmark = pytest.mark.slow

MESSAGES = [{"role": "user", "content": "Hi"}]
SPOKEN = base64.b64encode(AUDIO).decode()
# Input and output, in dollars a million. The strict provider's own counts are multiplied by them.
CONVERSATIONS = {
    "gpt-4o-mini": ("0.15", "0.6"),
    "gpt-6.2-sol": ("2", "10"),
    "claude-opus-5-5": ("4", "20"),
}
# What each call gives, and what it costs at OpenAI's list prices.
EXPECTED = {
    "chat": (SAID, None),
    "chat_stream": (SAID, None),
    "responses": (SAID, None),
    "completions": (SAID, "0.000025"),  # 10 × $1.50 and 5 × $2 a million
    "embeddings": ([0.5, 0.25], "0.0000002"),  # 10 × $0.02
    "moderations": (True, "0"),
    "transcriptions": (SAID, "0.003"),  # 30 s at $0.006 a minute
    "transcriptions_text": (f"{SAID}\n", "0.003"),
    "transcriptions_stream": (SAID, "0.00188"),  # 300 × $6, 4 × $2.50 and 7 × $10
    "translations": (SAID, "0.003"),
    "speech": (SPOKEN, "0.000195"),  # 13 characters × $15
    "speech_by_tokens": (SPOKEN, "0.001206"),  # 10 × $0.60 and 100 × $12
    "images": (PIXEL, "0.04005"),  # 10 × $5 and 1,000 × $40
    "image_edits": (PIXEL, "0.04205"),  # and 200 × $10
    "models": (True, None),
    "files": ("Files are not supported", None),
    "batches": ("Batches are not supported", None),
}
# What each class of client reads from the environment.
VARIABLES = {
    "OpenAI": {"OPENAI_BASE_URL": "{url}/v1", "OPENAI_API_KEY": "{key}"},
    "AzureOpenAI": {
        "AZURE_OPENAI_ENDPOINT": "{url}",
        "AZURE_OPENAI_API_KEY": "{key}",
        "OPENAI_API_VERSION": "2025-04-01-preview",
    },
}


def with_python(kind, environment, folder):
    with mock.patch.dict(os.environ, environment, clear=True):
        client, morning = getattr(openai, kind)(max_retries=0), folder / "morning.wav"
    transcribe, chat = client.audio.transcriptions.create, client.chat.completions

    def speak(model):
        speech = client.audio.speech.create(model=model, voice="alloy", input="Good morning.")
        return base64.b64encode(speech.content).decode()

    def streamed_chat():
        with chat.stream(model="gpt-4o-mini", messages=MESSAGES) as stream:
            return stream.get_final_completion().choices[0].message.content

    def refused(create, **request):
        with pytest.raises(openai.NotFoundError) as refusal:
            create(**request)
        return refusal.value.body["message"].partition(":")[0]

    complete, embed = client.completions.create, client.embeddings.create
    draw, edit = client.images.generate, client.images.edit
    return {
        "chat": chat.create(model="gpt-4o-mini", messages=MESSAGES).choices[0].message.content,
        "chat_stream": streamed_chat(),
        "responses": client.responses.create(model="gpt-6.2-sol", input="Hi").output_text,
        "completions": complete(model="gpt-3.5-turbo-instruct", prompt="Hi").choices[0].text,
        "embeddings": embed(model="text-embedding-3-small", input="Hi").data[0].embedding,
        "moderations": client.moderations.create(input="kill").results[0].flagged,
        "transcriptions": transcribe(model="whisper-1", file=morning).text,
        "transcriptions_text": transcribe(model="whisper-1", file=morning, response_format="text"),
        "transcriptions_stream": "".join(
            getattr(event, "delta", "")
            for event in transcribe(model="gpt-4o-transcribe", file=morning, stream=True)
        ),
        "translations": client.audio.translations.create(model="whisper-1", file=morning).text,
        "speech": speak("tts-1"),
        "speech_by_tokens": speak("gpt-4o-mini-tts"),
        "images": draw(model="gpt-image-1", prompt="A cat").data[0].b64_json,
        "image_edits": edit(model="gpt-image-1", image=folder / "cat.png", prompt="A hat")
        .data[0]
        .b64_json,
        "models": "whisper-1" in [model.id for model in client.models.list()],
        "files": refused(client.files.create, file=folder / "batch.jsonl", purpose="batch"),
        "batches": refused(
            client.batches.create,
            input_file_id="file-1",
            endpoint="/v1/embeddings",
            completion_window="24h",
        ),
    }


def run_node(program, argument, environment, folder=None):
    command = ["node", PROGRAMS / program, argument]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def with_node(kind, environment, folder):
    return run_node("each_endpoint.js", kind, environment, folder)


def messages_with_python(request, environment):
    with mock.patch.dict(os.environ, environment, clear=True):
        messages = anthropic.Anthropic(max_retries=0).messages
    whole = messages.create(**request)
    with messages.stream(**request) as stream:
        return [whole.content[-1].text, stream.get_final_text()]


def messages_with_node(request, environment):
    return run_node("messages.js", json.dumps(request), environment)


def started(name, path, tmp_path_factory, provider):
    variables = {f"{name}_API_KEY": "sk-a-key", f"{name}_BASE_URL": provider.url + path}
    gateway = Gateway(tmp_path_factory.mktemp(name), provider, **variables)
    try:
        # So no call leaves this machine.
        assert gateway.get(f"/providers/{name.lower()}")["base_url"] == f"{provider.url}/v1"
        yield gateway
    finally:
        gateway.stop()


@pytest.fixture(scope="module")
def unconfigured(tmp_path_factory, shared_provider):
    yield from started("OPENAI", "/v1", tmp_path_factory, shared_provider)


@pytest.fixture(scope="module")
def only_anthropic(tmp_path_factory, shared_provider):
    yield from started("ANTHROPIC", "", tmp_path_factory, shared_provider)


def cost_of(call):
    read, written = map(Decimal, CONVERSATIONS[call.body["model"]])
    return (call.counts.prompt * read + call.counts.output * written) / 10**6


needs_node = pytest.mark.skipif(
    os.environ.get("TALLYGATE_CLIENTS") != "1", reason="run tests/clients/run"
)


@pytest.mark.filterwarnings("ignore:deprecated")  # the SDK's word for two of the routes
@pytest.mark.parametrize("kind", VARIABLES)
@pytest.mark.parametrize("call_each", [with_python, pytest.param(with_node, marks=needs_node)])
def test_each_basic_call_is_answered_and_billed(unconfigured, provider, tmp_path, call_each, kind):
    (tmp_path / "morning.wav").write_bytes(recording(30))
    (tmp_path / "cat.png").write_bytes(PNG)
    (tmp_path / "batch.jsonl").write_bytes(b"{}\n" * 5_000_000)  # refused before it is all sent
    chat, responses = (Strict(FAMILIES[f"openai-{n}"], [Turn(SAID)]) for n in ("chat", "responses"))
    provider.always(others := OpenAIEndpoints())
    provider.always(chat, "gpt-4o-mini")
    provider.always(responses, "gpt-6.2-sol")
    user = unconfigured.user()
    variables = {
        name: value.format(url=unconfigured.url, key=user.key)
        for name, value in VARIABLES[kind].items()
    }

    got = call_each(kind, clean_environment(**variables), tmp_path)

    assert got == {name: answer for name, (answer, _) in EXPECTED.items()}
    assert chat.refusals + responses.refusals + others.refusals == []
    assert {seen.headers["authorization"] for seen in provider.seen} == {"Bearer sk-a-key"}
    costs = [*map(cost_of, chat.calls + responses.calls)]
    costs += [Decimal(cost) for _, cost in EXPECTED.values() if cost]
    rows = user.rows()
    assert [Decimal(row["cost_usd"]) for row in rows] == costs
    assert {(row["status"], row["estimated"]) for row in rows} == {("ok", False)}
    units = {
        unit: [row[unit] for row in rows if row[unit]]
        for unit in ("audio_seconds", "characters", "images")
    }
    assert units == {"audio_seconds": [30] * 3, "characters": [13] * 2, "images": [1] * 2}


@pytest.mark.parametrize(
    "send", [messages_with_python, pytest.param(messages_with_node, marks=needs_node)]
)
def test_anthropics_basic_call_is_answered_and_billed(only_anthropic, provider, send):
    provider.always(strict := Strict(FAMILIES["anthropic"], [Turn(SAID)]))
    user = only_anthropic.user()
    environment = clean_environment(
        ANTHROPIC_BASE_URL=only_anthropic.url, ANTHROPIC_API_KEY=user.key
    )

    got = send({"model": "claude-opus-5-5", "max_tokens": 1024, "messages": MESSAGES}, environment)

    assert (got, strict.refusals) == ([SAID] * 2, [])
    assert [Decimal(row["cost_usd"]) for row in user.rows()] == [*map(cost_of, strict.calls)]
