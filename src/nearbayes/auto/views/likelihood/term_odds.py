"""The log-odds that a linear scorer gives each entry of a sparse matrix."""

from typing import Any

import numpy as np

from nearbayes.auto.views.attribution import Contrast
from nearbayes.bayes.terms.linear import LinearScorer
from nearbayes.features.matrices import with_values
from nearbayes.runtime.arrays import read_only
from nearbayes.runtime.compile import inline, vector_kernel


def term_odds(scorer: LinearScorer, matrix: Any, contrast: Contrast, scale: float = 1.0) -> Any:
    """A CSR matrix with the same entries. Only two classes' weights are read for each."""
    by_term = read_only(np.broadcast_to(scorer.by_term, scorer.n_terms))
    per_class = read_only(np.stack(np.broadcast_arrays(scorer.by_class, scale * scorer.scale)))
    table = scorer.entries.starts, scorer.entries.classes, read_only(scorer.by_entry)
    odds = matrix.data.astype(np.float64)
    rows = read_only(matrix.indptr, np.int64), read_only(matrix.indices, np.int32)
    _multiply(*rows, *contrast, *table, by_term, per_class, odds)
    return with_values(matrix, odds)


@inline
def _entry(classes: np.ndarray, values: np.ndarray, first: int, last: int, label: int) -> float:
    for at in range(np.uint64(first), np.uint64(last)):
        if classes[at] == label:
            return values[at]
    return 0.0


@vector_kernel
def _multiply(
    row_starts: np.ndarray,
    terms: np.ndarray,
    toward: np.ndarray,
    against: np.ndarray,
    starts: np.ndarray,
    classes: np.ndarray,
    by_entry: np.ndarray,
    by_term: np.ndarray,
    per_class: np.ndarray,
    values: np.ndarray,
) -> None:
    for row in range(len(toward)):
        a, b = toward[row], against[row]
        scale_a, scale_b = per_class[1, a], per_class[1, b]
        offset = per_class[0, a] * scale_a - per_class[0, b] * scale_b
        for at in range(np.uint64(row_starts[row]), np.uint64(row_starts[row + 1])):
            term = np.uint64(terms[at])
            first, last = starts[term], starts[term + np.uint64(1)]
            if last - first == per_class.shape[1]:
                of_a, of_b = by_entry[np.uint64(first + a)], by_entry[np.uint64(first + b)]
            else:
                of_a = _entry(classes, by_entry, first, last, a)
                of_b = _entry(classes, by_entry, first, last, b)
            shared = 0.0 if scale_a == scale_b else by_term[term] * (scale_a - scale_b)
            values[at] *= of_a * scale_a - of_b * scale_b + shared + offset
