"""Find the rows that are copies of one another."""

from typing import Any

import numpy as np

from nearbayes.runtime.arrays import read_only, sparse_parts
from nearbayes.runtime.compile import inline, kernel
from nearbayes.runtime.threads import map_blocks

_ODD, _MIXER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)


@inline
def _hash_cell(value: float, column: int) -> Any:
    """Zeros hash to zero, and cells add up, so that dense and sparse rows agree."""
    bits = np.float64(value if value == value else np.nan).view(np.uint64)
    bits = (bits ^ (bits >> _HALF)) * ((np.uint64(2 * column + 1)) * _ODD)
    bits = (bits ^ (bits >> _HALF)) * _MIXER
    return bits ^ (bits >> _HALF) if value != 0 else np.uint64(0)


@kernel
def _hash_dense(rows: Any, hashes: Any) -> None:
    for i in range(np.uint64(len(rows))):
        total = np.uint64(0)
        for j in range(np.uint64(rows.shape[1])):
            total += _hash_cell(rows[i, j], np.int64(j))
        hashes[i] = total


@kernel
def _hash_sparse(starts: Any, columns: Any, values: Any, hashes: Any) -> None:
    for i in range(len(hashes)):
        total = np.uint64(0)
        for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            total += _hash_cell(values[at], np.int64(columns[at]))
        hashes[i] = total


def _hashes(rows: Any) -> np.ndarray:
    hashes = np.empty(rows.shape[0], np.uint64)
    if isinstance(rows, np.ndarray):
        rows = read_only(rows)
        map_blocks(lambda a, b: _hash_dense(rows[a:b], hashes[a:b]), len(rows), 2 + rows.shape[1])
    else:
        _hash_sparse(*sparse_parts(rows), hashes)
    return hashes


def _differ(rows: Any, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Which pairs of rows are not copies."""

    def block(start: int, stop: int) -> np.ndarray:
        a, b = rows[left[start:stop]], rows[right[start:stop]]
        differ = np.zeros(stop - start, bool)
        row, column = (a != b).nonzero()
        if len(row):
            missing = np.isnan(a[row, column]) & np.isnan(b[row, column])
            differ[row[~np.asarray(missing).ravel()]] = True
        return differ

    cells = max(rows.size // rows.shape[0], 1)
    return np.concatenate(map_blocks(block, len(left), 20 + cells, max((1 << 19) // cells, 1)))


def repeats_are_the_population(counts: np.ndarray) -> bool:
    """Whether new rows will repeat the training rows, given how often each distinct row occurs.

    By Good and Turing, the share of rows seen once is the chance that the next row is new. A file
    that was pasted several times has no such rows either, but its counts share a factor.
    """
    rows, distinct = counts.sum(), len(counts)
    if rows < 4 * distinct or np.count_nonzero(counts == 1) > 0.05 * rows:
        return False
    return bool(distinct**2 <= 2 * rows or rows >= 3 * distinct * np.gcd.reduce(counts))


def find_duplicates(rows: Any) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each set of copies, ascending, and each row's place in that list.

    >>> find_duplicates(np.array([[5.0], [np.nan], [5.0], [np.nan], [1.0]]))
    (array([0, 1, 4]), array([0, 1, 0, 1, 2]))
    """
    count = rows.shape[0]
    # With the row number in its low bits, one plain sort of the hashes brings copies together.
    low = np.uint64((1 << count.bit_length()) - 1)
    original = np.arange(count)
    keys = _hashes(rows)
    keys &= ~low
    keys |= original.view(np.uint64)
    keys.sort()
    alike = (keys[1:] ^ keys[:-1]) <= low
    if not np.count_nonzero(alike):
        return original, original
    keys = keys[np.append(alike, False) | np.append(False, alike)]
    while len(keys):  # rows that only share a hash with their leader go round again
        leads = np.append(True, (keys[1:] ^ keys[:-1]) > low)
        numbers = (keys & low).astype(np.intp)
        leaders, followers = numbers[leads][np.cumsum(leads) - 1][~leads], numbers[~leads]
        differ = _differ(rows, leaders, followers)
        original[followers[~differ]] = leaders[~differ]
        keys = keys[~leads][differ]
    is_first = original == np.arange(count)
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[original]
