import pytest

from tests.harness.gateway import error_of, warnings_of
from tests.harness.provider import answer, usage
from tests.safeguards.agent import LIGHT, TOOLS, both_ways, chosen, heard, model, said, words

REMOTE = {"type": "image_url", "image_url": {"url": "https://example.invalid/a.png"}}


@pytest.mark.parametrize(("tokens", "full"), [(6_000, False), (6_800, True)])
def test_the_share_of_the_window_is_told_and_warned_of(user, provider, tokens, full):
    provider.next(answer(counts=usage(tokens)))
    response = user.chat(words(tokens), "light")

    share = float(response.headers["x-tallygate-context-used"])
    assert share == pytest.approx(tokens / 8_000, abs=0.02)
    assert warnings_of(response) == ({"context_nearly_full"} if full else set())


def test_auto_moves_to_a_larger_window(user):
    assert chosen(user.chat(words(7_900), headers=LIGHT)) == "standard"


def test_only_a_prompt_that_plainly_cannot_fit_is_refused(user, provider):
    refused = user.chat(words(12_000), "light")

    assert error_of(refused) == (400, "context_length_exceeded") and not provider.seen
    assert "8000" in refused.text and "about 12" in refused.text
    assert chosen(user.chat(words(8_400), "light")) == "light"


def test_a_guess_is_no_ground_to_refuse_or_to_suspect_a_cut(gate, user):
    gate.change("PATCH", "/models/standard", {"context_window": 8_000})
    thought = said("Yes.", "assistant") | {"reasoning_content": words(12_000)}

    for turns in ([said([REMOTE] * 12)], [said("Well?"), thought, said("Why?")]):
        assert "prompt_truncated" not in heard(user.chat(turns, "standard")).warnings


def test_ollama_is_never_sent_more_than_its_window(gate, user):
    gate.configure(model("m", "ollama", 'upstream = "llama3.2"'))
    assert error_of(user.chat(words(4_200), "m")) == (400, "context_length_exceeded")


@both_ways
def test_a_provider_that_counts_far_fewer_tokens_is_reported(user, provider, stream):
    provider.next(answer(counts=usage(2_048)))
    assert heard(user.chat(words(6_000), "light", stream=stream)).warnings == {"prompt_truncated"}


def test_a_route_can_leave_the_window_to_the_provider(gate, user):
    gate.configure('[routes.r]\nmodels = ["light"]\nsafeguards.check_context = false')
    assert not heard(user.chat(words(12_000), "r")).warnings


def test_each_message_is_counted_without_a_call(gate, user, provider):
    gate.configure(f'[routes.r]\nmodels = ["light"]\nsystem = "{words(500)}"')
    turns = [said(words(100)), said(words(20_000), "assistant")]

    def count(name, **fields):
        return user.chat(turns, name, path="/v1/count_tokens", **fields).json()

    plain = count("light")
    assert plain["messages"] == pytest.approx([104, 20_004], rel=0.05)
    assert (plain["context_window"], plain["estimated"]) == (8_000, True)
    assert count("light", tools=TOOLS)["input_tokens"] > plain["input_tokens"] + 30
    assert count("r")["messages"] == plain["messages"]
    assert count("r")["input_tokens"] > plain["input_tokens"] + 450
    assert not provider.seen
