"""Add rows to a fitted model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearbayes.auto.fingerprints import hash_names, mixed
from nearbayes.auto.pooled import Pool
from nearbayes.auto.shown import Section, Shown
from nearbayes.auto.summary import Summary
from nearbayes.auto.task import Examples
from nearbayes.auto.view import Lesson
from nearbayes.features.columns import Batch
from nearbayes.files.stored import Stored, require

SKETCH_SIZE = 2**16
STALE = "Rows were added since training. The settings and the estimates date from training."


@dataclass(frozen=True)
class Update(Shown):
    rows: int
    seen: int  # of those, how many the model had already seen with the same label
    new_classes: list[Any]
    retuned: bool
    notes: list[str]

    def _sections(self) -> list[Section]:
        return [(f"Added {self.rows:,} rows", ("Notes",), [(note,) for note in self.notes])]


def labelled_hashes(hashes: np.ndarray, classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return mixed(hashes, hash_names(classes.tolist())[labels])


@dataclass(frozen=True, eq=False)
class Sketch(Stored):
    """The lowest hashes of the rows seen so far: all of them, or a uniform sample."""

    hashes: np.ndarray  # ascending
    share: float = 1.0  # of the range of hashes that they cover

    def plus(self, hashes: np.ndarray, size: int = SKETCH_SIZE) -> "Sketch":
        if self.share < 1:
            hashes = hashes[hashes < self.hashes[-1]]
        hashes = np.union1d(self.hashes, hashes)
        if len(hashes) <= size:
            return Sketch(hashes, self.share)
        return Sketch(hashes[:size].copy(), float(hashes[size]) / 2.0**64)

    def seen(self, hashes: np.ndarray) -> float:
        places = self.hashes[:-1].searchsorted(hashes)
        return np.count_nonzero(self.hashes[places] == hashes) / self.share

    def _loaded(self) -> None:
        shaped = self.hashes.ndim == 1 and self.hashes.dtype == np.uint64 and len(self.hashes) > 0
        require(shaped and 0 < self.share <= 1, "the hashes of the rows seen")


def sketch_of(hashes: np.ndarray, size: int = SKETCH_SIZE) -> Sketch:
    return Sketch(np.zeros(0, np.uint64)).plus(hashes, size)


def report(rows: int, seen: float, exact: bool, new: list[Any], retuned: bool) -> Update:
    seen = min(round(seen), rows)
    notes = [] if retuned else [STALE]
    if seen:
        fate = "They count as copies." if retuned else "They were counted again."
        about = "" if exact else "about "
        notes.append(f"Rows that the model has already seen: {about}{seen:,} of {rows:,}. {fate}")
    return Update(rows, seen, new, retuned, notes)


def joined(held: Examples, lesson: Lesson, groups: np.ndarray | None) -> Examples:
    """The held rows and then the new ones. Where only one side has groups, a row is its own."""
    batch = Batch.join([held.every_row().recoded(lesson.category_places), lesson.batch])
    labels = np.r_[lesson.class_places[held.labels], lesson.labels]
    if held.groups is not None or groups is not None:
        own = np.split(np.arange(len(batch), dtype=np.uint64), [len(held.labels)])
        sides = zip((held.groups, groups), own, strict=True)
        groups = np.concatenate([own if given is None else given for given, own in sides])
    return Examples.of(batch, labels, np.r_[held.weights, lesson.weights], groups)


def _placed(values: Any, lesson: Lesson, fill: Any) -> np.ndarray:
    grown = np.full(lesson.classes, fill)
    grown[lesson.class_places] = values
    return grown


def counted(pool: Pool, summary: Summary, lesson: Lesson, classes: np.ndarray) -> Any:
    """The pool and its summary, after the views have counted the lesson's rows."""
    for view in pool.views:
        view.add(lesson)
    added = np.bincount(lesson.labels, lesson.weights, lesson.classes)
    # A calibration curve knows only the old classes; the weights still calibrate.
    curve = pool.calibration if lesson.classes == len(pool.bias) else None
    rows = _placed(summary.class_rows, lesson, 0) + np.bincount(lesson.labels, None, lesson.classes)
    return replace(
        pool,
        bias=_placed(pool.bias, lesson, 0.0),
        class_weights=_placed(pool.class_weights, lesson, 0.0) + added,
        calibration=curve,
    ), replace(
        summary,
        rows=int(rows.sum()),
        classes=classes.tolist(),
        class_rows=rows.tolist(),
        class_recall=_placed(summary.class_recall, lesson, None).tolist(),
        calibration=summary.calibration if curve is pool.calibration else "temperature",
    )
