"""Coding agents, each a user whose history grows with what the gateway answers."""

import asyncio
import inspect
import json
import random
from contextlib import closing
from functools import cache
from importlib import import_module

import msgspec

from tests.benchmarks import agent_provider, load
from tests.benchmarks.agent_dialects import DIALECTS
from tests.benchmarks.agent_tools import TOOLS

USERS = 8
TURNS_A_ROUND = 2

_RESULT_SIZES = (150, 6_000, 600, 1_500, 10_000, 2_700)
_SYSTEM = (
    "You are a coding agent in the workspace of user {}. Read before you edit, keep each change "
    "small, and run the tests that it could break. Say in a sentence what you will do next.\n"
)
_TASK = "Find the bug that makes the Python tests of order {} fail, and fix it."


@cache
def _source():
    """Real code for the tools to return, with numbered lines."""
    modules = map(import_module, ("argparse", "dataclasses", "difflib", "inspect", "tarfile"))
    lines = (enumerate(inspect.getsourcelines(module)[0], 1) for module in modules)
    return "".join(f"{number}\t{line}" for numbered in lines for number, line in numbered)


def _result(user, turn):
    size = _RESULT_SIZES[(user + turn) % len(_RESULT_SIZES)]
    start = random.Random(f"{user} {turn}").randrange(len(_source()) - size)
    # Real output is not all ASCII, and Python handles a string that is not more slowly.
    return _source()[start : start + size] + ("\n✓ done" if turn % 5 == 0 else "")


class Client(load.Client):
    def on_message_begin(self):
        self.headers = {}

    def on_header(self, name, value):
        self.headers[name.decode().lower()] = value.decode()


class Agent:
    def __init__(self, user, dialect, steps=()):
        self.user, self.dialect, self.steps = user, DIALECTS[dialect], list(steps)

    def body(self, model):
        dialect, system = self.dialect, _SYSTEM.format(self.user)
        history = dialect.opening(system, _TASK.format(self.user))
        for step in self.steps:
            history += dialect.items(step, step is self.steps[-1])
        body = {"model": model, dialect.history: history, **dialect.fields(system), "stream": True}
        return msgspec.json.encode(body)

    async def work(self, peer, turns, delay=0):
        await asyncio.sleep(delay)
        transport, client = await load.connect(peer, Client(load.Outcome()))
        with closing(transport):
            for _ in range(turns):
                body = self.body(peer.model)
                head = load.head(peer.paths[self.dialect.route], peer.key_of(self.user), len(body))
                status, answer = await client.ask([head, body])
                try:
                    assert status == 200
                    assert peer.answer_headers.items() <= client.headers.items(), client.headers
                    self._add_step(answer, peer.restores_reasoning)
                except Exception as error:
                    error.add_note(f"{peer.name}, {self.dialect.name}: {status} {answer[-1_000:]}")
                    raise

    def _add_step(self, answer, restores_reasoning):
        lines = (line for line in answer.splitlines() if line.startswith(b"data: {"))
        step = self.dialect.read([msgspec.json.decode(line[6:]) for line in lines])
        turn = len(self.steps)
        reasoned = turn if restores_reasoning or self.dialect.keeps_reasoning else 0
        assert step.text == agent_provider.report(turn, reasoned, len(TOOLS)), step.text
        assert (step.name, json.loads(step.arguments)) == agent_provider.action(turn), step
        self.steps.append(step._replace(result=_result(self.user, turn)))


class Team:
    """One gateway's agents. Each user's history is grown once, then goes on in every dialect."""

    def __init__(self, peer, users=USERS):
        self.peer, self.users, self.agents = peer, users, {}

    async def prepare(self, provider, dialects):
        # A gateway that stores nothing need not see the early turns.
        through = self.peer if self.peer.restores_reasoning else provider
        own = "chat" if provider.dialect == "chat" else "native"
        first = [Agent(user, own) for user in range(self.users)]
        await asyncio.gather(*(one.work(through, agent_provider.QUICK_TURNS) for one in first))
        for dialect in dialects:
            if DIALECTS[dialect].route in self.peer.paths:
                self.agents[dialect] = [Agent(one.user, dialect, one.steps) for one in first]
        everyone = [agent for agents in self.agents.values() for agent in agents]
        await asyncio.gather(*(agent.work(self.peer, 1) for agent in everyone))

    async def cpu_each(self, dialect):
        """CPU seconds for a turn. Every gateway makes as many, so their histories stay alike."""
        await self.peer.reconnect(self.users)
        before = self.peer.cpu_seconds()
        await asyncio.gather(
            *(
                agent.work(self.peer, TURNS_A_ROUND, delay=0.4 * agent.user / self.users)
                for agent in self.agents[dialect]
            )
        )
        return (self.peer.cpu_seconds() - before) / (self.users * TURNS_A_ROUND)
