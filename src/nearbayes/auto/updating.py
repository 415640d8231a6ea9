"""Add rows to a fitted model."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearbayes.auto.fingerprints import row_hashes
from nearbayes.auto.fitting import group_hashes, learn
from nearbayes.auto.model import Model
from nearbayes.auto.options import Options
from nearbayes.auto.results.shown import Section, Shown
from nearbayes.auto.results.summary import LeftOut
from nearbayes.auto.sketch import labelled
from nearbayes.auto.task import Examples
from nearbayes.auto.view import Lesson
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch
from nearbayes.features.labels import encode_labels, grow_classes

_STALE = "Rows were added since training. The settings and the estimates date from training."
NO_ROWS = "There are no labelled rows to add. Give at least one."


@dataclass(frozen=True)
class Update(Shown):
    rows: int
    seen: int  # of those, how many the model had already seen with the same label
    new_classes: list[Any]
    retuned: bool
    notes: list[str]

    def _sections(self) -> list[Section]:
        return [(f"Added {self.rows:,} rows", ("Notes",), [(note,) for note in self.notes])]


@dataclass(frozen=True)
class Addition:
    """New rows, under a schema and classes that have grown to hold them."""

    lesson: Lesson
    classes: np.ndarray
    hashes: np.ndarray

    @classmethod
    def to(cls, model: Model, X: Any, y: Any) -> Addition:
        schema, category_places = model.schema.extended(X)
        batch = schema.read(X)
        found, labels = encode_labels(y, len(batch))
        classes, class_places, places = grow_classes(model.classes, found)
        weights = np.full(len(batch), 1 / model.row_weight)
        growth = len(classes), class_places, category_places, schema
        lesson = Lesson(batch, places[labels], weights, *growth)
        return cls(lesson, classes, labelled(row_hashes(schema, batch), found, labels))

    def repeated(self, times: np.ndarray) -> Addition:
        """Each row so many times, which may be none."""
        old, rows = self.lesson, np.flatnonzero(times)
        batch = old.batch if len(rows) == len(times) else old.batch.take(rows)
        growth = old.classes, old.class_places, old.category_places, old.schema
        lesson = Lesson(batch, old.labels[rows], (old.weights * times)[rows], *growth)
        return Addition(lesson, self.classes, self.hashes[rows])


def retune(
    model: Model, held: Examples, options: Options, X: Any, y: Any, groups: Any
) -> tuple[Model, LeftOut, Update]:
    """Where only the old rows or only the new have groups, each of the others is its own."""
    if not len(y):
        raise InputError(NO_ROWS)
    added = Addition.to(model, X, y)
    lesson, rows = added.lesson, len(added.hashes)
    batch = Batch.join([held.every_row().recoded(lesson.category_places), lesson.batch])
    labels = np.concatenate([lesson.class_places[held.labels], lesson.labels])
    groups = group_hashes(groups, rows)
    if held.groups is not None or groups is not None:
        own = np.split(np.arange(len(batch), dtype=np.uint64), [len(held.labels)])
        sides = zip((held.groups, groups), own, strict=True)
        groups = np.concatenate([own if given is None else given for given, own in sides])
    weights = np.append(held.weights, np.full(rows, np.median(held.weights)))
    examples = Examples.of(batch, labels, weights, groups)
    seen = model.sketch.seen(added.hashes)
    grown, left_out = learn(options, lesson.schema, added.classes, examples, np.arange(len(batch)))
    return grown, left_out, _report(model, grown, rows, seen, exact=True)


def count_batches(old: Model, batches: Iterable[tuple[Any, Any]]) -> tuple[Model, Update]:
    model, known, rows, seen = old, old.sketch, 0, 0.0
    for X, y in batches:
        added = Addition.to(model, X, y)
        model = count(model, added)
        rows, seen = rows + len(added.hashes), seen + known.seen(added.hashes)
    if not rows:
        raise InputError(NO_ROWS)
    summary = replace(model.summary, notes=list(dict.fromkeys([*model.summary.notes, _STALE])))
    return replace(model, summary=summary), _report(old, model, rows, seen, known.share == 1)


def count(model: Model, added: Addition) -> Model:
    """The views count in place, so the model that came in is spent."""
    lesson, pool, summary = added.lesson, model.pool, model.summary
    if not len(lesson.labels):
        return model

    def placed(values: Any, fill: Any) -> np.ndarray:
        grown = np.full(lesson.classes, fill)
        grown[lesson.class_places] = values
        return grown

    for view in pool.views:
        view.add(lesson)
    weights = np.bincount(lesson.labels, lesson.weights, lesson.classes)
    rows = placed(summary.class_rows, 0) + np.rint(weights * model.row_weight).astype(np.int64)
    if pool.calibration is not None and lesson.classes > len(model.classes):
        # The curves know only the old classes; the weights still calibrate.
        pool, summary = replace(pool, calibration=None), replace(summary, calibration="temperature")
    class_weights = placed(pool.class_weights, 0.0) + weights
    pool = replace(pool, bias=placed(pool.bias, 0.0), class_weights=class_weights)
    leader = replace(model.leaders["bayes"], bias=0 * pool.bias, class_weights=class_weights)
    summary = replace(
        summary,
        rows=int(rows.sum()),
        classes=added.classes.tolist(),
        class_rows=rows.tolist(),
        class_recall=placed(summary.class_recall, None).tolist(),
    )
    memory, leaders = model.sketch.plus(added.hashes), {"bayes": leader}
    return Model(lesson.schema, added.classes, summary, pool, leaders, memory, model.row_weight)


def _report(old: Model, new: Model, rows: int, seen: float, exact: bool) -> Update:
    retuned, seen = isinstance(old.memory, Examples), min(round(seen), rows)
    notes = [] if retuned else [_STALE]
    if seen:
        fate = "They count as copies." if retuned else "They were counted again."
        about = "" if exact else "about "
        notes.append(f"Rows that the model has already seen: {about}{seen:,} of {rows:,}. {fate}")
    return Update(rows, seen, np.setdiff1d(new.classes, old.classes).tolist(), retuned, notes)
