"""From the user's rows to batches with labels. All the methods of an estimator read this way."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearbayes.auto.options import Options
from nearbayes.auto.rows.column_choice import choose_kinds
from nearbayes.auto.rows.examples import Examples, TrainingSet, UnlabelledRows
from nearbayes.auto.rows.hashes import hash_rows
from nearbayes.auto.rows.held import Dataset, HeldRows
from nearbayes.auto.rows.holding import hold_rows
from nearbayes.auto.rows.label_checks import check_classes
from nearbayes.auto.rows.labels import ClassLabels, RowLabels, check_label_count, read_labels
from nearbayes.auto.rows.times import settle_times
from nearbayes.auto.rows.units import made_distinct
from nearbayes.cells.values import label_notes
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch, Schema
from nearbayes.features.columns.inference import Inference
from nearbayes.features.columns.source import Source, as_source
from nearbayes.features.hashing import combined


@dataclass(frozen=True)
class LabelledBatch:
    """The rows that have a label. The other fields are those of `RowLabels`."""

    batch: Batch
    classes: np.ndarray
    labels: np.ndarray
    rows: np.ndarray
    n_given: int


def read_labelled(schema: Schema, known: np.ndarray | None, X: Any, y: Any) -> LabelledBatch:
    """`known` are a model's classes. A label that means one of them gets its spelling and type."""
    found = read_labels(y, known)
    if isinstance(X, Batch):
        check_label_count(len(X), found.n_given)
        batch = X if len(found.rows) == len(X) else X.take(found.rows)
    else:
        batch = schema.read(_labelled_part(as_source(X, schema.inputs.kinds), found))
    return LabelledBatch(batch, found.classes, found.labels, found.rows, found.n_given)


def read_training(options: Options, data: Dataset) -> TrainingSet:
    """Decide from the labelled rows how each column is read, and read all the rows."""
    found, metadata = data.labels.as_classes, data.metadata
    if found.n_given and not len(found.rows):
        raise InputError("No row has a label: every one is empty or NaN. Label some rows.")
    source = _labelled_part(data.source, found)
    check_classes(found.classes, np.bincount(found.labels), data.label_name)
    has_id_column = metadata.id_column is not None and metadata.id_column in source.names
    ignore = ignoring(options, metadata.id_column if has_id_column else None).ignore
    inference = Inference(source, options.kinds, options.use, ignore, data.settled)
    times = settle_times(inference, data.times, found.rows, found.n_given)
    schema = Schema.of(inference)
    batch = schema.read(inference.source)
    groups = None if metadata.groups is None else metadata.groups[found.rows, 1]
    groups = _with_own_groups(groups, schema, batch, found.labels)
    if choose_kinds(options, inference, schema, batch, found.labels, groups):
        schema = Schema.of(inference)
        batch = schema.read(inference.source)
    schema = replace(schema, notes=label_notes(0, found.merged) + schema.notes)
    held = hold_rows(data, inference, schema, batch, times) if options.wants("knn") else None
    examples = Examples(
        batch=batch,
        classes=found.classes,
        labels=found.labels,
        weights=metadata.weights[found.rows],
        positions=found.rows,
        groups=groups,
        times=None if times is None else times[found.rows],
        picked=None if metadata.picked is None else metadata.picked[found.rows],
        tags=None if isinstance(data.labels, ClassLabels) else data.labels,
    )
    if not examples.weights.all():
        examples = examples.take(np.flatnonzero(examples.weights)).with_present_classes()
    schema, unlabelled = _read_unlabelled(_as_shown(schema, metadata.id_column), data)
    return TrainingSet(schema, examples, unlabelled, metadata, held)


def read_held(schema: Schema, held: HeldRows) -> Examples:
    """The examples that a model with this schema was trained on."""
    found, weights = held.labels.as_classes, held.metadata.weights
    counts = weights[found.rows] > 0
    rows, source = found.rows[counts], held.dataset().source
    return Examples(
        batch=schema.read(source if len(rows) == source.rows else source.take(rows)),
        classes=found.classes,
        labels=found.labels[counts],
        weights=weights[rows],
        positions=rows,
        groups=None if held.metadata.groups is None else held.metadata.groups[rows, 1],
    ).with_present_classes()


def ignoring(options: Options, column: str | None) -> Options:
    """The options that skip this column too."""
    given = [options.ignore] if isinstance(options.ignore, str) else options.ignore
    skipped = [*(() if given is None else given), column]
    return options if column is None else replace(options, ignore=skipped)


def _labelled_part(source: Source, found: RowLabels) -> Source:
    check_label_count(source.rows, found.n_given)
    return source if len(found.rows) == found.n_given else source.take(found.rows)


def _with_own_groups(
    groups: np.ndarray | None, schema: Schema, batch: Batch, labels: np.ndarray
) -> np.ndarray | None:
    """A row whose group is blank is a group of its own, wherever it stands among the rows."""
    if groups is None or groups.all():
        return groups
    return np.where(groups == 0, made_distinct(combined(hash_rows(schema, batch), labels)), groups)


def _as_shown(schema: Schema, id_column: str | None) -> Schema:
    """With the id column marked as one, and without the cells of the columns that are left out."""
    columns = []
    for column in schema.columns:
        if (column.name, column.reason) == (id_column, "unwanted"):
            column = replace(column, reason="identifier")
        columns.append(replace(column, values=[]) if column.reason and column.values else column)
    return replace(schema, columns=tuple(columns))


def _read_unlabelled(schema: Schema, data: Dataset) -> tuple[Schema, UnlabelledRows | None]:
    wanted, groups = data.metadata.weights > 0, data.metadata.groups
    wanted[data.labels.as_classes.rows] = False
    notes = label_notes(len(wanted) - len(data.labels.as_classes.rows), "")
    if len(rows := np.flatnonzero(wanted)):
        try:
            batch = schema.read(data.source.take(rows))
            return schema, UnlabelledRows(batch, None if groups is None else groups[rows, 1])
        except InputError as error:  # the labelled rows still make a model
            notes.append(f"Those rows could not be read, so they taught nothing: {error}")
    return replace(schema, notes=[*schema.notes, *notes]), None
