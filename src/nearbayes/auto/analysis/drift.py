"""Compare new rows with the reference. Every test is of two shares of rows.

The chance of any false alarm is split evenly, by Bonferroni's rule: between the columns and the
scores, then among the columns, and then among each one's tests.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from nearbayes.auto.base_model import BaseModel
from nearbayes.auto.drift.measures import aspects
from nearbayes.auto.drift.reference import ColumnShares, ScoreShares
from nearbayes.auto.results.drift import ColumnDrift, Drift, ShareChange
from nearbayes.auto.rows.hashes import hash_rows
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch, Column, Schema
from nearbayes.features.columns.column import UNSEEN_CODE
from nearbayes.runtime.blas import one_blas_thread

_FALSE_ALARMS = 0.05
# Smaller differences, in standard deviations of one row, are no drift however many rows show them.
# Left-out scores come from models with a few rows less, and so need more room.
_COLUMN_TOLERANCE, _SCORE_TOLERANCE = 0.03, 0.06
# The cuts of one measure overlap, so they give about as many false alarms as this many independent
# tests. A test in one direction counts half.
_INDEPENDENT_TESTS = {"value": 8, "length": 8, "direction": 8, "rare": 4, "unseen": 2}
_MAX_WORDS = 20
_BLANK = "is blank"
_RISES_ONLY = ("unseen", "rare")  # their reference is an upper bound
_NO_SCORES = (
    "This model has no left-out scores to compare with, so only its columns and words were tested. "
    "Train it again to test its classes and confidence too."
)
_PART_OF_CALENDAR = (
    "These rows cover other weekdays or hours than the training rows did. That is no drift, but it "
    "can move the classes and the confidence, so those were not tested."
)
_NO_REFERENCE = (
    "This model is from an earlier version and holds no rows, so there is nothing to test these "
    "rows against. Train it again for a verdict."
)


def detect_drift(model: BaseModel, batches: Iterable[Any]) -> Drift:
    columns, scores = _reference(model)
    totals = _Totals(model, columns, scores)
    for X in batches:
        for block in model.blocks(model.schema.read(X)):
            with one_blas_thread():
                totals.add(block)
    if not (rows := totals.rows):
        raise InputError("There are no rows to compare. Give at least one.")
    size, means = totals.independent_rows(), totals.scores / rows
    (confidence, unfamiliar, any_unfamiliar, accuracy), classes = means[:4].tolist(), means[4:]
    usual, moved = (
        np.divide(model.class_rows, model.n_rows),
        np.zeros(len(classes), bool),
    )
    less_confident, less_familiar, usual_unfamiliar = False, False, None
    found, words = _compare_columns(model, columns, totals, size) if columns else ([], [])
    found, calendar_matters = _without_calendar(model.schema, found)
    notes = [] if scores else [_NO_SCORES if columns else _NO_REFERENCE]
    if columns and scores:
        usual_unfamiliar = 1 - (1 - scores.unfamiliar) * columns.seen_share(model.schema)
        usual, level = scores.classes, _FALSE_ALARMS / 2 / 3
        moved = p_values(usual, scores.size, classes, size, _SCORE_TOLERANCE) < level / len(classes)
        before, after = np.array(
            [[1 - scores.confidence, scores.unfamiliar], [1 - confidence, unfamiliar]]
        )
        chances = p_values(before, scores.size, after, size, _SCORE_TOLERANCE)
        less_confident, less_familiar = ((chances / 2 < level) & (after > before)).tolist()
        if calendar_matters:
            less_confident, moved, notes = False, np.zeros_like(moved), [_PART_OF_CALENDAR]
    doubt = 1 / (2 + (scores.size if scores else model.n_rows))  # Laplace's rule
    drifted = less_confident or less_familiar or moved.any() or any(one.drifted for one in found)
    changes = map(
        ShareChange,
        [""] * len(classes),
        model.classes.tolist(),
        usual.tolist(),
        classes.tolist(),
        moved.tolist(),
    )
    return Drift(
        drifted=bool(drifted) if columns else None,
        rows=rows,
        expected_accuracy=min(max(accuracy, doubt), 1 - doubt)
        if scores or model.is_calibrated
        else None,
        usual_accuracy=model.accuracy,
        less_confident=less_confident,
        unfamiliar=any_unfamiliar,
        usual_unfamiliar=usual_unfamiliar,
        less_familiar=less_familiar,
        columns=found,
        words=words,
        classes=sorted(changes, key=_worst_first),
        notes=notes,
    )


def p_values(usual: Any, n_usual: float, new: Any, n_new: float, tolerance: float) -> np.ndarray:
    """Two-sided G-tests with Yates's correction, of a difference beyond the tolerance."""
    from scipy.special import chdtrc, rel_entr

    usual, new = np.clip(np.array(np.broadcast_arrays(usual, new), float), 0, 1)
    pooled = (usual * n_usual + new * n_new) / (n_usual + n_new)
    slack = tolerance * np.sqrt(np.maximum(pooled * (1 - pooled), 0)) + 0.5 / n_usual + 0.5 / n_new
    kept = 1 - slack / np.maximum(np.abs(new - usual), slack)
    statistic = 0.0
    for shares, count in (usual, n_usual), (new, n_new):
        nearer = np.clip(pooled + kept * (shares - pooled), 0, 1)
        statistic += 2 * count * (rel_entr(nearer, pooled) + rel_entr(1 - nearer, 1 - pooled))
    return chdtrc(1, np.where(kept > 0, np.maximum(statistic, 0), 0))


def _reference(model: BaseModel) -> tuple[ColumnShares | None, ScoreShares | None]:
    if model.reference is not None:
        return model.reference.columns, model.reference.scores
    if (held := model.examples) is None:
        return None, None
    hashes = hash_rows(model.schema, held.batch)
    return ColumnShares.fit(
        model.schema, held.batch, hashes, held.groups, model.expects_repeats
    ), None


class _Totals:
    """Sums over the new rows. Of each row, only its hash is kept."""

    def __init__(
        self, model: BaseModel, columns: ColumnShares | None, scores: ScoreShares | None
    ) -> None:
        self.model, self.columns, self.curve = (
            model,
            columns,
            scores.accuracy if scores else [[0, 1]] * 2,
        )
        self.rows, self.scores = 0, np.zeros(4 + len(model.classes))
        self.counts: Any = 0
        self.names: list[Counter[str]] = [Counter() for _ in (columns.names if columns else ())]
        self.hashes: list[np.ndarray] = []

    def add(self, batch: Batch) -> None:
        found = self.model.assess(batch)
        confidence, unfamiliar = found.confidence, found.unfamiliar
        strange = unfamiliar | _has_strange_cells(self.model, batch)
        figures = confidence, unfamiliar, strange, np.interp(confidence, *self.curve)
        self.scores += np.column_stack([*figures, found.probabilities]).sum(axis=0)
        self.rows += len(batch)
        self.hashes.append(hash_rows(self.model.schema, batch))
        if self.columns:
            counts, names = self.columns.count(self.model.schema, batch)
            self.counts += counts
            for totals, one in zip(self.names, names, strict=True):
                totals.update(dict(zip(one.names, one.counts().tolist(), strict=True)))

    def independent_rows(self) -> float:
        """Rows count for less if all are repeated, or if training rows came in groups."""
        repeats = np.unique(np.concatenate(self.hashes), return_counts=True)[1]
        # A few distinct rows, repeated throughout, are a change and not a small sample.
        is_sample = len(repeats) >= 20 and not self.model.expects_repeats
        cluster_size = self.columns.cluster_size if self.columns else 1.0
        return max(self.rows / max(float(np.median(repeats)) * is_sample, cluster_size), 1.0)


def _has_strange_cells(model: BaseModel, batch: Batch) -> np.ndarray:
    """A mask of the rows with a number out of range or an unseen value, in a column in use."""
    schema, far = model.schema, np.zeros(batch.numbers.shape, bool)
    if model.screen is not None:
        far = model.screen.out_of_range(batch.numbers)
    needed = [column.name not in schema.optional for column in schema.numbers + schema.categories]
    return np.hstack([far, batch.categories == UNSEEN_CODE])[:, needed].sum(axis=1) > 0


def _compare_columns(
    model: BaseModel, reference: ColumnShares, totals: _Totals, size: float
) -> tuple[list[ColumnDrift], list[ShareChange]]:
    schema, shares, measured = model.schema, totals.counts / totals.rows, aspects(model.schema)
    level = _FALSE_ALARMS / 2 / len(schema.used)
    chances = p_values(reference.shares, reference.size, shares, size, _COLUMN_TOLERANCE)
    fell = (shares < reference.shares) & np.array([[a in _RISES_ONLY] for _, a in measured])
    fell[:, -1] = False
    chances[fell], gaps = 1, np.abs(shares - reference.shares) * ~fell
    widths = Counter(column.name for column, _ in measured)
    changes: dict[str, list[ShareChange]] = {}
    for at, (column, aspect) in enumerate(measured):
        if column.name in schema.optional and shares[at, -1] == 1:
            continue  # the rows need not have this column
        tests = (
            (1 + (column.kind in ("category", "text")))
            * widths[column.name]
            * _INDEPENDENT_TESTS[aspect]
        )
        sure = chances[at] < level / tests
        worst = int((gaps[at] + sure).argmax())
        cut = float(reference.cuts[at, worst]) if worst < reference.cuts.shape[1] else None
        pair = float(reference.shares[at, worst]), float(shares[at, worst])
        change = ShareChange(column.name, _described(column, aspect, cut), *pair, bool(sure[worst]))
        changes.setdefault(column.name, []).append(change)
    words = []
    for at, column in enumerate(schema.categories + schema.texts):
        if column.name in changes:
            named = _compare_names(column, reference, at, totals, size, level / 2)
            words += [one for one in named if one.drifted and column.kind == "text"]
            for one in named[:1]:
                what = f'has "{one.name}"' if column.kind == "text" else f"is {one.name or 'blank'}"
                changes[column.name].append(
                    ShareChange(column.name, what, one.usual, one.share, one.drifted)
                )
    ranked = sorted((min(some, key=_worst_first) for some in changes.values()), key=_worst_first)
    found = [ColumnDrift(one.column, one.drifted, one.name, one.usual, one.share) for one in ranked]
    return found, sorted(words, key=_worst_first)[:_MAX_WORDS]


def _without_calendar(schema: Schema, found: list[ColumnDrift]) -> tuple[list[ColumnDrift], bool]:
    """The weekday and the hour only say when the rows were collected, unless they went blank.

    The flag tells whether they changed and the model reads them.
    """
    names = () if schema.time is None else schema.time.calendar_names
    calendar = [c for c in found if c.name in names and not (c.drifted and c.condition == _BLANK)]
    matters = any(one.drifted and one.name not in schema.optional for one in calendar)
    return [one for one in found if one not in calendar], matters


def _compare_names(
    column: Column, reference: ColumnShares, at: int, totals: _Totals, size: float, level: float
) -> list[ShareChange]:
    """The words or values that changed most. Of a rare one, only an upper bound is known."""
    listed, counts, known = reference.names[at], totals.names[at], reference.name_shares[at]
    names = [*listed, *sorted(counts.keys() - set(listed))]
    usual = known[np.minimum(np.arange(len(names)), len(listed))]
    shares = np.array([counts[name] for name in names]) / totals.rows
    (tested,) = ((shares > usual) | (np.arange(len(names)) < len(listed))).nonzero()
    usual, shares = usual[tested], shares[tested]
    sure = p_values(usual, reference.size, shares, size, _COLUMN_TOLERANCE) * len(names) < level
    return [
        ShareChange(column.name, names[tested[i]], float(usual[i]), float(shares[i]), bool(sure[i]))
        for i in np.argsort(-np.abs(shares - usual) - sure, kind="stable")[:_MAX_WORDS]
    ]


def _described(column: Column, aspect: str, cut: float | None) -> str:
    if cut is None:
        return _BLANK
    if aspect == "value":
        return (
            f"is above {cut:.5g}"
            if column.kind == "number"
            else f"is after {column.shown(round(cut, 3))}"
        )
    return {
        "unseen": "has a value that training never saw",
        "length": f"has over {np.floor(cut):.0f} distinct words",
        "rare": f"has over {cut:.0%} rare words",
        "direction": "lies on one side of a fixed plane",
    }[aspect]


def _worst_first(change: ShareChange) -> tuple[bool, float]:
    return not change.drifted, -abs(change.share - change.usual)
