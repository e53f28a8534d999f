"""CORS for the client API, where the operator lists origins. Never for the admin API."""

from gateway.core.errors import RequestError, quoted
from gateway.downstream.request import Request

PREFLIGHT_SECONDS = 600


def allow_origin(request: Request, origins: list[str]) -> None:
    """Lets a listed origin read the response. A browser's preflight is answered here."""
    if not request.path.startswith("/v1/"):
        return
    request.extra_headers["vary"] = "Origin"
    if (origin := request.headers.get("origin")) is None:
        return
    if allowed := "*" in origins or origin in origins:
        request.extra_headers |= {
            "access-control-allow-origin": "*" if "*" in origins else origin,
            "access-control-expose-headers": "*",
        }
    if request.method == "OPTIONS" and "access-control-request-method" in request.headers:
        if not allowed:
            raise RequestError(400, "invalid_request", f"{quoted(origin)} is not a listed origin.")
        grant = {
            "access-control-allow-methods": "GET, POST, PUT, PATCH, DELETE",
            "access-control-allow-headers": request.headers.get(
                "access-control-request-headers", ""
            ),
            "access-control-max-age": str(PREFLIGHT_SECONDS),
        }
        request.respond(200, grant, b"")
