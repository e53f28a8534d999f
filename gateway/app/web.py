"""Puts the client API, the admin API and the console together as one ASGI app."""

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute
from starlette.types import ASGIApp

from gateway.accounts.keys import digest
from gateway.admin import routes as admin
from gateway.admin.oidc import routes as oidc
from gateway.api import app as api
from gateway.api.replies import ERROR_HANDLERS, error_reply
from gateway.config.environment import Environment
from gateway.console import routes as console
from gateway.core.errors import RequestError
from gateway.handler.services import Services


def application(services: Services, admin_digest: str, extra: list[BaseRoute]) -> ASGIApp:
    routes = [*api.ROUTES, *admin.ROUTES, *oidc.ROUTES, *console.ROUTES, *extra]
    router = Starlette(routes=routes, exception_handlers={**ERROR_HANDLERS, 500: _internal_error})
    router.router.redirect_slashes = False
    router.state.services = services
    router.state.admin_digests = [admin_digest]
    router.state.oidc = oidc.Oidc.configured(services)
    metrics_key = Environment().metrics_key
    router.state.metrics_digests = [admin_digest, *([digest(metrics_key)] if metrics_key else [])]
    return api.in_front_of(router, services)


async def _internal_error(request: Request, raised: Exception) -> Response:
    """Starlette raises the exception again afterwards, and the server logs it."""
    return error_reply(RequestError(500, "internal_error", "The gateway failed."))
