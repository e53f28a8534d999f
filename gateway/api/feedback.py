"""`/v1/feedback`: a client's score for an answer, which refines a fitted route."""

import time
from functools import partial
from typing import Annotated

from msgspec import structs
from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from catalog.schema import Strict
from gateway.accounts.principal import Principal
from gateway.api.me import principal_of
from gateway.api.replies import json_body, reply, services_of
from gateway.config.problems import validated
from gateway.core.errors import RequestError, quoted
from gateway.handler.services import Services
from gateway.pipeline.predictions import recall_prediction
from gateway.store.tables import FeedbackRecord


class Feedback(Strict):
    """A score for one request."""

    request_id: Annotated[str, Field(pattern=r"^[!-~]{1,128}$")]
    score: Annotated[float, Field(ge=0, le=1, strict=True)]


async def post_feedback(request: Request) -> Response:
    services, principal = services_of(request), await principal_of(request)
    given = validated(Feedback, await json_body(request, *principal.consumer))
    why_unused = await _record(services, principal, given)
    return reply(given.model_dump() | {"applied": not why_unused, "reason": why_unused})


async def _record(services: Services, principal: Principal, given: Feedback) -> str | None:
    """Gives the reason if the score changes nothing. A service may score for its end users."""
    request_id, account, consumer = given.request_id, principal.account_id, principal.consumer
    known = await recall_prediction(services, request_id)
    is_owner = partial(services.ledger.has_request, request_id, account)  # one who has a parent
    if known and (account in (known.user, known.tenant) or await is_owner()):
        if not await _exists(services, known.user):  # or a score would store the name again
            return "the user who sent this request has been deleted"
        if all(fit.id != known.fit for fit in services.config_store.snapshot.fits.values()):
            return "the fit that routed this request is no longer in force"
        record = FeedbackRecord(
            request_id=request_id,
            created_at=int(time.time()),
            score=given.score,
            **structs.asdict(known),
        )
        await services.feedback.put(record, consumer)
        return None
    if await services.feedback.rescore(request_id, account, given.score, consumer):
        return None
    if await services.ledger.has_request(request_id, account):
        return "no fit routed this request, or its prediction is no longer kept"
    message = f"No model has answered a request {quoted(request_id)} of yours."
    raise RequestError(404, "not_found", message, param="request_id")


async def _exists(services: Services, account: str) -> bool:
    store = services.config_store
    if store.shared and not store.snapshot.account(account):  # another node may have created them
        await store.refresh()
    return store.snapshot.account(account) is not None


ROUTES = [Route("/v1/feedback", post_feedback, methods=["POST"])]
