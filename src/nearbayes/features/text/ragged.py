"""Rows of unequal length, and their division into blocks."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nearbayes.features.runs import starts_of
from nearbayes.runtime.compile import kernel


class Ragged(NamedTuple):
    """A ragged array of integers: row i is `items[starts[i]:starts[i + 1]]`."""

    starts: np.ndarray
    items: np.ndarray

    @classmethod
    def singletons(cls, items: np.ndarray) -> "Ragged":
        """One row for each item."""
        return cls(np.arange(len(items) + 1), items)

    @classmethod
    def filled(cls, starts: np.ndarray, pieces: Iterable[np.ndarray]) -> "Ragged":
        """From consecutive pieces of the items, of which only one is held at a time."""
        items, done = np.empty(starts[-1], np.int32), 0
        for piece in pieces:
            items[done : done + len(piece)] = piece
            done += len(piece)
        return cls(starts, items)

    @classmethod
    def concatenate(cls, blocks: Sequence["Ragged"]) -> "Ragged":
        if len(blocks) == 1:
            return blocks[0]
        starts = starts_of(np.concatenate([np.diff(block.starts) for block in blocks]))
        return cls(starts, np.concatenate([block.items for block in blocks]))

    def take(self, rows: np.ndarray) -> "Ragged":
        begins, ends = self.starts[:-1][rows], self.starts[1:][rows]
        starts = starts_of(ends - begins)
        items = np.empty(starts[-1], np.int32)
        _gather(self.items, begins, ends, items)
        return Ragged(starts, items)

    def mapped(self, mapping: np.ndarray) -> "Ragged":
        """Each item replaced by `mapping[item]`, and left out where that is -1."""
        items = mapping.take(self.items)
        kept = items >= 0
        if kept.all():
            return Ragged(self.starts, items)
        return Ragged(starts_of(kept)[self.starts], items[kept])

    def blocks(self, size: int) -> list["Ragged"]:
        """Consecutive rows in blocks of about `size` items."""
        parts = (self.starts[first : last + 1] for first, last in block_bounds(self.starts, size))
        return [Ragged(part - part[0], self.items[part[0] : part[-1]]) for part in parts]


def block_bounds(starts: np.ndarray, size: int) -> list[tuple[int, int]]:
    """Ranges of rows that hold about `size` items each. There is always at least one."""
    inner = starts.searchsorted(np.arange(size, starts[-1], size)).tolist()
    return list(pairwise(sorted({0, *inner, len(starts) - 1}))) or [(0, 0)]


@kernel
def _gather(source: np.ndarray, begins: np.ndarray, ends: np.ndarray, target: np.ndarray) -> None:
    at = 0
    for row in range(len(begins)):
        begin, length = begins[row], ends[row] - begins[row]
        for i in range(length):
            target[np.uint64(at + i)] = source[np.uint64(begin + i)]
        at += length
