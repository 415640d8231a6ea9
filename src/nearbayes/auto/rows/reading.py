"""From the user's X and y to a batch with labels. All of AutoClassifier's methods read this way."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearbayes.auto.options import Options
from nearbayes.auto.rows.column_choice import choose_kinds
from nearbayes.auto.rows.label_checks import check_classes
from nearbayes.auto.rows.times import settle_times
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch, Schema
from nearbayes.features.columns.inference import Inference
from nearbayes.features.columns.source import Source, as_source
from nearbayes.features.hashing import hash_names
from nearbayes.features.labels import encode_labels, group_names
from nearbayes.io.spelling import as_written, is_missing
from nearbayes.io.values import NO_TAGS, ClassMatcher, label_notes


@dataclass(frozen=True)
class LabelledBatch:
    """The rows that have a label."""

    batch: Batch
    classes: np.ndarray  # the labels that occur, sorted
    labels: np.ndarray  # indices into `classes`
    rows: np.ndarray  # indices into X
    n_given: int  # the rows of X, with a label or not
    times: np.ndarray | None = None  # of training rows; NaN where one has none


@dataclass(frozen=True)
class RowLabels:
    """The labels alone. The fields are those of `LabelledBatch`."""

    classes: np.ndarray
    labels: np.ndarray
    rows: np.ndarray
    n_given: int
    merged: str  # an example of two spellings that became one class

    def check_count(self, n_rows: int) -> None:
        if n_rows != self.n_given:
            raise InputError(
                "Found input variables with inconsistent numbers of samples: "
                f"[{n_rows}, {self.n_given}]. Give one label per row."
            )

    def labelled_part(self, source: Source) -> Source:
        self.check_count(source.rows)
        return source if len(self.rows) == self.n_given else source.take(self.rows)

    def beside(self, batch: Batch) -> LabelledBatch:
        return LabelledBatch(batch, self.classes, self.labels, self.rows, self.n_given)


def read_training(
    options: Options,
    X: Any,
    y: Any,
    groups: Any = None,
    times: Any = None,
    id_column: str | None = None,
) -> tuple[Schema, LabelledBatch]:
    """Decide how each column is read, and read the rows that have a label."""
    source, found = as_source(X), read_labels(y)
    if found.n_given and not len(found.rows):
        raise InputError("No row has a label: every one is empty or NaN. Label some rows.")
    source = found.labelled_part(source)
    name = getattr(y, "name", None) if source.table is None else source.table.label
    check_classes(found.classes, np.bincount(found.labels), str(name or ""))
    inference = Inference(source, options.kinds, options.use, ignoring(options, id_column).ignore)
    times = settle_times(inference, times, found.rows, found.n_given)
    schema = Schema.of(inference)
    batch = schema.read(inference.source)
    if inference.alternatives:
        if groups is not None:
            names, codes = group_names(groups, found.n_given)
            groups = hash_names(names)[codes[found.rows]]
        if choose_kinds(options, inference, schema, batch, found.labels, groups):
            schema = Schema.of(inference)
            batch = schema.read(inference.source)
    columns = tuple(
        replace(c, reason="identifier") if (c.name, c.reason) == (id_column, "unwanted") else c
        for c in schema.columns
    )
    if not options.wants("knn"):  # only a model that holds its rows needs a constant's value
        columns = tuple(replace(c, values=[]) if c.reason else c for c in columns)
    notes = label_notes(found.n_given - len(found.rows), found.merged) + schema.notes
    return replace(schema, columns=columns, notes=notes), replace(found.beside(batch), times=times)


def ignoring(options: Options, column: str | None) -> Options:
    """The options that skip this column too."""
    given = [options.ignore] if isinstance(options.ignore, str) else options.ignore
    skipped = [*(() if given is None else given), column]
    return options if column is None else replace(options, ignore=skipped)


def find_strays(schema: Schema, X: Any, read: LabelledBatch) -> dict[str, dict[str, np.ndarray]]:
    """As `History.strays`."""
    strays = {}
    for column in (column for column in schema.numbers if column.values):
        source = as_source(X).flattened()
        cells = source.cells(source.names.index(column.name)).take(read.rows)
        spellings, indices = cells.distinct()
        words = np.array(list(map(str.strip, spellings)), object)
        strays[column.name] = {
            word: read.batch.row_numbers[(words == word)[indices]] for word in column.values
        }
    return strays


def read_labelled(schema: Schema, known: np.ndarray | None, X: Any, y: Any) -> LabelledBatch:
    """`known` are a model's classes. A label that means one of them gets its spelling and type."""
    found = read_labels(y, known)
    if not isinstance(X, Batch):
        return found.beside(schema.read(found.labelled_part(as_source(X, schema.inputs.kinds))))
    found.check_count(len(X))
    return found.beside(X if len(found.rows) == len(X) else X.take(found.rows))


def read_labels(y: Any, known: np.ndarray | None = None) -> RowLabels:
    """Skip the empty labels, and give all spellings of a label one class."""
    written, codes = _distinct_labels(y)
    filled = np.flatnonzero(codes >= 0)
    if known is None and written.dtype.kind not in "OUT":
        return RowLabels(written, codes[filled], filled, len(codes), "")
    spellings = list(map(as_written, written))
    counts = np.bincount(codes[filled], minlength=len(written)).tolist()
    matcher = ClassMatcher(() if known is None else known)
    matches = matcher.match(dict(zip(spellings, counts, strict=True)))
    if known is None:
        # A class is always one of the user's own labels, so that predictions compare equal to y.
        given = dict(zip(spellings, written, strict=True))
        own = {label: given.get(label, given[spelling]) for spelling, label in matches.items()}
        matches = {spelling: own[label] for spelling, label in matches.items()}
    classes = sorted(set(matches.values()))
    indices = {label: index for index, label in enumerate(classes)}
    labels = np.array([*(indices.get(matches.get(s), -1) for s in spellings), -1])[codes]
    rows = np.flatnonzero(labels >= 0)
    like = written if known is None else known
    dtype = like.dtype if like.dtype.kind in "OTMm" or not classes else None
    return RowLabels(np.array(classes, dtype), labels[rows], rows, len(codes), matcher.merged)


def _distinct_labels(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted labels as they were given, and each row's index among them; -1 if missing."""
    shape: tuple[int, ...] = getattr(y, "shape", ())
    if len(shape) > 1 and shape[1] != 1:
        raise InputError(f"y has shape {shape}, which is several labels a row. {NO_TAGS}")
    # NumPy would turn a list that mixes strings with NaN or numbers into strings.
    if not isinstance(y, list | tuple) or len(set(map(type, y))) <= 1:
        try:
            return encode_labels(y, warn=False, whole=False)
        except InputError:
            if not hasattr(y, "__len__") or isinstance(y, str):
                raise
    cells = y if isinstance(y, list | tuple) else np.asarray(y).ravel().tolist()
    if lists := [c for c in cells if isinstance(c, list | tuple | set | frozenset | np.ndarray)]:
        raise InputError(f"The label {lists[0]!r:.60} is a list. {NO_TAGS}")
    rows = [row for row, cell in enumerate(cells) if not is_missing(cell) and cell != ""]
    labels = [cells[row] for row in rows]
    if not all(isinstance(label, int | float | np.number | np.bool_) for label in labels):
        labels = list(map(as_written, labels))
    codes = np.full(len(cells), -1)
    classes, codes[rows] = encode_labels(labels, warn=False, whole=False)
    return classes, codes
