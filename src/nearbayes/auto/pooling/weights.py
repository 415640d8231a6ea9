"""Fit softmax(log prior + bias + sum of weight x evidence) to left-out evidence.

The loss is convex, so a few Newton steps reach its minimum. Each pass over the rows keeps one
quadratic model per fold. Taking a fold's model away and solving again gives the fit without that
fold, which parts get no weight included, so cross-validation costs no further pass.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from nearbayes.auto.pooling.newton import Block, Quadratic
from nearbayes.simd.threads import map_threads

FOLDS = 8
_WEIGHT_SHRINKAGE = 4.0  # a normal prior on each weight, with a deviation of 0.5
_BIAS_SHRINKAGE = 10.0
_MOST_BIASED_CLASSES = 200  # with more, the sample has too few rows of each to fit a bias
_WARM_START_ROWS = 2000
_CACHED = 150_000  # values of evidence
_MOST_STEPS = 50
_WORTH_THREADS = 400_000  # values of evidence


def _each(work: Callable[[Any], Any], folds: Sequence[Any], size: int) -> list[Any]:
    return map_threads(work, folds) if size > _WORTH_THREADS else list(map(work, folds))


@dataclass(frozen=True)
class _Problem:
    log_prior: np.ndarray
    centre: np.ndarray  # of the normal prior on the weights and biases
    precision: np.ndarray
    parts: int

    def models(self, point: np.ndarray, folds: Sequence[Block]) -> list[Quadratic]:
        """One model per fold, and last that of the prior."""
        size = sum(fold.rivals.size for fold in folds)
        models = _each(lambda fold: fold.model(point, self.log_prior), folds, size)
        pull = self.precision * (point - self.centre)
        penalty = float(pull @ (point - self.centre)) / 2
        return [*models, Quadratic(point, self.parts, penalty, pull, np.diag(self.precision))]

    def start(self, fold: Block) -> np.ndarray:
        """Weights at which mistakes cost under a nat a row. Past that the softmax saturates."""
        regret = fold.rivals.max(axis=1).mean(axis=1, dtype=float)
        point = np.zeros(len(self.centre))
        point[: self.parts] = 1 / (self.parts * np.maximum(2 * regret, 1))
        return point

    def descend(
        self, point: np.ndarray, folds: Sequence[Block], allowed: np.ndarray
    ) -> tuple[np.ndarray, list[Quadratic]]:
        """The minimum, and the models at the last point before it."""
        models = self.models(point, folds)
        for _ in range(_MOST_STEPS):
            here = reduce(Quadratic.plus, models)
            point, gain = here.lowest(allowed)
            # Convergence is quadratic, so a step this small lands on the minimum unchecked.
            if gain < (enough := 1e-3 + 2e-4 * here.loss):
                break
            while not _loss(trial := self.models(point, folds)) < here.loss:
                point, gain = here.point + (point - here.point) / 4, gain / 4
                if not enough / 100 < gain < np.inf:  # what is left is lost in rounding
                    return here.point, models
            models = trial
        return point, models


def _loss(models: list[Quadratic]) -> float:
    return sum(model.loss for model in models)


@dataclass(frozen=True)
class Fit:
    weights: np.ndarray
    bias: np.ndarray
    _evidence: np.ndarray
    _log_prior: np.ndarray
    _folds: list[np.ndarray]
    _models: list[Quadratic]
    _allowed: np.ndarray

    @cached_property
    def left_out(self) -> np.ndarray:
        """Each row's log-scores, prior included, from a fit without the row's fold. float32."""
        parts, count, classes = self._evidence.shape
        scores = np.empty((count, classes), np.float32)
        whole = reduce(Quadratic.plus, self._models)
        for rows, model in zip(self._folds, self._models, strict=False):
            point = whole.plus(model, -1).lowest(self._allowed)[0].astype(np.float32)
            block = np.empty((len(rows), classes), np.float32)
            block[:] = self._log_prior + (point[parts:] if len(point) > parts else 0)
            for part in np.flatnonzero(point[:parts]):
                block += point[part] * self._evidence[part].take(rows, axis=0)
            scores[rows] = block
        return scores


def as_counts(weights: np.ndarray) -> np.ndarray:
    """Scaled to add up to Kish's effective number of rows: a heavy row is still one observation."""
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
    tolls: np.ndarray | None = None,
    shrinkage: float = _WEIGHT_SHRINKAGE,
) -> Fit:
    """Fit one non-negative weight to each part of `evidence[part, row, class]`.

    The weights are shrunk toward `default` and the class biases toward zero. `folds` gives each
    row's fold, for `left_out`. A part is dropped if it saves less than its toll, as a share of
    the loss.
    """
    (parts, count, classes), weights = evidence.shape, as_counts(weights)
    centre = np.broadcast_to(np.asarray(default, float), parts).copy()
    precision = np.full(parts, float(shrinkage))
    if bias and classes <= _MOST_BIASED_CLASSES:
        # A class with no rows here would only ever be pushed down.
        present = np.bincount(labels, minlength=classes) > 0
        precision = np.r_[precision, np.where(present, _BIAS_SHRINKAGE, 1e9)]
        centre = np.r_[centre, np.zeros(classes)]
    problem = _Problem(log_prior, centre, precision, parts)
    if folds is None:  # they then serve only to warm up, and to keep the work in the cache
        folds = np.arange(count) % (FOLDS if evidence.size > _CACHED else 1)
    members = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    blocks = _each(lambda rows: Block.of(evidence, labels, weights, rows), members, evidence.size)
    point = problem.start(blocks[0]) if blocks else centre
    allowed = np.ones(parts, bool)
    if len(blocks) > 1 and count >= _WARM_START_ROWS:
        point, _ = problem.descend(point, blocks[:1], allowed)
    point, models = problem.descend(point, blocks, allowed)
    if tolls is not None:
        # The floor lets a model that is already near perfect drop its spare parts.
        tolls = tolls * max(_loss(models), 0.02 * weights.sum())
        whole = reduce(Quadratic.plus, models)
        spare = whole.spare(tolls)
        while spare:  # the quadratic model only proposes: far from its point it can be wrong
            fewer = ~np.isin(np.arange(parts), spare)
            pruned, checked = problem.descend(whole.lowest(fewer)[0], blocks, fewer)
            if _loss(checked) < whole.loss + 2 * tolls[spare].sum():
                point, models, allowed = pruned, checked, fewer
                break
            spare = spare[: len(spare) // 2]
    biases = point[parts:] if len(point) > parts else np.zeros(classes)
    return Fit(point[:parts], biases, evidence, log_prior, members, models, allowed)
