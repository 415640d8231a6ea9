"""Naive Bayes on levels: a weighted sum of tables, one for each column or joint."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from nearbayes.auto.tables.joints import MOST_QUESTIONS, Joint, answers, joint_cells, shares
from nearbayes.auto.tables.levels import Levels
from nearbayes.auto.view import Clue, Family, Lesson, Reading, View
from nearbayes.bayes.likelihood import spread
from nearbayes.features.columns import Schema
from nearbayes.files.stored import Stored, require
from nearbayes.simd.compile import vector_kernel
from nearbayes.simd.threads import map_blocks

Source = int | Joint  # a column, or questions on several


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


def positions_of(levels: Levels, source: Source) -> np.ndarray | None:
    """Where a number's levels lie, from 0 to 1. The level of missing values lies far off."""
    if not isinstance(source, int) or source >= levels.numbers:
        return None
    return np.append(-100, levels.ranks[source, 1 : levels.sizes[source]])


def cells_of(levels: Levels, source: Source, table: np.ndarray) -> tuple[np.ndarray, int]:
    """Each row's cell in the counts of a column or joint, and the number of cells."""
    if isinstance(source, int):
        return table[:, source], int(levels.sizes[source])
    return joint_cells(levels, source, table), 1 << len(source)


@dataclass(eq=False)
class LevelCounts(Stored):
    """The counts of a column or joint, (classes, cells), and weighted ways to smooth them."""

    source: Source
    counts: np.ndarray
    smoothings: list[tuple[float, Smoothing]]

    def table(self, levels: Levels) -> np.ndarray:
        """Weighted evidence, (cells, classes)."""
        positions = positions_of(levels, self.source)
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
        row = reading.shared(self.levels.read)
        columns, parts = [], []
        for likelihood, table in zip(self.likelihoods, self._tables, strict=True):
            source = likelihood.source
            cell = cells_of(self.levels, source, row)[0][0]
            if isinstance(source, int):
                columns.append(source)
                parts.append(table[cell])
            else:
                columns += [column for column, _ in source]
                parts += list(shares(table, likelihood.counts.sum(axis=0), cell))
        return self.levels.clues(reading.batch, np.array(columns), np.array(parts))

    def telling(self, count: int) -> list[list[Clue]]:
        """Values and ranges, by their evidence times the share of the class that has them."""
        places, evidence, merit = [], [], []
        for likelihood in self.likelihoods:
            column, size = likelihood.source, likelihood.counts.shape[1]
            if not isinstance(column, int):
                continue
            runs = self.levels.runs(column)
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
            cells, size = cells_of(self.levels, likelihood.source, table)
            counts = np.bincount(
                lesson.labels * size + cells, lesson.weights, lesson.classes * size
            )
            counts = counts.reshape(lesson.classes, size)
            counts[lesson.class_places, : likelihood.counts.shape[1]] += likelihood.counts
            likelihood.counts = counts
        self.bias = spread(self.bias, lesson.class_places, lesson.classes)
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
        """All tables end to end. A row's place in one is a sum of steps, each looked up by the
        level of a column. `plan` lists each step's column, its lookup, and whether it is the last.
        """
        plan, steps, begin, start = [], [], 0, 0
        for likelihood, table in zip(self.likelihoods, self._tables, strict=True):
            source, sizes = likelihood.source, self.levels.sizes
            if isinstance(source, int):
                lookups = [(source, np.arange(len(table)))]
            else:
                lookups = [
                    (asked[0], answers(self.levels, asked, np.arange(sizes[asked[0]])) * 2**bit)
                    for bit, asked in enumerate(source)
                ]
            for place, (column, lookup) in enumerate(lookups, 1):
                last = place == len(lookups)
                plan.append((column, begin, last))
                steps.append(lookup + start * last)
                begin += len(lookup)
            start += len(table)
        tables = np.ascontiguousarray(np.vstack(self._tables), np.float64)
        return np.array(plan, np.uint32), np.concatenate(steps).astype(np.uint32), tables

    def _loaded(self) -> None:
        require(self.bias.ndim == 1 and len(self.likelihoods) > 0, "likelihoods")
        sizes = self.levels.sizes
        for likelihood in self.likelihoods:
            source = likelihood.source
            columns = [source] if isinstance(source, int) else [column for column, _ in source]
            require(0 < len(columns) <= MOST_QUESTIONS, "a joint")
            require(all(column in range(len(sizes)) for column in columns), "columns")
            cells = sizes[source] if isinstance(source, int) else 1 << len(source)
            require(likelihood.counts.shape == (len(self.bias), cells), "counts")
            require(likelihood.counts.dtype == float and len(likelihood.smoothings) > 0, "counts")


@vector_kernel
def _add_up(
    table: np.ndarray, plan: np.ndarray, steps: np.ndarray, tables: np.ndarray, evidence: np.ndarray
) -> None:
    for row in range(len(table)):
        place = 0
        for step in range(len(plan)):
            place += steps[plan[step, 1] + table[row, plan[step, 0]]]
            if plan[step, 2]:
                for label in range(evidence.shape[1]):
                    evidence[row, label] += tables[place, label]
                place = 0
