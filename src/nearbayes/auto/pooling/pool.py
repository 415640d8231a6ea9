"""The fitted pool: from views' evidence to probabilities."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nearbayes.auto.pooling.twins import Twins
from nearbayes.auto.view import Reading, View
from nearbayes.calibration import CalibrationMap
from nearbayes.calibration.scores import log_softmax
from nearbayes.files.stored import Stored, require


@dataclass(frozen=True)
class Opinion:
    """What one view says of some rows, and how much that counts in each."""

    view: View
    evidence: np.ndarray
    weight: Any  # a number, or a column of one per row
    familiarity: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Pool(Stored):
    views: list[View]  # heaviest first
    weights: np.ndarray  # a view with none is kept only to explain
    bias: np.ndarray
    class_weights: np.ndarray  # the total weight of each class's rows
    wary: bool  # whether unfamiliar rows fall toward the prior
    balanced: bool  # whether the prior is divided out at the end
    calibration: CalibrationMap | None = None  # beyond what the weights and the bias already do
    twins: Twins | None = None

    @cached_property
    def log_prior(self) -> np.ndarray:
        return np.log(self.class_weights / self.class_weights.sum())

    def opinions(self, reading: Reading) -> Iterator[Opinion]:
        for view, weight in zip(self.views, self.weights.tolist(), strict=True):
            if weight:
                evidence, familiarity = view.weigh(reading)
                if self.wary and familiarity is not None:
                    yield Opinion(view, evidence, weight * familiarity[:, None], familiarity)
                else:
                    yield Opinion(view, evidence, weight, None)

    def stages(self, reading: Reading) -> Iterator[tuple[str, np.ndarray]]:
        """Log-scores after each step, with what the step is. Explanations show the differences."""
        scores = np.zeros((len(reading.batch), len(self.bias)))
        familiarity: Any = 0.0
        for opinion in self.opinions(reading):
            scores += opinion.weight * opinion.evidence
            known = 1.0 if opinion.familiarity is None else opinion.familiarity[:, None]
            familiarity = np.maximum(familiarity, known)
        scores += self.log_prior
        yield "views", scores
        # The bias corrects the views, so it fades when they all fall silent.
        scores = scores + np.minimum(2 * familiarity, 1.0) * self.bias
        yield "fitted offset between the classes", scores
        if self.calibration is not None:
            scores = self.calibration.log_probabilities(scores)
            yield "calibration curve", scores
        if self.twins is not None:
            scores = self.twins.vote(reading.batch, log_softmax(scores))
            yield "identical training rows", scores
        if self.balanced:
            yield "balanced classes", scores - self.log_prior

    def log_probabilities(self, reading: Reading) -> np.ndarray:
        *_, (_, scores) = self.stages(reading)
        return log_softmax(scores)

    def uncalibrated(self) -> Pool:
        """The heaviest view, as it comes."""
        return Pool(self.views[:1], np.ones(1), 0 * self.bias, self.class_weights, False, False)

    def first(self, family: str) -> View | None:
        return next((view for view in self.views if view.family == family), None)

    def _loaded(self) -> None:
        require(bool(self.views) and all(isinstance(v, View) for v in self.views), "the views")
        require(self.weights.shape == (len(self.views),), "the views' weights")
        require(self.bias.ndim == 1 and self.bias.shape == self.class_weights.shape, "the bias")
        require(self.class_weights.min() > 0, "the prior")
        require(np.isfinite(np.r_[self.weights, self.bias, self.log_prior]).all(), "the pool")
        if self.twins is not None:
            require(self.twins.votes.shape[1] == len(self.bias), "the votes of copies")
