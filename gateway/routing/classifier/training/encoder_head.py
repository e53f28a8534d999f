"""Fits the linear layer that turns the optional encoder's output into an opinion."""

import random
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import minimize  # type: ignore[import-untyped]
from scipy.special import expit, log_softmax  # type: ignore[import-untyped]

from gateway.core.tasks import TASKS
from gateway.routing.classifier import need
from gateway.routing.classifier.labelled import Labelled
from gateway.routing.classifier.training import corpus, samples
from gateway.routing.classifier.training.fitting import KIND_SHARING, Floats

_SOURCE_ROWS, _SOURCE_SHARE = 150, 1 / 6  # the least that a sample takes of a source
_MEASURES = 3  # the last of `Encoder.inputs`
_PENALTY, _STEPS = 3.0, 35
_KIND_SCALE = 0.7
# Added to the log-odds of need, so that the mix keeps as many prompts light as the classifier.
_LEAN = 0.3


def sample(rows: Sequence[Labelled]) -> list[Labelled]:
    """Fewer rows, since each takes long to encode. Strong ones are rare, so all of those stay."""
    by_source = defaultdict(list)
    for row in rows:
        by_source[row.source].append(row)
    kept = []
    for source, its in by_source.items():
        random.Random(0).shuffle(its)
        count = max(_SOURCE_ROWS, int(len(its) * _SOURCE_SHARE))
        kept += its if corpus.SOURCE_NEEDS.get(source) == "strong" else its[:count]
    return kept


def fit_head(rows: Sequence[Labelled], inputs_of: Callable[[str], Floats]) -> Floats:
    """A row for each of `Encoder.inputs`, and a column for each number of an opinion."""
    inputs = np.array([inputs_of(row.text) for row in rows])
    scaling = _scaling(inputs)
    weights = samples.sample_weights(rows, samples.GROUP_ROWS)
    by_task = _fit_tasks(inputs @ scaling, rows, weights)

    known, targets, shares = samples.need_targets(rows, weights, (), by_source=True)
    kind_of = {row.text: need.KIND_OF[TASKS.index(row.task)] for row in rows}
    by_kind = _fit_need(
        np.array([inputs_of(row.text) for row in known]) @ scaling,
        np.eye(len(need.KINDS), dtype=np.float32)[[kind_of[row.text] for row in known]],
        targets,
        shares,
    )
    head: Floats = scaling @ np.hstack([by_task, by_kind])
    head[-_MEASURES, len(TASKS) :] += _LEAN
    return head


def _scaling(inputs: Floats) -> Floats:
    """Centres the meaning, and evens it out in part, so that a few directions do not decide."""
    means = inputs[:, :-_MEASURES].mean(axis=0)
    centred = inputs[:, :-_MEASURES] - means
    spreads, axes = np.linalg.eigh(centred.T @ centred)
    axes /= spreads.clip(spreads[-1] / 1e4) ** 0.25
    axes *= 4 / np.linalg.norm(centred @ axes, axis=1).mean()
    scaling = np.eye(inputs.shape[1], dtype=np.float32)
    scaling[:-_MEASURES, :-_MEASURES] = axes
    scaling[-_MEASURES, :-_MEASURES] = -means @ axes
    scaling[-_MEASURES, -_MEASURES] = 3  # which makes the constant's penalty small
    return scaling


def _fit_tasks(inputs: Floats, rows: Sequence[Labelled], weights: Floats) -> Floats:
    wanted = np.eye(len(TASKS), dtype=np.float32)[samples.labels(rows)]

    def loss(table: Floats) -> tuple[float, Floats]:
        logs = log_softmax(inputs @ table, axis=1)
        errors = (np.exp(logs) - wanted) * weights[:, None]
        return -weights @ (logs * wanted).sum(axis=1), inputs.T @ errors

    return _least(loss, (inputs.shape[1], len(TASKS)))


def _fit_need(inputs: Floats, kinds: Floats, targets: Floats, weights: Floats) -> Floats:
    """As in the classifier, a kind's weights are those that all kinds share, plus its own."""
    spread = np.vstack([KIND_SHARING, _KIND_SCALE * np.eye(kinds.shape[1])], dtype=np.float32)
    mixes = kinds @ spread.T

    def loss(table: Floats) -> tuple[float, Floats]:
        scores = (inputs @ table * mixes).sum(axis=1)
        errors = ((expit(scores) - targets) * weights)[:, None] * mixes
        return weights @ (np.logaddexp(0, scores) - targets * scores), inputs.T @ errors

    return _least(loss, (inputs.shape[1], len(spread))) @ spread


def _least(loss: Callable[[Floats], tuple[float, Floats]], shape: tuple[int, int]) -> Floats:
    def penalised(flat: Floats) -> tuple[float, Floats]:
        value, gradient = loss(flat.reshape(shape).astype(np.float32))
        return float(value + _PENALTY / 2 * flat @ flat), gradient.ravel() + _PENALTY * flat

    start, options = np.zeros(shape).ravel(), {"maxiter": _STEPS}
    found = minimize(penalised, start, jac=True, method="L-BFGS-B", options=options)
    table: Floats = found.x.reshape(shape).astype(np.float32)
    return table
