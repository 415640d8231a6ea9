"""Enough of the rows' hashes to tell how many of some new rows were seen before."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nearbayes.auto.fingerprints import hash_names, mixed
from nearbayes.files.stored import Stored, require

SIZE = 2**16


def labelled(hashes: np.ndarray, classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Hashes of values and label. The label goes by name, since an update renumbers classes."""
    return mixed(hashes, hash_names(classes.tolist())[labels])


@dataclass(frozen=True, eq=False)
class Sketch(Stored):
    """The lowest hashes of the rows seen so far: all of them, or a uniform sample."""

    hashes: np.ndarray  # ascending
    share: float = 1.0  # of the range of hashes that they cover

    @classmethod
    def of(cls, hashes: np.ndarray, size: int = SIZE) -> Sketch:
        return cls(hashes[:0]).plus(hashes, size)

    def plus(self, hashes: np.ndarray, size: int = SIZE) -> Sketch:
        if self.share < 1:
            hashes = hashes[hashes < self.hashes[-1]]
        hashes = np.sort(np.concatenate([self.hashes, hashes]))
        hashes = hashes[np.append(True, hashes[1:] != hashes[:-1])]
        if len(hashes) <= size:
            return Sketch(hashes, self.share)
        return Sketch(hashes[:size].copy(), float(hashes[size]) / 2.0**64)

    def find(self, hashes: np.ndarray) -> np.ndarray:
        """Each hash's place, or -1."""
        places = self.hashes[:-1].searchsorted(hashes)
        return np.where(self.hashes[places] == hashes, places, -1)

    def seen(self, hashes: np.ndarray) -> float:
        return np.count_nonzero(self.find(hashes) >= 0) / self.share

    def _loaded(self) -> None:
        shaped = self.hashes.ndim == 1 and self.hashes.dtype == np.uint64 and len(self.hashes) > 0
        require(shaped and 0 < self.share <= 1, "the hashes of the rows seen")
