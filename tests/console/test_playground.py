from decimal import Decimal
from threading import Event

import pytest

from tests.console.busy import MARKDOWN
from tests.console.tab import MARKUP
from tests.harness.gateway import eventually
from tests.harness.provider import DONE, answer, chunk, events, status, usage


@pytest.fixture
def playground(tab):
    tab.go("Playground")
    return tab


def test_reasoning_and_answer_stream_in_with_the_route_and_the_cost(playground, provider, user):
    rest = Event()
    ending = (chunk(f"Use {MARKUP}"), chunk(finish="stop"), chunk(usage=usage(7, 3)), DONE)
    provider.next(events(chunk(reasoning_content="Slicing will do."), rest, *ending))
    playground.enter({"Send as": user.name})

    playground.ask(f"Find the race condition in my lock-free queue in C++: {MARKUP}")

    playground.sees("Slicing will do.")
    playground.sees("task code")
    rest.set()
    playground.sees(f"Use {MARKUP}")
    playground.sees("$0.00037", within="Context")
    assert [row["cost_usd"] for row in eventually(user.rows)] == ["0.00037"]


def test_stopping_cancels_the_call(playground, provider):
    provider.next(events(chunk("Once upon a time"), Event()))
    playground.ask("Tell me a story.")
    playground.sees("Once upon a time")

    playground.press("Stop")

    playground.sees("Stopped.")
    eventually(lambda: provider.seen[-1].cancelled)


def test_an_error_is_shown_as_text_and_the_question_is_kept(playground, provider):
    provider.next(status(400, {"error": {"message": MARKUP}}))

    playground.ask("Hello!")

    playground.sees(MARKUP)
    assert playground.field("Message").input_value() == "Hello!"


def test_compaction_is_offered_once_the_window_is_four_fifths_full(playground, provider, gate):
    gate.change("PATCH", "/models/light", {"context_window": 1_000, "max_output": 50})
    playground.enter({"Model or route": "light"})
    offer = playground.page.get_by_role("button", name="Compact")
    for turn in range(4):
        assert not offer.count()
        playground.ask(f"Note {turn}:" + " word" * 200)
        playground.page.get_by_role("link", name="Details").nth(turn).wait_for()
    provider.always(answer("They sent notes."))

    offer.click()

    playground.sees("Compacted from")
    offer.wait_for(state="detached")
    playground.ask("And now?")
    playground.sees("They sent notes.")
    assert "Note 0" not in str(provider.last["messages"])


def test_the_cost_so_far_includes_an_answer_that_was_stopped(playground, provider, user):
    playground.enter({"Send as": user.name, "Model or route": "flagship"})
    playground.ask("Hello!")
    playground.sees("$0.0006", within="Context")
    provider.next(events(chunk("Once upon a time"), Event()))
    playground.ask("Tell me a story.")
    playground.sees("Once upon a time")

    playground.press("Stop")

    eventually(lambda: len(user.rows()) == 2)
    assert user.spent() > Decimal("0.0006")
    playground.sees(f"${user.spent()}", within="Context")


def test_counting_tokens_is_not_listed_as_a_request(playground, gate, user):
    playground.enter({"Send as": user.name})
    playground.ask("Hello!")
    playground.sees("tokens on", within="Context")

    listed = gate.get("/requests", user=user.name)["data"]
    assert [request["path"] for request in listed] == ["/v1/chat/completions"]


def test_an_answers_markdown_is_drawn_and_its_markup_stays_text(playground, provider):
    hostile = f"{MARKUP} [run](javascript:alert(1)) ![pixel](https://example.com/pixel.png)"
    provider.next(answer(f"{MARKDOWN}\n{hostile}"))

    playground.ask("How?")

    playground.sees(MARKUP)
    said = playground.page.locator(".said")
    texts = {"strong": "whole", "li code": "parse()", "pre": 'print("<b>done</b>")', "td": "Read"}
    assert {tag: said.locator(tag).first.inner_text() for tag in texts} == texts
    links = [link.get_attribute("href") for link in said.get_by_role("link").all()]
    assert links == ["https://example.com/manual", "https://example.com/pixel.png"]
    assert not said.locator("img, b").count()
