"""Now and then trying another model than the choice, so that feedback reaches it too."""

from random import Random

from msgspec import structs

from gateway.core.warnings import WarningCode
from gateway.routing.decision import RouteDecision
from gateway.routing.intent import LIGHT

MAX_LOSS = 0.15  # of predicted quality
MAX_COST_RATIO = 4


def explored(decision: RouteDecision) -> RouteDecision:
    """Only a conversation's first turn, and only where nothing has sent the request up."""
    route, candidates = decision.route, decision.candidates
    ranking, intent = candidates.ranking, candidates.ranking.intent
    if not (route and route.spec.explore and intent and intent.fit):
        return decision
    chance = Random(decision.request.seed)
    if chance.random() >= route.spec.explore or intent.least_rank > LIGHT:
        return decision
    if any(message.role == "assistant" for message in decision.prompt.messages):
        return decision
    chosen = ranking.option_of(candidates.model)
    others = [
        each.model
        for each in ranking.options()
        if each is not chosen
        and each.is_measured
        and each.quality >= chosen.quality - MAX_LOSS
        and each.cost <= chosen.cost * MAX_COST_RATIO
    ]
    chance.shuffle(others)
    model = next(filter(ranking.is_ready, ranking.deployments(others)), None)
    if model is None:
        return decision
    detail = f"in place of {candidates.model.name}"
    candidates = structs.replace(candidates, model=model, reason=f"exploring, {detail}")
    return structs.replace(decision, candidates=candidates).with_warning(
        WarningCode.EXPLORED, detail
    )
