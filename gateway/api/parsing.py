"""From a client's headers and body to the context and the request that handlers take."""

from collections.abc import Callable
from functools import partial

from msgspec import structs

from gateway.accounts.end_users import as_end_user
from gateway.api.body import parse_within_budget
from gateway.api.incoming import TAGS, Headers, end_user_header
from gateway.api.prefix_reuse import PrefixReuse
from gateway.core.conversation import Json, Prompt
from gateway.core.errors import RequestError, invalid
from gateway.core.operations import Operation
from gateway.core.parsed_size import size_of
from gateway.core.tags import parse_tags
from gateway.core.tasks import TASKS
from gateway.core.warnings import WarningCode
from gateway.dialects.attribution import without_attribution
from gateway.dialects.base import JSON, Body, Inbound
from gateway.dialects.fields import refuse_too_many_parts
from gateway.dialects.prefixes import Prefix
from gateway.handler.context import Options, RequestContext

MAX_LABEL = 200  # characters of a trace id, a session id or a model's name

_OPTIONS = {
    f"x-tallygate-{name}" for name in ("trace", "session", "task", "downgrade", "compact", "tags")
}
_NO_OPTIONS = Options()

_Parsed = tuple[Prompt, Prefix | None]


def parse_options(headers: Headers, operation: Operation) -> Options:
    if _OPTIONS.isdisjoint(headers):
        return _NO_OPTIONS
    task = None
    if operation.conversational and (word := headers.get("x-tallygate-task")):
        task = next((task for task in TASKS if task == word.lower()), None)
        if task is None:
            raise invalid("x-tallygate-task", f"must be one of {', '.join(TASKS)}")
    return Options(
        trace=_label(headers, "x-tallygate-trace"),
        session=_label(headers, "x-tallygate-session"),
        task=task,
        may_downgrade=not _flag(headers, "x-tallygate-downgrade", "never"),
        may_compact=operation.conversational and _flag(headers, "x-tallygate-compact", "auto"),
        tags=parse_tags(TAGS, headers[TAGS]) if TAGS in headers else None,
    )


def trace_of(headers: Headers) -> str | None:
    """For the report, which names the trace even if another header was refused."""
    value = headers.get("x-tallygate-trace")
    return value if value and _is_label(value) else None


async def parse_prompt(
    context: RequestContext,
    inbound: Inbound,
    data: bytes,
    model: str | None,
    reuse: PrefixReuse | None,
) -> Prompt:
    """A `model` replaces the body's."""
    parse = partial(_parse, context, inbound, data, model, reuse)
    size: Callable[[_Parsed], int] = partial(_size, inbound)
    prompt, prefix = await parse_within_budget(context.memory, len(data), parse, size, context.scan)
    if reuse and prefix:
        reuse.leave(prefix, data)
    return prompt


async def known_payer(context: RequestContext) -> RequestContext | None:
    """The context with the user who pays, if the headers alone name one who exists."""
    principal = context.principal
    if not principal.key.service:
        return context
    name = _end_user_in_headers(context)
    if name and context.snapshot.user(f"{principal.key.user}:{name}"):
        return await _as_end_user(context, name, create=False)
    return None


async def with_end_user(context: RequestContext, prompt: Prompt, create: bool) -> RequestContext:
    """A service key bills the end user that the request names."""
    if not context.principal.key.service:
        if header := end_user_header(context.headers, context.snapshot.settings.end_user_headers):
            detail = f"{header}, which needs a service key"
            context.warnings.add(WarningCode.PARAMETER_DROPPED, detail)
    elif context.principal.user != context.principal.key.user:
        return context  # `known_payer` has already found them
    elif name := _end_user_in_headers(context) or prompt.end_user:
        return await _as_end_user(context, name, create)
    return context


def _end_user_in_headers(context: RequestContext) -> str | None:
    header = end_user_header(context.headers, context.snapshot.settings.end_user_headers)
    return header and context.headers[header]


async def _as_end_user(context: RequestContext, name: str, create: bool) -> RequestContext:
    store = context.services.config_store
    principal = await as_end_user(store, context.principal, name, create)
    return structs.replace(context, principal=principal, snapshot=store.snapshot)


def _parse(
    context: RequestContext,
    inbound: Inbound,
    data: bytes,
    model: str | None,
    reuse: PrefixReuse | None,
) -> _Parsed:
    media_type, prefix = context.headers.get("content-type", JSON), None
    if reuse:
        body, prefix = reuse.decode(data, context.warnings)
    else:
        body = inbound.decode(Body(data, media_type), context.warnings)
    if model:
        body["model"] = model
    name = body.get("model")
    route = context.route_named(name) if type(name) is str else None
    if route and route.spec.defaults:
        body = inbound.with_defaults(body, route.spec.defaults)
    body, attribution = without_attribution(body)
    body, tags = _without_tags(context, body) if "metadata" in body else (body, None)
    if prefix and inbound.history and prefix.begins(body.get(inbound.history.field)):
        prompt = inbound.history.parse(body, prefix)
    else:
        prompt, prefix = inbound.parse(body), None
    prompt.attribution, prompt.tags = attribution, tags
    if context.is_large:  # a smaller body has no room for so many
        refuse_too_many_parts(prompt.messages)
    return prompt, prefix


def _size(inbound: Inbound, parsed: _Parsed) -> int:
    prompt, prefix = parsed
    if not (prefix and inbound.history):
        return size_of(prompt.body)
    field = inbound.history.field
    new = {field: prompt.body[field][prefix.count :]}
    if prefix.tools:
        new["tools"] = []
    return size_of(prompt.body | new) + sum([each.parsed_bytes for each in prefix.segments])


def _without_tags(context: RequestContext, body: Json) -> tuple[Json, str | None]:
    """Providers refuse `metadata.tags`, except as a text that OpenAI is to store or give back."""
    metadata = body["metadata"]
    if type(metadata) is not dict or (written := metadata.get("tags")) is None:
        return body, None
    try:
        tags = parse_tags("metadata.tags", written, context.options.tags)
    except RequestError as error:
        tags = None  # `metadata` is free-form, so a client may mean something else by it
        context.warnings.add(WarningCode.PARAMETER_DROPPED, error.message)
    if type(written) is str and (body.get("store") is True or "/responses" in context.path):
        return body, tags
    rest = {name: value for name, value in metadata.items() if name != "tags"}
    others = {name: value for name, value in body.items() if name != "metadata"}
    return others | ({"metadata": rest} if rest else {}), tags


def _label(headers: Headers, name: str) -> str | None:
    value = headers.get(name, "")
    if not _is_label(value):
        raise invalid(name, f"must be at most {MAX_LABEL} printable characters")
    return value or None


def _is_label(value: str) -> bool:
    return len(value) <= MAX_LABEL and value.isprintable()


def _flag(headers: Headers, name: str, word: str) -> bool:
    value = headers.get(name)
    if value and value.lower() != word:
        raise invalid(name, f"must be `{word}`, or be left out")
    return bool(value)
