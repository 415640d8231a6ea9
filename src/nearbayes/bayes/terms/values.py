"""How the cells of a term matrix are read."""

from typing import Any

import numpy as np

from nearbayes.features.inputs import check_finite
from nearbayes.features.matrices import canonical, values_of, with_values
from nearbayes.runtime.arrays import sparse_parts
from nearbayes.runtime.compile import inline, kernel

AS_IS = -1.0  # in place of a threshold: use the values themselves


@inline
def read(value: float, threshold: float) -> float:
    """With a threshold, a value counts 1 if it is above it, else 0."""
    if threshold == AS_IS:
        return np.float64(value)
    return 1.0 if value > threshold else 0.0


def split_missing(X: Any) -> tuple[Any, Any]:
    """X with 0 for NaN, and a matrix of 1 where NaN was."""
    values = values_of(X)
    missing = np.isnan(values)
    return with_values(X, np.where(missing, 0.0, values)), with_values(X, missing.astype(float))


def as_read(X: Any, threshold: float) -> Any:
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
    return canonical(X) if _has_repeats(*sparse_parts(X)[:2], np.full(X.shape[1], -1)) else X


@kernel
def _has_repeats(starts: np.ndarray, terms: np.ndarray, last_row: np.ndarray) -> bool:
    found = False
    for row in range(len(starts) - 1):
        for k in range(starts[row], starts[row + 1]):
            found |= last_row[terms[k]] == row
            last_row[terms[k]] = row
    return found
