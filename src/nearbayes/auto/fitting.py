"""From the user's rows and options to a model."""

import operator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nearbayes.auto.active.estimates import with_corrected_estimate
from nearbayes.auto.decisions import given_costs, positive_index
from nearbayes.auto.drift.reference import with_reference
from nearbayes.auto.forward.validation import with_forward_validation
from nearbayes.auto.model import Model
from nearbayes.auto.options import Options
from nearbayes.auto.pooling.fading import fit_fading
from nearbayes.auto.pooling.selection import select_views
from nearbayes.auto.reading import read_training
from nearbayes.auto.results.summary import LeftOut
from nearbayes.auto.row_checks import check_several_groups
from nearbayes.auto.row_hashes import digest, hash_groups, with_labels
from nearbayes.auto.summarising import left_out_scores, summarise
from nearbayes.auto.unlabelled.rows import UnlabelledRows, read_unlabelled
from nearbayes.auto.unlabelled.selection import select_with_unlabelled
from nearbayes.auto.updating.sketch import HashSketch
from nearbayes.auto.validation.examples import Examples
from nearbayes.auto.validation.task import make_task
from nearbayes.auto.views.recipes import recipe_for
from nearbayes.errors import InputError
from nearbayes.features.columns import Schema
from nearbayes.features.inputs import check_weights
from nearbayes.progress import announce
from nearbayes.runtime.blas import one_blas_thread
from nearbayes.runtime.threads import using_threads

_MIN_THREADED_SIZE = 8000  # numbers and letters; with fewer, nearly all the time is Python's


def fit(
    options: Options,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    times: Any = None,
) -> tuple[Model, LeftOut]:
    announce("Reading the columns")
    schema, read = read_training(options, X, y, groups, times)
    batch, classes, labels, rows = read.batch, read.classes, read.labels, read.rows
    weights, groups = check_weights(sample_weight, read.n_given), hash_groups(groups, read.n_given)
    schema, unlabelled = read_unlabelled(options, schema, X, read, weights, groups)
    weights, groups = (None if column is None else column[rows] for column in (weights, groups))
    check_several_groups(groups)
    if weights is not None and not weights.all():
        kept = np.flatnonzero(weights)
        present, labels = np.unique(labels[kept], return_inverse=True)
        batch, classes, weights, rows = (
            batch.take(kept),
            classes[present],
            weights[kept],
            rows[kept],
        )
        groups = None if groups is None else groups[kept]
    times = None if read.times is None else read.times[read.rows.searchsorted(rows)]
    examples = Examples.of(batch, labels, weights, groups, times)
    fit_with = partial(fit_examples, options, schema, classes, examples, rows)
    return with_corrected_estimate(fit_with(unlabelled), X, read, fit_with)


@one_blas_thread()
@with_forward_validation
def fit_examples(
    options: Options,
    schema: Schema,
    classes: np.ndarray,
    examples: Examples,
    rows: np.ndarray,
    unlabelled: UnlabelledRows | None = None,
) -> tuple[Model, LeftOut]:
    """`rows` are the examples' indices in the user's data."""
    if len(classes) < 2:
        only = classes.tolist()[0]
        raise InputError(f"There is only one class, {only!r}. Give rows of at least two.")
    if options.positive is not None:
        positive_index(classes, options.positive)  # a misspelt one should fail before the work
    given_costs(options, classes)  # likewise
    recipe = recipe_for(options)
    task = make_task(options, schema, examples, len(classes), normalise=recipe.normalises_rows)
    small = examples.batch.size < _MIN_THREADED_SIZE and not options.embed
    with using_threads(1 if small else None):
        candidates = recipe.candidates(task)
        announce("Pooling the views")
        select = partial(select_views, task, classes, candidates, averages=recipe.averages_views)
        # Pooling leaves a thread idle, so the baselines cost little time beside it.
        steps: list[Any] = [select, partial(recipe.baselines, task, classes)]
        selection, baselines = task.map(operator.call, steps)
    selection, unlabelled, notes = select_with_unlabelled(
        task, classes, candidates, selection, unlabelled
    )
    summary = summarise(task, classes, selection, baselines)
    summary = replace(summary, notes=summary.notes + notes)
    pool, hashes = selection.pool, with_labels(task.example_hashes, classes, examples.labels)
    training: Examples | HashSketch = task.examples
    if "knn" not in selection.best:
        training = HashSketch.of(hashes)
        if task.screen is not None:
            curves = fit_fading(pool, task.examples, task.row_hashes, task.screen.apply)
            pool = replace(pool, fading=curves)
    model = Model(
        pool.narrowed(schema),
        classes,
        summary,
        pool,
        selection.best_pools,
        training,
        task.row_weight,
        task.screen,
        [digest(hashes)],
        unlabelled=unlabelled,
    )
    model = with_reference(model, task, selection)
    return model, left_out_scores(task, selection, rows)
