"""Naive Bayes on levels: a weighted sum of tables, one for each column or pair of columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from nearbayes.auto.tables.levels import Levels
from nearbayes.auto.view import Clue, Family, Lesson, Reading, View
from nearbayes.features.columns import Schema
from nearbayes.files.stored import Stored, require
from nearbayes.simd.compile import kernel
from nearbayes.simd.threads import map_blocks

Columns = tuple[int, ...]  # one column, or a pair


@dataclass(frozen=True)
class Smoothing(Stored):
    """How counts become evidence.

        evidence(level, c) = log((count(level, c) + rows * prior(c)) / (count(level) + rows))
                             - log prior(c)

    A number's levels first share their counts, under a bell curve `width` wide in rank.
    """

    rows: float
    width: float = 0.0

    def evidence(self, counts: np.ndarray, positions: np.ndarray | None) -> np.ndarray:
        """For counts of shape (..., classes, levels)."""
        prior = counts.sum(axis=-1, keepdims=True) + 0.5
        prior /= prior.sum(axis=-2, keepdims=True)
        if self.width and positions is not None:
            gaps = np.minimum(np.abs(positions[:, None] - positions) / self.width, 8)
            bell = np.exp(-0.5 * gaps**2).astype(counts.dtype)
            counts = (counts.reshape(-1, len(bell)) @ bell).reshape(counts.shape)
        odds = counts / prior + self.rows
        odds /= counts.sum(axis=-2, keepdims=True) + self.rows
        return np.log(odds, out=odds)


def positions_of(levels: Levels, columns: Columns) -> np.ndarray | None:
    """Where a number's levels lie, from 0 to 1. The level of missing values lies far off."""
    if len(columns) > 1 or columns[0] >= levels.numbers:
        return None
    return np.append(-100, levels.ranks[columns[0], 1 : levels.sizes[columns[0]]])


def cells_of(levels: Levels, columns: Columns, table: np.ndarray) -> tuple[np.ndarray, int]:
    """Each row's cell in the counts of a column or pair, and the number of cells."""
    if len(columns) == 1:
        return table[:, columns[0]], int(levels.sizes[columns[0]])
    first, second = (levels.coarse(column)[table[:, column]] for column in columns)
    return first * levels.COARSE + second, levels.COARSE**2


@dataclass(eq=False)
class LevelCounts(Stored):
    """The counts of a column or pair, (classes, cells), and weighted ways to smooth them."""

    columns: Columns
    counts: np.ndarray
    smoothings: list[tuple[float, Smoothing]]

    def table(self, levels: Levels) -> np.ndarray:
        """Weighted evidence, (cells, classes)."""
        positions = positions_of(levels, self.columns)
        tables = [weight * way.evidence(self.counts, positions) for weight, way in self.smoothings]
        return np.sum(tables, axis=0).T


@dataclass(eq=False)
class BinnedBayes(View):
    family: ClassVar[Family] = "bayes"

    levels: Levels
    likelihoods: list[LevelCounts]
    bias: np.ndarray

    def weigh(self, reading: Reading) -> tuple[np.ndarray, np.ndarray | None]:
        table = reading.shared(self.levels.read)
        evidence = np.zeros((len(table), len(self.bias)))

        def fill(start: int, stop: int) -> None:
            _add_up(table[start:stop], *self._layout, evidence[start:stop])

        map_blocks(fill, len(table), len(self.likelihoods) * (4 + len(self.bias) / 2))
        return evidence, reading.shared(self.levels.familiarity)

    def clues(self, reading: Reading) -> list[Clue]:
        """A pair's evidence is split evenly between its columns."""
        row = reading.shared(self.levels.read)
        columns, parts = [], []
        for likelihood, table in zip(self.likelihoods, self._tables, strict=True):
            cell = cells_of(self.levels, likelihood.columns, row)[0][0]
            columns += likelihood.columns
            parts += [table[cell] / len(likelihood.columns)] * len(likelihood.columns)
        return self.levels.clues(reading.batch, np.array(columns), np.array(parts))

    def telling(self, count: int) -> list[list[Clue]]:
        """Values and ranges, by their evidence times the share of the class that has them."""
        places, evidence, merit = [], [], []
        for likelihood in self.likelihoods:
            if len(likelihood.columns) > 1:
                continue
            column, size = likelihood.columns[0], likelihood.counts.shape[1]
            runs = self.levels.coarse(column) if column < self.levels.numbers else np.arange(size)
            firsts = np.unique(runs, return_index=True)[1]
            counts = np.add.reduceat(likelihood.counts, firsts, axis=1)
            evidence.append(Smoothing(len(self.bias)).evidence(counts, None))
            merit.append(evidence[-1] * counts)
            places += [
                (column, *run) for run in zip(firsts, [*firsts[1:] - 1, size - 1], strict=True)
            ]
        if not places:
            return []
        found = np.hstack(evidence)
        return [
            [
                Clue(
                    self.levels.names[places[at][0]],
                    self.levels.describe(*places[at]),
                    found[:, at],
                )
                for at in np.argsort(-merits, kind="stable")[:count]
                if merits[at] > 0
            ]
            for merits in np.hstack(merit)
        ]

    def add(self, lesson: Lesson) -> None:
        lesson.shared(self.levels.grow)
        table = lesson.shared(self.levels.read)
        for likelihood in self.likelihoods:
            cells, size = cells_of(self.levels, likelihood.columns, table)
            counts = np.bincount(
                lesson.labels * size + cells, lesson.weights, lesson.classes * size
            )
            counts = counts.reshape(lesson.classes, size)
            counts[lesson.class_places, : likelihood.counts.shape[1]] += likelihood.counts
            likelihood.counts = counts
        self.bias = np.bincount(lesson.class_places, self.bias, lesson.classes)
        for derived in ("_tables", "_layout"):
            vars(self).pop(derived, None)

    def check(self, schema: Schema, classes: int, rows: int) -> None:
        self.levels.check(schema)
        require(len(self.bias) == classes, "the classes of a view")

    @cached_property
    def _tables(self) -> list[np.ndarray]:
        share = self.bias / len(self.likelihoods)
        return [likelihood.table(self.levels) + share for likelihood in self.likelihoods]

    @cached_property
    def _layout(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All tables end to end. A row's place in one is a sum of two steps, each looked up by
        the level of a column. `plan` gives each table's two columns, and where their steps begin.
        """
        plan, steps, begins, start = [], [], 0, 0
        for likelihood, table in zip(self.likelihoods, self._tables, strict=True):
            first, second = likelihood.columns[0], likelihood.columns[-1]
            if len(likelihood.columns) == 1:
                pair = np.arange(len(table)), np.zeros(len(table), int)
            else:
                pair = self.levels.coarse(first) * Levels.COARSE, self.levels.coarse(second)
            plan.append((first, begins, second, begins + len(pair[0])))
            steps += [pair[0] + start, pair[1]]
            begins, start = begins + len(pair[0]) + len(pair[1]), start + len(table)
        tables = np.ascontiguousarray(np.vstack(self._tables), np.float64)
        return np.array(plan, np.int64), np.concatenate(steps, dtype=np.int64), tables

    def _loaded(self) -> None:
        require(self.bias.ndim == 1 and len(self.likelihoods) > 0, "likelihoods")
        sizes = self.levels.sizes
        for likelihood in self.likelihoods:
            columns = likelihood.columns
            require(len(columns) in (1, 2) and all(0 <= c < len(sizes) for c in columns), "columns")
            cells = sizes[columns[0]] if len(columns) == 1 else Levels.COARSE**2
            require(likelihood.counts.shape == (len(self.bias), cells), "counts")
            require(likelihood.counts.dtype == float and len(likelihood.smoothings) > 0, "counts")


@kernel
def _add_up(
    table: np.ndarray, plan: np.ndarray, steps: np.ndarray, tables: np.ndarray, evidence: np.ndarray
) -> None:
    for row in range(len(table)):
        for part in range(len(plan)):
            place = steps[plan[part, 1] + table[row, plan[part, 0]]]
            place += steps[plan[part, 3] + table[row, plan[part, 2]]]
            for label in range(evidence.shape[1]):
                evidence[row, label] += tables[place, label]
