"""The most input that a call can be billed for, where the estimate may be far too low.

A link, a file or an unknown field can stand for any amount of text. Such a prompt is *unsized*:
its worst case is reserved, and its call is not cancelled before the provider has counted it.
"""

import time

from gateway.config.models import Model
from gateway.core import codec
from gateway.core.conversation import Foreign, Media, Message, non_text_parts, reasoning_in
from gateway.core.segments import by_segment
from gateway.dialects.fitting import forwards_unknown_field
from gateway.handler.context import RequestContext
from gateway.quota.overruns import is_overrun
from gateway.routing.requirements import Requirements
from gateway.tokens.media import max_media_tokens, media_tokens
from gateway.tokens.unparsed import BYTES_PER_TOKEN

UNKNOWN_WINDOW = 1_000_000

# These parts refer to nothing outside the request, so their bytes bound their tokens.
_SELF_CONTAINED = (
    *("compaction", "mcp_tool_result", "mcp_tool_use", "search_result", "server_tool_use"),
    *("tool_reference", "tool_search_call", "tool_search_output", "tool_search_tool_result"),
    "web_search_tool_result",
)


def max_input_tokens(context: RequestContext, required: Requirements, model: Model) -> int | None:
    """None for a prompt whose estimate can be trusted."""
    prompt = required.prompt
    if model.provider.owner:
        return None
    if not prompt.operation.conversational:
        if not (prompt.operation.runs_to_count and _is_priced_by_count(model)):
            return None
        worst = required.tokens + prompt.unseen_tokens
        return max(worst, UNKNOWN_WINDOW) if _is_distrusted(context) else worst
    window = max(model.window or UNKNOWN_WINDOW, required.tokens)
    if _has_no_bound(context, required, model):
        return window
    images_only = model.dialect != "chat" or model.abilities.isdisjoint(("file", "audio"))
    excess, opaque_bytes = 0, _signature_bytes(prompt.messages)
    for part in non_text_parts(prompt.messages):
        if type(part) is Foreign:
            if part.source.get("type") not in _SELF_CONTAINED:
                return window
            opaque_bytes += len(codec.encode(part.source))
        elif type(part) is Media:
            if (most := max_media_tokens(part, images_only)) is None:
                return window
            excess += max(most - media_tokens(part), 0)
    # Most agent turns have some, and their calls should still stop when the client hangs up.
    if is_overrun(required.tokens + opaque_bytes // BYTES_PER_TOKEN, required.tokens):
        excess += opaque_bytes // BYTES_PER_TOKEN
    return min(required.tokens + excess, window) if excess else None


@by_segment(sum)
def _signature_bytes(messages: list[Message]) -> int:
    return sum([len(part.signature.token) for part in reasoning_in(messages) if part.signature])


def _is_priced_by_count(model: Model) -> bool:
    """Whether its cost depends on the provider's count. We count images and characters."""
    rates = model.price_schedule.rates(time.time())
    return any(rate for name, rate in rates.items() if name not in ("image", "character"))


def _has_no_bound(context: RequestContext, required: Requirements, model: Model) -> bool:
    prompt, allowed = required.prompt, context.principal.plan.allowed_fields
    if prompt.unknown_fields and forwards_unknown_field(prompt, model, allowed):
        return True
    if allowed and any(tool.kind == "hosted" for tool in prompt.tools):
        return True  # its results are billed as input
    return _is_distrusted(context)


def _is_distrusted(context: RequestContext) -> bool:
    principal = context.principal
    return context.services.overruns.distrusts(principal.account_id, principal.owner_id)
