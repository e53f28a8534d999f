"""Against a real model server, such as llama.cpp's: set TALLYGATE_REAL_MODEL_URL to its /v1."""

import os

import openai
import pytest

URL = os.environ.get("TALLYGATE_REAL_MODEL_URL")
ASKED = {
    "messages": [{"role": "user", "content": "Name three colours."}],
    "temperature": 0,
    "max_tokens": 24,
}

pytestmark = pytest.mark.skipif(not URL, reason="TALLYGATE_REAL_MODEL_URL names no model server")


@pytest.mark.parametrize("stream", [False, True])
def test_the_ledger_has_a_real_servers_own_counts(gate, stream):
    direct = openai.OpenAI(base_url=URL, api_key="none")
    name = direct.models.list().data[0].id
    gate.configure(f"""
        [providers.real]
        preset = "llamacpp"
        base_url = "{URL}"
        [models.real]
        provider = "real"
        upstream = "{name}"
        price = {{ input = 1, output = 2 }}
    """)
    user = gate.user(key={"models": ["real"]})
    # The first call fills the server's prompt cache, so the next two are computed alike.
    *_, theirs = (direct.chat.completions.create(model=name, **ASKED) for _ in range(2))

    ours = user.openai.chat.completions.create(model="auto", stream=stream, **ASKED)

    if stream:
        text = "".join(chunk.choices[0].delta.content or "" for chunk in ours)
    else:
        text = ours.choices[0].message.content
    assert text == theirs.choices[0].message.content
    [row] = user.rows()
    assert (row["input_tokens"], row["cached_tokens"], row["output_tokens"], row["estimated"]) == (
        theirs.usage.prompt_tokens,
        theirs.usage.prompt_tokens_details.cached_tokens,
        theirs.usage.completion_tokens,
        False,
    )
