"""The labelled neighbours of some queries: all that a vote needs to know."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import itemgetter, methodcaller

import numpy as np

from nearbayes.features.runs import ranges
from nearbayes.search.ranking import TIE

_ENTRY_FIELDS = ("rows", "distances", "labels", "seats", "weights")


@dataclass(frozen=True, eq=False)
class NeighbourLabels:
    """Query q owns the entries `starts[q]:starts[q + 1]`, nearest first.

    An entry stands for the copies of one row that have one label. They fill `seats` of the k
    places, and vote with `weights`. Tied entries have the very same distance, and a tie is listed
    whole or not at all. An entry whose row is -1 stands for many tied rows; if no row is at a
    defined distance, all of them tie at infinity.
    """

    starts: np.ndarray
    rows: np.ndarray
    distances: np.ndarray
    labels: np.ndarray
    seats: np.ndarray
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
        sizes = self.sizes
        if np.count_nonzero(sizes) == len(sizes):
            return self.distances[self.starts[:-1]]
        return np.where(sizes > 0, np.append(self.distances, 0)[self.starts[:-1]], np.inf)

    @property
    def sizes(self) -> np.ndarray:
        return self.starts[1:] - self.starts[:-1]

    def spread(self, per_query: np.ndarray) -> np.ndarray:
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
        """The same seats, with each class's votes multiplied."""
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
        ties = np.cumsum(self.opens_tie()) - 1
        _, entries, merged = np.unique(ties * classes + self.labels, True, True)
        poll = self._pick(np.searchsorted(self.queries[entries], np.arange(len(self) + 1)), entries)
        return replace(
            poll,
            rows=np.where(np.bincount(merged) > 1, -1, poll.rows),
            seats=np.bincount(merged, self.seats),
            weights=np.bincount(merged, self.weights),
        )

    def opens_tie(self) -> np.ndarray:
        """Whether each entry is the first of its query at its distance."""
        opens = np.ones(len(self.rows) + 1, dtype=bool)
        opens[1:-1] = self.distances[1:] != self.distances[:-1]
        opens[self.starts] = True
        return opens[:-1]

    @classmethod
    def join(cls, polls: Sequence["NeighbourLabels"]) -> "NeighbourLabels":
        """The queries of several polls, one after another."""
        if len(polls) == 1:
            return polls[0]
        starts = np.cumsum(np.concatenate([[0], *(poll.sizes for poll in polls)]))
        fields = {f: np.concatenate([getattr(poll, f) for poll in polls]) for f in _ENTRY_FIELDS}
        return replace(polls[0], starts=starts, **fields)

    @classmethod
    def merge(
        cls, polls: Sequence["NeighbourLabels"], k: int, noise: float = 0.0
    ) -> "NeighbourLabels":
        """One poll, k deep, from polls of the same queries among different rows.

        Distances tie as they do within one search: by their ratio, or within `noise`.
        """
        joined = cls.join(polls)
        order = np.lexsort((joined.distances, np.concatenate([poll.queries for poll in polls])))
        merged = joined._pick(np.sum([poll.starts for poll in polls], axis=0), order)
        distances, firsts = merged.distances, merged.spread(merged.starts[:-1])
        opens = firsts == np.arange(len(firsts))
        opens[1:] |= distances[1:] > distances[:-1] * (1 + TIE) + noise
        openers = np.flatnonzero(opens)[np.cumsum(opens) - 1]
        filled = np.append(0, np.cumsum(np.minimum(merged.seats, k)))
        seated = filled[openers] - filled[firsts] < k + 0.5  # the margin covers rounding
        defined = (distances < np.inf) | (openers == firsts)
        return replace(merged, distances=distances[openers]).where(seated & defined)

    def _pick(self, starts: np.ndarray, entries: np.ndarray | slice) -> "NeighbourLabels":
        pick = itemgetter(entries) if isinstance(entries, slice) else methodcaller("take", entries)
        return replace(self, starts=starts, **{f: pick(getattr(self, f)) for f in _ENTRY_FIELDS})
