import base64
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.conversation import (
    Call,
    Foreign,
    JsonFormat,
    Message,
    Prompt,
    Reasoning,
    Result,
    Text,
    Tool,
)
from gateway.tokens.estimate import (
    _STRIDES,
    Texts,
    estimate_joined,
    estimate_text,
    message_tokens,
    prompt_tokens,
)

ENGLISH = "The committee met on Tuesday to decide whether the old bridge should be repaired. "
CHINESE = "委员会星期二开会，讨论这座旧桥是应该修理，还是应该拆掉重建。"
RUSSIAN = "Комитет собрался во вторник, чтобы решить, стоит ли ремонтировать старый мост. "
CODE = "def total(rows):\n    return sum(row['price'] * row['count'] for row in rows)\n\n"
JSON = '{"id":4821,"name":"Ada Lovelace","tags":["admin","staff"],"active":true},'
BASE64 = base64.b64encode(random.Random(0).randbytes(3_000)).decode()

# Each with its count in o200k_base.
SAMPLES = {
    "English": (ENGLISH * 10, 151),
    "Chinese": (CHINESE * 10, 230),
    "Russian": (RUSSIAN * 10, 201),
    "code": (CODE * 10, 210),
    "JSON": (JSON * 10, 231),
    "base64": (BASE64, 2728),
    "digits": ("1234567890" * 100, 334),
    "emoji": ("😀🚀🎉🙈" * 50, 350),
    "one word": ("word " * 5_000, 5001),
    "one letter": ("a" * 10_000, 1250),
    "a rule": ("=" * 10_000, 156),
}


def prompt(*messages: Message, **fields) -> Prompt:
    return Prompt(dialect="chat", body={}, model="m", messages=list(messages), **fields)


@pytest.mark.parametrize("kind", SAMPLES)
def test_the_estimate_is_near_the_true_count_for_every_kind_of_text(kind):
    text, tokens = SAMPLES[kind]
    assert estimate_text(text) == pytest.approx(tokens, rel=0.35)


@given(st.text(st.characters(), min_size=1), st.sampled_from([1, 9_000]))
def test_any_text_costs_something(text, times):
    assert estimate_text(text * times) > 0


@pytest.mark.parametrize("seed", range(20))
def test_rows_of_texts_count_as_one_text_however_they_are_cut_or_reused(seed):
    rng = random.Random(seed)
    material, rows = ENGLISH + CHINESE + CODE + "😀\ud83d" + " " * rng.choice([0, 2_000]), []
    for _ in range(30):
        lengths = rng.choices([0, 1, 2, 50, 3_000], k=rng.randrange(4))
        row = Texts(["".join(rng.choices(material, k=length)) for length in lengths])
        rows.insert(rng.choice([0, len(rows), len(rows)]), row)

        whole = " ".join(text for each in rows for text in each.items)
        assert estimate_joined(rows) == estimate_text(whole)


def test_empty_text_is_free():
    assert estimate_text("") == 0


@pytest.mark.parametrize("times", [1, 10_000])
def test_half_a_surrogate_pair_is_counted(times):
    text = "cut \ud83d" * times
    assert prompt_tokens(prompt(Message("user", [Text(text)]), tools=[Tool("t", "", {text: 1})]))


@pytest.mark.parametrize("place", range(3))
def test_long_mixed_text_is_counted_fairly_wherever_the_dense_part_lies(place):
    pieces = [ENGLISH * 50] * 80
    pieces[place * 40 : place * 40] = [CHINESE * 100] * 20
    expected = sum(map(estimate_text, pieces))
    assert estimate_text("".join(pieces)) == pytest.approx(expected, rel=0.05)


def test_repetitive_text_of_any_period_is_counted_fairly():
    for period in range(2, 80):
        unit = ENGLISH[:period]
        expected = estimate_text(unit * 100) * 10
        assert estimate_text(unit * 1_000) == pytest.approx(expected, rel=0.1), period


@pytest.mark.parametrize(
    "part",
    [
        Text(ENGLISH),
        Reasoning(ENGLISH),
        Call("1", "f", ENGLISH),
        Result("1", [Text(ENGLISH)]),
        Foreign("search", {"found": [{"text": ENGLISH}]}),
    ],
)
def test_every_kind_of_part_is_counted(part):
    assert message_tokens(Message("user", [part]), len) > len(ENGLISH)


@pytest.mark.parametrize("prefix", ["", "data:image/png;base64,"])
def test_base64_in_a_foreign_part_is_not_counted_as_text(prefix):
    assert message_tokens(Message("user", [Foreign("x", {"data": prefix + BASE64 * 100})])) < 1_100


def test_tools_and_the_answers_schema_are_counted():
    schema = {"description": ENGLISH}
    assert prompt_tokens(prompt(tools=[Tool("f", ENGLISH, schema)]), len) > 2 * len(ENGLISH)
    assert prompt_tokens(prompt(format=JsonFormat(schema)), len) > len(ENGLISH)


def test_a_prompt_costs_about_the_sum_of_its_messages():
    messages = [Message("user", [Text(text)]) for text in [ENGLISH, CHINESE, CODE, JSON] * 100]
    expected = sum(map(message_tokens, messages))
    assert prompt_tokens(prompt(*messages)) == pytest.approx(expected, rel=0.08)


@pytest.mark.parametrize("length", [20_000, 2_000_000])
def test_a_text_that_is_cheap_only_where_it_is_sampled_is_not_estimated_cheap(length):
    text = list("q7Z;" * (length // 4))
    strides = [stride for stride in _STRIDES if stride >= length // 2_048][:3]
    for at in (at for stride in strides for at in range(0, length - 1, stride)):
        text[at : at + 2] = "  "

    assert estimate_text("".join(text)) >= length // 6
