"""64-bit hashes of rows, the same in every process and on every CPU.

Model files hold these hashes, so the arithmetic is part of the file format. Each `mix_` function
updates one hash for each row in place, so that a row's parts can be mixed in one after another.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearbayes.runtime.arrays import read_only
from nearbayes.runtime.compile import kernel


def hash_names(names: Sequence[Any]) -> np.ndarray:
    hashes = np.zeros(len(names), np.uint64)
    mix_texts(list(map(str, names)), hashes)
    return hashes


def combined(hashes: np.ndarray, *columns: np.ndarray) -> np.ndarray:
    """New hashes that also depend on these columns of whole numbers."""
    hashes = hashes.copy()
    for column in columns:
        mix_bits(column.astype(np.uint64)[:, None], hashes)
    return hashes


def mix_texts(texts: Sequence[str], hashes: np.ndarray) -> None:
    letters = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.uint32)
    _mix_runs(letters, np.cumsum([0, *map(len, texts)]), hashes)


def mix_numbers(matrix: Any, hashes: np.ndarray) -> None:
    """Rows of a dense or CSR matrix. Dense rows hash alike whichever NaN or zero they hold."""
    if isinstance(matrix, np.ndarray):
        mix_bits(np.fmin(matrix, np.inf, dtype=np.float64) + 0.0, hashes)
    else:
        _mix_runs(matrix.indices.astype(np.int64), matrix.indptr, hashes)
        _mix_runs(matrix.data.astype(np.float64), matrix.indptr, hashes)


def mix_bits(matrix: np.ndarray, hashes: np.ndarray) -> None:
    """Rows of a matrix of 4-byte or 8-byte values, as they lie in memory."""
    _mix_runs(matrix, np.arange(len(matrix) + 1) * matrix.shape[1], hashes)


def _mix_runs(values: np.ndarray, starts: np.ndarray, hashes: np.ndarray) -> None:
    words = read_only(values).reshape(-1).view(np.uint32)
    _mix_words(words, starts.astype(np.int64) * (values.itemsize // 4), hashes)


@kernel
def _mix_words(words: np.ndarray, starts: np.ndarray, hashes: np.ndarray) -> None:
    """Mix each run of words into its hash. The terms are independent, so the sum vectorises."""
    golden, odd = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
    half = np.uint64(32)
    for row in range(len(hashes)):
        first, seed = np.uint64(starts[row]), hashes[row]
        total = seed + golden
        for index in range(np.uint64(starts[row + 1]) - first):
            term = (seed + (np.uint64(index) << half) + words[first + np.uint64(index)]) * odd
            term = (term ^ (term >> half)) * golden
            total += term ^ (term >> half)
        total = (total ^ (total >> half)) * odd
        hashes[row] = total ^ (total >> half)
