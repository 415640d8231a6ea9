"""Find interactions: columns that say more about the label together than apart.

An interaction is up to four conditions, each on one column. Which of them hold forms one more
categorical column, which is counted and weighted like any other.
"""

from functools import cache, reduce
from itertools import product
from math import comb

import numpy as np

from nearbayes.auto.views.sources.levels import Levels
from nearbayes.runtime.arrays import aligned
from nearbayes.runtime.compile import inline, vector_kernel
from nearbayes.runtime.lanes import LANES, load, splat, store

# A condition is (column, level). It holds for a number up to that level, and for a category at it.
Interaction = tuple[tuple[int, int], ...]

MAX_CONDITIONS = 4
_MAX_INTERACTIONS = 12
_MAX_CLASSES = 32  # with more, sixteen cells tell few of them apart
_MAX_PAIRS = 600  # columns x classes to search
_LEVELS = 130  # rarer values of a category get no condition
_DAMPING = 2.0  # added to a cell's variance, so that nearly empty cells count little
_STEP = 0.7
_MIN_ERROR = 0.1  # of probability; the search ends when no row is off by more
_MIN_GAIN = 0.01  # a condition that splits no cell gains only rounding


def holds(levels: Levels, condition: tuple[int, int], cells: np.ndarray) -> np.ndarray:
    column, level = condition
    return cells <= level if column < levels.n_numbers else cells == level


def interaction_cells(levels: Levels, interaction: Interaction, table: np.ndarray) -> np.ndarray:
    """Which conditions hold for each row, as the bits of a number."""
    cells = np.zeros(len(table), np.int32)
    for bit, condition in enumerate(interaction):
        cells += holds(levels, condition, table[:, condition[0]]) * np.int32(1 << bit)
    return cells


@cache
def marginal_cells(count: int) -> np.ndarray:
    """(2^count, 3^count): which cells fit each way for conditions to be false, true or unknown."""
    return reduce(np.kron, [np.array([[1.0, 0, 1], [0, 1, 1]])] * count)


def shapley_values(evidence: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(cells, conditions, classes): each cell's evidence, split among its known conditions.

    Cells are in base 3, as in `CountTable`. A condition gets what knowing it adds to the expected
    evidence, averaged over all the orders in which the conditions could be learned. The evidence
    expected beforehand is shared evenly.
    """
    count = len(counts).bit_length() - 1
    powers, masses = 3 ** np.arange(count), counts @ marginal_cells(count) + 1e-9
    shares = np.zeros((len(evidence), count, evidence.shape[1]))
    for pattern in range(1, 1 << count):
        known = np.flatnonzero(pattern >> np.arange(count) & 1)
        cells = np.arange(1 << len(known))
        ternary = ((cells[:, None] >> np.arange(len(known)) & 1) - 2) @ powers[known] + 3**count - 1
        # For each cell and each subset that is learned, the masses of the cells that agree.
        possible = ((cells ^ cells[:, None, None]) & cells[:, None] == 0) * masses[ternary]
        expected = possible @ evidence[ternary] / possible.sum(axis=2, keepdims=True)
        shares[ternary[:, None], known] = shapley_factors(len(known)) @ expected
    return shares


@cache
def shapley_factors(count: int) -> np.ndarray:
    """For each condition, the factor of the evidence expected from each known subset."""
    factors = np.zeros((count, 1 << count))
    factors[:, 0] = 1 / count
    for bit, earlier in product(range(count), range(1 << count)):
        if not earlier >> bit & 1:
            chance = 1 / count / comb(count - 1, earlier.bit_count())
            factors[bit, earlier | 1 << bit] += chance
            factors[bit, earlier] -= chance
    return factors


def find_interactions(
    levels: Levels,
    table: np.ndarray,
    columns: list[int],
    labels: np.ndarray,
    weights: np.ndarray,
    scores: np.ndarray,
) -> list[Interaction]:
    """Interactions of the first few `columns`, whose cells explain the mistakes in `scores`.

    Each condition is the one that a score test finds most significant. The scores then move
    toward the labels in each cell, so that the next interaction looks for something else.
    """
    classes = scores.shape[1]
    if classes > _MAX_CLASSES:
        return []
    columns = columns[: _MAX_PAIRS // classes]
    by_column = np.ascontiguousarray(np.minimum(table[:, columns], _LEVELS).T, np.uint8)
    ordered = np.array(columns) < levels.n_numbers
    sizes = np.minimum(levels.sizes[columns], _LEVELS)
    scores, truth = np.array(scores.T, np.float32, order="C"), labels == np.arange(classes)[:, None]
    interactions: list[Interaction] = []
    for _ in range(_MAX_INTERACTIONS):
        odds = np.exp(np.maximum(scores - scores.max(axis=0), -30))
        odds /= odds.sum(axis=0)
        moments = np.vstack([truth - odds, odds * (1 - odds)]) * weights.astype(np.float32)
        moments = moments[1::2] if classes == 2 else moments  # one class mirrors the other
        if np.abs(moments[: len(moments) // 2]).max() < _MIN_ERROR:
            break
        half = len(moments) // 2
        by_row = aligned((len(labels), -(-2 * half // LANES) * LANES), np.float32)
        by_row[:, : 2 * half], by_row[:, 2 * half :] = moments.T, 0
        interaction: Interaction = ()
        cells = np.zeros(len(labels), np.uint8)
        while len(interaction) < MAX_CONDITIONS:
            gains = np.zeros((len(columns), _LEVELS), np.float32)
            sums = aligned((_LEVELS + 2, 1 << len(interaction), by_row.shape[1]), np.float32)
            _gains(by_column, ordered, sizes, cells, by_row, half, sums, gains)
            index, level = divmod(int(gains.argmax()), _LEVELS)
            if interaction and gains[index, level] < _MIN_GAIN:
                break
            condition = columns[index], level
            cells += holds(levels, condition, by_column[index]) * np.uint8(1 << len(interaction))
            interaction += (condition,)
        totals = np.array([np.bincount(cells, moment) for moment in moments])
        scores[-half:] += (_STEP * totals[:half] / (totals[half:] + _DAMPING)).take(cells, axis=1)
        if len(interaction) > 1 and interaction not in interactions:
            interactions.append(interaction)
    return interactions


@vector_kernel
def _gains(
    by_column: np.ndarray,
    ordered: np.ndarray,
    sizes: np.ndarray,
    cells: np.ndarray,
    moments: np.ndarray,
    half: int,
    sums: np.ndarray,
    gains: np.ndarray,
) -> None:
    """For each condition, how far it raises the sum over cells and classes of error^2 / variance.

    A row's `moments` are `half` errors, as many variances, and zeros up to a whole register. The
    last of `sums` is their total.
    """
    width, last = moments.shape[1], len(sums) - 1
    size, zero = sums.shape[1] * width, splat(np.float32(0))
    for column in range(len(by_column)):
        for at in range(0, (sizes[column] + 1) * size, LANES):
            store(sums, at, zero)
        for row in range(len(cells)):
            to = by_column[column, row] * size + cells[row] * width
            for at in range(0, width, LANES):
                store(sums, to + at, load(sums, to + at) + load(moments, row * width + at))
        for at in range(0, size, LANES):
            total = zero
            for level in range(sizes[column] + 1):
                total = total + load(sums, level * size + at)
                if ordered[column]:
                    store(sums, level * size + at, total)
            store(sums, last * size + at, total)
        unsplit = _statistic(sums, last, last, half)
        for level in range(sizes[column]):
            gains[column, level] = _statistic(sums, level, last, half) - unsplit


@inline
def _statistic(sums: np.ndarray, level: int, last: int, half: int) -> float:
    """The score statistic of the rows where a condition holds, plus that of the others."""
    statistic, damping = 0.0, np.float32(_DAMPING)
    for cell in range(sums.shape[1]):
        yes, both = sums[np.uint64(level), cell], sums[np.uint64(last), cell]
        for label in range(np.uint64(half)):
            error, variance = yes[label], yes[np.uint64(half) + label]
            errors, variances = both[label], both[np.uint64(half) + label]
            statistic += error * error / (variance + damping)
            statistic += (errors - error) * (errors - error) / (variances - variance + damping)
    return statistic
