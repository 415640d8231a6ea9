"""Where the nearest rows are looked for: in weighted columns, or along a few axes."""

from dataclasses import dataclass

import numpy as np

from nearbayes.auto.folds import Folds, Round
from nearbayes.auto.tables.relevance import column_weights, trimmed
from nearbayes.auto.tables.spaces import Points
from nearbayes.auto.view import Task
from nearbayes.features.projection import discriminant_axes, principal_axes
from nearbayes.files.stored import Stored, require
from nearbayes.simd.threads import map_threads

_TEACHERS = 6000
_FEWEST_TEACHERS = 12
_MOST_AXES = 48
_WIDEST = 256  # a wider space is first cut to its principal axes


@dataclass(frozen=True, eq=False)
class Stretch(Stored):
    """Keep some dimensions, then multiply by a weight for each or by a matrix of axes."""

    kept: np.ndarray
    factors: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray) -> "Stretch":
        kept = np.flatnonzero(weights)
        return cls(kept, weights[kept].astype(np.float32))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        points = points.take(self.kept, axis=1)
        if self.factors.ndim == 1:
            return np.multiply(points, self.factors, out=points)
        # BLAS sums in an order that depends on the batch; in float64 that is rounded away.
        return (points @ self.factors).astype(np.float32)

    def check(self, width: int) -> None:
        require(self.kept.dtype == int and np.isin(self.kept, range(width)).all(), "columns")
        require(self.factors.ndim in (1, 2) and self.kept.shape == self.factors.shape[:1], "axes")


@dataclass(frozen=True)
class Stretches:
    """One learned from each round's teachers, and one from all rows for the model."""

    rounds: list[tuple[Round, Stretch]]
    final: Stretch


def unstretched(folds: Folds, width: int) -> Stretches:
    whole = Stretch.of(np.ones(width))
    return Stretches([(turn, whole) for turn in folds.rounds()], whole)


def weighted(task: Task, folds: Folds, points: Points) -> Stretches:
    """Column weights. The model gets the mean of the rounds' weights."""
    variances = points(folds.shuffled[:_TEACHERS]).var(axis=0, dtype=float)

    def learn(turn: Round) -> np.ndarray:
        rows = turn.teachers[:_TEACHERS]
        weights = np.ones(len(variances))
        if len(rows) >= _FEWEST_TEACHERS:
            known = task.labels[rows], task.keys[rows], task.weights[rows]
            weights = column_weights(points(rows), *known)
        return trimmed(weights, variances)

    rounds = list(folds.rounds())
    found = map_threads(learn, rounds)
    final = trimmed(np.mean(found, axis=0), variances)
    return Stretches(list(zip(rounds, map(Stretch.of, found), strict=True)), Stretch.of(final))


def projected(task: Task, folds: Folds, points: Points, start: Stretches) -> Stretches:
    """The discriminant axes of the columns that `start` keeps."""

    def learn(rows: np.ndarray, first: Stretch) -> Stretch:
        rows = rows[: max(_TEACHERS, 100 * task.classes)]
        if len(rows) < _FEWEST_TEACHERS:
            return first
        taught, basis = points(rows).take(first.kept, axis=1), None
        if len(first.kept) > _WIDEST:
            basis = principal_axes(taught[:3000], _WIDEST // 2)
            taught = taught @ basis
        axes = discriminant_axes(
            taught.astype(float), task.labels[rows], task.weights[rows], _MOST_AXES
        )
        spread = np.sqrt((taught @ axes).var(axis=0).sum()) or 1.0
        return Stretch(first.kept, (axes if basis is None else basis @ axes) / spread)

    rounds = [(turn, learn(turn.teachers, first)) for turn, first in start.rounds]
    return Stretches(rounds, learn(folds.shuffled, start.final))
