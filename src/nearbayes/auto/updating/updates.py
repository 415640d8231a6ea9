"""Add rows to a fitted model. A model that holds its rows is retuned; any other adds counts."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from nearbayes.auto.fitting import fit_examples
from nearbayes.auto.model import Model
from nearbayes.auto.options import Options
from nearbayes.auto.reading import read_labelled
from nearbayes.auto.results.summary import LeftOut
from nearbayes.auto.results.update import Update
from nearbayes.auto.row_hashes import hash_groups, hash_rows, with_labels
from nearbayes.auto.validation.examples import Examples
from nearbayes.auto.views.cache import UpdateBatch
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch
from nearbayes.features.labels import grow_classes

_STALE = "Rows were added since training. The settings and the estimates date from training."
_NO_ROWS = "There are no labelled rows to add. Give at least one."


def read_update(model: Model, X: Any, y: Any) -> UpdateBatch:
    schema, category_codes = model.schema.extended(X)
    read = read_labelled(schema, model.classes, X, y)
    batch, found, labels = read.batch, read.classes, read.labels
    classes, old_classes, indices = grow_classes(model.classes, found)
    weights = np.full(len(batch), 1 / model.row_weight)
    hashes = with_labels(hash_rows(schema, batch), found, labels)
    rows = batch, indices[labels], weights, hashes, read.rows
    return UpdateBatch(*rows, schema, classes, old_classes, category_codes)


def retune(
    model: Model, held: Examples, options: Options, X: Any, y: Any, groups: Any
) -> tuple[Model, LeftOut, Update]:
    """If only the old rows or only the new have groups, each of the others is its own group."""
    if not len(y):
        raise InputError(_NO_ROWS)
    update = read_update(model, X, y)
    n_new = len(update.batch)
    batch = Batch.join([held.every_row().recoded(update.category_codes), update.batch])
    labels = np.concatenate([update.old_classes[held.labels], update.labels])
    groups = hash_groups(groups, len(y))
    groups = None if groups is None else groups[update.rows]
    if held.groups is not None or groups is not None:
        singles = np.split(np.arange(len(batch), dtype=np.uint64), [len(held)])
        sides = zip((held.groups, groups), singles, strict=True)
        groups = np.concatenate([single if given is None else given for given, single in sides])
    weights = np.append(held.weights, np.full(n_new, np.median(held.weights)))
    examples, rows = Examples.of(batch, labels, weights, groups), np.arange(len(batch))
    grown, left_out = fit_examples(options, update.schema, update.classes, examples, rows)
    return grown, left_out, _report(model, grown, n_new, model.sketch.count_seen(update.hashes))


def add_batches(old: Model, batches: Iterable[tuple[Any, Any]]) -> tuple[Model, Update]:
    model, n_rows, seen = old, 0, 0.0
    for X, y in batches:
        update = read_update(model, X, y)
        model = add_counts(model, update)
        n_rows, seen = n_rows + len(update.batch), seen + old.sketch.count_seen(update.hashes)
    if not n_rows:
        raise InputError(_NO_ROWS)
    summary = replace(model.summary, notes=list(dict.fromkeys([*model.summary.notes, _STALE])))
    return replace(model, summary=summary), _report(old, model, n_rows, seen)


def add_counts(model: Model, update: UpdateBatch) -> Model:
    """A new model with the rows counted, under the same settings and weights."""
    if not len(update.batch):
        return model
    pool, summary = model.pool, model.summary
    if update.n_classes > len(model.classes) and pool.calibration is not None:
        # The curves know only the old classes; the weights still calibrate.
        pool, summary = replace(pool, calibration=None), replace(summary, calibration="temperature")
    views = {view: view.updated(update) for view in pool.views}
    added = np.bincount(update.labels, update.weights, update.n_classes)
    pool, best = (
        replace(
            one,
            views=[views[view] for view in one.views],
            bias=update.by_new_class(one.bias),
            class_weights=update.by_new_class(one.class_weights) + added,
        )
        for one in (pool, model.best_by_family["bayes"])
    )
    rows = update.by_new_class(summary.class_rows, 0) + np.rint(added * model.row_weight).astype(
        int
    )
    summary = replace(
        summary,
        rows=int(rows.sum()),
        classes=update.classes.tolist(),
        class_rows=rows.tolist(),
        class_recall=update.by_new_class(summary.class_recall, None).tolist(),
    )
    seen = model.sketch.plus(update.hashes)
    return Model(
        update.schema, update.classes, summary, pool, {"bayes": best}, seen, model.row_weight
    )


def _report(old: Model, new: Model, rows: int, seen: float) -> Update:
    retuned, seen = isinstance(old.training, Examples), min(round(seen), rows)
    notes = [] if retuned else [_STALE]
    if seen:
        fate = "They count as copies." if retuned else "They were counted again."
        about = "" if old.sketch.coverage == 1 else "about "
        notes.append(f"Rows that the model has already seen: {about}{seen:,} of {rows:,}. {fate}")
    return Update(rows, seen, np.setdiff1d(new.classes, old.classes).tolist(), retuned, notes)
