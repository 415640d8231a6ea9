"""Inputs in the form that kernels take, with no copy where one can be avoided."""

import ctypes
import math
from typing import Any

import numpy as np

_UNSIGNED = {4: np.dtype(np.uint32), 8: np.dtype(np.uint64)}
_COMPILED = frozenset(map(np.dtype, ("f8", "f4", "i8", "i4", "u1")))


def read_only(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """A C-ordered view that cannot be written, so that a kernel compiles once for any source."""
    array = np.ascontiguousarray(array, dtype).view()
    array.setflags(write=False)
    return array


def dense_rows(X: Any) -> int:
    """How many rows of a sparse matrix to make dense at once."""
    return max(2**21 // X.shape[1], 1)


def dense_block(X: Any, start: int, stop: int) -> tuple[np.ndarray, int, int]:
    """A read-only array, and the range of its rows that holds X[start:stop].

    Frames come column by column. Reading them in place is faster than transposing them first.
    """
    if not isinstance(X, np.ndarray):
        return read_only(X[start:stop].toarray(), np.float64), 0, stop - start
    if X.dtype in _COMPILED and X.flags.forc:
        X = X.view()
        X.setflags(write=False)
        return X, start, stop
    block = X[start:stop]
    return read_only(block, np.uint8 if X.dtype == bool else np.float64), 0, stop - start


def sparse_parts(X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A CSR matrix's starts, columns and values. Unsigned indices spare a test for negatives."""
    starts, columns, values = X.indptr, X.indices, X.data
    if values.dtype not in _COMPILED:
        values = values.view(np.uint8) if values.dtype == bool else values.astype(np.float64)
    return (
        read_only(starts.view(_UNSIGNED[starts.itemsize])),
        read_only(columns.view(_UNSIGNED[columns.itemsize])),
        read_only(values),
    )


def sparse_block(X: Any, start: int, stop: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The parts of X[start:stop]."""
    if X.data.dtype not in _COMPILED and X.data.dtype != bool:
        return sparse_parts(X[start:stop])  # so that only these values are converted
    starts, columns, values = sparse_parts(X)
    return starts[start : stop + 1], columns, values


def row_weights(weights: np.ndarray | None) -> np.ndarray:
    """Kernels take an empty array to mean that every row weighs 1."""
    return read_only(np.empty(0) if weights is None else weights, np.float64)


def aligned(shape: tuple[Any, ...], dtype: type) -> np.ndarray:
    """An empty array that starts on a cache line, so that no register load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.empty(size + 64, np.uint8)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(buffer.data)) % 64
    return np.ndarray(shape, dtype, buffer, start)
