"""64-bit hashes of rows, the same in every process and under any order of named columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearbayes.features.columns import Batch, Column, Schema
from nearbayes.files.spelling import key_of
from nearbayes.simd.arrays import read_only
from nearbayes.simd.compile import kernel
from nearbayes.simd.threads import map_blocks

_WORDS_AT_ONCE = 500_000


@kernel
def _absorb(words: np.ndarray, starts: np.ndarray, hashes: np.ndarray) -> None:
    """Mix each run of words into its hash. The terms are independent, so the sum vectorises."""
    golden, odd = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
    half = np.uint64(32)
    for row in range(len(hashes)):
        first, seed = np.uint64(starts[row]), hashes[row]
        total = seed + golden
        for place in range(np.uint64(starts[row + 1]) - first):
            term = (seed + (np.uint64(place) << half) + words[first + np.uint64(place)]) * odd
            term = (term ^ (term >> half)) * golden
            total += term ^ (term >> half)
        total = (total ^ (total >> half)) * odd
        hashes[row] = total ^ (total >> half)


def _mix_runs(values: np.ndarray, starts: np.ndarray, hashes: np.ndarray) -> None:
    words = read_only(values).reshape(-1).view(np.uint32)
    _absorb(words, starts.astype(np.int64) * (values.itemsize // 4), hashes)


def _mix_rows(matrix: np.ndarray, hashes: np.ndarray) -> None:
    _mix_runs(matrix, np.arange(len(matrix) + 1) * matrix.shape[1], hashes)


def _mix_texts(texts: Sequence[str], hashes: np.ndarray) -> None:
    letters = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.uint32)
    _mix_runs(letters, np.cumsum([0, *map(len, texts)]), hashes)


def hash_names(names: Sequence[Any]) -> np.ndarray:
    hashes = np.zeros(len(names), np.uint64)
    _mix_texts(list(map(str, names)), hashes)
    return hashes


def mixed(hashes: np.ndarray, *columns: np.ndarray) -> np.ndarray:
    """Hashes that depend on these whole numbers too."""
    hashes = hashes.copy()
    for column in columns:
        _mix_rows(column.astype(np.uint64)[:, None], hashes)
    return hashes


def _by_name(columns: Sequence[Column]) -> np.ndarray:
    return np.argsort([column.name for column in columns])


class Fingerprints:
    """Hashes the rows of one schema. Categories go by value, since an update renumbers them."""

    def __init__(self, schema: Schema) -> None:
        self._numbers, self._categories = _by_name(schema.numbers), _by_name(schema.categories)
        values = [["\0", *map(key_of, column.values)] for column in schema.categories]
        self._values = hash_names([value for column in values for value in column])
        self._starts = np.cumsum([1, *map(len, values)])[:-1]

    def __call__(self, batch: Batch) -> np.ndarray:
        hashes = np.zeros(len(batch), np.uint64)
        if len(batch) == 1:
            self._mix(batch, slice(0, 1), hashes)
        elif len(batch):
            words = row_size(batch)
            map_blocks(
                lambda start, stop: self._mix(batch, slice(start, stop), hashes[start:stop]),
                len(batch),
                cost=2 * words,
                most=int(_WORDS_AT_ONCE / words) + 1,
            )
        return hashes

    def _mix(self, batch: Batch, rows: slice, hashes: np.ndarray) -> None:
        for name in sorted(batch.texts):
            _mix_texts(batch.texts[name][rows], hashes)
        if len(self._numbers):
            numbers = batch.numbers[rows].take(self._numbers, axis=1)
            _mix_rows(np.fmin(numbers, np.inf) + 0.0, hashes)  # one spelling of NaN, one of zero
        if len(self._categories):
            places = (batch.categories[rows] + self._starts).take(self._categories, axis=1)
            _mix_rows(self._values[places], hashes)
        for name in sorted(batch.vectors):
            block = batch.vectors[name][rows]
            if isinstance(block, np.ndarray):
                _mix_rows(np.add(block, 0.0, dtype=np.float64), hashes)
            else:
                _mix_runs(block.indices.astype(np.int64), block.indptr, hashes)
                _mix_runs(block.data.astype(np.float64), block.indptr, hashes)


def row_size(batch: Batch) -> float:
    """Roughly how many values and letters an average row holds."""
    step = len(batch) // 200 + 1
    letters = sum(step * sum(map(len, texts[::step])) for texts in batch.texts.values())
    tables = (batch.numbers, batch.categories, *batch.vectors.values())
    return 1 + (letters + sum(table.size for table in tables)) / max(len(batch), 1)


def total_size(batch: Batch) -> float:
    return len(batch) * row_size(batch)


def row_hashes(schema: Schema, batch: Batch) -> np.ndarray:
    return Fingerprints(schema)(batch)
