"""Find the rows that are copies of one another."""

from typing import Any

import numpy as np

from nearbayes.features.hashing import mix_bits, mix_numbers
from nearbayes.features.matrices import with_values
from nearbayes.runtime.threads import map_blocks

_BLOCK_VALUES = 1 << 17  # hashed at a time, so that the normalised copy stays in the CPU cache


def _normalised(values: np.ndarray) -> np.ndarray:
    """A copy in which all NaNs have the same bits, and so have 0.0 and -0.0."""
    values = np.fmin(values, np.float32(np.inf))
    values += 0
    return values


def _hashes(rows: Any) -> np.ndarray:
    count, width = rows.shape
    hashes = np.zeros(count, np.uint64)
    if isinstance(rows, np.ndarray):
        size, cost = _BLOCK_VALUES // max(width, 1) + 1, 2 + width
        map_blocks(lambda a, b: mix_bits(_normalised(rows[a:b]), hashes[a:b]), count, cost, size)
        return hashes
    if not rows.data.all():
        rows = rows.copy()
        rows.eliminate_zeros()
    mix_numbers(with_values(rows, _normalised(rows.data)), hashes)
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
    """Group the rows that are equal. NaN equals NaN.

    Parameters
    ----------
    rows : ndarray or canonical CSR matrix

    Returns
    -------
    first : ndarray of int
        The first row of each group, in ascending order.
    group : ndarray of int
        Each row's group, as an index into `first`.

    Examples
    --------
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
    while len(keys):  # after a hash collision, the rows that differ are compared again
        leads = np.append(True, (keys[1:] ^ keys[:-1]) > low)
        numbers = (keys & low).astype(np.intp)
        leaders, followers = numbers[leads][np.cumsum(leads) - 1][~leads], numbers[~leads]
        differ = _differ(rows, leaders, followers)
        original[followers[~differ]] = leaders[~differ]
        keys = keys[~leads][differ]
    is_first = original == np.arange(count)
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[original]
