"""Find columns that say more together than Naive Bayes hears from them apart.

A *joint* is up to four yes/no questions, each on one column. Its answers form one more
categorical column, which Naive Bayes counts and weighs like any other.
"""

from functools import cache
from itertools import product
from math import comb

import numpy as np

from nearbayes.auto.tables.levels import Levels
from nearbayes.simd.arrays import aligned
from nearbayes.simd.compile import inline, vector_kernel
from nearbayes.simd.lanes import LANES, load, splat, store

# Each question is (column, level): is a number at most at that level, a category exactly at it?
Joint = tuple[tuple[int, int], ...]

MOST_QUESTIONS = 4
_MOST_JOINTS = 12
_MOST_CLASSES = 32  # with more, sixteen cells tell few of them apart
_MOST_PAIRS = 600  # columns x classes to search
_LEVELS = 130  # rarer values of a category are not asked about
_DAMPING = 2.0  # added to a cell's variance, to quieten nearly empty cells
_STEP = 0.7
_NO_MISTAKE = 0.1  # of probability, on the worst row
_LEAST_GAIN = 0.01  # a question that splits no cell gains only rounding


def answers(levels: Levels, question: tuple[int, int], cells: np.ndarray) -> np.ndarray:
    column, level = question
    return cells <= level if column < levels.numbers else cells == level


def joint_cells(levels: Levels, joint: Joint, table: np.ndarray) -> np.ndarray:
    """Each row's answers, as the bits of a number."""
    cells = np.zeros(len(table), np.int32)
    for bit, question in enumerate(joint):
        cells += answers(levels, question, table[:, question[0]]) * np.int32(1 << bit)
    return cells


def shares(evidence: np.ndarray, mass: np.ndarray, cell: int) -> np.ndarray:
    """Split `evidence[cell]` among the questions, by Shapley's rule.

    A question gets what its answer adds to the expected evidence, averaged over all the orders
    in which the answers could come. The evidence expected before any answer is shared evenly.
    """
    cells = np.arange(len(mass))
    possible = ((cells ^ cell) & cells[:, None] == 0) * (mass + 1e-9)  # given each set of answers
    expected = possible @ evidence / possible.sum(axis=1, keepdims=True)
    return _shapley(len(mass).bit_length() - 1) @ expected


@cache
def _shapley(count: int) -> np.ndarray:
    """For each question, the factor of the evidence expected from each set of answers."""
    factors = np.zeros((count, 1 << count))
    factors[:, 0] = 1 / count
    for bit, earlier in product(range(count), range(1 << count)):
        if not earlier >> bit & 1:
            chance = 1 / count / comb(count - 1, earlier.bit_count())
            factors[bit, earlier | 1 << bit] += chance
            factors[bit, earlier] -= chance
    return factors


def find_joints(
    levels: Levels,
    table: np.ndarray,
    columns: list[int],
    labels: np.ndarray,
    weights: np.ndarray,
    scores: np.ndarray,
) -> list[Joint]:
    """Joints of the first few `columns`, whose cells explain the mistakes in `scores`.

    Each question is the one that a score test finds most significant. The scores then move
    toward the labels in each cell, so that the next joint looks for something else.
    """
    classes = scores.shape[1]
    if classes > _MOST_CLASSES:
        return []
    columns = columns[: _MOST_PAIRS // classes]
    asked = np.ascontiguousarray(np.minimum(table[:, columns], _LEVELS).T, np.uint8)
    ordered = np.array(columns) < levels.numbers
    sizes = np.minimum(levels.sizes[columns], _LEVELS)
    scores, truth = np.array(scores.T, np.float32, order="C"), labels == np.arange(classes)[:, None]
    joints: list[Joint] = []
    for _ in range(_MOST_JOINTS):
        odds = np.exp(np.maximum(scores - scores.max(axis=0), -30))
        odds /= odds.sum(axis=0)
        moments = np.vstack([truth - odds, odds * (1 - odds)]) * weights.astype(np.float32)
        moments = moments[1::2] if classes == 2 else moments  # one class mirrors the other
        if np.abs(moments[: len(moments) // 2]).max() < _NO_MISTAKE:
            break
        half = len(moments) // 2
        by_row = aligned((len(labels), -(-2 * half // LANES) * LANES), np.float32)
        by_row[:, : 2 * half], by_row[:, 2 * half :] = moments.T, 0
        joint: Joint = ()
        cells = np.zeros(len(labels), np.uint8)
        while len(joint) < MOST_QUESTIONS:
            gains = np.zeros((len(columns), _LEVELS), np.float32)
            sums = aligned((_LEVELS + 2, 1 << len(joint), by_row.shape[1]), np.float32)
            _gains(asked, ordered, sizes, cells, by_row, half, sums, gains)
            place, level = divmod(int(gains.argmax()), _LEVELS)
            if joint and gains[place, level] < _LEAST_GAIN:
                break
            question = columns[place], level
            cells += answers(levels, question, asked[place]) * np.uint8(1 << len(joint))
            joint += (question,)
        totals = np.array([np.bincount(cells, moment) for moment in moments])
        scores[-half:] += (_STEP * totals[:half] / (totals[half:] + _DAMPING)).take(cells, axis=1)
        if len(joint) > 1 and joint not in joints:
            joints.append(joint)
    return joints


@vector_kernel
def _gains(
    asked: np.ndarray,
    ordered: np.ndarray,
    sizes: np.ndarray,
    cells: np.ndarray,
    moments: np.ndarray,
    half: int,
    sums: np.ndarray,
    gains: np.ndarray,
) -> None:
    """For each question, how far it raises the sum over cells and classes of error^2 / variance.

    A row's `moments` are `half` errors, as many variances, and zeros up to a whole register. The
    last of `sums` is their total.
    """
    width, last = moments.shape[1], len(sums) - 1
    size, zero = sums.shape[1] * width, splat(np.float32(0))
    for column in range(len(asked)):
        for at in range(0, (sizes[column] + 1) * size, LANES):
            store(sums, at, zero)
        for row in range(len(cells)):
            to = asked[column, row] * size + cells[row] * width
            for at in range(0, width, LANES):
                store(sums, to + at, load(sums, to + at) + load(moments, row * width + at))
        for at in range(0, size, LANES):
            total = zero
            for level in range(sizes[column] + 1):
                total = total + load(sums, level * size + at)
                if ordered[column]:
                    store(sums, level * size + at, total)
            store(sums, last * size + at, total)
        unsplit = _merit(sums, last, last, half)
        for level in range(sizes[column]):
            gains[column, level] = _merit(sums, level, last, half) - unsplit


@inline
def _merit(sums: np.ndarray, level: int, last: int, half: int) -> float:
    """Of the rows that answer yes, plus that of the others."""
    merit, damping = 0.0, np.float32(_DAMPING)
    for cell in range(sums.shape[1]):
        yes, both = sums[np.uint64(level), cell], sums[np.uint64(last), cell]
        for label in range(np.uint64(half)):
            error, variance = yes[label], yes[np.uint64(half) + label]
            errors, variances = both[label], both[np.uint64(half) + label]
            merit += error * error / (variance + damping)
            merit += (errors - error) * (errors - error) / (variances - variance + damping)
    return merit
