"""What a fit predicted of an answer, kept until its client may have scored it."""

import msgspec
from msgspec import Struct

from gateway.core.warnings import Warnings
from gateway.handler.answer import Answer
from gateway.handler.context import RequestContext
from gateway.handler.services import Services
from gateway.routing.fit.features import opening_of, request_text
from gateway.routing.fit.feedback import kind_of

PREDICTION_SECONDS = 86_400


class Prediction(Struct, frozen=True):
    """All of a feedback record but the score."""

    user: str  # an account id, as is the tenant
    tenant: str
    fit: str
    model: str
    kind: str
    opening: int
    predicted: float  # by the fit alone, without feedback


async def remember_prediction(context: RequestContext, answer: Answer) -> Answer:
    decision, principal = context.decisions[-1], context.principal
    intent = decision.query.intent
    if not (intent and (fit := intent.fit) and answer.attempt):
        return answer
    if not fit.measured(model := answer.attempt.candidates.model):
        return answer
    text, predicted = request_text(decision.request.prompt.messages), intent.before_feedback
    prediction = Prediction(
        principal.account_id,
        principal.tenant_id,
        fit.id,
        model.name,
        kind_of(decision.task, predicted),
        opening_of(text),
        predicted[fit.names.index(model.name)],
    )
    # An eviction changes nothing of this request. Feedback that comes too late is told of it.
    await context.services.predictions.put(
        context.id,
        msgspec.msgpack.encode(prediction),
        PREDICTION_SECONDS,
        principal.consumer,
        Warnings(),
    )
    return answer


async def recall_prediction(services: Services, request_id: str) -> Prediction | None:
    stored = await services.predictions.get(request_id)
    return msgspec.msgpack.decode(stored, type=Prediction) if stored else None
