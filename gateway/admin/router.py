"""What every admin route does before and after its handler.

A handler takes its query model as `query` and its body as `body`, and returns a model. The checks
run in this order: the key, its role, the URL, the query, the body.
"""

import warnings
from collections.abc import Awaitable, Callable, Coroutine
from copy import copy
from functools import wraps
from typing import Any, Self, get_type_hints
from urllib.parse import urlencode

from fastapi import APIRouter
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response

from catalog.schema import Strict
from gateway.admin.auth import authorize
from gateway.admin.redaction import redacted
from gateway.admin.roles import operation
from gateway.api.replies import json_body, reply
from gateway.config.problems import validated
from gateway.core import codec
from gateway.core.conversation import Json
from gateway.core.errors import RequestError

PREFIX = "/admin/v1"

# FastAPI causes this warning and silences it, but not for models with `defer_build`, as ours have.
warnings.filterwarnings("ignore", "The 'alias' attribute with value '(body|query)'")


class ErrorDetail(BaseModel):
    """What went wrong, and the parameter or key that caused it."""

    message: str
    type: str
    param: str | None
    code: str


class Error(BaseModel):
    """The body of every error response."""

    error: ErrorDetail


def admin_router() -> APIRouter:
    return APIRouter(
        prefix=PREFIX,
        route_class=AdminRoute,
        responses={"default": {"model": Error, "description": "An error"}},
        generate_unique_id_function=lambda route: route.name,
    )


class AdminRoute(APIRoute):
    """A route that needs a role, and that reads and writes JSON as the other routes do."""

    methods: set[str]

    def __init__(
        self, path: str, endpoint: Callable[..., Awaitable[BaseModel | Response]], **options: Any
    ) -> None:
        # FastAPI's encoder writes a Decimal as a string. Prices are exact JSON numbers here.
        @wraps(endpoint)
        async def encoded(**arguments: Any) -> Response:
            result = await endpoint(**arguments)
            if isinstance(result, Response):
                return result
            return reply(result.model_dump(exclude_unset=self.response_model_exclude_unset))

        self._types = get_type_hints(endpoint)
        super().__init__(path, encoded, **options)
        self.tags = [path.removeprefix(PREFIX).split("/")[1]]
        [method] = self.methods
        self.operation = operation(method, path.removeprefix(PREFIX))
        if method == "GET":
            self.methods.add("HEAD")

    def without_head(self) -> Self:
        """A copy for the OpenAPI document, which would list HEAD as an operation of its own."""
        route = copy(self)
        route.methods = self.methods - {"HEAD"}
        return route

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        # A dependency cannot do this, because FastAPI reads the body before it runs any.
        async def check_and_handle(request: Request) -> Response:
            operator = request.state.operator = await authorize(request, self.operation)
            query = {name: value for name, value in request.query_params.items() if value}
            if not all(value.isprintable() for value in (*query.values(), request.url.path)):
                raise RequestError(400, "invalid_request", "The URL holds a control character.")
            validated(self._types.get("query", Strict), query)
            body = {}
            if self.body_field:
                body = await json_body(request)
                await authorize(request, self.operation)  # a slow body may outlast its key
            try:
                response = await handle(_ParsedRequest(request, query, body))
            except RequestValidationError:
                validated(self._types["body"], body)  # raises it in the config file's wording
                raise
            return response if operator.role == "admin" else redacted(self.operation, response)

        return check_and_handle


class _ParsedRequest(Request):
    """Gives FastAPI the query without empty values, and the body as JSON whatever its type."""

    def __init__(self, request: Request, query: dict[str, str], body: Json) -> None:
        scope = {**request.scope, "query_string": urlencode(query).encode()}
        MutableHeaders(scope=scope)["content-type"] = "application/json"
        super().__init__(scope)
        self._parsed = body

    async def body(self) -> bytes:
        return codec.encode(self._parsed)

    async def json(self) -> Json:
        return self._parsed
