"""Choosing k and the kernel width: one search, with rows left out, tries them all."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from nearbayes.features.hashing import combined, mix_bits
from nearbayes.features.matrices import values_of, with_values
from nearbayes.neighbors.curves import FLOORS, TuningGrid, kernel_widths, score_rules
from nearbayes.neighbors.fitted import LabelledRows
from nearbayes.neighbors.label_counts import LabelCounts
from nearbayes.neighbors.labelled_index import LabelledIndex
from nearbayes.neighbors.neighbour_labels import NeighbourLabels
from nearbayes.neighbors.voting import Decay, VotingRule

_MAX_VALIDATION_ROWS = 5000  # enough, since every k is scored on the same rows
_MIN_LARGEST_K = 50


def tune(index: LabelledRows, k: int | None, decay: Decay | None) -> tuple[VotingRule, TuningGrid]:
    """Choose k, or the kernel's width, where it is None. All outputs get the same.

    The error alone is noisy, and the log loss alone favours a large k at a cost in accuracy. So
    choose the least log loss among the rules whose error is within a standard error of the least.
    """
    ks = _candidate_ks(index.outputs[0].label_counts) if k is None else np.array([k])
    decays, scored = [] if decay is None else [decay], []
    for output in index.outputs:
        labelled_index = LabelledIndex(index.searcher, output.label_counts)
        neighbours, truth, weights, trials = _leave_out(labelled_index, int(ks[-1]))
        neighbours = neighbours.weighted(output.class_weights)
        if output.class_weights is not None:
            weights = weights * output.class_weights[truth]
        totals = output.label_counts.totals
        floors = np.multiply(FLOORS, totals.weights.sum() / totals.counts.sum())
        decays = decays or kernel_widths(neighbours)
        scored.append(score_rules(neighbours, truth, ks, decays, floors, weights))
    curves = replace(
        scored[0],
        log_loss=np.mean([each.log_loss for each in scored], axis=0),
        error=np.mean([each.error for each in scored], axis=0),
    )
    least = min(curves.error.min(), 1.0)
    too_wrong = curves.error > least + math.sqrt(least * (1 - least) / trials) + 1e-10
    # Little data cannot justify a large k, under which a rare class could never win.
    penalty = np.where(too_wrong, np.inf, np.log(ks) / (2 * trials))
    return curves.best(penalty[..., None]), curves


def _leave_out(
    labelled_index: LabelledIndex, depth: int
) -> tuple[NeighbourLabels, np.ndarray, np.ndarray, float]:
    """The left-out rows' neighbours, labels and weights, and the effective sample size."""
    label_counts = labelled_index.label_counts
    rows, counts, weights = _validation_rows(labelled_index)
    truth, population = label_counts.labels[rows], label_counts.repeats_are_population
    neighbours = labelled_index.left_out(depth, rows, "one_copy" if population else "copies")
    # The last row of a class is wrong under every rule, so it is not scored.
    survives = label_counts.totals.counts[truth] > (1 if population else counts) + 0.5
    return neighbours, truth, weights * survives, counts.sum() if population else len(rows)


def _candidate_ks(label_counts: LabelCounts) -> np.ndarray:
    """Every k through the square root of the rows; odd ones for two classes."""
    counts, stored = label_counts.totals.counts, label_counts.duplicates.count
    rows = min(counts.sum(), max(stored, 1e6))  # huge weights must not ask for a huge k
    max_k = min(max(math.ceil(math.sqrt(rows)) + 1, _MIN_LARGEST_K), max(int(rows) - 1, 1))
    return np.arange(1, max_k + 1, 2 if np.count_nonzero(counts) == 2 else 1)


def _validation_rows(labelled_index: LabelledIndex) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One row for each distinct pair of row and label, with that pair's count and weight."""
    label_counts = labelled_index.label_counts
    labels, duplicates = label_counts.labels, label_counts.duplicates
    rows = np.flatnonzero(label_counts.weights_of(np.arange(duplicates.count)))
    if duplicates.originals is not None:
        pairs = duplicates.originals_of(rows) * label_counts.classes + labels[rows]
        rows = rows[np.unique(pairs, return_index=True)[1]]
    if len(rows) > _MAX_VALIDATION_ROWS:
        originals, inverse = np.unique(duplicates.originals_of(rows), return_inverse=True)
        hashes = _layout_free_hashes(labelled_index.searcher.rows, originals)[inverse]
        order = np.argpartition(combined(hashes, labels[rows]), _MAX_VALIDATION_ROWS)
        rows = np.sort(rows[order[:_MAX_VALIDATION_ROWS]])
    table, cells = label_counts.by_original, (duplicates.originals_of(rows), labels[rows])
    return rows, table.counts[cells], table.weights[cells]


def _layout_free_hashes(rows: Any, chosen: np.ndarray) -> np.ndarray:
    """A hash of each chosen row that ignores the order of rows and columns, and their storage.

    A row's hash is the sum of its values' hashes, each multiplied by a hash of its whole column.
    Sums of integers do not depend on their order.
    """
    step = max((1 << 16) * rows.shape[0] // max(rows.size, 1), 1)
    blocks = [chosen[start : start + step] for start in range(0, len(chosen), step)]
    columns = np.zeros(rows.shape[1], np.uint64)
    for block in blocks:
        columns += np.ones(len(block), np.uint64) @ _value_hashes(rows[block])
    columns = combined(columns, columns) | np.uint64(1)
    return np.concatenate([_value_hashes(rows[block]) @ columns for block in blocks])


def _value_hashes(rows: Any) -> Any:
    """A matrix of the hash of each value. Zero hashes to zero, as if it were not stored."""
    with np.errstate(over="ignore"):  # float32 hides the last bits, which scaling may disturb
        values = values_of(rows).astype(np.float32)
    hashes = np.zeros(values.size, np.uint64)
    mix_bits(values.reshape(-1, 1), hashes)
    return with_values(rows, hashes.reshape(values.shape) * (values != 0))
