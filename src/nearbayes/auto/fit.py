"""From the user's rows and options to a model."""

import operator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nearbayes.auto.active.estimates import MAX_PICKED, with_corrected_estimate
from nearbayes.auto.drift.reference import with_reference
from nearbayes.auto.forward.validation import with_forward_validation
from nearbayes.auto.history import History, outcomes_of
from nearbayes.auto.model import Model
from nearbayes.auto.options import Options
from nearbayes.auto.pooling.decisions import given_costs, positive_index
from nearbayes.auto.pooling.fading import fit_fading
from nearbayes.auto.pooling.selection import select_views
from nearbayes.auto.results.summary import LeftOut
from nearbayes.auto.row_checks import check_several_groups
from nearbayes.auto.rows.examples import Examples
from nearbayes.auto.rows.hashes import digest, hash_groups, with_labels
from nearbayes.auto.rows.ids import read_ids
from nearbayes.auto.rows.reading import find_strays, read_training
from nearbayes.auto.rows.sketch import HashSketch
from nearbayes.auto.summarising import NO_IDS, left_out_scores, row_notes, summarise
from nearbayes.auto.unlabelled.rows import UnlabelledRows, read_unlabelled
from nearbayes.auto.unlabelled.selection import select_with_unlabelled
from nearbayes.auto.validation.task import make_task
from nearbayes.auto.views.recipes import recipe_for
from nearbayes.auto.views.sources.embeddings import remembering_vectors
from nearbayes.errors import InputError
from nearbayes.features.columns import Schema
from nearbayes.features.columns.source import as_source
from nearbayes.features.inputs import check_weights
from nearbayes.io.spelling import find_name
from nearbayes.progress import announce
from nearbayes.runtime.blas import one_blas_thread
from nearbayes.runtime.precompile import precompiling
from nearbayes.runtime.threads import using_threads
from nearbayes.search.choice import FEW_ROWS

_MIN_THREADED_SIZE = 8000  # numbers and letters; with fewer, nearly all the time is Python's
_MAX_OUTCOMES = 200  # that a model without rows keeps


def fit(
    options: Options,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    times: Any = None,
    ids: Any = None,
) -> tuple[Model, LeftOut]:
    announce("Reading the columns")
    X = as_source(X)  # once, since it may be an iterator
    id_column, ids = (None, None) if ids is None else read_ids(X, ids)
    schema, read = read_training(options, X, y, groups, times, id_column)
    classes, rows = read.classes, read.rows
    weights, groups = check_weights(sample_weight, read.n_given), hash_groups(groups, read.n_given)
    schema, unlabelled = read_unlabelled(options, schema, X, read, weights, groups, ids)
    weights, groups, ids = (
        None if column is None else column[rows] for column in (weights, groups, ids)
    )
    check_several_groups(groups)
    examples = Examples.of(read.batch, read.labels, weights, groups, read.times)
    examples = replace(examples, ids=ids)
    if weights is not None and not weights.all():
        kept = np.flatnonzero(weights)
        (classes, examples), rows = with_present_classes(classes, examples.take(kept)), rows[kept]
    fit_with = partial(fit_examples, options, schema, classes, examples, rows)
    with precompiling(_workloads(schema, len(rows))), remembering_vectors(len(rows) <= MAX_PICKED):
        model, left_out = with_corrected_estimate(fit_with(unlabelled), X, read, fit_with)
    last_row = max(int(examples.row_numbers.max()), read.n_given)
    history = History(id_column, last_row, find_strays(schema, X, read))
    return with_history(model, history, examples, left_out, rows), left_out


def _workloads(schema: Schema, n_rows: int) -> list[str]:
    """The lists of kernels that a fit is likely to need."""
    table = "large table" if n_rows >= FEW_ROWS else "table"
    return ["texts"] * bool(schema.texts) + [table] * (len(schema.kinds) > len(schema.texts))


def with_id_column(model: Model, name: str) -> Model:
    """A streamed model that remembers which of its ignored columns holds the ids."""
    column = find_name(name, [column.name for column in model.schema.columns])
    summary = replace(model.summary, notes=[*model.summary.notes, NO_IDS])
    return replace(model, summary=summary, history=replace(model.history, id_column=column))


def with_present_classes(classes: np.ndarray, examples: Examples) -> tuple[np.ndarray, Examples]:
    """Without the classes that have no rows."""
    present, labels = np.unique(examples.labels, return_inverse=True)
    return classes[present], replace(examples, labels=labels)


def with_history(
    model: Model, history: History, examples: Examples, left_out: LeftOut, rows: np.ndarray
) -> Model:
    """A model that has just been fitted, with its rows' outcomes and the notes on its rows."""
    scored = outcomes_of(left_out.probabilities, left_out.labels)
    if isinstance(model.training, Examples):
        outcomes = np.full((len(examples), 2), np.nan, np.float32)
        outcomes[rows.searchsorted(left_out.rows)] = scored
    else:
        outcomes = scored[np.lexsort(scored.T)][:: len(scored) // _MAX_OUTCOMES + 1].copy()
    notes = model.summary.notes + row_notes(examples, isinstance(model.training, Examples))
    summary = replace(model.summary, notes=notes)
    return replace(model, summary=summary, history=replace(history, outcomes=outcomes))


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
        counted = np.bincount(task.first_examples, task.weights, len(hashes))
        training = HashSketch.of(hashes, weights=counted)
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
