"""The admin API's FastAPI application, and its OpenAPI document."""

import asyncio
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from starlette.datastructures import State
from starlette.requests import Request
from starlette.responses import Response

from gateway.admin import (
    accounts,
    acting,
    admin_keys,
    billing,
    catalog,
    curves,
    doctor,
    entries,
    exchange_rates,
    fits,
    health,
    keys,
    names,
    overview,
    packs,
    providers,
    requests,
    security,
    spending,
    statements,
    trials,
    usage,
)
from gateway.admin.router import PREFIX, AdminRoute
from gateway.api.replies import ERROR_HANDLERS, reply
from gateway.core.conversation import Json

# `entries` is last: a name in its paths may contain a slash, so they would match the others.
_MODULES = (
    packs,  # first, since a pack's id may be the last part of another route's path
    *(keys, usage, requests, overview, billing, providers, catalog, security, acting, trials),
    admin_keys,
    exchange_rates,
    *(accounts, fits, curves, health, spending),
    statements,
    doctor,
    names,
    entries,
)
_ROUTES = [route for module in _MODULES for route in module.router.routes]


def create_app(state: State) -> FastAPI:
    """`state` is the outer application's, which holds the services and the admin key's digest."""
    app = FastAPI(
        openapi_url=None,  # also turns off /docs and /redoc
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state = state
    for kind, handler in ERROR_HANDLERS.items():
        app.add_exception_handler(kind, handler)
    app.add_route(f"{PREFIX}/openapi.json", _serve_openapi)
    # `include_router` would build every route a second time, on the event loop.
    app.router.routes += _ROUTES
    return app


async def _serve_openapi(request: Request) -> Response:
    """Needs no key. FastAPI's own route would build the document on the event loop."""
    state = request.app.state
    if not hasattr(state, "openapi"):
        state.openapi = asyncio.create_task(asyncio.to_thread(openapi_document))
    return reply(await asyncio.shield(state.openapi))


def openapi_document() -> Json:
    document = get_openapi(
        title="Tallygate admin API",
        version=version("tallygate"),
        routes=[route.without_head() for route in _ROUTES if isinstance(route, AdminRoute)],
        # The console finds schemas by name, and an output schema would call decimals strings.
        separate_input_output_schemas=False,
    )
    document["components"]["securitySchemes"] = {"adminKey": {"type": "http", "scheme": "bearer"}}
    return document | {"security": [{"adminKey": []}]}
