"""Rows of unequal length, and their division into blocks."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nearbayes.features.runs import starts_of
from nearbayes.runtime.compile import kernel


class Rows(NamedTuple):
    """Ragged rows of numbers: row i is `items[starts[i]:starts[i + 1]]`."""

    starts: np.ndarray
    items: np.ndarray

    @classmethod
    def join(cls, blocks: Sequence["Rows"]) -> "Rows":
        if len(blocks) == 1:
            return blocks[0]
        starts = starts_of(np.concatenate([np.diff(block.starts) for block in blocks]))
        return cls(starts, np.concatenate([block.items for block in blocks]))

    def between(self, first: int, last: int) -> "Rows":
        starts = self.starts[first : last + 1]
        return Rows(starts - starts[0], self.items[starts[0] : starts[-1]])

    def take(self, places: np.ndarray) -> "Rows":
        begins, ends = self.starts[:-1][places], self.starts[1:][places]
        starts = starts_of(ends - begins)
        items = np.empty(starts[-1], np.int32)
        _gather(self.items, begins, ends, items)
        return Rows(starts, items)

    def mapped(self, places: np.ndarray) -> "Rows":
        """Each item replaced by `places[item]`, and left out where that is -1."""
        items = places.take(self.items)
        kept = items >= 0
        if kept.all():
            return Rows(self.starts, items)
        return Rows(starts_of(kept)[self.starts], items[kept])

    def blocks(self, size: int) -> list["Rows"]:
        """Consecutive rows in blocks of about `size` items."""
        if len(self.items) <= size:
            return [self]
        return [self.between(*bounds) for bounds in cut(self.starts, size)]


def cut(starts: np.ndarray, size: int) -> list[tuple[int, int]]:
    """Ranges of rows that hold about `size` items each."""
    inner = starts.searchsorted(np.arange(size, starts[-1], size)).tolist()
    bounds = sorted({0, *inner, len(starts) - 1})
    return list(pairwise(bounds)) or [(0, 0)]


@kernel
def _gather(source: np.ndarray, begins: np.ndarray, ends: np.ndarray, target: np.ndarray) -> None:
    at = 0
    for row in range(len(begins)):
        begin, length = begins[row], ends[row] - begins[row]
        for i in range(length):
            target[np.uint64(at + i)] = source[np.uint64(begin + i)]
        at += length
