"""The labelled rows that a model is trained on."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from nearbayes.features.columns import Batch
from nearbayes.storage.stored import Stored, require

_MAX_HALF_LIVES = 10  # so that a class with only old rows is still known
MIN_ORDINARY_ROWS = 20
_PROBE_SHARE = 1e-6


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
    # During one fit, a mask of the picked rows that get left-out scores, with next to no weight.
    probed: np.ndarray | None = None
    ids: np.ndarray | None = None  # strings; "" if a row has none
    # The values of the near-duplicates that `batch` holds as another row, with their row numbers.
    merged_rows: Batch | None = None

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
        batch, rows = self.batch, self.batch_rows
        if self.merged_rows is not None:
            merged = np.isin(self.row_numbers, self.merged_rows.row_numbers)
            rows = np.where(merged, len(batch) + merged.cumsum() - 1, rows)
            batch = Batch.join([batch, self.merged_rows])
        return replace(batch.take(rows), origins=self.row_numbers)

    def unmerged(self, batch: Batch | None = None) -> Self:
        """As before a fit, with a row of `batch` for each example. The default is `every_row`."""
        batch, rows = self.every_row() if batch is None else batch, np.arange(len(self))
        return replace(self, batch=batch, batch_rows=rows, merged_rows=None, half_life=None)

    def followed_by(self, new: Self) -> Self:
        """Both sets of unmerged examples. An array that only one has is filled with blanks."""
        blanks = {"ids": "", "picked": False}
        changes: dict[str, Any] = {}
        for name in "row_numbers", "labels", "weights", "groups", "times", *blanks:
            arrays = [getattr(one, name) for one in (self, new)]
            if like := [array for array in arrays if array is not None]:
                changes[name] = np.concatenate(
                    [
                        np.full(len(one), blanks[name], like[0].dtype) if array is None else array
                        for one, array in zip((self, new), arrays, strict=True)
                    ]
                )
        batch = replace(Batch.join([self.batch, new.batch]), origins=changes["row_numbers"])
        return replace(self, batch=batch, batch_rows=np.arange(len(batch)), **changes)

    @property
    def names(self) -> np.ndarray:
        """Each row's id or, if it has none, its row number. Beside ids that reads "row 7"."""
        if self.ids is None:
            return self.row_numbers
        names, blank = self.ids.copy(), self.ids == ""
        names[blank] = [f"row {number}" for number in self.row_numbers[blank].tolist()]
        return names

    def take(self, rows: np.ndarray) -> Self:
        """The examples at these indices, each with its row of `batch`."""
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
        lacking = np.bincount(self.labels, ~self.picked) == 0
        shares = ~self.picked + (0.5 * lacking / np.bincount(self.labels).clip(1))[self.labels]
        return shares if self.probed is None else np.maximum(shares, _PROBE_SHARE * self.probed)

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
        optional = self.times, self.picked, self.probed, self.ids
        require(all(c is None or c.shape == (len(self),) for c in columns + optional), "row counts")
        require(self.picked is None or self.picked.dtype == bool, "the picked rows")
        require(self.ids is None or set(map(type, self.ids)) == {str}, "the ids")
        if (merged := self.merged_rows) is not None:
            require(
                np.isin(self.row_numbers, merged.row_numbers).sum() == len(merged), "row counts"
            )
        require(
            np.array_equal(np.unique(self.batch_rows), np.arange(len(self.batch)))
            and self.batch_rows.dtype.kind == self.labels.dtype.kind == "i"
            and self.labels.min() >= 0,
            "the stored rows' labels",
        )
