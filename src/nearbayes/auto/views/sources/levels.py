"""Every cell of a table as a small integer, its level. All views of a table share the levels."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from nearbayes.auto.rows.cache import FeatureCache, UpdateBatch
from nearbayes.auto.validation.task import Task
from nearbayes.auto.views.attribution import Attribution
from nearbayes.auto.views.sources.protocol import FeatureSource
from nearbayes.bayes.bins import SortedColumns, find_bin
from nearbayes.features.columns import Batch, Schema
from nearbayes.runtime.arrays import read_only
from nearbayes.runtime.compile import vector_kernel
from nearbayes.runtime.forks import cached_property
from nearbayes.runtime.threads import map_blocks
from nearbayes.storage.stored import require

_MIN_LEVELS, _MAX_COUNTS = 128, 2_000_000  # of one category column; counts are levels x classes
_SAMPLE_CELLS = 2_000_000  # enough to place bins and centres
_CACHED_COLUMNS = 128  # whose edges stay in the cache while the rows are looked up
_BLOCK_CELLS = 1 << 15  # the arrays of a block stay in the cache


def sample_rows(task: Task, width: int) -> np.ndarray:
    """Enough training rows to estimate the distribution of each of so many columns."""
    return task.folds.shuffled[: int(np.clip(_SAMPLE_CELLS // width, 2000, 50_000))]


@dataclass(frozen=True, eq=False)
class Levels(FeatureSource, tag="levels"):
    """Number columns come first, then categories. Level 0 is a missing or unseen value.

    A number's levels ascend with it. A category's go from its commonest value to its rarest, and
    new values are appended, so that a level keeps its meaning when the schema grows.
    """

    reads_table = True

    schema: Schema
    edges: np.ndarray  # (numbers, bins): between the levels from 1 up, padded with infinity
    ranks: np.ndarray  # (numbers, bins + 1): the mean quantile of each level's rows
    limits: np.ndarray  # (2, numbers): the least and the greatest training value
    category_levels: list[np.ndarray]  # for each category column, the level of each code

    @classmethod
    def fit(
        cls, task: Task, max_bins: int = 128, quantile_bins: int = 64, max_level: int | None = None
    ) -> Self:
        """A number with up to `max_bins` values has a level for each, and any other has about
        `quantile_bins`, with equal numbers of rows. Categories past `max_level` get level 0."""
        numbers, schema = task.batch.numbers, task.schema
        rows = sample_rows(task, len(schema.numbers) + len(schema.categories))
        edges, ranks = _bins(numbers, rows, task.weights[rows], max_bins, quantile_bins)
        category_levels, max_level = (
            [],
            max_level or max(_MAX_COUNTS // task.n_classes, _MIN_LEVELS),
        )
        for category, codes in zip(schema.categories, task.batch.categories.T, strict=True):
            totals = np.bincount(codes + 1, task.weights, len(category.values) + 1)[1:]
            levels = np.argsort(np.argsort(-totals, kind="stable")) + 1
            category_levels.append(levels * (levels <= max_level))
        return cls(schema, edges, ranks, _limits(numbers), category_levels)

    @property
    def n_numbers(self) -> int:
        return len(self.edges)

    @property
    def width(self) -> int:
        return self.n_numbers + len(self.category_levels)

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.schema.numbers + self.schema.categories]

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many levels each column has."""
        bins = np.isfinite(self.edges).sum(axis=1) + 2
        return np.array([*bins, *(one.max(initial=0) + 1 for one in self.category_levels)], int)

    def transform(self, cache: FeatureCache) -> np.ndarray:
        batch = cache.batch
        levels = np.empty((len(batch), self.width), np.int32)
        numbers, codes = read_only(batch.numbers), read_only(batch.categories)

        def fill(start: int, stop: int) -> None:
            _look_up(numbers[start:stop], codes[start:stop], *self._tables, levels[start:stop])

        map_blocks(fill, len(levels), 8 * self.width)
        return levels

    def with_unknown(self, cache: FeatureCache) -> np.ndarray:
        """The levels, in which an unknown cell has the level after its column's last."""
        levels = cache.get(self.transform)
        if cache.unknown is None:
            return levels
        return np.where(cache.unknown, self.sizes.astype(levels.dtype), levels)

    def attributions(self, cache: FeatureCache, log_odds: np.ndarray) -> list[Attribution]:
        """Whatever a view makes of an unknown cell belongs to the row as a whole."""
        known = log_odds if cache.unknown is None else np.where(cache.unknown, 0.0, log_odds)
        return [Attribution.dense(None, known, partial(self._cells, cache.original or cache.batch))]

    def _cells(
        self, batch: Batch, rows: np.ndarray, columns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The names of these cells' columns, and their values as people write them."""
        values, numeric = np.empty(len(rows), object), columns < self.n_numbers
        starts, spellings = self._spellings
        at = columns[~numeric] - self.n_numbers
        codes = batch.categories[rows[~numeric], at]
        values[~numeric] = spellings[np.where(codes < 0, -1, starts[at] + codes)]
        at = columns[numeric]
        numbers = batch.numbers[rows[numeric], at]
        shown, whole = (
            numbers.astype(object),
            (np.trunc(numbers) == numbers) & (abs(numbers) < 2**53),
        )
        shown[whole], shown[np.isnan(numbers)] = numbers[whole].astype(np.int64), "missing"
        for index, column in enumerate(self.schema.numbers):
            if column.kind != "number":
                dates, inverse = np.unique(numbers[at == index], return_inverse=True)
                written = [column.shown(date) or "missing" for date in dates.tolist()]
                shown[at == index] = np.array(written, object)[inverse]
        values[numeric] = shown
        return np.array(self.names, object)[columns], values

    @cached_property
    def _spellings(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each category column's values start, and all of them, with "missing" last."""
        columns = self.schema.categories
        values = [value or "missing" for column in columns for value in column.values]
        return np.cumsum([0, *(len(c.values) for c in columns)]), np.array(
            [*values, "missing"], object
        )

    def display_groups(self, column: int) -> np.ndarray:
        """The group that each level is shown in: a quintile of a number, or one category."""
        size = self.sizes[column]
        if column >= self.n_numbers:
            return np.arange(size)
        return np.append(0, 1 + self.ranks[column, 1:size] * 5).astype(int)

    def describe(self, column: int, first: int, last: int) -> str:
        """A range of a number's levels, or one level of a category, for people."""
        if first == 0:
            return "missing"
        if (index := column - self.n_numbers) >= 0:
            code = np.flatnonzero(self.category_levels[index] == first)[0]
            return self.schema.categories[index].values[code] or "missing"
        number = self.schema.numbers[column]
        bounds = np.r_[self.limits[0, column], self.edges[column]].clip(max=self.limits[1, column])
        low, high = bounds[first - 1], bounds[last]
        if not np.r_[self.limits[:, column] % 1, bounds % 0.5].any():  # whole numbers
            low, high = np.ceil(low), np.floor(high)
        elif number.kind == "number":
            low, high = float(f"{low:.4g}"), float(f"{high:.4g}")
        return " to ".join(dict.fromkeys(str(number.shown(float(end))) for end in (low, high)))

    def extended(self, update: UpdateBatch) -> Self:
        return self._grown(update.schema, update.category_codes, update.batch.numbers)

    def merged(self, parts: list[Self], schema: Schema) -> tuple[Self, list[list[np.ndarray]]]:
        """From several extensions of these levels, the one for a schema that has all their values.

        Also gives, for each part and each of its columns, the new level of each level.
        """
        pairs = zip(self.schema.categories, schema.categories, strict=True)
        codes = [np.array([new.codes[value] for value in old.values], int) for old, new in pairs]
        merged = self._grown(schema, codes, np.vstack([part.limits for part in parts]))
        maps = [list(map(np.arange, part.sizes)) for part in parts]
        for part, new_levels in zip(parts, maps, strict=True):
            for at, levels in enumerate(part.category_levels):
                column, values = self.n_numbers + at, part.schema.categories[at].values
                new = np.flatnonzero(levels >= self.sizes[column])
                found = [schema.categories[at].code(values[code]) for code in new.tolist()]
                new_levels[column][levels[new]] = np.append(merged.category_levels[at], (0, 0))[
                    found
                ]
        return merged, maps

    def _grown(self, schema: Schema, codes: list[np.ndarray], numbers: np.ndarray) -> Self:
        grown = []
        columns = schema.categories, codes, self.category_levels
        for category, new_codes, old_levels in zip(*columns, strict=True):
            levels = np.full(len(category.values), -1)
            levels[new_codes] = old_levels
            new = levels < 0
            levels[new] = old_levels.max(initial=0) + 1 + np.arange(new.sum())
            grown.append(levels)
        limits = _limits(np.vstack([self.limits, numbers]))
        return replace(self, schema=schema, limits=limits, category_levels=grown)

    def check(self, schema: Schema, n_classes: int) -> None:
        require(list(self.schema.kinds.items()) == list(schema.kinds.items()), "the views' columns")

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The edges, and the levels of all categories' codes from -1 up, laid end to end."""
        tables = [np.append(0, levels) for levels in self.category_levels]
        starts = np.cumsum([0, *map(len, tables)])
        flat = np.concatenate([np.zeros(0, int), *tables])
        return read_only(self.edges[:, :-1]), read_only(starts, np.int64), read_only(flat, np.int32)

    def _loaded(self) -> None:
        count, bins = self.edges.shape
        require(count == len(self.schema.numbers) and self.edges.dtype == float, "bin edges")
        require(np.isposinf(self.edges[:, -1]).all(), "bin edges")
        require((self.edges[:, :-1] <= self.edges[:, 1:]).all(), "bin edges")
        require(self.ranks.shape == (count, bins + 1), "ranks")
        require(((self.ranks >= 0) & (self.ranks <= 1)).all(), "ranks")
        require(self.limits.shape == (2, count), "column ranges")
        for levels, category in zip(self.category_levels, self.schema.categories, strict=True):
            require(levels.shape == (len(category.values),) and levels.dtype == int, "levels")
            require(((levels >= 0) & (levels <= len(levels))).all(), "category levels")


def _bins(
    numbers: np.ndarray, rows: np.ndarray, weights: np.ndarray, max_bins: int, quantile_bins: int
) -> tuple[np.ndarray, np.ndarray]:
    """The edges and ranks of `Levels`, from some rows."""
    edges = np.full((numbers.shape[1], max_bins), np.inf)
    ranks, most = np.full((len(edges), max_bins + 1), 0.5), 1
    step = _BLOCK_CELLS // len(rows) + 1
    for first in range(0, len(edges), step):
        found = SortedColumns.of(numbers[rows, first : first + step].T.copy(), weights)
        bounds = found.bins(quantile_bins, max_bins)
        starts, masses = (
            bounds.searchsorted(found.starts),
            np.add.reduceat(found.totals, bounds[:-1]),
        )
        sizes = np.diff(starts)
        columns = np.arange(len(sizes)).repeat(sizes)
        bins, most = np.arange(len(columns)) - starts[columns], max(most, sizes.max())
        later = bins > 0
        edges[first + columns[later], bins[later] - 1] = found.edges_before(bounds[:-1][later])
        running = np.zeros((len(sizes), max_bins))
        running[columns, bins] = masses
        running = running.cumsum(axis=1)
        centres = (running[columns, bins] - masses / 2) / running[columns, -1]
        ranks[first + columns, bins + 1] = centres
    return edges[:, :most].copy(), ranks[:, : most + 1].copy()


def _limits(numbers: np.ndarray) -> np.ndarray:
    return np.array([np.fmin.reduce(numbers), np.fmax.reduce(numbers)])


@vector_kernel
def _look_up(
    numbers: np.ndarray,
    codes: np.ndarray,
    edges: np.ndarray,
    starts: np.ndarray,
    category_levels: np.ndarray,
    levels: np.ndarray,
) -> None:
    for first in range(0, len(edges), _CACHED_COLUMNS):
        for row in range(len(levels)):
            for column in range(
                np.uint64(first), np.uint64(min(first + _CACHED_COLUMNS, len(edges)))
            ):
                levels[row, column] = find_bin(edges[column], numbers[row, column]) + 1
    for row in range(len(levels)):
        for column in range(len(starts) - 1):
            index = starts[column] + codes[row, column] + 1
            known = starts[column] <= index < starts[column + 1]
            levels[row, len(edges) + column] = category_levels[index] if known else 0
