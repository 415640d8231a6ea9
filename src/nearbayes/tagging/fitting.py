"""From the user's rows and tags to a model, and from a model and more rows to a new one."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logit

from nearbayes.auto.options import Options
from nearbayes.auto.results.update import Update
from nearbayes.auto.row_checks import check_groups_given, check_several_groups, skipped_update
from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.rows.examples import Examples
from nearbayes.auto.rows.hashes import hash_groups
from nearbayes.auto.rows.reading import read_training
from nearbayes.auto.rows.units import repeat_discounts
from nearbayes.auto.validation.task import MAX_VALIDATION_ROWS, Task, make_task
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch, Schema
from nearbayes.features.hashing import combined
from nearbayes.features.inputs import check_weights
from nearbayes.io.values import label_notes
from nearbayes.progress import announce
from nearbayes.runtime.blas import one_blas_thread
from nearbayes.tagging.evaluator import TagEvaluator
from nearbayes.tagging.features import fit_features
from nearbayes.tagging.linear import fit_linear
from nearbayes.tagging.model import TagModel
from nearbayes.tagging.neighbours import base_rates, fit_neighbours
from nearbayes.tagging.stacking import Inputs, fit_coefficients, tune_thresholds
from nearbayes.tagging.tag_sets import TagSets, read_tags, widened

_STRATA = 20
_MAX_VALIDATION_SCORES = 10_000_000  # rows x tags


def fit(options: Options, X: Any, y: Any, sample_weight: Any, groups: Any) -> TagModel:
    announce("Reading the columns")
    tag_sets = read_tags(y)
    n_rows = tag_sets.matrix.shape[0]
    schema, read = read_training(options, X, _strata(tag_sets.matrix), groups)
    schema = replace(schema, notes=label_notes(0, tag_sets.merged) + schema.notes)
    batch, weights = read.batch, check_weights(sample_weight, n_rows)
    groups = hash_groups(groups, n_rows)
    if weights is not None and not weights.all():
        kept = np.flatnonzero(weights)
        batch, weights = batch.take(kept), weights[kept]
        groups = None if groups is None else groups[kept]
        tag_sets = replace(tag_sets, matrix=tag_sets.matrix[kept])
    return _fit_rows(options, schema, batch, tag_sets, weights, groups)


def update(
    model: TagModel, options: Options, X: Any, y: Any, groups: Any, repeat: bool
) -> tuple[TagModel, Update]:
    """Train again on the model's rows and these. Old rows without groups each get their own."""
    held, new = model.examples, read_tags(y, model.tag_sets)
    if not (n_new := new.matrix.shape[0]):
        raise InputError("There are no rows to add. Give at least one.")
    check_groups_given(groups, held.groups is not None)
    schema, old_rows = model.schema.revived(X, held.batch)
    schema, category_codes = schema.extended(X)
    check_count(batch := schema.read(X), new)
    same_columns = schema.kinds == model.schema.kinds
    seen = model.count_seen(model.schema.read(X), new) if same_columns else 0
    if seen == n_new and not repeat and not model.expects_repeats:
        return model, skipped_update(n_new)
    if (groups := hash_groups(groups, n_new)) is not None:
        old = np.arange(len(held), dtype=np.uint64) if held.groups is None else held.groups
        groups = np.concatenate([old, groups])
    matrix = sparse.vstack([widened(model.tag_matrix, len(new.tags)), new.matrix], format="csr")
    batch = Batch.join([old_rows.recoded(category_codes), batch])
    weights = np.append(held.weights, np.full(n_new, np.median(held.weights)))
    grown = _fit_rows(
        options, schema, batch, TagSets(new.tags, matrix, model.form), weights, groups
    )
    return grown, Update(n_new, seen, new.tags[len(model.tags) :].tolist(), True, [])


def check_count(batch: Batch, tag_sets: TagSets) -> None:
    if len(batch) != (count := tag_sets.matrix.shape[0]):
        raise InputError(f"X has {len(batch):,} rows, but y has the tags of {count:,}.")


@one_blas_thread()
def _fit_rows(
    options: Options,
    schema: Schema,
    batch: Batch,
    tag_sets: TagSets,
    weights: np.ndarray | None,
    groups: np.ndarray | None,
) -> TagModel:
    tags = tag_sets.matrix
    if not tags.nnz:
        raise InputError("No row has a tag. Tag some rows.")
    check_several_groups(groups)
    examples = Examples.of(batch, _strata(tags), weights, groups)
    task, order = _task(options, schema, examples, tag_sets)
    announce("Counting words and values")
    cache = FeatureCache(task.batch) if task.screen is None else task.screen.apply(task.batch)
    if not (found := fit_features(task, cache, tags)):
        raise InputError("The columns are empty. Check the data and the columns' kinds.")
    announce("Training a linear classifier for each tag")
    linear, means, scores = fit_linear(task, found, tags, order)
    announce("Finding the nearest rows")
    neighbours, votes = fit_neighbours(task, cache, found[0].source, tags)
    votes *= found[0].familiarity[:, None]

    announce("Calibrating the tags")
    rows, rates = task.validation_rows, base_rates(task.weights @ tags, task.weights.sum())
    familiarity = np.max([one.familiarity for one in found], axis=0)
    inputs = Inputs.of([scores, *votes], means, logit(rates), familiarity)
    truth, row_weights = tags[rows].astype(bool).toarray(), task.weights[rows]
    shuffled, halves = np.argsort(np.argsort(order)[rows]), task.folds.of_row[rows] % 2 == 0
    coefficients, probabilities = fit_coefficients(inputs, truth, row_weights, shuffled, halves)
    thresholds, estimate = tune_thresholds(probabilities, truth, row_weights), None
    if len(rows):
        evaluator = TagEvaluator(thresholds, rates)
        evaluator.add(tags[rows], probabilities, row_weights)
        estimate = evaluator.evaluation(tag_sets.tags, task.targets(rows).units)
    return TagModel(
        schema,
        task.screen,
        examples,
        tag_sets.tags,
        tags,
        tag_sets.form,
        linear,
        means,
        neighbours,
        rates,
        coefficients,
        thresholds,
        task.left_out_by,
        estimate,
    )


def _task(
    options: Options, schema: Schema, examples: Examples, tag_sets: TagSets
) -> tuple[Task, np.ndarray]:
    """The task, and a shuffle of its rows that does not depend on their order.

    Duplicates are not merged, since their tags may differ. The validation rows are a plain sample,
    since the strata are no classes.
    """
    task = make_task(options, schema, examples, examples.labels.max() + 1, normalise=False)
    weights = task.weights / np.median(task.weights)
    if task.left_out_by == "copies" and task.units is not None:
        weights *= repeat_discounts(task.units) / np.median(np.bincount(task.units))
    order = np.argsort(combined(tag_sets.hashes(task.row_hashes), task.unit_hashes), kind="stable")
    size = min(MAX_VALIDATION_ROWS, _MAX_VALIDATION_SCORES // len(tag_sets.tags))
    rows = np.sort(order[: size if np.ptp(task.unit_hashes) else 0])
    factors = np.ones(len(weights))
    return replace(task, weights=weights, validation_rows=rows, sampling_factors=factors), order


def _strata(tags: Any) -> np.ndarray:
    """One class for each row, for the steps that a tagger shares with a classifier: the choice of
    the columns' kinds, the screen and the folds. It is the row's rarest among the top tags."""
    counts = np.bincount(tags.indices, minlength=tags.shape[1])
    ranks = np.argsort(np.argsort(-counts, kind="stable")) + 1
    strata = np.zeros(tags.shape[0], np.int64)
    rows = np.arange(len(strata)).repeat(np.diff(tags.indptr))
    np.maximum.at(strata, rows, (ranks * (ranks < _STRATA))[tags.indices])
    return np.unique(strata, return_inverse=True)[1]
