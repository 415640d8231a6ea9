"""Naive Bayes on a stream: tune on a sample, count the rest, and calibrate again.

More counts make the evidence sharper, so weights fitted on the sample would be overconfident. Some
rows are therefore held back, with all their copies, until the others are counted.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nearbayes.auto.decisions import choose, threshold_for
from nearbayes.auto.estimates import pool_line
from nearbayes.auto.fingerprints import row_hashes
from nearbayes.auto.fitting import fit
from nearbayes.auto.model import Model
from nearbayes.auto.options import Options
from nearbayes.auto.pooling.curves import fit_curve
from nearbayes.auto.pooling.weights import FOLDS, fit_weights
from nearbayes.auto.results.evaluation import Tally, wilson_interval
from nearbayes.auto.results.summary import LeftOut
from nearbayes.auto.sketch import Sketch
from nearbayes.auto.streams.sample import Batches, Sample, draw_sample, take_rows
from nearbayes.auto.task import sample_size
from nearbayes.auto.updating import Addition, count
from nearbayes.calibration.scores import log_softmax
from nearbayes.features.labels import encode_labels
from nearbayes.progress import announce

_HELD_BACK_SHARE = 0.2
_FEWEST_HELD_BACK = 200


def fit_stream(options: Options, read: Callable[[], Batches]) -> tuple[Model, LeftOut]:
    announce("Drawing a sample to tune on")
    sample = draw_sample(read())
    if len(sample.y) == sample.stream_rows:
        return fit(options, sample.X, sample.y)
    sample, back = _hold_back(options, sample)
    model, left_out = fit(options, sample.X, sample.y)
    left_out = replace(left_out, rows=sample.places[left_out.rows])
    sample = replace(sample, X=None)
    if back is None:
        for X, y in _announced(sample, read()):
            model = count(model, Addition.to(model, X, y))
        note = f"Settings and estimates come from a sample of {len(sample.y):,} rows."
    else:
        model = _count_and_recalibrate(model, options, _announced(sample, read()), back)
        note = (
            f"Settings come from a sample of {len(sample.y):,} rows. The pool's weights and "
            f"estimates come from {len(back[1]):,} others, scored after the rest were counted."
        )
    return replace(
        model, summary=replace(model.summary, notes=[*model.summary.notes, note])
    ), left_out


def _announced(sample: Sample, batches: Batches) -> Batches:
    done = len(sample.y)
    for X, y in sample.rest(batches):
        announce(f"Counting: {done:,} of {sample.stream_rows:,} rows")
        done += len(y)
        yield X, y


def _count_and_recalibrate(
    model: Model, options: Options, batches: Batches, back: tuple[Any, np.ndarray]
) -> Model:
    hashes, first = np.unique(Addition.to(model, *back).hashes, return_index=True)
    waiting, times = Sketch(hashes), np.zeros(len(back[1]), np.int64)
    for X, y in batches:
        added = Addition.to(model, X, y)
        places = waiting.find(added.hashes)
        np.add.at(times, first[places[places >= 0]], 1)
        model = count(model, added.repeated(places < 0))
    model = _recalibrated(model, options, *back)
    return count(model, Addition.to(model, *back).repeated(times))


def _hold_back(options: Options, sample: Sample) -> tuple[Sample, tuple[Any, np.ndarray] | None]:
    """The rows to tune on, and those to calibrate on. Copies stay together."""
    if options.calibration == "none":
        return sample, None
    schema = options.schema(sample.X)
    hashes = row_hashes(schema, schema.read(sample.X))
    classes, labels = encode_labels(sample.y)
    share = min(_HELD_BACK_SHARE, sample_size(len(classes)) / len(labels))
    back = hashes < share * 2.0**64
    back &= (np.bincount(labels[~back], minlength=len(classes)) > 1)[labels]
    if len(np.unique(hashes[back])) < _FEWEST_HELD_BACK:
        return sample, None
    rows, others = np.flatnonzero(back), np.flatnonzero(~back)
    tuning = Sample(
        take_rows(sample.X, others), sample.y[others], sample.places[others], sample.stream_rows
    )
    return tuning, (take_rows(sample.X, rows), sample.y[rows])


def _recalibrated(model: Model, options: Options, X: Any, y: np.ndarray) -> Model:
    """The model with weights, a curve, a threshold and estimates from rows that it has not seen."""
    pool, batch = model.pool, model.schema.read(X)
    tally, keys = Tally(model.classes), row_hashes(model.schema, batch)
    _, copy_of, copies = np.unique(keys, return_inverse=True, return_counts=True)
    labels, weights = tally.places(y, len(batch)), 1 / copies[copy_of]  # a distinct row counts once
    used = np.flatnonzero(pool.weights) if pool.weights.any() else np.zeros(1, int)
    unweighted = replace(pool, views=[pool.views[i] for i in used], weights=np.ones(len(used)))
    blocks = [
        np.array([said.weight * said.evidence for said in unweighted.opinions(reading)], np.float32)
        for reading in model.readings(batch)
    ]
    evidence, folds = np.concatenate(blocks, axis=1), keys % np.uint64(FOLDS)
    refit = fit_weights(evidence, labels, weights, pool.log_prior, pool.weights[used], folds=folds)
    method, curve, scores = fit_curve(options.calibration, refit.left_out, labels, weights, keys)
    view_weights = np.zeros(len(pool.views))
    view_weights[used] = refit.weights
    probabilities = np.exp(log_softmax(scores - pool.balanced * pool.log_prior))
    threshold = threshold_for(options, model.classes, probabilities, labels, weights)
    predictions = choose(probabilities, model.classes, threshold)
    scored = tally.add(labels, probabilities, predictions, weights).evaluation()
    # Sorted by their old weights, the summary's views are in the order of the pool's.
    views = sorted(model.summary.views, key=lambda view: -view.weight)
    for place in used.tolist():
        views[place] = replace(views[place], weight=float(view_weights[place]))
    line = pool_line(views, scored.accuracy, scored.log_loss)
    summary = replace(
        model.summary,
        accuracy=scored.accuracy,
        interval=wilson_interval(scored.accuracy, len(copies)),
        log_loss=scored.log_loss,
        calibration_error=scored.calibration_error,
        balanced_accuracy=scored.balanced_accuracy,
        scored_rows=scored.rows,
        class_recall=[one.recall for one in scored.classes],
        calibration=method,
        threshold=threshold,
        head_to_head=[*model.summary.head_to_head[:-1], line],
        views=views,
    )
    pool = replace(pool, weights=view_weights, bias=refit.bias, calibration=curve)
    return replace(model, pool=pool, summary=summary)
