"""The fitted view: a row's evidence is the sum of its cells' in all the tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.views.attribution import Attribution, Contrast
from nearbayes.auto.views.binned.interactions import shapley_factors
from nearbayes.auto.views.groups.search import MAX_COLUMNS, Axis
from nearbayes.auto.views.sources.levels import Levels
from nearbayes.auto.views.sources.protocol import FeatureView
from nearbayes.features.columns import Schema
from nearbayes.runtime.compile import inline, vector_kernel
from nearbayes.runtime.forks import cached_property
from nearbayes.runtime.threads import map_blocks
from nearbayes.storage.stored import require

BLOCK_ROWS = 4096  # their levels stay in the cache while the tables take turns

Table = tuple[
    Sequence[Axis], np.ndarray, np.ndarray
]  # axes, evidence (classes, cells), cell counts


@dataclass(frozen=True, eq=False)
class GroupsView(FeatureView, tag="groups_view"):
    """The tables are laid end to end. Each has four axes; a spare one has only offsets of 0.

    A row's cell is the sum of one offset for each axis, looked up by the column's level. Each axis
    has one more bin, for unknown cells, which holds the mean of the others.
    """

    family = "bayes"

    source: Levels
    axes: np.ndarray  # uint32, (tables, 4, 2): a column, and where its offsets start
    offsets: np.ndarray  # uint32
    cells: (
        np.ndarray
    )  # float32, (cells, classes - 1): evidence against the first class, less its mean
    bias: np.ndarray  # the sum of those means
    column_importance: np.ndarray

    @classmethod
    def of(cls, levels: Levels, tables: Sequence[Table], n_classes: int) -> Self:
        axes = np.zeros((len(tables), MAX_COLUMNS, 2), np.uint32)
        offsets, cells = [np.zeros(levels.sizes[0] + 1)], [np.zeros((0, n_classes - 1))]
        bias, importance = np.zeros(n_classes), np.zeros(levels.width)
        n_offsets, n_cells = len(offsets[0]), 0
        for listed, (table_axes, evidence, counts) in zip(axes, tables, strict=True):
            shape = [axis.size for axis in table_axes]
            means, masses = _with_means((evidence[1:] - evidence[0]).T, counts, shape)
            bias[1:] += (overall := means[(-1,) * len(shape)].copy())
            means -= overall
            for number, axis in enumerate(table_axes):
                stride = int(np.prod(np.add(shape[number + 1 :], 1)))
                offsets.append(
                    np.append(axis.bins, shape[number]) * stride + n_cells * (number == 0)
                )
                listed[number], n_offsets = (axis.column, n_offsets), n_offsets + len(offsets[-1])
                # How much the evidence varies along this axis, with the others held still.
                spread = np.sum(masses * (means - means.take([-1], number)) ** 2)
                importance[axis.column] += np.sqrt(spread / masses.sum())
            cells.append(means.reshape(-1, n_classes - 1))
            n_cells += len(cells[-1])
        flat = np.concatenate(offsets).astype(np.uint32), np.concatenate(cells, dtype=np.float32)
        return cls(levels, axes, *flat, bias, importance**2 + 1e-12 * (importance > 0))

    def features(self, cache: FeatureCache) -> np.ndarray:
        return self.source.with_unknown(cache)

    def score(self, features: Any) -> np.ndarray:
        evidence = np.zeros((len(features), len(self.bias)))

        def fill(start: int, stop: int) -> None:
            sums, scratch = (
                np.zeros((len(self.bias) - 1, stop - start)),
                np.empty(stop - start, np.uint32),
            )
            _add_up(
                features[start:stop].T.copy(), self.axes, self.offsets, self.cells, scratch, sums
            )
            evidence[start:stop, 1:] = sums.T

        map_blocks(fill, len(features), len(self.axes) * (2 + len(self.bias) / 2), BLOCK_ROWS)
        return evidence

    def evidence(self, cache: FeatureCache) -> np.ndarray:
        evidence = super().evidence(cache)
        evidence += cache.known_share(self.column_importance) * self.bias
        return evidence

    def attributions(self, cache: FeatureCache, contrast: Contrast) -> list[Attribution]:
        """Each table's evidence is split among its columns by their Shapley values.

        The bias is shared among the known columns by their importance.
        """
        levels = np.ascontiguousarray(self.features(cache).T)
        shares = self.column_importance / self.column_importance.sum()
        parts = np.outer(shares, contrast.of(self.bias))
        # Zeros take no memory until they are written, and few rows write few of them.
        memo = (
            np.zeros((*self.cells.shape, MAX_COLUMNS), np.float32),
            np.zeros(self.cells.shape, bool),
        )
        tables = self.axes, self.offsets, self.cells, *self._subsets
        _split(levels, *tables, shapley_factors(MAX_COLUMNS), *contrast, *memo, parts)
        return self.source.attributions(cache, parts.T)

    @cached_property
    def _subsets(self) -> tuple[np.ndarray, np.ndarray]:
        """Each axis's offset for an unknown cell, and whether each subset of players knows it."""
        columns, starts = self.axes.astype(np.int64).transpose(2, 0, 1)
        # A column that has two axes is one player, at the first of them.
        players = (columns[:, :, None] == columns[:, None]).argmax(axis=2)
        knows = np.arange(1 << MAX_COLUMNS)[:, None] >> players[:, None] & 1
        unknown = self.offsets[starts + self.source.sizes[columns]]
        return np.ascontiguousarray(unknown), np.ascontiguousarray(knows, bool)

    @cached_property
    def columns(self) -> set[str]:
        return {self.source.names[column] for column in np.flatnonzero(self.column_importance)}

    @property
    def importance(self) -> np.ndarray:
        return self.column_importance

    def check(self, schema: Schema, n_classes: int, n_rows: int) -> None:
        super().check(schema, n_classes, n_rows)
        require(
            self.bias.shape == (n_classes,) and self.cells.shape[1:] == (n_classes - 1,), "classes"
        )

    def _loaded(self) -> None:
        axes, offsets, width = self.axes, self.offsets, self.source.width
        require(
            axes.dtype == offsets.dtype == np.uint32 and self.cells.dtype == np.float32, "tables"
        )
        require(axes.shape[1:] == (MAX_COLUMNS, 2) and offsets.ndim == 1, "the tables' axes")
        require(
            self.column_importance.shape == (width,) and (axes[..., 0] < width).all(), "columns"
        )
        starts = axes[..., 1].astype(np.int64).ravel()
        ends = starts + self.source.sizes[axes[..., 0]].ravel() + 1
        require((ends <= len(offsets)).all(), "the tables' axes")
        highest = np.maximum.reduceat(np.append(offsets, 0), np.ravel([starts, ends], "F"))[::2]
        require((highest.reshape(-1, MAX_COLUMNS).sum(axis=1) < len(self.cells)).all(), "cells")


def _with_means(values: np.ndarray, counts: np.ndarray, shape: list[int]) -> tuple[Any, Any]:
    """Values and counts with one more bin on each axis, which has the mean and the sum along it."""
    masses = (counts + 1e-6).reshape(*shape, 1)
    sums = values.reshape(*shape, -1) * masses
    for axis in range(len(shape)):
        sums, masses = (
            np.concatenate([a, a.sum(axis, keepdims=True)], axis) for a in (sums, masses)
        )
    return sums / masses, masses


@inline
def find_cells(
    levels: np.ndarray, axes: np.ndarray, table: int, offsets: np.ndarray, out: np.ndarray
) -> None:
    """Each row's cell in one table. `levels` is (columns, rows)."""
    for row in range(np.uint64(len(out))):
        cell = np.uint32(0)
        for axis in range(MAX_COLUMNS):
            cell += offsets[axes[table, axis, 1] + np.uint32(levels[axes[table, axis, 0], row])]
        out[row] = cell


@vector_kernel
def _add_up(
    levels: np.ndarray,
    axes: np.ndarray,
    offsets: np.ndarray,
    cells: np.ndarray,
    found: np.ndarray,
    out: np.ndarray,
) -> None:
    for table in range(len(axes)):
        find_cells(levels, axes, table, offsets, found)
        for label in range(np.uint64(len(out))):
            for row in range(np.uint64(len(found))):
                out[label, row] += cells[found[row], label]


@inline
def _add_shapley_values(
    known: tuple[int, ...],
    unknown: np.ndarray,
    knows: np.ndarray,
    factors: np.ndarray,
    evidence: np.ndarray,
    out: np.ndarray,
) -> None:
    for subset in range(1 << MAX_COLUMNS):
        cell = np.uint64(0)
        for axis in range(MAX_COLUMNS):
            cell += known[axis] if knows[subset, axis] else unknown[axis]
        for axis in range(MAX_COLUMNS):
            out[axis] += factors[axis, subset] * evidence[cell]


@vector_kernel
def _split(
    levels: np.ndarray,
    axes: np.ndarray,
    offsets: np.ndarray,
    cells: np.ndarray,
    unknown: np.ndarray,
    knows: np.ndarray,
    factors: np.ndarray,
    toward: np.ndarray,
    against: np.ndarray,
    values: np.ndarray,
    done: np.ndarray,
    out: np.ndarray,
) -> None:
    """`levels` and `out` are (columns, rows). A cell's `values` are found when first needed."""
    for table in range(len(axes)):
        (c0, s0), (c1, s1), (c2, s2), (c3, s3) = (
            axes[table, 0],
            axes[table, 1],
            axes[table, 2],
            axes[table, 3],
        )
        l0, l1, l2, l3 = levels[c0], levels[c1], levels[c2], levels[c3]
        o0, o1, o2, o3 = out[c0], out[c1], out[c2], out[c3]
        for row in range(np.uint64(len(toward))):
            known = (
                offsets[s0 + np.uint32(l0[row])],
                offsets[s1 + np.uint32(l1[row])],
                offsets[s2 + np.uint32(l2[row])],
                offsets[s3 + np.uint32(l3[row])],
            )
            cell, a, b = (
                np.uint64(known[0] + known[1] + known[2] + known[3]),
                toward[row],
                against[row],
            )
            # The first class has no evidence, so a pair that includes it needs only one turn.
            label, sign = np.uint64(max(a, b) - 1), np.float32(1 if a > b else -1)
            for _ in range(1 + (min(a, b) > 0)):
                if not done[cell, label]:
                    done[cell, label] = True
                    _add_shapley_values(
                        known,
                        unknown[table],
                        knows[table],
                        factors,
                        cells[:, label],
                        values[cell, label],
                    )
                o0[row] += sign * values[cell, label, 0]
                o1[row] += sign * values[cell, label, 1]
                o2[row] += sign * values[cell, label, 2]
                o3[row] += sign * values[cell, label, 3]
                label, sign = np.uint64(min(a, b) - 1), -sign
