"""The ASGI app's front: a request id and CORS for every request, then an endpoint or Starlette."""

from contextlib import ExitStack

from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway.accounts.principal import Principal
from gateway.api import (
    cors,
    feedback,
    me,
    models,
    own_keys,
    own_packs,
    own_providers,
    own_usage,
    probes,
    responses,
)
from gateway.api.client import OUTPUT, Client, encode_headers
from gateway.api.endpoints import ENDPOINTS
from gateway.api.endpoints.base import Endpoint
from gateway.api.incoming import Headers, headers_of
from gateway.api.paths import ClientPaths
from gateway.api.replies import CLEANUP, reply, wrong_method
from gateway.api.request_id import new_request_id
from gateway.api.serve import serve
from gateway.config.snapshot import Snapshot
from gateway.handler.services import Services

_REQUEST_ID = "tallygate.request_id"  # a key of the scope


class EndpointResponse(Response):
    """Serves an endpoint from inside a Starlette route."""

    def __init__(
        self,
        endpoint: Endpoint,
        principal: Principal | None = None,
        snapshot: Snapshot | None = None,
    ) -> None:
        self._endpoint, self._principal, self._snapshot = endpoint, principal, snapshot
        self.background = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        services = scope["app"].state.services
        headers = headers_of(scope, services.config_store.snapshot.settings.end_user_headers)
        client = Client(scope[_REQUEST_ID], headers, receive, send, {}, None)
        await serve(services, self._endpoint, client, self._principal, self._snapshot)


ROUTES: list[Route] = [
    route
    for part in (
        models,
        responses,
        me,
        own_keys,
        own_packs,
        own_providers,
        own_usage,
        feedback,
        probes,
    )
    for route in part.ROUTES
]

_PATHS = ClientPaths([*ENDPOINTS, *(route.path for route in ROUTES)], ENDPOINTS)


def in_front_of(router: ASGIApp, services: Services) -> ASGIApp:
    """Endpoints are found by their path here, which spares them the router's cost."""

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await router(scope, receive, send)
        settings = services.config_store.snapshot.settings
        request_id, other = new_request_id(), router
        headers = headers_of(scope, settings.end_user_headers)
        always = {"x-request-id": request_id}
        method, path, model = scope["method"], scope["path"], None
        if path not in ENDPOINTS:
            root = scope.get("root_path", "")
            path, model = _PATHS.resolve(given := path.removeprefix(root))
            if path != given:
                scope = {**scope, "path": root + path}
        if origins := settings.cors_origins:
            always |= cors.cors_headers(path, headers, origins)
        endpoint = ENDPOINTS.get(path)
        if endpoint and method == "POST":
            client = Client(request_id, headers, receive, send, always, scope.get(OUTPUT), model)
            return await serve(services, endpoint, client)
        if origins and cors.is_preflight(method, headers):
            other = cors.preflight_reply(headers, always)
        elif endpoint:
            error = wrong_method(method, path, ["POST"])
            other = reply(endpoint.dialect.inbound.error_body(error), error.status, error.headers)
        with ExitStack() as cleanup:
            scope = {**scope, _REQUEST_ID: request_id, CLEANUP: cleanup}
            await other(scope, receive, _adding(always, send))

    return app


def _adding(headers: Headers, send: Send) -> Send:
    async def add(message: Message) -> None:
        if message["type"] == "http.response.start":
            message = {**message, "headers": [*message["headers"], *encode_headers(headers)]}
        await send(message)

    return add
