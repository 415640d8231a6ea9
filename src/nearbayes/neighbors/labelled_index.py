"""Labelled rows behind an index: polls for new rows, and for rows left out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from nearbayes.neighbors.duplicates import Duplicates
from nearbayes.neighbors.label_counts import Counts, LabelCounts
from nearbayes.neighbors.neighbour_labels import NeighbourLabels
from nearbayes.search import Neighbours, Searcher
from nearbayes.storage.stored import Stored, require

FEW_QUERIES = 16  # so many are searched at once whatever they tie with
_LISTED = 1 << 21  # neighbours held at a time
_VALUES = 1 << 24  # values of chosen rows copied at a time


def search_blocks(
    searcher: Searcher, queries: Any, k: int, chosen: np.ndarray | None = None
) -> Iterator[tuple[slice, Neighbours]]:
    """Search with ties for `queries`, or for `queries[chosen]`, a block at a time.

    A query may tie with every row. So the first block is small enough for that, and later ones
    grow only as far as the lists so far allow.
    """
    count = queries.shape[0] if chosen is None else len(chosen)
    most = count if chosen is None or sparse.issparse(queries) else _VALUES // queries.shape[1]
    start, size = 0, max(_LISTED // searcher.rows.shape[0], FEW_QUERIES)
    while start < count or start == 0:
        block = slice(start, min(start + min(size, most + 1), count))
        if chosen is not None:
            found = searcher.search(queries[chosen[block]], k)
        else:
            found = searcher.search(queries if size >= count and not start else queries[block], k)
        yield block, found
        start = max(block.stop, 1)
        size = min(64 * size, _LISTED * (block.stop - block.start) // (len(found.rows) + 1) + 1)


@dataclass(frozen=True, eq=False)
class LabelledIndex(Stored, tag="labelled_index"):
    """An index over `label_counts.duplicates.first`."""

    searcher: Searcher
    label_counts: LabelCounts

    @classmethod
    def fit(
        cls,
        rows: Any,
        labels: np.ndarray,
        classes: int,
        weights: np.ndarray | None = None,
        metric: str = "euclidean",
        **search_options: Any,
    ) -> "LabelledIndex":
        """Index `rows`, which are kept by reference, under labels from 0 to `classes` - 1."""
        duplicates = Duplicates.find(rows, weights)
        searcher = Searcher(rows, metric, members=duplicates.first, **search_options)
        return cls(searcher, LabelCounts.count(duplicates, labels, classes, weights))

    def query(self, queries: Any, k: int) -> NeighbourLabels:
        """A poll deep enough for any vote of up to k."""
        if queries.shape[0] <= FEW_QUERIES:  # kept whole, so that explanations can name the rows
            return self.label_counts.poll(self.searcher.search(queries, k))
        blocks = search_blocks(self.searcher, queries, k)
        return NeighbourLabels.join(
            [self.label_counts.poll(found).condensed(k) for _, found in blocks]
        )

    def left_out(
        self, k: int, rows: np.ndarray | None = None, without: str | np.ndarray = "row"
    ) -> NeighbourLabels:
        """The neighbours of training rows (all, by default), each with part of the data left out.

        `without` is "row", "copies" (the row and its copies), "seat" (one of the rows that a
        heavy row stands for), or each training row's group, as integers from 0. A row of weight
        zero has no copies.
        """
        rows = np.arange(self.label_counts.duplicates.count) if rows is None else rows
        return self._left_out(k, k + 1, rows, _Absence.of(self.label_counts, rows, without))

    def _left_out(
        self, k: int, depth: int, rows: np.ndarray, absence: "_Absence"
    ) -> NeighbourLabels:
        polls, short = [], []
        for block, found in search_blocks(self.searcher, self.searcher.rows, depth, rows):
            poll = absence.remove(self.label_counts.listed(found), rows[block])
            short.append(np.zeros(len(poll), dtype=bool))
            if absence.spans_rows:
                filled = np.bincount(poll.queries, poll.seats, len(poll))
                short[-1] = (filled < k) & (np.diff(found.starts) >= depth)
            absent = absence.by_class(rows[block])
            polls.append(self.label_counts.with_rest(poll, found.rest, absent).condensed(k))
        again = np.flatnonzero(np.concatenate(short))
        if not len(again):
            return NeighbourLabels.join(polls)
        # Their own groups crowded these lists.
        polls.append(self._left_out(k, 4 * depth, rows[again], absence))
        order = np.arange(len(rows))
        order[again] = len(rows) + np.arange(len(again))
        return NeighbourLabels.join(polls).take(order)

    def _loaded(self) -> None:
        require(
            self.searcher.rows.shape[0] == self.label_counts.duplicates.count,
            "one label for each row",
        )


@dataclass(frozen=True, eq=False)
class _Absence:
    """What each group of rows takes with it when it is left out."""

    label_counts: LabelCounts
    groups: np.ndarray
    spans_rows: bool  # whether a group may hold more than one distinct row
    cells: Counts  # groups x (first copy, label)
    classes: Counts  # groups x classes

    @classmethod
    def of(
        cls, label_counts: LabelCounts, rows: np.ndarray, without: str | np.ndarray
    ) -> "_Absence":
        everyone = np.arange(label_counts.duplicates.count)
        originals = label_counts.duplicates.originals_of(everyone)
        if isinstance(without, str):
            groups = {"row": everyone, "seat": everyone, "copies": originals + 1}[without]
        else:
            groups = without
        wanted = np.zeros(groups.max() + 1, dtype=bool)
        wanted[groups[rows]] = True
        members = np.flatnonzero(wanted[groups] & (originals >= 0))
        owners, labels, width = groups[members], label_counts.labels[members], label_counts.classes
        leaving = label_counts
        if isinstance(without, str) and without == "seat" and label_counts.weights is not None:
            leaving = replace(label_counts, weights=np.minimum(label_counts.weights, 1))
        cells = owners, originals[members] * width + labels
        return cls(
            label_counts,
            groups,
            not isinstance(without, str),
            leaving.sum(members, cells, (len(wanted), len(originals) * width)),
            leaving.sum(members, (owners, labels), (len(wanted), width)),
        )

    def by_class(self, rows: np.ndarray) -> Counts:
        groups = self.groups[rows]
        return Counts(self.classes.seats[groups], self.classes.weights[groups])

    def remove(self, poll: NeighbourLabels, rows: np.ndarray) -> NeighbourLabels:
        """Take out of each query's list what its group put there."""
        if self.spans_rows:
            entries = np.arange(len(poll.rows))
        else:
            entries = np.flatnonzero(
                poll.rows == poll.spread(self.label_counts.duplicates.originals_of(rows))
            )
        if not len(entries):
            return poll
        owners = poll.spread(self.groups[rows])[entries]
        cells = poll.rows[entries] * self.label_counts.classes + poll.labels[entries]
        seats = weights = poll.seats.copy()
        seats[entries] -= self.cells.seats[owners, cells]
        if self.label_counts.weights is not None:
            weights = poll.weights.copy()
            weights[entries] = np.maximum(weights[entries] - self.cells.weights[owners, cells], 0)
        return replace(poll, seats=seats, weights=weights).where(seats > 0.5)
