"""Refuses or drops what the plan does not allow.

A hosted tool costs money, and a file id reads from the operator's account with the provider.
"""

from msgspec import structs

from gateway.core.conversation import (
    Foreign,
    Media,
    Message,
    Prompt,
    non_text_parts,
)
from gateway.core.errors import RequestError
from gateway.core.warnings import WarningCode
from gateway.handler.answer import AnswerStream
from gateway.handler.base import Handler
from gateway.handler.context import RequestContext
from gateway.handler.request import ModelRequest

FILE_IDS = "file_id"  # its name in a plan's `allow_fields`


async def enforce_plan(
    context: RequestContext, request: ModelRequest, call_next: Handler
) -> AnswerStream:
    return await call_next(context, request.with_prompt(_allowed(context, request.prompt)))


def _allowed(context: RequestContext, prompt: Prompt) -> Prompt:
    plan = context.principal.plan
    if context.principal.access.own_models and not plan.spec.own_key_fallback:
        named = context.model_named(prompt.model)
        if named and named.provider.owner:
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
        context.warnings.add(WarningCode.PARAMETER_DROPPED, f"the hosted tool {name}")
    return structs.replace(prompt, tools=kept)


def _names_a_file(messages: list[Message]) -> bool:
    for part in non_text_parts(messages):
        if (type(part) is Media and part.file_id) or (
            type(part) is Foreign and _has_id(part.source)
        ):
            return True
    return False


def _has_id(value: object) -> bool:
    if type(value) is dict:
        return bool(value.get(FILE_IDS)) or any(map(_has_id, value.values()))
    return type(value) is list and any(map(_has_id, value))
