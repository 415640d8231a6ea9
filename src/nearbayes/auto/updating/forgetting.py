"""Remove rows from a model, and leave nothing that only they had."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nearbayes.auto.model import Model
from nearbayes.auto.options import Options
from nearbayes.auto.results.summary import LeftOut
from nearbayes.auto.results.update import Forgotten
from nearbayes.auto.rows.examples import Examples
from nearbayes.auto.rows.hashes import hash_groups, hash_rows, with_labels
from nearbayes.auto.rows.ids import among, find_ids, respelt
from nearbayes.auto.rows.reading import read_labels
from nearbayes.auto.rows.units import made_distinct
from nearbayes.auto.updating.columns import without_traces
from nearbayes.auto.updating.corrections import trimmed
from nearbayes.auto.updating.refitting import (
    check_classes_left,
    refit,
    with_fair_estimate,
)
from nearbayes.auto.updating.subtracting import counted_labels, subtract_rows
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch, Schema, matching
from nearbayes.features.columns.cells import as_cells
from nearbayes.features.columns.column import UNSEEN_CODE
from nearbayes.features.columns.source import as_source
from nearbayes.features.hashing import combined
from nearbayes.features.labels import grow_classes
from nearbayes.io.spelling import listed

_STALE = (
    "Rows were forgotten since training, and their counts were subtracted. The settings, the "
    "estimates, the weights of words, and the ranges, bins and scales of numbers date from "
    "training. Train again for a model that owes nothing at all to those rows."
)
_UNVERIFIED = (
    "This model has counted too many rows to know each one, so {:,} of these were taken on trust, "
    "at the weight of an ordinary row. It keeps a 32-bit checksum of each, so that none is "
    "subtracted twice."
)
_NO_LABEL = -2  # and -1 is a label that the model does not know


@dataclass
class _Unknown:
    """What was asked for and not found."""

    ids: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    rows: int = 0

    def __str__(self) -> str:
        kinds = ("id", self.ids), ("group", self.groups)
        parts = [f"the {kind}{'s' * (len(own) > 1)} {listed(own)}" for kind, own in kinds if own]
        if self.rows:
            parts.append(f"{self.rows:,} of the given rows")
        return " or ".join(parts)

    def refuse(self, advice: str = "") -> InputError:
        lacking = f"The model does not have {self}" if str(self) else "No row was given"
        return InputError(f"{lacking}, so nothing was forgotten.{advice}")

    def result(self, old: Model, new: Model, count: int, notes: list[str]) -> Forgotten:
        lost = np.setdiff1d(old.classes, new.classes).tolist()
        notes = [f"The model does not have {self}."] * bool(str(self)) + notes
        retuned = isinstance(old.training, Examples)
        return Forgotten(count, self.ids, self.groups, self.rows, lost, retuned, notes)


def forget(
    model: Model, options: Options, X: Any, y: Any, ids: Any, groups: Any
) -> tuple[Model, LeftOut | None, Forgotten]:
    if X is None and (y is not None or (ids is None and groups is None)):
        raise InputError("Say what to forget: the rows themselves, or their ids or groups.")
    if isinstance(model.training, Examples):
        return _forget_held(model, model.training, options, X, y, _as_names(ids), _as_names(groups))
    if ids is not None or groups is not None or _only_ids(model, X):
        raise InputError(
            "A Naive Bayes model keeps counts, and neither ids nor groups, so it needs the rows "
            "themselves to forget them. Give those rows, as they were in training."
        )
    smaller, outcome = _forget_counted(model, X, y)
    return smaller, None, outcome


def _forget_held(
    model: Model,
    held: Examples,
    options: Options,
    X: Any,
    y: Any,
    ids: np.ndarray,
    groups: np.ndarray,
) -> tuple[Model, LeftOut, Forgotten]:
    """The labelled rows and then the unlabelled ones are searched as one list."""
    held, unlabelled, unknown = held.unmerged(), model.unlabelled, _Unknown()
    if len(ids) and held.ids is None:
        raise InputError(
            "This model was trained without ids (--id, ids=). Give the rows themselves instead."
        )
    if len(groups) and held.groups is None:
        raise InputError(
            "This model was trained without groups (--group, groups=). Give the rows instead."
        )
    rows = held
    if unlabelled is not None:
        others = Examples.of(unlabelled.batch, np.full(len(unlabelled.batch), _NO_LABEL))
        own = unlabelled.groups
        own = own if own is not None or held.groups is None else np.zeros(len(others), np.uint64)
        rows = replace(held, times=None).followed_by(
            replace(others, groups=own, ids=unlabelled.ids)
        )

    gone, notes = np.zeros(len(rows), bool), list[str]()
    if X is not None:
        gone, ids, notes = _find_rows(model, rows, X, y, ids, unknown)
    if len(ids) and rows.ids is not None:
        meant = respelt(ids, rows.ids)
        gone |= among(rows.ids, meant)
        unknown.ids = list(dict.fromkeys(ids[~among(meant, rows.ids)].tolist()))
    if len(groups) and rows.groups is not None:
        hashes: Any = hash_groups(groups, len(groups))
        hashes = np.where(groups == "", np.iinfo(np.uint64).max, hashes)  # a blank names no group
        gone |= np.isin(rows.groups, hashes)
        unknown.groups = list(dict.fromkeys(groups[~np.isin(hashes, rows.groups)].tolist()))
    if not gone.any():
        raise unknown.refuse()

    examples = held.take(np.flatnonzero(~gone[: len(held)]))
    check_classes_left(len(np.unique(examples.labels)))
    left = np.flatnonzero(~gone[len(held) :])
    unlabelled = unlabelled.take(left) if unlabelled and len(left) else None
    history, batch = model.history.decided(), held.batch.take(gone[: len(held)])
    schema, history, examples, unlabelled = without_traces(
        options, model.schema, history, batch, examples, unlabelled
    )
    smaller, left_out = refit(options, schema, model.classes, examples, unlabelled, history)
    smaller = with_fair_estimate(smaller, options, left_out, unlabelled)
    return smaller, left_out, unknown.result(model, smaller, int(gone.sum()), notes)


def _find_rows(
    model: Model, held: Examples, X: Any, y: Any, ids: np.ndarray, unknown: _Unknown
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """A mask of the held rows that X has by their values, the ids with those of X, and notes."""
    own = None if held.ids is None else find_ids(model.schema, model.history.id_column, X)
    if own is not None and _only_ids(model, X):
        return np.zeros(len(held), bool), np.append(ids, own[own != ""]), []
    schema, batch, labels = _read_rows(model, X, y)
    keys, given = hash_rows(model.schema, trimmed(held.batch)), hash_rows(schema, trimmed(batch))
    if model.unlabelled is not None:  # in those rows, a category that no labelled row has is blank
        blanked = hash_rows(model.schema, trimmed(model.schema.read(X)))
        given = np.where(np.isin(blanked, keys[held.labels == _NO_LABEL]), blanked, given)
    candidates = np.ones(len(held), bool)
    if own is not None and held.ids is not None:
        # A row goes by its id, unless it has none, or is held without one.
        nameless = held.ids == ""
        by_id = (own != "") & (
            among(respelt(own, held.ids), held.ids) | ~np.isin(given, keys[nameless])
        )
        candidates = ~among(held.ids, respelt(own[by_id], held.ids))
        ids, given, labels = np.append(ids, own[by_id]), given[~by_id], labels[~by_id]

    # A label chooses among rows with the same values, if any of them has it.
    labelled, asked = combined(keys, held.labels + 2), combined(given, labels + 2)
    exact = np.isin(asked, labelled[candidates])
    gone, n_found = np.zeros(len(held), bool), 0
    loose = ~exact & ((labels == _NO_LABEL) | (not model.expects_repeats))
    for mine, theirs in (labelled, asked[exact]), (keys, given[loose]):
        rows = np.flatnonzero(candidates & ~gone)
        mine = mine[rows]
        if model.expects_repeats:  # equal rows are different people, so one goes for each given
            mine, theirs = made_distinct(mine), made_distinct(theirs)
        gone[rows[np.isin(mine, theirs)]] = True
        n_found += int(np.count_nonzero(np.isin(theirs, mine)))
    unknown.rows = len(given) - n_found
    if model.expects_repeats or (extra := int(gone.sum()) - n_found) <= 0:
        return gone, ids, []
    return gone, ids, [f"Copies of the given rows were forgotten with them: {extra:,}."]


def _forget_counted(model: Model, X: Any, y: Any) -> tuple[Model, Forgotten]:
    labels = _read_rows(model, X, y)[2]
    batch, sketch = _as_counted(model, model.schema.read(X)), model.sketch
    # A value that the model does not know shows that it has not counted the row.
    possible = ~(batch.categories == UNSEEN_CODE).any(axis=1)
    rows = np.flatnonzero(possible & (labels >= 0))
    hashes = with_labels(hash_rows(model.schema, batch)[rows], model.classes, labels[rows])
    rows = rows[sketch.may_hold(hashes)]
    found = np.array([rows, labels[rows]])
    if sketch.coverage < 1 or model.expects_repeats:
        if (labels == _NO_LABEL).any():
            raise InputError(
                "This Naive Bayes model cannot tell which label it counted each of these rows "
                "with. Give the rows with their labels."
            )
        if not (sketch.find(hashes) >= 0).any() and sketch.covers(hashes).any():
            found = found[:, :0]  # none of those that can be checked was counted
    else:
        others = np.setdiff1d(np.flatnonzero(possible), rows)
        more = counted_labels(sketch, model.schema, batch.take(others), model.classes)
        found = np.hstack([found, [others[more[0]], more[1]]])
    unknown = _Unknown(rows=len(batch) - len(np.unique(found[0])))
    if not found.size:
        raise unknown.refuse(
            " A Naive Bayes model needs the rows themselves, as they were in training."
        )
    smaller = subtract_rows(model, batch.take(found[0]), found[1], erases=True)
    summary = replace(smaller.summary, notes=[*smaller.summary.notes, _STALE])
    on_trust = np.count_nonzero(~sketch.covers(hashes) & sketch.may_hold(hashes))
    notes = [_STALE] + [_UNVERIFIED.format(on_trust)] * bool(on_trust)
    count = model.summary.rows - summary.rows
    return replace(smaller, summary=summary), unknown.result(model, smaller, count, notes)


def _as_counted(model: Model, batch: Batch) -> Batch:
    """The rows, trimmed where the model has counted them only so, as it would have from a file."""
    if (short := trimmed(batch)).texts == batch.texts:
        return batch
    as_given, as_trimmed = (
        counted_labels(model.sketch, model.schema, one, model.classes)[0] for one in (batch, short)
    )
    rows = np.arange(len(batch))
    rows[np.setdiff1d(as_trimmed, as_given)] += len(batch)
    return replace(batch, texts=Batch.join([batch, short]).take(rows).texts)


def _read_rows(model: Model, X: Any, y: Any) -> tuple[Schema, Batch, np.ndarray]:
    """A schema that knows the values of X, the rows, and the index of each one's class."""
    schema = model.schema.extended(X)[0]
    batch = replace(schema, optional=()).read(X)  # a row is known by all its columns
    labels = np.full(len(batch), _NO_LABEL)
    if y is not None and len(batch):
        given = read_labels(y, model.classes)
        given.check_count(len(batch))
        if len(given.rows):
            classes, old, new = grow_classes(model.classes, given.classes)
            indices = np.full(len(classes), -1)
            indices[old] = np.arange(len(old))
            labels[given.rows] = indices[new[given.labels]]
    return schema, batch, labels


def _only_ids(model: Model, X: Any) -> bool:
    """Whether X has the id column, and lacks some of the columns that the model reads."""
    kinds, column = model.schema.inputs.kinds, model.history.id_column
    if column is None or not (source := as_source(X, kinds).flattened()).named:
        return False
    found = matching.by_name(source, [column, *kinds])
    return column in found and len(found) <= len(kinds)


def _as_names(values: Any) -> np.ndarray:
    """One id or group, or several, as strings."""
    if isinstance(values, str | bytes) or not hasattr(values, "__iter__"):
        values = [] if values is None else [values]
    return np.array([text.strip() for text in as_cells(values).texts()], object)
