import pytest

from gateway.core.conversation import Call, Media, Message, Reasoning, Result, Text
from gateway.safeguards.loops import find_loop


def user(text: str) -> Message:
    return Message("user", [Text(text)])


def reply(text: str) -> Message:
    return Message("assistant", [Text(text)])


def agent(arguments: list[str], results: list, name: str = "search") -> list[Message]:
    messages = [user("Find it.")]
    for n, (given, result) in enumerate(zip(arguments, results, strict=True)):
        part = Text(result) if isinstance(result, str) else result
        messages += [
            Message("assistant", [Reasoning(f"{n}"), Text(f"Try {n}"), Call(f"{n}", name, given)]),
            Message("tool", [Result(f"{n}", [part])]),
        ]
    return messages


def test_three_like_calls_with_like_results_are_a_loop_named_by_its_tool_alone():
    detail = find_loop(agent(['{"q": "secret"}'] * 3, ["private"] * 3))
    assert detail == "search was called 3 times in a row with the same arguments and results"


def test_key_order_and_whitespace_make_no_difference():
    arguments = ['{"a":1,"q":"x y"}', '{ "q": "x  y ", "a": 1 }', '\n{"q":"x\\ny","a":1}']
    assert find_loop(agent(arguments, ["no  rows", "no rows\n", "no rows"]))
    assert find_loop(agent(arguments, ['{"a":1,"b":2}', '{"b": 2, "a": 1}', '{"a":1,"b":2}']))


def test_two_repeats_are_no_loop():
    assert find_loop(agent(["{}"] * 2, ["none"] * 2)) is None


def test_polling_whose_results_change_is_no_loop():
    assert find_loop(agent(["{}"] * 3, [f"the job is now at {n}%" for n in range(3)])) is None


def test_screenshots_that_change_are_no_loop():
    assert find_loop(agent(["{}"] * 3, [Media("image", f"data:,{n}") for n in range(3)])) is None


def test_paging_is_no_loop():
    assert find_loop(agent([f'{{"page": {n}}}' for n in range(3)], ["none"] * 3)) is None


def test_a_loop_that_the_model_has_left_is_not_reported():
    assert find_loop([*agent(["{}"] * 3, ["none"] * 3), reply("I give up."), user("OK")]) is None


def test_parallel_calls_loop_in_any_order():
    messages = [user("Go")]
    for names in ("ab", "ba", "ab"):
        messages.append(Message("assistant", [Call(name, name, "{}") for name in names]))
        messages += [Message("tool", [Result(name, [Text(name)])]) for name in names]
    assert find_loop(messages)
    messages[-1] = Message("tool", [Result("b", [Text("news")])])
    assert find_loop(messages) is None


def test_the_same_reply_to_the_same_response_is_a_loop():
    assert find_loop([user("Go"), *[reply("I will do it."), user("Continue")] * 3])
    assert find_loop([user("Go"), *[reply("I will do it.")] * 3])


def test_the_same_label_for_different_inputs_is_no_loop():
    assert find_loop([m for n in range(5) for m in (reply("good"), user(f"Review {n}"))]) is None


def test_asking_for_more_and_getting_more_is_no_loop():
    assert find_loop([m for n in range(5) for m in (reply(f"Part {n}"), user("More"))]) is None


@pytest.mark.parametrize("count", [0, 1, 4, 500])
def test_a_conversation_without_the_model_is_no_loop(count):
    assert find_loop([user("Hello")] * count) is None


@pytest.mark.parametrize("arguments", ['{"cut": ', "[" * 5_000 + "]" * 5_000, '{"a":"\ud83d"}'])
def test_broken_arguments_are_compared_as_text(arguments):
    assert find_loop(agent([arguments, arguments + " ", arguments], ["error"] * 3))


def test_the_detail_is_safe_to_log():
    detail = find_loop(agent(["{}"] * 3, [""] * 3, name="a\r\né" * 100))
    assert detail.isascii() and detail.isprintable() and len(detail) < 150
