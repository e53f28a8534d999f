"""One request to an endpoint: authenticate, parse, run its handler, respond, and report."""

import asyncio
import logging
from contextlib import suppress
from functools import partial

from msgspec import structs

from gateway.accounts.keys import authenticate
from gateway.accounts.principal import Principal
from gateway.api.body import declared_size, read_body
from gateway.api.client import Client
from gateway.api.endpoints.base import Endpoint
from gateway.api.headers import response_headers
from gateway.api.parsing import MAX_LABEL, known_payer, parse_options, parse_prompt, with_end_user
from gateway.api.prefix_reuse import PrefixReuse
from gateway.api.rate_limits import rate_limit_headers
from gateway.api.reporting import Ending, may_capture, report
from gateway.api.responder import Responder
from gateway.calls import call_model
from gateway.calls.admission import check_admission
from gateway.config.snapshot import Snapshot
from gateway.core import codec, json_size
from gateway.core.errors import Disconnected, RequestError, StoreUnavailable, unavailable
from gateway.core.warnings import Warnings
from gateway.dialects.base import JSON
from gateway.handler.body_budget import Allocation
from gateway.handler.context import RequestContext
from gateway.handler.request import ModelRequest
from gateway.handler.services import Services

COSTLY_BYTES = 64 * 1024  # a smaller body is not worth a second look at the counters
LAST_WRITE_SECONDS = 5  # for an error to reach a client that may have stopped reading

log = logging.getLogger(__name__)


async def serve(
    services: Services,
    endpoint: Endpoint,
    client: Client,
    principal: Principal | None = None,
    snapshot: Snapshot | None = None,
) -> None:
    """The operator may give a `principal` in place of a key, and a `snapshot` to try."""
    is_trial = snapshot is not None
    dialect, snapshot = endpoint.dialect, snapshot or services.config_store.snapshot
    context, memory, responder, body, ending = None, None, None, b"", Ending("ok")
    reuse = None
    if name := dialect.inbound.request_id_header:
        client.always[name] = client.id
    try:
        principal = principal or authenticate(snapshot, client.headers)
        memory = Allocation(services.bodies, principal.tenant, snapshot.settings, principal.user)
        context = RequestContext(
            client.id,
            services,
            snapshot,
            principal,
            client.began,
            Warnings(),
            memory,
            path=endpoint.path,
            headers=client.headers,
            disconnected=lambda: client.disconnected,
        )
        context = structs.replace(context, options=parse_options(client.headers, dialect.operation))
        declared = declared_size(client.headers, most := snapshot.settings.max_body_bytes)
        admitted = endpoint.last is not call_model  # a preview needs no quota
        if declared > COSTLY_BYTES and not admitted and (payer := await known_payer(context)):
            context = payer
            admitted = await check_admission(context, dialect.operation, None)

        body = await read_body(client.receive, memory, declared, most)
        reuse = PrefixReuse.of(context, dialect.inbound, body)
        if reuse.is_large(body) if reuse else json_size.is_large([body]):
            context = structs.replace(context, is_large=True)
        prompt = await parse_prompt(context, dialect.inbound, body, client.model, reuse)
        context = structs.replace(context, requested_model=prompt.model[:MAX_LABEL])
        if prompt.tags:
            options = structs.replace(context.options, tags=prompt.tags)
            context = structs.replace(context, options=options)
        if snapshot.local_servers and not is_trial:
            context = await _with_new_models(context, prompt.model)
        context = await with_end_user(context, prompt, create=not endpoint.read_only)
        if (len(body) > COSTLY_BYTES or context.is_large) and not admitted:
            await check_admission(context, dialect.operation, prompt.model)
        if may_capture(context, endpoint):
            context = structs.replace(context, may_capture=True)
        else:
            body = b""  # its room is kept, so that a full share fits beside a full prefix cache

        client.watch(partial(_cancel, asyncio.current_task(), context))
        responder = Responder(client, dialect.inbound, context, prompt)
        request = ModelRequest(prompt, dialect, dry_run=endpoint.read_only)
        await responder.send(await endpoint.handler(context, request))
    except (Exception, asyncio.CancelledError) as raised:
        client.unwatch()
        ending = _ending(raised, client, context)
        if ending.error:
            await _send_error(endpoint, client, context, responder, ending.error)
    finally:
        client.unwatch()
        for resource in (memory, reuse, responder):
            if resource:
                resource.close()
        report(services, endpoint, client, context, responder, ending, body)


async def _with_new_models(context: RequestContext, name: str) -> RequestContext:
    """A name that stands for nothing may be of a model that was installed a moment ago."""
    services, snapshot = context.services, context.snapshot
    if snapshot.names.resolve(name, context.principal.access.own_models):
        return context
    await services.discovery.refresh()
    latest = services.config_store.snapshot
    if not latest.names.resolve(name):
        return context
    # The rest of the configuration stays that with which the request began.
    return structs.replace(context, snapshot=snapshot.with_inventories(latest.inventories))


def _cancel(task: "asyncio.Task[None] | None", context: RequestContext) -> None:
    if task and not (context.attempts and context.attempts[-1].awaits_counts):
        task.cancel()


def _ending(raised: BaseException, client: Client, context: RequestContext | None) -> Ending:
    if isinstance(raised, asyncio.CancelledError) and not client.disconnected:
        stopping = RequestError(503, "gateway_unavailable", "The gateway is shutting down.")
        return Ending("interrupted", stopping)
    if isinstance(raised, Disconnected | asyncio.CancelledError):
        return Ending("cancelled")
    if isinstance(raised, RequestError):
        error = raised
    elif isinstance(raised, StoreUnavailable):
        log.error("A store is down: %s", raised)
        error = unavailable("its database does not answer")
    else:
        log.error("Request %s met a fault in the gateway.", client.id, exc_info=raised)
        error = RequestError(500, "internal_error", f"The gateway failed on {client.id}.")
    was_tried = error.status == 500 or (context and context.attempts)
    return Ending("error" if was_tried else "refused", error.with_traceback(None))


async def _send_error(
    endpoint: Endpoint,
    client: Client,
    context: RequestContext | None,
    responder: Responder | None,
    error: RequestError,
) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(LAST_WRITE_SECONDS):
            if responder:
                return await responder.send_error(error)
            headers = {}
            if context:
                headers = response_headers(context, None, whole=True)
                headers |= await rate_limit_headers(context, endpoint.dialect.name)
            body = codec.encode(endpoint.dialect.inbound.error_body(error))
            await client.respond(
                error.status, headers | {"content-type": JSON} | error.headers, body
            )
