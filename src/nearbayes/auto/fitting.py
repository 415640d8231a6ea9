"""From the user's rows and options to a model."""

from typing import Any

import numpy as np

from nearbayes.auto import estimates
from nearbayes.auto.decisions import class_place, threshold_for
from nearbayes.auto.fingerprints import hash_names, total_size
from nearbayes.auto.model import Model
from nearbayes.auto.options import Options
from nearbayes.auto.results.summary import LeftOut
from nearbayes.auto.sketch import Sketch, labelled
from nearbayes.auto.task import Examples, make_task
from nearbayes.auto.training import train
from nearbayes.errors import InputError
from nearbayes.features.columns import Schema
from nearbayes.features.inputs import check_weights
from nearbayes.features.labels import encode_labels, group_codes
from nearbayes.progress import announce
from nearbayes.simd.blas import one_blas_thread
from nearbayes.simd.threads import using_threads

_WORTH_THREADS = 8000  # letters and numbers; with fewer, nearly all the time is Python's


def fit(
    options: Options, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
) -> tuple[Model, LeftOut]:
    announce("Reading the columns")
    schema = options.schema(X)
    batch = schema.read(X)
    classes, labels = encode_labels(y, len(batch))
    weights = check_weights(sample_weight, len(batch))
    groups, rows = group_hashes(groups, len(batch)), np.arange(len(batch))
    if groups is not None and len(batch) > 1 and (groups == groups[0]).all():
        raise InputError("All rows are in one group, so none can be left out. Drop the groups.")
    if weights is not None and not weights.all():
        rows = np.flatnonzero(weights)
        present, labels = np.unique(labels[rows], return_inverse=True)
        batch, classes, weights = batch.take(rows), classes[present], weights[rows]
        groups = None if groups is None else groups[rows]
    return learn(options, schema, classes, Examples.of(batch, labels, weights, groups), rows)


@one_blas_thread()
def learn(
    options: Options, schema: Schema, classes: np.ndarray, given: Examples, rows: np.ndarray
) -> tuple[Model, LeftOut]:
    """`rows` are the places of the examples in the user's data."""
    if len(classes) < 2:
        only = classes.tolist()[0]
        raise InputError(f"There is only one class, {only!r}. Give rows of at least two.")
    if options.positive is not None:
        class_place(classes, options.positive)  # a misspelt one should fail before the work
    data = given.batch, given.labels, len(classes), given.weights, given.groups
    setup = make_task(schema, *data, options.settings)
    small = total_size(given.batch) < _WORTH_THREADS and not options.settings.embed
    with using_threads(1 if small else None):
        outcome = train(setup, options.calibration, options.balanced)
    left = estimates.left_out(setup, outcome, rows)
    threshold = threshold_for(options, classes, left.probabilities, left.labels, left.weights)
    summary = estimates.summarise(setup, outcome, classes, threshold)
    memory: Examples | Sketch = setup.examples
    if "knn" not in outcome.alone:
        memory = Sketch.of(labelled(setup.task.hashes, classes, setup.task.labels))
    return Model(
        schema, classes, summary, outcome.pool, outcome.alone, memory, setup.row_weight
    ), left


def group_hashes(groups: Any, count: int) -> np.ndarray | None:
    codes = group_codes(groups, count)
    if codes is None:
        return None
    first = np.unique(codes, return_index=True)[1]
    return hash_names(np.asarray(groups)[first].tolist())[codes]
