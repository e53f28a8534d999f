"""Client routes that the operator can call as any user, to see what that user would get.

The client route reads the body and writes the response, so the models here only describe them.
"""

from typing import Annotated, Any

from fastapi import Query
from pydantic import BaseModel, Field
from starlette.responses import Response

from catalog.schema import Strict, Tier
from gateway.accounts.principal import on_behalf_of
from gateway.admin.context import Admin, find
from gateway.admin.requests import Candidate
from gateway.admin.router import admin_router
from gateway.api.app import EndpointResponse
from gateway.api.endpoints import ENDPOINTS

router = admin_router()


class ActingQuery(Strict):
    """The user to act as. With none, no plan applies."""

    user: str | None = None


class ChatRequest(BaseModel, extra="allow"):
    """An OpenAI chat completion request."""

    model: str | None = None
    messages: list[dict[str, Any]]


class ChatCompletion(BaseModel, extra="allow"):
    """An OpenAI chat completion."""

    id: str
    model: str
    choices: list[dict[str, Any]]
    usage: dict[str, Any] | None = None


class RejectedModel(BaseModel):
    """A model that routing did not choose, and why."""

    model: str
    why: str


class RouteExplanation(BaseModel):
    """The model that a request would get, and why."""

    model: str | None = Field(description="null if a rule gives a fixed reply")
    task: str
    tier: Tier | None
    confidence: float
    difficulty: float
    need: float
    reason: str
    candidates: list[Candidate]
    rejected: list[RejectedModel]
    downgraded_from: str | None = None


class TokenCount(BaseModel):
    """The size of a prompt, for the model that it would get."""

    model: str
    input_tokens: int
    messages: list[int] = Field(description="The tokens of each message")
    context_window: int | None
    context_used: float | None
    estimated: bool


class Compaction(BaseModel):
    """A conversation after compaction."""

    messages: list[dict[str, Any]]
    tokens_before: int
    tokens_after: int
    shortened: int
    summarised: int


def _add_route(path: str, response: type[BaseModel], *, streams: bool = False) -> None:
    body = {"application/json": {"schema": ChatRequest.model_json_schema()}}
    events = {"text/event-stream": {"schema": {"type": "string"}}}

    @router.post(
        path,
        name=f"{path[1:].replace('/', '_')}_as_user",
        summary=f"/v1{path}, as a user",
        response_model=response,
        responses={200: {"content": events}} if streams else None,
        openapi_extra={"requestBody": {"required": True, "content": body}},
    )
    async def act(admin: Admin, query: Annotated[ActingQuery, Query()]) -> Response:
        if query.user:
            find(admin.snapshot.entries, "users", query.user)
        return EndpointResponse(
            ENDPOINTS[f"/v1{path}"], on_behalf_of(admin.snapshot, query.user).enabled()
        )


_add_route("/chat/completions", ChatCompletion, streams=True)
_add_route("/route", RouteExplanation)
_add_route("/count_tokens", TokenCount)
_add_route("/compact", Compaction)
