"""CORS for the client API, where the operator lists origins. Never for the admin API."""

from collections.abc import Awaitable

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.store.registry import Registry


class Cors:
    def __init__(self, registry: Registry, app: ASGIApp) -> None:
        self._registry = registry
        self._app = app
        self._origins: list[str] = []
        self._wrapped = app

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        origins = self._registry.snapshot.settings.cors_origins
        if not origins or not scope["path"].startswith("/v1/"):
            return self._app(scope, receive, send)
        if origins != self._origins:
            self._origins = origins
            self._wrapped = CORSMiddleware(
                self._app, origins, allow_methods=["*"], allow_headers=["*"], expose_headers=["*"]
            )
        return self._wrapped(scope, receive, send)
