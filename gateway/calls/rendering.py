"""A request as the HTTP request that one provider is sent."""

from gateway.core.conversation import Json, Prompt
from gateway.core.sessions import MIN_CACHED_TOKENS
from gateway.core.warnings import WarningCode, Warnings
from gateway.dialects import is_native, provider_headers
from gateway.dialects.base import Outbound, Target
from gateway.dialects.encoding import with_encoded_history
from gateway.fitting import fit, prompt_cache, thinking_binding
from gateway.fitting.caps import fit_cap
from gateway.fitting.history.sealed import without_unreadable_items
from gateway.fitting.refused_reasoning import Refused, without_refused
from gateway.handler.attempt import Attempt
from gateway.handler.context import RequestContext
from gateway.handler.request import ModelRequest
from gateway.safeguards.reasoning import fit_reasoning
from gateway.upstream import azure, clouds
from gateway.upstream.transport import UpstreamRequest


def render(
    context: RequestContext, request: ModelRequest, outbound: Outbound, warnings: Warnings
) -> UpstreamRequest:
    attempt, model = request.attempt, request.candidates.model
    if request.has_stored_reasoning or request.presumed_issuer:
        request = _readable(request, warnings)
    _warn_of_cap(attempt, request.prompt, warnings)
    longest = fit_cap(attempt.asked.longest, model, request.candidates.requirements.tokens)
    # With their own key, users pay the provider themselves for costly fields.
    allowed = model.costly if model.provider.owner else context.principal.plan.allowed_fields
    target = Target(model, attempt.cap, warnings, allowed, request.thinking_off, longest)
    if request.prompt.operation.conversational:
        fields, beta = _conversation(request, outbound, target)
    else:
        fields, beta = outbound.render(request.prompt, target), None
    path, fields = clouds.address(model.provider, outbound.path, fields)
    body = outbound.encode(with_encoded_history(fields))

    headers = provider_headers(outbound)
    headers["content-type"] = body.media_type
    for name in outbound.passed_headers if is_native(model, request.prompt) else ():
        value = context.headers.get(name)
        if value and value.isascii() and value.isprintable():
            headers[name] = value
    if beta and beta not in (theirs := headers.get("anthropic-beta", "")):
        headers["anthropic-beta"] = f"{theirs},{beta}" if theirs else beta
    if model.quirks.betas is not None:
        _keep_known_betas(headers, model.quirks.betas, warnings)
    return UpstreamRequest.to(azure.provider_for(model, path), path, headers, body.data)


def _keep_known_betas(headers: dict[str, str], known: list[str], warnings: Warnings) -> None:
    asked = list(filter(None, map(str.strip, headers.pop("anthropic-beta", "").split(","))))
    if kept := [beta for beta in asked if beta in known]:
        headers["anthropic-beta"] = ",".join(kept)
    for beta in asked:
        if beta not in known:
            warnings.add(WarningCode.PARAMETER_DROPPED, f"the beta {beta}")


def _readable(request: ModelRequest, warnings: Warnings) -> ModelRequest:
    """With the reasoning that this provider should get, and nothing that another has sealed."""
    model, presumed = request.candidates.model, request.presumed_issuer
    may_restore = request.candidates.safeguards.restore_reasoning
    messages = fit_reasoning(request.prompt.messages, warnings, model, may_restore, presumed)
    messages = without_unreadable_items(messages, model.provider.id, presumed, warnings)
    return request.with_messages(messages)


def _conversation(
    request: ModelRequest, outbound: Outbound, target: Target
) -> tuple[Json, str | None]:
    """The body, and the beta of Anthropic's that it needs."""
    given, refusal = request.prompt, request.refusal
    stale = refusal if refusal and refusal.what is Refused.STALE else None
    if refusal and not stale:
        given = without_refused(given, refusal, target.warnings)
    prompt = fit(given, target)
    fields, beta = outbound.render(prompt, target), None
    # A client of the provider's own dialect may know the rule, so it is first taken at its word.
    may_be_stale = stale or not is_native(target.model, prompt)
    if may_be_stale and thinking_binding.ask_to_drop_stale(fields, prompt, target):
        beta = thinking_binding.BETA
    elif stale:
        prompt = fit(without_refused(given, stale, target.warnings), target)
        fields = outbound.render(prompt, target)
    _keep_prompt_cache(fields, prompt, target, request)
    return fields, beta


def _keep_prompt_cache(fields: Json, prompt: Prompt, target: Target, request: ModelRequest) -> None:
    session, candidates = request.session, request.candidates
    cacheable = candidates.requirements.tokens >= MIN_CACHED_TOKENS
    continues = cacheable and session is not None and session.continues
    may_add = continues and candidates.safeguards.add_breakpoints
    for_an_hour = prompt_cache.place_breakpoints(fields, prompt, target, may_add)
    request.attempt.progress.writes_for_an_hour = for_an_hour
    prompt_cache.set_cache_key(fields, prompt, target, may_add=cacheable)
    prompt_cache.restore_attribution(fields, prompt, target)


def _warn_of_cap(attempt: Attempt, prompt: Prompt, warnings: Warnings) -> None:
    cap, asked, model = attempt.cap, prompt.max_output, attempt.candidates.model
    if cap is None or cap == asked or (asked == 0 and model.dialect == prompt.dialect):
        return
    if asked is not None and cap > asked:
        warnings.add(WarningCode.PARAMETER_CHANGED, f"the output cap {cap}")
    else:
        warnings.add(WarningCode.OUTPUT_CAPPED, f"{cap} tokens for {attempt.capped_for}")
