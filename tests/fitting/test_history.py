"""No history ends a conversation, and what was changed to that end is told."""

import base64

import pytest

from tests.fitting.histories import (
    ASK,
    CHAT,
    GO,
    HISTORIES,
    LONG_ID,
    MESSAGES,
    PDF,
    PDF_URL,
    RESPONSES,
    RULES,
    SAID,
    THOUGHT,
    USES,
    calls,
    image,
    image_url,
    result,
    says,
    send,
    text,
    use,
    used,
)
from tests.harness.callers import PICTURE, PIXEL
from tests.harness.gateway import error_of, warnings_of
from tests.harness.strict import FAMILIES, serve


@pytest.fixture
def sent(gate, user, provider):
    """The body that a strict provider took for a history, and the client's warnings."""

    def sent(family, history, dialect="chat", settings=""):
        family = FAMILIES[family] if isinstance(family, str) else family
        gate.configure(family.config(settings=settings))
        strict = serve(provider, family)
        reply = send(user, dialect, history, family.name)
        assert reply.status_code == 200, reply.text
        assert not strict.refusals
        return strict.calls[0].body, warnings_of(reply)

    return sent


def roles(body):
    return [message["role"] for message in body["messages"]]


@pytest.mark.parametrize("family", FAMILIES.values(), ids=str)
def test_every_provider_takes_every_history(gate, user, provider, family):
    gate.configure(family.config())
    strict, faults = serve(provider, family), {}
    has_tools = getattr(getattr(family, "template", None), "has_tools", True)
    for dialect, histories in HISTORIES.items():
        for name, history in histories.items():
            history = history if has_tools else [*history, SAID, GO]
            reply = send(user, dialect, history, family.name, has_tools)
            if reply.status_code != 200:
                faults[dialect, name] = reply.text
            elif "Go on." not in family.prompt(strict.calls[-1].body):
                faults[dialect, name] = "the model cannot read the question"
    assert not faults, "\n".join(map(str, faults.items()))
    assert not strict.refusals


@pytest.mark.parametrize("name", ["vllm-qwen", "gemini"])
def test_instructions_and_a_developer_turn_lead_as_one(sent, name):
    body, warnings = sent(name, [says("developer", "Be kind."), GO], "responses")
    assert body["messages"] == [says("system", "Be brief.\n\nBe kind."), GO]
    assert not warnings


@pytest.mark.parametrize("name", ["vllm-qwen", "gemini"])
def test_an_item_that_declares_tools_leads_as_one_with_them(sent, name):
    tools = [{"type": "custom", "name": "exec"}]
    declared = {"type": "additional_tools", "role": "developer", "tools": tools}
    body, _ = sent(name, [declared, says("developer", "Be kind."), GO], "responses")
    assert roles(body) == ["system", "user"]
    assert "Be kind." in body["messages"][0]["content"]


@pytest.mark.parametrize("dialect", ["chat", "messages"])
def test_a_template_is_given_results_in_the_order_of_their_calls(sent, dialect):
    exchange = {
        "chat": [calls("a", "b"), result("b", "Sun."), result("a")],
        "messages": [
            says("assistant", [use("a"), use("b")]),
            says("user", [used("b", "Sun."), used("a")]),
        ],
    }
    body, _ = sent("ollama-qwen", [ASK, *exchange[dialect]], dialect)
    assert body["messages"][-2:] == [result("a"), result("b", "Sun.")]


def test_a_late_system_turn_is_folded_in_where_it_is(sent):
    body, warnings = sent("ollama-qwen", [ASK, says("system", "Now."), SAID, GO], "messages")
    assert body["messages"] == [RULES, ASK, says("user", "Now."), SAID, GO]
    assert "history_cleaned" in warnings


def test_claude_keeps_a_system_turn_where_the_model_takes_one(sent):
    history = [ASK, RULES, SAID, GO]
    assert sent("anthropic", history, "messages")[0]["messages"][1] == RULES
    older = FAMILIES["anthropic"].but(name="older", model="claude-sonnet-4-6")
    assert "system" not in roles(sent(older, history, "messages")[0])


@pytest.mark.parametrize(
    "after",
    [
        [says("user", [used("a")]), GO],
        [says("user", [used("a")]), RULES],
        [says("user", [used("a", [image()])])],
    ],
    ids=["user", "system", "image"],
)
def test_mistral_gets_a_turn_of_the_assistant_after_a_result(sent, after):
    body, warnings = sent("mistral", [ASK, USES, *after], "messages")
    assert roles(body)[2:] == ["assistant", "tool", "assistant", "user"]
    assert "history_cleaned" in warnings


def test_a_long_call_id_is_shortened_alike_on_each_turn(sent):
    history = [ASK, calls(LONG_ID, "b"), result(LONG_ID), result("b", "Sun.")]
    first = sent("openai-chat", history)[0]["messages"]
    ids = [call["id"] for call in first[1]["tool_calls"]]
    assert ids == [turn["tool_call_id"] for turn in first[2:]]
    assert ids[1] == "b"
    assert sent("openai-chat", [*history, SAID, GO])[0]["messages"][:4] == first


def test_an_interrupted_call_is_said_to_be_so(sent):
    body, warnings = sent("openai-chat", CHAT["one of two results"])
    assert body["messages"][2:] == [
        result("a", "[This call was interrupted, and has no result.]"),
        result("b"),
        GO,
    ]
    assert warnings == {"history_cleaned"}


def test_a_result_with_no_call_is_kept_as_text(sent):
    body, warnings = sent("openai-chat", CHAT["a result with no call"])
    assert body["messages"][1] == says("user", "[Tool result]\n\nRain.")
    assert warnings == {"history_cleaned"}


def test_a_sound_history_is_sent_as_it_is(sent):
    history = [RULES, ASK, calls("a", "b"), result("a", ""), result("b"), RULES, GO]
    body, warnings = sent("openai-chat", history)
    assert (body["messages"], warnings) == (history, set())


def test_an_operator_can_allow_parallel_calls(sent):
    history = [ASK, calls("a", "b"), result("a"), result("b")]
    assert roles(sent("vllm-qwen", history)[0]) == ["user", *["assistant", "tool"] * 2]
    assert (
        sent("vllm-qwen", history, settings="quirks.parallel_calls = true")[0]["messages"]
        == history
    )


def test_a_pdf_in_image_url_reaches_claude_as_a_document(sent):
    [block] = sent("anthropic", [says("user", [image_url(PDF_URL)])])[0]["messages"][0]["content"]
    assert block["type"] == "document"
    assert block["source"] == {"type": "base64", "media_type": "application/pdf", "data": PDF}


def test_claude_is_told_an_images_true_type(sent):
    body, _ = sent("anthropic", MESSAGES["a mislabelled image"], "messages")
    assert body["messages"][0]["content"] == [image("image/png")]


def test_a_text_file_is_read_out_to_a_model_that_takes_none(sent):
    body, _ = sent("deepseek", RESPONSES["files"], "responses")
    assert "[notes.txt]\nBuy milk." in body["messages"][1]["content"]


def test_a_tool_reference_becomes_text(sent):
    body, warnings = sent("openai-chat", [*MESSAGES["a tool reference"], SAID, GO], "messages")
    assert body["messages"][3]["content"] == "[tool_reference]\ntool_name: weather"
    assert "history_cleaned" in warnings


def test_an_earlier_screenshot_gets_a_placeholder(sent):
    body, warnings = sent("deepseek", MESSAGES["a screenshot"], "messages")
    assert "image that was attached here cannot be shown" in body["messages"][3]["content"]
    assert "content_dropped" in warnings


def screenshots(*sides):
    """A tool loop in which each result is a square PNG."""
    history = [ASK]
    for at, side in enumerate(sides):
        png = bytearray(base64.b64decode(PIXEL))
        png[16:24] = side.to_bytes(4) * 2
        shot = image()
        shot["source"]["data"] = base64.b64encode(png).decode()
        history += [says("assistant", [use(f"c{at}")]), says("user", [used(f"c{at}", [shot])])]
    return history


@pytest.mark.parametrize(
    ("sides", "settings", "shown"),
    [
        ([2_000] * 21, "", range(21)),
        ([2_880] * 20, "", range(20)),
        ([2_880] * 21, "", range(11, 21)),
        ([2_880] * 31, "", range(11, 31)),  # the prefix has not changed for ten turns
        ([2_880] * 32, "", range(22, 32)),
        ([100, 8_001, 100], "", [0, 2]),
        ([100] * 3, "quirks.max_images = 1", [2]),
        ([100] * 3, "quirks.max_image_bytes = 9", [2]),
    ],
)
def test_old_screenshots_give_way_to_a_providers_limits(sent, sides, settings, shown):
    body, warnings = sent("anthropic", screenshots(*sides), "messages", settings)
    results = [turn["content"][0]["content"][0] for turn in body["messages"][2::2]]
    assert [at for at, block in enumerate(results) if block["type"] == "image"] == list(shown)
    assert ("content_dropped" in warnings) == (len(shown) < len(sides))


def test_calls_in_two_turns_are_split_for_a_messages_provider(sent):
    turns = [says("assistant", [use("a"), use("b")]), says("assistant", [use("c")])]
    history = [ASK, *turns, says("user", [used("a"), used("b"), used("c")])]
    body, _ = sent("anthropic", history, "messages", "quirks.parallel_calls = false")
    assert roles(body) == ["user", *["assistant", "user"] * 3]


def test_an_image_in_the_latest_turn_is_refused_but_only_once(user):
    shown = [says("user", [image_url(PICTURE)])]
    assert error_of(user.chat(shown, "light")) == (400, "no_capable_model")
    assert user.chat([*shown, GO], "light").status_code == 200


def test_a_model_that_sees_an_earlier_image_is_preferred(gate, user, provider):
    gate.configure('[routes.both]\nstrategy = "cheapest"\nmodels = ["light", "standard"]')
    reply = user.chat([says("user", [image_url(PICTURE)]), SAID, GO], "both")
    assert reply.headers["x-tallygate-model"] == "standard"
    assert not warnings_of(reply)


def test_a_computer_call_with_no_output_becomes_text(sent):
    body, warnings = sent("openai-responses", RESPONSES["an interrupted click"], "responses")
    assert body["input"][1] == says("assistant", "[computer_call]")
    assert "history_cleaned" in warnings


SIGNED = {"type": "thinking", "thinking": "Hm.", "signature": "b2YgYW5vdGhlcg=="}
SEALED = {"id": "rs_1", "encrypted_content": "b2YgYW5vdGhlcg=="}


@pytest.mark.parametrize(
    ("name", "turns", "warning"),
    [
        ("anthropic", [says("assistant", [SIGNED, text("Rain.")])], "reasoning_stripped"),
        ("openai-responses", [THOUGHT | SEALED, SAID], "reasoning_stripped"),
        ("openai-responses", [{"type": "compaction"} | SEALED, SAID], "content_dropped"),
    ],
)
def test_a_signature_from_elsewhere_is_left_out_once_refused(
    gate, user, provider, name, turns, warning
):
    family = FAMILIES[name]
    gate.configure(family.config())
    strict = serve(provider, family)
    reply = send(user, family.dialect, [ASK, *turns, GO], name)
    assert reply.status_code == 200, reply.text
    assert len(strict.refusals) == len(strict.calls) == 1
    assert "Rain." in family.prompt(strict.calls[0].body)
    assert warning in warnings_of(reply)


def test_an_interrupted_custom_call_gets_a_result_of_its_own_type(sent):
    patch = {"type": "custom_tool_call", "call_id": "a", "name": "patch", "input": "+a"}
    body, _ = sent("openai-responses", [ASK, patch, GO], "responses")

    assert [item.get("type") for item in body["input"][1:3]] == [
        "custom_tool_call",
        "custom_tool_call_output",
    ]
