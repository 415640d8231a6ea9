"""Rows that a schema has read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from nearbayes.features.matrices import stack


@dataclass(frozen=True, eq=False)
class Batch:
    """Typed cells. The columns of each kind come in the order of the schema's lists."""

    texts: dict[str, list[str]]  # "" if missing
    numbers: np.ndarray  # float64, (rows, columns), NaN if missing; dates are days since 1970
    categories: np.ndarray  # int32, (rows, columns), -1 if missing, -2 if unseen
    vectors: dict[str, Any]  # 2-D float32 or float64 arrays, or canonical CSR matrices
    origins: np.ndarray | None = None  # None: the rows are numbered 1, 2, 3...

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def row_numbers(self) -> np.ndarray:
        """Each row's number in the data that it came from, counted from 1."""
        return np.arange(1, len(self) + 1) if self.origins is None else self.origins

    @property
    def row_size(self) -> float:
        """Roughly how many numbers and letters an average row holds."""
        step = len(self) // 200 + 1
        letters = sum(step * sum(map(len, texts[::step])) for texts in self.texts.values())
        tables = (self.numbers, self.categories, *self.vectors.values())
        return 1 + (letters + sum(table.size for table in tables)) / max(len(self), 1)

    @property
    def size(self) -> float:
        return len(self) * self.row_size

    def take(self, rows: Any) -> Batch:
        """The rows at these positions, in this slice, or where this mask is true."""
        if isinstance(rows, slice):
            texts = {name: cells[rows] for name, cells in self.texts.items()}
            origins = np.arange(*rows.indices(len(self))) + 1
        else:
            rows = np.asarray(rows)
            rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.int64, copy=False)
            indices = rows.tolist() if self.texts else []
            texts = {name: [cells[row] for row in indices] for name, cells in self.texts.items()}
            origins = rows + 1
        return Batch(
            texts,
            self.numbers[rows],
            self.categories[rows],
            {name: matrix[rows] for name, matrix in self.vectors.items()},
            origins if self.origins is None else self.origins[rows],
        )

    def recoded(self, new_codes: Sequence[np.ndarray]) -> Batch:
        """The same rows under the codes of an extended schema."""
        categories = np.empty_like(self.categories)
        for column, codes in enumerate(new_codes):
            categories[:, column] = np.append(codes, (-2, -1))[self.categories[:, column]]
        return Batch(self.texts, self.numbers, categories, self.vectors, self.origins)

    @staticmethod
    def join(batches: Sequence[Batch]) -> Batch:
        """One batch after another. Rows of a later file are numbered on from the earlier ones."""
        origins: list[np.ndarray] = []
        for numbers in (batch.row_numbers for batch in batches if len(batch)):
            last = origins[-1].max() if origins else 0
            origins.append(numbers if numbers.min() > last else numbers + last)
        return Batch(
            {name: list(chain(*(b.texts[name] for b in batches))) for name in batches[0].texts},
            np.concatenate([batch.numbers for batch in batches]),
            np.concatenate([batch.categories for batch in batches]),
            {name: stack([b.vectors[name] for b in batches]) for name in batches[0].vectors},
            np.concatenate(origins) if origins else None,
        )
