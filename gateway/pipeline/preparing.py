"""The safeguards that work on a request, from the models in line to the job that is dispatched."""

from msgspec import structs

from gateway.config.routes import AUTO
from gateway.core.conversation import Foreign, Media, Message, Prompt, extras
from gateway.core.errors import RequestError
from gateway.core.tasks import HEAVY_TASKS
from gateway.pipeline.choosing import Choice
from gateway.pipeline.context import counted_exactly, make_room, may_compact, read_images
from gateway.pipeline.errands import circle
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.job import Job
from gateway.pipeline.pictures import without_pictures
from gateway.routing.candidates import Query
from gateway.routing.intent import FLAGSHIP, LIGHT, Intent
from gateway.routing.lineup import Lineup
from gateway.safeguards.loops import NUDGE, find_loop
from gateway.safeguards.markup.history import clean_history

FILE_IDS = "file_id"  # its name in a plan's `allow_fields`


def vetted(exchange: Exchange, prompt: Prompt) -> Prompt:
    """The prompt without what must not be routed, counted or sent."""
    return without_pictures(exchange, guard_account(exchange, prompt))


def guard_account(exchange: Exchange, prompt: Prompt) -> Prompt:
    """Hosted tools cost money, and a file id reads from the operator's account."""
    plan = exchange.caller.plan
    if prompt.model in exchange.caller.access.own_models and not plan.spec.own_key_fallback:
        return prompt
    allowed = plan.allowed_fields
    if FILE_IDS not in allowed and _names_a_file(prompt.messages):
        message = "Your plan does not allow file ids. Send the file's content instead."
        raise RequestError(400, "field_not_allowed", message, param=FILE_IDS)
    barred = (
        prompt.tools and {tool.name for tool in prompt.tools if tool.kind == "hosted"} - allowed
    )
    if not barred:
        return prompt
    kept = [tool for tool in prompt.tools if tool.kind != "hosted" or tool.name in allowed]
    choice = prompt.tool_choice
    forced = choice.names and {tool.name for tool in kept}.isdisjoint(choice.names)
    if choice.mode == "required" and (forced or not kept):
        message = f"Your plan does not allow the hosted tool `{min(barred)[:80]}`, which is forced."
        raise RequestError(400, "field_not_allowed", message, param="tool_choice")
    for name in sorted(barred):
        exchange.warnings.add("parameter_dropped", f"the hosted tool {name}")
    return structs.replace(prompt, tools=kept)


def _names_a_file(messages: list[Message]) -> bool:
    for part in extras(messages):
        if (type(part) is Media and part.file_id) or (
            type(part) is Foreign and _has_id(part.source)
        ):
            return True
    return False


def _has_id(value: object) -> bool:
    if type(value) is dict:
        return bool(value.get(FILE_IDS)) or any(map(_has_id, value.values()))
    return type(value) is list and any(map(_has_id, value))


async def prepare(exchange: Exchange, choice: Choice) -> Job:
    query, route = choice.query, choice.route
    prompt = query.needs.prompt
    if prompt.endpoint != "conversation":
        return Job(exchange, Lineup(query))

    loop = find_loop(prompt.messages)
    if route and "image" in query.needs.abilities:
        await read_images(exchange, query, route)
    if may_compact(exchange, route):
        await make_room(exchange, query, route)
    lineup = Lineup(query)
    if lineup.model.quirks.tokenizer:
        lineup = await counted_exactly(exchange, lineup)

    safeguards = lineup.safeguards(lineup.model)
    messages = query.needs.prompt.messages
    if safeguards.recover_calls and (cleaned := clean_history(messages)) is not messages:
        exchange.warnings.add("history_cleaned", "leaked tool call markup was removed")
        _set_messages(query, cleaned)
    if loop and safeguards.loops != "off":
        exchange.warnings.add("loop_detected", loop)
        lineup = _break_loop(exchange, lineup, safeguards.loops, loop)
    lineup.reason = choice.because(lineup.reason)
    if lineup.model is not lineup.first:
        exchange.warnings.add("fallback", f"from {lineup.first.name}")

    reading, rank = choice.reading, lineup.query.intent.rank if lineup.query.intent else LIGHT
    light = reading.task not in HEAVY_TASKS and not reading.doubt and rank == LIGHT
    untouched = prompt.effort is None and not prompt.in_tool_loop
    return Job(exchange, lineup, thinking_off=query.name == AUTO and light and untouched)


def _set_messages(query: Query, messages: list[Message]) -> None:
    query.needs.prompt = structs.replace(query.needs.prompt, messages=messages)


def _break_loop(exchange: Exchange, lineup: Lineup, action: str, loop: str) -> Lineup:
    query = lineup.query
    if action == "stop":
        message = f"The conversation is in a loop: {loop}."
        raise RequestError(400, "loop_detected", message, headers={"x-should-retry": "false"})
    if action == "nudge":
        _set_messages(query, [*query.needs.prompt.messages, NUDGE])
    elif action == "escalate":
        intent = Intent(min(lineup.model.rank + 1, FLAGSHIP), "sent up to break a loop")
        higher = Lineup(structs.replace(query, pool=circle(query), intent=intent, previous=None))
        if higher.model.rank > lineup.model.rank:
            return higher
    return lineup
