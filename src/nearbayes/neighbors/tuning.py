"""Choosing k and the kernel width: one search, with rows left out, tries them all."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from nearbayes.neighbors.curves import FLOORS, TuningGrid, kernel_widths, score_rules
from nearbayes.neighbors.fitted import LabelledRows
from nearbayes.neighbors.label_counts import LabelCounts
from nearbayes.neighbors.labelled_index import LabelledIndex
from nearbayes.neighbors.neighbour_labels import NeighbourLabels
from nearbayes.neighbors.voting import Decay, VotingRule

_SAMPLE = 5000  # every k is scored on the same rows, so their differences settle early
_LEAST_DEPTH = 50


def tune(index: LabelledRows, k: int | None, decay: Decay | None) -> tuple[VotingRule, TuningGrid]:
    """Choose k, or the kernel's width, where it is None. All outputs get the same.

    The error alone is noisy, and the log loss alone buys smoothness with accuracy. So the choice
    is the least log loss among the rules whose error is within a standard error of the least.
    """
    ks = _sizes(index.outputs[0].label_counts) if k is None else np.array([k])
    decays, scored = [] if decay is None else [decay], []
    for output in index.outputs:
        labelled_index, class_weights = (
            LabelledIndex(index.searcher, output.label_counts),
            output.class_weights,
        )
        poll, truth, weights, trials = _trial(labelled_index, int(ks[-1]))
        if class_weights is not None:
            poll, weights = poll.weighted(class_weights), weights * class_weights[truth]
        totals = labelled_index.label_counts.totals
        floors = np.multiply(FLOORS, totals.weights.sum() / totals.seats.sum())
        decays = decays or kernel_widths(poll)
        scored.append(score_rules(poll, truth, ks, decays, floors, weights))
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


def _trial(
    labelled_index: LabelledIndex, depth: int
) -> tuple[NeighbourLabels, np.ndarray, np.ndarray, float]:
    """A poll of left-out rows, their labels and weights, and how many independent rows that is."""
    label_counts = labelled_index.label_counts
    rows, seats, weights = _sample(labelled_index)
    truth, population = label_counts.labels[rows], label_counts.repeats_are_population
    poll = labelled_index.left_out(depth, rows, "seat" if population else "copies")
    # A row whose class vanishes with it is wrong under every rule.
    survives = label_counts.totals.seats[truth] > (1 if population else seats) + 0.5
    return poll, truth, weights * survives, seats.sum() if population else len(rows)


def _sizes(label_counts: LabelCounts) -> np.ndarray:
    """Every k through the square root of the rows; odd ones for two classes."""
    seats, stored = label_counts.totals.seats, label_counts.duplicates.count
    rows = min(seats.sum(), max(stored, 1e6))  # huge weights must not ask for a huge k
    most = min(max(math.ceil(math.sqrt(rows)) + 1, _LEAST_DEPTH), max(int(rows) - 1, 1))
    return np.arange(1, most + 1, 2 if np.count_nonzero(seats) == 2 else 1)


def _sample(labelled_index: LabelledIndex) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One row for each distinct pair of row and label, with that pair's seats and weight."""
    label_counts = labelled_index.label_counts
    rows = np.flatnonzero(label_counts.weights_of(np.arange(label_counts.duplicates.count)))
    if label_counts.duplicates.originals is not None:
        pairs = (
            label_counts.duplicates.originals_of(rows) * label_counts.classes
            + label_counts.labels[rows]
        )
        rows = rows[np.unique(pairs, return_index=True)[1]]
    if len(rows) > _SAMPLE:
        originals = np.unique(label_counts.duplicates.originals_of(rows))
        prints = np.zeros(label_counts.duplicates.count, np.uint64)
        prints[originals] = _fingerprints(labelled_index.searcher.rows, originals)
        lots = _mix(
            prints[label_counts.duplicates.originals_of(rows)]
            + label_counts.labels[rows].astype(np.uint64)
        )
        rows = np.sort(rows[np.argpartition(lots, _SAMPLE)[:_SAMPLE]])
    counts, cells = (
        label_counts.by_head,
        (label_counts.duplicates.originals_of(rows), label_counts.labels[rows]),
    )
    return rows, counts.seats[cells], counts.weights[cells]


def _fingerprints(rows: Any, chosen: np.ndarray) -> np.ndarray:
    """A hash of each chosen row that ignores the order of rows and columns, and their storage.

    A sample drawn by it is the same however the data is laid out. Each column is known by the
    hashes of its values, and sums of integers do not depend on their order.
    """
    step = max((1 << 16) * rows.shape[0] // max(rows.size, 1), 1)
    blocks = [chosen[start : start + step] for start in range(0, len(chosen), step)]
    columns = np.zeros(rows.shape[1], np.uint64)
    for block in blocks:
        columns += np.ones(len(block), np.uint64) @ _hashed(rows[block])
    columns = _mix(columns) | np.uint64(1)
    return np.concatenate([_hashed(rows[block]) @ columns for block in blocks])


def _hashed(rows: Any) -> Any:
    if sparse.issparse(rows):
        return sparse.csr_array((_hashed(rows.data), rows.indices, rows.indptr), rows.shape)
    with np.errstate(over="ignore"):  # float32 hides the last bits, which scaling may disturb
        return _mix((rows.astype(np.float32) + np.float32(0)).view(np.uint32).astype(np.uint64))


def _mix(bits: np.ndarray) -> np.ndarray:
    """Scramble in place. Zero stays zero."""
    for _ in range(2):
        bits *= np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(32)
    return bits
