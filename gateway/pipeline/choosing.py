"""From a client's request to the models that may answer it."""

import hashlib
import re

from msgspec import Struct, structs

from gateway.config.routes import AUTO, Route
from gateway.core.conversation import Json, Message, Prompt, Text
from gateway.core.errors import RequestError, invalid
from gateway.core.tasks import TASKS, Task
from gateway.pipeline.errands import ask, errand, query_for
from gateway.pipeline.exchange import Exchange
from gateway.routing.intent import first_rule, intent_of
from gateway.routing.lineup import Lineup, Query
from gateway.routing.reading import Reading, read

SESSION_SECONDS = 3_600
UNSURE_BELOW = 0.6
JUDGED_CHARACTERS = 4_000

_JUDGE = (
    "Name the kind of task that the user's message is. Do not carry it out. "
    f"Answer with one word of these: {', '.join(TASKS)}."
)
_STICKY = ("task", "weighted", "fastest")


class Choice(Struct):
    """What is known of a request before any model is picked."""

    query: Query
    route: Route | None
    reading: Reading
    why: str = ""  # a rule or a judge that had a say
    reply: str | None = None  # a rule's fixed answer
    session: str | None = None  # the key of its conversation, where that sticks


def route_named(exchange: Exchange, name: object) -> Route | None:
    if type(name) is not str or name in exchange.caller.access.own_models:
        return None
    return exchange.snapshot.routes.get(name)


def parse(exchange: Exchange, body: Json) -> Prompt:
    route, server = route_named(exchange, body.get("model")), exchange.dialect.server
    if route and route.spec.defaults:
        body = server.with_defaults(body, route.spec.defaults)
    return server.parse(body)


async def inspect(exchange: Exchange, prompt: Prompt, may_call: bool = True) -> Choice:
    route = route_named(exchange, prompt.model)
    if prompt.endpoint != "conversation":
        exchange.report.task = "image_generation" if prompt.output == "image" else "embedding"
        return Choice(query_for(exchange, prompt, prompt.model), route, Reading("chat", 1, 0, None))

    query = query_for(exchange, _instructed(prompt, route), prompt.model)
    reading = read(query.needs.prompt.messages, exchange.services.classifier)
    choice = Choice(query, route, reading)
    if named := exchange.headers.get("x-tallygate-task"):
        _set_task(choice, _task(named))
    if route:
        _apply_rules(exchange, choice, route, prompt)
    exchange.report.task = choice.reading.task
    if choice.route and choice.reply is None:
        if may_call and choice.route.spec.judge:
            await _judge(exchange, choice, choice.route.spec.judge)
        choice.query.intent = intent_of(choice.reading, choice.route, exchange.caller.plan)
        if choice.route.strategy in _STICKY:
            await _recall_session(exchange, choice, prompt)
    return choice


async def stick(exchange: Exchange, choice: Choice, lineup: Lineup) -> None:
    """A downgrade does not stick, so that it is announced each time and ends with the quota."""
    if choice.session and not lineup.downgraded_from:
        name = lineup.model.name.encode()
        await exchange.services.sessions.put(choice.session, name, SESSION_SECONDS)


def _instructed(prompt: Prompt, route: Route | None) -> Prompt:
    if not route or not route.spec.system:
        return prompt
    instruction = Message("system", [Text(route.spec.system)])
    return structs.replace(prompt, messages=[instruction, *prompt.messages])


def _task(word: str) -> Task:
    for task in TASKS:
        if task == word.lower():
            return task
    raise invalid("x-tallygate-task", f"must be one of {', '.join(TASKS)}")


def _set_task(choice: Choice, task: Task) -> None:
    choice.reading = Reading(task, 1.0, choice.reading.difficulty, None)


def _apply_rules(exchange: Exchange, choice: Choice, route: Route, prompt: Prompt) -> None:
    found = first_rule(route, choice.query.needs, exchange.caller.plan)
    if found is None:
        return
    number, rule = found
    choice.why, choice.reply = f"rule {number} of {route.name}", rule.reply
    if rule.task:
        _set_task(choice, rule.task)
    elif rule.route:
        # The other route's own rules do not run, so rules cannot go round in a circle.
        choice.route = exchange.snapshot.routes[rule.route]
        if defaults := choice.route.spec.defaults:
            server = exchange.dialect.server
            again = server.parse(server.with_defaults(prompt.body, defaults))
            prompt = structs.replace(again, messages=prompt.messages)
        prompt = structs.replace(
            _instructed(_instructed(prompt, route), choice.route), model=rule.route
        )
        choice.query = query_for(exchange, prompt, rule.route)


async def _judge(exchange: Exchange, choice: Choice, judge: str) -> None:
    prompt, reading = choice.query.needs.prompt, choice.reading
    if prompt.in_tool_loop or (not reading.doubt and reading.confidence >= UNSURE_BELOW):
        return
    if reading.doubt and "destructive" in reading.doubt:
        return  # that is no doubt about the task
    said = next((turn.text for turn in reversed(prompt.messages) if turn.role == "user"), "")
    turns = [Message("system", [Text(_JUDGE)]), Message("user", [Text(said[:JUDGED_CHARACTERS])])]
    try:
        lineup = Lineup(query_for(exchange, errand(judge, turns, cap=256), judge))
        verdict = await ask(exchange, "judge", lineup)
    except RequestError as error:
        exchange.warnings.add("judge_failed", error.code)
        return
    if word := re.search(rf"\b({'|'.join(TASKS)})\b", verdict.lower()):
        _set_task(choice, _task(word[1]))
        choice.why, exchange.report.task = f"judged by {judge}", word[1]
    else:
        exchange.warnings.add("judge_failed", "it named no task")


async def _recall_session(exchange: Exchange, choice: Choice, prompt: Prompt) -> None:
    named = exchange.headers.get("x-tallygate-session") or prompt.cache_key
    opening = []
    for message in () if named else prompt.messages:
        if message.role == "assistant":
            break
        opening.append(message.text)
    parts = [exchange.caller.user, prompt.model or AUTO, named or "", *opening]
    choice.session = hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()
    if named or len(opening) < len(prompt.messages):
        previous = await exchange.services.sessions.get(choice.session)
        choice.query.previous = previous.decode() if previous else None
