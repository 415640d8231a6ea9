"""KNN in the space of the tables' evidence: rows are near if each column says the same of both.

A column's coordinates are its even shares of the tables that it is in. So the distance follows
what the tables learned from all the rows, and the votes add what their sum cannot express.
"""

from dataclasses import dataclass

import numpy as np

from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.validation.folds import Split
from nearbayes.auto.validation.task import Task
from nearbayes.auto.views.groups.search import MAX_COLUMNS
from nearbayes.auto.views.groups.tuning import GroupTables
from nearbayes.auto.views.groups.view import BLOCK_ROWS, GroupsView, find_cells
from nearbayes.auto.views.neighbours.tables import cross_fitted_neighbours
from nearbayes.auto.views.protocol import Candidate
from nearbayes.auto.views.sources.protocol import FeatureSource
from nearbayes.features.columns import Schema
from nearbayes.runtime.compile import vector_kernel
from nearbayes.runtime.threads import map_blocks
from nearbayes.storage.stored import require

_MAX_WIDTH = 64


@dataclass(frozen=True, eq=False)
class EvidenceSpace(FeatureSource, tag="evidence_space"):
    reads_table = True

    tables: GroupsView

    @property
    def width(self) -> int:
        return len(self._kept) * self.tables.cells.shape[1]

    @property
    def columns(self) -> set[str]:
        return self.tables.columns

    def transform(self, cache: FeatureCache) -> np.ndarray:
        view, levels, kept = self.tables, self.tables.features(cache), self._kept
        slots = np.full(view.source.width, -1)
        slots[kept] = np.arange(len(kept))
        # A spare axis has the offsets that start at 0.
        slots = np.where(view.axes[..., 1] > 0, slots[view.axes[..., 0]], -1)
        shares = 1 / np.count_nonzero(view.axes[..., 1], axis=1, keepdims=True).clip(1).astype(
            np.float32
        )
        points = np.empty((len(levels), len(kept), view.cells.shape[1]), np.float32)

        def fill(start: int, stop: int) -> None:
            count = stop - start
            sums = np.zeros((*points.shape[1:], count), np.float32)
            tables = view.axes, view.offsets, view.cells, slots, shares[:, 0]
            scratch = np.empty(count, np.uint32), np.empty(count, np.float32)
            _share_out(levels[start:stop].T.copy(), *tables, *scratch, sums)
            points[start:stop] = sums.transpose(2, 0, 1)

        map_blocks(fill, len(levels), len(view.axes) * (4 + 2 * view.cells.shape[1]), BLOCK_ROWS)
        return points.reshape(len(levels), -1)

    def check(self, schema: Schema, n_classes: int) -> None:
        self.tables.check(schema, n_classes, 0)
        require(self.width > 0, "the space of the tables' evidence")

    @property
    def _kept(self) -> np.ndarray:
        """The most important columns."""
        importance = self.tables.column_importance
        count = min(np.count_nonzero(importance), max(_MAX_WIDTH // self.tables.cells.shape[1], 4))
        return np.argsort(-importance, kind="stable")[:count]


def evidence_neighbours(task: Task, tables: GroupTables) -> Candidate | None:
    """Each validation row is looked up in the space of tables that did not see its label."""
    if not all(tables.sequences):
        return None
    cache, final = FeatureCache(task.batch), EvidenceSpace(tables.view)

    def rows_of(split: Split | None) -> np.ndarray:
        return (final if split is None else EvidenceSpace(tables.without(split))).transform(cache)

    name = "evidence of the groups"
    return cross_fitted_neighbours(task, name, final, None, "euclidean", tables.splits, rows_of)


@vector_kernel
def _share_out(
    levels: np.ndarray,
    axes: np.ndarray,
    offsets: np.ndarray,
    cells: np.ndarray,
    slots: np.ndarray,
    shares: np.ndarray,
    found: np.ndarray,
    parts: np.ndarray,
    out: np.ndarray,
) -> None:
    """`levels` is (columns, rows), and `out` is (slots, classes, rows)."""
    for table in range(len(axes)):
        find_cells(levels, axes, table, offsets, found)
        for label in range(np.uint64(cells.shape[1])):
            share = shares[table]
            for row in range(np.uint64(len(found))):
                parts[row] = share * cells[found[row], label]
            for axis in range(MAX_COLUMNS):
                slot = slots[table, axis]
                if slot >= 0:
                    for row in range(np.uint64(len(found))):
                        out[np.uint64(slot), label, row] += parts[row]
