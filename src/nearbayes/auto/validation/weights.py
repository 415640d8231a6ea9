"""Fit softmax(log prior + bias + sum of weight x evidence) to left-out evidence.

The loss is convex, so a few Newton steps reach its minimum. Each pass over the rows keeps one
quadratic model for each fold. Subtracting a fold's model and solving again gives the fit without
that fold, so cross-validation needs no further pass.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from nearbayes.auto.validation.newton import FEW_PARTS, Block, Quadratic
from nearbayes.runtime.forks import cached_property
from nearbayes.runtime.threads import map_threads

POOL_FOLDS = 8
_WEIGHT_SHRINKAGE = 4.0  # a normal prior on each weight, with a deviation of 0.5
_BIAS_SHRINKAGE = 10.0
_MAX_BIASED_CLASSES = 200  # with more, the sample has too few rows of each to fit a bias
_WARM_START_ROWS = 2000
_CACHED = 150_000  # values of evidence that fit in the CPU cache
_MAX_STEPS = 50
_WORTH_THREADS = 400_000  # values of evidence


def _map_folds(work: Callable[[Any], Any], folds: Sequence[Any], size: int) -> list[Any]:
    return map_threads(work, folds) if size > _WORTH_THREADS else list(map(work, folds))


@dataclass(frozen=True)
class _Problem:
    log_prior: np.ndarray
    centre: np.ndarray  # of the normal prior on the weights and biases
    precision: np.ndarray
    parts: int

    def models(self, point: np.ndarray, folds: Sequence[Block]) -> list[Quadratic]:
        """One model per fold, and last that of the prior."""
        size = sum(fold.margins.size for fold in folds)
        models = _map_folds(lambda fold: fold.quadratic(point, self.log_prior), folds, size)
        gradient = self.precision * (point - self.centre)
        penalty = float(gradient @ (point - self.centre)) / 2
        return [*models, Quadratic(point, self.parts, penalty, gradient, np.diag(self.precision))]

    def start(self, fold: Block) -> np.ndarray:
        """Weights small enough that the softmax is not saturated: under one nat of loss a row."""
        worst_margin = fold.margins.max(axis=1).mean(axis=1, dtype=float)
        point = np.zeros(len(self.centre))
        point[: self.parts] = 1 / (self.parts * np.maximum(2 * worst_margin, 1))
        return point

    def minimise(
        self, point: np.ndarray, folds: Sequence[Block], allowed: np.ndarray
    ) -> tuple[np.ndarray, list[Quadratic]]:
        """The minimum, and the models at the last point before it."""
        models = self.models(point, folds)
        for _ in range(_MAX_STEPS):
            here = reduce(Quadratic.plus, models)
            point, gain = here.minimum(allowed)
            # Convergence is quadratic, so a step this small needs no line search.
            if gain < (enough := 1e-3 + 2e-4 * here.loss):
                break
            while not _total_loss(trial := self.models(point, folds)) < here.loss:
                point, gain = here.point + (point - here.point) / 4, gain / 4
                if not enough / 100 < gain < np.inf:  # the remaining gain is rounding error
                    return here.point, models
            models = trial
        return point, models


def _total_loss(models: list[Quadratic]) -> float:
    return sum(model.loss for model in models)


@dataclass(frozen=True)
class WeightFit:
    weights: np.ndarray
    bias: np.ndarray
    _evidence: np.ndarray
    _log_prior: np.ndarray
    _folds: list[np.ndarray]
    _models: list[Quadratic]
    _allowed: np.ndarray
    _penalties: np.ndarray | None

    @cached_property
    def left_out(self) -> np.ndarray:
        """Each row's log-scores, prior included, from a fit without the row's fold. float32."""
        parts, count, classes = self._evidence.shape
        scores = np.empty((count, classes), np.float32)
        whole = reduce(Quadratic.plus, self._models)
        for rows, model in zip(self._folds, self._models, strict=False):
            rest, allowed = whole.plus(model, -1), self._allowed
            if self._penalties is not None and parts > FEW_PARTS:
                # Among many parts, the choice of which to keep would itself fit this fold.
                allowed = ~np.isin(np.arange(parts), rest.parts_to_drop(self._penalties))
            point = rest.minimum(allowed)[0].astype(np.float32)
            block = np.empty((len(rows), classes), np.float32)
            block[:] = self._log_prior + (point[parts:] if len(point) > parts else 0)
            for part in np.flatnonzero(point[:parts]):
                block += point[part] * self._evidence[part].take(rows, axis=0)
            scores[rows] = block
        return scores


def effective_counts(weights: np.ndarray) -> np.ndarray:
    """Weights scaled to add up to Kish's effective sample size: a heavy row is one observation."""
    if not len(weights):
        return weights
    weights = weights / weights.max()
    return weights * (weights.sum() / (weights @ weights))


def fit_weights(
    evidence: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    log_prior: np.ndarray,
    default: np.ndarray | float = 1.0,
    *,
    bias: bool = True,
    folds: np.ndarray | None = None,
    penalties: np.ndarray | None = None,
    shrinkage: float = _WEIGHT_SHRINKAGE,
) -> WeightFit:
    """Fit one non-negative weight to each part of `evidence[part, row, class]`.

    The weights are shrunk toward `default` and the class biases toward zero. `folds` gives each
    row's fold, for `left_out`. A part is dropped if it saves less than its penalty, which is a
    share of the loss.
    """
    (parts, count, classes), weights = evidence.shape, effective_counts(weights)
    centre = np.broadcast_to(np.asarray(default, float), parts).copy()
    precision = np.full(parts, float(shrinkage))
    if bias and classes <= _MAX_BIASED_CLASSES:
        # A class with no rows here would only ever be pushed down.
        present = np.bincount(labels, minlength=classes) > 0
        precision = np.r_[precision, np.where(present, _BIAS_SHRINKAGE, 1e9)]
        centre = np.r_[centre, np.zeros(classes)]
    problem = _Problem(log_prior, centre, precision, parts)
    if folds is None:  # folds then only give a warm start, and keep the work in the CPU cache
        folds = np.arange(count) % (POOL_FOLDS if evidence.size > _CACHED else 1)
    members = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    blocks = _map_folds(
        lambda rows: Block.of(evidence, labels, weights, rows), members, evidence.size
    )
    point = problem.start(blocks[0]) if blocks else centre
    allowed = np.ones(parts, bool)
    if len(blocks) > 1 and count >= _WARM_START_ROWS:
        point, _ = problem.minimise(point, blocks[:1], allowed)
    point, models = problem.minimise(point, blocks, allowed)
    if penalties is not None:
        # The floor lets a model that is already near perfect drop its redundant parts.
        penalties = penalties * max(_total_loss(models), 0.02 * weights.sum())
        whole = reduce(Quadratic.plus, models)
        dropped = whole.parts_to_drop(penalties)
        while dropped:  # far from its point the quadratic model can be wrong, so check by refitting
            fewer = ~np.isin(np.arange(parts), dropped)
            pruned, checked = problem.minimise(whole.minimum(fewer)[0], blocks, fewer)
            if _total_loss(checked) < whole.loss + 2 * penalties[dropped].sum():
                point, models, allowed = pruned, checked, fewer
                break
            dropped = dropped[: len(dropped) // 2]
    biases = point[parts:] if len(point) > parts else np.zeros(classes)
    return WeightFit(
        point[:parts], biases, evidence, log_prior, members, models, allowed, penalties
    )
