"""The routes that the gateway's application includes: `/metrics` and the admin API."""

import asyncio

from starlette.convertors import PathConvertor, register_url_convertor
from starlette.datastructures import State
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.admin.auth import has_key, operator_of_key
from gateway.api.replies import services_of
from gateway.core.late_imports import ANYIO_BACKEND, import_in_thread


class LazyAdminApp:
    """Builds the admin API on its first request, in a thread, since FastAPI is slow to load."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        state: State = scope["app"].state
        if not hasattr(state, "admin_app"):
            state.admin_app = asyncio.create_task(asyncio.to_thread(_load, state))
        # Shielded, so that one cancelled request does not cancel the load for all the others.
        app = await asyncio.shield(state.admin_app)
        await import_in_thread(ANYIO_BACKEND)
        await app(scope, receive, send)


def _load(state: State) -> ASGIApp:
    from gateway.admin.app import create_app

    return create_app(state)


async def metrics(request: Request) -> Response:
    if not has_key(request, request.app.state.metrics_digests):
        operator_of_key(request)  # every role may read usage
    await import_in_thread("gateway.admin.gauges")
    from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

    from gateway.admin.gauges import Gauges

    state, services = request.app.state, services_of(request)
    if not hasattr(state, "gauges"):
        state.gauges = Gauges(services)
    return Response(
        await state.gauges.exposition() + await services.recorder.metrics.exposition(),
        media_type=CONTENT_TYPE_PLAIN_0_0_4,
    )


class _AnyText(PathConvertor):
    regex = "(?s:.*)"  # unlike `path`, it matches line breaks, so the admin API routes every URL


register_url_convertor("any_text", _AnyText())

ROUTES = [Route("/metrics", metrics), Route("/admin/v1/{rest:any_text}", LazyAdminApp())]
