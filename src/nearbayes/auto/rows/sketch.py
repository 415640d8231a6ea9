"""Enough of the training rows' hashes to estimate how many of some new rows were seen before."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nearbayes.storage.stored import Stored, require

SIZE = 2**16


@dataclass(frozen=True, eq=False)
class HashSketch(Stored, tag="hash_sketch"):
    """A bottom-k sketch: the lowest hashes seen so far, which are all or a uniform sample."""

    hashes: np.ndarray  # ascending
    coverage: float = 1.0  # the share of the range of hashes in which none was dropped

    @classmethod
    def of(cls, hashes: np.ndarray, size: int = SIZE) -> HashSketch:
        return cls(hashes[:0]).plus(hashes, size)

    def plus(self, hashes: np.ndarray, size: int = SIZE) -> HashSketch:
        ordered = np.sort(np.append(self.hashes, hashes[self.covers(hashes)]))
        distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
        coverage = self.coverage if len(distinct) <= size else float(distinct[size]) / 2.0**64
        return HashSketch(distinct[:size].copy(), coverage)

    def covers(self, hashes: np.ndarray) -> np.ndarray:
        """A mask of the hashes of which the sketch can tell whether they were seen."""
        if self.coverage == 1:
            return np.ones(len(hashes), bool)
        return hashes < self.coverage * 2.0**64

    def find(self, hashes: np.ndarray) -> np.ndarray:
        """Each hash's index, or -1."""
        indices = self.hashes[:-1].searchsorted(hashes)
        return np.where(self.hashes[indices] == hashes, indices, -1)

    def count_seen(self, hashes: np.ndarray) -> float:
        return np.count_nonzero(self.find(hashes) >= 0) / self.coverage

    def _loaded(self) -> None:
        shaped = self.hashes.ndim == 1 and self.hashes.dtype == np.uint64 and len(self.hashes) > 0
        require(shaped and 0 < self.coverage <= 1, "the hashes of the rows seen")
