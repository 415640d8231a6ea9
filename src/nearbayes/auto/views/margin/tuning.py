"""Fit the margin-trained view, and cross-validate it for its left-out evidence."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from nearbayes.auto.validation.folds import Split
from nearbayes.auto.validation.scoring import TUNING_ROWS
from nearbayes.auto.validation.task import Task
from nearbayes.auto.views.margin.solver import fit_margins
from nearbayes.auto.views.margin.view import MarginView
from nearbayes.auto.views.protocol import Candidate
from nearbayes.auto.views.sources.bags import TrainingBag
from nearbayes.auto.views.sources.information import information_gains
from nearbayes.auto.views.sources.terms import TermSource
from nearbayes.auto.views.sources.text_column import frequency_cutoff
from nearbayes.features.hashing import combined
from nearbayes.features.matrices import presence, with_values
from nearbayes.runtime.threads import map_threads

MAX_CLASSES = 1000  # the table of weights is dense, and would hold too few terms
_MAX_WEIGHTS = 2**23  # terms x classes, of 12 bytes each in each thread
_BIGRAM_SHARE = 0.7  # word pairs are sparser and noisier than words
_GAIN_POWER = 0.4
_DEFAULT_SCALE = 4.0
_MIN_WEIGHT = 0.002  # lighter weights would double the model's size and change no prediction


# From the stacked bags to the weights of (terms, classes), without a split's held-out labels.
Train = Callable[[Any, Split | None], np.ndarray]


def margin_candidate(task: Task, bags: Sequence[TrainingBag], name: str, train: Train) -> Candidate:
    """The bags may have further rows after the task's, for `train` to use."""
    shares = np.array([_BIGRAM_SHARE if one.bag.kind == "bigram" else 1.0 for one in bags])
    shares /= np.linalg.norm(shares)
    matrix, columns = _stack_bags(bags, shares, _MAX_WEIGHTS // task.n_classes)
    robust = np.concatenate([one.robust[kept] for one, kept in zip(bags, columns, strict=True)])
    evidence = np.empty((len(task.validation_rows), task.n_classes), np.float32)

    def fit(split: Split | None) -> Any:
        table = train(matrix, split)
        if split is None:
            return table
        table[~robust] = 0
        evidence[split.positions] = matrix[task.validation_rows[split.positions]] @ table
        return None

    table, *_ = map_threads(fit, [None, *task.folds.refit_splits()])
    some = task.folds.tuning_positions(TUNING_ROWS)
    scale = task.targets(task.validation_rows[some]).best_scale(evidence[some], _DEFAULT_SCALE)
    source, familiarity = TermSource.fit(bags)

    def build() -> MarginView:
        blocks = np.split(table, np.cumsum(list(map(len, columns)))[:-1])
        sizes = [len(bag.vocabulary) for bag in source.bags]
        return MarginView(
            source, list(map(_sparse_weights, blocks, scale * shares, columns, sizes))
        )

    return Candidate(
        "bayes",
        name,
        {"variant": "margin"},
        cost=sum(one.cost for one in bags),
        evidence=np.float32(scale) * evidence,
        build=build,
        familiarity=familiarity,
        default_weight=2.0,
        lists_top_features=True,
    )


def supervised(task: Task, *, learns_gains: bool) -> Train:
    """With `learns_gains`, terms that identify a class are scaled up, and so regularised less.

    Most terms of a long text say nothing of its class, and would drown the few that do.
    """
    # Rows are visited one by one, in an order that depends neither on the file's nor on rounding.
    order = combined(task.unit_hashes, task.row_hashes, task.labels).argsort(kind="stable")

    def train(matrix: Any, split: Split | None) -> np.ndarray:
        seen = np.ones(len(order), bool) if split is None else ~split.held_out[task.folds.of_row]
        rows = order[seen[order]]
        if not learns_gains:
            return fit_margins(matrix, task.labels, task.n_classes, task.weights, rows)
        gains = information_gains(task, presence(matrix), task.weights * seen, _GAIN_POWER)
        values = matrix.data * gains.take(matrix.indices)
        # The solver's constants suit rows of length 1.
        squares = with_values(matrix, values * values) @ np.ones(len(gains), np.float32)
        factor = np.float32(max(squares[rows].mean(dtype=float), 1e-6) ** -0.5 if len(rows) else 1)
        values *= factor
        scaled = with_values(matrix, values)
        table = fit_margins(scaled, task.labels, task.n_classes, task.weights, rows)
        table *= factor * gains[:, None]
        return table

    return train


def _stack_bags(
    bags: Sequence[TrainingBag], shares: np.ndarray, max_terms: int
) -> tuple[Any, list[np.ndarray]]:
    """One matrix of the commonest terms, and which of each bag's terms those are."""
    cutoff = frequency_cutoff(np.concatenate([one.frequency for one in bags]), max_terms)
    columns = [np.flatnonzero(one.frequency >= cutoff) for one in bags]
    blocks = []
    for one, share, terms in zip(bags, shares, columns, strict=True):
        block = one.matrix if len(terms) == len(one.frequency) else one.matrix[:, terms]
        blocks.append(with_values(block, block.data * np.float32(share)))
    return sparse.hstack(blocks, format="csr"), columns


def _sparse_weights(block: np.ndarray, factor: float, terms: np.ndarray, size: int) -> Any:
    """A table of `size` terms, in which `terms` have the block's rows times the factor."""
    used = np.abs(block) > _MIN_WEIGHT
    lengths = np.zeros(size + 1, np.int32)
    lengths[terms + 1] = np.count_nonzero(used, axis=1)
    entries = np.flatnonzero(used).astype(np.int32)
    values, classes = block.take(entries) * np.float32(factor), entries % np.int32(block.shape[1])
    starts = lengths.cumsum(dtype=np.int32)
    return sparse.csr_array((values, classes, starts), shape=(size, block.shape[1]))
