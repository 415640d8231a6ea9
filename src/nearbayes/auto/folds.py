"""Which rows teach a view, and which rows then judge it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nearbayes.auto.view import Task

FOLDS = 12  # splits evenly into 2, 3, 4 or 6 rounds
LARGE = 5000  # rows, from which half of them teach about as much as all


@dataclass(frozen=True, eq=False)
class Round:
    """Learn from `teachers`, then score the rows `task.sample[places]`."""

    held_out: np.ndarray  # for each fold, whether this round may not see its labels
    teachers: np.ndarray  # shuffled, so that any first few are a fair sample
    places: np.ndarray


@dataclass(frozen=True, eq=False)
class Folds:
    """Folds that keep units whole, spread each class evenly and ignore the order of the rows."""

    of_row: np.ndarray
    shuffled: np.ndarray  # all rows: one of each unit first, then a second of each, and so on
    sample: np.ndarray

    @classmethod
    def deal(cls, task: Task) -> "Folds":
        order = np.lexsort((task.labels, task.keys))
        _, first, sizes = np.unique(task.keys[order], return_index=True, return_counts=True)
        turns = np.empty(len(first), np.int64)
        turns[np.argsort(task.labels[order[first]], kind="stable")] = np.arange(len(first))
        of_row = np.empty(len(order), np.int64)
        of_row[order] = (turns % FOLDS).repeat(sizes)
        within_unit = np.arange(len(order)) - first.repeat(sizes)
        return cls(of_row, order[np.argsort(within_unit, kind="stable")], task.sample)

    def rounds(self, count: int | None = None) -> Iterator[Round]:
        """Rounds that between them score each sampled row once."""
        count = count or (2 if len(self.of_row) >= LARGE else 3)
        teaching, judging = self.of_row[self.shuffled], self.of_row[self.sample]
        for turn in range(count):
            held_out = np.arange(FOLDS) % count == turn
            teachers = self.shuffled[~held_out[teaching]]
            yield Round(held_out, teachers, np.flatnonzero(held_out[judging]))

    def some_places(self, most: int) -> np.ndarray:
        """Up to `most` positions in the sample, for choices that need no more."""
        places = np.full(len(self.of_row), -1)
        places[self.sample] = np.arange(len(self.sample))
        places = places[self.shuffled]
        return places[places >= 0][:most]
