"""Rows as points, for the views that measure distances or fit Gaussians."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from nearbayes.auto.tables.levels import Levels
from nearbayes.auto.view import Clue, Lesson, Reading, Task
from nearbayes.features.columns import Batch, Schema
from nearbayes.features.scaling import Scaling
from nearbayes.files.stored import Stored, require

_OWN_SCALES = ("clipped", "blend")
_FARTHEST = 8.0  # deviations; one wild cell must not decide everything
_LEVELS_OF_A_COLUMN = 24
_MOST_INDICATORS = 300
_MOST_VALUES = 60_000_000  # rows x indicators
_BLOCK = 1 << 18  # values at a time


@dataclass(frozen=True, eq=False)
class TableSpace(Stored):
    """Scaled numbers, then a 0/1 indicator for each of the commonest category values.

    `scale` is one of the user's scalings or one of two of our own. "clipped" standardises and
    then reins in outliers. "blend" is the mean of that and the standardised rank, which tames
    skewed columns and still tells far from near. A missing number stands at its column's
    centre and has an indicator too.
    """

    levels: Levels
    scale: str
    scaling: Scaling | None
    indicators: np.ndarray  # (2, count): a column and one of its levels
    centre: np.ndarray  # of the scaled numbers

    @classmethod
    def fit(
        cls, task: Task, levels: Levels, table: np.ndarray, some_rows: np.ndarray, scale: str
    ) -> "TableSpace":
        numbers, weights = task.batch.numbers[some_rows], task.weights[some_rows]
        kind = "standard" if scale in _OWN_SCALES else scale
        scaling = None if scale == "none" else Scaling.fit(numbers, kind, weights)
        scaled = numbers if scaling is None else scaling.transform(numbers)
        known = weights @ ~np.isnan(scaled)
        centre = weights @ (np.nan_to_num(scaled) / np.where(known > 0, known, 1))
        most = int(np.clip(_MOST_VALUES // len(table), 32, _MOST_INDICATORS))
        indicators = _indicators(levels, table[some_rows], most, lean=scale in _OWN_SCALES)
        return cls(levels, scale, scaling, indicators, centre)

    @property
    def width(self) -> int:
        return self.levels.numbers + self.indicators.shape[1]

    def points(self, reading: Reading) -> np.ndarray:
        numbers, table = reading.batch.numbers, reading.shared(self.levels.read)
        count = self.levels.numbers
        points = np.empty(
            (len(table), self.width), np.float32 if self.scale in _OWN_SCALES else float
        )
        step = _BLOCK // max(self.width, 1) + 1
        for block in (slice(start, start + step) for start in range(0, len(table), step)):
            if count:
                points[block, :count] = self._scaled(numbers[block], table[block, :count])
            if count < self.width:
                points[block, count:] = table[block, self.indicators[0]] == self.indicators[1]
        return points

    def familiarity(self, reading: Reading) -> np.ndarray | None:
        return reading.shared(self.levels.familiarity)

    def clues(self, batch: Batch, evidence: np.ndarray) -> list[Clue]:
        """From the evidence of each dimension, (width, classes), for a batch of one row."""
        columns = np.append(np.arange(self.levels.numbers), self.indicators[0])
        return self.levels.clues(batch, columns, evidence)

    def grow(self, lesson: Lesson) -> None:
        lesson.shared(self.levels.grow)

    def check(self, schema: Schema) -> None:
        self.levels.check(schema)

    def _scaled(self, numbers: np.ndarray, table: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = numbers if self.scaling is None else self.scaling.transform(numbers)
        scaled = np.where(np.isnan(scaled), self.centre, scaled)
        limit = _FARTHEST if self.scale in _OWN_SCALES else np.finfo(float).max
        scaled = np.minimum(np.maximum(scaled, -limit), limit)
        if self.scale == "blend":
            ranks, starts = self._standard_ranks
            scaled = (scaled + ranks.take(table + starts)) / 2
        return scaled

    @cached_property
    def _standard_ranks(self) -> tuple[np.ndarray, np.ndarray]:
        ranks = self.levels.ranks
        return (ranks.ravel() - 0.5) * np.sqrt(12), np.arange(len(ranks)) * ranks.shape[1]

    def _loaded(self) -> None:
        numbers, indicators = self.levels.numbers, self.indicators
        require(self.centre.shape == (numbers,), "column centres")
        require(self.scaling is None or self.scaling.offset.shape == (numbers,), "scaling")
        require(indicators.ndim == 2 and len(indicators) == 2 and indicators.dtype == int, "levels")
        require(((indicators[0] >= 0) & (indicators[0] < len(self.levels.sizes))).all(), "columns")


@dataclass(frozen=True, eq=False)
class VectorSpace(Stored):
    """The directions of a vector column, about their mean, with a variance of 1 a dimension."""

    name: str
    centre: np.ndarray
    factor: float
    radius: float  # of nearly all training points

    @classmethod
    def fit(cls, name: str, vectors: Any) -> "VectorSpace":
        directions = _directions(vectors)
        centre = directions.mean(axis=0, dtype=float).astype(np.float32)
        lengths = np.linalg.norm(directions - centre, axis=1)
        factor = float(np.sqrt(len(centre) / max(np.mean(lengths**2), 1e-10)))
        return cls(name, centre, factor, max(float(np.quantile(lengths, 0.995)) * factor, 1e-3))

    @property
    def width(self) -> int:
        return len(self.centre)

    def points(self, reading: Reading) -> np.ndarray:
        return self.place(reading.batch.vectors[self.name])

    def place(self, vectors: Any) -> np.ndarray:
        """A zero vector has no direction, and stands at the centre."""
        points = _directions(vectors)
        np.subtract(points, self.centre, out=points, where=points.any(axis=1, keepdims=True))
        points *= self.factor
        return points

    def familiarity(self, reading: Reading) -> np.ndarray | None:
        points = reading.shared(self.points)
        squares = np.einsum("ij,ij->i", points, points)
        return (squares > 0) / np.maximum(squares / self.radius**2, 1) ** 2

    def clues(self, batch: Batch, evidence: np.ndarray) -> list[Clue]:
        """One dimension of an embedding means nothing to people, so they speak as one."""
        return [Clue(self.name, f"{self.width} numbers", evidence.sum(axis=0, dtype=float))]

    def grow(self, lesson: Lesson) -> None:
        """New rows do not move the points of the old ones."""

    def check(self, schema: Schema) -> None:
        found = [c.width for c in schema.vectors if c.name == self.name]
        require(found == [self.width], "the views' columns")

    def _loaded(self) -> None:
        require(self.centre.ndim == 1 and self.centre.dtype == np.float32, "vector centre")


Space = TableSpace | VectorSpace
Points = Callable[[np.ndarray], np.ndarray]  # from training rows to their points


def _directions(vectors: Any) -> np.ndarray:
    """float32 rows of length 1, or 0. Dividing by the largest value first avoids overflow."""
    vectors = vectors.toarray() if sparse.issparse(vectors) else vectors
    largest = np.maximum(vectors.max(axis=1), -vectors.min(axis=1))[:, None]
    rows = (vectors / np.where(largest > 0, largest, 1)).astype(np.float32, copy=False)
    rows /= np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), 1)[:, None]
    return rows


def _indicators(levels: Levels, table: np.ndarray, most: int, lean: bool) -> np.ndarray:
    """The columns and levels whose indicators vary most. A number has one only for level 0."""
    found = []
    for column, cells in enumerate(table.T):
        counts = np.bincount(cells)[: 1 if column < levels.numbers else _LEVELS_OF_A_COLUMN + 1]
        shares = counts / len(table)
        if lean and np.count_nonzero(shares) == 2:  # either indicator tells the other
            shares[shares.argmax()] = 0
        found += [(-p * (1 - p), column, level) for level, p in enumerate(shares) if 0 < p < 1]
    if not found and not levels.numbers:  # all is constant, yet a point needs a dimension
        found = [(0.0, 0, 0)]
    return np.array(sorted(place[1:] for place in sorted(found)[:most]), int).reshape(-1, 2).T
