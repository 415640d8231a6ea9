"""Naive Bayes on a stream: tune on a sample, count the rest, and calibrate again.

More counts make the evidence sharper, so weights fitted on the sample would be overconfident. Some
rows are therefore held back, with all their duplicates, until the others are counted.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nearbayes.auto.drift.reference import rescored, without_scores
from nearbayes.auto.fitting import fit
from nearbayes.auto.forward.check import check_stream, forward_figures
from nearbayes.auto.model import Model
from nearbayes.auto.options import Options
from nearbayes.auto.pooling.final_step import fit_pool
from nearbayes.auto.reading import read_labelled, read_labels
from nearbayes.auto.results.summary import LeftOut
from nearbayes.auto.row_hashes import hash_rows
from nearbayes.auto.updating.sample import (
    Batches,
    StreamSample,
    draw_sample,
    labelled_only,
    take_rows,
)
from nearbayes.auto.updating.sketch import HashSketch
from nearbayes.auto.updating.updates import add_counts, read_update
from nearbayes.auto.validation.scoring import Targets
from nearbayes.auto.validation.task import validation_size
from nearbayes.features.labels import label_codes
from nearbayes.progress import announce

_HELD_BACK_SHARE = 0.2
_MIN_HELD_BACK = 200

LabelledRows = tuple[Any, np.ndarray]


def fit_stream(options: Options, read: Callable[[], Batches]) -> tuple[Model, LeftOut]:
    announce("Drawing a sample to tune on")
    sample = draw_sample(labelled_only(read()))
    if len(sample.y) == sample.stream_rows:
        return fit(options, sample.X, sample.y)
    sample, held_back = _hold_back(options, sample)
    model, left_out = fit(options, sample.X, sample.y)
    check_stream(options, model.summary)
    left_out = replace(left_out, rows=sample.indices[left_out.rows])
    sample = replace(sample, X=None)  # frees its memory
    if held_back is None:
        model = without_scores(model)
        for X, y in _remaining_rows(sample, read()):
            model = add_counts(model, read_update(model, X, y))
        note = f"Settings and estimates come from a sample of {len(sample.y):,} rows."
    else:
        model = _count_and_recalibrate(model, options, _remaining_rows(sample, read()), held_back)
        note = (
            f"Settings come from a sample of {len(sample.y):,} rows. The pool's weights and "
            f"estimates come from {len(held_back[1]):,} others, scored after the rest were counted."
        )
    summary = replace(model.summary, notes=[*model.summary.notes, note])
    return replace(model, summary=summary), left_out


def _remaining_rows(sample: StreamSample, batches: Batches) -> Batches:
    done = len(sample.y)
    for X, y in sample.rest(labelled_only(batches)):
        announce(f"Counting: {done:,} of {sample.stream_rows:,} rows")
        done += len(y)
        yield X, y


def _hold_back(options: Options, sample: StreamSample) -> tuple[StreamSample, LabelledRows | None]:
    """The rows to tune on, and those to calibrate on. Duplicates stay together."""
    if not options.calibrates and options.max_error is None:
        return sample, None
    schema = options.infer_schema(sample.X)
    hashes = hash_rows(schema, schema.read(sample.X))
    found = read_labels(sample.y)
    classes, labels = found.classes, found.labels
    share = min(_HELD_BACK_SHARE, validation_size(len(classes), options) / len(labels))
    held = hashes < share * 2.0**64
    held &= (np.bincount(labels[~held], minlength=len(classes)) > 1)[labels]
    if len(np.unique(hashes[held])) < _MIN_HELD_BACK:
        return sample, None
    rows, others = np.flatnonzero(held), np.flatnonzero(~held)
    tuning = take_rows(sample.X, others), sample.y[others], sample.indices[others]
    return StreamSample(*tuning, sample.stream_rows), (take_rows(sample.X, rows), sample.y[rows])


def _count_and_recalibrate(
    model: Model, options: Options, batches: Batches, held_back: LabelledRows
) -> Model:
    hashes, first = np.unique(read_update(model, *held_back).hashes, return_index=True)
    held, occurrences = HashSketch(hashes), np.zeros(len(held_back[1]), np.int64)
    for X, y in batches:
        update = read_update(model, X, y)
        found = held.find(update.hashes)
        np.add.at(occurrences, first[found[found >= 0]], 1)
        model = add_counts(model, update.repeated(found < 0))
    model = _recalibrated(model, options, *held_back)
    return add_counts(model, read_update(model, *held_back).repeated(occurrences))


def _recalibrated(model: Model, options: Options, X: Any, y: np.ndarray) -> Model:
    """The model with weights, a curve, a threshold and estimates from rows that it has not seen."""
    read = read_labelled(model.schema, model.classes, X, y)
    pool, summary, batch, y = model.pool, model.summary, read.batch, read.classes[read.labels]
    hashes = hash_rows(model.schema, batch)
    _, units, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    labels, weights = label_codes(model.classes, y), 1 / counts[units]  # a distinct row counts once
    count = max(int(np.count_nonzero(pool.weights)), 1)  # the views in use come first
    unweighted = replace(pool, views=pool.views[:count], weights=np.ones(count), fading=None)
    blocks = [
        np.array([o.weight * o.evidence for o in unweighted.outputs(model.features(b))], np.float32)
        for b in model.blocks(batch)
    ]
    targets = Targets(labels, weights, units, hashes, pool.log_prior)
    evidence = np.concatenate(blocks, axis=1)
    refit = fit_pool(options, model.classes, targets, evidence, pool.weights[:count])

    # Sorted by their old weights, the summary's views are in the order of the pool's.
    views = sorted(summary.views, key=lambda view: -view.weight)
    fields = refit.summary_fields(views[:count], summary.head_to_head[:-1])
    fields |= {"views": fields["views"] + views[count:], "scored_rows": len(labels)}
    fields |= forward_figures(summary)  # the held-back rows are from all periods
    view_weights = np.append(refit.weights, pool.weights[count:])
    pool = replace(
        pool,
        weights=view_weights,
        bias=refit.bias,
        calibration=refit.curve,
        uniform_share=refit.uniform_share,
    )
    model = replace(
        model, schema=pool.narrowed(model.schema), pool=pool, summary=replace(summary, **fields)
    )
    return rescored(model, batch, labels)
