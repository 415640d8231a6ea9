"""Self-training, with each round's guesses smoothed by label propagation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np
from scipy import sparse

from nearbayes.auto.rows.examples import UnlabelledRows
from nearbayes.auto.validation.folds import Split
from nearbayes.auto.validation.task import Task
from nearbayes.calibration.scores import log_softmax
from nearbayes.search.searcher import Searcher

Fitted = TypeVar("Fitted")

_SHARES = (0.5, 0.8, 0.95, 1.0)  # of each class's guesses, taken in each round
_PSEUDO_WEIGHT = 0.5  # of a pseudo-labelled row, where a labelled row has 1
_SHARPNESS = 2.5  # the standard deviation that scores are scaled to, whatever the classifier
_NEIGHBOURS, _STEPS, _NEIGHBOUR_SHARE = 7, 5, 0.5


@dataclass(frozen=True, eq=False)
class SelfTraining:
    """Rows are numbered as the task's, and then the unlabelled ones."""

    task: Task
    order: np.ndarray  # all rows, in an order that does not depend on the file's
    folds: np.ndarray  # of each row; -1 for an unlabelled row outside every labelled group
    graph: Any  # the symmetrically normalised adjacency matrix of the nearest neighbours

    @classmethod
    def of(cls, task: Task, unlabelled: UnlabelledRows, points: Any, metric: str) -> Self:
        count, examples = points.shape[0], task.examples
        order = np.append(task.folds.shuffled, np.arange(len(task.labels), count))
        folds = np.append(task.folds.of_row, np.full(len(unlabelled.batch), -1))
        if examples.groups is not None and unlabelled.groups is not None:
            fold_of = dict(zip(examples.groups, folds[task.batch_rows], strict=True))
            folds[len(task.labels) :] = [fold_of.get(group, -1) for group in unlabelled.groups]
        return cls(task, order, folds, _neighbour_graph(points, order, metric))

    def run(
        self,
        split: Split | None,
        fit: Callable[[np.ndarray, np.ndarray, np.ndarray], Fitted],
        score: Callable[[Fitted], np.ndarray],
    ) -> Fitted:
        """The last classifier of a run from which the split's held-out rows are absent.

        `fit(labels, weights, rows)` trains on some rows, and `score` gives all rows' evidence.
        """
        task, rows = self.task, self.order
        if split is not None:
            rows = rows[~np.append(split.held_out, False)[self.folds[rows]]]
        n_known = np.count_nonzero(rows < len(task.labels))
        known, guessed, graph = rows[:n_known], rows[n_known:], self.graph[rows][:, rows]
        labels, weights = np.zeros(len(self.order), int), np.full(len(self.order), _PSEUDO_WEIGHT)
        labels[known], weights[known] = task.labels[known], task.weights[known]
        given = np.eye(task.n_classes)[labels[known]]
        fitted = fit(labels, weights, known)
        for share in _SHARES if n_known and len(guessed) else ():
            guesses = _probabilities(score(fitted)[guessed], weights[known] @ given)
            guesses = _propagated(graph, np.vstack([given, guesses]))[n_known:]
            labels[guessed] = guesses.argmax(axis=1)
            surest = _surest(labels[guessed], guesses.max(axis=1), share)
            fitted = fit(labels, weights, np.append(known, guessed[surest]))
        return fitted


def _neighbour_graph(points: Any, order: np.ndarray, metric: str) -> Any:
    """Ties go to the row that is first in `order`."""
    points = points[order]
    found = Searcher(points, metric).search(points, _NEIGHBOURS + 1, ties=False)
    sources, targets = order.repeat(np.diff(found.starts)), order[found.rows]
    linked = (sources != targets) & (found.distances < (1 if metric == "cosine" else np.inf))
    edges = np.ones(linked.sum()), (sources[linked], targets[linked])
    graph = sparse.csr_array(edges, (len(order), len(order)))
    graph = graph + graph.T
    scaling = sparse.diags_array(np.maximum(graph.sum(axis=1), 1) ** -0.5)
    return sparse.csr_array(scaling @ graph @ scaling)


def _probabilities(scores: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
    """One step of class mass normalisation keeps any class from taking over the others."""
    scores = scores - scores.mean(axis=1, keepdims=True, dtype=float)
    guesses = np.exp(log_softmax(scores * _SHARPNESS / (scores.std() or 1)))
    guesses *= (class_weights + 1e-9) / (guesses.sum(axis=0) + 1e-9)
    return guesses / guesses.sum(axis=1, keepdims=True)


def _propagated(graph: Any, start: np.ndarray) -> np.ndarray:
    """A few steps of label spreading: F = a graph F + (1 - a) start."""
    spread = start
    for _ in range(_STEPS):
        spread = _NEIGHBOUR_SHARE * (graph @ spread) + (1 - _NEIGHBOUR_SHARE) * start
    return spread / spread.sum(axis=1, keepdims=True)


def _surest(labels: np.ndarray, confidence: np.ndarray, share: float) -> np.ndarray:
    """The ascending indices of this share of each class's rows, those of most confidence."""
    order = np.lexsort((-confidence.astype(np.float32), labels))
    ordered = labels[order]
    ranks = np.arange(len(order)) - ordered.searchsorted(ordered)
    return np.sort(order[ranks < share * np.bincount(labels)[ordered]])
