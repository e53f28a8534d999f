"""Calls that the gateway makes for a request. They are routed, reserved and billed like any."""

import time

from msgspec import structs

from gateway.config.routes import AUTO, Route
from gateway.core.answer import assemble
from gateway.core.conversation import JsonFormat, Message, Prompt
from gateway.core.errors import RequestError
from gateway.core.records import Purpose
from gateway.pipeline.dispatch import dispatch
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.job import Job
from gateway.routing.intent import LIGHT, Intent
from gateway.routing.lineup import Lineup, Query
from gateway.routing.needs import needs_of
from gateway.safeguards.tokens import prompt_tokens


def query_for(exchange: Exchange, prompt: Prompt, name: str) -> Query:
    asked = exchange.report.requested_model
    return Query(
        name=name,
        needs=needs_of(prompt, prompt_tokens(prompt) + prompt.token_ids),
        access=exchange.caller.access,
        snapshot=exchange.snapshot,
        health=exchange.services.health,
        now=time.time(),
        granted=asked if asked in exchange.snapshot.routes else None,
    )


def by_task(route: Route) -> Route:
    return structs.replace(route, strategy="task")


def light_lineup(exchange: Exchange, prompt: Prompt) -> Lineup:
    """The lightest model that can do it. What was sent to a route never leaves that route, and
    what was sent to a user's own account never leaves that account."""
    query, routes = query_for(exchange, prompt, prompt.model), exchange.snapshot.routes
    if prompt.model not in query.access.own_models:
        query.pool = by_task(routes.get(prompt.model) or routes[AUTO])
        query.intent = Intent(LIGHT, "")
    return Lineup(query)


def errand(
    name: str, messages: list[Message], cap: int, format: JsonFormat | None = None
) -> Prompt:
    return Prompt(
        dialect="chat", body={}, model=name, messages=messages, max_output=cap, format=format
    )


async def ask(exchange: Exchange, purpose: Purpose, lineup: Lineup) -> str:
    attempt = await dispatch(Job(exchange, lineup, purpose, thinking_off=True))
    if attempt.relay.reason == "length":
        raise RequestError(502, "upstream_error", f"The {purpose} was cut off at its output cap.")
    return assemble(attempt.relay.events).text


async def ask_light(exchange: Exchange, purpose: Purpose, prompt: Prompt) -> str:
    try:
        lineup = light_lineup(exchange, prompt)
    except RequestError:
        # The instructions name the format too, so a model without a JSON mode will do.
        lineup = light_lineup(exchange, structs.replace(prompt, format=None))
    return await ask(exchange, purpose, lineup)
