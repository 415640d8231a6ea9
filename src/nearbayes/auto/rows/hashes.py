"""Hashes of rows that do not depend on the order of the columns or on the categories' codes."""

from collections.abc import Collection, Sequence

import numpy as np

from nearbayes.cells.spellings import key_of
from nearbayes.features.columns import Batch, Column, Schema
from nearbayes.features.hashing import combined, hash_names, mix_bits, mix_numbers, mix_texts
from nearbayes.runtime.threads import map_blocks

_BLOCK_VALUES = 500_000


class RowHasher:
    """Hashes the rows of one schema, without the `skipped` columns."""

    def __init__(self, schema: Schema, skipped: Collection[str] = ()) -> None:
        self._skipped, self._numbers = skipped, _by_name(schema.numbers, skipped)
        self._categories = _by_name(schema.categories, skipped)
        values = [["\0", *map(key_of, column.values)] for column in schema.categories]
        self._value_hashes = hash_names([value for column in values for value in column])
        self._first_values = np.cumsum([1, *map(len, values)])[:-1]

    def __call__(self, batch: Batch) -> np.ndarray:
        hashes, size = np.zeros(len(batch), np.uint64), batch.row_size

        def fill(start: int, stop: int) -> None:
            self._mix(batch, slice(start, stop), hashes[start:stop])

        map_blocks(fill, len(batch), 2 * size, int(_BLOCK_VALUES / size) + 1)
        return hashes

    def _mix(self, batch: Batch, rows: slice, hashes: np.ndarray) -> None:
        for name in sorted(batch.texts.keys() - self._skipped):
            mix_texts(batch.texts[name][rows], hashes)
        if len(self._numbers):
            mix_numbers(batch.numbers[rows].take(self._numbers, axis=1), hashes)
        if len(self._categories):
            values = np.maximum(batch.categories[rows], -1) + self._first_values
            values = values.take(self._categories, axis=1)
            mix_bits(self._value_hashes[values], hashes)
        for name in sorted(batch.vectors.keys() - self._skipped):
            mix_numbers(batch.vectors[name][rows], hashes)


def hash_rows(schema: Schema, batch: Batch) -> np.ndarray:
    return RowHasher(schema)(batch)


def with_labels(hashes: np.ndarray, classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Hashes of values and label. A label is hashed by name, since updates renumber classes."""
    return combined(hashes, hash_names(classes.tolist())[labels])


def digest(hashes: np.ndarray) -> int:
    """One hash for a set of rows in any order. The digests of batches add up, modulo 2^64."""
    return int(hashes.sum())


def _by_name(columns: Sequence[Column], skipped: Collection[str]) -> np.ndarray:
    names = [column.name for column in columns]
    return np.array([at for at in np.argsort(names) if names[at] not in skipped], int)
