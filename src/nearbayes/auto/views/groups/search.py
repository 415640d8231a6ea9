"""Grow one table, a column at a time, to explain what the tables so far get wrong.

A row has an *error* (its label minus its probability, for one class) and a *variance*. A cell with
total error E and total variance V gets the Newton step E / (V + damping), on top of the step of
the coarser cell that it was split from. The *gain* of a split estimates the log-likelihood that it
adds on new rows: from each E^2 it subtracts what chance alone would give.
"""

from dataclasses import dataclass

import numpy as np

from nearbayes.runtime.compile import inline, vector_kernel

MAX_COLUMNS = 4
_CANDIDATES = 12  # columns that are tried for each axis
_LIGHT_DAMPING, _HEAVY_DAMPING = np.float32(3), np.float32(25)
_OVERSHOOT = np.float32(0.1)  # the loss's curvature, for a step that is taken only in part
_CUT_PENALTY = 0.5  # times the log of the number of cuts, since the best of many is partly luck
_MIN_GAIN = -2.0  # an axis that loses less may still lead to one that gains
_ROWS_A_CELL = 4  # at least, on average, when a number is split
_MAX_CELLS = 1 << 16


@dataclass(frozen=True, eq=False)
class Axis:
    """One column of a table."""

    column: int
    bins: np.ndarray  # int32, the bin of each level
    damping: float  # how far the cells are shrunk toward those of the table without this axis

    @property
    def size(self) -> int:
        return int(self.bins.max()) + 1


class TableSearch:
    """`levels` is (columns, rows). Number columns come first, and level 0 is a blank.

    Random choices follow the columns `by_name`, so that their order in the file does not matter.
    """

    def __init__(
        self,
        levels: np.ndarray,
        sizes: np.ndarray,
        n_numbers: int,
        n_classes: int,
        seed: int,
        by_name: np.ndarray,
    ) -> None:
        self.levels, self.sizes, self.n_numbers = levels, sizes, n_numbers
        self.by_name = by_name
        self.random = np.random.default_rng(seed)
        # A table holds no more numbers than there are rows, but any one column fits.
        n_rows = levels.shape[1]
        wanted = max(n_rows // (n_classes - 1), min(sizes.max(), n_rows), 256)
        self.max_cells = int(min(wanted, 2 * _MAX_CELLS // n_classes))
        self.merits = np.full(len(sizes), np.inf)  # each column's recent gain; untried ones first
        self._cells = np.empty(levels.shape[1], np.uint32)
        self._scratch = np.empty((2, 4 * self.max_cells + 2 * sizes.max() + 8), np.float32)

    def favour(self, columns: np.ndarray) -> None:
        """Try these columns first, and the others seldom."""
        self.merits[:] = 0
        self.merits[columns] = np.inf

    def grow(self, moments: np.ndarray, noise: float, explores: bool) -> list[Axis]:
        """`moments` is (rows, 2). `noise` is the ratio of squared errors to variances.

        If it `explores`, the table starts from a random column, to find those that matter only
        together.
        """
        axes: list[Axis] = []
        steps, gains = np.zeros(1, np.float32), [0.0]
        self._cells[:] = 0
        while len(axes) < MAX_COLUMNS:
            columns = self._candidates(1 if explores and not axes else _CANDIDATES)
            found = np.zeros((len(columns), 5), np.float32)
            budget = max(len(moments) // _ROWS_A_CELL, 512)
            limits = (
                self.n_numbers,
                min(budget, self.max_cells) // len(steps),
                self.max_cells // len(steps),
            )
            _best_splits(
                self.levels,
                self.sizes,
                columns,
                *limits,
                self._cells,
                moments,
                steps,
                noise,
                self.random.random(),
                self._scratch,
                found,
            )
            earlier = np.nan_to_num(self.merits[columns], posinf=0)
            self.merits[columns] = 0.7 * earlier + np.maximum(found[:, 0], 0)
            gain, damping, width, shift, cut = found[best := found[:, 0].argmax()].tolist()
            if gain == -np.inf or (gain <= _MIN_GAIN and len(axes) > explores):
                break
            axes.append(self._axis(int(columns[best]), int(width), int(shift), int(cut), damping))
            gains.append(gains[-1] + gain)
            finer = np.empty(len(steps) * axes[-1].size, np.float32)
            column = self.levels[axes[-1].column]
            _split(
                column, axes[-1].bins, damping, moments, steps, self._cells, self._scratch[0], finer
            )
            steps = finer
        return axes[: int(np.argmax(gains))]

    def _candidates(self, count: int) -> np.ndarray:
        """A weighted sample of the columns, which favours those that have gained lately."""
        if count >= len(self.sizes):
            return self.by_name
        merits = np.sqrt(np.minimum(self.merits[self.by_name], 1e12))
        chances = merits + 0.3 * np.median(merits) + 1e-3
        keys = self.random.exponential(size=len(chances)) / chances
        return self.by_name[np.argpartition(keys, count)[:count]]

    def _axis(self, column: int, width: int, shift: int, cut: int, damping: float) -> Axis:
        levels = np.arange(self.sizes[column], dtype=np.int32)
        if column >= self.n_numbers:
            return Axis(column, levels if cut < 0 else (levels == cut).astype(np.int32), damping)
        bins = (levels - 1 + shift) // width + 1 if cut < 0 else 1 + (levels > cut)
        return Axis(column, (bins * (levels > 0)).astype(np.int32), damping)


@inline
def _gains(sums: np.ndarray, upper: int, lower: int, count: int, noise: float) -> tuple:
    """Of the bin between two rows of running totals, under light and under heavy damping."""
    light = heavy = np.float32(0)
    errors, variances = sums[: len(sums) // 2], sums[len(sums) // 2 :]
    above, below = np.uint64(upper * count), np.uint64(lower * count)
    for cell in range(np.uint64(count)):
        error = errors[above + cell] - errors[below + cell]
        variance = max(variances[above + cell] - variances[below + cell], np.float32(0))
        square = error * error
        excess, curvature = square - np.float32(noise) * variance, _OVERSHOOT * square * variance
        first, second = (
            np.float32(1) / (variance + _LIGHT_DAMPING),
            np.float32(1) / (variance + _HEAVY_DAMPING),
        )
        light += (excess - curvature * first) * first
        heavy += (excess - curvature * second) * second
    return light, heavy


@inline
def _keep_best(
    best: np.ndarray, light: float, heavy: float, width: int, shift: int, cut: int
) -> None:
    if max(light, heavy) > best[0]:
        best[0], best[1] = max(light, heavy), _LIGHT_DAMPING if light > heavy else _HEAVY_DAMPING
        best[2], best[3], best[4] = width, shift, cut


@vector_kernel
def _best_splits(
    levels: np.ndarray,
    sizes: np.ndarray,
    columns: np.ndarray,
    n_numbers: int,
    max_number_bins: int,
    max_category_bins: int,
    cells: np.ndarray,
    moments: np.ndarray,
    steps: np.ndarray,
    noise: float,
    phase: float,
    scratch: np.ndarray,
    found: np.ndarray,
) -> None:
    """For each column, its best way to split the cells: gain, damping, width, shift and cut.

    A number is tried in bins of 1, 2, 4... levels from a random `phase`, which smooths neighbouring
    cells over many tables, and at its best single cut. A category is tried with all its values,
    and with one value against the rest.
    """
    count, histogram, sums = len(steps), scratch[0], scratch[1]
    half = len(sums) // 2
    for at in range(len(columns)):
        column, best = columns[at], found[at]
        size, ordered, power, best[0] = sizes[column], column < n_numbers, 0, -np.inf
        while ordered and ((size - 2) >> power) + 3 > max_number_bins and size >> power > 3:
            power += 1
        shift = int(phase * (1 << power))
        n_bins = ((size - 2 + shift) >> power) + 2
        if n_bins > max_category_bins and count > 1:
            continue
        histogram[: 2 * n_bins * count] = 0
        values, offset = levels[column], np.uint32(shift + (1 << power) - 1)
        for row in range(np.uint64(len(moments))):
            bin_ = (np.uint32(values[row]) + offset) >> np.uint32(power) if values[row] else 0
            index = np.uint64(2) * (np.uint64(bin_) * np.uint64(count) + np.uint64(cells[row]))
            histogram[index] += moments[row, 0]
            histogram[index + np.uint64(1)] += moments[row, 1]
        sums[:count] = sums[half : half + count] = 0
        for bin_ in range(n_bins):
            for cell in range(np.uint64(count)):
                index = np.uint64(bin_ * count) + cell
                variance = histogram[np.uint64(2) * index + np.uint64(1)]
                error = histogram[np.uint64(2) * index] - variance * steps[cell]
                sums[index + np.uint64(count)] = sums[index] + error
                sums[np.uint64(half + count) + index] = sums[np.uint64(half) + index] + variance

        blank = _gains(sums, 1, 0, count, noise)
        width = 1
        while width == 1 or (ordered and 2 * width < n_bins):
            light, heavy = blank
            extra = int(phase * 64) % width
            lower, upper = 1, 1 + width - extra
            while lower < n_bins:
                more = _gains(sums, min(upper, n_bins), lower, count, noise)
                light, heavy, lower, upper = light + more[0], heavy + more[1], upper, upper + width
            _keep_best(best, light, heavy, width << power, shift + (extra << power), -1)
            width *= 2
        penalty = _CUT_PENALTY * noise * np.log(n_bins)
        for cut in range(1, n_bins - 1 if ordered else n_bins * (n_bins > 3)):
            if ordered:
                left, right = (
                    _gains(sums, cut + 1, 1, count, noise),
                    _gains(sums, n_bins, cut + 1, count, noise),
                )
                light, heavy = blank[0] + left[0] + right[0], blank[1] + left[1] + right[1]
            else:
                light, heavy = _gains(sums, cut + 1, cut, count, noise)
            _keep_best(best, light - penalty, heavy - penalty, 0, 0, (cut << power) - shift)


@vector_kernel
def _split(
    levels: np.ndarray,
    bins: np.ndarray,
    damping: float,
    moments: np.ndarray,
    steps: np.ndarray,
    cells: np.ndarray,
    sums: np.ndarray,
    finer: np.ndarray,
) -> None:
    """Move each row to its finer cell, and find those cells' steps."""
    size = np.uint32(len(finer) // len(steps))
    sums[: 2 * len(finer)] = 0
    for row in range(np.uint64(len(cells))):
        cells[row] = cell = np.uint64(cells[row] * size + np.uint32(bins[levels[row]]))
        sums[np.uint64(2) * cell] += moments[row, 0]
        sums[np.uint64(2) * cell + np.uint64(1)] += moments[row, 1]
    for at in range(len(finer)):
        coarse, variance = steps[at // size], sums[2 * at + 1]
        finer[at] = coarse + (sums[2 * at] - variance * coarse) / (variance + damping)
