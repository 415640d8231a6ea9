"""Read the rows of an update, and add their counts to a model that holds no rows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nearbayes.auto.drift.reference import with_added_rows
from nearbayes.auto.model import Model
from nearbayes.auto.reading import read_labelled
from nearbayes.auto.results.update import Update
from nearbayes.auto.row_checks import check_groups_given, skipped_update
from nearbayes.auto.row_hashes import digest, hash_groups, hash_rows, with_labels
from nearbayes.auto.updating.merging import with_counted
from nearbayes.auto.updating.picking import LIGHT_WEIGHT, judge, score_outcomes
from nearbayes.auto.updating.subtracting import counted_labels, subtract_rows
from nearbayes.auto.validation.examples import Examples
from nearbayes.auto.validation.units import repeat_discounts
from nearbayes.auto.views.cache import UpdateBatch
from nearbayes.errors import InputError
from nearbayes.features.columns.guessing import MIN_ROWS
from nearbayes.features.columns.source import as_source
from nearbayes.features.labels import grow_classes
from nearbayes.io.spelling import listed

_STALE = "Rows were added since training. The settings and the estimates date from training."
NO_ROWS = "There are no labelled rows to add. Give at least one."
_MIN_REPEAT = 20  # rows
_MAX_DIGESTS = 10_000
_MAX_JUDGED = 300  # rows of a batch
_MIN_CLASS_ROWS = 50  # a class with fewer needs every row that it can get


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
    model, arrivals = old, Arrivals(old)
    for X, y, *groups in batches:
        checked_groups(model, groups[0] if groups else None, len(y))
        arrivals.add(update := read_update(model, X, y))
        if len(update.batch) >= MIN_ROWS:
            revived = model.schema.revived(X, update.batch.take(slice(0)))[0]
            arrivals.unused |= revived.kinds.keys() - model.schema.kinds.keys()
        relabelled = find_relabelled(old, model, update)
        is_correction = np.isin(np.arange(len(update.batch)), relabelled[0])
        if (
            relabelled.size
            and not repeat
            and (is_correction | old.sketch.may_hold(update.hashes)).all()
        ):
            # The old file again, with some labels changed.
            arrivals.unchanged += int(np.count_nonzero(~is_correction))
            update = update.repeated(is_correction)
            relabelled[0] = is_correction.cumsum()[relabelled[0]] - 1
        model, update, n_picked = _weighed(old, model, X, update, relabelled[0], picked)
        arrivals.picked += n_picked
        arrivals.corrected += len(np.unique(relabelled[0]))
        if old.sketch.coverage < 1:  # the sketch finds only some, so all are left alone
            relabelled = relabelled[:, :0]
        model = add_corrected(model, update, relabelled)
        added = np.delete(np.arange(len(update.batch)), relabelled[0])
        batch = update.batch.take(added) if relabelled.size else update.batch
        model = with_added_rows(model, batch, update.hashes[added])
    if arrivals.is_repeat() and not repeat and not arrivals.corrected:
        return old, arrivals.skipped()
    summary = replace(model.summary, notes=list(dict.fromkeys([*model.summary.notes, _STALE])))
    return arrivals.recorded(replace(model, summary=summary)), arrivals.added(model)


def _weighed(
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
    history = replace(model.history, undecided=(0, 0, 0, 0))
    if picked is None:
        sample = rows[np.argsort(update.hashes[rows])[:_MAX_JUDGED]]
        source = as_source(X, old.schema.inputs.kinds).take(update.rows[sample])
        outcomes = score_outcomes(old, old.schema.read(source), labels[sample])
        picked, history = judge(model.history, outcomes)
    # Rows that are all of one class were chosen for that, and are meant to raise its share.
    if picked and not any(history.undecided) and np.ptp(labels[rows]):
        light = is_new & (np.take(old.summary.class_rows, labels) >= _MIN_CLASS_ROWS)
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
    return subtract_rows(model, batch, labels, erases=False)[0]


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


class Arrivals:
    """Counts the rows of one update, and how many of them the model has seen."""

    def __init__(self, model: Model) -> None:
        self.model, self.rows, self.digest = model, 0, 0
        self.checked = self.found = 0  # a sketch can check only some of the rows
        self.corrected = self.unchanged = self.picked = 0
        self.unused: set[str] = set()  # columns that vary now, and did not in training

    def add(self, update: UpdateBatch) -> None:
        sketch, hashes = self.model.sketch, update.hashes
        self.rows, self.digest = self.rows + len(hashes), (self.digest + digest(hashes)) % 2**64
        self.checked += int(np.count_nonzero(hashes <= sketch.coverage * 2.0**64))
        self.found += int(np.count_nonzero(sketch.find(hashes) >= 0))

    def is_repeat(self) -> bool:
        """Whether these rows were given before. Where rows recur anyway, only an exact repeat of
        a whole earlier set counts, and only if it is too large to be a coincidence."""
        if not self.rows:
            raise InputError(NO_ROWS)
        if self.model.expects_repeats:
            return self.rows >= _MIN_REPEAT and self.digest in self.model.update_digests
        all_seen = self.found == self.checked >= min(self.rows, _MIN_REPEAT)
        return all_seen or self.digest in self.model.update_digests

    def recorded(self, grown: Model) -> Model:
        digests = [*self.model.update_digests, self.digest][-_MAX_DIGESTS:]
        return replace(grown, update_digests=digests)

    def skipped(self, by_id: bool = False) -> Update:
        note = f"The model holds these {self.rows:,} rows under their ids, and is unchanged."
        return Update(0, self.rows, [], False, [note]) if by_id else skipped_update(self.rows)

    def added(self, grown: Model, n_added: int | None = None) -> Update:
        old, coverage, corrected = self.model, self.model.sketch.coverage, self.corrected
        retuned, seen = (
            isinstance(old.training, Examples),
            min(round(self.found / coverage), self.rows),
        )
        notes = [] if retuned else [_STALE]
        if self.unused:
            notes.append(
                f"Left out {listed(sorted(self.unused))}: empty or constant in training. A Naive "
                "Bayes model keeps no rows, so train it again to use the values that came since."
            )
        if seen > self.unchanged:
            about = "" if coverage == 1 else "about "
            notes.append(
                f"Rows that the model has already seen: {about}{seen:,} of {self.rows:,}. "
                "They count as copies."
            )
        if corrected and coverage < 1:
            notes.append(
                f"About {min(round(corrected / coverage), self.rows):,} of these rows were counted "
                "before with another label. This model has counted too many rows to tell which, so "
                "both labels count. To correct them, forget the rows with their old labels."
            )
            corrected = 0
        if self.picked:
            notes.append(
                f"Rows that were taken to be picked for being hard: {self.picked:,}. In a class of "
                f"{_MIN_CLASS_ROWS} rows or more, they may count as a quarter of a row. To count "
                "them in full, give --ordinary (picked=False)."
            )
        if lost := np.setdiff1d(old.classes, grown.classes).tolist():
            notes.append(f"Classes that have no row left, and are gone: {listed(lost)}.")
        new_classes = np.setdiff1d(grown.classes, old.classes).tolist()
        n_added = self.rows - corrected - self.unchanged if n_added is None else n_added
        return Update(n_added, seen, new_classes, retuned, notes, corrected, self.picked)
