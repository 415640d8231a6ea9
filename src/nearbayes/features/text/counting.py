"""From rows of term indices to a sparse matrix of counts."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from nearbayes.features.matrices import canonical_matrix
from nearbayes.features.text.ragged import Ragged
from nearbayes.runtime.compile import kernel


class CsrBlock(NamedTuple):
    """Some rows of a matrix of counts."""

    starts: np.ndarray
    columns: np.ndarray
    counts: np.ndarray


def count_block(rows: Ragged, column_of: np.ndarray, width: int, dtype: DTypeLike) -> CsrBlock:
    """Count each row's items by `column_of[item]`, skipping -1. Small integer types saturate.

    One sort of (row, column) keys orders every row at once, with NumPy's vector instructions.
    """
    bits = width.bit_length()
    keys = np.empty(len(rows.items), np.int32 if len(rows.starts) << bits < 2**31 else np.int64)
    keys = keys[: _keys(*rows, column_of, bits, keys)]
    keys.sort()
    starts = np.zeros(len(rows.starts), np.int32)
    columns, counts = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32)
    size = _count_runs(keys, bits, starts, columns, counts)
    counts = counts[:size]
    if (dtype := np.dtype(dtype)).kind in "iu" and dtype.itemsize < 4:
        counts = np.minimum(counts, np.iinfo(dtype).max)
    return CsrBlock(starts, columns[:size], counts.astype(dtype))


class CsrBuilder:
    """Gathers blocks into one matrix, so that the whole is never held twice.

    `capacity` bounds the entries. Memory that is reserved but not written costs nothing.
    """

    def __init__(self, capacity: int, dtype: DTypeLike) -> None:
        self._columns, self._counts = np.empty(capacity, np.int32), np.empty(capacity, dtype)
        self._starts, self._size = [np.zeros(1, np.int64)], 0

    def add(self, rows: CsrBlock) -> None:
        begin, self._size = self._size, self._size + len(rows.columns)
        self._columns[begin : self._size] = rows.columns
        self._counts[begin : self._size] = rows.counts
        self._starts.append(rows.starts[1:] + np.int64(begin))

    def matrix(self, width: int) -> Any:
        self._columns.resize(self._size, refcheck=False)
        self._counts.resize(self._size, refcheck=False)
        index_type = np.int32 if self._size < 2**31 else np.int64
        starts = np.concatenate(self._starts, dtype=index_type)
        columns = self._columns.astype(index_type, copy=False)
        return canonical_matrix(starts, columns, self._counts, width)


@kernel
def _keys(
    starts: np.ndarray, items: np.ndarray, column_of: np.ndarray, bits: int, keys: np.ndarray
) -> int:
    count = 0
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            column = column_of[np.uint32(items[np.uint64(at)])]
            keys[np.uint64(count)] = row << bits | column
            count += column >= 0
    return count


@kernel
def _count_runs(
    keys: np.ndarray, bits: int, starts: np.ndarray, columns: np.ndarray, counts: np.ndarray
) -> int:
    """Each run of equal keys becomes one entry. A branch on repeats would be mispredicted."""
    size = run = 0
    previous, mask = -1, (1 << bits) - 1
    for key in keys:
        is_new = key != previous
        size += is_new
        run = 1 if is_new else run + 1
        columns[np.uint64(size - 1)], counts[np.uint64(size - 1)] = key & mask, run
        starts[np.uint64((key >> bits) + 1)], previous = size, key
    for row in range(1, len(starts)):
        starts[row] = max(starts[row], starts[row - 1])
    return size
