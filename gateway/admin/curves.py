"""A route's quality against its cost, at each step of its dial."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Annotated, Literal

from fastapi import Query
from msgspec import structs
from pydantic import BaseModel, Field

from catalog.schema import Strict
from gateway.accounts.principal import on_behalf_of
from gateway.admin.context import Admin
from gateway.admin.fits import AllHealthy, fittable
from gateway.admin.router import admin_router
from gateway.config.fits import CurvePoint, Curves
from gateway.config.routes import Route
from gateway.config.snapshot import Snapshot
from gateway.core.conversation import Message, Prompt, Text
from gateway.routing.choice import DEFAULT_DIAL
from gateway.routing.classifier import Classifier
from gateway.routing.decision import RouteRequest
from gateway.routing.explanation import predicted_candidates
from gateway.routing.fit.training import DIALS
from gateway.routing.query import RoutingState
from gateway.routing.router import route as decide

# From easy to hard, for a route that has not been measured on the operator's own prompts.
EXAMPLES = (
    "What is the capital of Portugal?",
    "Translate into Spanish: the parcel left our warehouse this morning.",
    "Summarize this: sales rose in March, fell in April, and two people joined the team.",
    "Write a short, friendly reply that declines a meeting.",
    "Explain how a heat pump works, and when it beats a gas boiler.",
    "Write a Python function that removes duplicates from a list and keeps the order.",
    "Compare three ways to price a subscription, and recommend one for a small company.",
    "Write a SQL query for each customer's second largest order, with ties handled.",
    "Can my landlord keep the deposit if I end a fixed lease two months early?",
    "Find the race condition in a lock-free queue that loses items under load, and fix it.",
    "Prove that every bounded monotone sequence of real numbers converges.",
    "Design a payment ledger that stays consistent across three regions when one fails.",
)

router = admin_router()


class CurveQuery(Strict):
    """What to predict for."""

    prompt: str | None = Field(
        None, max_length=2_000, description="By default, those of the fit, or else a dozen examples"
    )


class Step(CurvePoint):
    """The means for a prompt at one setting of the dial."""

    dial: float
    models: dict[str, float] = Field(
        {}, description="Each one's share of the prompts, if predicted"
    )


class RouteCurve(BaseModel):
    """What each setting of a route's `quality` gives and costs. Its rules are left out."""

    route: str
    quality: float = Field(description="Where the dial stands, for plans that set none")
    source: Literal["measured", "predicted"]
    prompts: int
    steps: list[Step]
    unfitted: list[Step] | None = Field(description="If measured, the same without the fit")
    models: dict[str, CurvePoint] = Field(description="Each model alone")


@router.get("/fits/{route}/curve", summary="A route's quality against cost, fitted or not")
async def get_curve(admin: Admin, route: str, query: Annotated[CurveQuery, Query()]) -> RouteCurve:
    snapshot, prompt = admin.snapshot, (query.prompt or "").strip()
    target, fit = fittable(snapshot, route), snapshot.fits.get(route)
    dial = DEFAULT_DIAL if target.spec.quality is None else target.spec.quality
    if fit and fit.spec.curves and not prompt:
        return _measured(route, dial, fit.spec.prompts, fit.spec.curves)
    texts = [prompt] if prompt else EXAMPLES
    classifier = admin.services.classifier
    steps, models = await asyncio.to_thread(_predicted, snapshot, classifier, target, texts)
    return RouteCurve(
        route=route,
        quality=dial,
        source="predicted",
        prompts=len(texts),
        steps=steps,
        unfitted=None,
        models=models,
    )


def _measured(route: str, dial: float, prompts: int, curves: Curves) -> RouteCurve:
    fitted, unfitted = (
        [Step(dial=at, **dict(point)) for at, point in zip(DIALS, points, strict=True)]
        for points in (curves.fitted, curves.unfitted)
    )
    return RouteCurve(
        route=route,
        quality=dial,
        source="measured",
        prompts=prompts,
        steps=fitted,
        unfitted=unfitted,
        models=curves.models,
    )


def _predicted(
    snapshot: Snapshot, classifier: Classifier, route: Route, texts: Sequence[str]
) -> tuple[list[Step], dict[str, CurvePoint]]:
    """By the router itself, with every model healthy, at the providers' prices."""
    access, now = on_behalf_of(snapshot, None).access, time.time()
    steps, alone = [], defaultdict[str, dict[str, CurvePoint]](dict)
    for dial in DIALS:
        spec = route.spec.model_copy(update={"quality": dial, "rules": [], "explore": 0})
        turned = snapshot.unfitted(structs.replace(route, spec=spec))
        turned.fits = snapshot.fits
        state, chosen = RoutingState(access, turned, AllHealthy(), now, route.name), []
        for text in texts:
            model, points = _points(state, classifier, text)
            chosen.append((model, points[model]))
            for name, point in points.items():
                alone[name][text] = point
        counts = Counter(model for model, _ in chosen)
        shares = {model: count / len(texts) for model, count in counts.most_common()}
        steps.append(Step(dial=dial, models=shares, **dict(_mean([each for _, each in chosen]))))
    whole = (name for name, points in alone.items() if len(points) == len(texts))
    return steps, {name: _mean(list(alone[name].values())) for name in whole}


def _points(
    state: RoutingState, classifier: Classifier, text: str
) -> tuple[str, dict[str, CurvePoint]]:
    """The model that is chosen, and what is predicted of each."""
    messages = [Message("user", [Text(text)])]
    prompt = Prompt(dialect="chat", body={}, model=state.requested, messages=messages)
    decision = decide(RouteRequest(state, prompt, classifier, size_only=True))
    if decision.refusal:
        raise decision.refusal
    return decision.candidates.model.name, {
        each.model: CurvePoint(quality=each.quality, cost_usd=float(each.cost_usd))
        for each in predicted_candidates(decision)
    }


def _mean(points: list[CurvePoint]) -> CurvePoint:
    return CurvePoint(
        quality=fmean(each.quality for each in points),
        cost_usd=fmean(each.cost_usd for each in points),
    )
