"""The values of a term matrix: binarising them, and finding missing ones."""

from typing import Any

import numpy as np

from nearbayes.features.inputs import check_finite
from nearbayes.features.matrices import canonical, values_of, with_values
from nearbayes.runtime.arrays import sparse_parts
from nearbayes.runtime.compile import inline, kernel

NO_THRESHOLD = -1.0  # in place of a threshold: use the values themselves


@inline
def term_value(value: float, threshold: float) -> float:
    """With a threshold, a value counts 1 if it is above it, else 0."""
    if threshold == NO_THRESHOLD:
        return np.float64(value)
    return 1.0 if value > threshold else 0.0


def split_missing(X: Any) -> tuple[Any, Any]:
    """X with 0 for NaN, and a matrix of 1 where NaN was."""
    values = values_of(X)
    missing = np.isnan(values)
    return with_values(X, np.where(missing, 0.0, values)), with_values(X, missing.astype(float))


def term_values(X: Any, threshold: float) -> Any:
    """X with `term_value` applied to each value, and 0 for missing values."""
    values = values_of(X)
    if threshold != NO_THRESHOLD:
        return with_values(X, (values > np.float64(threshold)).astype(np.float32))
    check_finite(X, allow_nan=True)
    return split_missing(X)[0] if values.dtype.kind == "f" and np.isnan(values.sum()) else X


def without_duplicate_entries(X: Any) -> Any:
    """X with each entry stored once, as a threshold needs. Unsorted columns may stay unsorted."""
    if isinstance(X, np.ndarray) or X.has_canonical_format:
        return X
    return (
        canonical(X) if _has_duplicate_entries(*sparse_parts(X)[:2], np.full(X.shape[1], -1)) else X
    )


@kernel
def _has_duplicate_entries(starts: np.ndarray, terms: np.ndarray, last_row: np.ndarray) -> bool:
    found = False
    for row in range(len(starts) - 1):
        for k in range(starts[row], starts[row + 1]):
            found |= last_row[terms[k]] == row
            last_row[terms[k]] = row
    return found
