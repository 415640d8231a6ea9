"""The labels of the training rows, counted once for each distinct row."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from nearbayes.features.runs import ranges
from nearbayes.neighbors.duplicates import Duplicates
from nearbayes.neighbors.neighbour_labels import NeighbourLabels
from nearbayes.search import Neighbours
from nearbayes.storage.stored import Stored, require

_POPULATION_REPEATS = 8  # a file pasted together a few times stays under this


@dataclass(frozen=True, eq=False)
class Counts:
    """Seats and vote weights, summed into two tables of the same shape."""

    seats: Any
    weights: Any


@dataclass(frozen=True, eq=False)
class LabelCounts(Stored, tag="label_counts"):
    """Each row's label (int32, below `classes`) and weight (float64, or None for all 1).

    A row of weight w votes as w rows and fills w of the k seats, so whole weights equal repeated
    rows. A row lighter than 1 still fills a whole seat, so weights that sum to 1 do not turn
    every row into a neighbour.
    """

    duplicates: Duplicates
    labels: np.ndarray
    classes: int
    weights: np.ndarray | None = None

    @classmethod
    def count(
        cls,
        duplicates: Duplicates,
        labels: np.ndarray,
        classes: int,
        weights: np.ndarray | None = None,
    ) -> "LabelCounts":
        weights = None if weights is None else np.array(weights, dtype=np.float64)
        return cls(duplicates, labels.astype(np.int32, copy=False), int(classes), weights)

    @cached_property
    def totals(self) -> Counts:
        """Of each class."""
        weights = np.bincount(self.labels, self.weights, self.classes).astype(np.float64)
        if self.weights is None:
            return Counts(weights, weights)
        return Counts(np.bincount(self.labels, seats_of(self.weights), self.classes), weights)

    @cached_property
    def prior(self) -> np.ndarray:
        return self.totals.weights / self.totals.weights.sum()

    @property
    def repeats_are_population(self) -> bool:
        """Whether few distinct rows recur so often that new rows will be copies of them too."""
        first = self.duplicates.first
        distinct = self.duplicates.count if first is None else len(first)
        return bool(self.totals.seats.sum() >= _POPULATION_REPEATS * distinct)

    def weights_of(self, rows: np.ndarray) -> np.ndarray:
        return np.ones(len(rows)) if self.weights is None else self.weights[rows]

    def sum(self, rows: np.ndarray, cells: tuple[Any, Any], shape: tuple[int, int]) -> Counts:
        """Add each of `rows` to its cell of a CSR table."""
        weights = self.weights_of(rows)
        table = sparse.csr_array((weights, cells), shape)
        if self.weights is None:
            return Counts(table, table)
        return Counts(sparse.csr_array((seats_of(weights), cells), shape), table)

    @cached_property
    def by_head(self) -> Counts:
        """Rows x classes, with the labels of all copies in the row of the first."""
        rows = np.arange(self.duplicates.count, dtype=np.int32)
        originals = rows if self.duplicates.originals is None else self.duplicates.originals
        if self.weights is not None:
            rows = rows[self.weights > 0]
        cells = originals[rows], self.labels[rows]  # int32, which halves the table's indices
        return self.sum(rows, cells, (self.duplicates.count, self.classes))

    def poll(self, found: Neighbours) -> NeighbourLabels:
        """The votes of the rows that a search found."""
        return self.with_rest(self.listed(found), found.rest)

    def listed(self, found: Neighbours) -> NeighbourLabels:
        starts, rows, distances = found.starts, found.rows, found.distances
        if self.duplicates.originals is None:
            weights = self.weights_of(rows)
            seats = weights if self.weights is None else seats_of(weights)
            return NeighbourLabels(
                starts, rows, distances, self.labels[rows], seats, weights, self.prior
            )
        table = self.by_head.weights
        entries = table.indptr[rows]
        sizes = table.indptr[1:][rows] - entries
        if np.count_nonzero(sizes != 1):  # copies with different labels
            places, entries = ranges(entries, sizes)
            starts, rows, distances = places[starts], rows.repeat(sizes), distances.repeat(sizes)
        labels, weights = table.indices[entries].astype(np.int32, copy=False), table.data[entries]
        seats = weights if self.weights is None else self.by_head.seats.data[entries]
        return NeighbourLabels(starts, rows, distances, labels, seats, weights, self.prior)

    def with_rest(
        self, poll: NeighbourLabels, rest: np.ndarray, absent: Counts | None = None
    ) -> NeighbourLabels:
        """Add the unlisted rows, class by class, where they all tie or where none was listed.

        `absent` has what each query must not see, as queries x classes.
        """
        (queries,) = (np.isfinite(rest) | (poll.starts[1:] == poll.starts[:-1])).nonzero()
        if not len(queries):
            return poll
        listed = poll.take(queries)
        cells, shape = listed.queries * self.classes + listed.labels, (len(queries), self.classes)

        def unlisted(field: str) -> np.ndarray:
            seen = np.bincount(cells, getattr(listed, field), shape[0] * shape[1]).reshape(shape)
            unseen = getattr(self.totals, field) - seen
            return unseen if absent is None else unseen - getattr(absent, field)[queries].toarray()

        seats, weights = unlisted("seats"), unlisted("weights")
        places, labels = np.nonzero(seats > 0.5)  # a row has a whole seat; less is rounding
        owners = queries[places]
        ends = poll.starts[owners + 1]
        return replace(
            poll,
            starts=poll.starts + np.searchsorted(owners, np.arange(len(poll) + 1)),
            rows=np.insert(poll.rows, ends, -1),
            distances=np.insert(poll.distances, ends, rest[owners]),
            labels=np.insert(poll.labels, ends, labels),
            seats=np.insert(poll.seats, ends, seats[places, labels]),
            weights=np.insert(poll.weights, ends, np.maximum(weights[places, labels], 0)),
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


def seats_of(weights: np.ndarray) -> np.ndarray:
    return np.maximum(weights, weights > 0)
