"""The labelled neighbours of some queries: all that a vote needs to know."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import itemgetter, methodcaller

import numpy as np

from nearbayes.features.runs import ranges
from nearbayes.search.ranking import TIE

_ENTRY_FIELDS = ("rows", "distances", "labels", "counts", "weights")


@dataclass(frozen=True, eq=False)
class NeighbourLabels:
    """The neighbours of some queries, with their labels.

    Query q owns the entries `starts[q]:starts[q + 1]`, nearest first. An entry stands for the
    copies of one row that have one label. Tied entries have exactly the same distance, and a tie
    is listed whole or not at all.

    Attributes
    ----------
    starts : ndarray of shape (n_queries + 1,)
    rows : ndarray
        Each entry's first copy, or -1 for an entry that stands for many tied rows.
    distances : ndarray
        If no row is at a defined distance from a query, all rows tie at infinity.
    labels : ndarray
    counts : ndarray
        How many of the k neighbours each entry counts as.
    weights : ndarray
        Each entry's vote, before any weighting by distance.
    prior : ndarray of shape (n_classes,)
    """

    starts: np.ndarray
    rows: np.ndarray
    distances: np.ndarray
    labels: np.ndarray
    counts: np.ndarray
    weights: np.ndarray
    prior: np.ndarray

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def queries(self) -> np.ndarray:
        """The query of each entry."""
        return self.spread(np.arange(len(self)))

    @property
    def nearest(self) -> np.ndarray:
        """Each query's distance to its nearest voter."""
        if self.sizes.all():
            return self.distances[self.starts[:-1]]
        return np.where(self.sizes > 0, np.append(self.distances, 0)[self.starts[:-1]], np.inf)

    @property
    def sizes(self) -> np.ndarray:
        return self.starts[1:] - self.starts[:-1]

    def spread(self, per_query: np.ndarray) -> np.ndarray:
        """Repeat each query's value for each of its entries."""
        return per_query.repeat(self.sizes)

    def block(self, start: int, stop: int) -> "NeighbourLabels":
        starts = self.starts[start : stop + 1]
        return self._pick(starts - starts[0], slice(starts[0], starts[-1]))

    def take(self, queries: np.ndarray) -> "NeighbourLabels":
        return self._pick(*ranges(self.starts[queries], self.sizes[queries]))

    def where(self, kept: np.ndarray) -> "NeighbourLabels":
        entries = np.flatnonzero(kept)
        return self._pick(np.searchsorted(entries, self.starts), entries)

    def weighted(self, class_weights: np.ndarray | None) -> "NeighbourLabels":
        """The same neighbours, with each class's votes multiplied."""
        if class_weights is None:
            return self
        prior = self.prior * class_weights
        weights = self.weights * class_weights[self.labels]
        return replace(self, weights=weights, prior=prior / prior.sum())

    def condensed(self, k: int) -> "NeighbourLabels":
        """The same votes. Where ties list far more than k rows, they get one entry per class."""
        classes = len(self.prior)
        if len(self.rows) <= 2 * len(self) * (k + classes):
            return self
        ties = np.cumsum(self.starts_tie()) - 1
        _, entries, merged = np.unique(ties * classes + self.labels, True, True)
        starts = np.searchsorted(self.queries[entries], np.arange(len(self) + 1))
        neighbours = self._pick(starts, entries)
        return replace(
            neighbours,
            rows=np.where(np.bincount(merged) > 1, -1, neighbours.rows),
            counts=np.bincount(merged, self.counts),
            weights=np.bincount(merged, self.weights),
        )

    def starts_tie(self) -> np.ndarray:
        """Whether each entry is the first of its query at its distance."""
        opens = np.ones(len(self.rows) + 1, dtype=bool)
        opens[1:-1] = self.distances[1:] != self.distances[:-1]
        opens[self.starts] = True
        return opens[:-1]

    @classmethod
    def join(cls, parts: Sequence["NeighbourLabels"]) -> "NeighbourLabels":
        """The queries of several parts, one after another."""
        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum(np.concatenate([[0], *(part.sizes for part in parts)]))
        fields = {
            f: np.concatenate([getattr(neighbours, f) for neighbours in parts])
            for f in _ENTRY_FIELDS
        }
        return replace(parts[0], starts=starts, **fields)

    @classmethod
    def merge(
        cls, parts: Sequence["NeighbourLabels"], k: int, noise: float = 0.0
    ) -> "NeighbourLabels":
        """The k nearest overall, from the neighbours of the same queries among different rows.

        Distances tie as they do within one search: by their ratio, or within `noise`.
        """
        joined = cls.join(parts)
        order = np.lexsort((joined.distances, np.concatenate([part.queries for part in parts])))
        merged = joined._pick(np.sum([neighbours.starts for neighbours in parts], axis=0), order)
        distances, firsts = merged.distances, merged.spread(merged.starts[:-1])
        opens = firsts == np.arange(len(firsts))
        opens[1:] |= distances[1:] > distances[:-1] * (1 + TIE) + noise
        openers = np.flatnonzero(opens)[np.cumsum(opens) - 1]
        filled = np.append(0, np.cumsum(np.minimum(merged.counts, k)))
        within_k = filled[openers] - filled[firsts] < k + 0.5  # the margin covers rounding
        defined = (distances < np.inf) | (openers == firsts)
        return replace(merged, distances=distances[openers]).where(within_k & defined)

    def _pick(self, starts: np.ndarray, entries: np.ndarray | slice) -> "NeighbourLabels":
        pick = itemgetter(entries) if isinstance(entries, slice) else methodcaller("take", entries)
        return replace(self, starts=starts, **{f: pick(getattr(self, f)) for f in _ENTRY_FIELDS})
