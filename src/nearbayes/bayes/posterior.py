"""Bayes' rule: a likelihood, its smoothing and a prior, giving classes and probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearbayes.bayes.leave_out import LeaveOutPlan
from nearbayes.bayes.likelihood import Likelihood, require_counts
from nearbayes.bayes.scorer import Scorer, pick_best, subtract_best
from nearbayes.bayes.smoothing import finite_part, order
from nearbayes.runtime.arrays import read_only
from nearbayes.runtime.forks import cached_property
from nearbayes.runtime.threads import map_threads
from nearbayes.storage.stored import Uncached, require

# Each block of left-out rows builds the tables anew, so blocks are few.
MAX_BLOCKS, MIN_BLOCK_GROUPS = 32, 8192


@dataclass(frozen=True, eq=False)
class Posterior(Uncached, tag="posterior"):
    """Everything that a fitted estimator predicts from. Tables for scoring are built on first use,
    so that a stream of `partial_fit` calls pays only for counting."""

    likelihood: Likelihood
    smoothing: Any
    options: dict[str, Any]
    prior: Any  # the probabilities, or "fitted", "uniform" or "none"
    zero_limit: bool = False  # whether to take the limit as the smoothing falls to 0

    @cached_property
    def log_prior(self) -> np.ndarray:
        return read_only(log_prior(self.prior, self.likelihood.class_count))

    @cached_property
    def scorer(self) -> Any:
        if not self.zero_limit:
            return self.finite_scorer
        finite, orders = (
            self.likelihood.scorer(self.smoothing, **self.options, log=log)
            for log in (finite_part, order)
        )
        return LimitScorer(finite, orders, np.where(self.log_prior > -np.inf, 0, np.inf))

    @cached_property
    def finite_scorer(self) -> Any:
        return self.likelihood.scorer(self.smoothing, **self.options)

    @cached_property
    def attributes(self) -> dict[str, Any]:
        """The estimator's fitted attributes that have been computed so far."""
        return {}

    def best_classes(self, X: Any) -> np.ndarray:
        scorer, prior, out = self.scorer, self.log_prior, np.empty(X.shape[0], np.int64)

        def work(start: int, stop: int) -> None:
            scores = np.empty((stop - start, len(prior)))
            scorer.fill(X, start, stop, scores)
            pick_best(scores, prior, out[start:stop])

        scorer.each_block(work, X)
        return out

    def probabilities(self, X: Any, *, log: bool) -> np.ndarray:
        scorer, prior = self.scorer, self.log_prior
        out, ones = np.empty((X.shape[0], len(prior))), np.ones(len(prior))

        def work(start: int, stop: int) -> None:
            block = out[start:stop]
            scorer.fill(X, start, stop, block)
            subtract_best(block, prior)
            if log:
                block -= np.log(np.einsum("rc,c->r", np.exp(block), ones))[:, None]
            else:
                block /= np.einsum("rc,c->r", np.exp(block, out=block), ones)[:, None]

        scorer.each_block(work, X)
        return out

    def left_out(self, X: Any, plan: LeaveOutPlan, smoothings: Sequence) -> np.ndarray:
        """(smoothings, queries, classes): joint log-probabilities, each without its group."""
        scores = self.likelihood.left_out(X, plan, smoothings, **self.options)
        scores += log_prior(self.prior, plan.remaining(self.likelihood.class_count))
        return scores

    def left_out_in_blocks(self, X: Any, plan: LeaveOutPlan) -> np.ndarray:
        """(queries, classes) under the model's own smoothing, for any number of rows."""
        count = len(plan.part_starts) - 1
        step = max(-(-count // MAX_BLOCKS), MIN_BLOCK_GROUPS)
        if count <= step:
            return self.left_out(X, plan, [self.smoothing])[0]
        out = np.empty((len(plan.rows), len(self.log_prior)))

        def work(start: int) -> None:
            queries, members, block = plan.block(start, min(start + step, count))
            out[queries] = self.left_out(X[members], block, [self.smoothing])[0]

        map_threads(work, range(0, count, step))
        return out

    def _loaded(self) -> None:
        width, classes = self.likelihood.width, self.likelihood.class_count
        require_counts(np.asarray(self.smoothing, float), (width,) * np.ndim(self.smoothing))
        require(np.ndim(self.smoothing) <= self.likelihood.smooths_by_column, "the smoothing")
        require(self.options.keys() <= {"norm", "declared", "tied", "var_smoothing"}, "the options")
        if not isinstance(self.prior, str):
            require_counts(self.prior, classes.shape)
        require(self.scorer.n_classes == len(classes), "the classes")


def log_prior(prior: Any, class_count: np.ndarray) -> np.ndarray:
    """Classes lie along the last axis. One with no rows is ruled out, unless the prior is given."""
    with np.errstate(divide="ignore"):
        if not isinstance(prior, str):
            return np.log(prior)
        total = class_count.sum(axis=-1, keepdims=True)
        shares = np.where(total > 0, class_count if prior == "fitted" else class_count > 0, 1.0)
        return np.log(shares if prior == "none" else shares / shares.sum(axis=-1, keepdims=True))


class LimitScorer(Scorer):
    """As alpha falls to 0, only the classes with the fewest zero counts keep any probability.

    `orders` counts those zeros. `excluded` is infinite for a class whose prior is 0.
    """

    def __init__(self, finite: Scorer, orders: Scorer, excluded: np.ndarray) -> None:
        self.finite, self.orders, self.excluded = finite, orders, excluded
        self.n_classes = finite.n_classes

    def cost(self, X: Any) -> float:
        return 2 * self.finite.cost(X)

    def fill(self, X: Any, start: int, stop: int, out: np.ndarray) -> None:
        orders = np.empty_like(out)
        self.finite.fill(X, start, stop, out)
        self.orders.fill(X, start, stop, orders)
        orders += self.excluded
        fewest = orders.min(axis=1, keepdims=True)
        out[orders > fewest + 1e-9 * (1 + np.abs(fewest))] = -np.inf
