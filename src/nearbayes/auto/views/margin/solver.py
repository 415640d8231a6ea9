"""Dual coordinate descent on a multiclass margin, with log-count-ratio weights.

Each text is counted for its own class, and against the rival classes that it is mistaken for:

    weight[t, c] = alpha log((alpha + count of t for c) / (alpha + count of t against c))

On each visit, a row's counts against its rivals are set so that its class would lead each by a
margin of 1, less some slack. Its count for its own class is their sum. Rows that already have the
margin count for nothing, like rows that are not support vectors, so terms that repeat one
another's evidence stop adding up.
"""

from typing import Any

import numpy as np

from nearbayes.runtime.arrays import read_only, sparse_parts
from nearbayes.runtime.compile import inline, vector_kernel
from nearbayes.runtime.lanes import LANES, load, prefetch, splat, store

ALPHA = 2.0
PASSES = 3
_SLACK = 1 / 3  # the margin that a row of weight 1 gives up for each unit of its count
_RIVALS = 6  # at most, for each row
_NEGLIGIBLE = 0.01  # a change of count that is not worth a pass over the row's terms
_VISITS = 20_000  # rows in one call of the kernel, so that Ctrl-C is noticed


def fit_margins(
    matrix: Any, labels: np.ndarray, classes: int, weights: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """The weights of (terms, classes), from the given `rows` of a matrix of unit-length rows."""
    cells = matrix.shape[1] * classes
    table = np.zeros(cells + LANES, np.float32)  # a register may be read from any cell
    counts = np.zeros((2, cells), np.float32)
    rivals = np.full((len(labels), _RIVALS), -1, np.int32)
    against = np.zeros(rivals.shape, np.float32)
    scores, changes = np.zeros(classes + LANES, np.float32), np.zeros(classes, np.float32)
    data = *sparse_parts(matrix), read_only(labels, np.int64), read_only(weights, np.float64)
    scratch = scores, changes, np.empty(2 * _RIVALS + 1, np.int32)
    random = np.random.default_rng(0)
    for _ in range(PASSES):
        order = random.permutation(rows).astype(np.int64, copy=False)
        for start in range(0, len(order), _VISITS):
            _visit(order[start : start + _VISITS], *data, table, counts, rivals, against, *scratch)
    return table[:cells].reshape(-1, classes)


@inline
def _score(terms: Any, values: Any, table: Any, classes: int, scores: Any) -> None:
    """Lanes beyond the last class hold another term's weights, and are never looked at."""
    for first in range(0, classes, LANES):
        total = splat(np.float32(0))
        for at in range(len(terms)):
            total = total + splat(values[at]) * load(table, np.int64(terms[at]) * classes + first)
        store(scores, first, total)


@inline
def _recount(
    terms: Any, values: Any, label: int, change: float, sign: float, classes: int, state: Any
) -> None:
    """log(1 + u) is 2u / (2 + u) to within u^3 / 12, which spares a logarithm for each term."""
    table, counts = state
    for at in range(len(terms)):
        cell = np.uint64(np.int64(terms[at]) * classes + label)
        step = np.float32(change) * values[at]
        middle = np.float32(ALPHA) + counts[cell] + np.float32(0.5) * step
        table[cell] += np.float32(sign * ALPHA) * step / middle
        counts[cell] += step


@vector_kernel
def _visit(
    rows: np.ndarray,
    starts: np.ndarray,
    all_terms: np.ndarray,
    all_values: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    table: np.ndarray,
    counts: np.ndarray,
    rivals: np.ndarray,
    against: np.ndarray,
    scores: np.ndarray,
    changes: np.ndarray,
    touched: np.ndarray,
) -> None:
    """`changes` is all zeros between rows."""
    classes = len(changes)
    for position in range(len(rows)):
        row, ahead = rows[position], starts[rows[min(position + 1, len(rows) - 1)]]
        prefetch(all_terms, ahead)
        prefetch(all_values, ahead)
        first, last, own = starts[row], starts[row + 1], labels[row]
        terms, values = all_terms[first:last], all_values[first:last]
        _score(terms, values, table, classes, scores)
        length = np.float32(0)
        for at in range(len(values)):
            length += values[at] * values[at]

        # Take the row's present counts out of its scores.
        touched[0], listed = own, 1
        for slot in range(_RIVALS):
            rival, count = rivals[row, slot], against[row, slot]
            if rival >= 0:
                scores[rival] += count * length
                scores[own] -= count * length
                changes[rival] = -count
                changes[own] -= count
                touched[listed], rivals[row, slot] = rival, -1
                listed += 1

        # Admit rivals, strongest first, while they stay within the margin.
        stiffness, lead = length + _SLACK / weights[row], scores[own] - 1.0
        scores[own], shortfall, raised, admitted = -np.inf, 0.0, 0.0, 0
        while admitted < _RIVALS:
            rival, best = -1, np.float32(lead + raised)
            for label in range(classes):
                if scores[label] > best:
                    rival, best = label, scores[label]
            if rival < 0:
                break
            rivals[row, admitted], against[row, admitted] = rival, best - lead
            scores[rival], shortfall, admitted = -np.inf, shortfall + best - lead, admitted + 1
            raised = shortfall / (admitted + 1)
        for slot in range(admitted):
            rival = rivals[row, slot]
            against[row, slot] = (against[row, slot] - raised) / stiffness
            changes[rival] += against[row, slot]
            changes[own] += against[row, slot]
            touched[listed + slot] = rival

        for slot in range(listed + admitted):
            label = touched[slot]
            if abs(changes[label]) > _NEGLIGIBLE:
                side = np.int64(label != own)
                state = table, counts[side]
                _recount(terms, values, label, changes[label], 1.0 - 2 * side, classes, state)
            changes[label] = 0
