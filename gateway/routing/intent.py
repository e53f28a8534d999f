"""What a request asks of a model. What an operator or a client has named comes first."""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from catalog.schema import TIERS
from gateway.config.fits import Fit
from gateway.config.plans import Plan
from gateway.config.routes import Route
from gateway.core.conversation import Message, Prompt
from gateway.core.tasks import HEAVY_TASKS, Task
from gateway.routing.choice import DEFAULT_DIAL
from gateway.routing.classification import MIDDLING_NEED, STRONG_NEED, Classification
from gateway.routing.classifier import Classifier, signs

LIGHT, STANDARD, FLAGSHIP = range(len(TIERS))
NamedBy = Literal["header", "rule", "judge"]

UNSURE_BELOW = 0.6
ENDS = 16_000  # characters that are searched at each end of a message
RECENT = 8  # messages searched for a reason to keep a heavy task off the light tier


# A task that is named stands for its tier, whatever the prompt seems to need.
_NAMED_LIGHT_NEED, _NAMED_HEAVY_NEED = MIDDLING_NEED - 0.05, STRONG_NEED + 0.05


class Intent(Struct, frozen=True):
    """What a request should get, and why."""

    reason: str
    task: Task
    need: float
    dial: float = DEFAULT_DIAL
    rank: int | None = None  # of a tier that the route's table names; then scores do not decide
    model: str | None = None  # one that the table names
    least_rank: int = LIGHT
    better_than: float = -1  # the quality of a model that is in a loop
    thinks_from: int = LIGHT  # thinking is switched off in the tiers below this one
    measured: Mapping[str, float] | None = None  # a fit's qualities by model, in place of scores
    fit: Fit | None = None  # which gave those, and has the lengths of its models' answers
    before_feedback: Sequence[float] = ()  # the fit's own qualities, in the order of its names


def heavy_escalation_reason(
    classification: Classification, messages: list[Message], classifier: Classifier
) -> str | None:
    """The checks that `classify` skips for a heavy task, for when a setting may send it lower."""
    recent = messages[-RECENT:]
    if any(signs.destructive_tool(call.name) for message in recent for call in message.calls):
        return signs.DESTRUCTIVE
    asked = [message for message in messages if message.role == "user"][-RECENT // 2 :]
    texts = [both_ends(message.text) for message in asked]
    # Doubt must not lift an easy request on just those routes that have a setting.
    is_easy = classification.need < MIDDLING_NEED
    if is_easy and not signs.may_be_destructive("\n".join(texts)):
        return None
    read = {each.features.text: each.features for each in classification.predictions}
    found = [signs.warning(read.get(text) or classifier.features(text)) for text in texts]
    if signs.DESTRUCTIVE in found:
        return signs.DESTRUCTIVE
    if is_easy:
        return None
    unsure = "low confidence" if classification.confidence < UNSURE_BELOW else None
    return next(filter(None, found), unsure)


def both_ends(text: str) -> str:
    return f"{text[:ENDS]}\n{text[-ENDS:]}" if len(text) > 2 * ENDS else text


def dial(route: Route, plan: Plan) -> float:
    quality = route.spec.quality if route.spec.quality is not None else plan.spec.quality
    return DEFAULT_DIAL if quality is None else quality


def need_of(classification: Classification, named_by: NamedBy | None) -> float:
    need = classification.need
    if named_by is None:
        return need
    if classification.task in HEAVY_TASKS:
        return max(need, _NAMED_HEAVY_NEED)
    # A judge is asked only for the task, so it has not said that the stakes are low.
    return need if named_by == "judge" and need > STRONG_NEED else min(need, _NAMED_LIGHT_NEED)


def intent_of(classification: Classification, need: float, route: Route, plan: Plan) -> Intent:
    task, sent_up = classification.task, classification.escalation_reason
    least_rank, why_up = (STANDARD, f", sent up for {sent_up}") if sent_up else (LIGHT, "")
    if (named := route.spec.tasks.get(task)) is None:
        quality = dial(route, plan)
        at = "" if quality == DEFAULT_DIAL else f" at quality {quality:g}"
        # A heavy task is seldom a light model's anyway, unless its need or the dial says so.
        lifted = need < MIDDLING_NEED or quality < DEFAULT_DIAL or task not in HEAVY_TASKS
        reason = f"task {task}, need {need:.2f}{at}{why_up if lifted else ''}"
        return Intent(reason, task, need, quality, least_rank=least_rank)
    model = None if named in TIERS else next(m for m in route.models if m.name == named)
    rank = model.rank if model else TIERS.index(named)
    if rank < least_rank:
        return Intent(f"task {task}{why_up}", task, need, dial=0, least_rank=least_rank)
    reason = f"task {task}, by the route's table"
    return Intent(reason, task, need, rank=rank, model=model.name if model else None)


def thinks_from(classification: Classification, intent: Intent, prompt: Prompt) -> int:
    """The lowest rank of a model that is left to think under `auto`."""
    if prompt.effort is not None or prompt.in_tool_loop or intent.measured is not None:
        return LIGHT
    if classification.task in HEAVY_TASKS or classification.escalation_reason:
        return LIGHT
    if intent.rank is not None:
        return len(TIERS) if intent.rank == LIGHT else LIGHT
    if intent.need >= MIDDLING_NEED:
        return LIGHT
    return len(TIERS) if intent.dial <= DEFAULT_DIAL else STANDARD
