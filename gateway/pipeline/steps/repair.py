"""Checks the tool calls and the JSON that the output filter buffered, and repairs what is wrong."""

from functools import partial

from msgspec import structs

from gateway.calls import call_model
from gateway.calls.internal import ask_lightest, internal_prompt, single_candidate
from gateway.calls.output import repairs_json
from gateway.core.answer import Finish, assemble
from gateway.core.conversation import (
    Call,
    JsonFormat,
    Reasoning,
    Text,
    Tool,
)
from gateway.core.errors import RequestError
from gateway.core.issuers import sealed_parts
from gateway.core.late_imports import import_in_thread
from gateway.core.warnings import WarningCode
from gateway.handler.answer import Answer, AnswerStream
from gateway.handler.base import Handler
from gateway.handler.context import RequestContext
from gateway.handler.request import ModelRequest
from gateway.routing.candidates import CandidateList
from gateway.safeguards import arguments, json_answer
from gateway.safeguards.arguments import canonical, retry_turns
from gateway.tokens.estimate import estimate_text
from gateway.workers.process import MAX_SECONDS, JobFailed, JobTimedOut


async def repair_answer(
    context: RequestContext, request: ModelRequest, call_next: Handler
) -> AnswerStream:
    stream = await call_next(context, request)
    if not (request.prompt.tools or request.prompt.format):
        return stream
    return stream.then(partial(_repair, context, request))


async def _repair(context: RequestContext, request: ModelRequest, answer: Answer) -> Answer:
    prompt = request.prompt
    if prompt.n > 1:
        context.warnings.add(WarningCode.CHECK_SKIPPED, "`n` is above 1")
    if not (answer.buffered and answer.attempt):
        return answer
    await import_in_thread("jsonschema_rs")  # small values are checked on the event loop
    candidates = answer.attempt.candidates
    calls = [event for event in answer.buffered if type(event) is Call]
    if calls and candidates.safeguards.check_arguments:
        if wrong := await _problems(context, calls, prompt.tools):
            return await _repair_calls(context, request, candidates, answer, wrong)
    elif not calls and prompt.format and repairs_json(prompt, candidates.safeguards):
        return await _repair_json(context, prompt.model, answer, prompt.format)
    return answer


async def _repair_calls(
    context: RequestContext,
    request: ModelRequest,
    candidates: CandidateList,
    answer: Answer,
    wrong: dict[int, str],
) -> Answer:
    """Ask the same model again, and use its new calls if they are right."""
    if answer.finish_reason == "length":  # it would only be cut off again
        context.warnings.add(WarningCode.TOOL_CALL_INVALID)
        return answer
    first_try = assemble(answer.events)
    for part in sealed_parts(first_try):
        part.issuer = candidates.model.provider.id
    turns = [*request.prompt.messages, *retry_turns(first_try, wrong)]
    prompt = structs.replace(request.prompt, messages=turns, stream=False)
    try:
        alone = structs.replace(candidates.model, further=())  # it may have signed the first try
        same = single_candidate(context, prompt, alone, candidates.ranking.route)
        again = structs.replace(
            request, prompt=prompt, purpose="repair", candidates=same, keep_raw=False
        )
        second = await (await call_model(context, again)).collect()
    except RequestError as error:
        context.warnings.add(
            WarningCode.TOOL_CALL_INVALID, f"asking again failed with {error.code}"
        )
        return answer
    old = [event for event in answer.buffered if type(event) is Call]
    calls = await context.on_thread(_with_sound_calls, assemble(second.events).calls, old, wrong)
    if (
        not calls
        or second.finish_reason == "length"
        or await _problems(context, calls, prompt.tools)
    ):
        context.warnings.add(WarningCode.TOOL_CALL_INVALID)
        return answer

    context.warnings.add(WarningCode.TOOL_CALL_REPAIRED)
    rest = [event for event in answer.buffered if not isinstance(event, Call | Finish)]
    answer = structs.replace(answer, buffered=[*rest, *calls, Finish("tool_calls")])
    if reasoning := [event for event in second.events if type(event) is Reasoning]:
        others = (event for event in answer.events if type(event) is not Reasoning)
        return structs.replace(answer, reasoning_source=[*reasoning, *others])
    return answer


def _with_sound_calls(new: list[Call], old: list[Call], wrong: dict[int, str]) -> list[Call]:
    """A model that is asked again often sends only the calls that it got wrong.

    Gives none if it only repeated the sound ones.
    """
    if len(new) <= len(wrong) < len(old):
        sound = [call for call in old if call.index not in wrong]
        known = {(call.name, canonical(call.arguments)) for call in sound}
        again = [call for call in new if (call.name, canonical(call.arguments)) not in known]
        if not again:
            return []
        taken = {call.id for call in sound}
        new = sound + [
            structs.replace(call, id=f"{call.id}_2") if call.id in taken else call for call in again
        ]
    return [structs.replace(call, index=index) for index, call in enumerate(new)]


async def _repair_json(
    context: RequestContext, name: str, answer: Answer, wanted: JsonFormat
) -> Answer:
    warnings = context.warnings
    texts = [event for event in answer.buffered if type(event) is Text]
    if not texts or any(text.source and text.source.get("type") == "refusal" for text in texts):
        return answer
    text = "".join(piece.text for piece in texts)
    repaired, code = await _repaired(context, text, wanted), WarningCode.JSON_REPAIRED
    if answer.finish_reason in ("length", "content_filter") or repaired.cut_off:
        if repaired.changed or repaired.problem:
            warnings.add(WarningCode.JSON_INVALID, "the answer was cut off")
        return answer
    if repaired.problem:
        turns = json_answer.reformat_turns(text, wanted, repaired.problem)
        prompt = internal_prompt(name, turns, 2 * estimate_text(text) + 1_024, wanted)
        try:
            reformatted = await ask_lightest(context, "reformat", prompt)
        except RequestError as error:
            warnings.add(WarningCode.JSON_INVALID, f"reformatting failed with {error.code}")
            return answer
        second = await _repaired(context, reformatted, wanted)
        if second.problem or (second.skipped and not repaired.skipped):
            warnings.add(WarningCode.JSON_INVALID)
        else:
            repaired, code = second, WarningCode.JSON_REFORMATTED
    if repaired.text == text:
        return answer
    warnings.add(code)
    rest = (event for event in answer.buffered if type(event) is not Text)
    return structs.replace(answer, buffered=[Text(repaired.text), *rest])


async def _problems(
    context: RequestContext, calls: list[Call], tools: list[Tool]
) -> dict[int, str]:
    if arguments.quickly_valid(calls, tools):
        return {}
    called = {call.name for call in calls}
    needed = [Tool(t.name, "", t.schema if t.name in called else None, t.kind) for t in tools]
    process, consumer = context.services.worker_process, context.principal.consumer_ids
    try:
        checked = await process.run(consumer, arguments.check_calls, calls, needed)
    except JobFailed as error:
        context.warnings.add(WarningCode.CHECK_SKIPPED, _why_skipped(error))
        return {}
    for name in checked.skipped:
        context.warnings.add(WarningCode.CHECK_SKIPPED, f"the schema of {name}")
    return checked.problems


async def _repaired(context: RequestContext, text: str, wanted: JsonFormat) -> json_answer.Repaired:
    if json_answer.quickly_valid(text, wanted):
        return json_answer.Repaired(text)
    process, consumer = context.services.worker_process, context.principal.consumer_ids
    try:
        repaired = await process.run(consumer, json_answer.repair, text, wanted)
    except JobFailed as error:
        context.warnings.add(WarningCode.CHECK_SKIPPED, _why_skipped(error))
        return json_answer.Repaired(text, skipped=True)
    if repaired.skipped:
        context.warnings.add(WarningCode.CHECK_SKIPPED, "the answer's schema")
    return repaired


def _why_skipped(error: JobFailed) -> str:
    if isinstance(error, JobTimedOut):
        return f"the check waited for its turn and ran for over {MAX_SECONDS} s in all"
    return "the check passed its limit of time or memory"
