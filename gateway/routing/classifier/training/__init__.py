"""Trains the classifier's weights.

It is the only package that needs numpy and scipy, and the server never imports it.
"""

import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import compress
from math import log

import numpy as np
from msgspec import structs

from gateway.core.tasks import HEAVY_TASKS, TASKS
from gateway.routing.classifier import Classifier, difficulty, need
from gateway.routing.classifier.features import Block, Features, Lexicon, extract_features
from gateway.routing.classifier.labelled import Labelled, Outcome
from gateway.routing.classifier.training import corpus, fitting, samples
from gateway.routing.classifier.training.fitting import Floats
from gateway.routing.classifier.training.words import Words, share_rows
from gateway.routing.classifier.weights import (
    DIFFICULTY_LANE,
    DIFFICULTY_RESOLUTION,
    LANES,
    RESOLUTION,
    Weights,
)

FOLDS = 5

_FEATURES = 16_000  # with a row of their own
_NEW_FEATURES = 15_000  # what an operator's prompts may add to those of the base
_MIN_CALIBRATION_ROWS = 50
_MIN_WORD_PROBLEMS = 100  # word problems among the outcomes, to learn their difficulty apart
_KNOTS = 65
_SIZE_GAIN = 0.05  # length is the one sign of difficulty that holds on every kind of prompt
_SCALES = np.full(LANES, RESOLUTION, dtype=np.float32)
_SCALES[DIFFICULTY_LANE] = DIFFICULTY_RESOLUTION
_TASK_LANES, _NEED_LANES = slice(DIFFICULTY_LANE), slice(DIFFICULTY_LANE + 1, None)
_TASK_KINDS = np.eye(len(need.KINDS), dtype=np.float32)[need.KIND_OF]
_LEAD_PRIOR = 6


class Trainer:
    """Trains weights. With a `base` it adjusts those, so tasks that the rows lack are kept."""

    def __init__(self, base: Weights | None = None, words: Words | None = None) -> None:
        self._base, self._words = base, words
        self._cues = base.cues if base else corpus.cues()
        self._lexicon = Lexicon(self._cues, multilingual=base.multilingual if base else True)
        self._group_rows = samples.ADJUSTING_GROUP_ROWS if base else samples.GROUP_ROWS
        self._features: dict[str, Features] = {}

    def train(
        self,
        rows: Sequence[Labelled],
        outcomes: Sequence[Outcome] = (),
        advance: Callable[[], object] = lambda: None,
    ) -> tuple[Weights, float | None]:
        """Calibrated weights, and their accuracy on held-out rows if there are enough of those.

        `advance` is called after each of at most FOLDS + 1 fits.
        """
        temperature, accuracy = self._base.temperature if self._base else 1.0, None
        if len(rows) >= _MIN_CALIBRATION_ROWS:
            logits, labels = self._held_out_logits(rows, advance), samples.labels(rows)
            fitted = fitting.fit_temperature(
                logits, labels, samples.sample_weights(rows, self._group_rows)
            )
            # An operator's rows say nothing of the tasks that they lack, so never raise confidence.
            temperature = max(fitted, temperature) if self._base else fitted
            accuracy = float((logits.argmax(axis=1) == labels).mean())
        weights = structs.replace(
            self.fit(rows, outcomes if self._base else ()), temperature=temperature
        )
        if outcomes:
            weights = self.fit_difficulty(weights, outcomes, rows)
        advance()
        return weights, accuracy

    def fit(
        self,
        rows: Sequence[Labelled],
        outcomes: Sequence[Outcome] = (),
        without: Sequence[str] = (),
    ) -> Weights:
        """Weights for task and need, not yet calibrated. `without` names files of ours to omit."""
        base, words = self._base, self._words
        teaches_need = not base or bool(outcomes) or any(row.need for row in rows)
        # Our own prompts span every task, so they fill in the tasks that an operator's file lacks.
        rows = [*rows, *corpus.own_prompts(rows, without)]
        blocks, sample_weights = self._blocks(rows), samples.sample_weights(rows, self._group_rows)
        if base:
            more = self._blocks(outcomes)
            shares = np.pad(sample_weights, (0, len(more)), constant_values=1)
            common = fitting.vocabulary(blocks + more, shares, 2 * _NEW_FEATURES)
            base = _with_features(base, common)
            features, groups, table = base.features, base.groups, _unpack(base)
        else:
            features, groups = fitting.vocabulary(blocks, sample_weights, _FEATURES), []
            kept = len(features)
            if words:  # a rare word gets no row of its own, but teaches what its meaning is worth
                seen = {name for row in blocks for names, _ in row for name in names}
                features += sorted(seen.intersection(words.row_of).difference(features))
            table = _initial_weights(features)
        vectors = words.of(features) if words else np.zeros((len(table), 0), dtype=np.float32)
        meaning = np.zeros((vectors.shape[1], LANES), dtype=np.float32)
        matrix = fitting.design_matrix(blocks, features, groups)
        table[:, _TASK_LANES], meaning[:, _TASK_LANES] = fitting.fit_tasks(
            matrix, samples.labels(rows), sample_weights, table[:, _TASK_LANES], vectors
        )
        weights = base or Weights(list(TASKS), self._cues, features, b"", 1.0, [0.0, 1.0])
        if teaches_need:
            known, targets, shares = samples.need_targets(
                rows, sample_weights, outcomes, base is None
            )
            matrix = fitting.design_matrix(self._blocks(known), features, groups)
            measures = [(1, *need.measures(self._features[row.text])) for row in known]
            table[:, _NEED_LANES], meaning[:, _NEED_LANES], terms = fitting.fit_need(
                matrix,
                np.array(measures, dtype=np.float32),
                fitting.probabilities(matrix @ table[:, _TASK_LANES]) @ _TASK_KINDS,
                targets,
                shares,
                (table[:, _NEED_LANES], np.array(weights.need_terms, dtype=np.float32).T),
                vectors,
            )
            weights = structs.replace(weights, need_terms=[*map(tuple, terms.T.tolist())])
        if words and not base:
            features, table = features[:kept], table[:kept]
            others = sorted(words.row_of.keys() - features)
            groups, shared = share_rows(others, words.of(others) @ meaning)
            table = np.vstack([table, shared])
            unread = " ".join(words.unread)
            weights = structs.replace(weights, features=features, groups=groups, unread=unread)
        return structs.replace(weights, rows=_pack(table), temperature=1)

    def fit_difficulty(
        self, weights: Weights, outcomes: Sequence[Outcome], traffic: Sequence[Labelled]
    ) -> Weights:
        """Learns the gain from `outcomes`, and spreads it evenly over prompts like `traffic`."""
        # Outcomes are all exam questions, and cannot teach that small talk is easier than code.
        # Ordinary prompts join them, with a gain assumed from their task and size.
        own = corpus.own_prompts(traffic)
        anchors = [*traffic[:: max(2 * len(traffic) // len(outcomes), 1)], *own]
        rows: list[Labelled | Outcome] = [*outcomes, *anchors]
        matrix = fitting.design_matrix(self._blocks(rows), weights.features, weights.groups)
        measures = np.array([difficulty.measures(self._features[row.text]) for row in rows])
        measured = [outcome.strong - outcome.weak for outcome in outcomes]
        gains = np.array([*measured, *map(_assumed_gain, anchors)], dtype=float)
        table = _unpack(weights)
        table[:, DIFFICULTY_LANE], (per_size, per_number) = fitting.fit_gain(
            matrix, measures, gains
        )
        weights = structs.replace(
            weights,
            rows=_pack(table),
            measure_gains=(float(per_size) + _SIZE_GAIN, float(per_number)),
            problem_gains=_problem_gains(Classifier(weights), outcomes),
        )
        fitted = Classifier(weights)
        raw = [fitted.gain(fitted.predict(row.text)) for row in [*traffic, *own]]
        knots = np.quantile(raw, np.linspace(0, 1, _KNOTS))
        return structs.replace(weights, quantiles=knots.round(6).tolist())

    def _held_out_logits(self, rows: Sequence[Labelled], advance: Callable[[], object]) -> Floats:
        logits = np.zeros((len(rows), len(TASKS)))
        folds = np.array(assign_folds(rows))
        for fold in np.unique(folds):
            weights = self.fit(list(compress(rows, folds != fold)))
            held_out = self._blocks(list(compress(rows, folds == fold)))
            matrix = fitting.design_matrix(held_out, weights.features, weights.groups)
            logits[folds == fold] = matrix @ _unpack(weights)[:, _TASK_LANES]
            advance()
        return logits

    def _blocks(self, rows: Sequence[Labelled | Outcome]) -> list[list[Block]]:
        for row in rows:
            if row.text not in self._features:
                self._features[row.text] = extract_features(row.text, self._lexicon)
        return [self._features[row.text].blocks for row in rows]


def assign_folds(rows: Sequence[Labelled]) -> list[int]:
    """A fold for each row: by source where there are enough sources, or else by text."""
    sources = Counter(row.source for row in rows)
    if len(sources) < FOLDS:
        return [zlib.crc32(row.text.encode(errors="ignore")) % FOLDS for row in rows]
    by_size = sorted(sources, key=lambda source: (-sources[source], source))
    fold_of = {source: rank % FOLDS for rank, source in enumerate(by_size)}
    return [fold_of[row.source] for row in rows]


def _initial_weights(features: list[str]) -> Floats:
    """Where training starts and is pulled back to: a cue favours its own task."""
    table = np.zeros((len(features), LANES), dtype=np.float32)
    for row, feature in enumerate(features):
        place, _, cue = feature.partition(" ")
        if place in ("any", "two", "asks", "lead", "starts") and cue in corpus.CUE_PRIORS:
            task, strength = corpus.CUE_PRIORS[cue]
            table[row, TASKS.index(task)] = strength
        if strength := corpus.NEED_PRIORS.get(cue, 0):
            # Where the text is mostly material, only its lead is the instruction.
            as_request = strength if place in ("any", "two", "many", "asks") else 0
            as_material = _LEAD_PRIOR * strength if place == "lead" else 0
            table[row, _NEED_LANES] = [
                as_material if kind[0] in need.MATERIAL_TASKS else as_request for kind in need.KINDS
            ]
    return table


def _with_features(base: Weights, wanted: list[str]) -> Weights:
    """Gives new features a row of their own. A word that shared one starts from a copy of it."""
    known, count, table = set(base.features), len(base.features), _unpack(base)
    new = [name for name in wanted if name not in known][:_NEW_FEATURES]
    groups = [words.split(" ") for words in base.groups]
    row_of = {word: row for row, words in enumerate(groups, count) for word in words}
    added = np.vstack([table, np.zeros(LANES)])[[row_of.get(name, -1) for name in new]]
    moved = set(new)
    return structs.replace(
        base,
        features=base.features + new,
        groups=[" ".join(word for word in words if word not in moved) for words in groups],
        rows=_pack(np.vstack([table[:count], added, table[count:]])),
    )


def _problem_gains(
    classifier: Classifier, outcomes: Sequence[Outcome]
) -> tuple[float, float, float, float] | None:
    measures, gains = [], []
    for outcome in outcomes:
        prediction = classifier.predict(outcome.text)
        if prediction.task == "math" and (problem := difficulty.word_problem(prediction.features)):
            measures.append(problem)
            gains.append(outcome.strong - outcome.weak)
    if len(gains) < _MIN_WORD_PROBLEMS:
        return None
    constant, size, numbers, sentences = fitting.fit_word_problems(
        np.array(measures), np.array(gains)
    )
    return constant, size, numbers, sentences


def _assumed_gain(row: Labelled) -> float:
    size = log(min(len(row.text.encode(errors="ignore")), 2000) / 100 + 0.1)
    return 0.22 + 0.08 * size if row.task in HEAVY_TASKS else 0.04 * size


def _pack(table: Floats) -> bytes:
    return bytes((table * _SCALES).round().clip(-32767, 32767).astype("<i2").tobytes())


def _unpack(weights: Weights) -> Floats:
    table: Floats = np.frombuffer(weights.rows, dtype="<i2").reshape(-1, LANES) / _SCALES
    return table
