"""The linear view of a tagger: a weight for each feature and tag."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.validation.task import Task
from nearbayes.auto.views.sources.protocol import FeatureSource
from nearbayes.features.matrices import with_values
from nearbayes.runtime.threads import map_threads
from nearbayes.storage.stored import Stored, require
from nearbayes.tagging import features
from nearbayes.tagging.features import TrainingFeatures
from nearbayes.tagging.solver import BLOCK, fit_block
from nearbayes.tagging.stacking import fit_logistic, logistic_loss

_COSTS, _DEFAULT_COST = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0), 4  # the default is an index
_MIN_GAIN = 2.0  # total log loss that a step away from the default cost must save
_MIN_WEIGHT = 0.006  # lighter weights would triple the model's size and change little
_MAX_WEIGHTS = 2**23  # of all tags together


@dataclass(frozen=True, eq=False)
class TagWeights(Stored, tag="tag_weights"):
    """One source's weights. Each filled cell's score is centred, so that a blank one adds none."""

    source: FeatureSource
    weights: Any  # CSR of (features, tags)
    centres: np.ndarray  # (the source's columns, tags): the mean score of a filled cell

    def scores(self, cache: FeatureCache) -> np.ndarray:
        matrix = features.feature_matrix(self.source, cache)
        filled = sparse.csr_array(features.filled_cells(self.source, matrix))
        return (matrix @ self.weights).toarray() - filled @ self.centres

    def _loaded(self) -> None:
        sizes, n_tags = features.column_sizes(self.source), self.weights.shape[1]
        require(self.weights.shape[0] == sizes.sum(), "a weight for each feature")
        require(self.centres.shape == (len(sizes), n_tags), "a centre for each column")
        require(bool(np.isfinite(self.weights.data).all()), "finite weights")


def fit_linear(
    task: Task, found: list[TrainingFeatures], tags: Any, order: np.ndarray
) -> tuple[list[TagWeights], np.ndarray, np.ndarray]:
    """The weights, each tag's mean uncentred score, and the validation rows' left-out scores.

    Rows are visited in `order`.
    """
    trainer, n_tags = _Trainer(task, found, tags, order), tags.shape[1]
    cost = trainer.best_cost()
    scores = np.zeros((len(task.validation_rows), n_tags), np.float32)

    def fit(block: np.ndarray) -> tuple[Any, np.ndarray]:
        for index, split in enumerate(trainer.splits):
            scores[split.positions[:, None], block] = trainer.left_out(index, block, cost)
        table, biases = fit_block(trainer.matrix, trainer.truth(block), cost * task.weights, order)
        return _pruned(table, _MAX_WEIGHTS // n_tags), biases

    blocks = np.split(np.arange(n_tags), range(BLOCK, n_tags, BLOCK))
    tables, biases = zip(*map_threads(fit, blocks), strict=True)
    table, means, views = sparse.hstack(tables, format="csr"), np.concatenate(biases), []
    for one in found:
        width = one.basis.shape[1]
        block, table = sparse.csr_array(one.basis @ table[:width]), table[width:]
        parts = block.data, block.indices.astype(np.int32), block.indptr.astype(np.int32)
        weights = sparse.csr_array(parts, block.shape, np.float32)
        centres = (_cell_means(one, task.weights) @ weights).toarray()
        views.append(TagWeights(one.source, weights, centres))
        means = means + centres.sum(axis=0)
    return views, means, scores


class _Trainer:
    """Fits blocks of tags out of fold."""

    def __init__(
        self, task: Task, found: list[TrainingFeatures], tags: Any, order: np.ndarray
    ) -> None:
        self.task, self.tags, self.matrix = task, tags.tocsc(), features.trained_matrix(found)
        self.splits = task.folds.refit_splits()
        self._parts = []
        robust = np.concatenate(
            [
                np.ones(one.basis.shape[1], bool) if one.robust is None else one.robust
                for one in found
            ]
        )
        filled = np.hstack([features.filled_cells(one.source, one.matrix) for one in found])
        for split in self.splits:
            trains, rows = ~split.held_out[task.folds.of_row], task.validation_rows[split.positions]
            means = [_cell_means(one, task.weights * trains) @ one.basis for one in found]
            held_out, centres = self.matrix[rows], sparse.block_diag(means, format="csr")
            matrices = (with_values(m, m.data * robust[m.indices]) for m in (held_out, centres))
            self._parts.append((order[trains[order]], filled[rows], *matrices))

    def truth(self, block: np.ndarray) -> np.ndarray:
        return self.tags[:, block].astype(np.int8).toarray()

    def left_out(self, split: int, block: np.ndarray, cost: float) -> np.ndarray:
        rows, filled, held_out, centres = self._parts[split]
        table, _ = fit_block(self.matrix, self.truth(block), cost * self.task.weights, rows)
        return held_out @ table - filled @ (centres @ table)

    def best_cost(self) -> float:
        """Step from the default while the log loss of one split and one block of tags falls."""
        task, counts = self.task, np.diff(self.tags.indptr)
        if not self.splits:
            return _COSTS[_DEFAULT_COST]
        ranked = np.argsort(-counts, kind="stable")
        shares = (np.arange(BLOCK) + 0.5) / BLOCK
        block = ranked[np.unique(counts[ranked].cumsum().searchsorted(shares * counts.sum()))]
        rows = task.validation_rows[self.splits[0].positions]
        truth, weights = self.truth(block)[rows].T, task.weights[rows]

        @cache
        def loss(index: int) -> float:
            total = _MIN_GAIN * abs(index - _DEFAULT_COST)
            for scores, has in zip(self.left_out(0, block, _COSTS[index]).T, truth, strict=True):
                inputs = np.column_stack([scores, np.ones(len(rows))])
                fitted = fit_logistic(inputs, has, weights, np.zeros(2), np.full(2, 0.01))
                total += logistic_loss(inputs @ fitted, has, weights)
            return total

        best = _DEFAULT_COST
        for step in (-1, 1):
            while 0 <= best + step < len(_COSTS) and loss(best + step) < loss(best):
                best += step
        return _COSTS[best]


def _cell_means(one: TrainingFeatures, weights: np.ndarray) -> Any:
    """A sparse matrix of (columns, features): the mean features of each column's filled cells."""
    sizes = features.column_sizes(one.source)
    totals = np.maximum(weights @ features.filled_cells(one.source, one.matrix), 1e-300)
    means = (weights @ one.matrix) / totals.repeat(sizes)
    parts = means.astype(np.float32), np.arange(len(means)), np.append(0, sizes.cumsum())
    return sparse.csr_array(parts, (len(sizes), len(means)))


def _pruned(table: np.ndarray, count: int) -> Any:
    """At most about `count` of each tag's heaviest weights, as a CSC matrix."""
    columns = []
    for weights in table.T.copy():
        sizes = np.abs(weights)
        kept = np.flatnonzero(sizes > _MIN_WEIGHT)
        if len(kept) > count:
            kept = kept[sizes[kept] >= np.partition(sizes[kept], -count)[-count]]
        columns.append(sparse.csc_array((weights[kept], kept, [0, len(kept)]), (len(table), 1)))
    return sparse.hstack(columns, format="csc")
