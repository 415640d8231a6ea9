"""Learned metrics, as maps from a source's features to the space that is searched."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nearbayes.features.matrices import canonical_matrix
from nearbayes.runtime.arrays import read_only, sparse_parts
from nearbayes.runtime.compile import vector_kernel
from nearbayes.storage.stored import Stored, require


@dataclass(frozen=True, eq=False)
class LinearMetric(Stored, tag="linear_metric"):
    """Keep some columns, then multiply by a weight for each or by a matrix of axes."""

    columns: np.ndarray
    factors: np.ndarray

    @classmethod
    def diagonal(cls, weights: np.ndarray) -> Self:
        columns = np.flatnonzero(weights)
        return cls(columns, weights[columns].astype(np.float32))

    @property
    def width(self) -> int:
        return self.factors.shape[-1]

    def __call__(self, points: np.ndarray) -> np.ndarray:
        points = points.take(self.columns, axis=1)
        if self.factors.ndim == 1:
            return np.multiply(points, self.factors, out=points)
        # BLAS sums in an order that depends on the batch; from float64, that is rounded away.
        return (points @ self.factors).astype(np.float32)

    def checked_width(self, input_width: int) -> int:
        columns, factors = self.columns, self.factors
        require(columns.dtype == int and np.isin(columns, range(input_width)).all(), "columns")
        require(factors.ndim in (1, 2) and columns.shape == factors.shape[:1], "axes")
        return self.width


@dataclass(frozen=True, eq=False)
class TermGains(Stored, tag="term_gains"):
    """Multiply each term by its gain, then drop the terms far lighter than a text's heaviest.

    Such terms slow the search and barely change its result.
    """

    gains: np.ndarray
    min_share: float = 0.1  # of the heaviest term's weight

    def __call__(self, matrix: Any) -> Any:
        starts = np.zeros(matrix.shape[0] + 1, matrix.indptr.dtype)
        ends = np.empty(matrix.shape[0], np.int64)
        terms, values = np.empty(matrix.nnz, np.int32), np.empty(matrix.nnz, np.float32)
        rule = read_only(self.gains), float(self.min_share)
        size = _apply_gains(*sparse_parts(matrix), *rule, ends, terms, values)
        starts[1:] = ends
        return canonical_matrix(starts, terms[:size], values[:size], matrix.shape[1])

    def checked_width(self, input_width: int) -> int:
        require((self.gains.shape, self.gains.dtype) == ((input_width,), np.float32), "term gains")
        return input_width


@vector_kernel
def _apply_gains(
    starts: np.ndarray,
    terms: np.ndarray,
    values: np.ndarray,
    gains: np.ndarray,
    min_share: float,
    ends: np.ndarray,
    kept_terms: np.ndarray,
    kept_values: np.ndarray,
) -> int:
    size = 0
    for row in range(len(ends)):
        first, last, heaviest = np.uint64(starts[row]), np.uint64(starts[row + 1]), np.float32(0)
        for at in range(first, last):
            heaviest = max(heaviest, values[at] * gains[terms[at]])
        for at in range(first, last):
            value = values[at] * gains[terms[at]]
            kept_terms[np.uint64(size)], kept_values[np.uint64(size)] = terms[at], value
            size += value >= min_share * heaviest
        ends[row] = size
    return size
