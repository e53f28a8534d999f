import threading

import openai
import pytest

from tests.harness.gateway import PROVIDER_KEY, error_of, sse_events, streamed_text, warnings_of
from tests.harness.provider import DONE, answer, call, chunk, events, status, usage

HELLO = [{"role": "user", "content": "Hello!"}]
WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
    },
}


def test_the_sdk_gets_a_routed_and_metered_answer(user, provider):
    raw = user.openai.chat.completions.with_raw_response.create(model="auto", messages=HELLO)
    completion = raw.parse()

    assert completion.choices[0].message.content == "Hello there."
    assert completion.model == raw.headers["x-tallygate-model"] == "light"
    assert (completion.usage.total_tokens, completion.usage.cost) == (15, 0.00002)
    assert raw.headers["x-tallygate-cost-usd"] == "0.00002"
    assert provider.seen[0].headers["authorization"] == f"Bearer {PROVIDER_KEY}"
    [row] = user.rows()
    assert row["request_id"] == raw.headers["x-request-id"]
    assert (row["requested_model"], row["task"], row["status"]) == ("auto", "chat", "ok")
    assert (row["cost_usd"], row["estimated"], row["key_id"]) == ("0.00002", False, user.key_id)


def test_the_sdk_streams_reasoning_text_and_calls(user, provider):
    provider.next(answer("Let me see.", reasoning="Hm.", calls=[call("weather", {"city": "Oslo"})]))

    with user.openai.chat.completions.stream(
        model="flagship", messages=HELLO, tools=[WEATHER]
    ) as s:
        choice = s.get_final_completion().choices[0]

    assert (choice.message.content, choice.message.reasoning_content) == ("Let me see.", "Hm.")
    [made] = choice.message.tool_calls
    assert (made.id, made.function.arguments) == ("call_1", '{"city": "Oslo"}')
    assert choice.finish_reason == "tool_calls"


def test_each_event_is_forwarded_before_the_next_exists(user, provider):
    seen = threading.Event()
    provider.next(events(chunk("one"), seen, chunk("two", "stop", usage()), DONE))

    with user.stream(headers={"accept-encoding": "gzip"}) as response:
        lines = response.iter_lines()
        assert '"one"' in next(lines)
        seen.set()
        assert '"two"' in "".join(lines)

    assert response.headers["cache-control"] == "no-cache"
    assert response.headers["x-accel-buffering"] == "no"
    assert "content-encoding" not in response.headers


def test_usage_is_always_asked_for_and_shown_only_on_request(user, provider):
    unasked = user.chat(stream=True)
    assert provider.last["stream_options"] == {"include_usage": True}
    assert all(event["choices"] and "usage" not in event for event in sse_events(unasked))

    asked = user.chat(stream=True, stream_options={"include_usage": True})
    [counted] = [event["usage"] for event in sse_events(asked) if event.get("usage")]
    assert (counted["total_tokens"], counted["cost"]) == (15, 0.00002)
    assert {event["model"] for event in sse_events(asked)} == {"light"}
    assert [row["cost_usd"] for row in user.rows()] == ["0.00002"] * 2


def test_what_we_do_not_know_passes_both_ways(user, provider):
    picture = {"type": "image_url", "image_url": {"url": "https://pictures.invalid/a.png"}}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "Look", "mark": 1}, picture]},
        {"role": "assistant", "content": "A cat.", "reasoning_content": "Fur.", "mood": "calm"},
        {"role": "user", "content": "Sure?", "name": "ann"},
    ]
    sent = {"tools": [WEATHER], "n": 2, "response_format": {"type": "json_object"}, "top_k": [1]}
    choices = [
        {"index": at, "message": {"role": "assistant", "content": "{}"}, "finish_reason": "stop"}
        | {"extra": at}
        for at in range(2)
    ]
    provider.next(status(200, {"choices": choices, "usage": usage(), "novel": {"a": 1}}))

    response = user.chat(messages, "flagship", **sent)

    assert provider.last == {"model": "flagship", "messages": messages} | sent
    assert (response.json()["choices"], response.json()["novel"]) == (choices, {"a": 1})
    assert warnings_of(response) == {"check_skipped"}  # for `n`; nothing was dropped


def test_two_streamed_choices_both_arrive(user, provider):
    def piece(index, text, finish=None):
        choice = {"index": index, "delta": {"content": text}, "finish_reason": finish}
        return chunk() | {"choices": [choice]}

    stream = [piece(0, "a"), piece(0, "", "stop"), piece(1, "b"), piece(1, "", "length")]
    provider.next(events(*stream, chunk(usage=usage()), DONE))

    response = user.chat(stream=True, n=2)

    finishes = [event["choices"][0]["finish_reason"] for event in sse_events(response)]
    assert (streamed_text(response), finishes) == ("ab", [None, "stop", None, "length"])


def test_a_duplicate_key_reaches_the_provider_once_as_we_read_it(user, provider):
    body = b'{"model":"flagship","max_tokens":9999,"messages":[{"role":"user","content":"Hi"}],'
    user.request("POST", "/v1/chat/completions", body + b'"model":"light","max_tokens":5}')

    assert provider.seen[0].raw.count(b"max_tokens") == provider.seen[0].raw.count(b"model") == 1
    assert (provider.last["model"], provider.last["max_tokens"]) == ("light", 5)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"model": 5}, "model"),
        ({"messages": None}, "messages"),
        ({"messages": []}, "messages"),
        ({"messages": ["hi"]}, "messages[0]"),
        ({"messages": [{"role": "king", "content": "hi"}]}, "messages[0].role"),
        ({"messages": [{"role": "user", "content": 5}]}, "messages[0].content"),
        ({"messages": [{"role": "user", "content": [{}]}]}, "messages[0].content[0].type"),
        ({"messages": [{"role": "tool", "content": "x"}]}, "messages[0].tool_call_id"),
        ({"stream": "yes"}, "stream"),
        ({"max_tokens": -1}, "max_tokens"),
        ({"max_completion_tokens": True}, "max_completion_tokens"),
        ({"n": 0}, "n"),
        ({"temperature": "hot"}, "temperature"),
        ({"tools": [{"type": "function"}]}, "tools[0].function"),
        ({"response_format": "json"}, "response_format"),
    ],
)
def test_a_malformed_request_names_its_field_and_is_not_billed(user, provider, change, field):
    response = user.request(
        "POST", "/v1/chat/completions", {"model": "auto", "messages": HELLO} | change
    )

    assert (response.status_code, response.json()["error"]["param"]) == (400, field)
    assert response.headers["x-request-id"]
    assert provider.seen == user.rows() == []


def test_an_unknown_model_is_a_404_that_suggests_one(user):
    with pytest.raises(openai.NotFoundError, match="did you mean `flagship`") as raised:
        user.openai.chat.completions.create(model="flagshp", messages=HELLO)
    assert raised.value.code == "model_not_found"


def test_the_model_list_shows_what_the_plan_allows_at_its_price(gate):
    user = gate.user(max_tier="standard", markup=1.5)

    listed = {model.id: model for model in user.openai.models.list()}

    assert set(listed) == {"auto", "light", "standard"}
    assert listed["light"].price == {"input": 1.5, "cached_input": 0.15, "output": 3}
    assert (listed["standard"].input, listed["auto"].context_window) == (["text", "image"], 100_000)
    assert user.openai.models.retrieve("light").features == ["tools", "json"]
    assert error_of(user.request("GET", "/v1/models/flagship")) == (404, "model_not_found")
