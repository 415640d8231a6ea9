"""The labels of the training rows, counted once for each distinct row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from nearbayes.features.runs import ranges
from nearbayes.neighbors.duplicates import Duplicates
from nearbayes.neighbors.neighbour_labels import NeighbourLabels
from nearbayes.runtime.forks import cached_property
from nearbayes.search import Neighbours
from nearbayes.search.duplicates import repeats_are_the_population
from nearbayes.storage.stored import Stored, require


@dataclass(frozen=True, eq=False)
class WeightedCounts:
    """Row counts (see `row_counts`) and sample weights, summed into tables of one shape."""

    counts: Any
    weights: Any


@dataclass(frozen=True, eq=False)
class LabelCounts(Stored, tag="label_counts"):
    """Each row's label (int32, below `classes`) and weight (float64, or None for all 1).

    A row of weight w casts w votes and counts as w of the k neighbours, so whole weights equal
    repeated rows. A row lighter than 1 still counts as one neighbour, so weights that sum to 1 do
    not turn every row into a neighbour.
    """

    duplicates: Duplicates
    labels: np.ndarray
    classes: int
    weights: np.ndarray | None = None

    @cached_property
    def totals(self) -> WeightedCounts:
        """The count and weight of each class."""
        weights = np.bincount(self.labels, self.weights, self.classes).astype(np.float64)
        if self.weights is None:
            return WeightedCounts(weights, weights)
        counts = np.bincount(self.labels, row_counts(self.weights), self.classes)
        return WeightedCounts(counts, weights)

    @cached_property
    def prior(self) -> np.ndarray:
        return self.totals.weights / self.totals.weights.sum()

    @property
    def repeats_are_population(self) -> bool:
        """Whether few distinct rows recur so often that new rows will be copies of them too."""
        counts = np.rint(self.by_original.counts.sum(axis=1).clip(max=2**31)).astype(np.int64)
        return repeats_are_the_population(counts[counts > 0])

    def weights_of(self, rows: np.ndarray) -> np.ndarray:
        return np.ones(len(rows)) if self.weights is None else self.weights[rows]

    def sum(
        self, rows: np.ndarray, cells: tuple[Any, Any], shape: tuple[int, int]
    ) -> WeightedCounts:
        """Add each of `rows` to its cell of a CSR table."""
        weights = self.weights_of(rows)
        table = sparse.csr_array((weights, cells), shape)
        if self.weights is None:
            return WeightedCounts(table, table)
        return WeightedCounts(sparse.csr_array((row_counts(weights), cells), shape), table)

    @cached_property
    def by_original(self) -> WeightedCounts:
        """Rows x classes, with the labels of all copies in the row of the first."""
        rows = np.arange(self.duplicates.count, dtype=np.int32)
        originals = rows if self.duplicates.originals is None else self.duplicates.originals
        if self.weights is not None:
            rows = rows[self.weights > 0]
        cells = originals[rows], self.labels[rows]  # int32, which halves the table's indices
        return self.sum(rows, cells, (self.duplicates.count, self.classes))

    def labelled(self, found: Neighbours) -> NeighbourLabels:
        """The rows that a search found, and those that tie with them unlisted, with labels."""
        return self.with_rest(self.listed(found), found.rest)

    def listed(self, found: Neighbours) -> NeighbourLabels:
        """One entry for each label among the copies of each row that the search listed."""
        starts, rows, distances = found.starts, found.rows, found.distances
        if self.duplicates.originals is None:
            weights = self.weights_of(rows)
            counts = weights if self.weights is None else row_counts(weights)
            return NeighbourLabels(
                starts, rows, distances, self.labels[rows], counts, weights, self.prior
            )
        table = self.by_original.weights
        entries = table.indptr[rows]
        sizes = table.indptr[1:][rows] - entries
        if np.count_nonzero(sizes != 1):  # copies with different labels
            positions, entries = ranges(entries, sizes)
            starts, rows, distances = positions[starts], rows.repeat(sizes), distances.repeat(sizes)
        labels, weights = table.indices[entries].astype(np.int32, copy=False), table.data[entries]
        counts = weights if self.weights is None else self.by_original.counts.data[entries]
        return NeighbourLabels(starts, rows, distances, labels, counts, weights, self.prior)

    def with_rest(
        self, neighbours: NeighbourLabels, rest: np.ndarray, excluded: WeightedCounts | None = None
    ) -> NeighbourLabels:
        """Add the unlisted rows, class by class, where they all tie or where none was listed.

        `excluded` has what each query must not see, as queries x classes.
        """
        (queries,) = (np.isfinite(rest) | (neighbours.sizes == 0)).nonzero()
        if not len(queries):
            return neighbours
        listed = neighbours.take(queries)
        cells, shape = listed.queries * self.classes + listed.labels, (len(queries), self.classes)

        def unlisted(field: str) -> np.ndarray:
            seen = np.bincount(cells, getattr(listed, field), shape[0] * shape[1]).reshape(shape)
            unseen = getattr(self.totals, field) - seen
            return unseen - getattr(excluded, field)[queries].toarray() if excluded else unseen

        counts, weights = unlisted("counts"), unlisted("weights")
        positions, labels = np.nonzero(counts > 0.5)  # a row counts 1 or more; less is rounding
        owners = queries[positions]
        ends = neighbours.starts[owners + 1]
        return replace(
            neighbours,
            starts=neighbours.starts + np.searchsorted(owners, np.arange(len(neighbours) + 1)),
            rows=np.insert(neighbours.rows, ends, -1),
            distances=np.insert(neighbours.distances, ends, rest[owners]),
            labels=np.insert(neighbours.labels, ends, labels),
            counts=np.insert(neighbours.counts, ends, counts[positions, labels]),
            weights=np.insert(neighbours.weights, ends, np.maximum(weights[positions, labels], 0)),
        )

    def _loaded(self) -> None:
        labels, weights, shape = self.labels, self.weights, (self.duplicates.count,)
        require(isinstance(self.classes, int), "number of classes")
        require(labels.dtype == np.int32 and labels.shape == shape, "labels")
        require(labels.min() >= 0 and labels.max() < self.classes, "labels")
        if weights is not None:
            require(weights.dtype == np.float64 and weights.shape == shape, "weights")
            require(weights.min() >= 0 and 0 < weights.sum() < np.inf, "weights")
        present = np.count_nonzero(self.weights_of(np.arange(self.duplicates.count)))
        require(present == self.duplicates.present, "rows of weight zero")


def row_counts(weights: np.ndarray) -> np.ndarray:
    """How many of the k neighbours a row of each weight counts as."""
    return np.maximum(weights, weights > 0)
