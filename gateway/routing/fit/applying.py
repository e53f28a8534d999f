"""A route's fit and its feedback, in place of the models' scores."""

from collections.abc import Mapping

from msgspec import structs

from gateway.config.fits import Fit
from gateway.config.routes import Route
from gateway.core.conversation import Prompt
from gateway.routing.choice import DEFAULT_DIAL
from gateway.routing.classification import STRONG_NEED, Classification
from gateway.routing.classifier.signs import DESTRUCTIVE
from gateway.routing.fit.features import features_of, opening_of, request_text
from gateway.routing.fit.feedback import Shifts, kind_of, shifted
from gateway.routing.fit.predicting import predict_with_strength, spread
from gateway.routing.intent import LIGHT, STANDARD, Intent

_FAMILIAR = 0.5  # of a fit's full strength


def with_fit(
    intent: Intent,
    found: Classification,
    prompt: Prompt,
    route: Route,
    fit: Fit,
    feedback: Mapping[str, Shifts],
) -> Intent:
    """What the route's table decides stays as it is."""
    if intent.task in route.spec.tasks:
        return intent
    text = request_text(prompt.messages)
    predicted, strength = predict_with_strength(fit, features_of(text))
    qualities = dict(zip(fit.names, predicted, strict=True))
    if shifts := feedback.get(fit.id):
        qualities = shifted(qualities, shifts, kind_of(intent.task, predicted), opening_of(text))
    reason, least_rank = f"task {intent.task}, at quality {intent.dial:g}", LIGHT
    # The classifier's doubts are no reason to overrule scores of prompts like this one.
    if found.escalation_reason == DESTRUCTIVE:
        reason, least_rank = f"{reason}, sent up for {DESTRUCTIVE}", STANDARD
    elif strength < _FAMILIAR:
        reason += ", unlike the fitted prompts"
        if intent.dial >= DEFAULT_DIAL and (intent.need > STRONG_NEED or found.escalation_reason):
            reason, least_rank = f"{reason}, so not light", STANDARD
    return structs.replace(
        intent,
        reason=reason,
        dial=spread(fit.spec.dials, intent.dial),
        least_rank=least_rank,
        measured=qualities,
        fit=fit,
        before_feedback=predicted,
    )
