"""Every cell of a table as a small integer, its level. All the table views share them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearbayes.auto.view import Clue, Lesson, Reading, Task
from nearbayes.bayes import bin_edges
from nearbayes.features.columns import Batch, Schema
from nearbayes.files.stored import Stored, require
from nearbayes.simd.arrays import read_only
from nearbayes.simd.compile import kernel
from nearbayes.simd.threads import map_blocks

_EXACT = 128  # a column with up to this many values has a level for each
_BINS = 64  # and any other has about this many, of equal size
_MOST_COUNTS = 2_000_000  # levels x classes of one column


@dataclass(eq=False)
class Levels(Stored):
    """Numbers come first, then categories. Level 0 is a missing or unseen value.

    A number's levels ascend with it. A category's go from its commonest value to its rarest,
    and new values are appended, so a level keeps its meaning when the schema grows.
    """

    schema: Schema
    edges: np.ndarray  # (numbers, _EXACT): between the levels from 1 up, then infinity
    ranks: np.ndarray  # (numbers, _EXACT + 1): the share of the rows below each level
    limits: np.ndarray  # (2, numbers): the least and greatest training value
    by_code: list[np.ndarray]  # for each category, the level of each code

    @classmethod
    def fit(cls, task: Task, some_rows: np.ndarray) -> "Levels":
        numbers = task.batch.numbers
        edges = np.full((numbers.shape[1], _EXACT), np.inf)
        ranks = np.full((numbers.shape[1], _EXACT + 1), 0.5)
        weights = task.weights[some_rows]
        for column, values in enumerate(np.ascontiguousarray(numbers[some_rows].T)):
            known = ~np.isnan(values)
            bins = _EXACT if len(np.unique(values[known])) <= _EXACT else _BINS
            cuts = bin_edges(values, [bins], weights)[0]
            mass = np.bincount(cuts.searchsorted(values[known]), weights[known])
            edges[column, : len(cuts)] = cuts
            ranks[column, 1 : len(mass) + 1] = (mass.cumsum() - mass / 2) / mass.sum()
        by_code = []
        for category, codes in zip(task.schema.categories, task.batch.categories.T, strict=True):
            totals = np.bincount(codes + 1, task.weights, len(category.values) + 1)[1:]
            levels = np.argsort(np.argsort(-totals, kind="stable")) + 1
            by_code.append(levels * (levels <= max(_MOST_COUNTS // task.classes, _EXACT)))
        limits = np.array([np.fmin.reduce(numbers), np.fmax.reduce(numbers)])
        return cls(task.schema, edges, ranks, limits, by_code)

    @property
    def numbers(self) -> int:
        return len(self.edges)

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.schema.numbers + self.schema.categories]

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many levels each column has."""
        bins = np.isfinite(self.edges).sum(axis=1) + 2
        return np.array([*bins, *(levels.max(initial=0) + 1 for levels in self.by_code)], int)

    def read(self, reading: Reading) -> np.ndarray:
        """Rows x columns, int32."""
        batch = reading.batch
        levels = np.empty((len(batch), len(self.sizes)), np.int32)
        numbers, codes = read_only(batch.numbers), read_only(batch.categories)

        def fill(start: int, stop: int) -> None:
            _look_up(numbers[start:stop], codes[start:stop], *self._tables, levels[start:stop])

        map_blocks(fill, len(levels), 8 * levels.shape[1])
        return levels

    def familiarity(self, reading: Reading) -> np.ndarray | None:
        """1 / excess^4, but at most 1. The excess is how many ranges the numbers lie beyond their
        training ranges, as a root mean square: among many skewed columns, one is always far out.
        """
        centre, inverse = self._ranges
        with np.errstate(over="ignore", invalid="ignore"):
            beyond = np.fmax(np.abs(reading.batch.numbers - centre) * inverse - 0.5, 0)
            squares = np.einsum("ij,ij->i", beyond, beyond) / max(self.numbers, 1)
        return np.maximum(squares, 1) ** -2 if squares.max(initial=0) > 1 else None

    def runs(self, column: int) -> np.ndarray:
        """The run that each level is shown in: a fifth of a number's rows, or one category."""
        size = self.sizes[column]
        if column >= self.numbers:
            return np.arange(size)
        return np.append(0, 1 + self.ranks[column, 1:size] * 5).astype(int)

    def clues(self, batch: Batch, columns: np.ndarray, evidence: np.ndarray) -> list[Clue]:
        """Gather the evidence of parts, each from one of `columns`, for a batch of one row."""
        values, clues = self.schema.values(batch, 0), []
        for column in np.unique(columns):
            name = self.names[column]
            shown = "missing" if values[name] in (None, "") else str(values[name])
            clues.append(Clue(name, shown, evidence[columns == column].sum(axis=0, dtype=float)))
        return clues

    def describe(self, column: int, first: int, last: int) -> str:
        """A run of a number's levels, or one level of a category, for people."""
        if first == 0:
            return "missing"
        if column >= self.numbers:
            code = np.flatnonzero(self.by_code[column - self.numbers] == first)[0]
            return self.schema.categories[column - self.numbers].values[code] or "missing"
        number = self.schema.numbers[column]
        bounds = np.r_[self.limits[0, column], self.edges[column]].clip(max=self.limits[1, column])
        low, high = bounds[first - 1], bounds[last]
        if not np.r_[self.limits[:, column] % 1, bounds % 0.5].any():  # whole numbers
            low, high = np.ceil(low), np.floor(high)
        elif number.kind == "number":
            low, high = float(f"{low:.4g}"), float(f"{high:.4g}")
        return " to ".join(dict.fromkeys(str(number.shown(float(end))) for end in (low, high)))

    def grow(self, lesson: Lesson) -> None:
        """Take in a lesson's new category values and wider ranges."""
        self.schema = lesson.schema
        for column, places in enumerate(lesson.category_places):
            levels = np.full(len(self.schema.categories[column].values), -1)
            levels[places] = self.by_code[column]
            new = levels < 0
            levels[new] = self.by_code[column].max(initial=0) + 1 + np.arange(new.sum())
            self.by_code[column] = levels
        seen = np.vstack([self.limits, lesson.batch.numbers])
        self.limits = np.array([np.fmin.reduce(seen), np.fmax.reduce(seen)])
        for derived in ("sizes", "_tables", "_ranges"):
            vars(self).pop(derived, None)

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The edges, and the levels of all categories' codes from -1 up, laid end to end."""
        tables = [np.append(0, levels) for levels in self.by_code]
        starts = np.cumsum([0, *map(len, tables)])
        flat = np.concatenate([np.zeros(0, int), *tables])
        return read_only(self.edges), read_only(starts, np.int64), read_only(flat, np.int32)

    @cached_property
    def _ranges(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = self.limits / 2
        varies = high - low > np.finfo(float).tiny
        return low + high, np.divide(0.5, high - low, out=np.zeros_like(low), where=varies)

    def check(self, schema: Schema) -> None:
        require(list(self.schema.kinds.items()) == list(schema.kinds.items()), "the views' columns")

    def _loaded(self) -> None:
        count = len(self.schema.numbers)
        require(self.edges.shape == (count, _EXACT) and self.edges.dtype == float, "bin edges")
        require(np.isposinf(self.edges[:, -1]).all(), "bin edges")
        require(self.ranks.shape == (count, _EXACT + 1), "ranks")
        require(((self.ranks >= 0) & (self.ranks <= 1)).all(), "ranks")
        require(self.limits.shape == (2, count), "column ranges")
        require(len(self.by_code) == len(self.schema.categories), "category levels")
        for levels, category in zip(self.by_code, self.schema.categories, strict=True):
            require(levels.shape == (len(category.values),) and levels.dtype == int, "levels")
            require(((levels >= 0) & (levels <= len(levels))).all(), "category levels")


@kernel
def _look_up(
    numbers: np.ndarray,
    codes: np.ndarray,
    edges: np.ndarray,
    starts: np.ndarray,
    by_code: np.ndarray,
    levels: np.ndarray,
) -> None:
    for row in range(len(levels)):
        for column in range(len(edges)):
            value, below, step = numbers[row, column], 0, _EXACT // 2
            while step:  # a binary search with no branch to mispredict
                below += step * (edges[column, below + step - 1] < value)
                step //= 2
            levels[row, column] = below + 1 if value == value else 0
        for column in range(len(starts) - 1):
            place = starts[column] + codes[row, column] + 1
            known = starts[column] <= place < starts[column + 1]
            levels[row, len(edges) + column] = by_code[place] if known else 0
