"""Fit the tables' evidence one after another, each to the errors that the earlier ones leave."""

from collections.abc import Sequence
from math import prod

import numpy as np

from nearbayes.auto.views.groups.search import Axis
from nearbayes.runtime.compile import vector_kernel

_MAX_STEP = 4.0  # in log-odds
_COUNTED_ROWS = 50_000


class Backfitter:
    """The probabilities of some rows under the tables so far. Rows of weight 0 are only scored."""

    def __init__(
        self,
        levels: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        prior: np.ndarray,
        rate: float,
    ) -> None:
        self.levels, self.labels, self.weights = levels, labels, weights.astype(np.float32)
        self.probabilities = np.repeat(prior.astype(np.float32)[:, None], len(labels), axis=1)
        self._rate = rate * (1 - 1 / len(prior))  # every class steps, which would overshoot
        self._cells, self._totals = (
            np.empty(len(labels), np.uint32),
            np.empty(len(labels), np.float32),
        )

    def moments(self, label: int, out: np.ndarray) -> float:
        """Write the first rows' errors and variances for one class. Returns their noise ratio."""
        return _moments(self.probabilities[label], self.labels, label, self.weights, out)

    def _locate(self, axes: Sequence[Axis]) -> np.ndarray:
        self._cells[:] = 0
        for axis in axes:
            _refine(self.levels[axis.column], axis.bins, axis.size, self._cells)
        return self._cells

    def cell_counts(self, axes: Sequence[Axis]) -> np.ndarray:
        """The weight in each cell of the table that was added last, by the first rows."""
        some = slice(_COUNTED_ROWS)
        return np.bincount(self._cells[some], self.weights[some], prod(a.size for a in axes))

    def add(self, axes: Sequence[Axis]) -> np.ndarray:
        """Fit a table and add it. Returns its evidence, (classes, cells)."""
        sizes, dampings = (
            np.array([a.size for a in axes]),
            np.array([a.damping for a in axes], np.float32),
        )
        cells, n_classes = self._locate(axes), len(self.probabilities)
        steps, sums = (
            np.empty((n_classes, prod(sizes)), np.float32),
            np.empty((prod(sizes), 2), np.float32),
        )
        first = int(n_classes == 2)  # of two classes, one mirrors the other
        _newton_steps(
            self.probabilities,
            first,
            self.labels,
            self.weights,
            cells,
            sizes,
            dampings,
            sums,
            steps,
        )
        steps[0] = -steps[1] if first else steps[0]
        steps *= np.float32(self._rate)
        _multiply(np.exp(steps), cells, self._totals, self.probabilities)
        return steps


@vector_kernel
def _moments(
    probabilities: np.ndarray, labels: np.ndarray, label: int, weights: np.ndarray, out: np.ndarray
) -> float:
    squares = variances = np.float32(0)
    for row in range(np.uint64(len(out))):
        chance = probabilities[row]
        error = weights[row] * (np.float32(labels[row] == label) - chance)
        variance = weights[row] * chance * (np.float32(1) - chance)
        out[row, 0], out[row, 1] = error, variance
        squares, variances = squares + error * error, variances + variance
    return float(squares / (variances + np.float32(1e-9)))


@vector_kernel
def _refine(levels: np.ndarray, bins: np.ndarray, size: int, cells: np.ndarray) -> None:
    for row in range(np.uint64(len(cells))):
        cells[row] = cells[row] * np.uint32(size) + np.uint32(bins[levels[row]])


@vector_kernel
def _newton_steps(
    probabilities: np.ndarray,
    first_class: int,
    labels: np.ndarray,
    weights: np.ndarray,
    cells: np.ndarray,
    sizes: np.ndarray,
    dampings: np.ndarray,
    sums: np.ndarray,
    steps: np.ndarray,
) -> None:
    """Each cell's step is shrunk toward that of its coarser cell, axis by axis."""
    for label in range(first_class, len(probabilities)):
        sums[:], steps[label], chances = 0, 0, probabilities[label]
        for row in range(np.uint64(len(cells))):
            chance, cell = chances[row], cells[row]
            sums[cell, 0] += weights[row] * (np.float32(labels[row] == label) - chance)
            sums[cell, 1] += weights[row] * chance * (np.float32(1) - chance)
        span = len(sums)
        for axis in range(len(sizes)):
            span //= sizes[axis]
            for start in range(0, len(sums), span):
                error = variance = np.float32(0)
                for cell in range(np.uint64(start), np.uint64(start + span)):
                    error, variance = error + sums[cell, 0], variance + sums[cell, 1]
                coarse = steps[label, start]
                step = coarse + (error - variance * coarse) / (variance + dampings[axis])
                for cell in range(np.uint64(start), np.uint64(start + span)):
                    steps[label, cell] = min(max(step, -_MAX_STEP), _MAX_STEP)


@vector_kernel
def _multiply(
    factors: np.ndarray, cells: np.ndarray, totals: np.ndarray, probabilities: np.ndarray
) -> None:
    """Multiplying probabilities, rather than adding scores, needs no exponential for each row."""
    totals[:] = 0
    for label in range(len(factors)):
        chances, by_cell = probabilities[label], factors[label]
        for row in range(np.uint64(len(cells))):
            chances[row] = max(chances[row] * by_cell[cells[row]], np.float32(1e-20))
            totals[row] += chances[row]
    for label in range(len(factors)):
        chances = probabilities[label]
        for row in range(np.uint64(len(cells))):
            chances[row] /= totals[row]
