"""The one lifecycle, top to bottom.

    authenticate → inspect → route → for each candidate: reserve → prepare → send → relay
                                                         always: settle

`serve` is the frame that every request has: who called, how it ended, and its report.
`answer` is the work inside it. The loop over candidates is in `dispatch`.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from gateway.core import codec
from gateway.core.conversation import Prompt
from gateway.core.errors import RequestError, StoreDown, invalid, unavailable
from gateway.core.money import format_usd
from gateway.core.records import milliseconds
from gateway.dialects.base import Reply
from gateway.dialects.body import parse_body
from gateway.pipeline import choosing, pictures
from gateway.pipeline.cache import Cache
from gateway.pipeline.caller import Caller, as_end_user, authenticate
from gateway.pipeline.capture import Recording
from gateway.pipeline.dispatch import dispatch
from gateway.pipeline.exchange import Exchange, HungUp
from gateway.pipeline.mending import mend
from gateway.pipeline.preparing import prepare, vetted
from gateway.pipeline.recollection import Recollection
from gateway.pipeline.relay import say
from gateway.routing.lineup import Lineup

MAX_LABEL = 200  # characters of a trace id, a session id or a model's name
LARGE_BYTES = 2**20

Work = Callable[[Exchange, Prompt], Awaitable[None]]
ReadBody = Callable[[int], Awaitable[bytes]]

log = logging.getLogger(__name__)


async def serve(
    exchange: Exchange, read_body: ReadBody, work: Work, caller: Caller | None = None
) -> None:
    report, prompt = exchange.report, None
    try:
        exchange.caller = caller or authenticate(exchange.snapshot, exchange.headers)
        _note_caller(exchange)
        exchange.body = await read_body(exchange.snapshot.settings.max_body_bytes)
        prompt = await _understand(exchange)
        exchange.watch()
        await work(exchange, prompt)
        report.status = "ok"
    except RequestError as error:
        await _refuse(exchange, prompt, error)
    except StoreDown as error:
        log.error("A store is down: %s", error)
        await _refuse(exchange, prompt, unavailable("its database does not answer"))
    except HungUp:
        report.status = "cancelled"
    except asyncio.CancelledError:
        if not exchange.hung_up:
            stopping = RequestError(503, "gateway_unavailable", "The gateway is shutting down.")
            await _refuse(exchange, prompt, stopping)
        report.status = "cancelled" if exchange.hung_up else "interrupted"
    except Exception:
        log.exception("Request %s met a fault in the gateway.", exchange.id)
        fault = RequestError(500, "internal_error", f"The gateway failed on {exchange.id}.")
        await _refuse(exchange, prompt, fault)
    finally:
        exchange.unwatch()
        _report(exchange)


async def answer(exchange: Exchange, prompt: Prompt) -> None:
    exchange.report.stream = prompt.stream
    recollection = Recollection(exchange, prompt)
    prompt = vetted(exchange, await recollection.restored())

    choice = await choosing.inspect(exchange, prompt)
    recording = _record(exchange, prompt, choice)
    if choice.reply is not None:
        Lineup(choice.query.by_access_alone())  # raises unless the caller may use the route
        exchange.report.model, exchange.report.reason = prompt.model, f"fixed by {choice.why}"
        exchange.warnings.add("fixed_reply")
        return await say(exchange, prompt, prompt.model, choice.reply)
    cache = Cache.of(exchange, choice)
    if cache and (replay := await cache.replay()):
        if recording:
            recording.answer = replay.events
        return await replay.deliver(exchange.bill)
    await choosing.consult_judge(exchange, choice)
    if pictures.wants_picture(exchange, choice):
        picture = await pictures.draw(exchange, choice.query.needs.prompt)
        return await say(exchange, prompt, exchange.report.model or prompt.model, picture)

    job = await prepare(exchange, choice)
    job.has_seals, job.keep_frames = recollection.found, cache is not None
    attempt = await dispatch(job)

    events = await mend(job, attempt)
    if recording:
        recording.answer = attempt.relay.events
    await recollection.keep(events, attempt.model, attempt.safeguards.restore_reasoning)
    await choosing.stick(exchange, choice, job.lineup)
    if cache:
        await cache.keep(attempt)
    await attempt.relay.deliver(exchange.bill)


async def _understand(exchange: Exchange) -> Prompt:
    headers, report = exchange.headers, exchange.report
    for name in ("x-tallygate-trace", "x-tallygate-session"):
        if len(value := headers.get(name, "")) > MAX_LABEL or not value.isprintable():
            raise invalid(name, f"must be at most {MAX_LABEL} printable characters")
    report.trace_id = headers.get("x-tallygate-trace") or None

    exchange.is_large = len(exchange.body) > LARGE_BYTES
    prompt = await asyncio.to_thread(_parse, exchange) if exchange.is_large else _parse(exchange)
    report.requested_model = prompt.model[:MAX_LABEL]
    end_user = headers.get("x-tallygate-user") or prompt.end_user
    if end_user and exchange.caller.key.service:
        exchange.caller = await as_end_user(exchange.services.registry, exchange.caller, end_user)
        exchange.snapshot = exchange.services.registry.snapshot
        _note_caller(exchange)
    elif "x-tallygate-user" in headers and not exchange.caller.key.service:
        exchange.warnings.add("parameter_dropped", "x-tallygate-user, which needs a service key")
    return prompt


def _record(exchange: Exchange, prompt: Prompt, choice: choosing.Choice) -> Recording | None:
    routes = choosing.route_named(exchange, prompt.model), choice.route
    observatory, plan = exchange.services.observatory, exchange.caller.plan
    exchange.recording = observatory.recording(prompt, exchange.body, plan, *routes)
    exchange.body = b""
    return exchange.recording


def _parse(exchange: Exchange) -> Prompt:
    return choosing.parse(exchange, parse_body(exchange.body, exchange.warnings))


def _note_caller(exchange: Exchange) -> None:
    caller, report = exchange.caller, exchange.report
    report.user, report.key_id, report.plan = caller.user, caller.key_id, caller.plan.name


async def _refuse(exchange: Exchange, prompt: Prompt | None, error: RequestError) -> None:
    report, server = exchange.report, exchange.dialect.server
    report.error = error.code
    report.status = "error" if report.attempts or error.status == 500 else "refused"
    if not exchange.started:
        await exchange.respond(error.status, codec.encode(server.error_body(error)), error.headers)
    elif prompt and prompt.stream:
        reply = Reply(prompt, exchange.id, report.model or prompt.model, False, exchange.warnings)
        await exchange.write((exchange.writer or server.writer(reply)).fail(error), last=True)


def _report(exchange: Exchange) -> None:
    report, seconds = exchange.report, time.monotonic() - exchange.began
    report.duration_ms = milliseconds(seconds)
    report.overhead_ms = milliseconds(max(seconds - exchange.waited, 0))
    report.warnings = exchange.warnings.details
    report.count(exchange.bill.usage, format_usd(exchange.bill.cost))
    exchange.services.observatory.ended(report, exchange.headers, exchange.recording)
    for observe in exchange.services.observers:
        observe(report)
