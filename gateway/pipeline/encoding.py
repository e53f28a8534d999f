"""Adds the optional encoder's opinions to the input of a routing decision."""

from msgspec import structs

from gateway.core.warnings import WarningCode
from gateway.handler.context import RequestContext
from gateway.routing.classification import turns_to_encode
from gateway.routing.decision import RouteRequest
from gateway.upstream.encoder import EncoderUnavailable, SharedEncoder


async def with_opinions(
    context: RequestContext, asked: RouteRequest, encoder: SharedEncoder
) -> RouteRequest:
    """Only where the classification can change the choice of model."""
    named, prompt = asked.state.route_named(asked.prompt.model), asked.rewritten or asked.prompt
    if not (
        prompt.operation.conversational and named and (named.strategy == "task" or named.rules)
    ):
        return asked
    if not (turns := turns_to_encode(prompt.messages, asked.classifier)):
        return asked
    try:
        opinions = await encoder.opinions(turns, context.principal.consumer)
    except EncoderUnavailable as why:
        context.warnings.add(WarningCode.ENCODER_SKIPPED, str(why))
        return asked
    return structs.replace(asked, classifier=asked.classifier.with_opinions(opinions))
