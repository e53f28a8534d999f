"""CORS for the client API, where the operator lists origins. Never for the admin API."""

from gateway.core.errors import RequestError
from gateway.downstream.request import Request

PREFLIGHT_SECONDS = 600

_ALLOWED = "access-control-allow-origin"


def allow_origin(request: Request, origins: list[str]) -> None:
    """Let a listed origin read whatever response the request gets."""
    if not request.path.startswith("/v1/"):
        return
    request.extra_headers["vary"] = "Origin"
    origin = request.headers.get("origin")
    if origin and ("*" in origins or origin in origins):
        request.extra_headers[_ALLOWED] = "*" if "*" in origins else origin
        request.extra_headers["access-control-expose-headers"] = "*"


def is_preflight(request: Request) -> bool:
    return request.method == "OPTIONS" and "access-control-request-method" in request.headers


async def answer_preflight(request: Request) -> None:
    if _ALLOWED not in request.extra_headers:
        message = "Only the origins in `cors_origins` may call from a page, and only `/v1`."
        raise RequestError(400, "invalid_request", message)
    grant = {
        "access-control-allow-methods": "GET, POST, PUT, PATCH, DELETE",
        "access-control-allow-headers": request.headers.get("access-control-request-headers", ""),
        "access-control-max-age": str(PREFLIGHT_SECONDS),
    }
    request.respond(200, grant, b"")
