"""The rows of a table as points, for the views that measure distances or fit Gaussians."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearbayes.auto.rows.cache import FeatureCache, UpdateBatch
from nearbayes.auto.validation.task import Task
from nearbayes.auto.views.attribution import Attribution
from nearbayes.auto.views.sources.levels import Levels, sample_rows
from nearbayes.auto.views.sources.protocol import FeatureSource
from nearbayes.features.columns import Schema
from nearbayes.features.scaling import Scaling
from nearbayes.runtime.forks import cached_property
from nearbayes.storage.stored import require

_ROBUST_SCALES = ("clipped", "blend")
_MAX_INDICATORS, _MAX_INDICATORS_OF_A_COLUMN = 300, 24
_MAX_INDICATOR_VALUES = 60_000_000  # rows x indicators
_BLOCK_VALUES = 1 << 18


@dataclass(frozen=True, eq=False)
class TableSpace(FeatureSource, tag="table_space"):
    """Scaled numbers, then a 0/1 indicator for each of the commonest category values.

    `scale` is one of the user's scalings or one of two robust ones. "clipped" standardises, then
    clips outliers. "blend" is the mean of that and the standardised rank, which evens out skewed
    columns and still tells far from near. A missing number is put at its column's centre, and has
    an indicator too.
    """

    reads_table = True

    levels: Levels
    scale: str
    scaling: Scaling | None
    indicators: np.ndarray  # (2, count): a column and one of its levels
    centre: np.ndarray  # of the scaled numbers
    clip: float = 8.0  # standard deviations, under the robust scales

    @classmethod
    def fit(cls, task: Task, levels: Levels, table: np.ndarray, scale: str) -> Self:
        """`table` has the levels of the training rows."""
        rows, robust = sample_rows(task, levels.width), scale in _ROBUST_SCALES
        numbers, weights = task.batch.numbers[rows], task.weights[rows]
        if (limits := task.ordinary_limits) is not None:
            # A code such as -999 must not set the scale.
            numbers[(numbers < limits[0]) | (numbers > limits[1])] = np.nan
        kind = "standard" if robust else scale
        scaling = None if scale == "none" else Scaling.fit(numbers, kind, weights)
        scaled = numbers if scaling is None else scaling.transform(numbers)
        blank = np.isnan(scaled)
        known, scaled[blank] = np.einsum("r,rc->c", weights, ~blank), 0
        centre = weights @ np.divide(scaled, np.where(known > 0, known, 1), out=scaled)
        count = int(np.clip(_MAX_INDICATOR_VALUES // len(table), 32, _MAX_INDICATORS))
        indicators = _choose_indicators(levels, table[rows], count, drop_if_binary=robust)
        return cls(levels, scale, scaling, indicators, centre)

    @property
    def width(self) -> int:
        return self.levels.n_numbers + self.indicators.shape[1]

    def transform(self, cache: FeatureCache) -> np.ndarray:
        numbers, table = cache.batch.numbers, cache.get(self.levels.transform)
        count, dtype = self.levels.n_numbers, np.float32 if self.scale in _ROBUST_SCALES else float
        points, step = np.empty((len(table), self.width), dtype), _BLOCK_VALUES // self.width + 1
        for block in (slice(start, start + step) for start in range(0, len(table), step)):
            if count:
                points[block, :count] = self._scaled(numbers[block], table[block, :count])
            if count < self.width:
                points[block, count:] = table[block, self.indicators[0]] == self.indicators[1]
        if cache.unknown is not None:
            points[:, count:] *= ~cache.unknown[:, self.indicators[0]]
        return points

    @cached_property
    def feature_columns(self) -> np.ndarray:
        """The table's column that each feature comes from."""
        return np.append(np.arange(self.levels.n_numbers), self.indicators[0])

    @property
    def variances(self) -> np.ndarray:
        """Roughly, of each feature. A column's indicators share a variance of a half."""
        counts = np.bincount(self.indicators[0])[self.indicators[0]]
        return np.append(np.ones(self.levels.n_numbers), 0.5 / np.maximum(counts, 2))

    @property
    def columns(self) -> set[str]:
        return {self.levels.names[column] for column in self.feature_columns}

    def by_column(self, values: np.ndarray, features: Any = slice(None)) -> np.ndarray:
        """Add up a value for each of some features into one for each of the table's columns."""
        return np.bincount(self.feature_columns[features], values, self.levels.width)

    def unknown_features(self, cache: FeatureCache) -> np.ndarray | None:
        return None if cache.unknown is None else cache.unknown[:, self.feature_columns]

    def attributions(self, cache: FeatureCache, log_odds: np.ndarray) -> list[Attribution]:
        count, (columns, indices) = (
            self.levels.n_numbers,
            np.unique(self.indicators[0], return_inverse=True),
        )
        by_column = np.zeros((len(log_odds), self.levels.width))
        by_column[:, columns] = log_odds[:, count:] @ np.eye(len(columns))[indices]
        by_column[:, :count] += log_odds[:, :count]
        return self.levels.attributions(cache, by_column)

    def extended(self, update: UpdateBatch) -> Self:
        return replace(self, levels=update.get(self.levels.extended))

    def check(self, schema: Schema, n_classes: int) -> None:
        self.levels.check(schema, n_classes)

    def _scaled(self, numbers: np.ndarray, table: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = numbers if self.scaling is None else self.scaling.transform(numbers)
        scaled = np.where(np.isnan(scaled), self.centre, scaled)
        limit = self.clip if self.scale in _ROBUST_SCALES else np.finfo(float).max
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
        shape, indicators = (self.levels.n_numbers,), self.indicators
        require(self.centre.shape == shape and self.clip > 0, "column centres")
        require(self.scaling is None or self.scaling.offset.shape == shape, "scaling")
        require(indicators.ndim == 2 and len(indicators) == 2 and indicators.dtype == int, "levels")
        require(((indicators[0] >= 0) & (indicators[0] < self.levels.width)).all(), "columns")


def _choose_indicators(
    levels: Levels, table: np.ndarray, count: int, drop_if_binary: bool
) -> np.ndarray:
    """The columns and levels whose indicators vary most. A number has one only for level 0."""
    blanks = np.count_nonzero(table[:, : levels.n_numbers] == 0, axis=0) / len(table)
    found = [(-p * (1 - p), column, 0) for column, p in enumerate(blanks.tolist()) if 0 < p < 1]
    for column in range(levels.n_numbers, levels.width):
        shares = np.bincount(table[:, column])[: _MAX_INDICATORS_OF_A_COLUMN + 1] / len(table)
        if drop_if_binary and np.count_nonzero(shares) == 2:  # one indicator implies the other
            shares[shares.argmax()] = 0
        found += [(-p * (1 - p), column, level) for level, p in enumerate(shares) if 0 < p < 1]
    if not found and not levels.n_numbers:  # all is constant, yet a point needs a dimension
        found = [(0.0, 0, 0)]
    return np.array(sorted(one[1:] for one in sorted(found)[:count]), int).reshape(-1, 2).T
