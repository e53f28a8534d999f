"""From outside, a long conversation is served the same with the prefix cache as without it."""

import json
import random
import sqlite3
import time
from contextlib import closing

import pytest

from tests.fitting.histories import item_call, item_output, says, text, use, used
from tests.harness.callers import WEATHER
from tests.harness.clock import Clock
from tests.harness.gateway import error_of, warnings_of
from tests.harness.provider import answer, call
from tests.safeguards.agent import model, step

PATHS = {"chat": "chat/completions", "messages": "messages", "responses": "responses"}
CITY = {"city": "Oslo"}


class Agent:
    """It keeps no reasoning, and each of its results is a third of a segment."""

    def __init__(self, user, provider, dialect):
        self.user, self.provider, self.dialect = user, provider, dialect
        self.results, self.fields = {}, {}

    def history(self):
        turns = [says("user", "Watch the weather.")]
        for id, result in self.results.items():
            turns += {
                "chat": step(call("weather", CITY, id), result),
                "messages": [
                    says("assistant", [use(id)]),
                    says("user", [used(id, [text(result)])]),
                ],
                "responses": [item_call(id), item_output(id, result)],
            }[self.dialect]
        return turns

    def send(self, id, encoding="utf-8"):
        """What the provider is sent, and the client is told. No prefix is found in UTF-16."""
        made = call("weather", CITY, id)
        self.provider.next(answer("", reasoning=f"Why {id}?", calls=[made]))
        field = "input" if self.dialect == "responses" else "messages"
        body = {"model": "m", field: self.history(), "tools": [WEATHER[self.dialect]]}
        body |= {"store": False} if self.dialect == "responses" else {"max_tokens": 99}
        data = json.dumps(body | self.fields).encode(encoding)
        response = self.user.request("POST", f"/v1/{PATHS[self.dialect]}", data)
        assert response.is_success, response.text
        return self.provider.seen[-1].raw, warnings_of(response)

    def go_on(self, turns):
        for _ in range(turns):
            self.send(id := f"call_{len(self.results)}")
            self.results[id] = f"Rain ☂ after {id}.\n" * 500

    def thoughts(self):
        self.send("call_last")
        turns = [turn for turn in self.provider.last["messages"] if turn["role"] == "assistant"]
        return [turn["reasoning_content"] for turn in turns]


@pytest.mark.parametrize("dialect", PATHS)
def test_an_edited_history_is_sent_as_it_would_be_without_the_cache(gate, user, provider, dialect):
    gate.configure(model("m", "deepseek"))
    agent, rng = Agent(user, provider, dialect), random.Random(dialect)
    agent.go_on(10)
    assert agent.thoughts() == [f"Why {id}?" for id in agent.results]

    for turn in range(8):
        old = rng.choice(list(agent.results))
        if turn % 4 == 1:
            agent.results[old] = "[Cleared.]"
        elif turn % 4 == 3:
            del agent.results[old]
        id = f"call_new_{turn}"
        assert agent.send(id) == agent.send(id, "utf-16")
        agent.results[id] = f"Sun after {id}.\n" * 700


def test_the_same_history_brings_no_other_users_reasoning(gate, user, provider):
    gate.configure(model("m", "deepseek"))
    agent, copier = Agent(user, provider, "chat"), Agent(gate.user(), provider, "chat")
    agent.go_on(7)
    copier.send("call_other")  # so that there is some to look for
    copier.results = agent.results

    assert copier.thoughts() == [""] * 7


def test_nor_does_it_for_end_users_who_are_named_in_the_body(gate, provider):
    gate.configure(model("m", "deepseek"))
    agent = Agent(gate.user(key={"service": True}), provider, "chat")
    agent.fields = {"user": "bob"}
    agent.send("call_other")
    agent.fields = {"user": "ann"}
    agent.go_on(7)
    assert all(agent.thoughts())
    agent.fields = {"user": "bob"}

    assert agent.thoughts() == [""] * 7


def test_reasoning_that_has_left_the_store_is_not_restored_from_memory(gate, user, provider):
    gate.configure(model("m", "deepseek"))
    agent = Agent(user, provider, "chat")
    agent.go_on(7)
    assert all(agent.thoughts())

    with closing(sqlite3.connect(gate.data_dir / "tallygate.db")) as database, database:
        database.execute("DELETE FROM notes WHERE user = ?", [user.name])

    assert agent.thoughts() == [""] * 7


def test_the_limit_on_restored_reasoning_counts_all_that_is_put_back(start, provider):
    """Each turn has 2 MB stored, which the other model is not sent."""
    settings = "prefix_cache_bytes = 2_000_000_000\n"
    user = start(settings + model("m", "deepseek") + model("other", "openai")).user()

    def send(name, messages):
        body = {"model": name, "messages": messages, "tools": [WEATHER["chat"]]}
        return user.request("POST", "/v1/chat/completions", json.dumps(body).encode())

    turns = []
    for day in range(17):
        asked, made = says("user", f"Day {day}?"), call("weather", CITY, f"call_{day}")
        provider.next(answer("", reasoning="Why? " * 400_000, calls=[made]))
        assert send("m", [asked]).is_success
        turns += [asked, *step(made, "Rain. " * 6_000)]

    assert send("other", turns[:-3]).is_success
    assert error_of(send("other", turns)) == (413, "request_too_large")
    assert error_of(send("other", turns[:3] * 17)) == (413, "request_too_large")


def test_reasoning_expires_though_that_of_the_first_turn_was_stored_again(
    start, tmp_path, provider
):
    clock, began = Clock(tmp_path / "clock"), time.time()
    user = start(model("m", "deepseek"), **clock.environment).user()
    agent = Agent(user, provider, "chat")
    agent.go_on(7)
    clock.set(began + 23 * 3600)
    Agent(user, provider, "chat").go_on(1)
    assert all(agent.thoughts())

    clock.set(began + 25 * 3600)

    assert agent.thoughts() == ["Why call_0?"] + [""] * 6
