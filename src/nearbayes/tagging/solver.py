"""A linear support vector machine for each tag, by dual coordinate descent on the squared hinge.

BLOCK tags are trained side by side, so that one pass over a row's features serves them all.
"""

from typing import Any

import numpy as np

from nearbayes.runtime.arrays import aligned, read_only, sparse_parts
from nearbayes.runtime.compile import vector_kernel
from nearbayes.runtime.lanes import LANES, load, splat, store

BLOCK = 16
# The share of the exact step that each pass takes. Short last steps keep the rows that happen to
# come last from swaying the weights.
STEPS = 1.0, 1.0, 0.7, 0.4, 0.2
BIAS_FEATURE = 0.3  # the value of the constant feature
_NEGLIGIBLE = 0.002  # a change of a dual variable that is not worth a pass over the features
_VISITS = 20_000  # rows in one call of the kernel, so that Ctrl-C is noticed


def fit_block(
    matrix: Any, truth: np.ndarray, costs: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weights (features, tags) and biases for up to BLOCK tags, from some `rows`.

    With y = 1 where `truth` (rows, tags) is set and -1 elsewhere, each tag minimises
    |w|^2 / 2 + sum of cost x max(0, 1 - y (w.x + bias))^2. The bias is shrunk toward -1, where a
    row without the tag costs nothing, so a rare tag's weights stay sparse.
    """
    n_tags = truth.shape[1]
    signs = np.zeros((len(truth), BLOCK), np.int8)
    signs[:, :n_tags] = 2 * truth - 1
    table = aligned((matrix.shape[1], BLOCK), np.float32)
    table.fill(0)
    biases, duals = np.full(BLOCK, -1, np.float32), np.zeros(signs.shape, np.float32)
    data = *sparse_parts(matrix), signs, read_only(costs, np.float64)
    state = table.reshape(-1), biases, duals, np.zeros(BLOCK, np.float32)
    random = np.random.default_rng(0)
    for step in STEPS:
        order = random.permutation(rows).astype(np.int64, copy=False)
        for start in range(0, len(order), _VISITS):
            _visit(order[start : start + _VISITS], step, *data, *state)
    return table[:, :n_tags], biases[:n_tags]


@vector_kernel
def _visit(
    rows: np.ndarray,
    step: float,
    starts: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
    signs: np.ndarray,
    costs: np.ndarray,
    table: np.ndarray,
    biases: np.ndarray,
    duals: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """`scratch` holds a row's scores, and then the changes of its dual variables."""
    for row in rows:
        first, last = starts[row], starts[row + 1]
        length = np.float32(BIAS_FEATURE**2)
        for at in range(first, last):
            length += values[at] * values[at]
        for lane in range(0, BLOCK, LANES):
            total = load(biases, lane)
            for at in range(first, last):
                cell = np.int64(features[at]) * BLOCK + lane
                total = total + splat(values[at]) * load(table, cell)
            store(scratch, lane, total)

        slack, moved = 0.5 / costs[row], False
        rate = step / (length + slack)
        for tag in range(BLOCK):
            sign, dual = signs[row, tag], duals[row, tag]
            change = max(rate * (1 - sign * scratch[tag] - slack * dual), -dual) * sign * sign
            change *= abs(change) > _NEGLIGIBLE * rate
            duals[row, tag] += change
            scratch[tag] = sign * change
            biases[tag] += sign * change * BIAS_FEATURE**2
            moved |= change != 0
        if moved:
            for lane in range(0, BLOCK, LANES):
                changes = load(scratch, lane)
                for at in range(first, last):
                    cell = np.int64(features[at]) * BLOCK + lane
                    store(table, cell, load(table, cell) + splat(values[at]) * changes)
