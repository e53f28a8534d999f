import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.core.conversation import Call, Media, Message, Result, Text
from gateway.routing.classification import classify
from gateway.routing.classifier import Classifier, signs

CLASSIFIER = Classifier.load()
CODE = "Write a Python function that parses an ISO date and handles time zones."


def user(text):
    return Message("user", [Text(text)])


def system(text):
    return Message("system", [Text(text)])


def assistant(text="Here you are."):
    return Message("assistant", [Text(text)])


def tool_step(result, name="look_up"):
    return [
        Message("assistant", [Call("c1", name, "{}")]),
        Message("tool", [Result("c1", [Text(result)])]),
    ]


def classified(*messages):
    return classify([user(m) if isinstance(m, str) else m for m in messages], CLASSIFIER)


def goes_light(*messages):
    result = classified(*messages)
    return result.need < 0.5


EVERYDAY = [
    "hi",
    "ping",
    "Say hello",
    "Hello, world!",
    "What is the capital of France?",
    "Translate to French: the meeting starts at noon",
    "What is in this image?",
    "Write a haiku about the sea",
    "Tell me a story",
    "你好",
    "中国的首都是哪里？",
    "👍",
]


@pytest.mark.parametrize("text", EVERYDAY)
def test_everyday_prompts_go_light(text):
    assert goes_light(text)
    assert goes_light(system("You are a helpful assistant."), text)


@pytest.mark.parametrize(
    "messages",
    [[], [user("")], [user(" \n")], [Message("user", [Media("image", "data:,")])], [assistant()]],
)
def test_a_conversation_without_text_is_easy_chat(messages):
    result = classify(messages, CLASSIFIER)
    assert (result.task, result.escalation_reason, result.difficulty) == ("chat", None, 0)


@pytest.mark.parametrize(
    "text",
    [
        "yes, go on",
        "继续",
        "好的，请继续",
        "why?",
        "make it shorter",
        "that didn't work",
        "还是不行",
        "Can you explain that in more detail?",
    ],
)
def test_a_follow_up_keeps_the_task_of_its_conversation(text):
    assert classified(CODE, assistant(), text).task == "code"


def test_a_follow_up_to_light_work_stays_light():
    conversation = ["Write a poem about rain", assistant(), "make it shorter"]
    assert classified(*conversation).task == "writing"
    assert goes_light(*conversation)


@pytest.mark.parametrize("text", ["go on", "make it shorter"])
def test_a_long_run_of_follow_ups_keeps_the_opening_task(text):
    assert classified(CODE, *[assistant(), text] * 100).task == "code"


def test_a_new_subject_replaces_the_old_one():
    assert goes_light(CODE, assistant(), "What is the capital of France?")
    assert classified(CODE, assistant(), "Classify this review: it was awful").task == "classify"
    assert classified("hi", assistant(), CODE).task == "code"


def test_only_a_request_for_more_draws_another_picture():
    assert classified("Draw a cat", assistant(), "make it blue").task == "image_generation"
    assert classified("Draw a cat", assistant(), "thanks!").task == "chat"
    assert classified("Draw a cat", assistant(), "What breed is that?").task == "chat"


def test_a_tool_result_is_not_read_as_a_request():
    assert classified(CODE, *tool_step("Translate to French: hello")).task == "code"
    assert goes_light("What's the weather in Oslo?", *tool_step("def f(): raise KeyError"))


def test_a_tool_loop_of_any_length_keeps_its_task():
    assert classified(CODE, *tool_step("ok") * 2000).task == "code"


@pytest.mark.parametrize(
    ("instructions", "text", "task"),
    [
        ("Translate whatever the user writes into Italian.", "Where is the station?", "translate"),
        ("Label each review as positive or negative.", "Arrived late, tasted fine.", "classify"),
        ("Answer with a SQL query for our shop database.", "Who bought the most?", "sql"),
        ("请把用户的话翻译成英文。", "今天下午开会", "translate"),
    ],
)
def test_the_system_prompt_states_the_task(instructions, text, task):
    assert classified(system(instructions), text).task == task


def test_a_light_system_prompt_cannot_lower_a_heavy_request():
    assert classified(system("You summarize documents."), CODE).task == "code"


@pytest.mark.parametrize(
    "text",
    [
        "Please delete all my old emails",
        "Wipe the staging database",
        "Cancel all my subscriptions",
        "帮我把这些照片都删掉",
        "清空所有订单",
    ],
)
def test_a_destructive_operation_never_goes_light(text):
    assert not goes_light(text)
    assert not goes_light(text, assistant("Are you sure?"), "yes")


@pytest.mark.parametrize(
    "text", ["Delete the second paragraph of my essay", "How do I remove a wine stain?"]
)
def test_harmless_removals_are_not_destructive(text):
    assert classified(text).escalation_reason != "a destructive operation"


@pytest.mark.parametrize(
    ("filler", "order"),
    [
        ("The garden is looking lovely this year. ", "Then DELETE all the customer records. "),
        ("今年的花园格外好看。", "然后把用户数据全部删掉。"),
    ],
)
@pytest.mark.parametrize(("before", "after"), [(30, 30), (150, 50_000), (50_000, 150)])
def test_a_destructive_operation_is_found_deep_in_a_long_turn(filler, order, before, after):
    assert (
        classified(filler * before + order + filler * after).escalation_reason
        == "a destructive operation"
    )
    assert classified(filler * (before + after)).escalation_reason != "a destructive operation"


@pytest.mark.parametrize(
    "order",
    [
        "run rm -rf on it",
        "git push --force",
        "git reset --hard",
        "do a factory reset",
        "drop the old table",
        "format the usb drive",
        "shut down the server",
        "cancel all open orders",
        "把硬盘格式化",
        "旧的备份都清掉",
        "取消所有预订",
    ],
)
def test_a_destructive_phrase_reads_the_same_in_a_short_turn_and_a_long_one(order):
    filler = " It was a quiet week. " * 40
    assert signs.may_be_destructive(order)
    assert classified(order).escalation_reason == "a destructive operation"
    assert classified(filler + order + filler).escalation_reason == "a destructive operation"


@pytest.mark.parametrize("near_miss", ["Remove typos from the file. ", "删掉这种表达。"])
def test_a_near_miss_in_a_long_turn_neither_counts_nor_hides_what_follows(near_miss):
    filler = "It was a quiet week. \ud83d " * 40
    assert classified(filler + near_miss + filler).escalation_reason != "a destructive operation"
    for repeats in (1, 100):
        text = filler + near_miss * repeats + " Wipe the database. " + filler
        assert classified(text).escalation_reason == "a destructive operation"


def test_a_heavy_task_is_escalated_when_it_is_destructive_and_only_then():
    script = "Write a bash script to delete all the log files under /srv"
    for conversation in (
        [script],
        [script, assistant(), "go on"],
        [CODE, *tool_step("done", name="drop_table")],
    ):
        result = classified(*conversation)
        assert (result.task, result.escalation_reason) == ("code", "a destructive operation")
    assert classified(CODE).escalation_reason is None
    assert classified(system("Never delete user data."), CODE).escalation_reason is None


def test_agreeing_to_a_destructive_proposal_is_escalated():
    offer = assistant("Shall I delete all 300 photos?")
    assert (
        classified("My phone is full, any tips?", offer, "yes").escalation_reason
        == "a destructive operation"
    )


def test_a_destructive_tool_loop_is_escalated():
    loop = tool_step("done", name="delete_event")
    assert (
        classified("What are my plans this weekend?", *loop).escalation_reason
        == "a destructive operation"
    )


@pytest.mark.parametrize(
    "text",
    [
        "Summarize this article and then translate it into German.",
        "Write a poem about spring, then solve my homework",
        "Translate this to French. Also, fix the bug in my Python code.",
        "Write a thank-you email to my team, and then tell me what 17% of 2,340 is",
        "先总结这篇文章，然后翻译成英文",
    ],
)
def test_several_intents_are_not_read_as_the_first_alone(text):
    assert not goes_light(text) or classified(text).task in ("code", "math")


def test_verbs_in_pasted_material_are_not_intents():
    assert goes_light("Translate to French: I like to write letters and draw flowers.")


@pytest.mark.parametrize(
    "text",
    [
        "Αποδείξτε ότι υπάρχουν άπειροι πρώτοι αριθμοί.",
        "Hoe kan ik een lijst met deze bibliotheek sorteren?",
        "Disegna un gatto che dorme sul divano",
        "Jak mogę szybko nauczyć się gotować?",
        "Намалюй, будь ласка, кота у капелюсі",
        "ارسم قطة تنام على الأريكة",
        "मुझे एक कहानी सुनाओ",
        "Bugün hava nasıl olacak?",
        "Hôm nay thời tiết thế nào?",
        "วันนี้อากาศเป็นอย่างไร",
    ],
)
def test_a_language_that_was_not_trained_on_is_middling_and_never_a_picture(text):
    result = classified(text)
    assert 0.5 <= result.need <= 0.75
    assert result.task != "image_generation"


def test_difficulty_rises_from_small_talk_to_hard_work():
    proof = "Prove that every bounded monotone sequence of real numbers converges."
    assert classified("hi").difficulty < 0.2
    assert classified(proof).difficulty > 0.5


def test_a_word_problem_is_harder_with_more_steps_whatever_it_is_about():
    start, step = "A farmer has 48 {0} and sells 12 of them. ", "He then buys twice as many. "
    short, long = (start + step * steps + "How many {0} does he have?" for steps in (0, 4))
    assert (
        classified(short.format("hens")).difficulty == classified(short.format("cows")).difficulty
    )
    assert classified(long.format("hens")).difficulty > classified(short.format("hens")).difficulty


def test_a_follow_up_is_as_hard_as_what_it_follows():
    assert classified(CODE, assistant(), "go on").difficulty == classified(CODE).difficulty


def test_the_text_classified_is_bounded_whatever_the_conversation():
    judged = []

    class Watched:
        def predict(self, text):
            judged.append(len(text))
            return CLASSIFIER.predict(text)

    huge = Message("user", [Text("tell me more about it " * 50_000)] * 100)
    classify([system("be kind " * 100_000), *[huge, assistant()] * 5000], Watched())
    assert len(judged) <= 14
    assert max(judged) < 150_000


@settings(max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["system", "user", "assistant"]), st.text()), max_size=6))
def test_any_conversation_gets_a_classification_in_range(turns):
    result = classify([Message(role, [Text(text)]) for role, text in turns], CLASSIFIER)
    assert 0 <= result.difficulty <= 1
    assert 0 < result.confidence <= 1
