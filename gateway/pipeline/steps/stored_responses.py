"""Stores a response, for a later request to refer to."""

from functools import partial

from msgspec import structs

from gateway.core import codec
from gateway.core.answer import assemble
from gateway.core.warnings import WarningCode
from gateway.dialects.base import Writer
from gateway.dialects.responses.items import input_items
from gateway.dialects.responses.writer import ResponsesWriter
from gateway.handler.answer import Answer, AnswerStream
from gateway.handler.base import Handler
from gateway.handler.context import RequestContext
from gateway.handler.request import ModelRequest
from gateway.pipeline.response_store import ResponseStore
from gateway.safeguards.reasoning import signature_names
from gateway.store.blobs import RESPONSES

USUAL_OUTPUT_BYTES = 2**20


async def store_response(
    context: RequestContext, request: ModelRequest, call_next: Handler
) -> AnswerStream:
    prompt = request.prompt
    if prompt.body.get("store") is False:
        return await call_next(context, request)
    inputs = input_items(prompt.body)
    if (size := len(await context.scan(codec.encode, inputs))) > RESPONSES.max_item_bytes:
        why = f"its input is larger than {RESPONSES.max_item_bytes} bytes"
        context.warnings.add(WarningCode.RESPONSE_NOT_STORED, why)
        unstored = structs.replace(prompt, body=prompt.body | {"store": False})
        return await call_next(context, request.with_prompt(unstored))

    blobs, user, warnings = context.services.blobs, context.principal.account_id, context.warnings

    async def store(issuers: dict[str, str], writer: Writer) -> None:
        if not isinstance(writer, ResponsesWriter):
            return
        encoded = await context.scan(codec.encode, inputs)  # not held while the model answers
        responses = ResponseStore(blobs, context.principal)
        if failure := await responses.keep(writer.response, encoded, issuers, warnings):
            warnings.add(WarningCode.RESPONSE_NOT_STORED, failure)

    async def store_when_encoded(answer: Answer) -> Answer:
        # A stream's warnings are in its last event, which is encoded before it is stored.
        if prompt.stream and not await blobs.make_room(
            RESPONSES, user, size + USUAL_OUTPUT_BYTES, warnings
        ):
            warnings.add(WarningCode.RESPONSE_NOT_STORED, "the database does not answer")
            return answer
        return structs.replace(answer, on_encoded=partial(store, _issuers(context, answer)))

    return (await call_next(context, request)).then(store_when_encoded)


def _issuers(context: RequestContext, answer: Answer) -> dict[str, str]:
    if not (answer.attempt and context.snapshot.has_further_deployments):
        return {}
    issuer = answer.attempt.candidates.model.provider.id
    return dict.fromkeys(signature_names([assemble(answer.events)]), issuer)
