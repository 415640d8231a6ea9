"""The fitted pool: from the views' evidence to probabilities."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearbayes.auto.pooling.duplicate_votes import DuplicateVotes
from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.views.protocol import View
from nearbayes.calibration import CalibrationMap
from nearbayes.calibration.scores import log_softmax
from nearbayes.features.columns import Schema
from nearbayes.runtime.forks import cached_property
from nearbayes.storage.stored import Stored, require

# From NEARLY_COMPLETE up the curves are fixed, so that a few blanks never need them fitted.
NEARLY_COMPLETE = 0.94
KNOTS = np.array([0, 0.25, 0.5, 0.7, 0.85, NEARLY_COMPLETE, 1])
DEFAULT_CURVE = np.array([0, 0.6, 0.85, 0.93, 0.96, 0.98, 1])
_SLIGHT_FADING = 0.25  # a view that keeps less of its weight counts as partly unfamiliar
_FAMILIAR_SHARE = 0.5  # of the pool's weight, for a row to count as familiar


@dataclass(frozen=True)
class ViewOutput:
    """One view's evidence on some rows, and the factor that the pool multiplies it by."""

    view: View
    cache: FeatureCache
    base_weight: float
    familiarity: Any  # 1.0, or a column with a value for each row
    fading: Any  # likewise, for unknown cells

    @cached_property
    def evidence(self) -> np.ndarray:
        return self.view.evidence(self.cache)

    @property
    def weight(self) -> Any:
        return self.base_weight * self.familiarity * self.fading


@dataclass(frozen=True, eq=False)
class Pool(Stored, tag="pool"):
    """softmax(log prior + bias + sum over the views of weight x familiarity x evidence)"""

    views: list[View]  # the highest weight first
    weights: np.ndarray  # a view of weight 0 is kept for `overview` or `alone`
    bias: np.ndarray
    class_weights: np.ndarray  # the total weight of each class's training rows
    uses_familiarity: bool  # whether unfamiliar rows fall back toward the prior
    balanced: bool = False  # whether the prior is divided out; training never sets it
    calibration: CalibrationMap | None = None  # beyond what the weights and the bias already do
    duplicate_votes: DuplicateVotes | None = None
    uniform_share: float = 0.0  # of each prediction, where few rows leave the pool in doubt
    fading: np.ndarray | None = None  # (views, knots), if fitted; see `fit_fading`

    @cached_property
    def log_prior(self) -> np.ndarray:
        return np.log(self.class_weights / self.class_weights.sum())

    def log_probabilities(self, cache: FeatureCache) -> np.ndarray:
        *_, (_, scores) = self.stages(cache)
        return log_softmax(scores)

    def stages(self, cache: FeatureCache) -> Iterator[tuple[str, np.ndarray]]:
        """The name of each step and the log-scores after it. Explanations show the differences."""
        scores = np.zeros((len(cache.batch), len(self.bias)))
        familiar_weight: Any = 0.0
        faded_weight: Any = 0.0
        for output in self.outputs(cache):
            scores += output.weight * output.evidence
            familiarity = output.familiarity * np.minimum(output.fading / _SLIGHT_FADING, 1.0)
            familiar_weight = familiar_weight + output.base_weight * familiarity
            faded_weight = faded_weight + output.base_weight * output.fading
        scores += self.log_prior
        yield "views", scores
        # The later steps correct the views. They apply fully to a familiar, complete row, and
        # shrink to nothing as it becomes unfamiliar or blank.
        total = self.weights.sum() or np.inf
        strength = np.minimum(familiar_weight / total / _FAMILIAR_SHARE, 1.0) * np.minimum(
            faded_weight / total, 1.0
        )
        scores = scores + strength * self.bias
        yield "bias", scores
        if self.calibration is not None:
            scores = log_softmax(scores)
            scores = strength * self.calibration.log_probabilities(scores) + (1 - strength) * scores
            yield "curve", scores
        if self.duplicate_votes is not None:
            voted = self.duplicate_votes.apply(cache.original or cache.batch, log_softmax(scores))
            scores = np.where(strength > 0, voted, scores) if self.weights.any() else voted
            yield "near-duplicates" if self.duplicate_votes.linkage else "duplicates", scores
        if self.balanced:
            scores = scores - self.log_prior
            yield "balance", scores
        if share := self.uniform_share:
            guess = np.log(share / len(self.bias))
            yield "doubt", np.logaddexp(log_softmax(scores) + np.log1p(-share), guess)

    def outputs(self, cache: FeatureCache) -> Iterator[ViewOutput]:
        """One for each view in use."""
        curves = [DEFAULT_CURVE] * len(self.views) if self.fading is None else self.fading
        for view, weight, curve in zip(self.views, self.weights.tolist(), curves, strict=True):
            if weight:
                known = view.familiarity(cache) if self.uses_familiarity else None
                familiarity = 1.0 if known is None else known[:, None]
                fading: Any = 1.0
                if cache.unknown is not None and view.reads_table and self.uses_familiarity:
                    fading = np.interp(cache.get(self.known_share), KNOTS, curve)
                yield ViewOutput(view, cache, weight, familiarity, fading)

    def narrowed(self, schema: Schema) -> Schema:
        """The schema in which the columns that no view with weight reads are optional."""
        if self.duplicate_votes is not None and self.duplicate_votes.linkage is not None:
            return replace(schema, optional=())  # near-copies are matched in all the columns
        used = [
            view.columns for view, weight in zip(self.views, self.weights, strict=True) if weight
        ]
        needed = set(schema.kinds) if None in used or not used else set().union(*filter(None, used))
        return replace(schema, optional=tuple(name for name in schema.kinds if name not in needed))

    def known_share(self, cache: FeatureCache) -> np.ndarray:
        return cache.known_share(
            self.importance(0 if cache.unknown is None else cache.unknown.shape[1])
        )

    def importance(self, width: int) -> np.ndarray:
        """The weighted mean of the views' shares. One of weight 0 counts if no other can tell."""
        pairs = zip((view.importance for view in self.views), self.weights + 1e-3, strict=True)
        shares = [
            weight * one / one.sum() for one, weight in pairs if one is not None and one.any()
        ]
        return np.sum(shares, axis=0) if shares else np.ones(width)

    def uncalibrated(self) -> Pool:
        """The first view alone, with weight 1."""
        return Pool(self.views[:1], np.ones(1), 0 * self.bias, self.class_weights, False, False)

    def first_view(self, family: str) -> View | None:
        return next((view for view in self.views if view.family == family), None)

    def _loaded(self) -> None:
        require(bool(self.views) and all(isinstance(v, View) for v in self.views), "the views")
        require(self.weights.shape == (len(self.views),), "the views' weights")
        require(self.bias.ndim == 1 and self.bias.shape == self.class_weights.shape, "the bias")
        require(self.class_weights.min() > 0 <= self.uniform_share < 1, "the prior")
        require(np.isfinite(np.r_[self.weights, self.bias, self.log_prior]).all(), "the pool")
        require(self.fading is None or self.fading.shape == (len(self.views), len(KNOTS)), "fading")
        if self.duplicate_votes is not None:
            require(self.duplicate_votes.votes.shape[1] == len(self.bias), "duplicates' votes")
