"""The labelled rows that a model is trained on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearbayes.features.columns import Batch
from nearbayes.storage.stored import Stored, require


@dataclass(frozen=True)
class Examples(Stored, tag="examples"):
    """Each array has one item for each of the user's rows. `batch` may hold duplicates once."""

    batch: Batch
    batch_rows: np.ndarray  # each example's index in `batch`
    row_numbers: np.ndarray  # as the user knows them, from 1
    labels: np.ndarray
    weights: np.ndarray  # positive
    groups: np.ndarray | None  # hashes of the groups' names

    @classmethod
    def of(
        cls,
        batch: Batch,
        labels: np.ndarray,
        weights: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> Self:
        weights = np.ones(len(batch)) if weights is None else weights
        return cls(batch, np.arange(len(batch)), batch.row_numbers, labels, weights, groups)

    def __len__(self) -> int:
        return len(self.batch_rows)

    def every_row(self) -> Batch:
        if len(self.batch) == len(self):
            return self.batch
        return replace(self.batch.take(self.batch_rows), origins=self.row_numbers)

    def _loaded(self) -> None:
        columns = self.batch_rows, self.row_numbers, self.labels, self.weights, self.groups
        require(all(c is None or c.shape == (len(self),) for c in columns), "row counts")
        require(
            np.array_equal(np.unique(self.batch_rows), np.arange(len(self.batch)))
            and self.batch_rows.dtype.kind == self.labels.dtype.kind == "i"
            and self.labels.min() >= 0,
            "the stored rows' labels",
        )
