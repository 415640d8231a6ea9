"""Enough of the training rows' hashes to estimate how many of some new rows were seen before."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearbayes.storage.stored import Stored, require

SIZE = 2**16


@dataclass(frozen=True, eq=False)
class HashSketch(Stored, tag="hash_sketch"):
    """A bottom-k sketch: the lowest hashes seen so far, which are all or a uniform sample."""

    hashes: np.ndarray  # ascending
    coverage: float = 1.0  # the share of the range of hashes in which none was dropped
    # How many rows each hash stands for, and the weight that they were counted with. Where files
    # of formats 1 and 2 did not record that, they are 0 and NaN.
    counts: np.ndarray | None = None
    weights: np.ndarray | None = None
    # The low 32 bits of the forgotten hashes beyond the coverage, so that none is subtracted twice.
    forgotten: np.ndarray | None = None

    @classmethod
    def of(cls, hashes: np.ndarray, size: int = SIZE, weights: Any = np.nan) -> HashSketch:
        return cls(hashes[:0]).plus(hashes, size, weights=weights)

    def plus(
        self, hashes: np.ndarray, size: int = SIZE, counts: Any = 1, weights: Any = np.nan
    ) -> HashSketch:
        forgotten = self.forgotten
        if forgotten is not None:
            forgotten = np.setdiff1d(forgotten, hashes.astype(np.uint32))
        ordered = np.sort(np.append(self.hashes, hashes[self.covers(hashes)]))
        distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
        coverage = self.coverage if len(distinct) <= size else float(distinct[size]) / 2.0**64
        kept = self.covers(hashes) & (hashes <= distinct[:size][-1])
        indices = distinct[:size].searchsorted(np.append(self.hashes, hashes[kept]))
        counts, weights = (
            np.bincount(indices, np.append(old, np.broadcast_to(new, len(kept))[kept]))[:size]
            for old, new in zip(self.totals(), (counts, weights), strict=True)
        )
        totals = counts.astype(np.uint32), weights.astype(np.float32)
        return HashSketch(distinct[:size].copy(), coverage, *totals, forgotten)

    def minus(self, hashes: np.ndarray, counts: np.ndarray) -> HashSketch:
        """Without so many rows of each of these distinct hashes."""
        indices, (left, weights) = self.find(hashes), self.totals()
        found, left, weights = indices >= 0, left.astype(np.int64), weights.copy()
        at, kept = indices[found], np.ones(len(left), bool)
        weights[at] *= 1 - counts[found] / left[at].clip(1)
        left[at] -= counts[found]
        kept[at] = left[at] > 0
        forgotten = self.forgotten
        if len(beyond := hashes[~found].astype(np.uint32)):
            forgotten = np.union1d(beyond, beyond if forgotten is None else forgotten)
        totals = left[kept].astype(np.uint32), weights[kept]
        return HashSketch(self.hashes[kept], self.coverage, *totals, forgotten)

    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        if self.counts is None or self.weights is None:
            return np.zeros(len(self.hashes), np.uint32), np.full(len(self.hashes), np.nan, "f4")
        return self.counts, self.weights

    def covers(self, hashes: np.ndarray) -> np.ndarray:
        """A mask of the hashes of which the sketch can tell whether they were seen."""
        if self.coverage == 1:
            return np.ones(len(hashes), bool)
        return hashes < self.coverage * 2.0**64

    def may_hold(self, hashes: np.ndarray) -> np.ndarray:
        """A mask of the hashes that were seen, or may have been, and were not forgotten since."""
        unknown = ~self.covers(hashes)
        if self.forgotten is not None:
            unknown &= ~np.isin(hashes.astype(np.uint32), self.forgotten)
        return unknown | (self.find(hashes) >= 0)

    def find(self, hashes: np.ndarray) -> np.ndarray:
        """Each hash's index, or -1."""
        indices = self.hashes[:-1].searchsorted(hashes)
        return np.where(self.hashes[indices] == hashes, indices, -1)

    def count_seen(self, hashes: np.ndarray) -> float:
        return np.count_nonzero(self.find(hashes) >= 0) / self.coverage

    def _loaded(self) -> None:
        shaped = self.hashes.ndim == 1 and self.hashes.dtype == np.uint64 and len(self.hashes) > 0
        require(shaped and 0 < self.coverage <= 1, "the hashes of the rows seen")
        require(all(one.shape == self.hashes.shape for one in self.totals()), "the rows' counts")
