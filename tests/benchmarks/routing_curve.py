"""How much quality a measure of difficulty buys for each prompt sent to the strong model."""

from collections.abc import Sequence
from itertools import groupby

from gateway.routing.classifier.labelled import Outcome


def quality_curve(outcomes: Sequence[Outcome], difficulties: Sequence[float]) -> list[float]:
    """Accuracy when the hardest 0, 1, 2, … prompts go to the strong model and the rest do not."""
    ranked = sorted(zip(difficulties, outcomes, strict=True), key=lambda pair: -pair[0])
    curve = [sum(outcome.weak for outcome in outcomes) / len(outcomes)]
    for _, group in groupby(ranked, key=lambda pair: pair[0]):
        # Tied prompts share their gain, so that the order of the file earns nothing.
        gains = [outcome.strong - outcome.weak for _, outcome in group]
        step = sum(gains) / len(gains) / len(outcomes)
        for _ in gains:
            curve.append(curve[-1] + step)
    return curve


def apgr(curve: Sequence[float]) -> float:
    """The average share of the gap from weak to strong that is recovered. Chance gives 0.5."""
    area = (sum(curve) - (curve[0] + curve[-1]) / 2) / (len(curve) - 1)
    return (area - curve[0]) / (curve[-1] - curve[0])
