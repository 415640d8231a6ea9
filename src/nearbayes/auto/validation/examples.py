"""The labelled rows that a model is trained on."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from nearbayes.features.columns import Batch
from nearbayes.storage.stored import Stored, require

_MAX_HALF_LIVES = 10  # so that a class with only old rows is still known
MIN_ORDINARY_ROWS = 20


@dataclass(frozen=True)
class Examples(Stored, tag="examples"):
    """Each array has one item for each of the user's rows. `batch` may hold duplicates once."""

    batch: Batch
    batch_rows: np.ndarray  # each example's index in `batch`
    row_numbers: np.ndarray  # as the user knows them, from 1
    labels: np.ndarray
    weights: np.ndarray  # positive
    groups: np.ndarray | None  # hashes of the groups' names
    times: np.ndarray | None = None  # days since 1970, or any numbers in order; NaN if missing
    half_life: float | None = None  # a row's weight halves with every so many later rows
    # A mask of the rows that were picked for being hard. They train, but do not stand for new rows.
    picked: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        batch: Batch,
        labels: np.ndarray,
        weights: np.ndarray | None = None,
        groups: np.ndarray | None = None,
        times: np.ndarray | None = None,
    ) -> Self:
        weights = np.ones(len(batch)) if weights is None else weights
        return cls(batch, np.arange(len(batch)), batch.row_numbers, labels, weights, groups, times)

    def __len__(self) -> int:
        return len(self.batch_rows)

    def every_row(self) -> Batch:
        if len(self.batch) == len(self):
            return self.batch
        return replace(self.batch.take(self.batch_rows), origins=self.row_numbers)

    def take(self, rows: np.ndarray) -> Self:
        """The examples at these indices."""
        arrays = {
            field.name: array[rows]
            for field in fields(self)
            if isinstance(array := getattr(self, field.name), np.ndarray)
        }
        batch = replace(self.batch.take(arrays["batch_rows"]), origins=arrays["row_numbers"])
        changes: dict[str, Any] = arrays | {"batch": batch, "batch_rows": np.arange(len(rows))}
        return replace(self, **changes)

    def validation_shares(self) -> np.ndarray:
        """A factor for each weight when its row validates: 1, or 0 for a picked row.

        A class with only picked rows must still be scored, so together they count as half a row.
        If too few rows are ordinary to estimate anything, all the rows count.
        """
        if self.picked is None or np.count_nonzero(~self.picked) < MIN_ORDINARY_ROWS:
            return np.ones(len(self))
        sizes, ordinary = np.bincount(self.labels), np.bincount(self.labels, ~self.picked)
        return np.where(self.picked, (0.5 * (ordinary == 0) / sizes.clip(1))[self.labels], 1.0)

    def recency(self) -> np.ndarray:
        """A factor for each weight: 1 for the latest rows, and the mean for one with no time."""
        if self.times is None or self.half_life is None:
            return np.ones(len(self))
        dated = ~np.isnan(self.times)
        n_later = dated.sum() - np.sort(self.times[dated]).searchsorted(self.times, "right")
        factors = 0.5 ** np.minimum(n_later / self.half_life, _MAX_HALF_LIVES)
        return np.where(dated, factors, factors[dated].mean())

    def _loaded(self) -> None:
        columns = self.batch_rows, self.row_numbers, self.labels, self.weights, self.groups
        optional = self.times, self.picked
        require(all(c is None or c.shape == (len(self),) for c in columns + optional), "row counts")
        require(self.picked is None or self.picked.dtype == bool, "the picked rows")
        require(
            np.array_equal(np.unique(self.batch_rows), np.arange(len(self.batch)))
            and self.batch_rows.dtype.kind == self.labels.dtype.kind == "i"
            and self.labels.min() >= 0,
            "the stored rows' labels",
        )
