"""How the cells of a term matrix are read."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from nearbayes.bayes.arrays import sparse_parts
from nearbayes.features.inputs import check_finite
from nearbayes.simd.compile import inline, kernel

AS_IS = -1.0  # in place of a threshold: use the values themselves


@inline
def read(value: float, threshold: float) -> float:
    """With a threshold, a value counts 1 if it is above it, else 0."""
    if threshold == AS_IS:
        return np.float64(value)
    return 1.0 if value > threshold else 0.0


def with_values(X: Any, values: np.ndarray) -> Any:
    """A matrix like X, dense or CSR, that holds other values."""
    if isinstance(X, np.ndarray):
        return values
    return csr_array((values, X.indices, X.indptr), shape=X.shape)


def values_of(X: Any) -> np.ndarray:
    return X if isinstance(X, np.ndarray) else X.data


def split_missing(X: Any) -> tuple[Any, Any]:
    """X with 0 for NaN, and a matrix of 1 where NaN was."""
    values = values_of(X)
    missing = np.isnan(values)
    return with_values(X, np.where(missing, 0.0, values)), with_values(X, missing.astype(float))


def presence(X: Any, threshold: float) -> Any:
    """X as `read` sees it, with missing values as 0."""
    values = values_of(X)
    if threshold != AS_IS:
        return with_values(X, (values > np.float64(threshold)).astype(np.float32))
    check_finite(X, allow_nan=True)
    return split_missing(X)[0] if values.dtype.kind == "f" and np.isnan(values.sum()) else X


def without_repeats(X: Any) -> Any:
    """X with each cell stored once, as a threshold needs. Unsorted columns may stay unsorted."""
    if isinstance(X, np.ndarray) or X.has_canonical_format:
        return X
    if _has_repeats(*sparse_parts(X)[:2], np.full(X.shape[1], -1)):
        X = X.copy()
        X.sum_duplicates()
    return X


@kernel
def _has_repeats(starts: np.ndarray, terms: np.ndarray, last_row: np.ndarray) -> bool:
    found = False
    for row in range(len(starts) - 1):
        for k in range(starts[row], starts[row + 1]):
            found |= last_row[terms[k]] == row
            last_row[terms[k]] = row
    return found
