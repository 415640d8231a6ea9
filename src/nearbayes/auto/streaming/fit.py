"""Train on rows that come in parts: tune on a sample, count the rest, and calibrate again.

More counts make the evidence sharper, so weights fitted on the sample would be overconfident. Some
rows are therefore held back, with all their duplicates, until the others are counted.

A stream and a cluster both take these steps, and differ only in their `Parts`.
"""

from dataclasses import dataclass, replace

import numpy as np

from nearbayes.auto.finish import finish
from nearbayes.auto.fit import CLASSES, fit
from nearbayes.auto.model import Model
from nearbayes.auto.options import Options
from nearbayes.auto.pooling.scores import Scores
from nearbayes.auto.results.summary import LeftOut
from nearbayes.auto.rows.cache import UpdateBatch
from nearbayes.auto.rows.hashes import hash_rows
from nearbayes.auto.rows.held import Dataset
from nearbayes.auto.rows.labels import ClassLabels, read_labels
from nearbayes.auto.rows.reading import ignoring, read_labelled
from nearbayes.auto.rows.sketch import HashSketch
from nearbayes.auto.streaming.counts import Counts, PartCounter, add_counts, read_update
from nearbayes.auto.streaming.held_back import held_back_scores
from nearbayes.auto.streaming.parts import PartRows, Parts
from nearbayes.auto.streaming.sample import Limit, Sample, draw_sample
from nearbayes.auto.validation.task import validation_size
from nearbayes.errors import InputError
from nearbayes.features.labels import label_codes
from nearbayes.progress import announce

_HELD_BACK_SHARE = 0.2
_MIN_HELD_BACK = 200


def fit_counts(
    options: Options, parts: Parts, sample: Sample | None = None, ids: str | None = None
) -> tuple[Model, LeftOut]:
    """Naive Bayes on all the rows. A larger `sample` of them, if there is one, saves a reading."""
    announce("Drawing a sample to tune on")
    limit = Limit.for_tuning()
    sample = sample.within(limit) if sample else draw_sample(parts, limit)
    if sample.is_complete:
        return fit_sample(options, sample.rows, ids)
    tuning, held = _hold_back(ignoring(options, ids), sample.rows)
    model, left_out = fit_sample(options, tuning, ids)
    _check_promise(options, model)
    model = replace(model, training=replace(model.counted, digests=[], id_hashes=None))
    ordinary = 1.0 if tuning.weights is None else float(np.median(tuning.weights))
    rest = _Rest(PartCounter(model), tuning.indices, ordinary)
    del sample, tuning  # frees their memory
    # Held-back rows come from all periods, so they would undo what the latest rows have shown.
    if held is None or model.summary.forward or not model.pool.weights.any():
        model = _count(parts, rest)[0]
        model = replace(model, reference=model.reference and replace(model.reference, scores=None))
        note = f"Settings and estimates come from a sample of {len(rest.counted):,} rows."
    else:
        model = _count_and_finish(options, parts, rest, held)
        note = (
            f"Settings come from a sample of {len(rest.counted):,} rows. The pool's weights and "
            f"estimates come from {len(held):,} others, scored after the rest were counted."
        )
    return with_note(model, note), left_out


def fit_sample(options: Options, rows: PartRows, ids: str | None = None) -> tuple[Model, LeftOut]:
    data = Dataset.of(ClassLabels, rows.X, rows.y, sample_weight=rows.weights, ids=ids)
    model, left_out = fit(CLASSES, options, data)
    assert left_out is not None
    return model, replace(left_out, rows=rows.indices[left_out.rows])


def with_note(model: Model, note: str) -> Model:
    return replace(model, summary=replace(model.summary, notes=[*model.summary.notes, note]))


def _check_promise(options: Options, model: Model) -> None:
    if (forward := model.summary.forward) is not None and options.promises:
        asked = "--max-error (max_error=)" if options.max_error else "--precision (precision=)"
        raise InputError(
            f"The latest rows by {forward.column!r} score worse than left-out ones, so {asked} "
            "would not hold on new rows, and a stream cannot be trained for the next period. Give "
            "--time (times= of fit), which reads all the rows into memory."
        )


def _hold_back(options: Options, sample: PartRows) -> tuple[PartRows, PartRows | None]:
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
    return sample.take(np.flatnonzero(~held)), sample.take(np.flatnonzero(held))


@dataclass(frozen=True, eq=False)
class _Rest:
    """Which rows are still to be counted, and how."""

    counter: PartCounter
    counted: np.ndarray  # the indices of the rows that the model was tuned on, ascending
    ordinary_weight: float  # the median of their weights
    held: HashSketch | None = None  # of the rows that wait for the calibration


@dataclass(frozen=True)
class _Counted:
    counts: Counts | None  # None if no row was to be counted
    waiting: np.ndarray  # (2, held hashes): how many rows have each, and their total weight

    @property
    def size(self) -> int:
        return self.counts.size if self.counts else 0


def _count(parts: Parts, rest: _Rest) -> tuple[Model, np.ndarray]:
    """The model with the rest of the rows, and those of them that wait."""
    # Reading a part takes time for each category that the model has, however few its rows are.
    done = parts.reduce(_count_part, _merge_parts, rest, enough_rows=len(rest.counted) // 2)
    return rest.counter.added(done.counts) if done.counts else rest.counter.model, done.waiting


def _count_part(rest: _Rest, rows: PartRows, _: int) -> _Counted:
    model, n_held = rest.counter.model, len(rest.held.hashes) if rest.held else 0
    low, high = rest.counted.searchsorted([rows.indices[0], rows.indices[-1] + 1])
    counted = np.isin(rows.indices, rest.counted[low:high])
    waiting = np.zeros((2, n_held))
    if counted.all():
        return _Counted(None, waiting)
    update = _read(model, rows.take(np.flatnonzero(~counted)), rest.ordinary_weight)
    if rest.held:
        found = rest.held.find(update.hashes) + 1
        waiting[:] = [np.bincount(found, w, n_held + 1)[1:] for w in (None, update.weights)]
        update = update.repeated(found == 0)
    return _Counted(rest.counter.count(update) if len(update.batch) else None, waiting)


def _merge_parts(rest: _Rest, parts: list[_Counted]) -> _Counted:
    counts = [part.counts for part in parts if part.counts]
    waiting = np.sum([part.waiting for part in parts], axis=0)
    return _Counted(rest.counter.merge(counts) if counts else None, waiting)


def _read(model: Model, rows: PartRows, ordinary_weight: float) -> UpdateBatch:
    update = read_update(model, rows.X, rows.y)
    if update.n_classes > len(model.classes):  # the sample had rows of every class
        new = np.setdiff1d(update.classes, model.classes).tolist()[0]
        raise InputError(
            f"The label {new!r} was not in the data on the first reading. It must give the same "
            "rows both times."
        )
    if rows.weights is None:
        return update
    return replace(update, weights=update.weights * rows.weights[update.rows] / ordinary_weight)


def _count_and_finish(options: Options, parts: Parts, rest: _Rest, held: PartRows) -> Model:
    update = _read(rest.counter.model, held, rest.ordinary_weight)
    hashes, first = np.unique(update.hashes, return_index=True)
    model, waiting = _count(parts, replace(rest, held=HashSketch(hashes)))
    model = finish(options, model, _score(model, options, held))
    # One held row with each hash stands for all that waited.
    occurrences, weights = np.zeros((2, len(held)))
    occurrences[first], weights[first] = waiting
    update = read_update(model, held.X, held.y).repeated(occurrences.astype(int))
    return add_counts(model, replace(update, weights=weights[occurrences > 0]))


def _score(model: Model, options: Options, held: PartRows) -> Scores:
    read = read_labelled(model.schema, model.classes, held.X, held.y)
    hashes = hash_rows(model.schema, read.batch)
    _, units, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    weights = 1 / counts[units]  # a distinct row counts once
    if held.weights is not None:
        weights *= held.weights / np.median(held.weights)
    labels = label_codes(model.classes, read.classes[read.labels])
    return held_back_scores(model, options, read.batch, labels, weights, hashes)
