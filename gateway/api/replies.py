"""JSON in and out for the routes that call no provider."""

from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Match, Route

from gateway.api.body import declared_size, parse_within_budget, read_body
from gateway.api.incoming import headers_of
from gateway.api.unserved import why_unserved
from gateway.core import codec, json_size
from gateway.core.account_ids import OPERATOR
from gateway.core.conversation import Json
from gateway.core.errors import (
    ConfigError,
    Disconnected,
    RequestError,
    SetupError,
    StoreUnavailable,
    unavailable,
)
from gateway.core.parsed_size import size_of
from gateway.core.warnings import Warnings
from gateway.dialects.body import parse_body
from gateway.dialects.errors import openai_error
from gateway.handler.body_budget import Allocation
from gateway.handler.services import Services

MAX_BODY_BYTES = 2**20
CLEANUP = "tallygate.cleanup"  # a key of the scope: an ExitStack that closes with the request

T = TypeVar("T")


def services_of(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


def allocation_of(request: Request, user: str, member: str | None = None) -> Allocation:
    """A part of `user`'s share of the body budget, held until the response has been sent."""
    services = services_of(request)
    memory = Allocation(services.bodies, user, services.config_store.snapshot.settings, member)
    request.scope[CLEANUP].callback(memory.close)
    return memory


async def json_body(request: Request, user: str = OPERATOR, member: str | None = None) -> Json:
    memory = allocation_of(request, user, member)
    declared = declared_size(headers_of(request.scope), MAX_BODY_BYTES)
    data = await read_body(request.receive, memory, declared, MAX_BODY_BYTES)
    if not data.strip():
        return {}
    parse = partial(parse_body, data, Warnings())
    return await parse_within_budget(
        memory, len(data), parse, size_of, scan_of(request, user, data)
    )


def scan_of(request: Request, user: str, data: bytes) -> Callable[[Callable[[], T]], Awaitable[T]]:
    """What runs a function that reads all of `data`: the worker thread, if that is large."""

    async def scan(function: Callable[[], T]) -> T:
        if json_size.is_large([data]):
            return await services_of(request).worker_thread.run(user, function)
        return function()

    return scan


def reply(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return encoded_reply(codec.encode(value), status, headers)


def encoded_reply(
    data: bytes, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    headers = {"cache-control": "no-store", **(headers or {})}
    return Response(data, status, headers, "application/json")


def error_reply(error: RequestError) -> Response:
    return reply(openai_error(error), error.status, error.headers)


def wrong_method(method: str, path: str, methods: Iterable[str]) -> RequestError:
    allowed = ", ".join(sorted(methods))
    message = f"The route {path[:200]} does not take {method}, only {allowed}."
    return RequestError(405, "unknown_route", message, headers={"allow": allowed})


def _methods_at(request: Request) -> set[str]:
    """Of all the routes at a path. Starlette's own 405 names those of the first."""
    routes = (route for route in request.app.routes if isinstance(route, Route))
    here = (route for route in routes if route.matches(request.scope)[0] is Match.PARTIAL)
    return {method for route in here for method in route.methods or ()}


def timestamp(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S.%f}Z"


async def _handle_error(request: Request, raised: Exception) -> Response:
    if isinstance(raised, RequestError):
        error = raised
    elif isinstance(raised, ConfigError):
        error = RequestError(400, "invalid_request", str(raised), param=raised.key)
    elif isinstance(raised, SetupError):
        error = RequestError(409, "conflict", str(raised))
    elif isinstance(raised, StoreUnavailable):
        error = unavailable(f"its database does not answer ({raised})")
    elif isinstance(raised, HTTPException) and (methods := _methods_at(request)):
        error = wrong_method(request.method, request.url.path, methods)
    elif isinstance(raised, HTTPException):
        hint = (
            "" if request.url.path.startswith(("/v1", "/admin")) else " The base URL ends in /v1."
        )
        message = f"There is no route {request.method} {request.url.path[:200]}.{hint}"
        message = why_unserved(request.url.path) or message
        headers = dict(raised.headers or {})
        error = RequestError(raised.status_code, "unknown_route", message, headers=headers)
    else:
        error = RequestError(400, "invalid_request", "The request ended early.")
    return error_reply(error)


ERROR_HANDLERS = dict.fromkeys(
    (RequestError, SetupError, StoreUnavailable, HTTPException, Disconnected), _handle_error
)
