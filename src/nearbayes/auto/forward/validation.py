"""Train for the next period: calibrate, decide and estimate on rows scored from earlier ones.

The model itself is trained on all the rows. Models of the earlier rows, trained in the same way,
show how far its evidence can be trusted on rows that come later.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, Self

import numpy as np

from nearbayes.auto.drift.reference import with_forward_scores
from nearbayes.auto.forward.check import Fit, reported, worse_on_later_rows
from nearbayes.auto.forward.periods import (
    MIN_ROWS,
    DatedRows,
    EarlierFit,
    ForwardSplit,
    view_options,
)
from nearbayes.auto.forward.tuning import tune
from nearbayes.auto.model import Model
from nearbayes.auto.options import Options
from nearbayes.auto.pooling.estimates import as_line
from nearbayes.auto.pooling.final_step import PoolFit, fit_pool
from nearbayes.auto.pooling.notes import AT_CHANCE, guarantee_notes
from nearbayes.auto.pooling.pool import Pool
from nearbayes.auto.results.forward import Forward, Period
from nearbayes.auto.results.summary import LeftOut, ModelScore, Summary
from nearbayes.auto.rows.examples import Examples
from nearbayes.auto.summarising import majority_class
from nearbayes.auto.unlabelled.rows import UnlabelledRows
from nearbayes.auto.validation.scoring import Targets
from nearbayes.auto.validation.task import validation_size
from nearbayes.auto.validation.weights import fit_weights
from nearbayes.calibration.scores import log_softmax
from nearbayes.errors import InputError
from nearbayes.features.columns import Schema
from nearbayes.io.spelling import listed
from nearbayes.progress import announce

_SHARES = (0.55, 0.7, 0.85)  # of the rows that precede each period
_FAMILIES = ("knn", "bayes")
_ABSENT = -20.0  # the evidence for a class that the earlier rows lack
_MIN_FACTOR = 1e-3  # a pool with no weight at all would ignore its bias
_T_95 = 3.2  # Student's quantile for three degrees of freedom


def with_forward_validation(fit: Fit) -> Fit:
    """Make a fit of examples take account of their times, if they have any."""

    @wraps(fit)
    def fit_dated(
        options: Options,
        schema: Schema,
        classes: np.ndarray,
        examples: Examples,
        rows: np.ndarray,
        unlabelled: UnlabelledRows | None = None,
    ) -> tuple[Model, LeftOut]:
        if schema.time is None or examples.times is None or len(classes) < 2:
            return fit(options, schema, classes, examples, rows, unlabelled)
        dated = DatedRows(schema, examples, len(classes))
        if schema.time.asked:
            return _fit_forward(fit, options, dated, classes, rows)
        found = worse_on_later_rows(fit, options, dated, classes)
        if found is None:
            schema, examples = replace(schema, time=None), replace(examples, times=None)
        elif options.max_error is not None or options.precision is not None:
            return _fit_forward_unasked(fit, options, dated, classes, rows)
        model, left_out = fit(options, schema, classes, examples, rows, unlabelled)
        return model if found is None else reported(model, *found), left_out

    return fit_dated


@dataclass(frozen=True, eq=False)
class _Scores:
    """Later rows, as a fit of the earlier rows scores them."""

    rows: np.ndarray
    weights: np.ndarray
    known: np.ndarray  # a mask of the rows whose class the earlier rows have; only they are below
    parts: np.ndarray  # (3, rows, classes): the evidence of each family, and against absent classes
    has_both_families: bool
    calibrated: dict[str, np.ndarray]  # log-probabilities, by family
    uncalibrated: dict[str, np.ndarray]  # by family

    @classmethod
    def of(cls, options: Options, dated: DatedRows, split: ForwardSplit, final: Pool) -> Self:
        fit = EarlierFit.of(options, dated, split.earlier)
        known = fit.known[dated.examples.labels[split.later]]
        pool, best = fit.selection.pool, fit.selection.best_pools
        pools = [*(_scaled(pool, {family: 1.0}) for family in _FAMILIES), *best.values()]
        knn, bayes, *others = fit.evidence(dated.examples.batch.take(split.later[known]), pools)
        absent = np.broadcast_to(np.float32(_ABSENT) * ~fit.known, knn.shape)
        alone, log_prior = dict(zip(best, others, strict=True)), fit.log_prior.clip(2 * _ABSENT)
        raw = {f: one / max(best[f].weights[0], _MIN_FACTOR) for f, one in alone.items()}
        calibrated, uncalibrated = (
            {name: log_softmax(one + log_prior) for name, one in evidence.items()}
            for evidence in (alone, raw)
        )
        half = fit.prior_evidence(final.log_prior) / 2
        parts, both = np.array([knn + half, bayes + half, absent]), _has_both_families(pool)
        return cls(split.later, split.weights, known, parts, both, calibrated, uncalibrated)

    @classmethod
    def join(cls, periods: list[Self]) -> Self:
        def joined(tables: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
            names = [name for name in tables[0] if all(name in table for table in tables)]
            return {name: np.concatenate([table[name] for table in tables]) for name in names}

        return cls(
            np.concatenate([period.rows for period in periods]),
            np.concatenate([period.weights for period in periods]),
            np.concatenate([period.known for period in periods]),
            np.concatenate([period.parts for period in periods], axis=1),
            all(period.has_both_families for period in periods),
            joined([period.calibrated for period in periods]),
            joined([period.uncalibrated for period in periods]),
        )


def _fit_forward_unasked(
    fit: Fit, options: Options, dated: DatedRows, classes: np.ndarray, rows: np.ndarray
) -> tuple[Model, LeftOut]:
    """Later rows score worse, so a guarantee or threshold from left-out scores would not hold."""
    assert dated.schema.time is not None
    schema = replace(dated.schema, time=replace(dated.schema.time, asked=True))
    note = (
        f"The latest rows by {dated.name!r} score worse than left-out ones, so each period was "
        "scored from earlier rows to train for the next one, as with --time (times=)."
    )
    try:
        model, left_out = _fit_forward(fit, options, replace(dated, schema=schema), classes, rows)
    except InputError as error:
        raise InputError(f"{note} {error}") from error
    summary = replace(model.summary, notes=[note, *model.summary.notes])
    return replace(model, summary=summary), left_out


def _fit_forward(
    fit: Fit, options: Options, dated: DatedRows, classes: np.ndarray, rows: np.ndarray
) -> tuple[Model, LeftOut]:
    splits = dated.splits(_SHARES, validation_size(len(classes), options))
    _check_splits(dated, splits)
    announce("Weighing old rows against recent ones")
    dated = tune(options, dated)
    lenient = replace(options, refuses_few_rows=False, max_error=None)  # forward scores decide
    model, left_out = fit(lenient, dated.schema, classes, dated.examples, rows)
    announce("Scoring each period from earlier rows")
    scores = _Scores.join(
        [_Scores.of(view_options(options), dated, split, model.pool) for split in splits]
    )

    known, weights = scores.known, scores.weights / np.median(scores.weights)
    targets = dated.targets(scores.rows[known], weights[known], model.pool.log_prior)
    targets = replace(targets, unscored_share=float(weights[~known].sum() / weights.sum()))
    parts = scores.parts
    if not (scores.has_both_families and _has_both_families(model.pool)):
        parts = np.array([parts[0] + parts[1], parts[2]])
    ends = np.cumsum([len(split.later) for split in splits])[:-1]
    bias = _lasting_bias(parts, targets, ends.searchsorted(np.flatnonzero(known), "right"))
    refit = fit_pool(options, classes, targets, parts, np.ones(len(parts)), fixed_bias=bias)
    lines = [_majority_line(options, classes, targets)] + [
        _scored(line, scores.calibrated[line.family], options, classes, targets)
        for line in model.summary.head_to_head
        if line.family in scores.calibrated
    ]
    left_out_accuracy, model = model.summary.accuracy, _recalibrated(model, refit, lines)

    hits = np.zeros(len(known), bool)
    hits[known] = model.choose_classes(refit.probabilities) == targets.labels
    periods = [dated.period(*pair) for pair in zip(splits, np.split(hits, ends), strict=True)]
    half_life = None if dated.examples.half_life is None else round(dated.examples.half_life)
    late = classes[np.unique(dated.examples.labels[scores.rows[~known]])].tolist()
    left_out_accuracy = None if half_life else left_out_accuracy
    class_rows = np.bincount(targets.labels, minlength=len(classes)).tolist()
    by_class = dict(zip(classes.tolist(), class_rows, strict=True))
    notes = [note for note in model.summary.notes if note != AT_CHANCE]
    notes += guarantee_notes(model.summary)
    summary = replace(
        model.summary,
        forward=Forward(dated.name, True, periods, left_out_accuracy, half_life, by_class),
        scored_rows=len(known),
        interval=_widened(model.summary, periods),
        notes=[*notes, *_notes(dated, late, targets.unscored_share, refit.at_chance)],
    )
    model = with_forward_scores(replace(model, summary=summary), refit.probabilities, targets)
    return model, replace(
        left_out,
        rows=rows[scores.rows[known]],
        labels=targets.labels,
        weights=targets.weights,
        probabilities=refit.probabilities,
        uncalibrated={family: np.exp(one) for family, one in scores.uncalibrated.items()},
        calibrated={family: np.exp(scores.calibrated[family]) for family in scores.uncalibrated},
        nearest_labels=None,
    )


def _check_splits(dated: DatedRows, splits: list[ForwardSplit]) -> None:
    labels = dated.examples.labels
    if sum(np.isin(labels[s.later], labels[s.earlier]).sum() for s in splits) >= MIN_ROWS:
        return
    name = "The times" if dated.name is None else f"The times in {dated.name!r}"
    if (count := len(np.unique(dated.times[~np.isnan(dated.times)]))) < 2:
        problem = f"are all {'the same' if count else 'empty'}, so no row is later than another"
    else:
        groups = "" if dated.examples.groups is None else ", in other groups (--group, groups=)"
        problem = (
            f"leave too little to score forward. That takes {MIN_ROWS} earlier rows of at least "
            f"two classes, and {MIN_ROWS} later rows of those classes{groups}"
        )
    raise InputError(f"{name} {problem}. Add rows, or drop --time (times=).")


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


def _has_both_families(pool: Pool) -> bool:
    return all(_scaled(pool, {family: 1.0}).weights.any() for family in _FAMILIES)


def _scaled(pool: Pool, factors: dict[str, float]) -> Pool:
    """The pool with each family's weights multiplied by its factor, or by 0 if it has none."""
    return replace(pool, weights=pool.weights * [factors.get(v.family, 0.0) for v in pool.views])


def _recalibrated(model: Model, refit: PoolFit, lines: list[ModelScore]) -> Model:
    """`refit` has a factor for each family or one for both, and last that of absent classes."""
    fitted = refit.weights[:-1] if refit.weights[:-1].any() else _MIN_FACTOR
    factors = dict(zip(_FAMILIES, np.broadcast_to(fitted, 2).tolist(), strict=True))
    pool = _scaled(model.pool, factors)
    order = np.argsort(-pool.weights, kind="stable")
    pool = replace(
        pool,
        views=[pool.views[index] for index in order],
        weights=pool.weights[order],
        fading=None if pool.fading is None else pool.fading[order],
        bias=refit.bias,
        calibration=refit.curve,
        uniform_share=refit.uniform_share,
        duplicate_votes=None,  # how far to trust them was learned from later rows too
    )
    views = model.summary.views
    weights = np.array([view.weight * factors[view.family] for view in views])
    lines = [replace(line, weight=line.weight * factors.get(line.family, 1)) for line in lines]
    fields: dict[str, Any] = replace(refit, weights=weights).summary_fields(views, lines)
    summary = replace(model.summary, textbook=[], **fields)
    return replace(model, schema=pool.narrowed(model.schema), pool=pool, summary=summary)


def _scored(
    line: ModelScore, scores: np.ndarray, options: Options, classes: np.ndarray, targets: Targets
) -> ModelScore:
    """A line of the head-to-head table, with the figures of these forward log-probabilities."""
    evidence = scores - targets.log_prior
    line = as_line(line, evidence, options, classes, targets)
    accuracy = (line.accuracy or 0.0) * (1 - targets.unscored_share)
    return replace(line, accuracy=accuracy, log_loss=targets.accuracy_and_loss(evidence)[1])


def _majority_line(options: Options, classes: np.ndarray, targets: Targets) -> ModelScore:
    totals = np.bincount(targets.labels, targets.weights, len(classes))
    line = majority_class(options, classes, np.exp(targets.log_prior), totals / totals.sum())
    return replace(line, accuracy=(line.accuracy or 0.0) * (1 - targets.unscored_share))


def _widened(summary: Summary, periods: list[Period]) -> tuple[float, float]:
    """A prediction interval: add the variance between the periods that chance does not explain.

    A change may make the model useless, but is not expected to make it worse than a random guess,
    unless a period came close to that.
    """
    interval, accuracy = summary.interval, summary.accuracy or 0.0
    if len(periods) < 2:
        return interval
    by_chance = np.mean([accuracy * (1 - accuracy) / period.rows for period in periods])
    between = max(np.var([period.accuracy for period in periods], ddof=1) - 1.5 * by_chance, 0)
    spread = _T_95 * np.sqrt(between * (1 + 1 / len(periods)))
    below, above = np.hypot(np.subtract(interval, accuracy), spread).tolist()
    worst = min(period.accuracy for period in periods) - (accuracy - interval[0])
    floor = min(1 / len(summary.classes), worst, interval[0])
    return max(accuracy - below, floor, 0.0), min(accuracy + above, 1.0)


def _notes(dated: DatedRows, late: list[Any], late_share: float, at_chance: bool) -> Iterator[str]:
    if undated := np.count_nonzero(np.isnan(dated.times)):
        yield f"Rows with no time were trained on, but took no part in the estimate: {undated:,}."
    if late:
        yield (
            f"{late_share:.1%} of the scored rows are of a class that no earlier row had: "
            f"{listed(late)}. The model knows it now. They count as errors in the estimate, since "
            "the next period may bring new classes too."
        )
    if at_chance:
        yield "Earlier rows predict later ones no better than guessing does."
