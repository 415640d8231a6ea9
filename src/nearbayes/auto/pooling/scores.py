"""What every kind of validation gives: evidence on rows that were scored as if unseen."""

from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np

from nearbayes.auto.metrics.evaluator import MIN_PROBABILITY
from nearbayes.auto.metrics.significance import Figure
from nearbayes.auto.pooling.estimates import accuracy_of, with_optimism
from nearbayes.auto.pooling.pool import Pool
from nearbayes.auto.pooling.pool_fit import PoolFit, WeightPrior, as_fitted, fit_pool
from nearbayes.auto.validation.periods import ScoredPeriods
from nearbayes.auto.validation.scoring import Targets
from nearbayes.runtime.forks import cached_property
from nearbayes.storage.stored import Stored, require


@dataclass(frozen=True, eq=False)
class PickedScores:
    """Rows that were chosen for being hard. They bound the estimate, and count for nothing else."""

    evidence: np.ndarray  # as in `Scores`
    rows: np.ndarray  # as in `LeftOut`
    labels: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class Scores:
    """The evidence comes in *parts*, and the pool fits one weight to each.

    Left-out validation has a part for each view. Forward validation has one for each family, since
    its evidence comes from the views of earlier models.
    """

    targets: Targets
    evidence: np.ndarray  # float32, (parts, rows, classes)
    shares: np.ndarray  # (parts, the summary's views): each view's weight, if the part's is 1
    prior: WeightPrior
    calibration: str  # the method that was asked for
    n_rows: int  # how many of the user's rows these stand for
    unfamiliar: np.ndarray  # (parts, rows): whether a view of the part finds the row unfamiliar
    by_family: dict[str, np.ndarray] = field(default_factory=dict)  # its best view's evidence
    periods: ScoredPeriods | None = None  # if the rows were scored from earlier ones
    picked: PickedScores | None = None
    fixed_pool: Pool | None = None  # if the rows only check a pool, which is their one part

    @cached_property
    def pool_fit(self) -> PoolFit:
        if self.fixed_pool is not None:
            return as_fitted(self.fixed_pool, self.calibration, self.evidence[0])
        return fit_pool(self.calibration, self.targets, self.evidence, self.prior)

    @property
    def accuracy(self) -> Figure:
        """That of the pool's likeliest class."""
        return accuracy_of(self.targets, self.pool_fit.probabilities.argmax(axis=1))

    @property
    def is_unfamiliar(self) -> np.ndarray:
        """A mask of the rows that a part with weight finds unfamiliar."""
        return np.asarray(self.unfamiliar[self.pool_fit.weights > 0].any(axis=0))

    @property
    def log_loss(self) -> float:
        """That of the pool, as its estimate would give it."""
        fit, targets = self.pool_fit, self.targets
        own = fit.probabilities[np.arange(len(targets)), targets.labels].clip(MIN_PROBABILITY)
        loss = float(-np.average(np.log(own), weights=targets.weights))
        return with_optimism(loss, fit.n_tuned, len(targets))


@dataclass(frozen=True, eq=False)
class KeptScores(Stored, tag="kept_scores"):
    """The scores that a model of counts keeps in order to check its promise after an update."""

    evidence: np.ndarray  # (rows, classes), of the pool as it is weighted
    labels: np.ndarray
    weights: np.ndarray  # how many of the counted rows each stands for
    unit_hashes: np.ndarray
    unfamiliar: np.ndarray

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def take(self, rows: Any, factors: Any) -> Self:
        """Some of the rows, with their weights multiplied."""
        weights = self.weights[rows] * factors
        others = self.unit_hashes[rows], self.unfamiliar[rows]
        return type(self)(self.evidence[rows], self.labels[rows], weights, *others)

    def _loaded(self) -> None:
        by_row = self.labels, self.weights, self.unit_hashes, self.unfamiliar
        require(all(one.shape == self.evidence.shape[:1] for one in by_row), "the kept scores")
        known = np.isin(self.labels, range(self.evidence.shape[1])).all()
        require(known and self.labels.dtype.kind == "i", "the kept scores")
