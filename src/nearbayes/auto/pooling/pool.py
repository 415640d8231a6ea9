"""The fitted pool: from the views' evidence to probabilities."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nearbayes.auto.pooling.duplicate_votes import DuplicateVotes
from nearbayes.auto.views.cache import FeatureCache
from nearbayes.auto.views.protocol import View
from nearbayes.calibration import CalibrationMap
from nearbayes.calibration.scores import log_softmax
from nearbayes.storage.stored import Stored, require


@dataclass(frozen=True)
class ViewOutput:
    """One view's evidence on some rows, and the factor that the pool multiplies it by."""

    view: View
    evidence: np.ndarray
    familiarity: Any  # 1.0, or a column with a value for each row
    weight: Any  # the view's weight times the familiarity


@dataclass(frozen=True, eq=False)
class Pool(Stored, tag="pool"):
    """softmax(log prior + bias + sum over the views of weight x familiarity x evidence)"""

    views: list[View]  # the highest weight first
    weights: np.ndarray  # a view of weight 0 is kept for `overview` or `alone`
    bias: np.ndarray
    class_weights: np.ndarray  # the total weight of each class's training rows
    uses_familiarity: bool  # whether unfamiliar rows fall back toward the prior
    balanced: bool  # whether the prior is divided out at the end
    calibration: CalibrationMap | None = None  # beyond what the weights and the bias already do
    duplicate_votes: DuplicateVotes | None = None

    @cached_property
    def log_prior(self) -> np.ndarray:
        return np.log(self.class_weights / self.class_weights.sum())

    def log_probabilities(self, cache: FeatureCache) -> np.ndarray:
        *_, (_, scores) = self.stages(cache)
        return log_softmax(scores)

    def stages(self, cache: FeatureCache) -> Iterator[tuple[str, np.ndarray]]:
        """The name of each step and the log-scores after it. Explanations show the differences."""
        scores = np.zeros((len(cache.batch), len(self.bias)))
        familiarity: Any = 0.0
        for output in self.outputs(cache):
            scores += output.weight * output.evidence
            familiarity = np.maximum(familiarity, output.familiarity)
        scores += self.log_prior
        yield "views", scores
        # The bias corrects the views, so it fades out when no view finds the row familiar.
        scores = scores + np.minimum(2 * familiarity, 1.0) * self.bias
        yield "bias", scores
        if self.calibration is not None:
            scores = self.calibration.log_probabilities(scores)
            yield "curve", scores
        if self.duplicate_votes is not None:
            scores = self.duplicate_votes.apply(cache.batch, log_softmax(scores))
            yield "duplicates", scores
        if self.balanced:
            yield "balance", scores - self.log_prior

    def outputs(self, cache: FeatureCache) -> Iterator[ViewOutput]:
        for view, weight in zip(self.views, self.weights.tolist(), strict=True):
            if weight:
                known = view.familiarity(cache) if self.uses_familiarity else None
                familiarity = 1.0 if known is None else known[:, None]
                yield ViewOutput(view, view.evidence(cache), familiarity, weight * familiarity)

    def uncalibrated(self) -> Pool:
        """The first view alone, with weight 1."""
        return Pool(self.views[:1], np.ones(1), 0 * self.bias, self.class_weights, False, False)

    def first_view(self, family: str) -> View | None:
        return next((view for view in self.views if view.family == family), None)

    def _loaded(self) -> None:
        require(bool(self.views) and all(isinstance(v, View) for v in self.views), "the views")
        require(self.weights.shape == (len(self.views),), "the views' weights")
        require(self.bias.ndim == 1 and self.bias.shape == self.class_weights.shape, "the bias")
        require(self.class_weights.min() > 0, "the prior")
        require(np.isfinite(np.r_[self.weights, self.bias, self.log_prior]).all(), "the pool")
        if self.duplicate_votes is not None:
            require(self.duplicate_votes.votes.shape[1] == len(self.bias), "duplicates' votes")
