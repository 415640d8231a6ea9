"""The fitted view: a weighted sum of count tables, one for each column or interaction."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearbayes.auto.rows.cache import FeatureCache, UpdateBatch
from nearbayes.auto.views.attribution import Attribution, Contrast
from nearbayes.auto.views.binned.interactions import (
    MAX_CONDITIONS,
    Interaction,
    holds,
    interaction_cells,
    marginal_cells,
    shapley_values,
)
from nearbayes.auto.views.protocol import Contribution, against_rest
from nearbayes.auto.views.sources.levels import Levels
from nearbayes.auto.views.sources.protocol import FeatureView
from nearbayes.features.columns import Schema
from nearbayes.runtime.compile import vector_kernel
from nearbayes.runtime.forks import cached_property
from nearbayes.runtime.threads import map_blocks
from nearbayes.storage.stored import Stored, require

Feature = int | Interaction  # a column, or conditions on several


@dataclass(frozen=True)
class Smoothing(Stored, tag="count_smoothing"):
    """How counts become evidence.

        P(c | cell) = (count(cell, c) + prior_rows x prior(c)) / (count(cell) + prior_rows)

    A number's levels first share their counts under a Gaussian kernel over their quantiles.
    """

    prior_rows: float
    bandwidth: float = 0.0

    def evidence(
        self, counts: np.ndarray, quantiles: np.ndarray | None, merge: Any = None
    ) -> np.ndarray:
        """For counts of the shape (..., classes, cells). The matrix `merge` sums cells first."""
        prior = counts.sum(axis=-1, keepdims=True) + 0.5
        prior /= prior.sum(axis=-2, keepdims=True)
        counts = counts if merge is None else counts @ merge
        if self.bandwidth and quantiles is not None:
            gaps = np.minimum(np.abs(quantiles[:, None] - quantiles) / self.bandwidth, 8)
            kernel = np.exp(-0.5 * gaps**2).astype(counts.dtype)
            counts = (counts.reshape(-1, len(kernel)) @ kernel).reshape(counts.shape)
        odds = counts / prior + self.prior_rows
        odds /= counts.sum(axis=-2, keepdims=True) + self.prior_rows
        return np.log(odds, out=odds)


def level_quantiles(levels: Levels, feature: Feature) -> np.ndarray | None:
    """Where a number's levels lie, from 0 to 1. The level of missing values lies far away."""
    if not isinstance(feature, int) or feature >= levels.n_numbers:
        return None
    return np.append(-100, levels.ranks[feature, 1 : levels.sizes[feature]])


def cells_of(levels: Levels, feature: Feature, table: np.ndarray) -> tuple[np.ndarray, int]:
    """Each row's cell in the counts of a feature, and the number of cells."""
    if isinstance(feature, int):
        return table[:, feature], int(levels.sizes[feature])
    return interaction_cells(levels, feature, table), 1 << len(feature)


@dataclass(frozen=True, eq=False)
class CountTable(Stored, tag="count_table"):
    feature: Feature
    counts: np.ndarray  # (classes, cells)
    smoothings: list[tuple[float, Smoothing]]  # each with its weight

    def evidence(self, levels: Levels) -> np.ndarray:
        """(cells, classes), with more cells than the counts have; the last is all unknown.

        A column has one more level, "unknown". Each condition of an interaction is a digit in
        base 3: false, true or unknown. An unknown one merges the counts of the other two.
        """
        quantiles = level_quantiles(levels, self.feature)
        merge = None if isinstance(self.feature, int) else marginal_cells(len(self.feature))
        parts = [
            weight * one.evidence(self.counts, quantiles, merge) for weight, one in self.smoothings
        ]
        evidence = np.sum(parts, axis=0).T
        return np.vstack([evidence if merge is None else evidence[:-1], np.zeros(len(self.counts))])

    def lookups(self, levels: Levels) -> list[tuple[int, np.ndarray]]:
        """Columns, each with an offset for each of its levels. A row's cell is their sum."""
        if isinstance(self.feature, int):
            return [(self.feature, np.arange(levels.sizes[self.feature] + 1))]
        return [
            (one[0], np.append(holds(levels, one, np.arange(levels.sizes[one[0]])), 2) * 3**digit)
            for digit, one in enumerate(self.feature)
        ]

    @property
    def columns(self) -> list[int]:
        return [self.feature] if isinstance(self.feature, int) else [at for at, _ in self.feature]


@dataclass(frozen=True, eq=False)
class BinnedView(FeatureView, tag="binned_view"):
    family = "bayes"

    source: Levels
    tables: list[CountTable]
    bias: np.ndarray

    def features(self, cache: FeatureCache) -> np.ndarray:
        return self.source.with_unknown(cache)

    def score(self, features: Any) -> np.ndarray:
        evidence = np.zeros((len(features), len(self.bias)))

        def fill(start: int, stop: int) -> None:
            _add_up(features[start:stop], *self._lookups, evidence[start:stop])

        map_blocks(fill, len(features), len(self.tables) * (4 + len(self.bias) / 2))
        return evidence

    def evidence(self, cache: FeatureCache) -> np.ndarray:
        evidence = super().evidence(cache)
        evidence += self._bias(cache)
        return evidence

    def attributions(self, cache: FeatureCache, contrast: Contrast) -> list[Attribution]:
        """The bias is shared evenly among the tables."""
        levels, (steps, offsets, _) = self.features(cache), self._lookups
        bias = cache.known_share(self.importance)[:, 0] * contrast.of(self.bias) / len(self.tables)
        parts = np.zeros(levels.shape)
        _split(levels, steps, offsets, *self._parts, *contrast, bias, parts)
        return self.source.attributions(cache, parts)

    @cached_property
    def columns(self) -> set[str]:
        return {self.source.names[column] for table in self.tables for column in table.columns}

    @cached_property
    def importance(self) -> np.ndarray:
        """The mean evidence for the true class, shared evenly among an interaction's columns."""
        importance = np.zeros(self.source.width)
        for table in self.tables:
            quantiles = level_quantiles(self.source, table.feature)
            gain = sum(
                w * np.vdot(table.counts, one.evidence(table.counts, quantiles))
                for w, one in table.smoothings
            )
            np.add.at(importance, table.columns, max(gain, 1e-9) / len(table.columns))
        return importance

    def top_features(self, count: int, prior: np.ndarray | None = None) -> list[list[Contribution]]:
        """Values and ranges, ranked by their evidence times the class's rows that have them."""
        levels, ranges, evidence, merits = self.source, [], [], []
        for table in self.tables:
            if isinstance(column := table.feature, int):
                firsts = np.unique(levels.display_groups(column), return_index=True)[1]
                lasts = np.append(firsts[1:], table.counts.shape[1]) - 1
                counts = np.add.reduceat(table.counts, firsts, axis=1)
                evidence.append(Smoothing(len(self.bias)).evidence(counts, None))
                merits.append(evidence[-1] * counts)
                ranges += [(column, *ends) for ends in zip(firsts, lasts, strict=True)]
        if not ranges:
            return []
        merit = np.hstack(merits)
        ranked, labels = np.argsort(-merit, kind="stable")[:, :count], np.arange(len(merit))
        odds = against_rest(np.hstack(evidence).T, prior, ranked, labels[:, None])
        names = {
            at: (levels.names[ranges[at][0]], levels.describe(*ranges[at]))
            for at in np.unique(ranked[merit[labels[:, None], ranked] > 0])
        }
        return [
            [
                Contribution(*names[at], one)
                for at, one in zip(ranked[label], odds[label], strict=True)
                if merit[label, at] > 0
            ]
            for label in labels
        ]

    def with_classes(self, update: UpdateBatch) -> Self:
        tables = [replace(table, counts=update.by_new_class(table.counts)) for table in self.tables]
        return replace(self, tables=tables, bias=update.by_new_class(self.bias))

    def count(self, update: UpdateBatch) -> list[np.ndarray]:
        levels, counts = update.get(self.source.extended), []
        for table in self.tables:
            cells, size = cells_of(levels, table.feature, update.get(levels.transform))
            flat = np.bincount(
                update.labels * size + cells, update.weights, update.n_classes * size
            )
            counts.append(flat.reshape(update.n_classes, size))
        return counts

    def merge_counts(self, parts: list[Any], numbering: dict[Any, Any]) -> list[np.ndarray]:
        (maps, levels), merged = numbering[self.source], []
        for table, *counts in zip(self.tables, *parts, strict=True):
            if isinstance(column := table.feature, int) and column >= levels.n_numbers:
                merged.append(np.zeros((len(self.bias), levels.sizes[column])))
                for some, new_levels in zip(counts, maps, strict=True):
                    np.add.at(merged[-1].T, new_levels[column], some.T)
            else:
                merged.append(np.sum(counts, axis=0))
        return merged

    def with_counts(self, counts: list[np.ndarray], source: Levels) -> Self:
        tables = []
        for table, more in zip(self.tables, counts, strict=True):
            tables.append(replace(table, counts=more.copy()))
            tables[-1].counts[:, : table.counts.shape[1]] += table.counts
        return replace(self, source=source, tables=tables)

    def check(self, schema: Schema, n_classes: int, n_rows: int) -> None:
        super().check(schema, n_classes, n_rows)
        require(len(self.bias) == n_classes, "the classes of a view")

    def _bias(self, cache: FeatureCache) -> np.ndarray:
        """It corrects the tables, so it shrinks with the share of them that is unknown."""
        return (
            self.bias if cache.unknown is None else cache.known_share(self.importance) * self.bias
        )

    @cached_property
    def _evidence(self) -> list[np.ndarray]:
        return [table.evidence(self.source) for table in self.tables]

    @cached_property
    def _lookups(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The arguments of `_add_up`, with all the tables laid end to end.

        A step lists a column, where its offsets start, and whether it is its table's last.
        """
        steps, offsets, first_offset, first_cell = [], [], 0, 0
        for table, evidence in zip(self.tables, self._evidence, strict=True):
            lookups = table.lookups(self.source)
            for number, (column, lookup) in enumerate(lookups, 1):
                last = number == len(lookups)
                steps.append((column, first_offset, last))
                offsets.append(lookup + first_cell * last)
                first_offset += len(lookup)
            first_cell += len(evidence)
        cells = np.ascontiguousarray(np.vstack(self._evidence), np.float64)
        return np.array(steps, np.uint32), np.concatenate(offsets).astype(np.uint32), cells

    @cached_property
    def _parts(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each cell's parts start, and one part for each of its table's columns.

        A part has its evidence for each class, and then its share of the table's bias.
        """
        parts = []
        for table, evidence in zip(self.tables, self._evidence, strict=True):
            with_bias = np.column_stack([evidence, np.ones(len(evidence))])
            if isinstance(table.feature, int):
                parts.append(with_bias[:, None])
            else:
                parts.append(shapley_values(with_bias, table.counts.sum(axis=0)))
        sizes = np.concatenate([np.full(len(one), one.shape[1]) for one in parts])
        flat = np.concatenate([one.reshape(-1, one.shape[2]) for one in parts])
        return (sizes.cumsum() - sizes).astype(np.uint32), np.ascontiguousarray(flat)

    def _loaded(self) -> None:
        require(self.bias.ndim == 1 and len(self.tables) > 0, "count tables")
        sizes = self.source.sizes
        for table in self.tables:
            feature, columns = table.feature, table.columns
            require(0 < len(columns) <= MAX_CONDITIONS, "an interaction")
            require(all(column in range(len(sizes)) for column in columns), "columns")
            cells = sizes[feature] if isinstance(feature, int) else 1 << len(feature)
            require(table.counts.shape == (len(self.bias), cells), "counts")
            require(table.counts.dtype == float and len(table.smoothings) > 0, "counts")


@vector_kernel
def _add_up(
    table: np.ndarray, steps: np.ndarray, offsets: np.ndarray, cells: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(table)):
        cell = 0
        for step in range(len(steps)):
            cell += offsets[steps[step, 1] + table[row, steps[step, 0]]]
            if steps[step, 2]:
                for label in range(out.shape[1]):
                    out[row, label] += cells[cell, label]
                cell = 0


@vector_kernel
def _split(
    table: np.ndarray,
    steps: np.ndarray,
    offsets: np.ndarray,
    starts: np.ndarray,
    parts: np.ndarray,
    toward: np.ndarray,
    against: np.ndarray,
    bias: np.ndarray,
    out: np.ndarray,
) -> None:
    one, share = np.uint64(1), np.uint64(parts.shape[1] - 1)
    for row in range(len(table)):
        a, b = np.uint64(toward[row]), np.uint64(against[row])
        cell = first = np.uint64(0)
        for step in range(np.uint64(len(steps))):
            cell += offsets[steps[step, 1] + np.uint32(table[row, steps[step, 0]])]
            if steps[step, 2]:
                for own in range(first, step + one):
                    at = starts[cell] + own - first
                    out[row, steps[own, 0]] += (
                        parts[at, a] - parts[at, b] + bias[row] * parts[at, share]
                    )
                cell, first = np.uint64(0), step + one
