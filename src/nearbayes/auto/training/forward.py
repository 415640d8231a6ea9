"""A classifier's forward scores: each period's evidence, from a pool of the rows before it.

The model itself is trained on all the rows. Pools of the earlier rows, tuned in the same way, show
how far each family's evidence can be trusted on rows that come later.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearbayes.auto.base_model import blocks_of
from nearbayes.auto.metrics.significance import Figure
from nearbayes.auto.options import Options
from nearbayes.auto.pooling.estimates import accuracy_of
from nearbayes.auto.pooling.pool import Pool
from nearbayes.auto.pooling.pool_fit import WeightPrior
from nearbayes.auto.pooling.scores import Scores
from nearbayes.auto.results.summary import LeftOut
from nearbayes.auto.rows.examples import Examples
from nearbayes.auto.rows.screening import screened
from nearbayes.auto.training.draft import Draft
from nearbayes.auto.training.selection import Selection, tune_views
from nearbayes.auto.validation.scoring import Targets
from nearbayes.auto.validation.splits import DatedRows, ForwardSplit
from nearbayes.auto.validation.weights import fit_weights
from nearbayes.calibration.scores import log_softmax
from nearbayes.cells.spellings import listed
from nearbayes.features.columns import Batch

_FAMILIES = ("knn", "bayes")
_ABSENT = -20.0  # the evidence for a class that the earlier rows lack


@dataclass(frozen=True, eq=False)
class EarlierPool:
    """A pool that was tuned on some of the rows, and so may lack some classes."""

    selection: Selection
    known: np.ndarray  # a mask of the classes that it has

    @classmethod
    def of(cls, options: Options, dated: DatedRows, earlier: Examples) -> Self:
        selection, _ = tune_views(options.for_views(), dated.schema, earlier.with_present_classes())
        return cls(selection, np.isin(np.arange(len(earlier.classes)), earlier.labels))

    def evidence(self, batch: Batch, pools: list[Pool]) -> np.ndarray:
        """(pools, rows, classes): each pool's weighted evidence, with 0 as a row's highest."""
        parts = np.zeros((len(pools), len(batch), len(self.known)), np.float32)
        screen, start = self.selection.task.screen, 0
        for block in blocks_of(batch, len(self.known)):
            cache = screened(screen, block)
            rows, start = slice(start, start + len(block)), start + len(block)
            for part, pool in zip(parts, pools, strict=True):
                if outputs := [one.weight * one.evidence for one in pool.outputs(cache)]:
                    total = np.sum(outputs, axis=0)
                    part[rows, self.known] = total - total.max(axis=1, keepdims=True)
        return parts

    @property
    def log_prior(self) -> np.ndarray:
        """Over all the classes, and far down for those that it lacks."""
        log_prior = np.full(len(self.known), 2 * _ABSENT)
        log_prior[self.known] = self.selection.pool.log_prior
        return log_prior


@dataclass(frozen=True, eq=False)
class PeriodScores:
    """A period's rows, as a pool of the earlier rows scores them."""

    left_out: Figure  # the accuracy that the earlier rows promised
    later: Figure  # and that of this period
    known: np.ndarray  # a mask of the classes that the earlier rows have
    log_prior: np.ndarray  # of those rows
    by_family: np.ndarray  # (families, rows, classes): the evidence of each family's views
    has_both_families: bool
    calibrated: dict[str, np.ndarray]  # log-probabilities from each family's best view
    uncalibrated: dict[str, np.ndarray]


def score_period(
    options: Options, dated: DatedRows, split: ForwardSplit, size: int | None = None
) -> PeriodScores:
    """With `size`, the pool is tuned on a sample of the earlier rows."""
    earlier = EarlierPool.of(options, dated, dated.earlier(split, size))
    selection, log_prior = earlier.selection, earlier.log_prior
    pool, best = selection.pool, selection.best_pools
    pools = [*(_only(pool, family) for family in _FAMILIES), *best.values()]
    evidence = earlier.evidence(dated.examples.batch.take(split.later), pools)
    by_family, alone = evidence[:2], dict(zip(best, evidence[2:], strict=True))

    scores = by_family.sum(axis=0) + log_prior
    scores[:, earlier.known] += pool.bias
    later = dated.targets(split.later, split.weights, log_prior)
    return PeriodScores(
        left_out=selection.scores.accuracy,
        later=accuracy_of(later, scores.argmax(axis=1)),
        known=earlier.known,
        log_prior=log_prior,
        by_family=by_family,
        has_both_families=_has_both_families(pool),
        calibrated={family: log_softmax(one + log_prior) for family, one in alone.items()},
        uncalibrated={
            family: log_softmax(one / (best[family].weights[0] or 1) + log_prior)
            for family, one in alone.items()
        },
    )


def with_forward_scores(
    draft: Draft, dated: DatedRows, splits: list[ForwardSplit], periods: list[PeriodScores]
) -> Draft:
    """The draft of all the rows, with the periods' scores in place of its left-out ones."""
    model, left_out, labels = draft.model, draft.scores, dated.examples.labels
    pool, log_prior = model.pool, model.pool.log_prior
    rows, weights, of_row = dated.scored_rows(splits)
    known = np.array([period.known for period in periods])[of_row, labels[rows]]
    unscored = float(weights[~known].sum() / weights.sum())
    targets = dated.targets(rows[known], weights[known], log_prior)
    targets = replace(targets, unscored_share=unscored)

    evidence = np.concatenate([_parts(period, log_prior) for period in periods], axis=1)[:, known]
    views = model.summary.views
    shares = np.array([[v.weight * (v.family == f) for v in views] for f in (*_FAMILIES, None)])
    if not (_has_both_families(pool) and all(period.has_both_families for period in periods)):
        evidence, shares = (np.array([one[0] + one[1], one[2]]) for one in (evidence, shares))
    calibrated = _joined([period.calibrated for period in periods], known)
    uncalibrated = _joined([period.uncalibrated for period in periods], known)

    notes = []
    if late := model.classes[np.unique(labels[rows[~known]])].tolist():
        notes.append(
            f"{unscored:.1%} of the scored rows are of a class that no earlier row had: "
            f"{listed(late)}. The model knows it now. They count as errors in the estimate, since "
            "the next period may bring new classes too."
        )
    class_rows = np.bincount(targets.labels, minlength=len(model.classes)).tolist()
    by_class = dict(zip(model.classes.tolist(), class_rows, strict=True))
    scored_periods = dated.periods(splits, left_out.accuracy.value, by_class, notes)
    # Only the final views can tell which rows are unfamiliar to them.
    unfamiliar = left_out.is_unfamiliar
    scores = Scores(
        targets=targets,
        evidence=evidence,
        shares=shares,
        prior=WeightPrior(
            np.ones(len(evidence)), bias=_lasting_bias(evidence, targets, of_row[known])
        ),
        calibration=left_out.calibration,
        n_rows=len(rows),
        unfamiliar=np.broadcast_to(np.resize(unfamiliar, len(targets)), evidence.shape[:2]),
        by_family={family: one - log_prior for family, one in calibrated.items()},
        periods=replace(scored_periods, of_row=of_row[known]),
    )
    return Draft(
        # How far to trust identical rows was learned from later rows too.
        replace(
            model,
            pool=replace(pool, duplicate_votes=None),
            summary=replace(model.summary, textbook=[]),
        ),
        scores,
        LeftOut(
            rows=dated.examples.positions[rows[known]],
            labels=targets.labels,
            weights=targets.weights,
            probabilities=scores.pool_fit.probabilities,
            uncalibrated={family: np.exp(one) for family, one in uncalibrated.items()},
            calibrated={family: np.exp(one) for family, one in calibrated.items()},
            nearest_labels=None,
        ),
        draft.all_rows,
    )


def _parts(period: PeriodScores, log_prior: np.ndarray) -> np.ndarray:
    """Each family's evidence, and then that against the classes which the earlier rows lack.

    The earlier prior counts as evidence against the final one, so that a prior which lags is seen
    to. The families share it.
    """
    by_family = period.by_family + np.where(period.known, period.log_prior - log_prior, 0) / 2
    absent = np.broadcast_to(_ABSENT * ~period.known, by_family.shape[1:])
    return np.array([*by_family, absent], np.float32)


def _joined(tables: list[dict[str, np.ndarray]], rows: np.ndarray) -> dict[str, np.ndarray]:
    names = [name for name in tables[0] if all(name in table for table in tables)]
    return {name: np.concatenate([table[name] for table in tables])[rows] for name in names}


def _only(pool: Pool, family: str) -> Pool:
    return replace(pool, weights=pool.weights * [view.family == family for view in pool.views])


def _has_both_families(pool: Pool) -> bool:
    return all(_only(pool, family).weights.any() for family in _FAMILIES)


def _lasting_bias(parts: np.ndarray, targets: Targets, periods: np.ndarray) -> np.ndarray | None:
    """The classes' biases, as far as the periods agree on them. None if there is only one.

    A season moves the class shares of all its rows at once, so a period is one observation. The
    James-Stein factor is 1 - (squared standard error) / (squared mean) of the periods' own biases.
    """

    def bias_of(rows: np.ndarray) -> np.ndarray:
        known = targets.labels[rows], targets.weights[rows], targets.log_prior
        return fit_weights(parts[:, rows], *known).bias

    if len(present := np.unique(periods)) < 2:
        return None
    biases = np.array([bias_of(np.flatnonzero(periods == period)) for period in present])
    signal, noise = np.sum(biases.mean(axis=0) ** 2), biases.var(axis=0, ddof=1).sum() / len(biases)
    if signal <= noise:
        return np.zeros(biases.shape[1])
    return (1 - noise / signal) * bias_of(np.arange(len(periods)))
