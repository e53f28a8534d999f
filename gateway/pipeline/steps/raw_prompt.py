"""A legacy completion has no messages, so not all that a route sets can apply to it."""

from gateway.core.errors import invalid
from gateway.core.warnings import WarningCode
from gateway.dialects.completions import DEFAULTS
from gateway.handler.answer import AnswerStream
from gateway.handler.base import Handler
from gateway.handler.context import RequestContext
from gateway.handler.request import ModelRequest


async def check_route(
    context: RequestContext, request: ModelRequest, call_next: Handler
) -> AnswerStream:
    """A key that is held to a route must not get its models without its instructions or rules."""
    if route := context.route_named(request.prompt.model):
        if route.spec.system or route.spec.rules:
            cause = "is a route with `system` or `rules`, which apply only to a conversation"
            raise invalid("model", cause)
        for name in sorted(route.spec.defaults.keys() - DEFAULTS):
            context.warnings.add(WarningCode.PARAMETER_DROPPED, f"the route's default {name}")
    return await call_next(context, request)
