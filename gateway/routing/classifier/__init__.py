"""A linear classifier that names the task of a text and estimates its need and difficulty.

It reads only its weights and labelled files, and may import `core` and `config.files`.

All of a feature's weights sit side by side in one Python integer, 32 bits each. Adding two such
integers adds every lane at once, so `sum` does the work of a matrix product without numpy.
"""

import struct
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from copy import copy
from itertools import compress
from math import exp
from operator import itemgetter, mul
from pathlib import Path

from msgspec import Struct

from gateway.core.tasks import HEAVY_TASKS, TASKS, Task
from gateway.routing.classifier import difficulty, need, signs
from gateway.routing.classifier.features import UNIT, Features, Lexicon, extract_features
from gateway.routing.classifier.languages import Languages
from gateway.routing.classifier.opinions import SHARE, Opinion
from gateway.routing.classifier.weights import (
    DIFFICULTY_LANE,
    DIFFICULTY_RESOLUTION,
    LANES,
    RESOLUTION,
    SHIPPED,
    Weights,
)
from gateway.routing.classifier.word_list import WordList

# What need adds to the expected gain. Outcomes are all exam questions, and say nothing of stakes.
_NEED_GAIN = 0.25
# A picture in place of an answer is useless, so a less likely one gives way to the next task.
_SURE_OF_PICTURE = 0.6
_PICTURE = TASKS.index("image_generation")

_STORED = struct.Struct(f"<{LANES}h")
_WIDE = struct.Struct(f"<{LANES}i")
_SIGNS = int.from_bytes(b"\0\0\0\x80" * LANES, "little")
_MASK = (1 << 32 * LANES) - 1
# A bit above the lanes keeps every row positive, since integers of one sign add faster.
_POSITIVE = _MASK + 1
_PER_GAIN = 1 / (UNIT * DIFFICULTY_RESOLUTION)
_PER_NEED = 1 / (UNIT * RESOLUTION)
_HEAVY = [task in HEAVY_TASKS for task in TASKS]
_FOR_EACH_TASK = itemgetter(*need.KIND_OF)


class Prediction(Struct, gc=False):
    """The classifier's result for one text."""

    task: Task
    confidence: float
    heavy: float  # the probability that the task is any of the heavy ones
    wording: int  # the share of its difficulty that its words give
    features: Features
    need: float
    readable: bool  # whether the weights know its language
    unaided: "Prediction | None" = None  # as it was before the encoder's opinion, if it had one


class Classifier:
    """Predicts the task, need and difficulty of a text from trained weights."""

    def __init__(self, weights: Weights) -> None:
        self._lexicon = Lexicon(weights.cues, signs.WATCHED, weights.multilingual)
        self._need_terms = [*enumerate(weights.need_terms, DIFFICULTY_LANE + 1)]
        self._measure_gains, self._problem_gains = weights.measure_gains, weights.problem_gains
        self._quantiles = weights.quantiles
        self._per_logit = 1 / (UNIT * RESOLUTION * weights.temperature)
        # Flipping each sign bit and subtracting it turns two's complement into a plain sum.
        rows = [
            (int.from_bytes(_WIDE.pack(*row), "little") ^ _SIGNS) - _SIGNS + _POSITIVE
            for row in _STORED.iter_unpack(weights.rows)
        ]
        self._table = dict(zip(weights.features, rows, strict=False))
        groups = zip(weights.groups, rows[len(weights.features) :], strict=True)
        self._words = WordList(groups, self._table)
        self._languages = Languages(weights, self._lexicon, self._table)
        self._opinions: Mapping[str, Opinion] = {}

    @classmethod
    def load(cls, path: Path | None = None) -> "Classifier":
        """The shipped weights, or an operator's. A bad file raises ValueError."""
        return cls(Weights.load(path or SHIPPED))

    def with_opinions(self, opinions: Mapping[str, Opinion]) -> "Classifier":
        """A classifier that mixes in the encoder's opinion of each of these texts."""
        informed = copy(self)
        informed._opinions = opinions
        return informed

    @property
    def has_opinions(self) -> bool:
        return bool(self._opinions)

    def features(self, text: str) -> Features:
        """For the fixed rules, which need no prediction."""
        return extract_features(text, self._lexicon)

    def predict(self, text: str) -> Prediction:
        features = extract_features(text, self._lexicon)
        if not features.window.isascii():
            self._words.add_scripts_of(features.window)
        weight_of = self._table.get
        total = _SIGNS
        for names, scale in features.blocks:
            total += scale * sum(filter(None, map(weight_of, names)))
        lanes = _WIDE.unpack(((total & _MASK) ^ _SIGNS).to_bytes(_WIDE.size, "little"))
        scores, wording = lanes[:DIFFICULTY_LANE], lanes[DIFFICULTY_LANE]
        length, excess = need.measures(features)
        by_kind = [
            lanes[lane] * _PER_NEED + constant + length * per_length + excess * per_excess
            for lane, (constant, per_length, per_excess) in self._need_terms
        ]
        own = self._prediction(features, wording, scores, by_kind)
        if not (self._opinions and (opinion := self._opinions.get(text))):
            return own
        mixed = _mixed(scores, [logit / self._per_logit for logit in opinion[: len(TASKS)]])
        by_kind = _mixed(by_kind, opinion[len(TASKS) :])
        return self._prediction(features, wording, mixed, by_kind, own)

    def _prediction(
        self,
        features: Features,
        wording: int,
        scores: Sequence[float],
        by_kind: list[float],
        unaided: Prediction | None = None,
    ) -> Prediction:
        best, per_logit = max(scores), self._per_logit
        odds = [exp((score - best) * per_logit) for score in scores]
        whole, at = sum(odds), scores.index(best)
        # The encoder's confidence says nothing of whether the weights know the language.
        readable = unaided.readable if unaided else self._languages.can_read(features, 1 / whole)
        if at == _PICTURE and (not readable or 1 / whole < _SURE_OF_PICTURE):
            at = max((each for each in range(len(TASKS)) if each != at), key=scores.__getitem__)
        score = sum(map(mul, odds, _FOR_EACH_TASK(by_kind))) / whole
        return Prediction(
            TASKS[at],
            odds[at] / whole,
            sum(compress(odds, _HEAVY)) / whole,
            wording,
            features,
            need.from_score(score) if readable else need.UNKNOWN,
            readable,
            unaided,
        )

    def gain(self, prediction: Prediction) -> float:
        """Raw difficulty: roughly, what a strong model adds to the chance of being right."""
        features, by_problem = prediction.features, self._problem_gains
        if (
            prediction.task == "math"
            and by_problem
            and (problem := difficulty.word_problem(features))
        ):
            return float(sum(map(mul, by_problem, (1.0, *problem))))
        (size, numbers), (per_size, per_number) = difficulty.measures(features), self._measure_gains
        gain = prediction.wording * _PER_GAIN + size * per_size + numbers * per_number
        return gain + _NEED_GAIN * prediction.need

    def difficulty(self, prediction: Prediction) -> float:
        """The share of mixed prompts that look easier than this one."""
        raw, knots = self.gain(prediction), self._quantiles
        above = bisect_right(knots, raw)
        if above in (0, len(knots)):
            return float(above > 0)
        within = (raw - knots[above - 1]) / (knots[above] - knots[above - 1])
        return (above - 1 + within) / (len(knots) - 1)


def _mixed(ours: Sequence[float], encoders: Sequence[float]) -> list[float]:
    return [own + SHARE * (other - own) for own, other in zip(ours, encoders, strict=True)]
