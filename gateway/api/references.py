"""Expands `previous_response_id` and item references, under the limits of a request's body."""

from msgspec import structs

from gateway.api.body import COPIES, parse_within_budget
from gateway.calls.admission import check_admission
from gateway.core import codec, json_size
from gateway.core.conversation import Prompt
from gateway.core.errors import invalid
from gateway.core.parsed_size import size_of
from gateway.dialects.fields import refuse_too_many_parts
from gateway.dialects.responses.items import input_items
from gateway.handler.answer import AnswerStream
from gateway.handler.base import Handler
from gateway.handler.context import RequestContext
from gateway.handler.request import ModelRequest
from gateway.pipeline.response_store import ResponseStore
from gateway.store.blobs import RESPONSES


async def expand_references(
    context: RequestContext, request: ModelRequest, call_next: Handler
) -> AnswerStream:
    body = request.prompt.body
    if body.get("previous_response_id") or request.prompt.has_references:
        if not request.dry_run:  # a preview needs no quota
            await check_admission(context, request.dialect.operation, request.prompt.model)
        context, prompt = await _expand(context, request)
        store = ResponseStore(context.services.blobs, context.principal)
        known = context.snapshot.has_further_deployments and await store.set_issuers(
            prompt.messages
        )
        request = structs.replace(request, prompt=prompt, has_stored_reasoning=known)
    if not request.prompt.messages:
        raise invalid("input", "is required")
    return await call_next(context, request)


async def _expand(context: RequestContext, request: ModelRequest) -> tuple[RequestContext, Prompt]:
    body, memory, own = request.prompt.body, context.memory, context.memory.size
    # Their size is known only once they are loaded, so room for the largest is taken first.
    await memory.wait_for(min(own + COPIES * RESPONSES.max_item_bytes, max(own, memory.share)))
    store = ResponseStore(context.services.blobs, context.principal)
    items, most = input_items(body), context.snapshot.settings.max_body_bytes
    referenced = await store.referenced(items, body.get("previous_response_id"), most)
    texts = [await context.scan(codec.encode, body), *referenced.texts]
    context = structs.replace(context, is_large=context.is_large or json_size.is_large(texts))

    def parse() -> Prompt:
        if context.is_large and (over := json_size.excess(texts, json_size.REQUEST)):
            raise invalid("input", f"holds {over}, with the stored items that it refers to")
        prompt = request.dialect.inbound.parse(body | {"input": referenced.expand(items)})
        prompt.attribution = request.prompt.attribution
        if context.is_large:
            refuse_too_many_parts(prompt.messages)
        return prompt

    length = sum(map(len, texts))
    return context, await parse_within_budget(memory, length, parse, _size, context.scan, own)


def _size(prompt: Prompt) -> int:
    return size_of(prompt.body)
