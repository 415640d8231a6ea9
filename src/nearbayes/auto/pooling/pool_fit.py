"""From the evidence on some rows to the pool's weights and its calibration."""

from dataclasses import dataclass

import numpy as np

from nearbayes.auto.pooling.curves import fit_curve
from nearbayes.auto.pooling.estimates import is_at_chance
from nearbayes.auto.pooling.pool import Pool
from nearbayes.auto.validation.scoring import Targets
from nearbayes.auto.validation.weights import POOL_FOLDS, effective_counts, fit_weights
from nearbayes.calibration import CalibrationMap
from nearbayes.calibration.scores import log_softmax
from nearbayes.runtime.forks import cached_property

# A pool whose total log loss is this much below a uniform guess's is averaged equally with it.
_DOUBTFUL_GAIN = 4.0
_DOUBTFUL_ROWS = 7


@dataclass(frozen=True, eq=False)
class WeightPrior:
    """What is assumed before the rows are seen. The first three have an item for each part."""

    default: np.ndarray  # the weights are shrunk toward these
    penalties: np.ndarray | None = None  # a part must save this share of the log loss to stay
    n_tuned: np.ndarray | float = 0.0  # how many of its settings were tuned on these rows
    bias: np.ndarray | None = None  # of the classes, if it is not to be fitted


@dataclass(frozen=True, eq=False)
class PoolFit:
    weights: np.ndarray
    bias: np.ndarray
    calibration: str
    curve: CalibrationMap | None
    uniform_share: float
    posterior: np.ndarray  # of each row, from a fit without the row's fold
    at_chance: bool
    n_tuned: float  # the parts' mean, by their weights

    @cached_property
    def probabilities(self) -> np.ndarray:
        """The posterior as the model gives it, with the uniform share."""
        return (1 - self.uniform_share) * self.posterior + self.uniform_share / len(self.bias)

    def probabilities_of(self, evidence: np.ndarray, log_prior: np.ndarray) -> np.ndarray:
        """Those of other rows, before the curve and the uniform share."""
        return np.exp(log_softmax(log_prior + self.bias + np.tensordot(self.weights, evidence, 1)))


def fit_pool(
    calibration: str, targets: Targets, evidence: np.ndarray, prior: WeightPrior
) -> PoolFit:
    """`evidence` has the shape (parts, rows, classes), and includes the views' familiarity."""
    calibrates, n_classes = calibration != "none", len(targets.log_prior)
    if calibrates and len(targets):
        offset = 0.0 if prior.bias is None else prior.bias
        fit = fit_weights(
            evidence,
            targets.labels,
            targets.weights,
            targets.log_prior + offset,
            prior.default,
            bias=prior.bias is None,
            folds=targets.folds(POOL_FOLDS),
            penalties=prior.penalties,
        )
        weights, bias, scores = fit.weights, fit.bias + offset, fit.left_out
    else:
        weights, bias = prior.default, np.zeros(n_classes)
        scores = targets.log_prior + np.tensordot(weights, evidence, 1)
    calibration, curve, scores = fit_curve(calibration, scores, targets)
    scores = log_softmax(scores)
    posterior = np.exp(scores)
    uniform_share = _uniform_share(targets, posterior) if calibrates else 0.0
    return PoolFit(
        weights=weights,
        bias=bias,
        calibration=calibration,
        curve=curve,
        uniform_share=uniform_share,
        posterior=posterior,
        at_chance=calibrates and is_at_chance(targets, scores, len(evidence)),
        n_tuned=float(np.sum(prior.n_tuned * weights) / max(weights.sum(), 1e-9)),
    )


def as_fitted(pool: Pool, calibration: str, evidence: np.ndarray) -> PoolFit:
    """A pool that stays as it is. `evidence` is its own weighted sum, for each row and class."""
    scores = log_softmax(pool.log_prior + pool.bias + evidence)
    if pool.calibration is not None:
        scores = log_softmax(pool.calibration.log_probabilities(scores))
    return PoolFit(
        weights=np.ones(1),
        bias=pool.bias,
        calibration=calibration,
        curve=pool.calibration,
        uniform_share=pool.uniform_share,
        posterior=np.exp(scores),
        at_chance=False,
        n_tuned=0.0,
    )


def _uniform_share(targets: Targets, probabilities: np.ndarray) -> float:
    """How much of each prediction is left to a uniform guess, which changes no predicted class.

    A few rows can all be classified rightly by luck. This averages the pool with guessing, by how
    much likelier it made the left-out labels, and never trusts it more than its rows allow.
    """
    weights = effective_counts(targets.weights)
    count = min(weights.sum(), len(np.unique(targets.units)))
    if not count:
        return 0.5
    own = probabilities[np.arange(len(targets)), targets.labels] + 0.1 / weights.sum()
    gain = count * np.average(np.log(own * probabilities.shape[1]), weights=weights)
    by_gain = np.exp(-np.logaddexp(0, (gain - _DOUBTFUL_GAIN) / 2))
    share = max(by_gain, 1 / (1 + (count / _DOUBTFUL_ROWS) ** 2))
    return float(min(share, 0.95)) if share > 1e-3 else 0.0
