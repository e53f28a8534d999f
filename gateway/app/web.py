"""The ASGI application."""

from starlette.applications import Starlette
from starlette.routing import BaseRoute
from starlette.types import ASGIApp

from gateway.admin import routes as admin
from gateway.api import me, models, own_providers, probes, responses
from gateway.api.calls import Calls
from gateway.api.cors import Cors
from gateway.api.replies import ERROR_HANDLERS
from gateway.config.environment import variable
from gateway.console import routes as console
from gateway.pipeline.caller import digest
from gateway.pipeline.services import Services


def application(services: Services, admin_digest: str, extra: list[BaseRoute]) -> ASGIApp:
    parts = (models, responses, me, own_providers, probes, admin, console)
    routes = [route for part in parts for route in part.ROUTES] + extra
    app = Starlette(routes=routes, exception_handlers=ERROR_HANDLERS)
    app.router.redirect_slashes = False
    app.state.services = services
    app.state.admin_digests = [admin_digest]
    metrics_key = variable("METRICS_KEY")
    app.state.metrics_digests = [admin_digest, *([digest(metrics_key)] if metrics_key else [])]
    return Cors(services.registry, Calls(services, app))
