"""Fit softmax(log prior + bias + sum of weight x evidence) to left-out evidence.

The loss is convex, so a few Newton steps reach its minimum. Each pass over the rows keeps one
quadratic model per fold. Taking a fold's model away and solving again gives the fit without that
fold, choice of parts included, so cross-validation costs no further pass.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from nearbayes.auto.newton import Quadratic, accumulate
from nearbayes.features.inputs import read_only
from nearbayes.simd.threads import WORTH_A_THREAD, map_threads

FOLDS = 8
_WEIGHT_SHRINKAGE = 4.0  # a normal prior on each weight, with a deviation of 0.5
_BIAS_SHRINKAGE = 10.0
_MOST_BIASED_CLASSES = 200  # with more, the sample has too few rows of each to fit a bias
_WARM_START_ROWS = 2000
_MOST_STEPS = 50


@dataclass(frozen=True)
class _Problem:
    evidence: np.ndarray
    labels: np.ndarray
    row_weights: np.ndarray
    log_prior: np.ndarray
    centre: np.ndarray  # of the normal prior on the weights and biases
    precision: np.ndarray

    def scores(self, point: np.ndarray, rows: np.ndarray) -> np.ndarray:
        scores = np.tile(self.offset(point).astype(np.float32), (len(rows), 1))
        for part in np.flatnonzero(point[: len(self.evidence)]):
            scores += np.float32(point[part]) * self.evidence[part].take(rows, axis=0)
        return scores

    def offset(self, point: np.ndarray) -> np.ndarray:
        bias = point[len(self.evidence) :]
        return self.log_prior + (bias if len(bias) else 0.0)

    def models(self, point: np.ndarray, folds: Sequence[np.ndarray]) -> list[Quadratic]:
        """One model per fold, and last that of the prior."""
        parts, _, classes = self.evidence.shape
        offset = self.offset(point)

        def model(rows: np.ndarray) -> Quadratic:
            gradient, lower = np.zeros(len(point)), np.zeros((len(point), len(point)))
            scratch = np.empty((4, max(parts, classes))), np.empty(classes, np.uint32)
            data = self.evidence, rows, self.labels, self.row_weights
            loss = accumulate(*data, point, offset, gradient, lower, *scratch)
            hessian = lower + lower.T
            np.fill_diagonal(hessian, lower.diagonal())
            return Quadratic(point, parts, loss, gradient, hessian)

        large = sum(map(len, folds)) * classes * (parts + 10) > 2 * WORTH_A_THREAD
        models = map_threads(model, folds) if large else list(map(model, folds))
        pull = self.precision * (point - self.centre)
        penalty = float(pull @ (point - self.centre)) / 2
        return [*models, Quadratic(point, parts, penalty, pull, np.diag(self.precision))]

    def descend(
        self, point: np.ndarray, folds: Sequence[np.ndarray], tolls: np.ndarray | None = None
    ) -> tuple[np.ndarray, list[Quadratic]]:
        """The minimum, and the models at the last point before it."""
        models = self.models(point, folds)
        for _ in range(_MOST_STEPS):
            here = reduce(Quadratic.plus, models)
            point, gain = here.lowest(tolls)
            # Convergence is quadratic, so a step this small lands on the minimum unchecked.
            if gain < 1e-3 + 2e-4 * here.loss:
                break
            for _ in range(_MOST_STEPS):
                models = self.models(point, folds)
                if sum(model.loss for model in models) <= here.loss:
                    break
                point = here.point + (point - here.point) / 3
        return point, models


@dataclass(frozen=True)
class Fit:
    weights: np.ndarray
    bias: np.ndarray
    _problem: _Problem
    _folds: list[np.ndarray]
    _models: list[Quadratic]
    _tolls: np.ndarray | None

    @cached_property
    def left_out(self) -> np.ndarray:
        """Each row's log-scores, prior included, from a fit without the row's fold. float32."""
        scores = np.empty(self._problem.evidence.shape[1:], np.float32)
        whole = reduce(Quadratic.plus, self._models)
        for rows, model in zip(self._folds, self._models, strict=False):
            scores[rows] = self._problem.scores(whole.plus(model, -1).lowest(self._tolls)[0], rows)
        return scores


def fit_weights(
    evidence: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    log_prior: np.ndarray,
    default: np.ndarray | float = 1.0,
    *,
    bias: bool = True,
    folds: np.ndarray | None = None,
    tolls: np.ndarray | None = None,
    shrinkage: float = _WEIGHT_SHRINKAGE,
) -> Fit:
    """Fit one non-negative weight to each part of `evidence[part, row, class]`.

    The weights are shrunk toward `default` and the class biases toward zero. `folds` gives each
    row's fold. A part is dropped if it saves less than its toll, as a share of the loss.
    """
    parts, count, classes = evidence.shape
    centre = np.broadcast_to(np.asarray(default, float), parts).copy()
    precision = np.full(parts, float(shrinkage))
    if bias and classes <= _MOST_BIASED_CLASSES:
        # A class with no rows here would only ever be pushed down.
        present = np.bincount(labels, minlength=classes) > 0
        precision = np.r_[precision, np.where(present, _BIAS_SHRINKAGE, 1e9)]
        centre = np.r_[centre, np.zeros(classes)]
    problem = _Problem(
        read_only(evidence, np.float32),
        read_only(labels, np.uint32),
        read_only(weights, np.float64),
        np.asarray(log_prior, np.float64),
        centre,
        precision,
    )
    folds = np.arange(count) % FOLDS if folds is None else folds
    members = [np.flatnonzero(folds == fold).astype(np.uint32) for fold in np.unique(folds)]
    # From zero the softmax is nowhere saturated, whatever the scale of the evidence.
    point = np.zeros(len(centre))
    if count >= _WARM_START_ROWS:
        point, _ = problem.descend(point, members[:1])
    point, models = problem.descend(point, members)
    if tolls is not None:
        # The floor lets a model that is already near perfect drop its spare parts.
        tolls = tolls * max(sum(model.loss for model in models), 0.02 * weights.sum())
        pruned, _ = reduce(Quadratic.plus, models).lowest(tolls)
        if np.count_nonzero(pruned[:parts]) < np.count_nonzero(point[:parts]):
            point, _ = problem.descend(pruned, members, np.where(pruned[:parts] > 0, 0.0, np.inf))
    biases = point[parts:] if len(point) > parts else np.zeros(classes)
    return Fit(point[:parts], biases, problem, members, models, tolls)
