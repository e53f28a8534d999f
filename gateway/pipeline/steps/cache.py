"""The exact response cache. It keeps a provider's own frames, and a hit replays them for free."""

import hashlib
from functools import partial

import msgspec
from msgspec import structs

from gateway.calls.output import OutputQueue
from gateway.config.models import Model
from gateway.core import codec
from gateway.core.usage import Usage
from gateway.core.warnings import WarningCode, Warnings
from gateway.dialects import is_native, outbound_for
from gateway.dialects.base import read_frame
from gateway.handler.answer import Answer, AnswerHead, AnswerStream
from gateway.handler.base import Handler
from gateway.handler.context import RequestContext
from gateway.handler.request import ModelRequest
from gateway.routing.ranking import Ranking

MAX_ANSWER_BYTES = 2**20

# An answer with one of these is not cached: a replay could not repeat it, or should not.
_UNREPEATABLE = {
    WarningCode.OUTPUT_CAPPED,
    WarningCode.FALLBACK,
    WarningCode.EXPLORED,
    WarningCode.TOOL_CALL_REPAIRED,
    WarningCode.TOOL_CALL_INVALID,
    WarningCode.JSON_REPAIRED,
    WarningCode.JSON_REFORMATTED,
    WarningCode.JSON_INVALID,
    WarningCode.JUDGE_FAILED,
}
# These are about the call, so a hit does not repeat them.
_NOT_REPLAYED = {
    WarningCode.USAGE_ESTIMATED,
    WarningCode.PRICE_ESTIMATED,
    WarningCode.LEDGER_DELAYED,
    WarningCode.SHARE_FULL,
    WarningCode.REASONING_ESTIMATED,
}


async def use_cache(
    context: RequestContext, request: ModelRequest, call_next: Handler
) -> AnswerStream:
    route = request.decision.route
    seconds = (route and route.spec.cache_seconds) or context.principal.plan.spec.cache_seconds
    if not seconds:
        return await call_next(context, request)
    key = await context.scan(_key, context, request)
    control = context.headers.get("cache-control", "")
    stored = None if "no-cache" in control else await context.services.answers.get(key)
    if stored and (hit := _replay(context, request, stored)):
        return hit
    if "no-store" in control:
        return await call_next(context, request)
    stream = await call_next(context, structs.replace(request, keep_raw=True))
    return stream.then(partial(_store, context, key, seconds))


def _key(context: RequestContext, request: ModelRequest) -> str:
    # The settings are part of the key, so a change to them is in force at once.
    settings = [context.principal.plan.spec, *(route.spec for route in request.decision.routes)]
    options = [context.options.task, "auto" if context.options.may_compact else None]
    asked = [
        context.principal.account_id,
        context.path,
        [spec.model_dump_json(exclude_unset=True) for spec in settings],
        [*options, *map(context.headers.get, request.dialect.outbound.passed_headers)],
        sorted(request.prompt.body.items()),
    ]
    if (intent := request.decision.query.intent) and intent.fit:
        asked.append(intent.fit.id)
    if confined_to := context.principal.key.confined_to:
        asked.append(confined_to)
    return hashlib.sha256(codec.encode(asked)).hexdigest()


def _replay(context: RequestContext, request: ModelRequest, stored: bytes) -> AnswerStream | None:
    name, origin, task, warnings, frames = msgspec.msgpack.decode(stored)
    prompt, ranking = request.prompt, Ranking(request.decision.query.by_access_alone())
    model = next((each for each in ranking.find(name) if _origin(each) == origin), None)
    if model is None:
        return None

    outbound = outbound_for(model, prompt, request.dialect)
    reader = outbound.reader(prompt, Warnings())
    output = OutputQueue(prompt, model, ranking.safeguards(model))
    for data in frames:
        if frame := read_frame(reader, data, not prompt.stream, outbound.decode):
            output.add(frame)
    context.warnings.update(msgspec.json.decode(warnings, type=dict[WarningCode, str]))
    context.warnings.add(WarningCode.CACHE_HIT)
    answer = output.end(reader.end() if prompt.stream else [], context.warnings)
    reason, own_key = "an earlier answer to the same request", bool(model.provider.owner)
    head = AnswerHead(prompt, model.name, reason, is_native(model, prompt), own_key, task=task)
    return AnswerStream.of(head, structs.replace(answer, cached_usage=reader.usage or Usage()))


async def _store(context: RequestContext, key: str, seconds: int, answer: Answer) -> Answer:
    attempt, details = answer.attempt, context.warnings.details
    if not attempt or attempt.head.downgraded_from or _UNREPEATABLE & details.keys():
        return answer
    if not answer.raw:
        return answer
    if sum(map(len, answer.raw)) > MAX_ANSWER_BYTES:
        why = f"it is larger than {MAX_ANSWER_BYTES} bytes"
        context.warnings.add(WarningCode.ANSWER_NOT_CACHED, why)
        return answer
    model = attempt.candidates.model
    warnings = {code: details[code] for code in details if code not in _NOT_REPLAYED}
    stored = [model.name, _origin(model), context.task, codec.encode(warnings), answer.raw]
    value, consumer = msgspec.msgpack.encode(stored), context.principal.consumer
    await context.services.answers.put(key, value, seconds, consumer, context.warnings)
    return answer


def _origin(model: Model) -> list[str]:
    return [model.provider.base_url, model.upstream, model.dialect]
