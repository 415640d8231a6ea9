"""Read the rows of an update, and add their counts to a model that holds no rows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nearbayes.auto.drift.reference import with_added_rows
from nearbayes.auto.model import Model
from nearbayes.auto.results.update import Update
from nearbayes.auto.row_checks import check_groups_given
from nearbayes.auto.rows.cache import UpdateBatch
from nearbayes.auto.rows.hashes import hash_groups, hash_rows, with_labels
from nearbayes.auto.rows.reading import read_labelled
from nearbayes.auto.rows.units import repeat_discounts
from nearbayes.auto.streaming.counts import with_counted
from nearbayes.auto.updating.picked_rows import LIGHT_WEIGHT, judge, score_outcomes
from nearbayes.auto.updating.subtracting import counted_labels, subtract_rows
from nearbayes.auto.updating.totals import MIN_CLASS_ROWS, STALE, UpdateTotals
from nearbayes.features.columns.guessing import MIN_ROWS
from nearbayes.features.columns.source import as_source
from nearbayes.features.labels import grow_classes

_MAX_JUDGED = 300  # rows of a batch


def read_update(model: Model, X: Any, y: Any) -> UpdateBatch:
    """Rows that the batch repeats very often are discounted, as they are in training."""
    schema, category_codes = model.schema.extended(X)
    read = read_labelled(schema, model.classes, X, y)
    classes, old_classes, indices = grow_classes(model.classes, read.classes)
    hashes, counts = hash_rows(schema, read.batch), np.ones(len(read.batch), np.int64)
    weights = counts / model.row_weight
    if model.pool.uses_familiarity and not model.expects_repeats and len(hashes):
        usual = model.summary.rows / max(model.summary.rows - model.summary.copies, 1)
        weights *= repeat_discounts(np.unique(hashes, return_inverse=True)[1], usual)
    hashes = with_labels(hashes, read.classes, read.labels)
    rows = read.batch, indices[read.labels], weights, counts, hashes, read.rows
    return UpdateBatch(*rows, schema, classes, old_classes, category_codes)


def add_batches(
    old: Model, batches: Iterable[Sequence[Any]], repeat: bool, picked: bool | None
) -> tuple[Model, Update]:
    model, totals = old, UpdateTotals(old)
    for X, y, *groups in batches:
        checked_groups(model, groups[0] if groups else None, len(y))
        totals.add(update := read_update(model, X, y))
        if len(update.batch) >= MIN_ROWS:
            revived = model.schema.revived(X, update.batch.take(slice(0)))[0]
            totals.unused |= revived.kinds.keys() - model.schema.kinds.keys()
        relabelled = find_relabelled(old, model, update)
        is_correction = np.isin(np.arange(len(update.batch)), relabelled[0])
        if (
            relabelled.size
            and not repeat
            and (is_correction | old.sketch.may_hold(update.hashes)).all()
        ):
            # The old file again, with some labels changed.
            totals.unchanged += int(np.count_nonzero(~is_correction))
            update = update.repeated(is_correction)
            relabelled[0] = is_correction.cumsum()[relabelled[0]] - 1
        model, update, n_picked = _with_picked_weights(old, model, X, update, relabelled[0], picked)
        totals.picked += n_picked
        totals.corrected += len(np.unique(relabelled[0]))
        if old.sketch.coverage < 1:  # the sketch finds only some, so all are left alone
            relabelled = relabelled[:, :0]
        model = add_corrected(model, update, relabelled)
        added = np.delete(np.arange(len(update.batch)), relabelled[0])
        batch = update.batch.take(added) if relabelled.size else update.batch
        model = with_added_rows(model, batch, update.hashes[added])
    if totals.is_repeat() and not repeat and not totals.corrected:
        return old, totals.skipped()
    summary = replace(model.summary, notes=list(dict.fromkeys([*model.summary.notes, STALE])))
    return totals.recorded(replace(model, summary=summary)), totals.added(model)


def _with_picked_weights(
    old: Model, model: Model, X: Any, update: UpdateBatch, skipped: np.ndarray, picked: bool | None
) -> tuple[Model, UpdateBatch, int]:
    """Judge a sample of the rows that are new to `old`, and lighten them all if they were picked.

    Counts cannot be calibrated again, and at full weight mistakes would distort them. A textbook
    model counts every row alike.
    """
    labels = np.full(update.n_classes, -1)
    known = np.isin(update.classes, old.classes)
    labels[known] = old.classes.searchsorted(update.classes[known])
    labels = labels[update.labels]
    is_new = (labels >= 0) & ((old.sketch.find(update.hashes) < 0) | old.expects_repeats)
    is_new[skipped] = False
    if not (old.pool.uses_familiarity and len(rows := np.flatnonzero(is_new))):
        return model, update, 0
    history = model.history.decided()
    if picked is None:
        sample = rows[np.argsort(update.hashes[rows])[:_MAX_JUDGED]]
        source = as_source(X, old.schema.inputs.kinds).take(update.rows[sample])
        outcomes = score_outcomes(old, old.schema.read(source), labels[sample])
        picked, history = judge(model.history, outcomes)
    # Rows that are all of one class were chosen for that, and are meant to raise its share.
    if picked and not any(history.undecided) and np.ptp(labels[rows]):
        light = is_new & (np.take(old.summary.class_rows, labels) >= MIN_CLASS_ROWS)
        update = replace(update, weights=np.where(light, LIGHT_WEIGHT, 1) * update.weights)
    return replace(model, history=history), update, len(rows) * picked


def find_relabelled(old: Model, model: Model, update: UpdateBatch) -> np.ndarray:
    """The rows that were counted with another label, and those labels, as two rows of indices.

    `old` is the model before this update, whose own batches do not correct one another.
    """
    if old.expects_repeats or not len(update.batch):
        return np.zeros((2, 0), int)
    rows, labels = found = counted_labels(old.sketch, update.schema, update.batch, update.classes)
    hashes = with_labels(hash_rows(update.schema, update.batch.take(rows)), update.classes, labels)
    stale = (old.sketch.find(update.hashes[rows]) < 0) & ~np.isin(hashes, update.hashes)
    stale &= model.sketch.find(hashes) >= 0
    return found[:, stale][:, np.unique(hashes[stale], return_index=True)[1]]


def add_corrected(model: Model, update: UpdateBatch, relabelled: np.ndarray) -> Model:
    """Count the rows, then subtract the relabelled ones from their old classes."""
    model = add_counts(model, update)
    if not relabelled.size:
        return model
    batch, labels = update.batch.take(relabelled[0]), relabelled[1]
    return subtract_rows(model, batch, labels, erases=False)


def add_counts(model: Model, update: UpdateBatch) -> Model:
    """A new model with the rows counted, under the same settings and weights."""
    if not len(update.batch):
        return model
    if (screen := model.screen) is not None:
        screen = screen.extended(update.batch, update.labels)
        update = replace(update, batch=screen.without_outliers(update.batch))
    views = {view: view.updated(update) for view in model.pool.views}
    rows = np.bincount(update.labels, update.counts, update.n_classes).astype(int)
    weights = np.bincount(update.labels, update.weights, update.n_classes)
    counted = with_counted(model, views, rows, weights, update.by_new_class)
    pool, summary = counted.pool, counted.summary
    if update.n_classes > len(model.classes) and pool.calibration is not None:
        # The curves know only the old classes; the weights still calibrate.
        pool, summary = replace(pool, calibration=None), replace(summary, calibration="temperature")
    recall = update.by_new_class(summary.class_recall, None).tolist()
    return replace(
        counted,
        schema=update.schema,
        classes=update.classes,
        summary=replace(summary, classes=update.classes.tolist(), class_recall=recall),
        pool=pool,
        training=model.sketch.plus(update.hashes, counts=update.counts, weights=update.weights),
        screen=screen,
    )


def checked_groups(model: Model, groups: Any, n_rows: int) -> np.ndarray | None:
    check_groups_given(groups, model.summary.left_out_by == "group")
    return hash_groups(groups, n_rows)
