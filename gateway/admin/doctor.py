"""The doctor's checks of one model, run inside the gateway.

As with the command, a temporary user pays, whose block limit is the budget.
"""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from decimal import Decimal
from typing import Annotated, Any

import httpx
from fastapi import Query
from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from catalog.schema import Strict
from gateway.admin.context import Admin, find
from gateway.admin.providers import test_provider
from gateway.admin.rehearsal import WriteQuery
from gateway.admin.router import admin_router
from gateway.admin.trials import trial
from gateway.admin.usage import Row
from gateway.admin.versions import version_of
from gateway.api.app import in_front_of
from gateway.config.entries import Entry, new_entry
from gateway.config.views import show
from gateway.core import codec
from gateway.core.conversation import Json
from gateway.doctor import findings
from gateway.doctor.examination import Examination, Status
from gateway.doctor.replies import Reply, read_reply
from gateway.doctor.setups import Setup, as_patch, setups_of
from gateway.store.selection import Selection

MAX_WAIT_SECONDS = 10  # for a busy provider; the operator's request is held open meanwhile
MAX_ROWS = 100_000  # more than 101 deployments' checks and remedies can make

router = admin_router()


class DoctorRequest(Strict):
    """What the checks may spend."""

    budget_usd: Annotated[Decimal, Field(gt=0, le=1_000, decimal_places=9)] = Decimal(1)


class CheckResult(BaseModel):
    """How one check went."""

    check: str
    status: Status
    detail: str
    warnings: dict[str, str]
    change: dict[str, Any] = Field(description="New values, by dotted key")
    verified: bool = Field(description="The check passed with the change")
    request_ids: list[str]
    cost_usd: str


class Fix(BaseModel):
    """The changes to one entry."""

    kind: str
    name: str
    origin: str
    version: str = Field(description="The `ETag` of the entry that was checked")
    patch: dict[str, Any]
    toml: str
    command: str | None


class Examined(BaseModel):
    """The findings for one deployment."""

    model: str
    provider: str
    upstream: str
    skipped: str | None
    fixes: list[Fix]
    cost_usd: str
    checks: list[CheckResult]


class DoctorReport(BaseModel):
    """What the checks found. A dry run has only the likely cost."""

    likely_cost_usd: str
    models: list[Examined] = []
    failed: int = 0
    stopped: str | None = Field(None, description="`budget`, or `unreachable` for a store")
    spent_usd: str = "0"
    unbilled_usd: str = Field("0", description="What failed calls may have cost besides")
    billed_to: str | None = None


class _Stopped(Exception):
    """Ends the examinations. Its argument is the cause."""


@router.post("/models/{name:path}/doctor", summary="Check a model with live calls")
async def examine_model(
    request: Request,
    admin: Admin,
    name: str,
    query: Annotated[WriteQuery, Query()],
    body: DoctorRequest,
) -> DoctorReport:
    snapshot = admin.snapshot
    entries = admin.with_discovered(snapshot.entries)
    providers = {key: show(entry, snapshot) for key, entry in entries["providers"].items()}
    setups = setups_of(show(find(entries, "models", name), snapshot), providers)
    likely = findings.plan(setups, body.budget_usd)["likely_cost_usd"][name]
    if query.dry_run:
        return DoctorReport.model_validate({"likely_cost_usd": likely})

    async with _payer(admin, body.budget_usd) as user:
        gateway, stopped = _InProcess(request, admin, user), None
        examinations = [Examination(setup, gateway) for setup in setups]
        try:
            for examination in examinations:
                await examination.run(lambda: None)
        except _Stopped as stop:
            stopped = stop.args[0]
        rows = await admin.services.ledger.rows(Selection(user=user), 0, MAX_ROWS)
    found = findings.findings(examinations, [dict(Row.of(row)) for row in rows], user, stopped)
    for fix in (fix for model in found["models"] for fix in model["fixes"]):
        fix["version"] = version_of(entries[fix["kind"]][fix["name"]])
    return DoctorReport(likely_cost_usd=likely, **found)


@asynccontextmanager
async def _payer(admin: Admin, budget: Decimal) -> AsyncIterator[str]:
    name = f"doctor-{time.strftime('%Y%m%d', time.gmtime())}-{secrets.token_hex(4)}"
    plan = new_entry("plans", name, {"limits": [{"window": "total", "usd": budget}]})
    await admin.change(lambda _: [plan, new_entry("users", name, {"plan": name})])
    try:
        yield name
    finally:
        removals = [Entry("users", name, None), Entry("plans", name, None)]
        await asyncio.shield(admin.change(lambda _: removals))


class _InProcess:
    """Sends an examination's calls through the gateway's own pipeline, with no socket."""

    def __init__(self, request: Request, admin: Admin, user: str) -> None:
        self._app, self._admin, self._user = request.app, admin, user
        self._listings: dict[str, Json] = {}

    async def send(self, setup: Setup, body: Json) -> Reply:
        reply = await self._send_once(setup, body)
        if reply.retry_after:
            await asyncio.sleep(min(reply.retry_after, MAX_WAIT_SECONDS))
            reply = await self._send_once(setup, body)
            reply.was_retried = True
        if reply.error and reply.error.get("code") == "gateway_unavailable":  # no model's fault
            raise _Stopped("unreachable")
        return reply

    async def listing(self, provider: str) -> Json:
        if provider not in self._listings:
            self._listings[provider] = (await test_provider(self._admin, provider)).model_dump()
        return self._listings[provider]

    async def _send_once(self, setup: Setup, body: Json) -> Reply:
        patch = as_patch(setup.change)
        answer = trial(self._admin, setup.model.name, self._user, patch, setup.deployment)

        async def serve(scope: Scope, receive: Receive, send: Send) -> None:
            await answer({**scope, "app": self._app}, receive, send)

        transport = httpx.ASGITransport(in_front_of(serve, self._admin.services))
        headers = {"content-type": "application/json", "cache-control": "no-cache, no-store"}
        sent = httpx.Request("POST", "http://doctor/", headers=headers, content=codec.encode(body))
        response = await transport.handle_async_request(sent)
        await response.aread()
        reply = read_reply(response)
        # Providers' own limits reach us as 5xx, so a 429 is always about the budget.
        if reply.status == 429 or (reply.finish == "length" and reply.is_capped_by_limit):
            raise _Stopped("budget")
        return reply
