"""A sparse table of terms by classes, laid out for scoring."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from nearbayes.features.runs import starts_of
from nearbayes.runtime.arrays import read_only, sparse_parts
from nearbayes.runtime.compile import kernel


@dataclass(frozen=True)
class PaddedCsr:
    """CSR in which a term that a quarter of the classes use has an entry for every class.

    Such a full row can be added with vector instructions, and common terms make up most of a text.
    """

    starts: np.ndarray
    classes: np.ndarray
    counts: np.ndarray
    n_classes: int

    @classmethod
    def of(cls, table: csr_array) -> Self:
        n_classes = table.shape[1]
        starts, classes, counts = sparse_parts(table)
        entries = read_only(starts, np.int64), read_only(classes, np.uint32), counts
        if table.nnz < table.shape[0] * n_classes:
            lengths = np.diff(entries[0])
            starts = starts_of(np.where(4 * lengths >= n_classes, n_classes, lengths))
            padded = starts, np.empty(starts[-1], np.uint32), np.zeros(starts[-1])
            _pad(*entries, n_classes, *padded)
            entries = read_only(padded[0]), read_only(padded[1]), read_only(padded[2])
        return cls(*entries, n_classes)

    def of_terms(self, values: np.ndarray | float) -> np.ndarray | float:
        """Each entry's value, given one per term or one for all."""
        return np.repeat(values, np.diff(self.starts)) if np.ndim(values) else values

    def of_classes(self, values: np.ndarray) -> np.ndarray:
        return np.tile(values, len(self.starts) - 1) if self._is_full else values.take(self.classes)

    def by_class(self, values: np.ndarray) -> np.ndarray:
        """Each class's sum, given one value per entry."""
        if self._is_full:
            return np.einsum("tc->c", values.reshape(-1, self.n_classes))
        return np.bincount(self.classes, values, self.n_classes)

    @property
    def _is_full(self) -> bool:
        return len(self.counts) == (len(self.starts) - 1) * self.n_classes

    def dense(self, values: np.ndarray, terms: np.ndarray | None = None) -> np.ndarray:
        """A new array of (terms, classes) from one value per entry."""
        shape = len(self.starts) - 1, self.n_classes
        if self._is_full:
            return values.reshape(shape).copy() if terms is None else values.reshape(shape)[terms]
        terms = np.arange(shape[0]) if terms is None else terms
        table = np.zeros((len(terms), self.n_classes))
        _expand(self.starts, self.classes, read_only(values), read_only(terms, np.int64), table)
        return table


@kernel
def _pad(
    starts: np.ndarray,
    classes: np.ndarray,
    counts: np.ndarray,
    n_classes: int,
    new_starts: np.ndarray,
    new_classes: np.ndarray,
    new_counts: np.ndarray,
) -> None:
    for term in range(len(starts) - 1):
        first = new_starts[term]
        full = new_starts[term + 1] - first == n_classes
        for c in range(n_classes if full else 0):
            new_classes[first + c] = c
        for k in range(starts[term], starts[term + 1]):
            entry = first + (np.int64(classes[k]) if full else k - starts[term])
            new_classes[entry], new_counts[entry] = classes[k], counts[k]


@kernel
def _expand(
    starts: np.ndarray, classes: np.ndarray, values: np.ndarray, terms: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(terms)):
        for k in range(starts[terms[row]], starts[terms[row] + 1]):
            out[row, classes[k]] = values[k]
