"""Request history: why each request got its model, what it cost, and what was captured of it."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from gateway.admin.endpoint import AdminCall, Endpoint, NumberedPage, page_of
from gateway.admin.usage import Row
from gateway.core.conversation import Json
from gateway.core.errors import RequestError, quoted
from gateway.core.records import Purpose, Status


class RequestQuery(NumberedPage):
    q: str | None = Field(
        None, max_length=200, description="In an id, user, model, error or reason"
    )
    user: str | None = None
    model: str | None = None
    status: Status | Literal["refused"] | None = None
    trace_id: str | None = None
    warning: str | None = None
    downgraded: bool | None = None
    captured: bool | None = None
    since: str | None = None
    until: str | None = None


class TracesQuery(NumberedPage):
    user: str | None = None


class Attempt(BaseModel):
    model: str
    provider: str
    purpose: Purpose
    outcome: str = Field(description="A status, or the kind of failure")
    start_ms: float = Field(description="After the request began")
    duration_ms: float
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: str = "0"
    error: str | None = None


class Request(BaseModel):
    request_id: str
    trace_id: str | None
    started_at: str
    path: str
    status: Status | Literal["refused"]
    http_status: int
    error: str | None
    user: str | None
    key_id: str | None
    plan: str | None
    requested_model: str | None
    model: str | None
    own_key: bool
    downgraded_from: str | None
    task: str | None
    reason: str | None
    stream: bool
    input_tokens: int
    output_tokens: int
    cost_usd: str
    duration_ms: float
    first_output_ms: float | None
    overhead_ms: float
    warnings: dict[str, str] = Field(description="Each code with its detail")
    attempts: list[Attempt]
    captured: bool


class ToolCall(BaseModel):
    id: str
    name: str
    arguments: str


class Answer(BaseModel):
    text: str
    reasoning: str
    tool_calls: list[ToolCall]
    finish_reason: str | None


class CapturedCall(BaseModel):
    step: int
    model: str
    provider: str
    purpose: Purpose
    outcome: str
    path: str
    request: str | None = Field(description="The body as it was sent; null if too large to keep")
    answer: Answer | None = Field(description="As the provider gave it; null if it gave none")


class Capture(BaseModel):
    path: str
    headers: dict[str, str] = Field(description="The client's x-tallygate-* headers")
    body: dict[str, Any] | None = Field(description="The client's; null if too large to keep")
    answer: Answer | None = Field(description="Of the last call that was made for the answer")
    calls: list[CapturedCall]


class RequestDetail(Request):
    ledger: list[Row]
    capture: Capture | None


class Trace(BaseModel):
    trace_id: str
    user: str
    started_at: str
    duration_ms: int
    steps: int
    models: list[str]
    input_tokens: int
    output_tokens: int
    cost_usd: str


async def list_nothing(call: AdminCall) -> Json:
    return page_of([], call.query.limit)


async def get_request(call: AdminCall) -> Json:
    raise RequestError(404, "not_found", f"The history has no request {quoted(call.name)}.")


async def erase_captures(call: AdminCall) -> Json:
    return {"erased": 0}


ENDPOINTS = [
    Endpoint(
        "GET", "/requests", "Newest first", list_nothing, RequestQuery, answer=Request, listed=True
    ),
    Endpoint("GET", "/requests/{name}", "One request in full", get_request, answer=RequestDetail),
    Endpoint("GET", "/traces", "Agent tasks", list_nothing, TracesQuery, answer=Trace, listed=True),
    Endpoint("DELETE", "/users/{name:path}/captures", "Erase a user's captures", erase_captures),
]
