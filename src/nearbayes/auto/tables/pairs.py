"""Find the pairs of columns that say more together than Naive Bayes hears from them apart."""

import numpy as np

from nearbayes.auto.tables.levels import Levels
from nearbayes.simd.compile import kernel

_MOST_COLUMNS = 32
_MOST_PAIRS = 12
_SIGNIFICANT = 3.0  # standard deviations


def interacting_pairs(
    levels: Levels,
    table: np.ndarray,
    columns: list[int],
    labels: np.ndarray,
    weights: np.ndarray,
    probabilities: np.ndarray,
) -> list[tuple[int, ...]]:
    """The pairs among the first of `columns` whose cells best explain the model's mistakes.

    This is a score test. If the model is right, the summed error of a cell has mean 0 and
    variance sum p(1 - p), so error^2 - variance has mean 0.
    """
    chosen = sorted(columns[:_MOST_COLUMNS])
    coarse = np.stack([levels.coarse(column)[table[:, column]] for column in chosen], axis=1)
    errors = -probabilities
    errors[np.arange(len(labels)), labels] += 1
    variances = probabilities * (1 - probabilities)
    moments = (np.hstack([errors, variances]) * weights[:, None]).astype(np.float32, order="C")
    pairs = [(a, b) for a in range(len(chosen)) for b in range(a + 1, len(chosen))]
    sums = np.empty((Levels.COARSE, Levels.COARSE, moments.shape[1]), np.float32)
    by_column, scores = np.ascontiguousarray(coarse.T, np.uint8), np.zeros(len(pairs))
    for place, (first, second) in enumerate(pairs):
        scores[place] = _score(by_column[first], by_column[second], moments, sums)
    best = [at for at in np.argsort(-scores)[:_MOST_PAIRS] if scores[at] > _SIGNIFICANT]
    return [(chosen[pairs[at][0]], chosen[pairs[at][1]]) for at in best]


@kernel
def _score(first: np.ndarray, second: np.ndarray, moments: np.ndarray, sums: np.ndarray) -> float:
    sums.fill(0)
    for row in range(len(moments)):
        cell = sums[first[row], second[row]]
        for moment in range(len(cell)):
            cell[moment] += moments[row, moment]
    classes, excess, spread = moments.shape[1] // 2, 0.0, 1.0
    for one in range(len(sums)):
        for other in range(len(sums)):
            for label in range(classes):
                error, variance = sums[one, other, label], sums[one, other, classes + label]
                excess += (error * error - variance) / (variance + 2)  # 2 quietens empty cells
                spread += 2 * (variance / (variance + 2)) ** 2
    return excess / np.sqrt(spread)
