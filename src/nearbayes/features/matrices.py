"""Rows as a dense array or a CSR matrix, which is canonical if each row's columns ascend."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix, issparse, vstack


def canonical_matrix(starts: np.ndarray, columns: np.ndarray, data: np.ndarray, width: int) -> Any:
    """A CSR matrix whose columns are known to be sorted and distinct, so SciPy need not check."""
    matrix = csr_matrix((data, columns, starts), shape=(len(starts) - 1, width))
    matrix.has_canonical_format = True
    return matrix


def canonical(matrix: Any) -> Any:
    """The matrix itself if it is dense or canonical, or else a copy that is."""
    if not isinstance(matrix, np.ndarray) and not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def stack(matrices: Sequence[Any]) -> Any:
    """The rows of one matrix after another's; sparse if any of them is."""
    if not any(map(issparse, matrices)):
        return np.concatenate(matrices)
    return vstack(list(map(csr_array, matrices)), format="csr")


def frequencies(matrix: Any) -> np.ndarray:
    """The document frequencies: in how many rows each term occurs."""
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


def values_of(X: Any) -> np.ndarray:
    """An array itself, or the stored values of a sparse matrix."""
    return X if isinstance(X, np.ndarray) else X.data


def with_values(X: Any, values: np.ndarray) -> Any:
    """A matrix like X that holds other values."""
    if isinstance(X, np.ndarray):
        return values
    X = copy(X)
    X.data = values
    return X


def presence(matrix: Any) -> Any:
    """A sparse matrix with 1 in place of each stored value."""
    return with_values(matrix, np.ones_like(matrix.data))
