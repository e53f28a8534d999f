"""Tags, and the provider's request id."""

import csv
import io

import pytest

from tests.harness.gateway import chat_body, warnings_of
from tests.harness.provider import chunk, status, usage

TAGS = "x-tallygate-tags"


@pytest.mark.parametrize("stream", [False, True])
def test_the_header_and_the_body_label_a_request_together(user, provider, stream):
    metadata = {"tags": ["售后", "beta"], "case": "7"}

    user.chat(headers={TAGS: "web, beta,,"}, metadata=metadata, stream=stream)

    assert user.rows()[0]["tags"] == ["beta", "web", "售后"]
    assert provider.last["metadata"] == {"case": "7"}


def test_each_dialect_takes_tags_in_its_metadata(user, provider):
    user.openai.chat.completions.create(
        model="light", messages=[{"role": "user", "content": "Hi"}], metadata={"tags": "a,b"}
    )
    assert "metadata" not in provider.last
    user.chat(path="/v1/messages", max_tokens=50, metadata={"tags": ["c"]}).raise_for_status()
    response = user.openai.responses.create(model="light", input="Hi", metadata={"tags": "d"})
    user.chat(metadata={"tags": "e"}, store=True)

    assert response.metadata == {"tags": "d"}
    assert provider.last["metadata"] == {"tags": "e"}
    assert [row["tags"] for row in user.rows()] == [["a", "b"], ["c"], ["d"], ["e"]]


@pytest.mark.parametrize(
    "tags", [7, [7], {"a": 1}, ["a\x00"], ["é" * 33], list("abcdefghij"), [""] * 3_000]
)
def test_tags_in_the_body_that_cannot_be_kept_are_warned_of(user, provider, tags):
    response = user.chat(headers={TAGS: "z"}, metadata={"tags": tags})

    assert warnings_of(response) == {"parameter_dropped"}
    assert "metadata.tags" in response.text + str(response.headers)
    assert "metadata" not in provider.last
    assert [row["tags"] for row in user.rows()] == [["z"]]


def test_a_text_that_is_no_list_of_tags_is_warned_of_and_the_request_is_served(user, provider):
    metadata = {"tags": "a client's own note, " + "which is longer than any tag " * 3}
    response = user.chat(headers={TAGS: "z"}, metadata=metadata, store=True)

    assert warnings_of(response) == {"parameter_dropped"}
    assert provider.last["metadata"] == metadata
    assert [row["tags"] for row in user.rows()] == [["z"]]


def test_a_proxys_header_adds_to_the_clients(gate, user):
    headers = [*user.headers.items(), (TAGS, "client"), (TAGS, "proxy")]

    gate.http.post("/v1/chat/completions", json=chat_body("Hi", "light"), headers=headers)

    assert user.rows()[0]["tags"] == ["client", "proxy"]


def test_a_bad_header_is_named(user):
    assert user.chat(headers={TAGS: "x" * 65}).json()["error"]["param"] == TAGS


def test_a_request_counts_under_each_of_its_tags(gate, user):
    for tags in ('=a",b\\n', "b\\n", ""):
        user.chat(model="light", headers={TAGS: tags})

    groups = gate.get("/usage/summary", user=user.name, by="tag")["data"]
    exported = gate.admin("GET", "/usage", user=user.name, format="csv").content

    assert [(g["tag"], g["requests"]) for g in groups] == [(None, 1), ('=a"', 1), ("b\\n", 2)]
    rows = csv.DictReader(io.StringIO(exported.decode("utf-8-sig")))
    assert [row["tags"] for row in rows] == ["'=a\",b\\n", "b\\n", ""]


@pytest.mark.parametrize(
    ("headers", "in_body", "kept"),
    [
        ({"X-Request-Id": "req_openai"}, "chatcmpl-1", "req_openai"),
        ({"request-id": "req_anthropic"}, "msg_1", "req_anthropic"),
        ({"x-amzn-RequestId": "bedrock"}, None, "bedrock"),
        ({}, "gen-1", "gen-1"),
        ({"x-request-id": "x" * 201}, "a\x00b", None),
    ],
)
def test_a_row_keeps_the_providers_id(user, provider, headers, in_body, kept):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": "Hi"},
        "finish_reason": "stop",
    }
    provider.next(status(200, {"id": in_body, "choices": [choice], "usage": usage()}, headers))

    user.chat(model="light").raise_for_status()

    assert user.rows()[0]["provider_request_id"] == kept


def test_a_stream_has_the_id_of_its_chunks(user):
    user.chat(stream=True)

    assert user.rows()[0]["provider_request_id"] == chunk()["id"]
