"""What each training row teaches, and how much it counts."""

from collections import Counter
from collections.abc import Sequence
from math import sqrt

import numpy as np

from gateway.core.tasks import TASKS
from gateway.routing.classifier import need
from gateway.routing.classifier.labelled import Labelled, Outcome
from gateway.routing.classifier.training import corpus
from gateway.routing.classifier.training.fitting import Floats, Labels

# Past this many, a source's rows of one task share their sample weight. Rows that adjust a base
# count for more, because they are like the traffic to come.
GROUP_ROWS, ADJUSTING_GROUP_ROWS = 50, 150
_OWN_SAMPLE_WEIGHT = 2.0
# For each level of need: the chance of needing a strong model that it is taken for, and its weight.
_NEED_TARGETS = {"light": (0.0, 1.0), "middling": (0.45, 1.0), "strong": (1.0, 2.5)}
_BY_SOURCE_WEIGHT = 0.5  # of a need that is only its source's


def labels(rows: Sequence[Labelled]) -> Labels:
    return np.array([TASKS.index(row.task) for row in rows])


def sample_weights(rows: Sequence[Labelled], group_rows: int) -> Floats:
    """Sample weights that keep a large source, which has one style, from outweighing small ones."""
    groups = [(row.source, row.task, corpus.language(row.text)) for row in rows]
    sizes = Counter(groups)
    shares = [
        _OWN_SAMPLE_WEIGHT
        if group[0].startswith(corpus.SOURCE)
        else min(1, group_rows / sizes[group])
        for group in groups
    ]
    return np.array(shares, dtype=np.float32)


def need_targets(
    rows: Sequence[Labelled], weights: Floats, outcomes: Sequence[Outcome], by_source: bool
) -> tuple[list[Labelled | Outcome], Floats, Floats]:
    """The rows whose need is known, with the target and the sample weight of each."""
    known: list[Labelled | Outcome] = [*outcomes]
    pairs = [_NEED_TARGETS["light" if outcome.weak else "strong"] for outcome in outcomes]
    for row, share in zip(rows, (weights * _need_balance(rows)).tolist(), strict=True):
        if level := row.need or (corpus.SOURCE_NEEDS.get(row.source) if by_source else None):
            target, weight = _NEED_TARGETS[level]
            known.append(row)
            pairs.append((target, weight * share * (1 if row.need else _BY_SOURCE_WEIGHT)))
    targets, shares = np.array(pairs, dtype=np.float32).T
    return known, targets, shares


def _need_balance(rows: Sequence[Labelled]) -> Floats:
    """Factors that give our own Chinese prompts the English ones' odds of a strong need.

    Fewer strong ones were written in Chinese, and the language alone would be learnt as easy.
    """
    groups = [
        (corpus.language(row.text), need.KIND_OF[TASKS.index(row.task)], row.need)
        if row.source.startswith(corpus.SOURCE)
        else None
        for row in rows
    ]
    sizes = Counter(groups)
    factors: dict[object, float] = {}
    for kind in range(len(need.KINDS)):
        english, chinese = (
            (sizes[code, kind, "strong"] + 1) / (sizes[code, kind, "light"] + 1)
            for code in ("en", "zh")
        )
        factors["zh", kind, "strong"] = sqrt(english / chinese)
        factors["zh", kind, "light"] = sqrt(chinese / english)
    return np.array([factors.get(group, 1) for group in groups], dtype=np.float32)
