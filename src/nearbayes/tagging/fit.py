"""The steps of a fit that are a tagger's own. `auto/fit.py` takes them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from nearbayes.auto.base_model import blocks_of
from nearbayes.auto.drift.reference import DriftReference, ScoreShares, reference_rows
from nearbayes.auto.fit import Target
from nearbayes.auto.metrics.significance import Figure
from nearbayes.auto.options import Options
from nearbayes.auto.rows.examples import Examples, TrainingSet
from nearbayes.auto.rows.screening import screened
from nearbayes.auto.rows.units import repeat_discounts
from nearbayes.auto.training.notes import row_notes
from nearbayes.auto.validation.periods import ScoredPeriods, prediction_interval
from nearbayes.auto.validation.splits import DatedRows, ForwardSplit
from nearbayes.auto.validation.task import MAX_VALIDATION_ROWS, Task, make_task
from nearbayes.errors import InputError
from nearbayes.features.columns import Schema
from nearbayes.features.hashing import combined
from nearbayes.progress import announce
from nearbayes.runtime.forks import cached_property
from nearbayes.tagging.evaluator import TagEvaluator
from nearbayes.tagging.features import fit_features
from nearbayes.tagging.linear import fit_linear
from nearbayes.tagging.model import TagModel, TagViews, assessment
from nearbayes.tagging.neighbours import base_rates, fit_neighbours
from nearbayes.tagging.results import TagEvaluation
from nearbayes.tagging.stacking import Inputs, fit_coefficients, tune_thresholds
from nearbayes.tagging.tag_sets import TagSets

_MAX_VALIDATION_SCORES = 10_000_000  # rows x tags


@dataclass(frozen=True, eq=False)
class Stacking:
    coefficients: np.ndarray
    probabilities: np.ndarray  # of the scored rows, each from the other half's coefficients
    thresholds: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class TagScores:
    """Rows that were scored as if unseen, left out or from earlier rows."""

    inputs: Inputs
    truth: TagSets
    weights: np.ndarray
    units: np.ndarray
    order: np.ndarray  # a shuffle of the rows
    halves: np.ndarray  # a mask of half of the units
    periods: ScoredPeriods | None = None

    @cached_property
    def stacking(self) -> Stacking:
        has = self.truth.matrix.astype(bool).toarray()
        coefficients, probabilities = fit_coefficients(
            self.inputs, has, self.weights, self.order, self.halves
        )
        return Stacking(
            coefficients, probabilities, tune_thresholds(probabilities, has, self.weights)
        )

    def evaluate(self, rows: Any = slice(None), stacking: Stacking | None = None) -> TagEvaluation:
        """Score some of the rows, by default with their own stacking."""
        stacking = stacking or self.stacking
        evaluator = TagEvaluator(stacking.thresholds, expit(self.inputs.prior))
        evaluator.add(self.truth.matrix[rows], stacking.probabilities[rows], self.weights[rows])
        return evaluator.evaluation(self.truth.tags, self.units[rows])

    def figure(self, stacking: Stacking | None = None) -> Figure:
        if not len(self.weights):
            return Figure(0.0, (0.0, 1.0))
        found = self.evaluate(stacking=stacking)
        return Figure(found.micro_f1, found.interval)


@dataclass(frozen=True, eq=False)
class TagDraft:
    rows: TrainingSet
    task: Task
    scorer: TagViews
    scores: TagScores


@dataclass(frozen=True, eq=False)
class TagPeriod:
    """A period's rows, as the views of the earlier rows score them."""

    left_out: Figure
    later: Figure
    inputs: Inputs


def draft_tagger(options: Options, rows: TrainingSet) -> TagDraft:
    """Fit the views, and score each row with the others."""
    if not (tags := rows.examples.tags.matrix).nnz:
        raise InputError("No row has a tag. Tag some rows.")
    if options.embed and not rows.schema.texts:
        raise InputError("embed needs a text column, and there is none. Drop the option.")
    task, order = _task(options, rows.schema, rows.examples)
    announce("Counting words and values")
    cache = screened(task.screen, task.batch)
    if not (found := fit_features(task, cache, tags)):
        raise InputError("The columns are empty. Check the data and the columns' kinds.")
    announce("Training a linear classifier for each tag")
    linear, means, linear_scores = fit_linear(task, found, tags, order)
    announce("Finding the nearest rows")
    neighbours, votes = fit_neighbours(task, cache, found[0].source, tags)
    votes *= found[0].familiarity[:, None]

    scored, rates = task.validation_rows, base_rates(task.weights @ tags, task.weights.sum())
    familiarity = np.max([one.familiarity for one in found], axis=0)
    scores = TagScores(
        inputs=Inputs.of([linear_scores, *votes], means, logit(rates), familiarity),
        truth=rows.examples.tags[scored],
        weights=task.weights[scored],
        units=task.targets(scored).units,
        order=np.argsort(np.argsort(order)[scored]),
        halves=task.folds.of_row[scored] % 2 == 0,
    )
    return TagDraft(rows, task, TagViews(linear, means, neighbours, rates), scores)


def score_period(
    options: Options, dated: DatedRows, split: ForwardSplit, size: int | None = None
) -> TagPeriod:
    draft = draft_tagger(options, TrainingSet(dated.schema, dated.earlier(split, size)))
    batch, scorer, stacking = dated.examples.batch, draft.scorer, draft.scores.stacking
    blocks = blocks_of(batch.take(split.later), len(scorer.base_rates))
    parts = [scorer.inputs(screened(draft.task.screen, block)) for block in blocks]
    inputs = Inputs.join(parts, draft.scores.inputs.prior)
    as_stacked = replace(stacking, probabilities=expit(inputs.log_odds(stacking.coefficients)))
    later = _later_scores(dated, split.later, split.weights, inputs)
    return TagPeriod(draft.scores.figure(), later.figure(as_stacked), inputs)


def with_forward_scores(
    draft: TagDraft, dated: DatedRows, splits: list[ForwardSplit], periods: list[TagPeriod]
) -> TagDraft:
    """The draft of all the rows, with the periods' scores in place of its left-out ones."""
    rows, weights, _ = dated.scored_rows(splits)
    inputs = Inputs.join([period.inputs for period in periods], draft.scores.inputs.prior)
    scores = _later_scores(dated, rows, weights, inputs)
    scored_periods = dated.periods(splits, draft.scores.figure().value, {}, [])
    return replace(draft, scores=replace(scores, periods=scored_periods))


def finish_tagger(options: Options, draft: TagDraft) -> tuple[TagModel, None]:
    """The one function that writes a tagger's calibration, thresholds, estimate and reference."""
    announce("Calibrating the tags")
    rows, task, scores = draft.rows, draft.task, draft.scores
    stacking, notes = scores.stacking, [*rows.schema.notes, *row_notes(rows)]
    estimate = forward = shares = None
    if len(scores.weights):
        estimate = scores.evaluate()
        if (periods := scores.periods) is not None:
            masks = (periods.of_row == period for period in range(len(periods.totals)))
            forward = periods.with_accuracies([scores.evaluate(mask).micro_f1 for mask in masks])
            interval = prediction_interval(estimate.micro_f1, estimate.interval, forward, 0.0)
            estimate = replace(estimate, interval=interval)
            notes += periods.notes_on(estimate.micro_f1)
        chosen = stacking.probabilities >= stacking.thresholds
        shares = ScoreShares.fit(
            assessment(stacking.probabilities, stacking.thresholds, scores.inputs),
            (chosen == scores.truth.matrix.astype(bool).toarray()).all(axis=1),
            scores.weights,
            scores.units,
            estimate.exact_match,
        )
    assert rows.held is not None
    model = TagModel(
        schema=rows.schema,
        screen=task.screen,
        training=rows.held,
        expects_repeats=task.expects_repeats,
        reference=DriftReference(reference_rows(task, None)[0], shares),
        classes=rows.examples.tags.tags,
        scorer=draft.scorer,
        coefficients=stacking.coefficients,
        thresholds=stacking.thresholds,
        left_out_by=task.left_out_by,
        estimate=estimate,
        forward=forward,
        notes=notes,
    )
    return model, None


TAGS = Target(
    noun="Tags",
    labels=TagSets,
    draft=draft_tagger,
    score_period=score_period,
    with_forward_scores=with_forward_scores,
    finish=finish_tagger,
)


def _later_scores(
    dated: DatedRows, rows: np.ndarray, weights: np.ndarray, inputs: Inputs
) -> TagScores:
    units = np.unique(dated.units[rows], return_inverse=True)[1]
    return TagScores(
        inputs=inputs,
        truth=dated.examples.tags[rows],
        weights=weights,
        units=units,
        order=np.argsort(dated.keys[rows]),
        halves=units % 2 == 0,
    )


def _task(options: Options, schema: Schema, examples: Examples) -> tuple[Task, np.ndarray]:
    """The task, and a shuffle of its rows that does not depend on their order.

    Duplicates are not merged, since their tags may differ. The validation rows are a plain sample,
    since the strata are no classes.
    """
    task = make_task(options, schema, examples.with_present_classes(), normalise=False)
    weights = task.weights / np.median(examples.weights)
    if task.left_out_by == "copies" and task.units is not None:
        weights *= repeat_discounts(task.units) / np.median(np.bincount(task.units))
    keys = combined(examples.tags.with_rows(task.row_hashes), task.unit_hashes)
    order = np.argsort(keys, kind="stable")
    size = min(MAX_VALIDATION_ROWS, _MAX_VALIDATION_SCORES // len(examples.tags.tags))
    rows = np.sort(order[examples.ordinary[order]][: size if np.ptp(task.unit_hashes) else 0])
    factors = np.ones(len(weights))
    return replace(task, weights=weights, validation_rows=rows, sampling_factors=factors), order
