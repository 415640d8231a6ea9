"""Sparse rows times term weights. Each kernel returns whether it met NaN or infinity."""

from typing import Any

import numpy as np

from nearbayes.bayes.terms.values import term_value
from nearbayes.runtime.compile import summing_kernel, vector_kernel
from nearbayes.runtime.lanes import WIDE_LANES, load, prefetch, splat, store

FEW_CLASSES = 8
_AHEAD = 8  # terms, whose weights are fetched while this one's are added


@vector_kernel
def sum_few_classes(
    starts: np.ndarray,
    terms: np.ndarray,
    values: np.ndarray,
    threshold: float,
    table: np.ndarray,
    bias: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> bool:
    """A register of classes at a time. Lanes past the last class hold the next term's weights."""
    not_finite, n_classes = False, len(bias)
    for row in range(len(out)):
        for first in range(0, n_classes, WIDE_LANES):
            total = splat(0.0)
            for k in range(starts[row], starts[row + 1]):
                not_finite |= not abs(values[k]) < np.inf
                weights = load(table, np.int64(terms[k]) * n_classes + first)
                total = total + splat(term_value(values[k], threshold)) * weights
            store(sums, first, total)
        for c in range(n_classes):
            out[row, c] = sums[c] + bias[c]
    return not_finite


@summing_kernel
def sum_entries(
    starts: np.ndarray,
    terms: np.ndarray,
    values: np.ndarray,
    threshold: float,
    entry_starts: np.ndarray,
    entry_classes: np.ndarray,
    by_entry: np.ndarray,
    by_term: np.ndarray,
    per_class: np.ndarray,
    out: np.ndarray,
) -> bool:
    """The rows of `per_class` are the weights by class, the scale and the bias."""
    not_finite = False
    n_classes = np.uint64(out.shape[1])
    for row in range(len(out)):
        for c in range(n_classes):
            out[row, c] = 0.0
        length = shared = 0.0
        for k in range(starts[row], starts[row + 1]):
            not_finite |= not abs(values[k]) < np.inf
            ahead: Any = min(np.int64(k) + _AHEAD, len(terms) - 1)
            later = np.int64(entry_starts[terms[ahead]])
            prefetch(by_entry, later)
            prefetch(entry_classes, later)
            term = np.uint64(terms[k])
            value = term_value(values[k], threshold)
            length += value
            shared += value * (by_term[term] if len(by_term) > 1 else by_term[0])
            first, last = (
                np.uint64(entry_starts[term]),
                np.uint64(entry_starts[term + np.uint64(1)]),
            )
            if last - first == n_classes:
                for c in range(n_classes):
                    out[row, c] += value * by_entry[first + c]
            else:
                for entry in range(first, last):
                    out[row, entry_classes[entry]] += value * by_entry[entry]
        for c in range(n_classes):
            total = out[row, c] + shared + length * per_class[0, c]
            out[row, c] = total * per_class[1, c] + per_class[2, c]
    return not_finite
