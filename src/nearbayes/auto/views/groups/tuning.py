"""Find the tables, and score each validation row with tables that owe nothing to its label.

Each split searches its own training rows for a sequence of tables, and ends the sequence where its
held-out rows stop gaining. Once the axes are fixed, filling the tables again is cheap. So they are
refilled with more rows to score the held-out ones, and with all the rows for the model, which is
the mean of the splits' sequences.
"""

from functools import partial
from itertools import chain

import numpy as np

from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.validation.folds import N_FOLDS, Split
from nearbayes.auto.validation.task import Task
from nearbayes.auto.views.feature_selection import telling_columns
from nearbayes.auto.views.groups.backfitting import Backfitter
from nearbayes.auto.views.groups.search import Axis, TableSearch
from nearbayes.auto.views.groups.view import GroupsView, Table
from nearbayes.auto.views.protocol import Candidate
from nearbayes.auto.views.sources.levels import Levels
from nearbayes.runtime.forks import cached_property
from nearbayes.runtime.threads import map_threads

MIN_ROWS, MAX_CLASSES = 200, 16  # a search serves one class at a time
_RATE = 0.3  # the share of each Newton step that is taken
_MAX_TURNS, _PATIENCE = 300, 20
_EXTRA_LENGTH = 1.5  # the mean of several sequences on more rows can use longer ones
_MIN_BINS, _MAX_BINS, _ROWS_A_BIN, _MAX_CATEGORIES = 32, 256, 24, 4096
_MAX_SEARCH_ROWS, _MAX_STOPPING_ROWS = 200_000, 20_000
_MANY_ROWS = 60_000
_CHECK_EVERY = 5  # tables
_WIDE, _FAVOURED = 512, 64  # columns; a search would stop before it had tried more than the first


class GroupTables:
    """Each split's sequence of tables, which can be filled from any of the rows."""

    def __init__(self, task: Task) -> None:
        bins = int(np.clip(len(task.labels) // _ROWS_A_BIN, _MIN_BINS, _MAX_BINS))
        self.task, self.levels = task, Levels.fit(task, bins, bins, _MAX_CATEGORIES)
        table = np.ascontiguousarray(self.levels.transform(FeatureCache(task.batch)).T, np.uint16)
        self.splits = task.folds.splits(2 if len(task.labels) > _MANY_ROWS else 3)
        self.sequences = map_threads(
            lambda at: _search(task, self.levels, table, self.splits[at], at),
            range(len(self.splits)),
        )
        # The shuffled order makes the sums round alike however the rows were ordered.
        self._order = task.folds.shuffled
        self._rows = table.take(self._order, axis=1), task.labels[self._order].astype(np.int32)

    def candidate(self) -> Candidate | None:
        if not any(self.sequences):
            return None
        task, count = self.task, len(self.splits)
        evidence = np.empty((len(task.labels), task.n_classes), np.float32)

        def score_held_out(part: int) -> None:
            """Half of a split's held-out folds, from tables that are filled with all the others."""
            fitter = self._fitter(np.arange(N_FOLDS) % (2 * count) == part)
            for axes in self.sequences[part % count]:
                fitter.add(axes)
            held_out = fitter.weights == 0
            evidence[self._order[held_out]] = np.log(
                fitter.probabilities[:, held_out].T / task.prior
            )

        map_threads(score_held_out, range(2 * count))
        groups = [frozenset(axis.column for axis in axes) for one in self.sequences for axes in one]
        return Candidate(
            "bayes",
            "groups of columns",
            {"groups": len(set(groups)), "tables": len(groups)},
            cost=0.002 * len(groups) * (2 + task.n_classes / 2),
            evidence=evidence[task.validation_rows],
            build=lambda: self.view,
            n_tuned=count,
        )

    @cached_property
    def view(self) -> GroupsView:
        """The mean of the sequences, filled with all the rows."""
        fill = partial(self._fill, held_out=np.zeros(N_FOLDS, bool), share=1 / len(self.splits))
        tables = list(chain(*map_threads(fill, self.sequences)))
        return GroupsView.of(self.levels, tables, self.task.n_classes)

    def without(self, split: Split) -> GroupsView:
        tables = self._fill(self.sequences[self.splits.index(split)], split.held_out, 1.0)
        return GroupsView.of(self.levels, tables, self.task.n_classes)

    def _fill(self, sequence: list[list[Axis]], held_out: np.ndarray, share: float) -> list[Table]:
        fitter = self._fitter(held_out)
        return [(axes, share * fitter.add(axes), fitter.cell_counts(axes)) for axes in sequence]

    def _fitter(self, held_out: np.ndarray) -> Backfitter:
        task = self.task
        weights = np.maximum(task.weights, 1e-30) * ~held_out[task.folds.of_row]
        return Backfitter(*self._rows, weights[self._order], task.prior, _RATE)


def _search(
    task: Task, levels: Levels, table: np.ndarray, split: Split, seed: int
) -> list[list[Axis]]:
    training, weights = task.subsample(split.training_rows, _MAX_SEARCH_ROWS)
    shuffled = task.folds.shuffled
    stopping = shuffled[split.held_out[task.folds.of_row[shuffled]]]
    stopping, stopping_weights = task.subsample(stopping, _MAX_STOPPING_ROWS)
    rows = np.append(training, stopping)
    labels, weights = (
        task.labels[rows].astype(np.int32),
        np.append(weights, np.zeros(len(stopping))),
    )
    fitter = Backfitter(table.take(rows, axis=1), labels, weights, task.prior, _RATE)
    search = TableSearch(
        table.take(training, axis=1),
        levels.sizes,
        levels.n_numbers,
        task.n_classes,
        seed,
        np.argsort(levels.names),
    )
    if levels.width > _WIDE:
        search.favour(telling_columns(task, levels, table.T, split.training_rows, _FAVOURED))
    moments, held_out = (
        np.empty((len(training), 2), np.float32),
        np.arange(len(training), len(rows)),
    )
    chances = np.sqrt(task.prior) / np.sqrt(task.prior).sum()

    sequence: list[list[Axis]] = []
    best_loss, best_length, best_turn = (
        -np.log(task.prior)[labels[held_out]] @ stopping_weights,
        0,
        0,
    )
    for turn, label in enumerate(
        search.random.choice(task.n_classes, _MAX_TURNS, p=chances).tolist(), 1
    ):
        if axes := search.grow(moments, fitter.moments(label, moments), explores=turn % 2 == 0):
            fitter.add(axes)
            sequence.append(axes)
        if turn % _CHECK_EVERY == 0:
            loss = -np.log(fitter.probabilities[labels[held_out], held_out]) @ stopping_weights
            if loss < best_loss - 1e-4 * stopping_weights.sum():
                best_loss, best_length, best_turn = loss, len(sequence), turn
            elif turn - best_turn >= _PATIENCE:
                break
    return sequence[: int(_EXTRA_LENGTH * best_length)]
