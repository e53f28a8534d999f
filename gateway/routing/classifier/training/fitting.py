"""The numerical part of training: a sparse design matrix and the regressions over it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse  # type: ignore[import-untyped]
from scipy.special import expit, softmax  # type: ignore[import-untyped]

from gateway.routing.classifier.features import UNIT, Block
from gateway.routing.classifier.need import KINDS, MATERIAL_TASKS

Floats = NDArray[np.floating[Any]]
Labels = NDArray[np.integer[Any]]
Matrix = Any  # a scipy.sparse.csr_matrix; scipy ships no types

_STEPS = 80
_PENALTY = 0.4
_DROPOUT = 0.35
_MEANING_PENALTY = 2.0
_NEED_PENALTY, _KIND_PENALTY, _NEED_MEANING_PENALTY = 0.5, 1.0, 0.5
# How much of the shared weights each kind takes. Words in material say little of need.
KIND_SHARING = [0.3 if kind[0] in MATERIAL_TASKS else 1.0 for kind in KINDS]
_GAIN_PENALTY = 30.0
_MEASURE_SCALE = 10.0


def vocabulary(rows: Sequence[list[Block]], sample_weights: Floats, most: int) -> list[str]:
    """The commonest features by sample weight, of those whose total weight is above 1."""
    counts: dict[str, float] = defaultdict(float)
    for blocks, share in zip(rows, sample_weights.tolist(), strict=True):
        for features, _ in blocks:
            for name in features:
                counts[name] += share
    common = sorted((-count, name) for name, count in counts.items() if count > 1)
    return [name for _, name in common[:most]]


def design_matrix(
    rows: Sequence[list[Block]], features: list[str], groups: Sequence[str] = ()
) -> Matrix:
    """A column for each feature, then one for each group of words that share their weights."""
    columns_by_name = {name: column for column, name in enumerate(features)}
    for column, words in enumerate(groups, len(features)):
        columns_by_name.update(dict.fromkeys(words.split(" "), column))
    column_of = columns_by_name.get
    columns: list[int] = []
    values: list[float] = []
    starts = [0]
    for blocks in rows:
        for names, scale in blocks:
            known = [column for column in map(column_of, names) if column is not None]
            columns += known
            values += [scale / UNIT] * len(known)
        starts.append(len(columns))
    shape = (len(rows), len(features) + len(groups))
    matrix = sparse.csr_matrix((values, columns, starts), shape=shape, dtype=np.float32)
    matrix.sum_duplicates()  # also sorts, so that the order of a set cannot change the result
    return matrix


def fit_tasks(
    matrix: Matrix, labels: Labels, sample_weights: Floats, start: Floats, vectors: Floats
) -> tuple[Floats, Floats]:
    """Logistic regression, pulled toward `start` instead of toward zero.

    Gives the features' weights, and the part of them that is for each direction of `vectors`.
    """
    rows = np.arange(len(labels))
    change = np.zeros_like(start)
    meaning = np.zeros((vectors.shape[1], start.shape[1]), dtype=np.float32)

    def gradients(seen: Matrix) -> list[Floats]:
        error = softmax(seen @ (start + change + vectors @ meaning), axis=1)
        error[rows, labels] -= 1
        slope = seen.T @ (error * sample_weights[:, None])
        return [slope + _PENALTY * change, vectors.T @ slope + _MEANING_PENALTY * meaning]

    _descend(matrix, [change, meaning], gradients)
    return start + change + vectors @ meaning, meaning


def fit_need(
    matrix: Matrix,
    measures: Floats,
    kinds: Floats,
    targets: Floats,
    sample_weights: Floats,
    start: tuple[Floats, Floats],
    vectors: Floats,
) -> tuple[Floats, Floats, Floats]:
    """Weights of features, of directions and of measures, with a column for each kind of work.

    `kinds` is how likely each row is to be of each kind. A kind's weights are those that all kinds
    share, plus its own, so that what is learnt of one kind is the first guess for another.
    """
    count = kinds.shape[1]
    spread = np.vstack([KIND_SHARING, np.eye(count)]).astype(np.float32)
    penalties = np.array([_NEED_PENALTY] + [_KIND_PENALTY] * count, dtype=np.float32)
    change = np.zeros((matrix.shape[1], count + 1), dtype=np.float32)
    meaning = np.zeros((vectors.shape[1], count + 1), dtype=np.float32)
    terms = start[1].copy()

    def table() -> Floats:
        return start[0] + (change + vectors @ meaning) @ spread

    def gradients(seen: Matrix) -> list[Floats]:
        scores = ((seen @ table() + measures @ terms) * kinds).sum(axis=1)
        error = ((expit(scores) - targets) * sample_weights)[:, None] * kinds
        slope = seen.T @ error @ spread.T
        return [
            slope + penalties * change,
            vectors.T @ slope + _NEED_MEANING_PENALTY * penalties / _NEED_PENALTY * meaning,
            measures.T @ error + terms - start[1],
        ]

    _descend(matrix, [change, meaning, terms], gradients)
    return table(), meaning @ spread, terms


def probabilities(logits: Floats) -> Floats:
    shares: Floats = softmax(logits, axis=1)
    return shares


def _descend(
    matrix: Matrix, parameters: list[Floats], gradients: Callable[[Matrix], list[Floats]]
) -> None:
    """Adam, which changes `parameters` in place."""
    rng = np.random.default_rng(0)
    dropped_out = matrix.copy()
    moments = [(np.zeros_like(each), np.zeros_like(each)) for each in parameters]
    for step in range(1, _STEPS + 1):
        # Dropout keeps one strong feature from taking all of the weight.
        kept = rng.random(matrix.nnz, dtype=np.float32) >= _DROPOUT
        dropped_out.data = matrix.data * kept / np.float32(1 - _DROPOUT)
        rate = 0.2 * (1 - step / (_STEPS + 1)) * (1 - 0.95**step) ** 0.5 / (1 - 0.85**step)
        for values, gradient, (momentum, second_moment) in zip(
            parameters, gradients(dropped_out), moments, strict=True
        ):
            momentum += 0.15 * (gradient - momentum)
            second_moment += 0.05 * (gradient * gradient - second_moment)
            values -= rate * momentum / (np.sqrt(second_moment) + 0.05)


def fit_gain(matrix: Matrix, measures: Floats, gains: Floats) -> tuple[Floats, Floats]:
    """Ridge regression of the strong model's gain, giving weights for features and for measures.

    Outcomes are noisy, so n-grams are penalised heavily, and the measures hardly at all.
    """
    scaled = sparse.hstack([matrix, measures * _MEASURE_SCALE]).tocsr()
    means = np.asarray(scaled.mean(axis=0)).ravel()
    centred = sparse.linalg.LinearOperator(
        scaled.shape,
        matvec=lambda weights: scaled @ weights - means @ weights,
        rmatvec=lambda errors: scaled.T @ errors - means * errors.sum(),
    )
    solution = sparse.linalg.lsqr(centred, gains - gains.mean(), damp=_GAIN_PENALTY**0.5)[0]
    return solution[: matrix.shape[1]], solution[matrix.shape[1] :] * _MEASURE_SCALE


def fit_word_problems(measures: Floats, gains: Floats) -> list[float]:
    """A constant and a weight for each measure, under a penalty as heavy as all the data."""
    means, spreads = measures.mean(axis=0), measures.std(axis=0) + 1e-6
    standard = (measures - means) / spreads
    penalised = standard.T @ standard + len(gains) * np.eye(len(means))
    weights = np.linalg.solve(penalised, standard.T @ (gains - gains.mean())) / spreads
    return [float(gains.mean() - means @ weights), *weights.tolist()]


def fit_temperature(logits: Floats, labels: Labels, sample_weights: Floats) -> float:
    """The divisor of the logits under which held-out labels are likeliest."""
    rows = np.arange(len(labels))

    def loss(temperature: float) -> float:
        likelihoods = softmax(logits / temperature, axis=1)[rows, labels]
        return float(-sample_weights @ np.log(likelihoods + 1e-9))

    # The floor keeps a small, easy file from making the classifier overconfident.
    return min((step / 20 for step in range(16, 61)), key=loss)
