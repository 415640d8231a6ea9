"""Labelled rows behind an index: the neighbours of new rows, and of rows left out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from nearbayes.neighbors.duplicates import Duplicates
from nearbayes.neighbors.label_counts import LabelCounts, WeightedCounts
from nearbayes.neighbors.neighbour_labels import NeighbourLabels
from nearbayes.search import Neighbours, Searcher
from nearbayes.storage.stored import Stored, require

FEW_QUERIES = 16  # this many are searched at once, even if each ties with every row
_MAX_NEIGHBOURS = 1 << 21  # neighbours held at a time
_MAX_COPIED_VALUES = 1 << 24  # values of chosen rows copied at a time


def search_blocks(
    searcher: Searcher, queries: Any, k: int, chosen: np.ndarray | None = None
) -> Iterator[tuple[slice, Neighbours]]:
    """Search with ties for `queries`, or for `queries[chosen]`, a block at a time.

    A query may tie with every row. So the first block is small enough for that, and later ones
    grow only as far as the lists so far allow.
    """
    count = queries.shape[0] if chosen is None else len(chosen)
    copies = chosen is not None and not sparse.issparse(queries)
    max_size = _MAX_COPIED_VALUES // queries.shape[1] if copies else count
    start, size = 0, max(_MAX_NEIGHBOURS // searcher.rows.shape[0], FEW_QUERIES)
    while start < count or start == 0:
        block = slice(start, min(start + min(size, max_size + 1), count))
        if chosen is not None:
            found = searcher.search(queries[chosen[block]], k)
        else:
            found = searcher.search(queries if size >= count and not start else queries[block], k)
        yield block, found
        start = max(block.stop, 1)
        affordable = _MAX_NEIGHBOURS * (block.stop - block.start) // (len(found.rows) + 1)
        size = min(64 * size, affordable + 1)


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
        weights = None if weights is None else np.array(weights, dtype=np.float64)
        labels = labels.astype(np.int32, copy=False)
        return cls(searcher, LabelCounts(duplicates, labels, int(classes), weights))

    def query(self, queries: Any, k: int) -> NeighbourLabels:
        """The k nearest rows of each query and their ties, enough for any vote of up to k."""
        if queries.shape[0] <= FEW_QUERIES:  # kept whole, so that explanations can name the rows
            return self.label_counts.labelled(self.searcher.search(queries, k))
        blocks = search_blocks(self.searcher, queries, k)
        parts = [self.label_counts.labelled(found).condensed(k) for _, found in blocks]
        return NeighbourLabels.join(parts)

    def left_out(
        self, k: int, rows: np.ndarray | None = None, without: str | np.ndarray = "row"
    ) -> NeighbourLabels:
        """The neighbours of training rows (all, by default), each with part of the data left out.

        `without` is "row", "copies" (the row and its copies), "one_copy" (one unit of a row's
        sample weight), or each training row's group, as integers from 0. A row of weight zero has
        no copies.
        """
        rows = np.arange(self.label_counts.duplicates.count) if rows is None else rows
        return self._left_out(k, k + 1, rows, LeftOutGroups.of(self.label_counts, rows, without))

    def _left_out(
        self, k: int, depth: int, rows: np.ndarray, plan: "LeftOutGroups"
    ) -> NeighbourLabels:
        parts, short = [], []
        for block, found in search_blocks(self.searcher, self.searcher.rows, depth, rows):
            neighbours = plan.neighbours(found, rows[block])
            short.append(np.zeros(len(neighbours), dtype=bool))
            if plan.spans_rows:
                listed = neighbours.counts * (neighbours.rows >= 0)
                filled = np.bincount(neighbours.queries, listed, len(neighbours))
                short[-1] = (filled < k) & (np.diff(found.starts) >= depth)
            parts.append(neighbours.condensed(k))
        again = np.flatnonzero(np.concatenate(short))
        if not len(again):
            return NeighbourLabels.join(parts)
        # Fewer than k neighbours remain once the group is removed, so search deeper.
        parts.append(self._left_out(k, 4 * depth, rows[again], plan))
        order = np.arange(len(rows))
        order[again] = len(rows) + np.arange(len(again))
        return NeighbourLabels.join(parts).take(order)

    def _loaded(self) -> None:
        count = self.label_counts.duplicates.count
        require(self.searcher.rows.shape[0] == count, "one label for each row")


@dataclass(frozen=True, eq=False)
class LeftOutGroups:
    """The counts to subtract when each group of rows is left out."""

    label_counts: LabelCounts
    groups: np.ndarray
    spans_rows: bool  # whether a group may hold more than one distinct row
    cells: WeightedCounts  # groups x (first copy, label)
    classes: WeightedCounts  # groups x classes

    @classmethod
    def of(
        cls, label_counts: LabelCounts, rows: np.ndarray, without: str | np.ndarray
    ) -> "LeftOutGroups":
        all_rows = np.arange(label_counts.duplicates.count)
        originals = label_counts.duplicates.originals_of(all_rows)
        name, groups = (without, all_rows) if isinstance(without, str) else ("group", without)
        if name == "copies":
            groups = originals + 1
        wanted = np.zeros(groups.max() + 1, dtype=bool)
        wanted[groups[rows]] = True
        members = np.flatnonzero(wanted[groups] & (originals >= 0))
        owners, labels, width = groups[members], label_counts.labels[members], label_counts.classes
        leaving = label_counts
        if name == "one_copy" and label_counts.weights is not None:
            # The copies' mean weight, so that it does not matter which of them was asked for.
            table, pairs = label_counts.by_original, (originals[members], labels)
            weights = np.zeros(len(originals))
            weights[members] = table.weights[pairs] / table.counts[pairs]
            leaving = replace(label_counts, weights=weights)
        cells = owners, originals[members] * width + labels
        return cls(
            label_counts,
            groups,
            name == "group",
            leaving.sum(members, cells, (len(wanted), len(originals) * width)),
            leaving.sum(members, (owners, labels), (len(wanted), width)),
        )

    def neighbours(self, found: Neighbours, rows: np.ndarray) -> NeighbourLabels:
        """What a search found for these training rows, each without its own group."""
        groups = self.groups[rows]
        excluded = WeightedCounts(self.classes.counts[groups], self.classes.weights[groups])
        listed = self._subtract(self.label_counts.listed(found), rows)
        return self.label_counts.with_rest(listed, found.rest, excluded)

    def _subtract(self, neighbours: NeighbourLabels, rows: np.ndarray) -> NeighbourLabels:
        originals = neighbours.spread(self.label_counts.duplicates.originals_of(rows))
        entries = np.flatnonzero(self.spans_rows | (neighbours.rows == originals))
        if not len(entries):
            return neighbours
        owners = neighbours.spread(self.groups[rows])[entries]
        cells = neighbours.rows[entries] * self.label_counts.classes + neighbours.labels[entries]
        counts = weights = neighbours.counts.copy()
        counts[entries] -= self.cells.counts[owners, cells]
        if self.label_counts.weights is not None:
            weights = neighbours.weights.copy()
            weights[entries] = np.maximum(weights[entries] - self.cells.weights[owners, cells], 0)
        return replace(neighbours, counts=counts, weights=weights).where(counts > 0.5)
