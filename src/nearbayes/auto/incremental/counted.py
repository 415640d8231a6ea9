"""Update a model of counts. It adds rows exactly, and refuses whatever it could only do roughly."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nearbayes.auto.finish import finish
from nearbayes.auto.incremental.repeats import Overlap
from nearbayes.auto.model import Model
from nearbayes.auto.options import Options
from nearbayes.auto.pooling.scores import KeptScores
from nearbayes.auto.results.update import Update
from nearbayes.auto.rows.cache import UpdateBatch
from nearbayes.auto.rows.counted import CountedRows
from nearbayes.auto.rows.hashes import digest, hash_rows, with_labels
from nearbayes.auto.rows.ids import NO_GROUPS, find_ids
from nearbayes.auto.rows.labels import NO_ROWS
from nearbayes.auto.rows.metadata import RowMetadata
from nearbayes.auto.rows.sampling import stratified_sample
from nearbayes.auto.rows.units import made_distinct
from nearbayes.auto.streaming.counts import add_counts, read_update
from nearbayes.auto.streaming.held_back import keep_scores, rescore
from nearbayes.auto.validation.task import validation_size
from nearbayes.cells.spellings import listed
from nearbayes.errors import InputError
from nearbayes.features.columns import matching
from nearbayes.features.columns.column import UNVARYING
from nearbayes.features.columns.source import Source, as_source
from nearbayes.features.hashing import combined, hash_names

_TRAIN_AGAIN = "Train it again on the right rows, or use a model that holds them (--model auto)."
_STALE = "Rows were added since training. The settings and the estimates date from training."
_CHECKED = "Rows were added since training. The settings date from training."
_FOLDS = 3
_MAX_DIGESTS = 10_000
_MAX_LOOKUPS = 1_000_000  # rows x classes, in the search for rows that had another label


def refuse_change(verb: str) -> InputError:
    return InputError(
        f"A Naive Bayes model keeps counts and no rows, so it cannot {verb} one: its settings, "
        f"words and bins would still show the old row. {_TRAIN_AGAIN}"
    )


def update_counts(
    old: Model,
    options: Options,
    batches: Iterable[Sequence[Any]],
    ids: Any,
    picked: Any,
    repeat: bool,
) -> tuple[Model, Update]:
    """One batch is held at a time."""
    model, totals, scores = old, _Totals(old), []
    for X, y, *groups in batches:
        source = as_source(X, old.schema.inputs.kinds).flattened()
        metadata = RowMetadata.of(source, None, groups[0] if groups else None, ids, picked)
        if metadata.groups is None and old.summary.left_out_by == "group":
            raise InputError(NO_GROUPS)
        update = read_update(model, source, y)
        totals.add(source, update, metadata, repeat)
        if old.summary.guarantee or old.summary.threshold:
            _check_promise_can_be_kept(old, update, metadata)
            scores += _cross_validate(model, options, source, update, metadata)
        model = _with_rows_in_reference(add_counts(model, update), update)

    overlap = totals.overlap()
    if not repeat and overlap.is_repeat():
        return old, overlap.skipped()
    notes = [note for note in model.summary.notes if note not in (_STALE, _CHECKED)]
    summary = replace(model.summary, notes=[*notes, note := _CHECKED if scores else _STALE])
    model = replace(model, summary=summary, training=totals.recorded(model))
    if scores:
        # A model that kept no scores has only the new rows to vouch for it, and is not given up.
        options = replace(options, strict=old.kept_scores is None)
        model = finish(options, model, rescore(model, options, scores))
    return model, Update(
        rows=overlap.rows,
        seen=overlap.same_labels,
        new_classes=[],
        retuned=False,
        notes=[note, *totals.notes(), *overlap.notes(is_exact=False)],
        picked=totals.picked,
    )


def _check_promise_can_be_kept(old: Model, update: UpdateBatch, metadata: RowMetadata) -> None:
    if update.n_classes > len(old.classes):
        cause = "a new class, which its earlier rows were never scored against"
    elif metadata.picked is not None:
        cause = "rows that were picked for being hard"
    elif old.summary.forward is not None:
        cause = "rows of a new period, since it cannot weigh its old counts less"
    else:
        return
    promise = "--max-error (max_error=)" if old.summary.guarantee else "--precision (precision=)"
    raise InputError(f"A Naive Bayes model cannot keep {promise} with {cause}. {_TRAIN_AGAIN}")


def _cross_validate(
    model: Model, options: Options, source: Source, update: UpdateBatch, metadata: RowMetadata
) -> list[KeptScores]:
    """Score each fold of the new rows once the other folds are counted."""
    units = hash_rows(update.schema, update.batch)
    if model.expects_repeats:
        units = made_distinct(update.hashes)
    if metadata.groups is not None:
        groups = metadata.groups[update.rows, 1]
        units = np.where(groups == 0, units, groups)
    unseen = np.flatnonzero((model.sketch.find(update.hashes) < 0) | model.expects_repeats)
    keys, size = combined(update.hashes, units), validation_size(update.n_classes, options)
    chosen, factors = stratified_sample(keys[unseen], update.labels[unseen], size)
    rows, folds, scores = unseen[chosen], units % np.uint64(_FOLDS), []
    weights = update.weights[rows] * model.counted.row_weight * factors
    weights *= len(unseen) / max(len(rows), 1)
    for fold in np.unique(folds[rows]):
        trial, inside = add_counts(model, update.repeated(folds != fold)), folds[rows] == fold
        some = rows[inside]
        batch = trial.schema.read(source.take(update.rows[some]))
        scores.append(keep_scores(trial, batch, update.labels[some], weights[inside], units[some]))
    return scores


def _with_rows_in_reference(model: Model, update: UpdateBatch) -> Model:
    """The scores that drift was tested against were those of the model before these rows."""
    if model.reference is None or not len(update.batch):
        return model
    share = len(update.batch) / model.summary.rows
    columns = model.reference.columns.plus(model.schema, update.batch, update.hashes, share)
    return replace(model, reference=replace(model.reference, columns=columns, scores=None))


@dataclass
class _Totals:
    """What all the batches of an update have in common with the rows that were counted before."""

    old: Model
    rows: int = 0
    picked: int = 0
    found: int = 0  # in the sketch, which may cover only some of the rows
    distinct: int = 0  # of those
    relabelled: float = 0.0  # roughly, the distinct rows that are there with another label
    digests: tuple[int, int] = (0, 0)  # with the labels, and without
    id_hashes: list[np.ndarray] = field(default_factory=list)
    unused: set[str] = field(default_factory=set)

    def add(self, source: Source, update: UpdateBatch, metadata: RowMetadata, repeat: bool) -> None:
        sketch, hashes = self.old.counted.sketch, hash_rows(update.schema, update.batch)
        self.rows += len(hashes)
        self.picked += 0 if metadata.picked is None else int(metadata.picked[update.rows].sum())
        with_label, without = self.digests
        self.digests = (
            (with_label + digest(update.hashes)) % 2**64,
            (without + digest(hashes)) % 2**64,
        )
        is_found = sketch.find(update.hashes) >= 0
        self.found += int(np.count_nonzero(is_found))
        self.distinct += len(np.unique(update.hashes[is_found]))

        classes = self.old.classes
        step = len(hashes) * len(classes) // _MAX_LOOKUPS + 1
        some = np.unique(hashes[~is_found])[::step]
        labels = np.tile(np.arange(len(classes)), len(some))
        others = np.sort(with_labels(some.repeat(len(classes)), classes, labels))  # for the cache
        self.relabelled += step * min(int((sketch.find(others) >= 0).sum()), len(some))

        self._add_ids(source, update, metadata, repeat)
        self.unused |= _unused_columns(self.old, source, metadata)

    def _add_ids(
        self, source: Source, update: UpdateBatch, metadata: RowMetadata, repeat: bool
    ) -> None:
        ids, known = metadata.ids, self.old.counted.id_hashes
        ids = find_ids(self.old.schema, self.old.counted.id_column, source) if ids is None else ids
        if ids is None or not len(ids := ids[update.rows][ids[update.rows] != ""]):
            return
        self.id_hashes.append(hashes := hash_names(ids.tolist()))
        if repeat or self.old.counted.sketch.count_seen(update.hashes) == len(update.hashes):
            return
        if known is None and self.old.counted.id_column is not None:
            raise InputError(
                "This Naive Bayes model does not know which ids it has counted, and cannot replace "
                f"a row. If all these rows are new, give --repeat (repeat=True). {_TRAIN_AGAIN}"
            )
        if known is not None and len(again := ids[np.isin(hashes, known)]):
            raise InputError(
                f"This Naive Bayes model has counted the ids {listed(again.tolist(), 3)}, and "
                f"cannot replace a row. {_TRAIN_AGAIN}"
            )

    def overlap(self) -> Overlap:
        if not self.rows:
            raise InputError(NO_ROWS)
        summary, coverage = self.old.summary, self.old.counted.sketch.coverage
        with_labels, without = (one in self.old.counted.digests for one in self.digests)
        # Each row of the model can match one of these.
        same_labels = min(
            self.found / coverage, self.distinct / coverage + summary.copies, self.rows
        )
        same_values = min(round(same_labels + self.relabelled / coverage), self.rows)
        return Overlap(
            rows=self.rows,
            model_rows=summary.rows,
            same_values=self.rows if with_labels or without else same_values,
            same_labels=round(same_labels),
            chance=min(2 * summary.copies / summary.rows, 1),  # each copy has one original at most
            is_earlier_file=with_labels or without,
            is_known=with_labels or (self.found == self.rows and not without),
        )

    def recorded(self, model: Model) -> CountedRows:
        known = self.old.counted.id_hashes
        return replace(
            model.counted,
            digests=[*self.old.counted.digests, *self.digests][-_MAX_DIGESTS:],
            id_hashes=None
            if known is None
            else np.unique(np.concatenate([known, *self.id_hashes])),
        )

    def notes(self) -> list[str]:
        if not self.unused:
            return []
        return [
            f"Left out {listed(sorted(self.unused))}: empty or constant in training, or new. A "
            "Naive Bayes model keeps no rows, so train it again to use the values that came since."
        ]


def _unused_columns(model: Model, source: Source, metadata: RowMetadata) -> set[str]:
    """The columns that vary in these rows, and that a fit on all the rows would look at."""
    if not (source.named and model.schema.named):
        return set()
    found = matching.by_name(source, [column.name for column in model.schema.columns])
    settled = {found.get(c.name) for c in model.schema.columns if c.reason not in UNVARYING}
    unwanted = {metadata.id_column, *source.not_features}
    others = ((at, name) for at, name in enumerate(source.names) if at not in settled)
    return {n for at, n in others if n not in unwanted and len(source.cells(at).distinct()[0]) > 1}
